"""The steps of SequentialALS against its objective, written out with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from alsrec import Recommender, SequentialALS
from alsrec._core import Settings
from alsrec._kernels.rows import Solver
from alsrec._sequence import item_step
from alsrec._sequence.alternation import Alternation
from alsrec._sequence.sequences import EventWeights, Sequences
from alsrec._time.log import make_log

N_USERS, N_ITEMS, K, REG, ALPHA, DECAY, DAMPING = 8, 14, 3, 2.0, 5.0, 0.6, 0.4
_RNG = np.random.default_rng(0)
# Some users have more baskets than a window holds, and some baskets have an item twice.
EVENTS = pd.DataFrame(
    {
        "user": (N_USERS * _RNG.random(400) ** 2).astype(int),
        "item": (N_ITEMS * _RNG.random(400) ** 2).astype(int),
        "time": _RNG.integers(-15, 15, 400),
    }
)
N_USERS_OF = EVENTS.groupby("item").user.nunique().to_numpy()


def dense_problem():
    """Each basket's window, items and their weights. A sequence opens with a mark, in column 0."""
    windows, targets = [], []
    for _, own in EVENTS.groupby("user"):
        past = [np.eye(1 + N_ITEMS)[0]]
        for _, basket in own.groupby("time"):
            parts = np.array([row * ago**-DECAY for ago, row in enumerate(past[::-1][:20], 1)])
            windows.append(parts.sum(axis=0) / np.linalg.norm(parts))
            past.append(np.isin(np.arange(-1, N_ITEMS), basket.item) * 1.0)
            targets.append(past[-1][1:])
    weights = np.array(targets) * N_USERS_OF**-DAMPING
    return np.array(windows), np.array(targets), weights * ALPHA / weights[weights > 0].mean()


A, T, W = dense_problem()


def loss(V, Y):
    return ((1 + W) * (A @ V @ Y.T - T) ** 2).sum() + REG * ((V**2).sum() + (Y**2).sum())


def gradients(V, Y):
    pulls = (1 + W) * (A @ V @ Y.T - T)
    return A.T @ pulls @ Y + REG * V, pulls.T @ A @ V + REG * Y


def start():
    times = EVENTS.time.to_numpy(np.float32)
    log = make_log(EVENTS.user.to_numpy(), EVENTS.item.to_numpy(), times, (N_USERS, N_ITEMS))
    sequences = Sequences.of(log, DECAY, np.dtype(float))
    EventWeights.fit(sequences, N_USERS_OF, ALPHA, DAMPING)
    settings = Settings(n_components=K, reg=REG, n_threads=1, seed=0)
    return Alternation(sequences, 1 + N_ITEMS, settings)


def factors(alternation):
    return alternation.inputs[:, :K].copy(), alternation.outputs[1:, :K].copy()


@pytest.mark.parametrize("in_chunks", [False, True])
def test_an_exact_item_step_leaves_no_gradient_and_returns_the_loss(in_chunks, monkeypatch):
    alternation = start()
    if in_chunks:
        most = int(T.sum(axis=0).max())
        monkeypatch.setattr(item_step, "_BUFFER", most * alternation.inputs.shape[1])
    found = alternation.solve_outputs(Solver())
    assert_allclose(gradients(*factors(alternation))[1], 0, atol=1e-3)
    assert found == pytest.approx(loss(*factors(alternation)), rel=1e-5)


def test_a_sample_of_a_popular_items_baskets_stands_for_all(monkeypatch):
    whole, sampled = start(), start()
    whole.solve_outputs(Solver())
    monkeypatch.setattr(item_step, "_BUFFER", 30 * whole.inputs.shape[1])
    sampled.solve_outputs(Solver())
    expected, found = (A @ V @ Y.T for V, Y in map(factors, (whole, sampled)))
    are_rare = T.sum(axis=0) <= 30
    assert_allclose(found[:, are_rare], expected[:, are_rare], atol=1e-8)
    error = np.linalg.norm((found - expected)[:, ~are_rare])
    assert 1e-6 < error < 0.3 * np.linalg.norm(expected[:, ~are_rare])


def test_steps_on_the_history_factors_converge_to_the_dense_solution(monkeypatch):
    alternation = start()
    alternation.solve_outputs(Solver())
    monkeypatch.setattr("alsrec._sequence.alternation._CG_STEPS", 60)
    alternation.solve_inputs()
    V, Y = factors(alternation)
    at_zero = gradients(0 * V, Y)[0]
    system = [(gradients(e.reshape(V.shape), Y)[0] - at_zero).ravel() for e in np.eye(V.size)]
    assert_allclose(V.ravel(), np.linalg.solve(system, -at_zero.ravel()), atol=1e-5)


def test_no_half_step_raises_the_loss():
    alternation, losses = start(), []
    for _ in range(6):
        alternation.solve_outputs(Solver(3, 1e-6, exact=False))
        losses.append(loss(*factors(alternation)))
        alternation.solve_inputs()
        losses.append(loss(*factors(alternation)))
    assert (np.diff(losses) < 0).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_loss_curve_is_the_dense_loss_of_each_sweep(dtype):
    def fit(max_iter):
        model = SequentialALS(
            K, reg=REG, alpha=ALPHA, decay=DECAY, damping=DAMPING, max_iter=max_iter
        )
        return Recommender(model, time="time", dtype=dtype, random_state=0).fit(EVENTS).estimator_

    models = [fit(max_iter) for max_iter in (1, 2, 3)]
    expected = [loss(model.predictor_.inputs[:, :K], model.item_factors_) for model in models]
    assert_allclose(models[-1].loss_curve_, expected, rtol=1e-4)
    assert models[-1].item_factors_.dtype == models[-1].history_factors_.dtype == dtype
