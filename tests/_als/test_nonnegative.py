import numpy as np
import pandas as pd
import pytest
from events import shares_of
from numpy.testing import assert_allclose, assert_array_equal
from reference import DenseObjective, small_counts, small_ratings
from scipy.optimize import lsq_linear

import alsrec
from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.datasets import make_interactions, make_ratings

CASES = {
    "ratings": (ExplicitALS, {"reg": 0.5}, small_ratings),
    "ratings without biases": (ExplicitALS, {"reg": 0.1, "fit_bias": False}, small_ratings),
    "ratings by count": (ExplicitALS, {"reg": 0.05, "reg_scaling": "count"}, small_ratings),
    "counts": (ImplicitALS, {"reg": 0.5, "alpha": 4}, small_counts),
    "damped counts": (
        ImplicitALS,
        {"reg": 0.01, "reg_scaling": "weight", "alpha": 4, "damping": 0.5},
        small_counts,
    ),
    "popular cells": (
        ImplicitALS,
        {"reg": 0.5, "alpha": 4, "popularity_exponent": 0.5, "unobserved_weight": 0.3},
        small_counts,
    ),
}
cases = pytest.mark.parametrize("case", CASES)
solvers = pytest.mark.parametrize("solver", ["cg", "cholesky"])


def fit(case, k=6, **parameters):
    kind, own, make = CASES[case]
    return kind(k, nonnegative=True, random_state=0, **own | parameters).fit(X := make()), X


def assert_optimal(model, X, side, tolerance):
    """The conditions of Karush, Kuhn and Tucker."""
    gradient = DenseObjective(model, X).gradient(model, side)
    factors = (model.user_factors_, model.item_factors_)[side]
    assert factors.min() == 0
    assert gradient[:, 1:].min() > -tolerance
    assert gradient[:, 1:].max() > 0.01  # The constraint binds.
    assert_allclose(gradient[:, 1:][factors > 0], 0, atol=tolerance)
    assert_allclose(gradient[:, 0], 0, atol=tolerance)


@cases
@solvers
@pytest.mark.parametrize("k", [3, 20])
def test_the_users_are_optimal_after_any_number_of_sweeps(case, solver, k):
    model, X = fit(case, k, solver=solver, max_iter=2)
    assert_optimal(model, X, 0, 1e-7)
    assert_allclose(model.transform(X), model.user_factors_, atol=1e-7)


@cases
@solvers
def test_the_loss_is_the_objective_and_falls_until_the_items_are_optimal_too(case, solver):
    model, X = fit(case, 3, solver=solver, max_iter=600, tol=0)
    assert model.loss_curve_[-1] == pytest.approx(DenseObjective(model, X).loss(model))
    assert np.diff(model.loss_curve_).max() < 1e-9
    assert_optimal(model, X, 1, 1e-3)


@pytest.mark.parametrize(("k", "reg"), [(8, 0.1), (24, 0)], ids=["regular", "singular"])
def test_fold_in_agrees_with_scipy(k, reg):
    model, X = fit("ratings without biases", k, reg=reg, max_iter=3)
    for ratings, found in zip(X, model.transform(X), strict=True):
        rated = ~np.isnan(ratings)
        design = np.vstack([model.item_factors_[rated], np.sqrt(reg) * np.eye(k)])
        targets = np.append(ratings[rated], [0] * k)
        expected = lsq_linear(design, targets, (0, np.inf), "bvls", tol=1e-14).x
        ours, theirs = (np.sum((design @ x - targets) ** 2) for x in (found, expected))
        assert ours <= theirs + 1e-9
        assert_allclose(design @ found, design @ expected, atol=1e-3)  # SciPy may stop early.


@pytest.mark.parametrize("with_features", [False, True])
@pytest.mark.parametrize(
    ("kind", "make"), [(ExplicitALS, make_ratings), (ImplicitALS, make_interactions)]
)
def test_no_factor_is_negative_under_the_defaults(kind, make, with_features, tmp_path):
    X, random = make(200, 80, random_state=0).tocoo(), np.random.default_rng(0)
    features = (np.arange(90), random.normal(size=(90, 3))) if with_features else None
    shop = Recommender(kind(8, nonnegative=True, random_state=0), item_features=features)
    shop.fit(np.column_stack([X.row, X.col]), X.data)
    shop.partial_fit([[500, 3], [500, 200], [2, 200]], [5, 1, 2])
    alsrec.save(shop, tmp_path / "shop.npz")
    model = alsrec.load(tmp_path / "shop.npz").estimator_
    assert min(model.user_factors_.min(), model.item_factors_.min()) == 0
    assert model.user_factors_.any()
    assert np.diff(model.loss_curve_).max() < 0


def test_contributions_add_up_to_the_score():
    model, X = fit("damped counts")
    rows, columns = X.nonzero()
    shop = Recommender(model, dtype="float64")
    shop.fit(pd.DataFrame({"user": rows, "item": columns}), X[rows, columns])
    for user in (0, 7, 11):
        [score] = shop.predict(pd.DataFrame({"user": [user], "item": [2]}))
        assert shares_of(shop, user, 2).sum() == pytest.approx(score, abs=1e-6)


def test_the_result_does_not_depend_on_the_threads():
    X = make_interactions(2000, 500, random_state=0)
    one, two = (ImplicitALS(16, nonnegative=True, n_threads=n, random_state=0) for n in (1, 2))
    assert_array_equal(one.fit(X).item_factors_, two.fit(X).item_factors_)
