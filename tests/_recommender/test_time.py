"""What a Recommender learns from a time column, and how it serves it."""

import numpy as np
import pandas as pd
import pytest
from events import ALL_MODELS, listing_predictions
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from timed import (
    DAYS,
    N_ITEMS,
    both_dtypes,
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

from alsrec import ExplicitALS, ImplicitALS, ImputedSVD, Popular, Recommender, SequentialALS
from alsrec.datasets import make_orders

USERS = [-1, 0, 1, 2, 77, 149]


def later_score(model, events, **options):
    if model is SequentialALS and options.get("time", "day") is None:
        model = ImplicitALS  # The nearest model that does without times.
    past, future = events[events.day < 0.9 * DAYS], events[events.day >= 0.9 * DAYS]
    return fit(model, past, **options).score(future, future.y)


@count_models
def test_time_improves_the_lists_of_the_future(model):
    assert later_score(model, shop()) > 1.15 * later_score(model, shop(), time=None)


@every_model
def test_times_that_tell_nothing_cost_no_accuracy(model):
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=4000)
    items = 4 * (25 * rng.random(4000) ** 2).astype(int) + users % 4
    ratings = 1 + users % 3 + items % 3 + rng.random(4000)
    events = table(users, items, rng.random(4000) * DAYS, ratings)
    events = events.drop_duplicates(["user", "item"])  # Or time would also choose among ratings.
    without = later_score(model, events, time=None)
    assert later_score(model, events) > without - 0.03 * abs(without)


def drifting_ratings(drift="taste"):
    """Half way through, each user's taste or level turns over."""
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(100 * 100, 5000, replace=False), 100)
    days = rng.random(5000) * DAYS
    likes = (users + items * (drift == "taste") + (days > DAYS / 2)) % 2
    return table(users, items, days, 2 + 2 * likes + rng.normal(0, 0.3, 5000))


@pytest.mark.parametrize(
    ("model", "drift"), [(ExplicitALS, "taste"), (ExplicitALS, "level"), (ImputedSVD, "level")]
)
def test_ratings_follow_drift(model, drift):
    events = drifting_ratings(drift)
    assert -later_score(model, events) < -0.9 * later_score(model, events, time=None)


def test_the_half_life_can_be_searched():
    events = drifting_ratings()
    split = [(np.flatnonzero(events.day < 115), np.flatnonzero(events.day >= 115))]
    search = GridSearchCV(unfitted(ExplicitALS), {"half_life": [None, 15, 1000]}, cv=split)
    assert search.fit(events, events.y).best_estimator_.half_life_ == pytest.approx(15)


def test_a_half_life_halves_a_ratings_weight_from_the_users_own_latest_event():
    events = shop().drop_duplicates(["user", "item"])
    weights = 0.5 ** ((events.groupby("user").day.transform("max") - events.day) / 40)
    plain = unfitted(ExplicitALS, time=None, dtype="float64")
    plain.fit(events, events.y, weights / weights.mean())
    rec = fit(ExplicitALS, events, half_life=40, dtype="float64")
    assert_allclose(scores(rec), scores(plain), atol=0.03)  # The mean rating is not faded.


@rating_models
def test_the_latest_rating_stands_and_those_of_one_time_are_averaged(model):
    events = table([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1], [1, 3, 2, 5, 5, 4], [1, 2, 5, 3, 4, 1])
    assert_array_equal(fit(model, events).history_.toarray(), [[2, 0], [0, 3.5]])


@count_models
def test_a_new_user_gets_what_is_trending(model):
    lately = shop().query("day > 115").item.value_counts()
    assert (
        lately.reindex(trending(fitted(model), 3), fill_value=0).mean() > 2 * lately.sum() / N_ITEMS
    )


def test_what_was_learned_is_readable():
    rec = fitted()
    weights = rec.time_weights_
    assert weights["new"]["order"] > 0
    assert set(weights["new_user"]) <= set(rec.trend_half_lives_) <= set(weights["new"])
    assert all(0 < days < 2 * DAYS for days in rec.trend_half_lives_.values())
    assert not hasattr(fitted(ExplicitALS), "time_weights_")
    assert not hasattr(fit(Popular, shop(), time=None), "half_life_")


