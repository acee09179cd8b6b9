"""``load(path, mmap=True)``. test_format.py puts it through what any load must pass."""

import copy
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from events import fitted, make_events
from files import rewritten

from alsrec import ExplicitALS, ImplicitALS, Recommender, load, save
from alsrec._saving.archive import read_archive, write_archive

EVENTS = make_events().assign(when=np.arange(700), day=np.arange(700) % 3)
NEWS = pd.DataFrame({"who": ["u01", "new"], "what": [999, 101], "when": 700, "day": 1})


@pytest.fixture(scope="module")
def original():
    features = np.arange(100, 150), np.eye(2)[np.arange(50) % 2]
    return fitted(ImplicitALS, EVENTS, time="when", context=["day"], item_features=features)


@pytest.fixture
def path(original, tmp_path):
    save(original, tmp_path / "model")
    return tmp_path / "model"


def assert_same_answers(found, expected):
    for ask in (
        lambda model: model.recommend([*model.user_ids_, "stranger"], context={"day": 1}),
        lambda model: model.recommend_from_history([101, 103, 5]),
        lambda model: model.similar_users("u01", banned=["u03", "nobody"]),
        lambda model: model.explain("u02", 104),
    ):
        assert ask(found).equals(ask(expected))


@pytest.mark.parametrize(
    "update",
    [
        lambda model: model.partial_fit(NEWS),
        lambda model: model.partial_fit(EVENTS),  # This sets off a refit.
        lambda model: model.remove_events(EVENTS[:3]),
        lambda model: model.remove_users("u05").remove_items(107),
        lambda model: model.add_items(([777], [[0, 1]])),
        lambda model: model.set_history(EVENTS[:300]),
    ],
)
def test_an_update_changes_neither_the_file_nor_its_other_readers(update, original, path):
    content, mapped, other = path.read_bytes(), load(path, mmap=True), load(path, mmap=True)
    assert_same_answers(update(mapped), update(load(path)))
    assert path.read_bytes() == content
    assert_same_answers(other, original)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace a mapped file")
def test_saving_over_the_file_leaves_its_readers_with_the_old_model(original, path):
    reader, writer = load(path, mmap=True), load(path, mmap=True)
    save(writer.partial_fit(NEWS), path)
    assert_same_answers(reader, original)
    assert_same_answers(load(path, mmap=True), writer)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_needs_the_file_no_more(duplicate, original, path):
    twin = duplicate(load(path, mmap=True))
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert_same_answers(twin, original)
    assert "new" in twin.partial_fit(NEWS).user_ids_


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_model_that_is_dropped_lets_go_of_its_file_at_once(path):
    (model := load(path, mmap=True)).recommend("u01")
    assert str(path) in Path("/proc/self/maps").read_text()
    del model
    assert str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("kind", [int, str])
def test_neither_factors_nor_ids_nor_histories_are_copied(kind, tmp_path):
    rng, n_users = np.random.default_rng(0), 20_000
    users = np.arange(n_users).repeat(10)
    events = pd.DataFrame({"user": users, "item": rng.integers(100, size=len(users))})
    model = ImplicitALS(8, reg=1, alpha=1, user_shrinkage=0, max_iter=1)
    save(Recommender(model).fit(events.astype(kind)), tmp_path / "model")
    tracemalloc.start()
    try:
        (mapped := load(tmp_path / "model", mmap=True)).recommend([kind(5), kind(-1)])
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 8 * n_users < mapped.estimator_.user_factors_.nbytes
    assert peak < (tmp_path / "model").stat().st_size / 4


def test_arrays_start_on_a_cache_line_and_numpy_still_opens_the_file(tmp_path):
    arrays = {"é" * size: np.arange(size, dtype="u1") for size in range(1, 70)}
    write_archive(path := tmp_path / "model", None, arrays)
    mapped = read_archive(path, mapped=True)[2]
    assert {array.ctypes.data % 64 for array in mapped.values()} == {0}
    np.testing.assert_equal(mapped, arrays)
    with np.load(path) as archive:
        np.testing.assert_equal({name: archive[name] for name in arrays}, arrays)


def test_a_file_that_another_tool_wrote_again_is_aligned_in_memory(original, path):
    repacked = load(rewritten(path, lambda *_: None), mmap=True)
    assert all(a.flags.aligned for a in repacked.estimator_.predictor_.rows[0].arrays().values())
    assert_same_answers(repacked, original)
    with np.load(path) as archive:
        np.savez_compressed(path.with_name("small.npz"), **archive)
    assert_same_answers(load(path.with_name("small.npz"), mmap=True), original)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("history/values/indices", -1, 50, "index is outside"),
        ("history/values/indices", 0, -1, "index is outside"),
        ("history/values/indices", 1, 0, "out of order"),
        ("history/values/indptr", 5, 10**9, "rows do not match"),
        ("history/values/indptr", -1, 10**9, "rows do not match"),
        ("events/indices", 0, 49, "do not match the histories"),
        ("events/indptr", 1, 1, "do not match the histories"),
        ("events/data", 3, np.nan, "times are wrong"),
        ("users/keys", -1, 2**63 - 1, "out of range"),
        ("users/starts", 2, -5, "do not match their text"),
        ("items/order", 0, 50, "repeated or out of order"),
        ("items/ids", 0, 101, "repeated or out of order"),
        ("estimator/predictor/rows/0/factors", (-1, -1), np.inf, "should be finite"),
    ],
)
def test_one_wrong_number_is_refused_at_load(name, place, value, message, path):
    changed = rewritten(path, lambda _, arrays: arrays[f"model/{name}"].__setitem__(place, value))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        load(changed, mmap=True)


def test_a_cut_file_and_a_damaged_header_are_refused(tmp_path):
    save(fitted(ExplicitALS, make_events()), path := tmp_path / "model")
    content = path.read_bytes()
    for damaged in (
        content[:-1],
        content[:1000],
        content.replace(b'"n_changed": 0', b'"n_changed": 1'),
    ):
        path.with_name("damaged").write_bytes(damaged)
        with pytest.raises(ValueError, match="cut off or damaged"):
            load(path.with_name("damaged"), mmap=True)
    with pytest.raises(ValueError, match="mmap must be"):
        load(path, mmap="r")
