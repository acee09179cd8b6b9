"""Checks and rearrangements of compressed sparse rows."""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t


cdef bint increasing(const int32_t* indices, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef int faults = 0
    for j in range(1, n):
        faults |= indices[j] <= indices[j - 1]
    return not faults


def is_canonical(const int64_t[::1] indptr, const int32_t[::1] indices, int n_threads):
    """Whether each row's indices are sorted and unique."""
    cdef Py_ssize_t i, faults = 0
    for i in prange(indptr.shape[0] - 1, nogil=True, schedule="static", num_threads=n_threads):
        if indptr[i + 1] > indptr[i]:
            faults += not increasing(&indices[indptr[i]], indptr[i + 1] - indptr[i])
    return not faults


def count_columns(
    const int64_t[::1] indptr, const int32_t[::1] indices, const int64_t[::1] bounds,
    int64_t[:, ::1] counts, int n_threads,
):
    """Add to counts[t] the columns of the rows from bounds[t] to bounds[t + 1]."""
    cdef Py_ssize_t task, j
    for task in prange(counts.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for j in range(indptr[bounds[task]], indptr[bounds[task + 1]]):
            counts[task, indices[j]] += 1


def scatter(
    const int64_t[::1] indptr, const int32_t[::1] indices, const floating[::1] first,
    const floating[::1] second, const int32_t[::1] rows, const int64_t[::1] bounds,
    int64_t[:, ::1] cursors, int32_t[::1] rows_out, floating[::1] first_out,
    floating[::1] second_out, int n_threads,
):
    """Move each entry's row and up to two values to its column's cursor, for each range of rows."""
    cdef Py_ssize_t task, i, j, place
    cdef bint has_first = first is not None, has_second = second is not None
    cdef bint has_rows = rows is not None
    for task in prange(cursors.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for i in range(bounds[task], bounds[task + 1]):
            for j in range(indptr[i], indptr[i + 1]):
                place = cursors[task, indices[j]]
                cursors[task, indices[j]] = place + 1
                rows_out[place] = rows[j] if has_rows else <int32_t> i
                if has_first:
                    first_out[place] = first[j]
                if has_second:
                    second_out[place] = second[j]


def sum_rows(
    const int64_t[::1] indptr, const floating[::1] values, double[::1] totals, int n_threads
):
    """Add each row's values to its total."""
    cdef Py_ssize_t i, j
    cdef double total
    for i in prange(totals.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        total = 0
        for j in range(indptr[i], indptr[i + 1]):
            total = total + values[j]
        totals[i] += total


def multiply(
    const int64_t[::1] indptr, const int32_t[::1] indices, const floating[::1] vector,
    const floating[::1] values, double[::1] totals, int n_threads,
):
    """Add each row's product with `vector` to its total. `values` is None for ones."""
    cdef Py_ssize_t i, j
    cdef double total
    cdef bint has_values = values is not None
    for i in prange(totals.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        total = 0
        for j in range(indptr[i], indptr[i + 1]):
            total = total + <double> vector[indices[j]] * (values[j] if has_values else 1)
        totals[i] += total
