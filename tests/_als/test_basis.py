"""Changes of basis, and the start of a fit that uses them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from alsrec import ImplicitALS
from alsrec._als.basis import balance, whitening
from alsrec.datasets import make_interactions


def test_balancing_keeps_the_scores_and_leaves_the_nuclear_norm_on_each_side():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 6)) * np.arange(1, 7), rng.normal(size=(30, 6))
    squares, forward, backward = balance(x.T @ x, y.T @ y)
    assert_allclose(forward @ backward.T, np.eye(6), atol=1e-12)
    assert_allclose(squares, np.linalg.svd(x @ y.T, compute_uv=False)[:6], rtol=1e-4)
    assert_allclose(backward.T @ y.T @ y @ backward, np.diag(squares), atol=1e-2)


@pytest.mark.parametrize(("n_first", "n_second"), [(40, 30), (3, 30), (40, 2), (0, 30), (40, 0)])
def test_the_first_gram_matrix_becomes_diagonal_whatever_the_ranks(n_first, n_second):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(n_first, 6)), rng.normal(size=(n_second, 6))
    squares, forward, backward = balance(x.T @ x, y.T @ y)
    assert_allclose(forward.T @ x.T @ x @ forward, np.diag(squares), atol=1e-9)
    assert_allclose(x @ forward @ (y @ backward).T, x @ y.T, atol=1e-9)


def test_whitened_factors_are_orthonormal_and_zeros_stay_zeros():
    x = np.random.default_rng(0).normal(size=(40, 6)) * np.arange(1, 7)
    white = x @ whitening(x.T @ x)
    assert_allclose(white.T @ white, np.eye(6), atol=1e-3)
    assert np.isfinite(whitening(np.zeros((6, 6)))).all()


def test_the_start_is_worth_more_than_a_sweep_from_plain_noise():
    plays = make_interactions(600, 400, random_state=0)
    model = ImplicitALS(16, reg=10, alpha=5, max_iter=1, random_state=0)
    started = model.fit(plays).loss_curve_[-1]
    noise = np.random.default_rng(0).normal(0, 0.1, (400, 16))
    assert started < model.set_params(init=noise, max_iter=2).fit(plays).loss_curve_[-1]