def assert_lists_are_exact(rec):
    dense, history = scores(rec, USERS), rec.history_.toarray()
    items, rows = np.sort(rec.item_ids_), pd.Index(rec.user_ids_).get_indexer(USERS)
    seen = (history[rows][:, np.argsort(rec.item_ids_)] != 0) & (rows >= 0)[:, None]
    even, low = items % 2 == 0, items < 20
    choices = [
        ({}, True),
        ({"allowed": items[even], "banned": items[low]}, even & ~low),
        ({"candidates": dict.fromkeys(USERS, items[low])}, low),
        ({"exclude": dict.fromkeys(USERS, items[even])}, ~even),
    ]
    for exclude_seen in (True, False):
        for filters, is_open in choices:
            masked = np.where(is_open & ~(seen & exclude_seen), dense, -np.inf)
            lists = rec.recommend(USERS, 4, exclude_seen=exclude_seen, **filters)
            found = lists["score"].to_numpy().reshape(-1, 4)
            assert_allclose(found, -np.sort(-masked)[:, :4], 1e-4, 1e-4)
            places = np.searchsorted(items, lists["item"]).reshape(-1, 4)
            assert_allclose(found, np.take_along_axis(masked, places, 1), 1e-4, 1e-4)


@every_model
@both_dtypes
def test_lists_hold_the_best_of_all_scores_before_and_after_updates(model, dtype):
    assert_lists_are_exact(rec := fitted(listing_predictions(model), dtype))
    assert_lists_are_exact(update(rec, table(np.arange(30), N_ITEMS, DAYS, 4)))
    assert_lists_are_exact(update(rec, table(np.arange(5), 3, DAYS + 9, 4)))


@every_model
@both_dtypes
def test_an_explanation_adds_up_to_the_score(model, dtype):
    rec = update(fitted(listing_predictions(model), dtype), table([1, 2], [7, 9], DAYS + 1, 4))
    for user, row in zip([-1, 1], scores(rec, [-1, 1]), strict=True):
        for item in (7, 9, 30):
            total = rec.explain(user, item).contribution.sum()
            assert total == pytest.approx(row[item], rel=3e-3, abs=3e-3)


def test_an_explanation_names_what_time_adds():
    rec, events = fitted(), shop()
    had = events[events.user == 0].item.to_numpy()
    assert {"history", "order", "trend", "repeat"} <= set(rec.explain(0, had[-1]).source)
    assert "repeat" not in set(rec.explain(0, np.setdiff1d(range(N_ITEMS), had)[0]).source)
    assert rec.explain(-1, had[-1]).source.tolist() == ["trend"]


def visitor_scores(rec, history, y=None):
    lists = rec.recommend_from_history(history, y, n=N_ITEMS)
    return lists.sort_values("item").set_index("item").score


def test_a_visitors_latest_item_counts_most():
    rec, first, second = fitted(), [1, 2, 3, 4, 5], [31, 32, 33, 34, 35]
    gain = visitor_scores(rec, [30, 0]) - visitor_scores(rec, [0, 30])
    assert gain[first].mean() > gain[second].mean() + 0.05


@count_models
def test_a_visitors_table_counts_by_its_times_and_equal_times_are_one_basket(model):
    rec = fit(model, shop(), half_life=None)
    in_order = visitor_scores(rec, [0, 30, 12])
    assert_allclose(visitor_scores(rec, table(7, [12, 0, 30], [9, 2, 5])), in_order, atol=1e-4)
    one, other = (visitor_scores(rec, table(7, items, 5)) for items in ([0, 30], [30, 0]))
    assert_array_equal(one, other)


@every_model
def test_a_visitor_with_no_known_item_is_a_new_user(model):
    rec = fitted(model)
    for history in ([], [999]):
        assert rec.recommend_from_history(history, [3] * len(history))["item"].tolist() == trending(
            rec
        )


@rating_models
def test_a_visitors_latest_rating_stands(model):
    rec = fitted(model)
    assert_allclose(visitor_scores(rec, [4, 5, 4], [1, 2, 5]), visitor_scores(rec, [5, 4], [2, 5]))


