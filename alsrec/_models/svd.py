"""The truncated SVD of ratings whose gaps are filled with a mean."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, aslinearoperator, svds
from sklearn.utils.extmath import svd_flip

from alsrec._core import Dataset, FactorModel, FactorPredictor, Query, Rows, Settings, saved
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.feedback import Ratings
from alsrec._data.parameters import check_missing_values, check_option
from alsrec._kernels.threads import serial_blas


@dataclass
class SVDRows(Rows):
    mean_rating: np.ndarray = saved("mean_rating", "n")

    @classmethod
    def of(cls, factors: np.ndarray, means: np.ndarray) -> "SVDRows":
        return cls(np.ascontiguousarray(factors, means.dtype), np.zeros_like(means), means)


@dataclass(frozen=True)
class Fill:
    """What goes in the gaps: a number for the row plus a number for the column. One is 0."""

    by: str = saved("by")
    global_mean: float = saved("global_mean")

    def means(self, entries: Entries) -> np.ndarray:
        """Each row's mean rating, or the global mean where that is to fill its gaps."""
        rows, n_rows = entries.row_numbers(), entries.shape[0]
        weights = np.ones(len(rows)) if entries.weights is None else entries.weights.astype(float)
        sums, totals = (np.bincount(rows, w, n_rows) for w in (weights * entries.values, weights))
        own = (totals > 0) & (self.by != "global")
        means = np.divide(sums, totals, out=np.full(n_rows, self.global_mean), where=own)
        return means.astype(entries.values.dtype)

    def parts(self, side: int, own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers for rows of `side` and for their columns, from the means of each."""
        if side == (ITEMS if self.by == "item" else USERS):
            return own.astype(float), np.zeros(len(other))
        return np.zeros(len(own)), other.astype(float)


@dataclass(eq=False, kw_only=True)
class SVDPredictor(FactorPredictor):
    predicts_ratings = True

    rows: tuple[SVDRows, SVDRows] = saved("rows")
    grams: tuple[np.ndarray, np.ndarray] = saved("grams", "k k", np.float64)
    fill: Fill = saved("fill")
    #: For each side, the factors of a row of ones, and of a row that holds its columns' fills.
    of_ones: tuple[np.ndarray, np.ndarray] = saved("of_ones", "k", np.float64)
    of_fills: tuple[np.ndarray, np.ndarray] = saved("of_fills", "k", np.float64)

    @serial_blas
    def fold_in(self, side: int, query: Query, n_threads: int) -> SVDRows:
        """The least-squares factors of each filled row."""
        entries, factors = query.history, self.rows[1 - side].factors
        means, own, residuals = self._split(side, entries)
        if residuals.nnz < len(factors):  # The product would widen all factors to float64.
            factors = factors[entries.indices]
            parts = residuals.data, np.arange(residuals.nnz), residuals.indptr
            residuals = csr_array(parts, (len(own), len(factors)))
        solved = residuals @ factors @ np.linalg.pinv(self.grams[1 - side], hermitian=True)
        return SVDRows.of(solved + np.outer(own, self.of_ones[side]) + self.of_fills[side], means)

    def split_score(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        factors = self.rows[ITEMS].factors
        direction = np.linalg.pinv(self.grams[ITEMS], hermitian=True) @ factors[item]
        return self._split(USERS, history)[2].data * (factors[history.indices] @ direction)

    def _split(self, side: int, entries: Entries) -> tuple[np.ndarray, np.ndarray, csr_array]:
        """The rows' means, their own part of the fill, and their ratings less the whole fill."""
        means = self.fill.means(entries)
        own, other = self.fill.parts(side, means, self.rows[1 - side].mean_rating[entries.indices])
        return means, own, _residuals(entries, own, other)


@dataclass(eq=False, repr=False)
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

    predictor_class = SVDPredictor

    n_components: int = 10
    _: KW_ONLY
    fill: str = "user"
    missing_values: float | str = "auto"
    random_state: Any = None

    @property
    def feedback(self) -> Ratings:
        return Ratings(self.missing_values)

    def check_parameters(self) -> None:
        super().check_parameters()
        check_option("fill", self.fill, "user", "item", "global")
        check_missing_values(self.missing_values)

    @serial_blas  # Or the rounding would depend on the number of threads.
    def learn(self, data: Dataset, settings: Settings, start: None = None) -> SVDPredictor:
        entries, n_threads = data.entries, settings.n_threads
        mean = float(np.average(entries.values.astype(float), weights=entries.weights))
        fill, random = Fill(settings.fill, mean), np.random.default_rng(settings.seed)
        means = fill.means(entries), fill.means(entries.transpose(n_threads))
        by_user, by_item = fill.parts(USERS, *means)
        residuals = _residuals(entries, by_user, by_item[entries.indices])
        u, v, values = _decompose(
            residuals, by_user, by_item, settings.n_components, data.dtype, random
        )
        roots = np.sqrt(values)
        inverse = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
        users, items = SVDRows.of(u * roots, means[USERS]), SVDRows.of(v * roots, means[ITEMS])
        attributes = {"singular_values_": values, "mean_": mean, "fill_": fill.by}
        attributes["rating_range_"] = np.array([entries.values.min(), entries.values.max()], float)
        predictor = SVDPredictor(
            rows=(users, items),
            grams=(users.gram(n_threads), items.gram(n_threads)),
            fill=fill,
            of_ones=(v.sum(axis=0) * inverse, u.sum(axis=0) * inverse),
            of_fills=(by_item @ v * inverse, by_user @ u * inverse),
            attributes=attributes,
        )
        # The solver's U is only as exact as its tolerance, and `transform` must give the same.
        users = predictor.fold_in(USERS, Query(entries), n_threads)
        grams = users.gram(n_threads), predictor.grams[ITEMS]
        return replace(predictor, rows=(users, items), grams=grams)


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
