"""Updates, removal and saving with a time column."""

import copy
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from files import rewritten
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from timed import (
    DAYS,
    N_ITEMS,
    N_USERS,
    both_dtypes,
    both_kinds,
    count_models,
    every_model,
    fit,
    fitted,
    rating_models,
    scores,
    shop,
    table,
    trending,
    unfitted,
    update,
)

import alsrec
from alsrec import ImplicitALS, Popular
from alsrec._recommender.timeline import Timeline

NEWS = table([0, 1, 200, 200], [3, N_ITEMS, 3, 8], [DAYS + 2, DAYS + 3, 50, DAYS + 1], 4)


def reloaded(rec, folder):
    alsrec.save(rec, folder / "model.npz")
    return alsrec.load(folder / "model.npz")


@count_models
def test_an_item_that_takes_off_is_in_todays_lists_and_then_fades(model):
    rec = update(fitted(model), table(np.arange(80), N_ITEMS, DAYS + 1))
    assert trending(rec, 1) == [N_ITEMS]
    assert (rec.recommend(np.arange(80, N_USERS))["item"] == N_ITEMS).sum() > 35
    update(rec, shop().eval("day = day + 130"))
    assert N_ITEMS not in trending(rec)


def test_late_events_count_at_their_own_time():
    late = table(np.arange(80), N_ITEMS, 3)
    assert N_ITEMS not in trending(update(fitted(), late))


def test_trends_do_not_depend_on_the_order_in_which_events_arrive():
    days = [table(np.arange(9), day, DAYS + day) for day in range(1, 6)]
    forwards, backwards = fitted(), fitted()
    for one, other in zip(days, days[::-1], strict=True):
        update(forwards, one), update(backwards, other)
    assert trending(forwards, 3) == trending(backwards, 3)


@every_model
def test_nothing_grows_over_hundreds_of_half_lives(model):
    rec, events = fitted(model, "float32"), shop()[::5]
    largest = np.abs(scores(rec)).max()
    for turn in range(1, 9):
        update(rec, events.assign(day=events.day + 1000 * turn))
    update(rec, table(np.arange(80), N_ITEMS, 8000 + DAYS, 5))
    assert np.abs(scores(rec)).max() < 10 * largest
    assert rec.estimator.feedback.is_predicted or trending(rec, 1) == [N_ITEMS]


@rating_models
def test_a_rating_replaces_only_an_older_one(model):
    rec = fitted(model)
    for days, ratings, expected in [([130], [2], 2), ([129], [5], 2), ([132, 131], [4, 1], 4)]:
        assert update(rec, table(0, 0, days, ratings)).history_[0, 0] == expected
    update(rec, table([0, 500, 0], [0, 0, 500], 1, [1, 2, 3]))
    assert rec.history_[[0, N_USERS, 0], [0, 0, N_ITEMS]].tolist() == [4, 2, 3]


def test_ratings_that_were_replaced_are_not_kept():
    rec = update(fitted(alsrec.ExplicitALS), table(0, 0, DAYS, 3))
    for day in range(1, 4):
        update(rec, table(0, 0, DAYS + day, 3))
    assert len(rec.fitted_.timeline.whole(rec.fitted_.shape).values) == rec.history_.nnz


@every_model
@pytest.mark.parametrize("half_life", ["auto", 40])
def test_a_refit_is_a_fit_to_all_events(model, half_life):
    events = shop()
    rec = fit(model, events[events.day <= 64], half_life=half_life, refit_after=0.25)
    update(rec, events[events.day > 64])
    assert_allclose(scores(rec), scores(fit(model, events, half_life=half_life)), atol=0.02)


@every_model
def test_an_empty_update_and_rows_of_no_weight_change_nothing(model):
    rec = update(fitted(model), NEWS[:0]).partial_fit(NEWS, NEWS.y, np.zeros(len(NEWS)))
    assert_array_equal(scores(rec), scores(fitted(model)))


