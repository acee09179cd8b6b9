"""What each user did, as a matrix whose rows can be replaced one at a time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from alsrec._core import Journal
from alsrec._data.entries import Entries

_FEW_ROWS = 8  # Up to here, a Python loop is faster than NumPy's indexing.


class History:
    """Entries that never change, under an overlay of replaced and added rows."""

    def __init__(self, entries: Entries) -> None:
        self._entries, self._is_weighted = entries, entries.weights is not None
        ones = np.broadcast_to(entries.values.dtype.type(1), entries.values.shape)
        self._arrays = (*entries.arrays(), ones)[:3]
        self._overlay: dict[int, list[np.ndarray]] = {}

    def rows(self, rows: np.ndarray, n_columns: int) -> Entries:
        """A copy of `rows`. Row -1 is empty."""
        if len(rows) <= _FEW_ROWS:
            return self._gather(rows, n_columns)
        weights = self._arrays[2] if self._is_weighted else None
        original = replace(self._entries, n_columns=n_columns, weights=weights)
        replaced = np.fromiter(map(self._overlay.__contains__, rows.tolist()), bool, len(rows))
        if not replaced.any():
            return original.take(rows)
        parts = original.take(rows[~replaced]), self._gather(rows[replaced], n_columns)
        return Entries.stack(parts).take(np.argsort(np.argsort(replaced, kind="stable")))

    def whole(self, shape: tuple[int, int]) -> Entries:
        if not self._overlay and shape == self._entries.shape:
            return self._entries
        return self.rows(np.arange(shape[0]), shape[1])

    def replace_rows(self, rows: np.ndarray, entries: Entries, journal: Journal) -> None:
        # Copies, or one live row would keep its whole batch in memory.
        arrays, spans = entries.weighted().arrays(), pairwise(entries.indptr.tolist())
        parts = ([array[start:stop].copy() for array in arrays] for start, stop in spans)
        journal.put(self._overlay, dict(zip(rows.tolist(), parts, strict=True)))
        journal.set(self, "_is_weighted", self._is_weighted or entries.weights is not None)

    def copy(self) -> "History":
        twin = History(self._entries)
        vars(twin).update(vars(self), _overlay=self._overlay.copy())
        return twin

    def sample(self) -> np.ndarray:
        """Some thousand of the values that it began with."""
        return self._entries.values[:: len(self._entries.values) // 1000 + 1]

    def _row(self, row: int) -> list[np.ndarray]:
        if row in self._overlay:
            return self._overlay[row]
        indptr = self._entries.indptr
        span = slice(indptr[row], indptr[row + 1]) if 0 <= row < len(indptr) - 1 else slice(0)
        return [array[span] for array in self._arrays]

    def _gather(self, rows: np.ndarray, n_columns: int) -> Entries:
        pieces = list(zip(self._row(-1), *map(self._row, rows.tolist()), strict=True))
        indices, values, *weights = map(np.concatenate, pieces[: 2 + self._is_weighted])
        indptr = np.array([*map(len, pieces[0])], np.int64).cumsum()
        return Entries(indptr, indices, values, n_columns, *weights)
