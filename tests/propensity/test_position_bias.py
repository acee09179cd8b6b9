import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import PoissonRegressor

from alsrec.datasets import make_impressions
from alsrec.propensity import estimate_position_bias

EXAMINATION = np.array([1, 0.6, 0.4, 0.25])


def swap_log(n_users, n_lists, seed=0):
    """A ranker that knows each user's taste, whose top item is swapped in half of the lists."""
    rng = np.random.default_rng(seed)
    relevance = rng.random((n_users, 4))
    planned = np.tile(np.arange(4), (n_users * n_lists, 1))
    lists = np.flatnonzero(rng.random(len(planned)) < 0.5)
    other = rng.integers(4, size=lists.size)
    planned[lists, 0], planned[lists, other] = other, 0
    users, places = np.repeat(np.arange(n_users), n_lists * 4), np.tile(np.arange(4), len(planned))
    items = np.argsort(-relevance)[users, planned.ravel()]
    clicked = rng.random(users.size) < EXAMINATION[places] * relevance[users, items]
    columns = {"user": users, "item": items, "position": places, "clicked": clicked}
    return pd.DataFrame(columns | {"planned": planned.ravel()})


def test_partly_shuffled_log_gives_the_planted_bias_within_five_percent():
    log, truth = make_impressions(4000, n_positions=5, return_truth=True, random_state=0)
    bias = estimate_position_bias(log)
    assert bias.compare == "item"
    np.testing.assert_allclose(bias.examination, truth.examination, rtol=0.05)
    np.testing.assert_array_equal(bias.propensity([3, 1]), bias.examination[[2, 0]])
    with pytest.raises(ValueError, match="no estimate for positions 0, 6"):
        bias.propensity([0, 1, 6])


