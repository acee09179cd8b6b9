"""Products and sums over a tall matrix, a chunk of its rows to a task."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport log, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from ._blas cimport gemm
from ._cholesky cimport padded
from ._gram cimport LARGE, add_gram
from ._random cimport below
from ._row cimport LINE

cdef enum:
    BLOCK = 512  # rows whose sum is kept in their own precision
    SMALL_PRODUCT = 1_000_000  # multiply-adds up to which OpenBLAS does not pack its operands


cdef void fill_row(floating* row, Py_ssize_t k, uint64_t state, double deviation) noexcept nogil:
    cdef floating unit = deviation / 1182.4  # That of 4,096 equally likely numbers.
    cdef Py_ssize_t f
    for f in range(k):
        row[f] = unit * (below(&state, 4096) - <floating> 2047.5)


def fill_at_random(
    floating[:, ::1] rows, Py_ssize_t k, uint64_t seed, const double[:] deviations, int n_threads
):
    cdef Py_ssize_t i
    for i in prange(rows.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        fill_row(&rows[i, 0], k, seed + i, deviations[i])


cdef bint chunk_gram(
    const floating* rows, Py_ssize_t n, Py_ssize_t width, const floating* weights, double* total
) noexcept nogil:
    cdef Py_ssize_t i, f, size, start = 0, ld = padded(width), step = 64 if ld <= LARGE else BLOCK
    cdef char* scratch = <char*> calloc(LINE + (step + ld) * ld * sizeof(floating), 1)
    if not scratch:
        return False
    cdef floating* block = <floating*> (scratch + LINE - <size_t> scratch % LINE)
    cdef floating* product = block + step * ld
    cdef floating root
    while start < n:
        size = min(n - start, step)
        for i in range(size):
            root = <floating> sqrt(weights[start + i]) if weights else 1
            for f in range(width):
                block[i * ld + f] = root * rows[(start + i) * width + f]
        add_gram(width, size, block, ld, product)
        start += size
        if start % BLOCK == 0 or start == n:
            for i in range(width):
                for f in range(i, width):
                    total[i * width + f] += product[i * ld + f]
            memset(product, 0, ld * ld * sizeof(floating))
    free(scratch)
    return True


def add_grams(
    const floating[:, ::1] rows, const floating[::1] weights, Py_ssize_t chunk,
    double[:, :, ::1] totals, int n_threads,
):
    """Add the weighted Gram matrix of chunk t to the upper triangle of totals[t]."""
    cdef Py_ssize_t task, failures = 0, n = rows.shape[0]
    cdef bint weighted = weights is not None
    for task in prange((n + chunk - 1) // chunk, nogil=True, schedule="dynamic",
                       num_threads=n_threads):
        failures += not chunk_gram(
            &rows[task * chunk, 0], min(chunk, n - task * chunk), rows.shape[1],
            &weights[task * chunk] if weighted else NULL, &totals[task, 0, 0],
        )
    if failures:
        raise MemoryError("No memory is left for a Gram matrix.")


cdef bint block_product(
    floating* rows, Py_ssize_t n, Py_ssize_t width, const floating* matrix
) noexcept nogil:
    cdef Py_ssize_t size, step = SMALL_PRODUCT // (width * width) if width <= 128 else n
    cdef floating* block = <floating*> malloc(min(n, step) * width * sizeof(floating))
    if not block:
        return False
    while n:
        size = min(n, step & -8 if n > step else n)
        memcpy(block, rows, size * width * sizeof(floating))
        gemm(False, size, width, width, block, width, matrix, width, rows, width)
        rows, n = rows + size * width, n - size
    free(block)
    return True


def multiply_in_place(floating[:, ::1] rows, const floating[:, ::1] matrix, int n_threads):
    """rows = rows @ matrix"""
    cdef Py_ssize_t task, failures = 0, n = rows.shape[0]
    for task in prange((n + BLOCK - 1) // BLOCK, nogil=True, schedule="dynamic",
                       num_threads=n_threads):
        failures += not block_product(
            &rows[task * BLOCK, 0], min(<Py_ssize_t> BLOCK, n - task * BLOCK), rows.shape[1],
            &matrix[0, 0],
        )
    if failures:
        raise MemoryError("No memory is left to rotate the factors.")


cdef void add_row_moments(
    const double* restrict z, const floating* restrict variances, Py_ssize_t m,
    double* restrict sums, double* restrict product,
) noexcept nogil:
    cdef Py_ssize_t f
    for f in range(m):
        sums[f] += z[f] * z[f]
        sums[m + f] += variances[f]
        product[f] *= variances[f]


cdef bint chunk_moments(
    const floating[:, ::1] factors, const floating[::1] bias, const floating[:, ::1] variances,
    const floating* means, const floating[::1] weight,
    Py_ssize_t start, Py_ssize_t stop, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, f, m = variances.shape[1]
    cdef double* z = <double*> calloc(2 * m, sizeof(double))
    cdef double* product = z + m  # One logarithm serves a few rows' variances.
    cdef int period = 7 if floating is float else 2
    if not z:
        return False
    for i in range(start, stop):
        if (i - start) % period == 0:
            for f in range(m):
                product[f] = 1
        if weight[i]:
            z[0] = bias[i]
            for f in range(1, m):
                z[f] = factors[i, f - 1]
            if means:
                for f in range(m):
                    z[f] -= means[i * m + f]
            add_row_moments(z, &variances[i, 0], m, sums, product)
        if (i - start) % period == period - 1 or i == stop - 1:
            for f in range(m):
                sums[2 * m + f] += log(product[f])
    free(z)
    return True


def add_moments(
    const floating[:, ::1] factors, const floating[::1] bias, const floating[:, ::1] variances,
    const floating[:, ::1] means, const floating[::1] weight,
    double[:, :, ::1] totals, int n_threads,
):
    """Add the column sums that dense.moments describes to totals[t], for each chunk t."""
    cdef Py_ssize_t task, failures = 0, n = factors.shape[0], n_chunks = totals.shape[0]
    cdef const floating* first_mean = NULL if means is None else &means[0, 0]
    for task in prange(n_chunks, nogil=True, schedule="dynamic", num_threads=n_threads):
        failures += not chunk_moments(
            factors, bias, variances, first_mean, weight,
            task * n // n_chunks, (task + 1) * n // n_chunks, &totals[task, 0, 0],
        )
    if failures:
        raise MemoryError("No memory is left to fit the priors.")
