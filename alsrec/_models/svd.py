"""The truncated SVD of ratings whose gaps are filled with a mean."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, aslinearoperator, svds
from sklearn.utils.extmath import svd_flip

from alsrec._als.side import ITEMS, USERS, Prior, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.parameters import check_missing_values, check_option
from alsrec._kernels.threads import serial_blas
from alsrec._models.base import FactorModel
from alsrec._models.plain import refuse_features, side_of


class ImputedSVD(FactorModel):
    """Fill the gaps in the ratings with a mean, and take the truncated SVD of the result.

    The factors are ``U sqrt(S)`` and ``V sqrt(S)``. The filled matrix is sparse plus rank one, and
    is never built. An entry's weight counts only in the means, and a weight of zero makes it a gap.
    The model takes no side features.

    Parameters
    ----------
    n_components : int, default=10
        The number of singular vectors, k. Any beyond the filled matrix's rank are zero.
    fill : {"user", "item", "global"}, default="user"
        Which mean fills a gap. A user or item without ratings has the global mean.
    missing_values : "auto" or float, default="auto"
        What marks a gap in dense input, as in `ExplicitALS`.
    n_threads : int, default=None
        The threads that read input and rank items. The decomposition uses one.
    random_state : int or RandomState, default=None
        The seed of the solver's start, which affects only rounding and ties.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components)
        Read-only. A predicted rating is their dot product: all biases are zero.
    singular_values_ : ndarray of shape (n_components,)
        S, largest first.
    mean_ : float
        The mean of all ratings.
    fill_ : str
        The fill used.
    n_features_in_ : int
        The number of items.

    Examples
    --------
    >>> import numpy as np
    >>> from alsrec import ImputedSVD
    >>> ratings = np.array([[5, 3, np.nan], [4, np.nan, 2], [1, 1, 4]])
    >>> ImputedSVD(3).fit(ratings).decision_function(ratings).round(1)
    array([[5., 3., 4.],
           [4., 3., 2.],
           [1., 1., 4.]])
    """

    _takes_ratings = True

    def __init__(
        self,
        n_components: int = 10,
        *,
        fill: str = "user",
        missing_values: float | str = "auto",
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.fill = fill
        self.missing_values = missing_values
        self.n_threads = n_threads
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option("fill", self.fill, "user", "item", "global")
        check_missing_values(self.missing_values)

    def _learn(self, entries: Entries, features: Any, start: Any) -> tuple[Side, Side]:
        refuse_features(self, features)
        if entries.weights is not None and not entries.weights.any():
            raise ValueError("Every weight is zero, so there is nothing to learn from.")
        self.fill_ = self.fill
        self.mean_ = float(np.average(entries.values.astype(float), weights=entries.weights))
        by_side = entries, entries.transpose(self._n_threads)
        levels = [self._levels(part) for part in by_side]
        own, other = self._fills(USERS, *levels)
        residuals = _residuals(entries, own, other[entries.indices])
        *vectors, self.singular_values_ = _decompose(
            residuals, own, other, self.n_components, entries.values.dtype, self._generator()
        )

        # A side's prior holds the factors of a row of ones, and of the other side's fills.
        roots, sides = np.sqrt(self.singular_values_), []
        inverse = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
        for side, fills in ((USERS, other), (ITEMS, own)):
            prior = replace(
                Prior.standard(self.n_components),
                slope=np.append([0], vectors[1 - side].sum(axis=0) * inverse),
                mean=np.append([0], fills @ vectors[1 - side] * inverse),
            )
            sides.append(side_of(_rows(vectors[side] * roots, levels[side]), prior))
        users = self._project(USERS, entries, (sides[USERS], sides[ITEMS]))
        return side_of(users, sides[USERS].prior), sides[ITEMS]

    def _levels(self, entries: Entries) -> np.ndarray:
        """Each row's mean rating, or the global mean where that is to fill its gaps."""
        rows, n_rows = entries.row_numbers(), entries.shape[0]
        weights = np.ones(len(rows)) if entries.weights is None else entries.weights.astype(float)
        sums, totals = (np.bincount(rows, w, n_rows) for w in (weights * entries.values, weights))
        own = (totals > 0) & (self.fill_ != "global")
        means = np.divide(sums, totals, out=np.full(n_rows, self.mean_), where=own)
        return means.astype(entries.values.dtype)

    def _fills(self, side: int, own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, ...]:
        """From the rows' and columns' means, a number for each whose sum fills their gap."""
        if side == (ITEMS if self.fill_ == "item" else USERS):
            return own.astype(float), np.zeros(len(other))
        return np.zeros(len(own)), other.astype(float)

    def _fold_in(self, side: int, entries: Entries, means: np.ndarray | None = None) -> Rows:
        return self._project(side, entries, self._sides)

    def _project(self, side: int, entries: Entries, sides: tuple[Side, Side]) -> Rows:
        """The least-squares factors of each filled row."""
        fixed, prior, levels = sides[1 - side], sides[side].prior, self._levels(entries)
        own, other = self._fills(side, levels, np.asarray(fixed.rows.level)[entries.indices])
        residuals, factors = _residuals(entries, own, other), fixed.rows.factors
        if residuals.nnz < len(factors):  # The product would widen all factors to float64.
            factors = factors[entries.indices]
            parts = residuals.data, np.arange(residuals.nnz), residuals.indptr
            residuals = csr_array(parts, (len(own), len(factors)))
        with serial_blas:
            solved = residuals @ factors @ np.linalg.pinv(fixed.gram, hermitian=True)
        return _rows(solved + np.outer(own, np.asarray(prior.slope)[1:]) + prior.mean[1:], levels)

    def _contributions(self, entries: Entries, item: int) -> np.ndarray:
        items = self._sides[ITEMS]
        rated = np.asarray(items.rows.level)[entries.indices]
        fills = self._fills(USERS, self._levels(entries), rated)
        reach = np.linalg.pinv(items.gram, hermitian=True) @ items.rows.factors[item]
        return _residuals(entries, *fills).data * (items.rows.factors[entries.indices] @ reach)


