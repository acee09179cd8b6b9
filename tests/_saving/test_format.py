import json
import os
import pickle
import re
import stat
from pathlib import Path

import joblib
import numpy as np
import pytest
from events import ALL_MODELS, each_model, fitted, make_events, small
from files import rewritten
from frozen import ask
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from alsrec import ExplicitALS, ImplicitALS, Recommender, load, save

SAVED = Path(__file__).parents[1] / "saved" / "version_1"
MANUAL = Path(__file__).parents[2] / "doc" / "saving.rst"
ANSWERS = json.loads((SAVED / "answers.json").read_text())


def by_save(model, path):
    save(model, path)
    return load(path)


def by_mapping(model, path):
    save(model, path)
    return load(path, mmap=True)


def by_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


@pytest.fixture(scope="module")
def good_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "good"
    save(fitted(ExplicitALS, make_events()), path)
    return path


@pytest.mark.parametrize("model", ALL_MODELS)
@pytest.mark.parametrize("reopen", [by_save, by_mapping])
def test_every_model_comes_back_with_its_parameters_and_answers(model, reopen, tmp_path):
    X = fitted(ImplicitALS, make_events()).history_
    original = small(model).fit(X)
    loaded = reopen(original, tmp_path / "model")
    assert vars(loaded).keys() == vars(original).keys()
    assert repr(loaded.get_params()) == repr(original.get_params())  # Some are models.
    np.testing.assert_equal(loaded.recommend(X), original.recommend(X))


@pytest.mark.parametrize("model", ALL_MODELS)
@pytest.mark.parametrize(
    "reopen", [by_save, by_mapping, by_joblib, lambda model, _: pickle.loads(pickle.dumps(model))]
)
def test_a_loaded_recommender_answers_and_updates_as_the_original(model, reopen, tmp_path):
    events = make_events().astype({"who": "category", "what": "int16"})
    original = fitted(model, events[:100])
    original.recommend("u01")
    original.partial_fit(events[100:200], events.y[100:200])
    loaded = reopen(original, tmp_path / "model")
    for start in (200, 201, 400):
        users = [*original.user_ids_, "stranger"]
        assert loaded.recommend(users).equals(original.recommend(users))
        for recommender in (original, loaded):
            recommender.partial_fit(events[start:][:99], events.y[start:][:99])


@pytest.mark.parametrize("reopen", [by_save, by_mapping])
def test_awkward_parameters_and_ids_survive(reopen, tmp_path):
    model = ExplicitALS(np.int64(2), missing_values=np.nan, random_state=np.random.RandomState(1))
    pairs = [("é\0", 2**64 - 1), ("\ud800", 0.5), ("a", 3)]
    original = Recommender(model, dtype=np.float64).fit(pairs, [1, 2, 4])
    loaded = reopen(original, tmp_path / "model")
    assert loaded.recommend("a").tolist() == original.recommend("a").tolist()
    assert loaded.user_ids_.tolist() == ["a", "é\0", "\ud800"]
    refitted = clone(loaded).fit(pairs, [1, 2, 4])
    np.testing.assert_array_equal(refitted.predict(pairs), original.predict(pairs))


@each_model
def test_a_recommender_without_histories_still_refuses_after_loading(model, tmp_path):
    whole = fitted(model, make_events())
    bare = Recommender.from_model(whole.estimator_, whole.user_ids_, whole.item_ids_)
    with pytest.raises(ValueError, match="holds no histories"):
        by_save(bare, tmp_path / "model").recommend("u01")


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("mmap", [False, True])
def test_files_of_version_1_give_the_answers_that_they_gave(name, mmap):
    found = ask(SAVED / name, mmap=mmap)
    for question, expected in ANSWERS[name].items():
        if isinstance(expected, str):
            assert found[question] == expected
        else:
            np.testing.assert_allclose(found[question], expected, atol=1e-4, err_msg=question)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    path = tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        save(fitted(ImplicitALS, make_events()), path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model", b"old")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_saving_keeps_a_private_file_private_and_a_link_a_link(tmp_path):
    path, link = tmp_path / "model", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    save(fitted(ImplicitALS, make_events()), link)
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (0o600, True)
    assert isinstance(load(path), Recommender)


@pytest.mark.skipif(not MANUAL.exists(), reason="needs the source tree")
def test_the_manual_names_every_saved_field():
    sources = "".join(file.read_text("utf-8") for file in MANUAL.parents[1].glob("alsrec/**/*.py"))
    names = set(re.findall(r'= saved\(\s*"(\w+)"', sources))
    assert "factors" in names
    assert names - set(re.findall(r"``(\w+)``", MANUAL.read_text("utf-8"))) == set()


def test_only_fitted_models_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        save(ImplicitALS(), tmp_path / "model")
    with pytest.raises(TypeError, match="and then a path"):
        save(tmp_path / "model", ImplicitALS())


def test_foreign_and_newer_files_are_named_as_such(good_file, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(ImplicitALS()))
    np.savez(tmp_path / "other.npz", factors=np.ones(3))
    for name in ("pickle", "other.npz"):
        with pytest.raises(ValueError, match=r"not a file that alsrec\.save wrote"):
            load(tmp_path / name)
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        load(rewritten(good_file, lambda header, _: header.update(version=3)))
    with pytest.raises(ImportError, match="class Later"):
        load(rewritten(good_file, lambda header, _: header["model"].update({"class": "Later"})))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(0, 255))
def test_a_cut_or_a_changed_byte_is_refused_or_harmless(good_file, place, flip):
    content, path = bytearray(good_file.read_bytes()), good_file.with_name("damaged")
    place = int(place * len(content))
    content[place] ^= flip
    path.write_bytes(content if flip % 4 else content[:place])
    try:
        answer = load(path).recommend("u01")
    except ValueError as error:
        assert "damaged" in str(error) or "not a file" in str(error)  # noqa: PT017
    else:
        assert answer.equals(load(good_file).recommend("u01"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda array: array[:-1],
        lambda array: array[..., None],
        lambda array: np.full(array.shape, np.nan if array.dtype.kind in "fc" else 99, array.dtype),
        lambda array: array.astype(object),
    ],
)
@pytest.mark.parametrize("mmap", [False, True])
def test_each_array_that_a_kernel_reads_is_checked(good_file, spoil, mmap):
    with np.load(good_file) as archive:
        names = [name for name in archive if not name.endswith(("header", "_", "users/ids"))]
    assert len(names) > 20
    for name in names:
        path = rewritten(good_file, lambda _, arrays, n=name: arrays.update({n: spoil(arrays[n])}))
        with pytest.raises(ValueError, match="damaged"):
            load(path, mmap=mmap)
