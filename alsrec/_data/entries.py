"""The one checked sparse form that every model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from alsrec._kernels import sparse

#: The two sides of the matrix. Every pair of things in the package has the users' first.
USERS, ITEMS = SIDES = 0, 1
SIDE_NAMES = "user", "item"


@dataclass(frozen=True)
class Entries:
    """The observed cells of a matrix, as compressed sparse rows.

    Arrays are contiguous and may belong to the caller, so nothing writes to them.
    """

    #: int64 offsets, and int32 columns that ascend within each row.
    indptr: np.ndarray
    indices: np.ndarray
    #: Finite float32 or float64. A model is never given a count of zero.
    values: np.ndarray
    n_columns: int
    #: Finite, non-negative and of the values' dtype, or None for ones.
    weights: np.ndarray | None = None

    @classmethod
    def empty(cls, shape: tuple[int, int], dtype: np.dtype) -> Self:
        indptr = np.zeros(shape[0] + 1, np.int64)
        return cls(indptr, np.empty(0, np.int32), np.empty(0, dtype), shape[1])

    @classmethod
    def from_csr(cls, matrix: csr_array) -> Self:
        indptr = matrix.indptr.astype(np.int64)
        indices = matrix.indices.astype(np.int32, copy=False)
        return cls(indptr, indices, matrix.data, matrix.shape[1])

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """The rows of all `parts`, one after another."""
        indptr = np.concatenate([[0], *(part.counts for part in parts)]).cumsum()
        indices, values, *weights = map(np.concatenate, zip(*map(cls.arrays, parts), strict=True))
        return cls(indptr, indices, values, parts[0].n_columns, *weights)

    def arrays(self) -> tuple[np.ndarray, ...]:
        """The indices, the values and, if there are any, the weights."""
        return self.indices, self.values, *([] if self.weights is None else [self.weights])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def counts(self) -> np.ndarray:
        """The number of entries in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    def row_numbers(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts)

    def cell_numbers(self) -> np.ndarray:
        """Each entry's place in the flattened matrix."""
        return self.row_numbers() * np.int64(self.n_columns) + self.indices

    def where(self, kept: np.ndarray) -> Self:
        """The entries at which a mask is true, in a matrix of the same shape."""
        return self._at(self.indptr - np.searchsorted(np.flatnonzero(~kept), self.indptr), kept)

    def at(self, places: np.ndarray) -> Self:
        """The same, for the ascending places of the entries."""
        return self._at(np.searchsorted(places, self.indptr), places)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where each of these cells is among the entries, or -1."""
        distinct, rows = np.unique(rows, return_inverse=True)
        part = self.take(distinct)
        keys = part.cell_numbers()
        places = np.searchsorted(keys, wanted := rows * np.int64(self.n_columns) + columns)
        found = np.append(keys, -1)[places] == wanted
        return np.where(found, places + (self.indptr[distinct] - part.indptr[:-1])[rows], -1)

    def without(self, rows: np.ndarray, columns: np.ndarray) -> Self:
        """A copy that lacks these cells."""
        kept, places = np.ones(len(self.indices), bool), self.find(rows, columns)
        kept[places[places >= 0]] = False
        return self.where(kept)

    def weighted(self) -> Self:
        """The same entries, with weights of 1 if they had none."""
        return (
            self if self.weights is not None else replace(self, weights=np.ones_like(self.values))
        )

    def describe(self, entry: int) -> str:
        row = np.searchsorted(self.indptr, entry, side="right") - 1
        return f"row {row}, column {self.indices[entry]}"

    def rows(self, rows: slice) -> Self:
        """A range of rows, which shares this one's memory."""
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : stop + 1]
        return self._at(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def take(self, rows: np.ndarray) -> Self:
        """A copy of these rows. One that the matrix lacks, such as -1, is empty."""
        present = (rows >= 0) & (rows < self.shape[0])
        starts, stops = self.indptr[rows * present], self.indptr[(rows + 1) * present]
        indptr = np.append(0, (stops - starts).cumsum())
        places = (starts - indptr[:-1]).repeat(stops - starts)
        places += np.arange(len(places))
        return self._at(indptr, places)

    def with_cells_of(self, other: Self) -> tuple[Self, np.ndarray]:
        """A copy with zeros in the cells that only `other` has, and where its entries are there."""
        own, wanted = (
            part.row_numbers() * np.int64(self.n_columns) + part.indices for part in (self, other)
        )
        places = np.searchsorted(own, wanted)
        new = np.append(own, -1)[places] != wanted
        n_new_before = np.append(0, new.cumsum())
        fills = other.indices[new], 0, 0
        indices, values, *weights = (
            np.insert(array, places[new], fill)
            for array, fill in zip(self.arrays(), fills, strict=False)
        )
        indptr = self.indptr + n_new_before[other.indptr]
        joined = type(self)(indptr, indices, values, self.n_columns, *weights)
        return joined, places + n_new_before[:-1]

    def _at(self, indptr: np.ndarray, places: np.ndarray | slice) -> Self:
        weights = None if self.weights is None else self.weights[places]
        indices, values = self.indices[places], self.values[places]
        return type(self)(indptr, indices, values, self.n_columns, weights)

    def transpose(self, n_threads: int) -> Self:
        indptr, indices, values, weights = sparse.transpose(
            self.indptr, self.indices, self.n_columns, self.values, self.weights, n_threads
        )
        assert values is not None
        return type(self)(indptr, indices, values, self.shape[0], weights)

    def to_csr(self) -> csr_array:
        return csr_array((self.values, self.indices, self.indptr), shape=self.shape)

    def pattern(self, n_columns: int) -> csr_array:
        """True at each entry, whatever its value."""
        return replace(self, values=np.ones(len(self.values), bool), n_columns=n_columns).to_csr()

    def held_out(self, share: float, salt: int = 0) -> np.ndarray:
        """A mask of about `share` of the entries, and at least one.

        It hashes each item with the set of items in its row, so it ignores the order of the rows.
        """
        items = scramble(self.indices.astype(np.uint64) + np.uint64(salt + 1))
        running = np.concatenate([np.zeros(1, np.uint64), items.cumsum()])
        hashes = scramble(items + scramble(np.diff(running[self.indptr])).repeat(self.counts))
        return hashes <= max(np.uint64(share * 2**64), hashes.min(initial=2**64 - 1))


def scramble(numbers: np.ndarray) -> np.ndarray:
    """The finaliser of the SplitMix64 generator."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))
