"""A fitted ALS model. It solves rows at a cost that follows their entries and not its size."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from alsrec._als.alternation import exact_solver
from alsrec._als.basis import principal_axes, rotate_after_bias
from alsrec._als.objective import Objective, damped
from alsrec._als.prior import ALSRows, Prior
from alsrec._core import FactorPredictor, Query, require, saved
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._kernels import dense
from alsrec._kernels.rows import RowProblem, Solver, Terms
from alsrec._kernels.threads import serial_blas

_FEW_ROWS = 16  # Solving so many directly is quicker than finding the axes of the Gram matrix.


class _FoldIn(NamedTuple):
    """Some rows, ready to solve. They are in the basis `axes`, or the model's if that is None."""

    terms: Terms
    problem: RowProblem
    rows: ALSRows
    axes: np.ndarray | None


@dataclass(eq=False, kw_only=True)
class ALSPredictor(FactorPredictor):
    rows: tuple[ALSRows, ALSRows] = saved("rows")
    grams: tuple[np.ndarray, np.ndarray] = saved("grams", "k k", np.float64)
    priors: tuple[Prior, Prior] = saved("priors")
    objective: Objective = saved("objective")
    iterative: bool = saved("iterative")
    #: A `RatingWeights` or a `Confidence`. A subclass declares which, for saving.
    weighing: Any

    @property
    def global_bias(self) -> float:
        return self.objective.global_bias

    def n_features(self, side: int) -> int:
        feature_map = self.priors[side].feature_map
        return feature_map.n_features if feature_map else 0

    def feature_trust(self, side: int) -> float:
        feature_map = self.priors[side].feature_map
        return feature_map.trust if feature_map else 0.0

    def fold_in(self, side: int, query: Query, n_threads: int) -> ALSRows:
        prior, means = self.priors[side], self.rows[side].feature_means
        if query.features is not None and prior.feature_map:
            means = prior.feature_map.predict(query.features)
        else:
            means = None if means is None or query.rows is None else means[query.rows]
        guide = means if prior.feature_map and prior.feature_map.guides_rows else None
        guide = self._prior_means(side, query.history, guide, n_threads)
        terms, problem, rows, axes = self._set_up(side, query.history, guide, n_threads)
        solver = exact_solver(self.iterative, self.dtype)
        losses = terms.solve(problem, solver, (rows.factors, rows.bias, rows.variances), n_threads)
        if not np.isfinite(losses).all():
            raise ValueError(f"The values or weights are too large for this {self.dtype} model.")
        if axes is not None:
            dense.multiply_in_place(rows.factors, axes.T, n_threads)
        rows.feature_means = means
        return self.objective.feasible(prior.finished(rows, terms.counts))

    def _prior_means(
        self, side: int, history: Entries, of_features: np.ndarray | None, n_threads: int
    ) -> np.ndarray | None:
        """Where these rows are drawn to, given what their side features predict."""
        return of_features

    def split_score(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        """The score is linear in the right-hand side of the row's system A x = b.

        So entry j adds c_j p_j y_j.z, where A z = the item's factors. The rest of the score comes
        from the prior and the item's bias.
        """
        if self.objective.nonnegative:
            free, items = self._free_part(history, item, n_threads)
            history = replace(history, indices=items[1:], n_columns=free.n_items)
            return ALSPredictor.split_score(free, history, items[0], n_threads)
        terms, problem, rows, axes = self._set_up(USERS, history, None, n_threads)
        dtype, factors = self.dtype, self.rows[ITEMS].factors[item]
        factors = factors if axes is None else factors @ axes
        # No targets, and a prior mean that puts the item on the right-hand side, give z.
        reg = np.maximum(problem.reg, dtype.type(1e-12))
        mean = np.append([1], factors) / (reg * problem.precision)
        zeros = None if problem.fixed_bias is None else np.zeros_like(problem.fixed_bias)
        probe = replace(
            problem, reg=reg, mean=mean.astype(dtype), slope=None, offset=0.0, fixed_bias=zeros
        )
        no_targets = replace(terms, targets=np.zeros(len(terms.indices), dtype))
        no_targets.solve(probe, Solver(), (rows.factors, rows.bias, rows.variances), n_threads)

        influence = problem.fixed[terms.indices] @ rows.factors[0] + rows.bias[0]
        targets = (1 if terms.targets is None else terms.targets) - problem.offset
        if problem.fixed_bias is not None:
            targets = targets - problem.fixed_bias[terms.indices]
        return terms.weights() * targets * influence

    def _free_part(self, history: Entries, item: int, n_threads: int) -> tuple[Self, np.ndarray]:
        """A model with no constraint and the same solution: it lacks this user's zero factors.

        It has only `item` and those of the history, whose positions in it are returned too.
        """
        is_free = ALSPredictor.fold_in(self, USERS, Query(history), n_threads).factors[0] > 0
        used, positions = np.unique(np.append(item, history.indices), return_inverse=True)
        items, free = self.rows[ITEMS].take(used), copy.copy(self)
        free.rows = self.rows[USERS], replace(items, factors=items.factors * is_free)
        free.grams = self.grams[USERS], self.grams[ITEMS] * np.outer(is_free, is_free)
        free.objective = replace(self.objective, nonnegative=False)
        return free, positions.astype(np.int32)

    def _aim_at_popularity(self, counts: np.ndarray) -> None:
        if not self.objective.nonnegative:  # That would take the typical user below zero.
            super()._aim_at_popularity(counts)

    def _set_up(
        self, side: int, entries: Entries, means: np.ndarray | None, n_threads: int
    ) -> _FoldIn:
        objective, prior, terms = self.objective, self.priors[side], self.weighing(entries)
        fixed, gram, counts = self.rows[1 - side], self.grams[1 - side], terms.counts
        n_fixed, rows = len(fixed), objective.blank_rows(side, counts, len(gram), self.dtype)
        if 4 * len(terms.indices) < n_fixed:
            fixed, size = fixed.take(terms.indices.astype(np.intp)), len(terms.indices)
            terms = replace(terms, indices=np.arange(size, dtype=np.int32), n_columns=size)
        fixed = replace(fixed, factors=dense.aligned_copy(fixed.factors))
        terms = damped(terms, rows, fixed)
        penalties = objective.row_penalties(side, terms, fixed, n_threads)

        axes, squares = None, gram.diagonal()
        # A fit leaves the items' Gram matrix diagonal, until an update or a warm start turns it.
        is_diagonal = np.count_nonzero(gram != 0) == np.count_nonzero(squares)
        needs_whole = objective.unobserved_weight and len(terms.indices) and not is_diagonal
        if objective.nonnegative or (needs_whole and len(rows) <= _FEW_ROWS):
            squares = gram
        elif needs_whole:
            with serial_blas:
                squares, axes = principal_axes(gram)
                dense.multiply_in_place(fixed.factors, axes, n_threads)
                means = None if means is None else rotate_after_bias(means, axes)

        if objective.noise:
            rows.variances = np.zeros((len(rows), 1 + len(gram)), self.dtype)
        rows.feature_means = means
        problem = objective.row_problem(rows, prior, penalties, counts, fixed, squares, n_fixed)
        return _FoldIn(terms, problem, rows, axes)

    def for_scoring(self) -> Self:
        users, items = (replace(rows, variances=None, feature_means=None) for rows in self.rows)
        return replace(self, rows=(users, items))

    def check(self) -> None:
        for rows, prior in zip(self.rows, self.priors, strict=True):
            require((rows.gram_weight >= 0).all(), "a weight is negative")
            if prior.feature_map:
                prior.feature_map.check()
        super().check()
