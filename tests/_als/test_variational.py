"""ExplicitALS with reg="auto"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import small_ratings, sparse_ratings

from alsrec import ExplicitALS


def planted(n_users=200, n_items=120, rank=3, noise=0.3, density=0.25):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n_users, rank)) @ rng.normal(size=(rank, n_items)) / np.sqrt(rank)
    truth += 3 + 0.4 * rng.normal(size=(n_users, 1)) + 0.4 * rng.normal(size=n_items)
    ratings = truth + noise * rng.normal(size=truth.shape)
    return np.where(rng.random(truth.shape) < density, ratings, np.nan), truth


def error(model, ratings, truth):
    scores = model.fit(ratings).decision_function(ratings)
    return np.sqrt(np.mean((scores - truth)[np.isnan(ratings)] ** 2))


@pytest.mark.parametrize("noise", [0.05, 0.3, 1.0])
def test_it_learns_the_noise_and_does_as_well_as_the_best_fixed_penalty(noise):
    ratings, truth = planted(noise=noise)
    model = ExplicitALS(random_state=0)
    best = min(
        error(ExplicitALS(reg=reg, random_state=0), ratings, truth) for reg in (0.1, 1, 3, 10)
    )
    assert error(model, ratings, truth) < best
    assert np.sqrt(model.noise_variance_) == pytest.approx(noise, rel=0.25)


def test_more_factors_and_more_sweeps_do_no_harm():
    ratings, truth = planted()
    right = error(ExplicitALS(3, random_state=0), ratings, truth)
    assert (
        error(ExplicitALS(100, max_iter=150, tol=0, random_state=0), ratings, truth) < 1.1 * right
    )


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
@pytest.mark.parametrize(("scale", "shift"), [(25, -25), (5, -15), (1e-4, 0)])
def test_the_scales_of_ratings_and_weights_do_not_matter(solver, scale, shift):
    ratings = small_ratings(60, 40)
    weights = np.random.default_rng(0).uniform(0.2, 3, ratings.shape)

    def scores(X, entry_weight):
        model = ExplicitALS(5, solver=solver, random_state=0).fit(X, entry_weight=entry_weight)
        return model.decision_function(X, entry_weight=entry_weight)

    rescaled = scores(sparse_ratings(ratings * scale + shift), weights * 1000)
    assert_allclose((rescaled - shift) / scale, scores(ratings, weights), atol=1e-6)


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
@pytest.mark.parametrize("fit_bias", [True, False])
def test_the_loss_is_the_documented_free_energy_and_never_rises(solver, fit_bias):
    ratings, k = small_ratings(60, 40), 4
    weights = np.random.default_rng(0).uniform(0.2, 3, ratings.shape) * ~np.isnan(ratings)
    model = ExplicitALS(k, solver=solver, fit_bias=fit_bias, tol=0, max_iter=25, random_state=0)
    model.fit(ratings, entry_weight=weights)
    assert (np.diff(model.loss_curve_) < 1e-12).all()

    n, noise, ratings = np.count_nonzero(weights), model.noise_variance_, np.nan_to_num(ratings)
    weights *= n / weights.sum()
    spread = np.average((ratings - model.global_bias_) ** 2, weights=weights)
    users, items = model.predictor_.rows
    (vu, vx), (vi, vy) = (np.split(rows.variances, [1], axis=1) for rows in (users, items))
    scores = model.global_bias_ + users.bias[:, None] + items.bias + users.factors @ items.factors.T
    squares = (ratings - scores) ** 2 + vu + vi.T
    squares += users.factors**2 @ vy.T + vx @ (items.factors**2 + vy).T
    energy = (weights * squares).sum() / noise + n * np.log(noise / spread)
    hoped = np.append(0.2 * spread, 0.2 / (1 + np.arange(k) / 32) * np.sqrt(noise))
    pattern = model.predictor_.pattern
    for side, prior in enumerate(model.predictor_.priors):
        counts, used = (weights > 0).sum(axis=1 - side), slice(1 - fit_bias, None)
        rows = model.predictor_.rows[side].take(counts > 0)
        choices, B = pattern.rows[side].factors[counts > 0], pattern.coefficients[side]
        lengths = np.sum(choices**2, axis=1, keepdims=True)
        means = choices / np.sqrt(lengths + 0.5 * lengths.mean()) @ B
        distance = (np.column_stack([rows.bias, rows.factors]) - means)[:, used]
        v, p = rows.variances[:, used], noise / prior.precision[used]
        energy += ((distance**2 + v) / p + np.log(p / v) - 1).sum()
        energy += (np.append(20, np.full(k, 2.5))[used] * B[:, used] ** 2 / p).sum()
        pull = np.append(1, np.full(k, 0.2 * len(rows)))[used]
        energy += pull @ (hoped[used] / p - np.log(hoped[used] / p) - 1)
    assert model.loss_curve_[-1] == pytest.approx(energy / (2 * n), rel=1e-7)


def test_both_solvers_agree():
    ratings, _ = planted()
    cg, cholesky = (
        ExplicitALS(6, solver=solver, tol=0, max_iter=100, random_state=0).fit(ratings)
        for solver in ("cg", "cholesky")
    )
    assert np.std(cg.decision_function(ratings) - cholesky.decision_function(ratings)) < 0.02


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ratings", [[[4.0]], [[2.0, 2.0], [2.0, 2.0]], [[1.0, 5.0, 3.0]]])
def test_degenerate_matrices_give_predictions_within_their_range(ratings, dtype):
    ratings = np.array(ratings, dtype)
    scores = ExplicitALS(random_state=0).fit(ratings).decision_function(ratings)
    assert ratings.min() - 0.01 <= scores.min() <= scores.max() <= ratings.max() + 0.01
