"""What weights, zero counts, repeated ratings and missing ratings mean."""

import numpy as np
import pandas as pd
import pytest
from events import fitted, make_events, small
from scipy.sparse import csr_array

from alsrec import (
    BPR,
    ExplicitALS,
    ExposureALS,
    ImplicitALS,
    ImputedSVD,
    ItemKNN,
    Popular,
    Recommender,
    recency_weights,
)
from alsrec._data.feedback import Cells

EVENTS = make_events()
PAIRS = EVENTS.drop_duplicates(["who", "what"], ignore_index=True)
each_count_model = pytest.mark.parametrize(
    "model", [ImplicitALS, BPR, ExposureALS, ItemKNN, Popular]
)


def listed(rec, user):
    return set(rec.recommend(user, 100).item)


def changing_tastes():
    """An item's genre is its number modulo 4. Users under 20 have lately moved to the next one."""
    rng, rows = np.random.default_rng(0), []
    for user in range(240):
        for genre, n, days in [(user, 12, (0, 200)), (user + (user < 20), 4, (290, 300))]:
            items = 4 * rng.choice(40, n, replace=False) + genre % 4
            rows += [(user, item, rng.uniform(*days)) for item in items]
    return pd.DataFrame(rows, columns=["user", "item", "day"])


@pytest.mark.parametrize(
    "model", [ImplicitALS(8), BPR(8, max_iter=50), ExposureALS(8), ItemKNN()], ids=repr
)
def test_recency_weights_move_lists_to_the_new_taste(model):
    events = changing_tastes()

    def new_share(weights):
        lists = Recommender(model, random_state=0).fit(events, None, weights).recommend(range(20))
        return (lists.item % 4 == (lists.user + 1) % 4).mean()

    assert new_share(None) < 0.3
    assert new_share(recency_weights(events.day, 20)) > 0.7


def test_fractional_weights_scale_the_confidence_outside_the_logarithm():
    weights = np.random.default_rng(0).uniform(0.01, 1, len(PAIRS))
    model = ImplicitALS(4, reg=2, alpha=3, epsilon=0.5, confidence="log")
    rec = fitted(lambda k: model, PAIRS, weights, dtype="float64")
    mine, factors = (PAIRS.who == rec.user_ids_[0]).to_numpy(), rec.estimator_.item_factors_
    columns = pd.Index(rec.item_ids_).get_indexer(PAIRS.what[mine])
    confidence, liked = np.ones(len(factors)), np.zeros(len(factors))
    confidence[columns] += 3 * weights[mine] * np.log1p(PAIRS.y[mine].to_numpy() / 0.5)
    liked[columns] = 1
    system = (factors.T * confidence) @ factors + 2 * np.eye(4)
    expected = np.linalg.solve(system, factors.T @ (confidence * liked))
    np.testing.assert_allclose(rec.estimator_.user_factors_[0], expected, atol=1e-8)


@pytest.mark.parametrize("model", [ImplicitALS, ItemKNN])
def test_whole_weights_are_repeats(model):
    weights = np.random.default_rng(0).integers(1, 5, len(PAIRS))
    weighted = fitted(model, PAIRS, weights, dtype="float64")
    repeated = fitted(model, PAIRS.loc[PAIRS.index.repeat(weights)], dtype="float64")
    np.testing.assert_allclose(weighted.predict(PAIRS), repeated.predict(PAIRS), atol=1e-8)


@pytest.mark.parametrize("model", [BPR, ExposureALS, ItemKNN])
def test_the_unit_of_the_weights_changes_no_list(model):
    weights = np.random.default_rng(0).uniform(0.1, 1, len(PAIRS))
    first, second = (
        fitted(model, PAIRS, weights * unit, dtype="float64").recommend(PAIRS.who.unique())
        for unit in (1, 1 / 64)
    )
    assert first.item.equals(second.item)


@pytest.mark.parametrize("model", [BPR(8, max_iter=50), ExposureALS(8)], ids=repr)
def test_a_visitor_gets_the_genre_of_their_heavier_entries(model):
    rec = Recommender(model, random_state=0).fit(changing_tastes())
    items = np.r_[0:24:4, 1:24:4]
    for genre in (0, 1):
        best = rec.recommend_from_history(items, None, np.where(items % 4 == genre, 1, 0.02))
        assert (best.item % 4 == genre).mean() > 0.8