@both_kinds
def test_a_warm_refit_takes_new_ids_and_moves_the_clock(model):
    rec = unfitted(model, refit_after=0.01).set_params(estimator__warm_start=True)
    update(update(rec, shop()), table(np.arange(100, 200), N_ITEMS, DAYS + 1, 9))
    assert trending(rec, 1) == [N_ITEMS]


def test_a_stream_may_start_with_one_event():
    events, rec = shop().sort_values("day"), unfitted(refit_after=0.25)
    for start, stop in [(0, 1), (1, 2), (2, 30), (30, 600), (600, None)]:
        update(rec, events[start:stop])
    assert trending(rec, 3) == trending(fit(ImplicitALS, events), 3)


@count_models
@pytest.mark.parametrize("day", [DAYS, DAYS + 20])
@pytest.mark.parametrize("removal", ["events", "users", "items"])
def test_what_is_removed_leaves_no_trace_in_the_trends(model, day, removal):
    rec, users = fitted(model), np.arange(200, 280)
    before = scores(rec, [-1])
    update(rec, burst := table(users, N_ITEMS if removal == "items" else 30, day))
    getattr(rec, f"remove_{removal}")({"events": burst, "users": users, "items": N_ITEMS}[removal])
    assert_allclose(scores(rec, [-1]), before, atol=1e-4)


@pytest.mark.parametrize("removal", ["events", "users", "items"])
def test_a_burst_that_was_in_the_fit_leaves_no_trace_either(removal):
    users = np.arange(200, 500)
    burst = table(users, N_ITEMS if removal == "items" else 30, DAYS)
    rec = fit(Popular, pd.concat([shop(), burst]))
    getattr(rec, f"remove_{removal}")({"events": burst, "users": users, "items": N_ITEMS}[removal])
    expected = copy.deepcopy(rec).set_history(shop(), shop().y)
    for each in (rec, expected):
        update(each, table(0, 0, DAYS + 1))
    assert_allclose(scores(rec, [-1]), scores(expected, [-1]), atol=1e-3)


@every_model
@pytest.mark.parametrize("refit_after", [None, 0.25])
def test_all_events_can_be_removed_and_others_added(model, refit_after, tmp_path):
    rec = fitted(model).set_params(refit_after=refit_after).remove_events(shop())
    rec = update(reloaded(rec, tmp_path), table([0, 1, 2], 7, 60, [3, 4, 5]))
    assert np.isfinite(scores(rec)).all()
    assert rec.estimator.feedback.is_predicted or trending(rec, 1) == [7]


@every_model
def test_setting_the_same_history_changes_nothing(model):
    rec, events = fitted(model), shop()
    assert_allclose(scores(rec.set_history(events, events.y)), scores(fitted(model)), atol=1e-5)


def test_another_history_brings_its_own_trends():
    events = shop().query("day < 64")
    events = pd.concat([events, table(np.arange(80), 17, 64)])
    assert trending(fitted().set_history(events, events.y), 1) == [17] != trending(fitted(), 1)


