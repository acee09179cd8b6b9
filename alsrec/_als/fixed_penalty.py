"""Half-steps under a given lambda, with the changes of basis that make them cheaper and fewer."""

from typing import Any

import numpy as np

from alsrec._als.basis import balance, nearest_rotation, principal_axes
from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._als.start import iterate_powers
from alsrec._core import Rows
from alsrec._data.entries import ITEMS, SIDES
from alsrec._kernels.rows import Solver


class FixedPenalty:
    """The `Penalty` for a numeric `reg`. `size` is that of a factor at the random start.

    Between half-steps the sides are rotated and balanced, except that exact solves of ratings stay
    just as in the textbook, and non-negative factors stay as they are.
    """

    cg_steps = 3  # The most, for a row in a sweep.

    def __init__(self, sides: Sides, objective: Objective, size: float) -> None:
        self.sides, self.objective, self._size = sides, objective, size
        self._misfit, self._penalty_totals = 0.0, [0.0, 0.0]
        # The Gram matrix, weighted by lambda, of the side that the last half-step held fixed.
        self._last_fixed: np.ndarray | None = None
        self._has_turned = False

    def start_at_random(self, random: np.random.Generator) -> None:
        items = self.sides[ITEMS]
        items.start_at_random(random, self._size)
        if self.objective.unobserved_weight and not self.objective.nonnegative:
            square = self._size**2 * len(items.counts) + 4 * items.penalties.mean()
            iterate_powers(self.sides, self.objective, np.sqrt(square))

    def resume(self, start: Any) -> bool:
        """Take over what an earlier predictor learned. Return whether that spares the warm-up."""
        return True

    def warm_up(self, solver: Solver, n_sweeps: int) -> None:
        """Take the sweeps that come before the first one counted: features need rows to predict."""
        if any(side.ridge for side in self.sides):
            for side in SIDES * n_sweeps:
                self.solve(side, solver)

    def solve(self, side: int, solver: Solver) -> np.ndarray:
        """Improve one side's rows. Return the other's Gram matrix, or its diagonal, if known."""
        own, fixed = self.sides[side], self.sides[1 - side]
        gram = np.zeros(own.k)
        if self.objective.nonnegative:
            gram = fixed.gram() if self.objective.unobserved_weight else gram
        elif solver.steps or self.objective.unobserved_weight:
            gram, forward, backward = self._new_basis(1 - side)
            self._has_turned = True
            fixed.rotate(forward)
            own.rotate(backward, with_factors=solver.steps > 0)  # Only CG starts from them.
        self._misfit, self._penalty_totals[side] = own.solve(fixed, self.objective, solver, gram)
        return gram

    def fit_prior(self, side: int) -> None:
        own = self.sides[side]
        if (offsets := own.fit_features()) is not None:
            squares = np.vecdot(offsets, offsets) * (own.counts > 0)
            self._penalty_totals[side] = (own.penalties * squares).sum(dtype=float)

    def align(self, items: Rows) -> None:
        """Turn both sides to bring the items closest to these earlier ones. No score changes."""
        if self._has_turned:
            now = self.sides[ITEMS]
            weights = now.counts.astype(now.dtype)[:, None]
            rotation = nearest_rotation(now.rows.factors[:, : now.k].T @ (weights * items.factors))
            for side in self.sides:
                side.rotate(rotation)

    def loss(self) -> float:
        features = sum(side.feature_cost().sum() for side in self.sides)
        return self._misfit + sum(self._penalty_totals) + features

    def improvement(self, before: float, after: float) -> float:
        """How much the loss fell, in the units of `tol`."""
        return (before - after) / before if before > 0 else 0.0

    def _new_basis(self, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The diagonal that a side's Gram matrix will be, and the matrices for it and the other."""
        objective, fixed = self.objective, self.sides[side]
        gram = fixed.gram()
        about_zero = all(part.rows.feature_means is None for part in self.sides)
        if not (objective.reg > 0 and about_zero):
            squares, axes = principal_axes(gram)
            return squares, axes, axes

        uniform = objective.reg_scaling == "none" and not objective.popularity_exponent
        penalised = objective.reg * gram if uniform else fixed.gram(fixed.penalties)
        if self._last_fixed is None:
            squares, forward = principal_axes(gram)
            backward, self._last_fixed = forward, forward.T @ penalised @ forward
        elif uniform:
            squares, forward, backward = balance(penalised, self._last_fixed)
            squares, self._last_fixed = squares / objective.reg, np.diag(squares)
        else:
            balanced, forward, backward = balance(penalised, self._last_fixed)
            squares, axes = principal_axes(forward.T @ gram @ forward)
            forward, backward = forward @ axes, backward @ axes
            self._last_fixed = (axes.T * balanced) @ axes
        self._penalty_totals[side] += self._last_fixed.trace() - penalised.trace()
        return squares, forward, backward
