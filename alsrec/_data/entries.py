"""The one checked sparse form that every model reads."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from alsrec._kernels import sparse


@dataclass(frozen=True)
class Entries:
    """The observed cells of a matrix, as compressed sparse rows.

    Arrays are contiguous and may belong to the caller, so nothing writes to them.
    """

    #: int64 offsets, and int32 columns that ascend within each row.
    indptr: np.ndarray
    indices: np.ndarray
    #: Finite float32 or float64. Counts are never zero; ratings may be.
    values: np.ndarray
    n_columns: int
    #: Finite, non-negative and of the values' dtype, or None for ones.
    weights: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def counts(self) -> np.ndarray:
        """The number of entries in each row."""
        return np.diff(self.indptr)

    def row_numbers(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts)

    def where(self, kept: np.ndarray) -> Self:
        """The entries at which a mask is true, in a matrix of the same shape."""
        places = np.flatnonzero(kept)
        return self._at(np.searchsorted(places, self.indptr), places)

    def rows(self, rows: slice) -> Self:
        """A range of rows, which shares this one's memory."""
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.indptr[start : stop + 1]
        return self._at(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def take(self, kept: np.ndarray) -> Self:
        """The rows at which a mask is true."""
        places = np.flatnonzero(kept.repeat(self.counts))
        return self._at(np.append(0, self.counts[kept].cumsum()), places)

    def _at(self, indptr: np.ndarray, places: np.ndarray | slice) -> Self:
        weights = None if self.weights is None else self.weights[places]
        indices, values = self.indices[places], self.values[places]
        return replace(self, indptr=indptr, indices=indices, values=values, weights=weights)

    def transpose(self, n_threads: int) -> Self:
        indptr, indices, values, weights = sparse.transpose(
            self.indptr, self.indices, self.n_columns, self.values, self.weights, n_threads
        )
        assert values is not None
        return type(self)(indptr, indices, values, self.shape[0], weights)

    def to_csr(self) -> csr_array:
        return csr_array((self.values, self.indices, self.indptr), shape=self.shape)

    def held_out(self, share: float, salt: int = 0) -> np.ndarray:
        """A mask of about `share` of the entries, and at least one.

        It hashes each item with the set of items in its row, so it ignores the order of the rows.
        """
        items = _mix(self.indices.astype(np.uint64) + np.uint64(salt + 1))
        running = np.concatenate([np.zeros(1, np.uint64), items.cumsum()])
        hashes = _mix(items + _mix(np.diff(running[self.indptr])).repeat(self.counts))
        return hashes <= max(np.uint64(share * 2**64), hashes.min(initial=2**64 - 1))


def _mix(numbers: np.ndarray) -> np.ndarray:
    """The finaliser of the SplitMix64 generator."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))
