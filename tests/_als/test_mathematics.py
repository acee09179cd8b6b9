"""The solvers against the dense objectives, for every combination of options."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import DenseObjective, small_counts, small_ratings, textbook_als
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from alsrec import ExplicitALS, ImplicitALS

SCALINGS = ["none", "count", "weight"]
EXPLICIT = {"fit_bias": [True, False], "reg_scaling": SCALINGS}
IMPLICIT = {
    "confidence": ["linear", "log"],
    "unobserved_weight": [1.0, 0.3],
    "popularity_exponent": [0.0, 0.5],
    "allow_negative": [False, True],
    "reg_scaling": SCALINGS,
}
MODELS = [ExplicitALS(reg=0.3, **options) for options in ParameterGrid(EXPLICIT)] + [
    ImplicitALS(reg=0.02, alpha=2, **options) for options in ParameterGrid(IMPLICIT)
]


def problem(model, weighted, **settings):
    model = clone(model).set_params(**{"tol": 0, "random_state": 0, **settings})
    rng = np.random.default_rng(1)
    X = small_ratings(60, 50) if isinstance(model, ExplicitALS) else small_counts(60, 50)
    if getattr(model, "allow_negative", False):
        X *= rng.choice([1, 1, -1], X.shape)
    weights = rng.choice([0, 0.5, 1, 3], X.shape) if weighted else None
    return model, X, weights, DenseObjective(model, X, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
class TestEveryOption:
    @pytest.mark.parametrize("solver", ["cholesky", "cg"])
    def test_the_gradient_is_zero_after_the_last_half_step(self, model, weighted, solver):
        for k in (3, 35):  # The wider one takes the dual and the LAPACK paths too.
            fitted, X, weights, dense = problem(
                model, weighted, n_components=k, solver=solver, max_iter=2
            )
            fitted.fit(X, entry_weight=weights)
            assert_allclose(dense.gradient(fitted, 0), 0, atol=1e-7)
            assert_allclose(
                fitted.transform(X, entry_weight=weights), fitted.user_factors_, atol=1e-7
            )

    @pytest.mark.parametrize("solver", ["cholesky", "cg"])
    def test_the_loss_curve_is_the_objective_and_never_rises(self, model, weighted, solver):
        model, X, weights, dense = problem(
            model, weighted, n_components=6, solver=solver, max_iter=8
        )
        model.fit(X, entry_weight=weights)
        assert model.loss_curve_[-1] == pytest.approx(dense.loss(model), rel=1e-9)
        assert (np.diff(model.loss_curve_) <= 1e-9 * model.loss_curve_[0]).all()


@pytest.mark.parametrize("model", MODELS[::5], ids=str)
def test_cg_converges_to_a_point_that_cholesky_does_not_leave(model):
    model, X, weights, dense = problem(model, True, n_components=3, solver="cg", max_iter=250)
    scores = model.fit(X, entry_weight=weights).decision_function(X, entry_weight=weights)
    assert_allclose(dense.gradient(model, 1), 0, atol=5e-3)
    model.set_params(solver="cholesky", warm_start=True, max_iter=3).fit(X, entry_weight=weights)
    assert_allclose(model.decision_function(X, entry_weight=weights), scores, atol=1e-3)


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("k", [1, 16, 17, 32, 64, 100, 128])
@pytest.mark.parametrize("model", [MODELS[0], MODELS[6]], ids=str)
def test_float32_solves_every_width_and_long_rows(model, k, solver):
    model = clone(model).set_params(n_components=k, solver=solver, reg=5, max_iter=2)
    X = small_ratings(20, 900) if isinstance(model, ExplicitALS) else small_counts(20, 900)
    model.set_params(random_state=0).fit(X.astype(np.float32))
    dense = DenseObjective(model, X)
    assert model.user_factors_.dtype == np.float32
    assert (
        np.abs(dense.gradient(model, 0)).max() < 1e-4 * np.linalg.norm(dense.weights, axis=1).max()
    )
    assert model.loss_curve_[-1] == pytest.approx(dense.loss(model), rel=1e-4)


def test_the_textbook_case_matches_plain_numpy(tmp_path):
    rng = np.random.default_rng(0)
    grid = np.nan_to_num(small_ratings(40, 30, density=0.6), nan=-1)
    np.savetxt(tmp_path / "ratings.txt", grid, fmt="%d")
    grid = np.loadtxt(tmp_path / "ratings.txt")
    masked = (grid != -1) & (rng.random(grid.shape) < 0.1)
    train, start = np.where(masked, -1, grid), rng.normal(size=(30, 3))

    model = ExplicitALS(
        3, reg=0.1, fit_bias=False, missing_values=-1, max_iter=20, tol=0, init=start
    )
    completed = model.fit(train).decision_function(train)

    users, items = textbook_als(np.where(train == -1, np.nan, train), start, 0.1, 20)
    assert_allclose(model.user_factors_, users, atol=1e-8)
    assert_allclose(model.item_factors_, items, atol=1e-8)
    assert_allclose(completed[masked], (users @ items.T)[masked], atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", ["cholesky", "cg"])
class TestExtremes:
    @staticmethod
    def assert_users_are_optimal(model, X, dtype):
        """No exact least-squares solution for the users has a clearly lower loss."""
        dense = DenseObjective(model.fit(X.astype(dtype)), X)
        assert np.isfinite(model.item_factors_).all()
        items = np.column_stack([np.full(X.shape[1], dense.biased), model.item_factors_])
        users = np.column_stack([model.user_bias_, model.user_factors_])
        rows = zip(users, dense.weights, dense.targets, dense.penalties[0], strict=True)
        for user, weights, targets, penalty in rows:
            a = np.vstack([np.sqrt(weights)[:, None] * items, np.sqrt(penalty) * np.eye(len(user))])
            b = np.append(np.sqrt(weights) * (targets - model.item_bias_), np.zeros(len(user)))
            best = np.linalg.lstsq(a, b, rcond=1e-6 if penalty == 0 else None)[0]
            assert np.sum((a @ user - b) ** 2) <= 1.01 * np.sum((a @ best - b) ** 2) + 0.01

    @pytest.mark.parametrize("reg", [0, 0.1])
    @pytest.mark.parametrize("k", [2, 40])
    @pytest.mark.parametrize("n_users", [1, 30])
    def test_no_penalty_one_user_and_more_factors_than_items(self, dtype, solver, reg, k, n_users):
        settings = {"reg": reg, "solver": solver, "random_state": 0}
        ratings, counts = small_ratings()[:n_users], small_counts()[:n_users]
        self.assert_users_are_optimal(ExplicitALS(k, **settings), ratings, dtype)
        self.assert_users_are_optimal(ImplicitALS(k, alpha=2, **settings), counts, dtype)

    def test_alpha_zero(self, dtype, solver):
        model = ImplicitALS(20, reg=0.1, alpha=0, solver=solver, random_state=0)
        self.assert_users_are_optimal(model, small_counts(), dtype)
        assert model.user_factors_.any()

    @pytest.mark.parametrize("confidence", ["linear", "log"])
    def test_counts_of_a_billion(self, dtype, solver, confidence):
        counts = small_counts()
        counts[counts == 25] = 1e9
        model = ImplicitALS(8, reg=1, alpha=1, confidence=confidence, solver=solver, random_state=0)
        self.assert_users_are_optimal(model, counts, dtype)

    def test_an_overflow_is_an_error(self, dtype, solver):
        huge = (small_ratings() * (np.finfo(dtype).max / 10)).astype(dtype)
        with pytest.raises(ValueError, match="overflowed"):
            ExplicitALS(4, reg=1, solver=solver).fit(huge)
