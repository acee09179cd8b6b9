import numpy as np
import pandas as pd
import polars as pl
import pytest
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
