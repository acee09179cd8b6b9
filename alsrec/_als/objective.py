"""The numbers that define an ALS objective, and the row problem that follows from them."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from alsrec._als.prior import ALSRows, Prior
from alsrec._core import Rows, saved
from alsrec._data.entries import ITEMS, USERS
from alsrec._kernels.rows import RowProblem, RowSet

AnyRows = TypeVar("AnyRows", bound=Rows)


@dataclass(frozen=True)
class Objective:
    """Everything but the data."""

    reg: float = saved("reg")
    reg_scaling: str = saved("reg_scaling", default="none")
    fit_bias: bool = saved("fit_bias", default=False)
    global_bias: float = saved("global_bias", default=0.0)
    #: The weight of an empty cell: 0 for ratings.
    unobserved_weight: float = saved("unobserved_weight", default=0.0)
    #: An item's empty cells also weigh (its count / `largest_count`) ** `popularity_exponent`.
    popularity_exponent: float = saved("popularity_exponent", default=0.0)
    largest_count: int = saved("largest_count", default=1)
    #: The sum of each side's `cell_weights` in the fit.
    total_weights: tuple[float, float] = saved("total_weights", default=(0.0, 0.0))
    #: The noise variance where the penalty is learned, and otherwise 0.
    noise: float = saved("noise", default=0.0)
    #: An entry also weighs `damping_scale` * (item count * sqrt(user count)) ** -`damping`.
    damping: float = saved("damping", default=0.0)
    damping_scale: float = saved("damping_scale", default=1.0)
    nonnegative: bool = saved("nonnegative", default=False)

    def for_matrix(self, terms: tuple[RowSet, RowSet], n_threads: int) -> Self:
        """This objective for a matrix, over whose entries the damping is given a mean of 1."""
        user_counts, item_counts = (part.counts for part in terms)
        sized = replace(self, largest_count=int(item_counts.max()))
        if self.damping:
            sums = terms[USERS].cover(self.dampings(ITEMS, item_counts), n_threads)
            mean = (sums * self.dampings(USERS, user_counts)).sum() / user_counts.sum()
            sized = replace(sized, damping_scale=float(self.damping_scale / mean))
        items = float(sized.cell_weights(ITEMS, item_counts).sum())
        return replace(sized, total_weights=(float(len(user_counts)), items))

    def cell_weights(self, side: int, counts: np.ndarray) -> np.ndarray:
        """Each row's factor in the weight of its empty cells."""
        if side == ITEMS and self.popularity_exponent:
            return np.minimum(counts / self.largest_count, 1) ** self.popularity_exponent
        return np.ones(len(counts))

    def dampings(self, side: int, counts: np.ndarray) -> np.ndarray:
        """Each row's factor in the weight of its entries."""
        factors = np.maximum(counts, 1.0) ** (-self.damping if side == ITEMS else -self.damping / 2)
        return factors if side == ITEMS else self.damping_scale * factors

    def blank_rows(self, side: int, counts: np.ndarray, k: int, dtype: np.dtype) -> ALSRows:
        """Rows with so many entries, yet to be solved."""
        rows = ALSRows.zeros(self.cell_weights(side, counts) * (counts > 0), k, dtype)
        if self.damping:
            rows.damping = self.dampings(side, counts).astype(dtype)
        return rows

    def feasible(self, rows: AnyRows) -> AnyRows:
        """Mend in place the rows with no entries, whose prior may be below zero."""
        if self.nonnegative:
            np.maximum(rows.factors, 0, out=rows.factors)
        return rows

    def row_penalties(self, side: int, terms: RowSet, fixed: ALSRows, n_threads: int) -> np.ndarray:
        """Each row's lambda."""
        counts = terms.counts
        if self.reg_scaling == "none":
            return np.full(len(counts), float(self.reg))
        if self.reg_scaling == "count":
            return self.reg * counts.astype(float)
        filled = terms.cover(fixed.gram_weight, n_threads) if self.popularity_exponent else counts
        empty = self.unobserved_weight * self.cell_weights(side, counts)
        empty *= np.maximum(self.total_weights[1 - side] - filled, 0)
        return self.reg * (terms.totals(n_threads) + empty)

    def row_problem(
        self,
        rows: ALSRows,
        prior: Prior,
        penalties: np.ndarray,
        counts: np.ndarray,
        fixed: ALSRows,
        gram: np.ndarray,
        n_fixed: float,
    ) -> RowProblem:
        """The problem of `rows`, given the `gram` matrix of `n_fixed` rows, or just its diagonal.

        Where empty cells have a weight, that must be the Gram matrix of the whole fixed side. One
        that is not diagonal makes each row cost k^2 or more.
        """
        dtype, empty, activity = fixed.factors.dtype, self.unobserved_weight, prior.activity(counts)
        squares, is_whole = gram if gram.ndim == 1 else gram.diagonal(), empty and gram.ndim == 2
        # Below this, an eigenvalue is rounding error, and dividing by it would amplify that.
        squares = np.maximum(squares, squares.max() * np.finfo(dtype).eps)
        return RowProblem(
            fixed=fixed.factors,
            spread=np.concatenate([[1], squares / (n_fixed or 1)], dtype=dtype),
            reg=penalties.astype(dtype, copy=False),
            precision=prior.precision.astype(dtype),
            mean=prior.mean.astype(dtype),
            activity=None if activity is None else activity.astype(dtype, copy=False),
            slope=None if prior.slope is None else prior.slope.astype(dtype),
            means=rows.feature_means,
            offset=self.global_bias,
            fixed_bias=fixed.bias if self.fit_bias else None,
            weight=dtype.type(empty) * rows.gram_weight if empty else None,
            fixed_weight=fixed.gram_weight if self.popularity_exponent else None,
            eigenvalues=squares.astype(dtype) if empty and not is_whole else None,
            fixed_variances=fixed.variances,
            noise=self.noise,
            nonnegative=self.nonnegative,
            gram=gram.astype(dtype, order="C") if is_whole else None,
        )


def damped(terms: Any, rows: ALSRows, fixed: ALSRows) -> Any:
    """The `RowSet` of `rows` against `fixed`, with any damping that they have."""
    return terms if rows.damping is None else terms.scaled(rows.damping, fixed.damping)