@pytest.mark.parametrize("count", [0, -1])
def test_zero_counts_and_dislikes_are_seen_but_make_no_trend(count):
    shown = table(np.arange(100), N_ITEMS, DAYS, count)
    rec, both = unfitted().set_params(estimator__allow_negative=True), pd.concat([shop(), shown])
    whole, in_parts = update(clone(rec), both), update(update(clone(rec), shop()), shown)
    for rec in (whole, in_parts):
        assert trending(rec, 99)[-1] == N_ITEMS
        assert N_ITEMS not in rec.recommend(0, 99)["item"].tolist()


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 0, 2]])
def test_zero_counts_beside_a_pairs_other_events_count_for_nothing(order):
    parts = [table(np.arange(40), 5, DAYS - day, count) for day, count in enumerate([0, 1, 0])]
    rec, expected = fitted(), update(fitted(), parts[1])
    for part in order:
        update(rec, parts[part])
    assert_allclose(scores(rec, [-1]), scores(expected, [-1]))
    assert_allclose(scores(update(fitted(), pd.concat(parts))), scores(expected))
    with_zeros, without = (fit(Popular, pd.concat([shop(), *p])) for p in (parts, parts[1:2]))
    assert_allclose(scores(with_zeros), scores(without))


def test_zero_counts_do_not_push_back_a_visitors_latest_items():
    rec, shown = fit(ImplicitALS, shop(), half_life=None), list(range(40, 60))
    found = visitor_scores(rec, [0, 30, *shown], [1, 1] + [0] * 20)
    assert_allclose(found, visitor_scores(rec, [0, 30])[found.index], atol=1e-3)


def test_an_item_that_nobody_has_chosen_does_not_lead_the_lists():
    rec = update(fitted(), table(0, N_ITEMS, DAYS, 0))
    assert (rec.recommend(np.arange(1, 101), 3)["item"] == N_ITEMS).sum() < 20


@every_model
@pytest.mark.parametrize(
    "events",
    [
        table(0, 0, 5, 3),
        table(0, [0, 1, 2], [1, 2, 3], [1, 2, 3]),
        table(np.arange(60), 0, np.arange(60), np.arange(60) % 5 + 1),
        table(np.arange(60) // 2, np.arange(60) % 7, np.arange(60) % 2, np.arange(60) % 5 + 1),
        table(np.arange(60) // 2, np.arange(60) // 2, np.arange(60) % 2, np.arange(60) % 5 + 1),
        table(np.arange(60) // 2, 0, np.arange(60) % 2, np.arange(60) % 5 + 1),
    ],
    ids=["one row", "one user", "one item", "two times", "only repeats", "one item twice"],
)
def test_tiny_tables_work_wherever_they_do_without_time(model, events):
    try:
        fit(model, events, time=None)
    except ValueError:
        return
    rec = update(fit(model, events), table([0, 99], [99, 0], 61, 2))
    assert np.isfinite(scores(rec)).all()
    assert rec.recommend(99, 99)["item"].nunique() == len(rec.item_ids_) - 1


@pytest.mark.parametrize("model", ALL_MODELS)
def test_with_all_times_equal_the_lists_are_those_without_time(model):
    events = shop().assign(day=3)
    timed, plain = (fit(model, events, time=time, dtype="float64") for time in ("day", None))
    assert_array_equal(*(rec.recommend([0, 1, 2], 5)["item"] for rec in (timed, plain)))


def test_time_does_not_fill_an_audience_with_short_histories():
    orders = make_orders(600, 200, random_state=0)
    rec = Recommender(ImplicitALS(16), time="time", random_state=0).fit(orders)
    lengths = orders.groupby("user")["item"].nunique()
    audience = rec.recommend_users(rec.item_ids_, n=10)["user"]
    assert lengths[audience].mean() > lengths.mean()


def test_a_new_users_scores_lie_about_as_far_apart_as_a_known_users():
    rec = Recommender(ImplicitALS(16), time="time", random_state=0)
    rec.fit(make_orders(600, 200, random_state=0))
    known, new = (
        np.ptp(rec.recommend(users).groupby("rank")["score"].median())
        for users in (rec.user_ids_, [-1])
    )
    assert known / 4 < new < 4 * known
