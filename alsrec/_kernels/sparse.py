"""Parallel operations on compressed sparse rows, with 64-bit offsets and 32-bit indices."""

import numpy as np

from alsrec._kernels import _sparse

_ENTRIES_PER_THREAD = 50_000
_ENTRIES_PER_PART = 10_000_000  # Python sees Ctrl-C after each thread has moved so many.


def _threads_for(indptr: np.ndarray, n_threads: int) -> int:
    return min(n_threads, int(indptr[-1]) // _ENTRIES_PER_THREAD + 1)


def even_bounds(indptr: np.ndarray, n_parts: int) -> np.ndarray:
    """The n_parts + 1 row numbers that cut the entries into about equal parts."""
    bounds = np.searchsorted(indptr, np.arange(n_parts + 1) * indptr[-1] // n_parts)
    bounds[-1] = len(indptr) - 1
    return bounds


def is_canonical(indptr: np.ndarray, indices: np.ndarray, n_threads: int) -> bool:
    """Whether each row's indices are sorted and unique."""
    return _sparse.is_canonical(indptr, indices, _threads_for(indptr, n_threads))


def sum_rows(indptr: np.ndarray, values: np.ndarray, n_threads: int) -> np.ndarray:
    """Each row's sum, in float64."""
    totals = np.zeros(len(indptr) - 1)
    _sparse.sum_rows(indptr, values, totals, _threads_for(indptr, n_threads))
    return totals


def multiply(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray | None,
    vector: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """The matrix times `vector`, in float64. `values` is None for ones."""
    totals = np.zeros(len(indptr) - 1)
    _sparse.multiply(indptr, indices, vector, values, totals, _threads_for(indptr, n_threads))
    return totals


def transpose(
    indptr: np.ndarray,
    indices: np.ndarray,
    n_columns: int,
    first: np.ndarray | None,
    second: np.ndarray | None,
    n_threads: int,
    row_of_each: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The same entries by column, in their order, with up to two arrays of values.

    With `row_of_each`, `indptr` only says where the entries may be cut among threads.
    """
    # Each part counts every column, so more parts than entries per column would not pay.
    n_threads = _threads_for(indptr, n_threads)
    n_rounds = len(indices) // (_ENTRIES_PER_PART * n_threads) + 1
    n_parts = min(n_rounds * n_threads, len(indices) // max(n_columns, 1) + 1)
    bounds = even_bounds(indptr, n_parts)
    counts = np.zeros((n_parts, n_columns), np.int64)
    _sparse.count_columns(indptr, indices, bounds, counts, n_threads)
    offsets = np.zeros(n_columns + 1, np.int64)
    np.cumsum(counts.sum(axis=0), out=offsets[1:])
    cursors, starts = counts, offsets[:-1]
    for part in range(n_parts):
        cursors[part], starts = starts, starts + counts[part]
    rows = np.empty_like(indices)
    moved = [None if values is None else np.empty_like(values) for values in (first, second)]
    single = any(values is not None and values.dtype == np.float32 for values in moved)
    scatter = _sparse.scatter["float" if single else "double"]
    for start in range(0, n_parts, n_threads):
        parts = bounds[start:], cursors[start : start + n_threads]
        scatter(indptr, indices, first, second, row_of_each, *parts, rows, *moved, n_threads)
    return offsets, rows, moved[0], moved[1]


def by_row(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, int],
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets, columns and values of cells given in any order. Repeats stay apart."""
    cuts = np.linspace(0, len(rows), 1025).astype(np.int64)
    indptr, rows, moved, _ = transpose(cuts, columns, shape[1], values, None, n_threads, rows)
    indptr, columns, moved, _ = transpose(indptr, rows, shape[0], moved, None, n_threads)
    assert moved is not None
    return indptr, columns, moved
