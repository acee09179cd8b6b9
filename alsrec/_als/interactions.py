"""What the alternating loop needs from its data, wherever that is held."""

from collections.abc import Callable
from itertools import pairwise
from typing import Protocol, TypeVar

import numpy as np

from alsrec._als.objective import RowSums
from alsrec._als.side import USERS, Rows
from alsrec._data.entries import Entries
from alsrec._kernels.rows import RowProblem, Solver, Terms, solve_rows

T = TypeVar("T")


class RowSet(RowSums, Protocol):
    """The terms of the objective, grouped by user or by item."""

    counts: np.ndarray

    def solve(self, problem: RowProblem, solver: Solver, rows: Rows, n_threads: int) -> np.ndarray:
        """Update `rows` in place, and return the total (misfit, penalty)."""


class Interactions(Protocol):
    """A users x items matrix, in blocks of users."""

    shape: tuple[int, int]
    dtype: np.dtype

    def summarize(self, function: Callable[[Entries], T]) -> list[T]:
        """`function` of each block that has entries. Keep its result small: all are gathered."""

    def counts(self, side: int) -> np.ndarray:
        """The number of entries of each user, or of each item."""

    def median(self) -> float:
        """The median of the absolute values."""

    def weigh(self, to_terms: Callable[[Entries], Terms], n_threads: int) -> tuple[RowSet, RowSet]:
        """The terms by user and by item. `to_terms` works entry by entry."""


class LocalRowSet:
    """A `RowSet` in this process's memory."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.counts = np.diff(terms.indptr)

    def totals(self, n_threads: int) -> np.ndarray:
        return self.terms.totals(n_threads)

    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray:
        return self.terms.cover(column_weight, n_threads)

    def solve(self, problem: RowProblem, solver: Solver, rows: Rows, n_threads: int) -> np.ndarray:
        bias = None if problem.fixed_bias is None else rows.bias
        losses = solve_rows(
            self.terms, problem, solver, rows.factors, bias, rows.variances, n_threads
        )
        return np.array([losses[:, 0].sum(), losses[:, 1].sum()])


class LocalInteractions:
    """`Interactions` in this process's memory."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.shape = entries.shape
        self.dtype = entries.values.dtype

    def summarize(self, function: Callable[[Entries], T]) -> list[T]:
        # Small blocks keep a function's temporary arrays in the cache.
        indptr = self.entries.indptr
        starts = np.unique(np.searchsorted(indptr, np.arange(0, indptr[-1], 2**18), "right") - 1)
        bounds = pairwise([*starts, self.shape[0]])
        return [function(self.entries.rows(slice(start, stop))) for start, stop in bounds]

    def counts(self, side: int) -> np.ndarray:
        if side == USERS:
            return self.entries.counts
        counts = np.zeros(self.shape[side], np.int64)
        np.add.at(counts, self.entries.indices, 1)  # bincount would copy the indices to int64.
        return counts

    def median(self) -> float:
        return float(np.median(np.abs(self.entries.values), overwrite_input=True))

    def weigh(self, to_terms: Callable[[Entries], Terms], n_threads: int) -> tuple[RowSet, RowSet]:
        terms = to_terms(self.entries)
        return LocalRowSet(terms), LocalRowSet(terms.transpose(n_threads))
