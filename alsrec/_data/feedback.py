"""What the values in the data mean: ratings or counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import column_or_1d

from alsrec._data.entries import Entries
from alsrec._data.matrices import read_counts, read_ratings
from alsrec._data.strays import refuse_stray_ratings
from alsrec._data.tables import read_numbers
from alsrec._kernels import sparse

_HEADROOM = 4  # How many times the largest weight of the fit a later rating may weigh.
_MANY = 100
_FEW_EVENTS = 1000  # So many are sorted in less time than SciPy takes to check its arguments.


class Cells(NamedTuple):
    """Events by row and column, in any order and with repeats. Weights of None are ones."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    weights: np.ndarray | None

    def take(self, kept: np.ndarray) -> "Cells":
        weights = None if self.weights is None else self.weights[kept]
        return Cells(self.rows[kept], self.columns[kept], self.values[kept], weights)

    def add_up(self, amounts: np.ndarray, shape: tuple[int, int], n_threads: int = 1) -> Entries:
        """Each pair's sum of `amounts`. A sum of zero is an entry too."""
        if 0 < len(amounts) <= _FEW_EVENTS and shape[0] <= _FEW_EVENTS:
            return self._add_up_few(amounts, shape)
        places = self.rows.astype(np.int32, copy=False), self.columns.astype(np.int32, copy=False)
        if len(amounts) < sum(shape):  # Sorting by column costs time for every column.
            return Entries.from_csr(csr_array((amounts, places), shape=shape))
        rows, columns, amounts = map(np.ascontiguousarray, (*places, amounts))
        indptr, indices, values = sparse.by_row(rows, columns, amounts, shape, n_threads)
        if sparse.is_canonical(indptr, indices, n_threads):
            return Entries(indptr, indices, values, shape[1])
        matrix = csr_array((values, indices, indptr), shape=shape)
        matrix.sum_duplicates()
        return Entries.from_csr(matrix)

    @np.errstate(over="ignore")
    def _add_up_few(self, amounts: np.ndarray, shape: tuple[int, int]) -> Entries:
        cells = self.rows.astype(np.int64) << 32 | self.columns
        order = cells.argsort(kind="stable")
        cells, amounts = cells[order], amounts[order]
        if (are_repeats := cells[1:] == cells[:-1]).any():
            firsts = np.flatnonzero(np.append(True, ~are_repeats))
            cells, amounts = cells[firsts], np.add.reduceat(amounts, firsts)
        indptr = cells.searchsorted(np.arange(shape[0] + 1) << 32)
        return Entries(indptr, cells.astype(np.int32), amounts, shape[1])

    @np.errstate(over="ignore")  # The callers check the sums.
    def sums(self, shape: tuple[int, int], n_threads: int = 1) -> Entries:
        """Each pair's sum of weight times value, and as its weight the sum of the weights."""
        values, weights = self.values, self.weights
        sums = self.add_up(values if weights is None else values * weights, shape, n_threads)
        if weights is None and len(sums.values) == len(values):
            return sums.weighted()
        weights = np.ones_like(values) if weights is None else weights
        return replace(sums, weights=self.add_up(weights, shape, n_threads).values)


@dataclass(frozen=True)
class Ratings:
    """An empty cell is an unknown opinion. Repeats give a weighted mean, and add their weights."""

    #: Whether a score is a predicted value, and not just a place in an order.
    is_predicted, default_measure, allow_negative = True, "rmse", True

    missing_values: Any = "auto"
    #: The most that one event weighs. Far past the fit's weights, it would overrule the penalty.
    weight_limit: float = np.inf

    def for_weights(self, largest: float, are_whole: bool) -> Self:
        """This feedback for a model that is fitted to events with such weights."""
        return replace(self, weight_limit=_HEADROOM * largest)

    def read_matrix(self, X: Any, dtype: Any, n_threads: int, had_negatives: bool) -> Entries:
        """The entries of X. `had_negatives` says whether the training data had any."""
        return read_ratings(X, self.missing_values, dtype, n_threads, had_negatives)

    def read_values(self, y: Any, n_rows: int) -> np.ndarray:
        """The column of values beside a table, with NaN for those that are marked as missing."""
        if y is None:
            raise ValueError(
                "Recommender requires y to be passed, but the target y is None. This model learns "
                "from ratings: pass their column as y, or use ImplicitALS for events without any."
            )
        if self.missing_values == "auto":
            return _read_column(y, n_rows)
        values = _read_column(y, n_rows, allow_missing=True)
        return np.where(values == values.dtype.type(self.missing_values), np.nan, values)

    def check_values(
        self, values: np.ndarray, describe: Callable[[int], str], earlier: np.ndarray | None
    ) -> None:
        """Refuse values that would ruin a model. `earlier` is a sample of those that it has."""
        refuse_stray_ratings(values, describe, earlier)
        if self.missing_values == "auto" and len(values) and values.min() == -1:
            others = np.concatenate([values, [] if earlier is None else earlier])
            others = others[others != -1]
            if len(others) > _MANY and others.min() >= 0.5 and others.max() >= 4:
                raise ValueError(
                    f"{describe(int(values.argmin()))} is -1, among otherwise positive ratings. "
                    "Pass missing_values=-1 if it marks a missing one, or else numpy.nan."
                )

    @np.errstate(invalid="ignore")
    def merge(self, cells: Cells, shape: tuple[int, int], n_threads: int = 1) -> Entries:
        """One entry for each pair."""
        if cells.weights is not None:
            cells = cells._replace(weights=np.minimum(cells.weights, self.weight_limit))
        sums = cells.sums(shape, n_threads)
        return _finite(replace(sums, values=sums.values / sums.weights))

    def add(self, old: Entries, new: Entries) -> Entries:
        """Merge later entries into earlier ones. A new rating replaces the old."""
        merged, places = old.with_cells_of(new)
        for array, latest in zip(merged.arrays(), new.arrays(), strict=True):
            array[places] = latest
        return merged

    def totals(self, entries: Entries) -> Entries:
        """Each pair's value as a user would work it out."""
        return entries

    def informative(self, entries: Entries) -> Entries:
        """The entries that a model learns from. The others are only not to be recommended."""
        return entries

    def chosen(self, entries: Entries) -> Entries:
        """The entries that count towards an item's popularity."""
        return entries

    def is_relevant(self, values: np.ndarray, pairs: np.ndarray, least: float | None) -> np.ndarray:
        """Whether a list should hold each pair, given the test values and the pair of each."""
        means = np.bincount(pairs, values) / np.bincount(pairs)
        return means >= (values.mean() if least is None else least)


