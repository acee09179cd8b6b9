"""A model whose data grows and shrinks keeps up with a fresh fit."""

import numpy as np
import pytest
from events import ALL_MODELS, each_model, fitted, make_events

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.datasets import make_interactions, make_ratings

PAIRS = make_events(1500).drop_duplicates(["who", "what"], ignore_index=True)
# Every id is among the first pairs, so that a grown model and a fresh one number them alike.
PAIRS = PAIRS.sort_values(
    "what", key=lambda items: items.duplicated(), kind="stable", ignore_index=True
)


def split(model):
    make = make_ratings if model is ExplicitALS else make_interactions
    table = make(300, 150, as_frame=True, random_state=0).set_axis([*"uiyt"], axis=1)
    return table[table.t % 5 > 0], table[table.t % 5 == 0]


def history(rec):
    cells = rec.history_.tocoo()
    return set(zip(rec.user_ids_[cells.row], rec.item_ids_[cells.col], cells.data, strict=True))


def is_fresh(rec, model, events):
    expected = fitted(model, events).predict(PAIRS)
    return np.allclose(rec.predict(PAIRS), expected, atol=1e-4)


@pytest.mark.parametrize("model", ALL_MODELS)
def test_removed_events_leave_the_history_and_can_be_recommended_again(model):
    gone, kept = PAIRS[-20:], PAIRS[:-20]
    rec = fitted(model, PAIRS).remove_events(gone)
    assert history(rec) == set(kept.itertuples(index=False))
    for user, items in kept.groupby("who").what:
        assert set(rec.recommend(user, 100).item) == set(PAIRS.what) - set(items)


@each_model
def test_a_user_is_solved_again_without_the_removed_events(model):
    rec, mine = fitted(model, PAIRS, dtype="float64"), PAIRS[PAIRS.who == "u01"]
    gone, kept = mine[:8], mine[8:]
    expected = rec.remove_events(gone).recommend_from_history(kept.what, kept.y)
    np.testing.assert_allclose(rec.recommend("u01").score, expected.score, atol=1e-6)


@pytest.mark.parametrize(
    ("pair", "message"), [(("new", 101), "no history.*row 1"), (("typo", 100), "'typo'")]
)
def test_removing_an_absent_pair_removes_nothing(pair, message):
    rec = fitted(ImplicitALS, PAIRS).partial_fit([("new", 100)])
    before = history(rec)
    with pytest.raises(ValueError, match=message):
        rec.remove_events([("new", 100), pair])
    assert history(rec) == before


@each_model
@pytest.mark.parametrize(("refit_after", "refits"), [(0.25, [2]), (0.15, [1, 3]), (None, [])])
def test_a_fresh_fit_follows_once_updates_reach_their_share(model, refit_after, refits):
    rec, found = fitted(model, PAIRS[:500], refit_after=refit_after), []
    for batch, start in enumerate(range(500, 700, 50)):
        rec.partial_fit(PAIRS[start : start + 50], PAIRS.y[start : start + 50])
        if is_fresh(rec, model, PAIRS[: start + 50]):
            found.append(batch)
    assert found == refits


@each_model
def test_removals_count_towards_a_fresh_fit(model):
    rec = fitted(model, PAIRS, refit_after=0.1).remove_events(PAIRS[-50:])
    assert not is_fresh(rec, model, PAIRS[:-50])
    assert is_fresh(rec.remove_events(PAIRS[-150:-50]), model, PAIRS[:-150])


@pytest.mark.parametrize("share", [0, -1, "often"])
def test_a_share_that_is_not_positive_is_refused(share):
    with pytest.raises((TypeError, ValueError), match="refit_after"):
        fitted(ImplicitALS, PAIRS, refit_after=share)


def test_a_fresh_fit_keeps_the_features_of_added_items():
    ids = np.arange(100, 150)
    rec = fitted(ExplicitALS, PAIRS[:500], item_features=(ids, np.eye(2)[ids % 2]))
    rec.add_items(([6, 7], np.eye(2))).partial_fit(PAIRS[500:], PAIRS.y[500:])
    disliked, liked = rec.predict([("u01", 6), ("u01", 7)])
    assert liked - disliked == pytest.approx(3, abs=0.7)


@each_model
def test_a_model_grown_by_updates_keeps_up_with_a_fresh_fit(model):
    train, test = split(model)
    grown, fresh = (Recommender(model(8), random_state=0) for _ in range(2))
    for rows in np.array_split(np.arange(len(train)), 40):
        grown.partial_fit(train.iloc[rows], train.y.iloc[rows])
    expected = fresh.fit(train, train.y).score(test, test.y)
    assert grown.score(test, test.y) > expected - 0.05 * abs(expected)


@each_model
@pytest.mark.parametrize("first", ["few", "reversed", "unrelated"])
def test_a_warm_start_from_a_poor_fit_is_no_worse_than_a_cold_one(model, first):
    train, test = split(model)
    shuffled = train.assign(i=np.random.default_rng(0).permutation(train.i))
    poor = {
        "few": train[:60],
        "reversed": train.assign(y=1 + train.y.max() - train.y),
        "unrelated": shuffled,
    }[first]
    warm, cold = (Recommender(model(8, warm_start=w), random_state=0) for w in (True, False))
    warm.fit(poor, poor.y).fit(train, train.y)
    expected = cold.fit(train, train.y).score(test, test.y)
    assert warm.score(test, test.y) > expected - 0.04 * abs(expected)
    loss = cold.estimator_.loss_curve_[-1]
    assert warm.estimator_.loss_curve_[-1] < loss + 0.02 * abs(loss)


@each_model
def test_early_stopping_does_not_validate_on_what_a_warm_start_has_seen(model):
    train, _ = split(model)
    warm = Recommender(model(8, warm_start=True), random_state=0).fit(train, train.y)
    warm.set_params(estimator__early_stopping=True).fit(train, train.y)
    cold = Recommender(model(8, early_stopping=True), random_state=0).fit(train, train.y)
    scores = (rec.estimator_.validation_scores_ for rec in (warm, cold))
    np.testing.assert_array_equal(*scores)
    np.testing.assert_array_equal(warm.predict(train), cold.predict(train))
