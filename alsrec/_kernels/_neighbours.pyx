"""Each item's most similar items: sum_u a_ui a_uj / (norm_i norm_j + shrinkage)."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t

from alsrec._kernels._heap cimport is_worse, replace_root
from alsrec._kernels._product cimport Product, as_csr, multiply_row


cdef void keep_best(
    floating* scores, int32_t* items, Py_ssize_t count, floating high,
    floating* best_scores, int32_t* best_items, Py_ssize_t n,
) noexcept nogil:
    """Write over zeros the `n` best positive scores, none above `high`, and their items.

    Counting vectorises and a heap does not. So bisection finds a narrow band that holds the n-th
    best: scores above it are kept as they come, and only those within it compete in a heap.
    """
    cdef floating low = 0, middle
    cdef Py_ssize_t i, _, n_sure = 0, n_likely = count, kept = 0
    cdef int n_above
    for _ in range(14):  # Ties may keep the band full however narrow it is.
        if n_likely - n_sure <= 8:
            break
        middle, n_above = (low + high) / 2, 0
        for i in range(count):
            n_above += scores[i] > middle
        if n_above > n:
            low, n_likely = middle, n_above
        else:
            high, n_sure = middle, n_above
    n_likely = 0
    for i in range(count):
        middle = scores[i]
        scores[n_likely], items[n_likely] = middle, items[i]
        n_likely += middle > low
    for i in range(n_likely):
        if scores[i] > high:
            best_scores[kept], best_items[kept] = scores[i], items[i]
            kept += 1
        elif n_sure < n and is_worse(best_scores[n_sure], best_items[n_sure], scores[i], items[i]):
            replace_root(best_scores + n_sure, best_items + n_sure, n - n_sure, scores[i], items[i])


cdef void find_neighbours(
    const Product* product, Py_ssize_t row, int32_t item, const floating* norms, floating shrinkage,
    floating* sums, int32_t* touched, floating* best_scores, int32_t* best_items, Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i, count = multiply_row(product, row, sums, touched)
    cdef floating* scores = sums + product.n_items  # The second half of the thread's scratch.
    cdef floating score, highest = 0, norm = norms[item]
    cdef int32_t other
    sums[item] = 0
    for i in range(count):
        other = touched[i]
        score = sums[other] / (norm * norms[other] + shrinkage)
        scores[i], sums[other], highest = score, 0, max(highest, score)
    keep_best(scores, touched, count, highest, best_scores, best_items, n)


def nearest(
    by_item, by_user, Py_ssize_t first, Py_ssize_t last, const int32_t[::1] items,
    const floating[::1] norms, double shrinkage,
    int32_t[:, ::1] neighbours, floating[:, ::1] similarities, int n_threads,
):
    """Fill rows `first` to `last`, which hold zeros. `neighbours.nearest_items` says with what."""
    cdef Py_ssize_t row, n_items = norms.shape[0]
    cdef floating zero = 0
    cdef Product product = Product(as_csr(by_item, zero), as_csr(by_user, zero), n_items)
    cdef floating[:, ::1] sums = np.zeros((n_threads, 2 * n_items), np.asarray(norms).dtype)
    cdef int32_t[:, ::1] touched = np.empty((n_threads, n_items), np.int32)
    for row in prange(
        first, last, nogil=True, schedule="dynamic", chunksize=8, num_threads=n_threads
    ):
        find_neighbours(
            &product, row, items[row], &norms[0], <floating> shrinkage,
            &sums[threadid(), 0], &touched[threadid(), 0],
            &similarities[row, 0], &neighbours[row, 0], neighbours.shape[1],
        )


cdef double sum_squares(
    const Product* product, Py_ssize_t row, floating* sums, int32_t* touched
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0, value
    for i in range(multiply_row(product, row, sums, touched)):
        value, sums[touched[i]] = sums[touched[i]], 0
        total += value * value
    return total


def squares(
    weights, links, Py_ssize_t first, Py_ssize_t last, floating[:, ::1] sums, double[::1] totals
):
    """Fill rows `first` to `last` of `totals`. `sums` has a row of zeros for each thread."""
    cdef Py_ssize_t row
    cdef int n_threads = sums.shape[0]
    cdef floating zero = 0
    cdef Product product = Product(as_csr(weights, zero), as_csr(links, zero), sums.shape[1])
    cdef int32_t[:, ::1] touched = np.empty((n_threads, sums.shape[1]), np.int32)
    for row in prange(
        first, last, nogil=True, schedule="dynamic", chunksize=8, num_threads=n_threads
    ):
        totals[row] = sum_squares(&product, row, &sums[threadid(), 0], &touched[threadid(), 0])
