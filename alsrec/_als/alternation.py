"""One fit in progress: both sides' factors, and the half-step that improves one of them."""

from dataclasses import replace

import numpy as np

from alsrec._als.basis import balance, principal_axes
from alsrec._als.interactions import RowSet
from alsrec._als.objective import Objective
from alsrec._als.ridge import FeatureRidge
from alsrec._als.side import ITEMS, USERS, Prior, Rows, Side, rotate_after_bias
from alsrec._data.features import Features
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver

STARTING_SWEEPS = 4
_CG_STEPS = 3


def exact_solver(iterative: bool, dtype: np.dtype) -> Solver:
    """A solver for the full precision of `dtype`."""
    return Solver(40, 5e-6 if dtype == np.float32 else 1e-11) if iterative else Solver()


class Alternation:
    """Alternating least squares with a fixed penalty.

    Rows are solved exactly or, if `iterative`, by a few CG steps that overshoot a little. Between
    half-steps the sides are rotated and balanced, except that exact solves of ratings stay just
    as in the textbook. Every one of these steps lowers the loss.
    """

    _relaxation = 1.4

    def __init__(
        self,
        data: tuple[RowSet, RowSet],
        objective: Objective,
        k: int,
        dtype: np.dtype,
        iterative: bool,
        n_threads: int,
    ) -> None:
        self.data, self.k, self.dtype = data, k, dtype
        self.iterative, self.n_threads = iterative, n_threads
        self.objective = replace(objective, largest_count=int(data[ITEMS].counts.max()))
        weights = [self.objective.cell_weights(s, data[s].counts) for s in (USERS, ITEMS)]
        self.rows = [
            Rows(
                dense.aligned(len(weight), k, dtype),
                np.zeros(len(weight), dtype),
                (weight * (part.counts > 0)).astype(dtype),
            )
            for part, weight in zip(data, weights, strict=True)
        ]
        self.priors = [replace(Prior.standard(k), cells=weight.sum()) for weight in weights[::-1]]
        self.penalties = [
            self.objective.row_penalties(
                s, data[s].counts, data[s], self.priors[s], self.rows[1 - s], n_threads
            ).astype(dtype)
            for s in (USERS, ITEMS)
        ]
        self.activity: list[np.ndarray | None] = [None, None]
        self.n_sweeps = 0
        self._settled = False
        self._ridges: dict[int, FeatureRidge] = {}
        self._misfit, self._paid = 0.0, [0.0, 0.0]
        # The Gram matrix, weighted by lambda, of the side that the last half-step held fixed.
        self._last_fixed: np.ndarray | None = None

    def start_at_random(self, random: np.random.Generator, size: float) -> None:
        """Draw item factors of about `size`, and larger for popular items, as they will end."""
        counts, factors = self.data[ITEMS].counts, self.rows[ITEMS].factors
        deviations = size * np.sqrt(counts / counts.mean())
        dense.fill_at_random(factors[:, : self.k], random, deviations[:, None])

    def start_at(self, side: int, start: Rows) -> None:
        """Copy in the factors and biases of the rows that have entries."""
        rows, seen = self.rows[side], self.data[side].counts > 0
        np.multiply(start.factors, seen[:, None], out=rows.factors[:, : self.k])
        rows.bias[:] = start.bias * (seen & self.objective.fit_bias)

    def resume(self, sides: tuple[Side, Side]) -> None:
        for side in (USERS, ITEMS):
            self.start_at(side, sides[side].rows)
        self._settled = True

    def add_features(self, side: int, features: Features, seed: int) -> None:
        """Draw a side's rows towards a function of their features, if that proves to help."""
        if not self.objective.reg:
            raise ValueError("Side features act through the penalty, so they need reg > 0.")
        weights = self.penalties[side] * (self.data[side].counts > 0)
        ridge = self._ridges[side] = FeatureRidge(features, weights, seed)
        self.priors[side] = replace(self.priors[side], encoding=ridge.encoding)

    def sweep(self) -> float:
        """Improve the users, then the items, and return the loss."""
        if not self.n_sweeps:
            if not self._settled:
                self._settle()
            for side in self._ridges:
                self._weigh_features(side)
        for side in (USERS, ITEMS):
            self._half_step(side, self._solver(self._relaxation if self.n_sweeps else 1))
            self._fit_prior(side)
        self.n_sweeps += 1
        return self._loss()

    def improvement(self, before: float, after: float) -> float:
        """How much the loss fell, in the units of `tol`."""
        return (before - after) / before if before > 0 else 0.0

    def finish(self) -> tuple[tuple[Side, Side], float]:
        """Solve the users exactly, as fold-in would. Return both sides and the loss."""
        squares = self._half_step(USERS, exact_solver(self.iterative, self.dtype))
        loss = self._loss()
        item_gram = np.diag(squares) if self.objective.background else self._gram(ITEMS)
        return (self._side(USERS, self._gram(USERS)), self._side(ITEMS, item_gram)), loss

    def snapshot(self) -> tuple[Side, Side]:
        """Both sides as they stand, which the next sweep may overwrite."""
        return self._side(USERS, self._gram(USERS)), self._side(ITEMS, self._gram(ITEMS))

    def _side(self, side: int, gram: np.ndarray) -> Side:
        rows, prior = self.rows[side], self.priors[side]
        rows = replace(rows, factors=np.ascontiguousarray(rows.factors[:, : self.k]))
        if side in self._ridges and rows.means is None:
            rows.means = np.zeros((len(rows), 1 + self.k), self.dtype)
            prior = replace(prior, coefficients=self._ridges[side].zeros(1 + self.k))
        elif rows.means is not None and self.objective.background:
            squares = np.vecdot(rows.means, rows.means)[rows.weight > 0]
            prior = replace(prior, reach=float(np.sqrt(squares.mean(dtype=float))))
        prior.place_empty_rows(rows, self.data[side].counts)
        return Side(rows, prior, gram)

    def _settle(self) -> None:
        """Take the sweeps that come before the first one counted: features need rows to predict."""
        for _ in range(STARTING_SWEEPS if self._ridges else 0):
            for side in (USERS, ITEMS):
                self._half_step(side, self._solver(1))

    def _unexplained(self, side: int) -> np.ndarray:
        """The (n, 1 + k) biases and factors, less the part of their mean that is not features'."""
        rows, prior, activity = self.rows[side], self.priors[side], self.activity[side]
        values = np.column_stack([rows.bias, rows.factors[:, : self.k]])
        if activity is not None and prior.slope is not None:
            values -= prior.mean.astype(self.dtype)
            values -= np.outer(activity, prior.slope.astype(self.dtype))
        return values

    def _weigh_features(self, side: int) -> None:
        ridge, targets = self._ridges[side], self._unexplained(side)
        if not self.objective.background:  # Judge errors in the units of a rating.
            seen = self.rows[1 - side].weight.sum()
            targets[:, 1:] *= np.sqrt(np.diag(self._gram(1 - side)) / seen).astype(self.dtype)
        ridge.choose_strength(targets)
        if ridge.strength is not None:
            self.priors[side] = replace(self.priors[side], coefficients=ridge.zeros(1 + self.k))
            self._fit_features(side)

    def _fit_features(self, side: int) -> np.ndarray | None:
        """Refit what trusted features predict. Return what is left of the rows."""
        coefficients = self.priors[side].coefficients
        if coefficients is None:
            return None
        ridge, targets = self._ridges[side], self._unexplained(side)
        coefficients = ridge.refit(coefficients, targets)
        self.priors[side] = replace(self.priors[side], coefficients=coefficients)
        self.rows[side].means = ridge.design @ coefficients
        return targets - self.rows[side].means

    def _fit_prior(self, side: int) -> None:
        offsets = self._fit_features(side)
        if offsets is not None:
            squares = np.vecdot(offsets, offsets) * (self.data[side].counts > 0)
            self._paid[side] = (self.penalties[side] * squares).sum(dtype=float)

    def _feature_cost(self, side: int) -> np.ndarray:
        coefficients = self.priors[side].coefficients
        if coefficients is None:
            return np.zeros(1 + self.k)
        return self._ridges[side].unit * self._ridges[side].cost(coefficients)

    def _solver(self, relaxation: float) -> Solver:
        return Solver(_CG_STEPS, 1e-6, relaxation, exact=False) if self.iterative else Solver()

    def _loss(self) -> float:
        return self._misfit + sum(
            self._paid[s] + self._feature_cost(s).sum() for s in (USERS, ITEMS)
        )

    def _half_step(self, side: int, solver: Solver) -> np.ndarray:
        """Solve one side. Return the diagonal of the other's Gram matrix."""
        squares, n_fixed = self._change_basis(fixed=1 - side)
        problem = self.objective.row_problem(
            self.rows[side],
            self.priors[side],
            self.penalties[side],
            self.activity[side],
            self.rows[1 - side],
            squares,
            n_fixed,
        )
        losses = self.data[side].solve(problem, solver, self.rows[side], self.n_threads)
        self._misfit, self._paid[side] = check_finite(losses, self.dtype)
        return squares

    def _change_basis(self, fixed: int) -> tuple[np.ndarray, float]:
        """Make the fixed side's Gram matrix diagonal. Return that and the weight of its rows."""
        objective, weight = self.objective, self.rows[fixed].weight.sum(dtype=float)
        if not self.iterative and not objective.background:
            return np.zeros(self.k), weight
        gram = self._gram(fixed)
        # At large k on little data, the factorisations would cost more than the sweeps they save.
        cheap = self.k <= 256 or self.k**2 < self.data[fixed].counts.sum()
        if not (objective.reg > 0 and cheap and self._penalty_is_plain()):
            squares, axes = principal_axes(gram)
            self._transform(fixed, axes, axes)
            return squares, weight

        uniform = objective.reg_scaling == "none" and not objective.popularity_exponent
        paid = objective.reg * gram if uniform else self._gram(fixed, self.penalties[fixed])
        if self._last_fixed is None:
            forward = backward = np.eye(self.k)
        else:
            forward, backward = balance(paid, self._last_fixed)
        squares, axes = principal_axes(forward.T @ gram @ forward)
        forward, backward = forward @ axes, backward @ axes
        self._transform(fixed, forward, backward)
        self._last_fixed = forward.T @ paid @ forward
        self._paid[fixed] += self._last_fixed.trace() - paid.trace()
        return squares, weight

    def _penalty_is_plain(self) -> bool:
        return all(rows.means is None for rows in self.rows)

    def _transform(self, fixed: int, forward: np.ndarray, backward: np.ndarray) -> None:
        for side, matrix in ((fixed, forward), (1 - fixed, backward)):
            rows = self.rows[side]
            # A direct solve overwrites its side without reading it.
            if side == fixed or self.iterative or not self.objective.background:
                dense.multiply_in_place(rows.factors, matrix, self.n_threads)
            self.priors[side] = self.priors[side].rotated(matrix)
            if rows.means is not None:
                rows.means = rotate_after_bias(rows.means, matrix)

    def _gram(self, side: int, weights: np.ndarray | None = None) -> np.ndarray:
        rows = self.rows[side]
        # Rows with no entries weigh nothing, which needs saying only if they can be non-zero.
        if weights is None and (self.objective.popularity_exponent or not self._penalty_is_plain()):
            weights = rows.weight
        gram = dense.gram(rows.factors, weights, self.n_threads)[: self.k, : self.k]
        return check_finite(gram, self.dtype)


def check_finite(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"The fit overflowed {dtype}: the values, weights or parameters are too extreme. "
            "Rescale them, or pass X as float64."
        )
    return numbers