@dataclass(frozen=True)
class Counts:
    """An empty cell is a weak sign of no interest. Repeats add up, each times its weight.

    That sum is an entry's value times its weight. A model damps large values, but not weights.
    """

    is_predicted, default_measure = False, "ndcg"

    allow_negative: bool = False
    #: False for a model to which only the sign of a value matters.
    heeds_size: bool = True
    #: The most that an entry weighs. Any more weight multiplies its value, as repeats do.
    weight_limit: float = 1.0

    def for_weights(self, largest: float, are_whole: bool) -> Self:
        """Whole numbers are repeats, if the model has any use for those."""
        return replace(self, weight_limit=1.0 if are_whole and self.heeds_size else largest)

    def read_matrix(self, X: Any, dtype: Any, n_threads: int, had_negatives: bool) -> Entries:
        return read_counts(X, self.allow_negative, dtype, n_threads)

    def read_values(self, y: Any, n_rows: int) -> np.ndarray:
        if y is None:
            return np.ones(n_rows, np.float32)
        values = _read_column(y, n_rows)
        if not self.allow_negative and (negative := values < 0).any():
            raise ValueError(
                f"y has {negative.sum()} negative values (first at row {negative.argmax()}), but "
                "this model takes counts. Drop those rows, such as returns, or if they are "
                "dislikes use ImplicitALS(allow_negative=True)."
            )
        return values

    def check_values(self, values: np.ndarray, describe: Any, earlier: Any) -> None:
        """Counts have heavy tails, which the models expect."""

    def merge(self, cells: Cells, shape: tuple[int, int], n_threads: int = 1) -> Entries:
        if cells.weights is None:
            if self.weight_limit == 1:
                return _finite(cells.add_up(cells.values, shape, n_threads))
            cells = cells._replace(weights=np.full_like(cells.values, min(self.weight_limit, 1)))
        return self._limited(cells.sums(shape, n_threads))

    @np.errstate(over="ignore")
    def add(self, old: Entries, new: Entries) -> Entries:
        if old.weights is None and new.weights is None:
            merged, places = old.with_cells_of(new)
            merged.values[places] += new.values
            return _finite(merged)
        sums, places = self.totals(old.weighted()).with_cells_of(new)
        for array, more in zip(
            sums.arrays()[1:], self.totals(new.weighted()).arrays()[1:], strict=True
        ):
            array[places] += more
        return self._limited(sums)

    def totals(self, entries: Entries) -> Entries:
        weights = entries.weights
        return entries if weights is None else replace(entries, values=entries.values * weights)

    def informative(self, entries: Entries) -> Entries:
        return entries if entries.values.all() else entries.where(entries.values != 0)

    def chosen(self, entries: Entries) -> Entries:
        return entries.where(entries.values > 0) if self.allow_negative else entries

    def is_relevant(self, values: np.ndarray, pairs: np.ndarray, least: float | None) -> np.ndarray:
        totals = np.bincount(pairs, values)
        return totals > 0 if least is None else totals >= least

    @np.errstate(over="ignore")
    def _limited(self, sums: Entries) -> Entries:
        weights = np.minimum(np.asarray(sums.weights), self.weight_limit)
        return _finite(replace(sums, values=sums.values / weights, weights=weights))


Feedback: TypeAlias = Ratings | Counts


def _read_column(y: Any, n_rows: int, allow_missing: bool = False) -> np.ndarray:
    is_matrix = isinstance(y, np.ndarray) and y.ndim == 2
    return read_numbers(column_or_1d(y, warn=True) if is_matrix else y, "y", n_rows, allow_missing)


def _finite(entries: Entries) -> Entries:
    if not all(np.isfinite(array).all() for array in entries.arrays()[1:]):
        raise ValueError(
            f"y or sample_weight is too large: a pair's sum overflows {entries.values.dtype}. "
            "Scale them down."
        )
    return entries
