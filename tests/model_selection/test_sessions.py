"""`evaluate_sessions` against a loop over `recommend_from_history`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from timed import N_ITEMS, fit, fitted, scores, shop, table, update

from alsrec import ExplicitALS, ImplicitALS, ItemKNN, Popular, SequentialALS
from alsrec.model_selection import _sessions, evaluate, evaluate_sessions


def split():
    """The test has baskets, repeats, zeros, unknown users and an unknown item, in no order."""
    events = shop().eval("day = day // 6")
    train = events.query("day < 17 and user >= 2")
    test = events.query("(day >= 17 and user < 9) or (user < 2 and day > 12)")
    extra = table([3, 3, 4, 4, 4], [999, 999, 7, 7, 8], [18, 19, 18, 19, 17], [5, 5, 0, 5, 0])
    return train, pd.concat([test, extra]).sample(frac=1, random_state=0)


def by_loop(rec, train, test, exclude_seen):
    """The NDCG@5 of each basket that has a relevant item."""
    discounts, rows = 1 / np.log2(np.arange(5) + 2), []
    least = test.y.mean() if rec.estimator.feedback.is_predicted else 1e-9
    for (user, day), basket in test.groupby(["user", "day"]):
        past = pd.concat([train[train.user == user], test[(test.user == user) & (test.day < day)]])
        means = basket.groupby("item").y.mean()
        wanted = set(means.index[means >= least]) - (set(past.item) if exclude_seen else set())
        history = (past, past.y) if len(past) else ([], [])
        items = rec.recommend_from_history(*history, n=5, exclude_seen=exclude_seen)["item"]
        if wanted:
            rows.append((user, discounts @ items.isin(wanted) / discounts[: len(wanted)].sum()))
    return pd.DataFrame(rows, columns=["user", "ndcg"])


@pytest.mark.parametrize("model", [SequentialALS, ImplicitALS, ExplicitALS, ItemKNN])
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_the_measure_and_its_clustered_error_are_those_of_a_loop(model, exclude_seen):
    train, test = split()
    rec = fit(model, train, dtype="float64", half_life=9)
    result = evaluate_sessions(rec, test, test.y, n=5, exclude_seen=exclude_seen)
    each = by_loop(rec, train, test, exclude_seen)
    sums = (each.ndcg - each.ndcg.mean()).groupby(each.user).sum()
    error = np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(each)
    assert result["model"]["ndcg@5"] == pytest.approx(each.ndcg.mean())
    assert result.standard_errors["model"]["ndcg@5"] == pytest.approx(error)
    assert result.n_users == len(sums)


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_with_one_basket_a_user_it_is_evaluate(exclude_seen):
    train, test = shop().query("day < 110"), shop().query("day >= 110").assign(day=110)
    rec = fit(SequentialALS, train)
    found, expected = (
        f(rec, test, exclude_seen=exclude_seen) for f in (evaluate_sessions, evaluate)
    )
    for name in ("scores", "standard_errors"):
        pd.testing.assert_frame_equal(*(pd.DataFrame(getattr(r, name)) for r in (found, expected)))
    assert found.difference_error == pytest.approx(expected.difference_error)
    assert (found.n_users, found.half_lives) == (expected.n_users, expected.half_lives)


def test_blocks_change_nothing_and_the_model_stays_as_it_was(monkeypatch):
    train, test = split()
    rec = update(fit(SequentialALS, train), table([3, 500], [N_ITEMS, 2], 16))
    before, whole = scores(rec), evaluate_sessions(rec, test, test.y, exclude_seen=False)
    monkeypatch.setattr(_sessions, "_BLOCK_EVENTS", 300)
    assert evaluate_sessions(rec, test, test.y, exclude_seen=False).scores == whole.scores
    assert_array_equal(scores(rec), before)


def test_the_baselines_see_the_session_but_not_the_basket_itself():
    result = evaluate_sessions(fitted(), table(-1, 6, range(200, 204)), n=1, exclude_seen=False)
    assert result.scores["own history"]["hit_rate@1"] == 3 / 4


def test_a_long_session_is_not_held_once_for_each_basket(monkeypatch):
    monkeypatch.setattr(_sessions, "_BLOCK_EVENTS", 2**15)
    rec, session = fitted(Popular), table(-1, np.arange(1500) % 30, np.arange(1500) + 200)
    tracemalloc.start()
    try:
        evaluate_sessions(rec, session, metrics="ndcg")
        assert tracemalloc.get_traced_memory()[1] < 1500**2 / 2 * 8
    finally:
        tracemalloc.stop()


def test_unknown_items_are_misses():
    result = evaluate_sessions(fitted(), table([0, -1], [998, 999], 200), metrics="recall")
    assert (result["model"], result.n_users) == ({"recall@10": 0}, 2)


def test_mistakes_are_named():
    rec, events = fitted(), shop()
    for timeless in (fit(Popular, events, time=None), rec.estimator_):
        with pytest.raises(ValueError, match="fitted with times"):
            evaluate_sessions(timeless, events)
    for X, options, message in [
        (events, {}, "not the training set"),
        (events[:0], {}, "no entries"),
        (events[["user", "item"]], {}, "day"),
        (events, {"metrics": "auc"}, "metrics"),
        (events, {"n": 0}, "n must"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate_sessions(rec, X, **options)