def _rows(factors: np.ndarray, levels: np.ndarray) -> Rows:
    """Once filled, a row without ratings weighs as much as any other."""
    factors = np.ascontiguousarray(factors, levels.dtype)
    return Rows(factors, np.zeros_like(levels), np.ones_like(levels), level=levels)


def _residuals(entries: Entries, by_row: np.ndarray, by_entry: np.ndarray) -> csr_array:
    """What each rating adds to the fill of its cell, in float64."""
    values = entries.values - by_row.repeat(entries.counts) - by_entry
    if entries.weights is not None:
        values *= entries.weights > 0
    return replace(entries, values=values).to_csr()


def _decompose(
    residuals: csr_array,
    by_row: np.ndarray,
    by_column: np.ndarray,
    k: int,
    dtype: np.dtype,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, V and S of ``residuals + by_row[:, None] + by_column``, padded with zeros to k."""
    (n, m), short = residuals.shape, min(residuals.shape)
    size = max(np.abs(part).max() for part in (residuals.data, by_row, by_column))
    if not np.isfinite(size):
        raise ValueError("The ratings or weights are too large to add up. Rescale them.")
    left = np.column_stack([by_row / (size or 1), np.ones(n)])
    right = np.vstack([np.ones(m), by_column / (size or 1)])
    filled: LinearOperator = aslinearoperator(residuals / (size or 1))
    filled += aslinearoperator(left) @ aslinearoperator(right)
    start = random.standard_normal(short)
    if not (filled @ start if m == short else filled.T @ start).any():
        return np.zeros((n, k)), np.zeros((m, k)), np.zeros(k)
    if short <= 2 * k:  # The matrix is then about as small as its factors.
        whole = filled @ np.eye(m) if m == short else (filled.T @ np.eye(n)).T
        u, values, vt = np.linalg.svd(whole, full_matrices=False)
    else:
        u, values, vt = svds(filled, k, v0=start, tol=np.finfo(dtype).eps ** 0.5)
    order = np.argsort(-values, kind="stable")[:k]
    order = order[values[order] > values.max() * max(np.finfo(dtype).eps, 1e-12)]  # Not rounding.
    u, vt = svd_flip(u[:, order], vt[order], u_based_decision=False)
    padding = (0, 0), (0, k - len(order))
    return np.pad(u, padding), np.pad(vt.T, padding), np.pad(values[order] * size, padding[1])