@both_kinds
def test_ids_that_have_only_features_are_served_and_updated(model, tmp_path):
    def features(ids):
        return ids, np.eye(10)[np.asarray(ids) // 6 % 10]

    sides = {"user_features": features(range(152)), "item_features": features(range(62))}
    rec = fit(model, shop(), half_life=40, **sides)
    rec.add_items(features([70, 71])).add_users(features([160, 161, 162]))
    assert_allclose(*scores(rec, [0, 160])[:, -2:].T, atol=1e-5)
    update(rec, table([161, 151], [71, 61], DAYS + 1, 5)).add_users(features([170]))
    assert 71 not in rec.recommend(161, 99)["item"].tolist()
    rec.remove_users(160).remove_items(70).add_items(features([5, 72]))
    assert_allclose(scores(reloaded(rec, tmp_path)), scores(rec), atol=1e-5)


@every_model
@both_dtypes
def test_copies_answer_and_take_updates_alike(model, dtype, tmp_path):
    rec = update(fitted(model, dtype), NEWS).remove_items(11).remove_users(9)
    update(rec, table([4, 5], [6, 61], DAYS + 3, 2)).remove_events([(200, 8)])
    before = scores(rec)
    twins = reloaded(rec, tmp_path), pickle.loads(pickle.dumps(rec)), copy.deepcopy(rec)
    for twin in twins:
        assert_allclose(scores(twin), before, atol=1e-5)
        update(twin, NEWS.eval("day = day + 5"))
    assert_array_equal(scores(rec), before)
    update(rec, NEWS.eval("day = day + 5"))
    for twin in twins:
        assert_allclose(scores(twin), scores(rec), atol=1e-4)


def test_a_duration_survives_saving_and_cloning(tmp_path):
    events = shop()[:300]
    events["day"] = pd.to_datetime(events.day, unit="D", utc=True)
    rec = reloaded(fit(ImplicitALS, events, half_life=pd.Timedelta("36h")), tmp_path)
    assert rec.half_life == rec.half_life_ == timedelta(hours=36)
    assert_array_equal(scores(clone(rec).fit(events, events.y)), scores(rec))


@every_model
def test_an_interrupted_update_changes_nothing(model, monkeypatch):
    rec, follow = fitted(model), Timeline.follow
    before = scores(rec)

    def interrupted(*arguments):
        follow(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Timeline, "follow", interrupted)
        for day in (DAYS, DAYS + 30):
            with pytest.raises(KeyboardInterrupt):
                update(rec, table([0, 300], [70, 2], day, 3))
        with pytest.raises(KeyboardInterrupt):
            rec.remove_events(shop().query("day > 126"))
    assert_array_equal(scores(rec), before)
    assert_allclose(scores(update(rec, NEWS)), scores(update(fitted(model), NEWS)), atol=1e-9)


DAMAGE = {
    "shorter": lambda array: array[:-1],
    "narrower": lambda array: array[..., :-1],
    "of bytes": lambda array: array.astype(np.int8),
    "not finite": lambda array: array * np.nan,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_file_with_a_damaged_array_is_refused(damage, tmp_path):
    alsrec.save(fitted(), path := tmp_path / "model.npz")
    with np.load(path) as archive:
        names = [name for name in archive if "/timeline/" in name or "/events/data" in name]
    assert len(names) > 3
    for name in names:

        def change(header, arrays, name=name):
            arrays[name] = DAMAGE[damage](arrays[name])

        with pytest.raises(ValueError, match="damaged"):
            alsrec.load(rewritten(path, change))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("indices", lambda array: array[::-1]),
        ("indices", lambda array: array + 1),
        ("indices", lambda array: array - 1),
        ("indptr", lambda array: np.r_[0, array[2], array[1], array[3:]]),
        ("indptr", lambda array: np.r_[0, 0, array[2:]]),
        ("data", lambda array: array + np.float32(3e38)),
    ],
)
def test_a_file_whose_events_do_not_match_its_histories_is_refused(name, damage, tmp_path):
    def change(header, arrays):
        arrays[f"model/events/{name}"] = damage(arrays[f"model/events/{name}"])

    alsrec.save(fitted(), path := tmp_path / "model.npz")
    with pytest.raises(ValueError, match="damaged"):
        alsrec.load(rewritten(path, change))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("clock/kind", "eras"),
        ("clock/unit", 0.0),
        ("clock/origin", {"$float": "nan"}),
        ("clock/position", "day"),
        ("clock/position", -9),
        ("fading/half_life", -1.0),
        ("fading/half_life", 1e-300),
        ("fading/scale", {"$float": "inf"}),
        ("fading/scale", 1e300),
        ("mix/trends/span", 0.0),
        ("mix/trends/moment", -1e6),
        ("mix/weights/trending", 99),
        ("mix", None),
        ("clock", None),
    ],
)
def test_a_file_with_a_wrong_setting_is_refused(key, value, tmp_path):
    def change(header, arrays):
        *parents, last = "model", "timeline", *key.split("/")
        for parent in parents:
            header = header[parent]
        assert last in header
        header[last] = value

    alsrec.save(fitted(), path := tmp_path / "model.npz")
    with pytest.raises(ValueError, match="damaged"):
        alsrec.load(rewritten(path, change))
