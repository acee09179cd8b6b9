"""What each user did, as a matrix whose rows can be replaced one at a time."""

from typing import Self

import numpy as np
from scipy import sparse

from alsrec._kernels.ranking import Lists
from alsrec._recommender.journal import Journal

_FEW_ROWS = 64  # Up to here, a Python loop is faster than SciPy's indexing.


class History:
    """A canonical CSR matrix that never changes, under an overlay of replaced and added rows."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix = matrix
        self._overlay: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        if row in self._overlay:
            return self._overlay[row]
        matrix = self._matrix
        span = slice(*matrix.indptr[row : row + 2]) if 0 <= row < matrix.shape[0] else slice(0)
        return matrix.indices[span], matrix.data[span]

    def _gather(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        indices, sums = zip(self._row(-1), *map(self._row, rows.tolist()), strict=True)
        indptr = np.cumsum([*map(len, indices)])
        if indptr[-1] < 2**31:  # Or SciPy would widen the indices to match.
            indptr = indptr.astype(np.int32)
        return np.concatenate(sums), np.concatenate(indices), indptr

    def lists(self, rows: np.ndarray, n_columns: int) -> Lists:
        """The columns of `rows`. Row -1 is empty."""
        if len(rows) > _FEW_ROWS:
            matrix = self.rows(rows, n_columns)
            return Lists(matrix.indptr, matrix.indices)
        _, indices, indptr = self._gather(rows)
        return Lists(indptr, indices)

    def rows(self, rows: np.ndarray, n_columns: int) -> sparse.csr_array:
        """A copy of `rows`. Row -1 is empty."""
        if len(rows) <= _FEW_ROWS:
            return sparse.csr_array(self._gather(rows), shape=(len(rows), n_columns))
        original = (rows >= 0) & (rows < self._matrix.shape[0])
        original &= ~np.fromiter(map(self._overlay.__contains__, rows.tolist()), bool, len(rows))
        kept = self._matrix[rows[original]]
        kept.resize(kept.shape[0], n_columns)
        if original.all():
            return kept
        others = sparse.csr_array(self._gather(rows[~original]), ((~original).sum(), n_columns))
        places = np.where(original, original.cumsum(), original.sum() + (~original).cumsum()) - 1
        return sparse.vstack([kept, others], format="csr")[places]

    def whole(self, shape: tuple[int, int]) -> sparse.csr_array:
        """All rows in one matrix, which the caller must not change."""
        if not self._overlay and shape == self._matrix.shape:
            return self._matrix
        return self.rows(np.arange(shape[0]), shape[1])

    def transposed(self, shape: tuple[int, int]) -> Self:
        return type(self)(self.whole(shape).T.tocsr())

    def add(self, rows: np.ndarray, sums: sparse.csr_array, journal: Journal) -> sparse.csr_array:
        """Add the rows of `sums` to those numbered `rows`, and return the new rows."""
        merged = self.rows(rows, sums.shape[1]) + sums
        bounds = merged.indptr.tolist()
        replaced = {
            # Copies, or one live row would keep its whole batch in memory.
            row: (merged.indices[start:stop].astype(np.int32), merged.data[start:stop].copy())
            for row, start, stop in zip(rows.tolist(), bounds[:-1], bounds[1:], strict=True)
        }
        journal.update(self._overlay, replaced)
        return merged
