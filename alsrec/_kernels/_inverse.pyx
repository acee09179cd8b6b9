"""The last rows of the inverse of a' a + diag(penalties), for a sparse users x items matrix a."""

import numpy as np

from cython cimport floating
from libc.stdint cimport int64_t

from alsrec._kernels._blas cimport potrf, solve_upper
from alsrec._kernels._product cimport Csr, as_csr


cdef void add_upper_gram(
    Csr by_item, Csr by_user, int64_t* cursors, floating* gram, Py_ssize_t n
) noexcept nogil:
    """Items come in order, so a cursor for each user passes those left of the diagonal."""
    cdef const floating* values = <const floating*> by_user.values
    cdef Py_ssize_t item, user, i, j
    cdef floating value
    for item in range(n):
        for i in range(by_item.indptr[item], by_item.indptr[item + 1]):
            user = by_item.indices[i]
            value = values[cursors[user]]
            for j in range(cursors[user], by_user.indptr[user + 1]):
                gram[item * n + by_user.indices[j]] += value * values[j]
            cursors[user] += 1


def last_rows(by_item, by_user, const floating[::1] penalties, floating[:, ::1] rows):
    """Fill `rows`, which hold zeros. Return whether the matrix was positive definite."""
    cdef Py_ssize_t i, n = penalties.shape[0], m = rows.shape[0], first = n - m
    cdef floating zero = 0
    cdef Csr items = as_csr(by_item, zero), users = as_csr(by_user, zero)
    cdef int64_t[::1] cursors = by_user.indptr.copy()
    cdef floating[:, ::1] u = np.diag(penalties)
    cdef bint is_definite
    with nogil:
        add_upper_gram(items, users, &cursors[0], &u[0, 0], n)
        is_definite = potrf(n, &u[0, 0], n)
        if is_definite:
            # The inverse is inv(u) inv(u'), and the last rows of inv(u) are zero before `first`.
            for i in range(m):
                rows[i, first + i] = 1
            solve_upper(False, m, m, &u[first, first], n, &rows[0, first], n)
            solve_upper(True, m, n, &u[0, 0], n, &rows[0, 0], n)
    return is_definite