def test_equals_poisson_regression_on_items_and_positions_for_any_table():
    log = make_impressions(50, 8, n_positions=3, random_state=0)
    design = pd.get_dummies(log[["item", "position"]].astype(str)).drop(columns="position_1")
    fit = PoissonRegressor(alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    expected = np.exp([0, *fit.fit(design, log.clicked).coef_[-2:]])
    named = pl.from_pandas(log.astype({"item": str}).iloc[::-1, ::-1])
    for bias in (
        estimate_position_bias(log.to_numpy(int)),
        estimate_position_bias(named, **{name: name for name in log}),
    ):
        np.testing.assert_allclose(bias.examination, expected, rtol=1e-5)


def test_a_personalised_ranker_is_noticed_and_does_not_inflate_the_bias():
    log = swap_log(8000, 8)
    bias = estimate_position_bias(log)
    assert bias.compare == "pair"
    np.testing.assert_allclose(bias.examination, EXAMINATION, rtol=0.05)
    assert estimate_position_bias(log, compare="item").examination[-1] < 0.6 * EXAMINATION[-1]


def ranked_log(shuffled, *, n_items=50, popularity=0, candidates=False, house_order=False):
    """One list a user, of the items that they like most. Every position is examined."""
    rng, n_users = np.random.default_rng(1), 6000
    appeal = rng.normal(size=n_items)
    scores = rng.normal(size=(n_users, 3)) @ rng.normal(size=(3, n_items)) + popularity * appeal
    lists = np.argsort(rng.random(scores.shape) if candidates else -scores)[:, :8]
    keys = appeal[lists] if house_order else np.take_along_axis(scores, lists, axis=1)
    lists = np.take_along_axis(lists, np.argsort(-keys), axis=1)
    chosen = rng.random(n_users) < shuffled
    lists[chosen] = rng.permuted(lists[chosen], axis=1)
    users, items = np.arange(n_users).repeat(8), lists.ravel()
    log = pd.DataFrame({"user": users, "item": items, "position": np.tile(np.arange(8), n_users)})
    return log.assign(clicked=rng.random(users.size) < expit(scores[users, items] - 2))


@pytest.mark.parametrize("shuffled", [0, 0.3])
@pytest.mark.parametrize(
    "ranker",
    [
        {},
        {"n_items": 8},
        {"popularity": 3},
        {"candidates": True},
        {"candidates": True, "popularity": 0.3},
        {"house_order": True, "popularity": 2},
    ],
    ids=str,
)
def test_a_personalised_ranker_without_repeats_is_refused(shuffled, ranker):
    log = ranked_log(shuffled, **ranker).sample(frac=1, random_state=0)
    assert estimate_position_bias(log, compare="item").interval[1].min() < 0.9  # Truly 1.
    with pytest.raises(ValueError, match=r"good ranking.*planned_position"):
        estimate_position_bias(log)


@pytest.mark.parametrize("ranker", [{}, {"n_items": 8}, {"popularity": 3}], ids=str)
def test_personal_lists_that_are_all_shuffled_show_no_bias(ranker):
    np.testing.assert_allclose(estimate_position_bias(ranked_log(1, **ranker)).examination, 1, 0.1)


@pytest.mark.parametrize(("shuffled", "n_items"), [(0.2, 100), (0.8, 100), (0.2, 6), (0.2, 1000)])
def test_one_order_for_everyone_needs_no_repeats(shuffled, n_items):
    options = {"n_lists": 1, "n_positions": 5, "shuffled": shuffled, "return_truth": True}
    log, truth = make_impressions(20_000, n_items, **options, random_state=0)
    np.testing.assert_allclose(estimate_position_bias(log).examination, truth.examination, 0.15)


def test_swaps_in_one_list_for_everyone_need_no_repeats():
    rng, lists = np.random.default_rng(0), np.tile(np.arange(4), (30_000, 1))
    rows, upper = np.arange(10_000), rng.integers(3, size=10_000)
    lists[rows, upper], lists[rows, upper + 1] = upper + 1, upper
    clicked = rng.random(lists.shape) < EXAMINATION * (0.9 - lists / 10)
    log = np.c_[*np.indices(lists.shape).reshape(2, -1), lists.ravel(), clicked.ravel()]
    bias = estimate_position_bias(log, position=1, item=2)
    np.testing.assert_allclose(bias.examination, EXAMINATION, rtol=0.1)


def test_planned_positions_identify_swaps_with_one_list_a_user():
    bias = estimate_position_bias(swap_log(60_000, 1), planned_position="planned")
    np.testing.assert_allclose(bias.examination, EXAMINATION, rtol=0.05)


@pytest.mark.parametrize(
    ("n_users", "n_lists", "options"),
    [(600, 3, {"compare": "pair"}), (1, 1800, {}), (100, 18, {"planned_position": "planned"})],
)
def test_standard_errors_match_the_spread_over_repeated_experiments(n_users, n_lists, options):
    fits = [estimate_position_bias(swap_log(n_users, n_lists, s), **options) for s in range(60)]
    errors = np.array([(fit.examination - EXAMINATION)[1:] / fit.std_error[1:] for fit in fits])
    assert errors.std() == pytest.approx(1, abs=0.25)
    covered = [(fit.interval[0] <= EXAMINATION) & (fit.interval[1] >= EXAMINATION) for fit in fits]
    assert np.mean(covered) > 0.9


def test_the_most_examined_position_gets_one_wherever_it_is():
    log = make_impressions(n_positions=3, random_state=0)
    forwards = estimate_position_bias(log)
    backwards = estimate_position_bias(log.assign(position=10 - log.position))
    np.testing.assert_allclose(backwards.interval[:, ::-1], forwards.interval, rtol=1e-5)
    assert backwards.examination[-1] == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log[log.clicked], "clicks only"),
        (lambda log: log.assign(clicked=0), "no clicks"),
        (lambda log: log.assign(item=log.position), "no item was ever shown at two positions"),
        (lambda log: log.assign(position=log.planned), "shown to one user at two positions"),
        (lambda log: log.assign(clicked=log.clicked & (log.position < 3)), "of position 3:"),
        (lambda log: log.assign(item=log.item + 9 * (log.position > 1)), "of positions 2, 3:"),
        (lambda log: log.assign(clicked=log.clicked * 2), "holds 2"),
        (lambda log: log.assign(position=log.position / 2), "whole numbers"),
        (lambda log: log.assign(position=log.index), "at most 1000"),
        (lambda log: log.assign(position=log.position.where(log.clicked)), "missing"),
    ],
)
def test_a_log_that_cannot_identify_the_bias_is_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        estimate_position_bias(spoil(swap_log(100, 10)))
