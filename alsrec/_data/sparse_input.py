"""Turn any SciPy sparse matrix into `Entries` without trusting or changing it."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from alsrec._data.entries import Entries
from alsrec._kernels.sparse import is_canonical

_MAX_SIDE = 2**31 - 1


def check_structure(matrix: Any, name: str) -> None:
    """Refuse index arrays that would send SciPy or a kernel out of bounds."""
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have two dimensions, but has shape {matrix.shape}. "
            "Reshape your data: for one user, X.reshape(1, -1)."
        )
    if max(matrix.shape) > _MAX_SIDE:
        raise ValueError(f"{name} has shape {matrix.shape}, but the limit is {_MAX_SIDE:,} a side.")
    if matrix.format == "coo":
        sound = all(
            len(indices) == len(matrix.data) and _within(indices, size)
            for indices, size in zip(matrix.coords, matrix.shape, strict=True)
        )
    elif matrix.format in ("csr", "csc", "bsr"):
        shape = np.floor_divide(matrix.shape, getattr(matrix, "blocksize", 1))
        n_lines, length = shape[::-1] if matrix.format == "csc" else shape
        indptr = matrix.indptr
        sound = (
            len(indptr) == n_lines + 1
            and indptr[0] == 0
            and indptr[-1] <= len(matrix.indices) == len(matrix.data)
            and bool((indptr[1:] >= indptr[:-1]).all())
            and _within(matrix.indices[: indptr[-1]], length)
        )
    else:
        sound = True
    if not sound:
        raise ValueError(
            f"{name} is a corrupt sparse matrix: its indices do not fit its shape {matrix.shape} "
            "or its data. Build it again from rows, columns and values."
        )


def _within(indices: np.ndarray, size: int) -> bool:
    if indices.dtype.kind not in "iu":
        return False
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    return not indices.size or indices.view(f"u{indices.itemsize}").max() < size


def sparse_entries(
    matrix: Any, name: str, dtype: Any, n_threads: int, *, add_repeats: bool
) -> Entries:
    """The stored entries, zeros and NaN included. Repeated ones are added up, or refused."""
    check_structure(matrix, name)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: {name} has dtype {matrix.dtype}.")
    n_stored = matrix.nnz
    if matrix.format == "coo":  # Convert first, lest repeats be added up in a narrow integer.
        matrix = csr_array((matrix.data.astype(dtype), matrix.coords), shape=matrix.shape)
    elif matrix.format != "csr":
        matrix = matrix.tocsr()
        check_structure(matrix, name)
        n_stored = matrix.nnz
    entries = _view(matrix, dtype)
    if not is_canonical(entries.indptr, entries.indices, n_threads):
        matrix = entries.to_csr().copy()
        matrix.sum_duplicates()
        entries = _view(matrix, dtype)
    if len(entries.values) < n_stored and not add_repeats:
        raise ValueError(
            f"{name} stores {n_stored - len(entries.values)} repeated (row, column) pairs, which "
            "SciPy would add up. Keep one of each, or use Recommender, which averages ratings."
        )
    return entries


def _view(matrix: Any, dtype: Any) -> Entries:
    end = matrix.indptr[-1]
    with np.errstate(over="ignore"):  # The caller reports infinite values.
        values = np.ascontiguousarray(matrix.data[:end], dtype)
    indices = np.ascontiguousarray(matrix.indices[:end], np.int32)
    return Entries(np.ascontiguousarray(matrix.indptr, np.int64), indices, values, matrix.shape[1])