@each_count_model
def test_a_stored_zero_is_seen_but_teaches_nothing(model):
    counts = np.where(PAIRS.y > 3, PAIRS.y, 0.0)
    stored = csr_array((counts, (pd.factorize(PAIRS.who)[0], PAIRS.what - 100)))
    dense, estimator = stored.toarray(), small(model)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    expected = estimator.fit(dense).decision_function(dense)
    np.testing.assert_allclose(estimator.fit(stored).decision_function(stored), expected, atol=1e-8)
    for row, items in enumerate(estimator.recommend(stored, 50)[0]):
        assert set(items) - {-1} == set(range(50)) - set(stored[[row]].indices)


@each_count_model
def test_a_zero_count_stays_seen_after_a_fit_and_an_update(model):
    rec = fitted(model, PAIRS.assign(y=(PAIRS.y > 3).astype(int)))
    for user, items in PAIRS.groupby("who").what:
        assert listed(rec, user) == set(PAIRS.what) - set(items)
    before = listed(rec, "u01")
    rec.partial_fit([("u01", min(before))], [0])
    assert listed(rec, "u01") == before - {min(before)}
    assert 100 not in set(rec.recommend_from_history([100, 101], [0, 1], n=100).item)


@pytest.mark.parametrize("by_update", [False, True])
def test_a_cancelled_count_stays_seen(by_update):
    def model(k):
        return ImplicitALS(k, reg=1, alpha=2, allow_negative=True)

    returns = PAIRS[PAIRS.who == "u01"].assign(y=lambda table: -table.y)
    rec = fitted(model, PAIRS if by_update else pd.concat([PAIRS, returns]))
    if by_update:
        rec.partial_fit(returns, returns.y)
    assert rec.history_[rec.user_ids_ == "u01"].sum() == 0
    assert listed(rec, "u01") == set(PAIRS.what) - set(returns.what)


@pytest.mark.parametrize("model", [ExplicitALS, ImputedSVD])
def test_a_rating_in_an_update_replaces_the_old_one(model):
    changed, direct = fitted(model, EVENTS), fitted(model, EVENTS)
    changed.partial_fit([("new", 100)] * 3, [5] * 3).partial_fit([("new", 100)], [1])
    direct.partial_fit([("new", 100)], [1])
    assert changed.history_[[-1]].data.tolist() == [1]
    pairs = [("new", item) for item in range(100, 150)]
    np.testing.assert_allclose(changed.predict(pairs), direct.predict(pairs), atol=0.1)


@pytest.mark.parametrize("marker", [-1, 0, 999, np.nan])
def test_marked_ratings_are_dropped_from_a_table(marker):
    def model(k):
        return ExplicitALS(k, missing_values=marker)

    is_marked = EVENTS.index % 4 == 3
    marked, kept = EVENTS.assign(y=np.where(is_marked, marker, EVENTS.y)), EVENTS[~is_marked]
    rec = fitted(model, marked).partial_fit([("u01", 7), ("u01", 8)], [marker, 4])
    history = pd.DataFrame(rec.history_.toarray(), rec.user_ids_, rec.item_ids_).stack()
    expected = {**kept.groupby(["who", "what"]).y.mean(), ("u01", 8): 4}
    assert history[history != 0].to_dict() == pytest.approx(expected)
    assert rec.history_.nnz == len(expected)
    error = np.sqrt(np.mean((rec.predict(kept) - kept.y) ** 2))
    assert rec.score(marked, marked.y) == pytest.approx(-error, rel=1e-5)


def test_an_undeclared_minus_one_among_stars_is_refused():
    with pytest.raises(ValueError, match=r"row 3 is -1.*missing_values=-1"):
        fitted(ExplicitALS, EVENTS.assign(y=np.where(EVENTS.index % 4 == 3, -1, EVENTS.y)))


@pytest.mark.parametrize("n_events", [0, 1, 60, 3000])
def test_few_and_many_events_add_up_as_in_a_dense_matrix(n_events):
    rows, columns, amounts = np.random.default_rng(0).integers(1, 9, (3, n_events))
    amounts, expected = amounts.astype(np.float32) - 4, np.zeros((10, 12))
    np.add.at(expected, (rows, columns), amounts)
    sums = Cells(rows, columns, amounts, None).add_up(amounts, (10, 12))
    assert sums.to_csr().toarray().tolist() == expected.tolist()
    assert sums.cell_numbers().tolist() == sorted({*(12 * rows + columns)})
    assert [array.dtype for array in (sums.indptr, *sums.arrays())] == ["i8", "i4", "f4"]
