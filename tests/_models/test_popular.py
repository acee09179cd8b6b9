import numpy as np
import pytest
from events import fitted, make_events
from numpy.testing import assert_allclose, assert_array_equal
from reference import small_counts

from alsrec import ImplicitALS, Popular, Recommender
from alsrec.model_selection import evaluate, mask_split

X, EVENTS = small_counts(), make_events()


def assert_ranks_by_users(rec, events):
    expected = events.groupby("what").who.nunique().reindex(rec.item_ids_, fill_value=0)
    expected = expected.sort_values(ascending=False, kind="stable")
    found = rec.recommend("stranger", 99)
    assert list(zip(found["item"], found["score"], strict=True)) == list(expected.items())


def test_a_score_is_the_number_of_users_or_the_sum_of_their_weights():
    assert_array_equal(Popular().fit(X).decision_function(X[:3]), [(X > 0).sum(axis=0)] * 3)
    weights = np.random.default_rng(0).random(X.shape)
    model = Popular().fit(X, entry_weight=weights)
    assert_allclose(model.popularity_, (weights * (X > 0)).sum(axis=0))


def test_updates_and_removals_are_counted_exactly():
    rec = fitted(Popular, EVENTS[:30])
    assert_ranks_by_users(rec, EVENTS[:30])
    assert_ranks_by_users(rec.partial_fit(EVENTS[30:]), EVENTS)
    rec.remove_users(["u01", "u02"]).remove_items(100)
    assert_ranks_by_users(rec, EVENTS.query("who not in ['u01', 'u02'] and what != 100"))


def test_the_whole_score_is_baseline():
    parts = fitted(Popular, EVENTS).explain("u01", 120).groupby("source").contribution
    expected = {"history": 0, "baseline": EVENTS.who[EVENTS.what == 120].nunique()}
    assert parts.max().to_dict() == parts.min().to_dict() == expected


def test_it_needs_no_histories_unless_seen_items_are_left_out():
    rec = Recommender.from_model(Popular().fit(X), np.arange(30), np.arange(24))
    assert rec.predict([(0, 2), (0, 99)]).tolist() == [np.count_nonzero(X[:, 2]), 0]
    with pytest.raises(ValueError, match="holds no histories"):
        rec.recommend(0)


def test_users_cannot_be_compared():
    with pytest.raises(ValueError, match="no similar users"):
        fitted(Popular, EVENTS).similar_users("u01")


def test_it_is_the_baseline_of_evaluate():
    train, test = mask_split(X, random_state=0)
    models = ImplicitALS(2, random_state=0), Popular()
    of_matrix = [evaluate(model.fit(train), test, train=train) for model in models]
    of_table = [evaluate(Recommender(model).fit(EVENTS[99:]), EVENTS[:99]) for model in models]
    for other, popular in (of_matrix, of_table):
        assert other["baseline"] == popular["model"] != other["model"]
