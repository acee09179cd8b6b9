"""What the values in the data mean: ratings or counts."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import column_or_1d

from alsrec._data.entries import Entries
from alsrec._data.matrices import read_counts, read_ratings
from alsrec._data.tables import read_numbers


class Cells(NamedTuple):
    """Events by row and column, in any order and with repeats. Weights of None are ones."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    weights: np.ndarray | None

    def take(self, kept: np.ndarray) -> "Cells":
        weights = None if self.weights is None else self.weights[kept]
        return Cells(self.rows[kept], self.columns[kept], self.values[kept], weights)

    def add_up(self, amounts: np.ndarray, shape: tuple[int, int]) -> Entries:
        """Each pair's sum of `amounts`. A sum of zero is an entry too."""
        places = self.rows.astype(np.int32, copy=False), self.columns.astype(np.int32, copy=False)
        return Entries.from_csr(csr_array((amounts, places), shape=shape))

    @np.errstate(over="ignore")  # The sums are checked.
    def weighted_values(self) -> np.ndarray:
        return self.values if self.weights is None else self.values * self.weights


@dataclass(frozen=True)
class Ratings:
    """An empty cell is an unknown opinion. Repeats give a weighted mean, and add their weights."""

    #: Whether a score is a predicted value, and not just a place in an order.
    is_predicted, default_measure, allow_negative = True, "rmse", True

    missing_values: Any = "auto"

    def read_matrix(self, X: Any, dtype: Any, n_threads: int, had_negatives: bool) -> Entries:
        """The entries of X. `had_negatives` says whether the training data had any."""
        return read_ratings(X, self.missing_values, dtype, n_threads, had_negatives)

    def read_values(self, y: Any, n_rows: int) -> np.ndarray:
        if y is None:
            raise ValueError(
                "Recommender requires y to be passed, but the target y is None. This model learns "
                "from ratings: pass their column as y, or use ImplicitALS for events without any."
            )
        return _read_column(y, n_rows)

    def is_event(self, values: np.ndarray) -> bool:
        """Whether each row of a table is an event, or says that nothing happened."""
        return True

    @np.errstate(invalid="ignore")
    def merge(self, cells: Cells, shape: tuple[int, int]) -> Entries:
        """One entry for each pair."""
        sums = cells.add_up(cells.weighted_values(), shape)
        weights = np.ones_like(cells.values) if cells.weights is None else cells.weights
        if cells.weights is not None or len(sums.values) < len(weights):
            weights = cells.add_up(weights, shape).values
        return _finite(replace(sums, values=sums.values / weights, weights=weights))

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, old: Entries, new: Entries) -> Entries:
        """Merge later entries into earlier ones."""
        merged, places = old.with_cells_of(new)
        assert merged.weights is not None
        merged.weights[places] += new.weights
        share = new.weights / merged.weights[places]
        merged.values[places] += share * (new.values - merged.values[places])
        return _finite(merged)

    def chosen(self, entries: Entries) -> Entries:
        """The entries that count towards an item's popularity."""
        return entries

    def is_relevant(self, values: np.ndarray, pairs: np.ndarray, least: float | None) -> np.ndarray:
        """Whether a list should hold each pair, given the test values and the pair of each."""
        means = np.bincount(pairs, values) / np.bincount(pairs)
        return means >= (values.mean() if least is None else least)


@dataclass(frozen=True)
class Counts:
    """An empty cell is a weak sign of no interest. Repeats add up, each times its weight."""

    is_predicted, default_measure = False, "ndcg"

    allow_negative: bool = False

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

    def is_event(self, values: np.ndarray) -> np.ndarray:
        return values != 0

    def merge(self, cells: Cells, shape: tuple[int, int]) -> Entries:
        return _without_zeros(_finite(cells.add_up(cells.weighted_values(), shape)))

    @np.errstate(over="ignore")
    def add(self, old: Entries, new: Entries) -> Entries:
        merged, places = old.with_cells_of(new)
        merged.values[places] += new.values
        return _without_zeros(_finite(merged))

    def chosen(self, entries: Entries) -> Entries:
        return entries.where(entries.values > 0) if self.allow_negative else entries

    def is_relevant(self, values: np.ndarray, pairs: np.ndarray, least: float | None) -> np.ndarray:
        totals = np.bincount(pairs, values)
        return totals > 0 if least is None else totals >= least


Feedback: TypeAlias = Ratings | Counts


def _read_column(y: Any, n_rows: int) -> np.ndarray:
    is_matrix = isinstance(y, np.ndarray) and y.ndim == 2
    return read_numbers(column_or_1d(y, warn=True) if is_matrix else y, "y", n_rows)


def _without_zeros(entries: Entries) -> Entries:
    return entries if entries.values.all() else entries.where(entries.values != 0)


def _finite(entries: Entries) -> Entries:
    if not all(np.isfinite(array).all() for array in entries.arrays()[1:]):
        raise ValueError(
            f"y or sample_weight is too large: a pair's sum overflows {entries.values.dtype}. "
            "Scale them down."
        )
    return entries
