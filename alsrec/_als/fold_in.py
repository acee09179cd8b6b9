"""Solve rows against a fitted side, at a cost that follows their entries and not the model."""

from dataclasses import replace

import numpy as np

from alsrec._als.alternation import exact_solver
from alsrec._als.basis import principal_axes
from alsrec._als.interactions import LocalRowSet
from alsrec._als.objective import Objective
from alsrec._als.side import Rows, Side, rotate_after_bias
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver, Terms
from alsrec._kernels.threads import serial_blas


class FoldIn:
    """The problem of some rows of `side`, whose `means` come from their features."""

    def __init__(
        self,
        objective: Objective,
        sides: tuple[Side, Side],
        side: int,
        terms: Terms,
        means: np.ndarray | None,
        n_threads: int,
    ) -> None:
        self._objective, self._n_threads = objective, n_threads
        fixed, prior, gram = sides[1 - side].rows, sides[side].prior, sides[1 - side].gram
        self._k, dtype, n_fixed = len(gram), fixed.factors.dtype, len(fixed)
        counts = np.diff(terms.indptr)
        penalties = objective.row_penalties(side, counts, terms, prior, fixed, n_threads)
        if 4 * len(terms.indices) < n_fixed:
            used, columns = np.unique(terms.indices, return_inverse=True)
            terms = replace(terms, indices=columns.astype(np.int32), n_columns=len(used))
            fixed = fixed.take(used)
        fixed = replace(fixed, factors=dense.aligned_copy(fixed.factors))

        self._means, self._axes, squares = means, None, np.diag(gram)
        # A fit leaves the items' Gram matrix diagonal, until an update changes it.
        if objective.background and np.count_nonzero(gram) > np.count_nonzero(squares):
            with serial_blas:
                squares, self._axes = principal_axes(gram)
                dense.multiply_in_place(fixed.factors, self._axes, n_threads)
                means = None if means is None else rotate_after_bias(means, self._axes)

        self._data, self._prior = LocalRowSet(terms), prior
        self._rows = Rows(
            dense.aligned(len(counts), self._k, dtype),
            np.zeros(len(counts), dtype),
            (objective.cell_weights(side, counts) * (counts > 0)).astype(dtype),
            np.zeros((len(counts), 1 + self._k), dtype) if objective.noise else None,
            means,
        )
        activity = None if prior.slope is None else prior.activity(counts)
        self._problem = objective.row_problem(
            self._rows, prior, penalties, activity, fixed, squares, n_fixed
        )

    def solve(self, iterative: bool) -> Rows:
        rows = self._rows
        solver = exact_solver(iterative, rows.factors.dtype)
        if not np.isfinite(self._data.solve(self._problem, solver, rows, self._n_threads)).all():
            raise ValueError(
                f"The values or weights are too large for this {rows.factors.dtype} model."
            )
        if self._axes is not None:
            dense.multiply_in_place(rows.factors, self._axes.T, self._n_threads)
        factors = np.ascontiguousarray(rows.factors[:, : self._k])
        rows = replace(rows, factors=factors, means=self._means)
        self._prior.place_empty_rows(rows, self._data.counts)
        return rows

    def contributions(self, item_factors: np.ndarray) -> np.ndarray:
        """Split one user's score for an item among the user's entries.

        The score is linear in the right-hand side b of A x = b, so entry j adds c_j p_j y_j.z, with
        A z = the item's factors. The rest of the score comes from the prior and the item's bias.
        """
        problem, terms, dtype = self._problem, self._data.terms, item_factors.dtype
        if self._axes is not None:
            item_factors = item_factors @ self._axes
        # No targets, and a prior mean that puts the item on the right-hand side, give z.
        reg = np.maximum(problem.reg, dtype.type(1e-12))
        mean = (np.append([1], item_factors) / (reg * problem.precision)).astype(dtype)
        zeros = np.zeros(len(problem.fixed), dtype)
        probe = replace(
            problem,
            reg=reg,
            mean=mean,
            slope=None,
            means=None,
            offset=0.0,
            fixed_bias=None if problem.fixed_bias is None else zeros,
        )
        silent = replace(terms, targets=np.zeros(len(terms.indices), dtype))
        LocalRowSet(silent).solve(probe, Solver(), self._rows, self._n_threads)

        reach = problem.fixed[terms.indices] @ self._rows.factors[0] + self._rows.bias[0]
        weights = terms.shift + terms.scale * (1 if terms.confidence is None else terms.confidence)
        targets = (1 if terms.targets is None else terms.targets) - problem.offset
        if problem.fixed_bias is not None:
            targets = targets - problem.fixed_bias[terms.indices]
        return weights * targets * reach
