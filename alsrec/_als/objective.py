"""The settings that define an ALS objective, and the row problem that follows from them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from alsrec._als.side import ITEMS, Prior, Rows
from alsrec._kernels.rows import RowProblem


class RowSums(Protocol):
    """The sums over a row's entries that its penalty may depend on. `Terms` has them."""

    def totals(self, n_threads: int) -> np.ndarray: ...
    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray: ...


@dataclass(frozen=True)
class Objective:
    """Everything but the data, with each "auto" resolved to a number."""

    reg: float
    reg_scaling: str = "none"
    fit_bias: bool = False
    global_bias: float = 0.0
    #: The weight of an empty cell: 0 for ratings.
    background: float = 0.0
    #: An item's empty cells also weigh (its count / `largest_count`) ** `popularity_exponent`.
    popularity_exponent: float = 0.0
    largest_count: int = 1
    #: The noise variance of a variational model, and otherwise 0.
    noise: float = 0.0

    def cell_weights(self, side: int, counts: np.ndarray) -> np.ndarray:
        """Each row's factor in the weight of its empty cells."""
        if side == ITEMS and self.popularity_exponent:
            return np.minimum(counts / self.largest_count, 1) ** self.popularity_exponent
        return np.ones(len(counts))

    def row_penalties(
        self,
        side: int,
        counts: np.ndarray,
        sums: RowSums,
        prior: Prior,
        fixed: Rows,
        n_threads: int,
    ) -> np.ndarray:
        """Each row's lambda."""
        if self.reg_scaling == "none":
            return np.full(len(counts), float(self.reg))
        if self.reg_scaling == "count":
            return self.reg * counts.astype(float)
        filled = sums.cover(fixed.weight, n_threads) if self.popularity_exponent else counts
        empty = self.background * self.cell_weights(side, counts) * (prior.cells - filled)
        return self.reg * (sums.totals(n_threads) + np.maximum(empty, 0))

    def row_problem(
        self,
        rows: Rows,
        prior: Prior,
        penalties: np.ndarray,
        activity: np.ndarray | None,
        fixed: Rows,
        squares: np.ndarray,
        n_fixed: float,
    ) -> RowProblem:
        """The problem of `rows`, given the diagonal `squares` of a Gram matrix of `n_fixed` rows.

        With a background, that must be the whole of the fixed side's Gram matrix.
        """
        dtype = fixed.factors.dtype
        # Below this, an eigenvalue is rounding error, and dividing by it would amplify that.
        squares = np.maximum(squares, squares.max() * np.finfo(dtype).eps)
        dense = self.background > 0
        return RowProblem(
            fixed=fixed.factors,
            spread=np.concatenate([[1], squares / (n_fixed or 1)], dtype=dtype),
            reg=penalties.astype(dtype, copy=False),
            precision=prior.precision.astype(dtype),
            mean=prior.mean.astype(dtype),
            activity=None if activity is None else activity.astype(dtype, copy=False),
            slope=None if prior.slope is None else prior.slope.astype(dtype),
            means=rows.means,
            offset=self.global_bias,
            fixed_bias=fixed.bias if self.fit_bias else None,
            weight=dtype.type(self.background) * rows.weight if dense else None,
            fixed_weight=fixed.weight if self.popularity_exponent else None,
            eigenvalues=squares.astype(dtype) if dense else None,
            fixed_variances=fixed.variances,
            noise=self.noise,
        )
