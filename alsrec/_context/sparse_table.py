"""A sparse matrix that is quick to look up, whose size follows its cells and not its shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alsrec._core import require, saved
from alsrec._data.entries import Entries


def keys_of(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One number for each cell, in the order of rows. It is negative if either of them is."""
    return rows.astype(np.int64) << 32 | columns


def cells_of(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def places_of(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is among the ascending `keys`, or -1. There is at least one key."""
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


@dataclass(frozen=True)
class SparseTable:
    keys: np.ndarray = saved("keys", "cells", np.int64)
    values: np.ndarray = saved("values", "cells")

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The value in each cell, or 0."""
        places = places_of(self.keys, keys_of(rows, columns))
        return self.values[places] * (places >= 0)

    def rows(self, rows: np.ndarray, n_columns: int) -> Entries:
        starts, stops = (np.searchsorted(self.keys, keys_of(r, 0 * r)) for r in (rows, rows + 1))
        indptr = np.append(0, (stops - starts).cumsum())
        places = (starts - indptr[:-1]).repeat(stops - starts) + np.arange(indptr[-1])
        columns = cells_of(self.keys[places])[1].astype(np.int32)
        return Entries(indptr, columns, self.values[places], n_columns)

    def with_columns(self, kept: np.ndarray) -> Self:
        """A copy that has only the columns in a mask."""
        rows, columns = cells_of(self.keys)
        stays = kept[columns]
        return type(self)(keys_of(rows, (kept.cumsum() - 1)[columns])[stays], self.values[stays])

    def check(self, n_columns: int) -> None:
        is_ordered = self.keys[0] >= 0 and (self.keys[1:] > self.keys[:-1]).all()
        fits = cells_of(self.keys)[1].max() < n_columns
        require(is_ordered and fits, "the biases of a context are out of order or of range")
