"""The alternating loop. What a half-step minimises is up to its `Penalty`."""

from typing import Any, TypeAlias

import numpy as np

from alsrec._als.fixed_penalty import FixedPenalty
from alsrec._als.learned_penalty import LearnedPenalty
from alsrec._als.objective import Objective, damped
from alsrec._als.ridge import FeatureRidge
from alsrec._als.side import Side, Sides
from alsrec._core import Settings
from alsrec._data.entries import ITEMS, SIDES, USERS
from alsrec._data.features import FeaturePair
from alsrec._kernels.rows import RowSet, Solver

_WARM_UP_SWEEPS = 4
_RELAXATION = 1.4  # How far CG overshoots, after the first half-step.

#: A way to regularise. `FixedPenalty` describes the methods, each of which lowers the loss.
Penalty: TypeAlias = FixedPenalty | LearnedPenalty


def exact_solver(iterative: bool, dtype: np.dtype) -> Solver:
    """A solver for the full precision of `dtype`."""
    return Solver(40, 5e-6 if dtype == np.float32 else 1e-11) if iterative else Solver()


def make_sides(
    terms: tuple[RowSet, RowSet], objective: Objective, dtype: np.dtype, settings: Settings
) -> tuple[Sides, Objective]:
    """Both sides at zero, and the objective for their sizes."""
    k, n_threads = settings.n_components, settings.n_threads
    objective = objective.for_matrix(terms, n_threads)
    rows = [objective.blank_rows(side, terms[side].counts, k, dtype) for side in SIDES]
    users, items = (
        Side(damped(terms[side], rows[side], rows[1 - side]), rows[side], k, n_threads)
        for side in SIDES
    )
    for side, own, other in ((USERS, users, items), (ITEMS, items, users)):
        penalties = objective.row_penalties(side, own.terms, other.rows, n_threads)
        own.penalties = penalties.astype(dtype)
    return (users, items), objective


class Alternation:
    """Solves rows exactly or, if `iterative`, by a few CG steps."""

    def __init__(self, penalty: Penalty, iterative: bool) -> None:
        self.penalty, self.sides, self.iterative = penalty, penalty.sides, iterative
        #: After each sweep.
        self.losses: list[float] = []
        self._is_warm = False

    def add_features(self, features: FeaturePair, seed: int, guide_rows: bool) -> None:
        """Before the sweeps, features guide the rows. After them, they only predict the rows."""
        for side, matrix in zip(self.sides, features, strict=True):
            if matrix is not None:
                weights = side.penalties * (side.counts > 0)
                side.ridge = FeatureRidge(matrix, weights, 1 + side.k, seed, guide_rows)
        if not guide_rows:
            self._judge_features()

    def resume(self, start: Any, random: np.random.Generator) -> None:
        """Start from an earlier predictor of the same users and items."""
        for side, rows in zip(self.sides, start.rows, strict=True):
            side.start_at(rows, self.penalty.objective.fit_bias)
            # Zero is a fixed point for new users who have only new items, so nudge them off it.
            idle = (side.counts > 0) & ~(rows.have_entries() & rows.factors.any(axis=1))
            if idle.any():
                size = 0.1 * (rows.factors.std() or side.k**-0.5)
                side.rows.factors[idle, : side.k] += random.normal(0, size, (idle.sum(), side.k))
        self._is_warm = self.penalty.resume(start)

    def sweep(self) -> float:
        """Improve the users, then the items, and return the loss."""
        if not self.losses:
            if not self._is_warm:
                self.penalty.warm_up(self._solver(1), _WARM_UP_SWEEPS)
            self._judge_features()
        for side in SIDES:
            self.penalty.solve(
                side, self._solver(_RELAXATION if self.losses or side == ITEMS else 1)
            )
            self.penalty.fit_prior(side)
        self.losses.append(self.penalty.loss())
        return self.losses[-1]

    def has_converged(self, tol: float) -> bool:
        return bool(
            tol and len(self.losses) > 1 and self.penalty.improvement(*self.losses[-2:]) < tol
        )

    def lead(self, loss: float) -> float:
        """By how much, in the units of `tol`, the sweeps look set to end below `loss`."""
        lead, recent = -self.penalty.improvement(self.losses[-1], loss), self.losses[-3:]
        if len(recent) < 3:
            return np.inf
        earlier, last = self.penalty.improvement(*recent[:2]), self.penalty.improvement(*recent[1:])
        ratio = min(max(last, 0) / earlier, 0.9) if earlier > 0 else 0
        return lead + last * ratio / (1 - ratio)

    def finish(self) -> np.ndarray | None:
        """Solve the users exactly, as fold-in would. Return the items' Gram matrix, if known."""
        gram = self.penalty.solve(USERS, exact_solver(self.iterative, self.sides[USERS].dtype))
        self.losses[-1] = self.penalty.loss()
        if not self.penalty.objective.unobserved_weight:
            return None
        return np.diag(gram) if gram.ndim == 1 else gram

    def _solver(self, relaxation: float) -> Solver:
        steps = self.penalty.cg_steps
        return Solver(steps, 1e-6, relaxation, exact=False) if self.iterative else Solver()

    def _judge_features(self) -> None:
        for side, other in (self.sides, self.sides[::-1]):
            if side.ridge is not None:
                units = None
                if not self.penalty.objective.unobserved_weight:  # Those of a rating.
                    units = np.sqrt(np.diag(other.gram()) / other.rows.gram_weight.sum())
                side.judge_features(units)
