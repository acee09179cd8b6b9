"""One mistyped number is refused by its place, and honest heavy tails are not."""

import numpy as np
import pytest
from events import each_model, fitted, make_events
from reference import small_ratings, sparse_ratings

from alsrec import ExplicitALS, ImplicitALS, ImputedSVD

EVENTS = make_events(2000)
TAILS = {
    "lognormal": lambda rng, n: rng.lognormal(0, 2, n),
    "pareto": lambda rng, n: 1 + rng.pareto(1.2, n),
    "zipf": lambda rng, n: rng.zipf(2.2, n),
    "geometric": lambda rng, n: rng.geometric(0.8, n),
}


def with_stray(values, row, stray):
    return np.where(np.arange(len(values)) == row, stray, values)


@pytest.mark.parametrize("model", [ExplicitALS, ImputedSVD])
@pytest.mark.parametrize("stray", [999, 55, -99])
def test_a_stray_among_stars_is_named_with_its_row(model, stray):
    with pytest.raises(ValueError, match=f"y at row 17 is {stray},"):
        fitted(model, EVENTS.assign(y=with_stray(EVENTS.y, 17, stray)))


def test_the_named_row_counts_the_rows_that_were_dropped():
    with pytest.raises(ValueError, match="y at row 17 is 999"):
        fitted(ExplicitALS, EVENTS.assign(y=with_stray(EVENTS.y, 17, 999)), 1 * (EVENTS.index > 9))


@pytest.mark.parametrize("form", [np.asarray, sparse_ratings])
def test_a_stray_in_a_matrix_is_named_with_its_cell(form):
    ratings = small_ratings(60, 40)
    ratings[17, 23] = 999
    with pytest.raises(ValueError, match=r"17\D+23\D+999"):
        ExplicitALS(4).fit(form(ratings))


def test_a_lone_stray_in_an_update_is_judged_by_the_earlier_ratings():
    rec = fitted(ExplicitALS, EVENTS)
    with pytest.raises(ValueError, match="y at row 0 is 999"):
        rec.partial_fit([("new", 100)], [999])
    assert "new" not in rec.user_ids_


@each_model
def test_a_stray_weight_is_named_with_its_row(model):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(EVENTS))
    with pytest.raises(ValueError, match=r"sample_weight at row 17 is 1e\+09"):
        fitted(model, EVENTS, with_stray(weights, 17, 1e9))


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("seed", range(5))
def test_honest_heavy_tails_fit_as_ratings_and_as_weights(tail, seed):
    values = TAILS[tail](np.random.default_rng(seed), len(EVENTS))
    for rec in (fitted(ExplicitALS, EVENTS.assign(y=values)), fitted(ExplicitALS, EVENTS, values)):
        assert np.isfinite(rec.predict(EVENTS)).all()


def test_a_count_of_999_is_no_stray():
    rec = fitted(ImplicitALS, EVENTS.assign(y=with_stray(EVENTS.y, 17, 999)))
    assert rec.history_.max() >= 999
