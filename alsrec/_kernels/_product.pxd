# One row of weights @ links, for two sparse matrices, summed into a dense row of zeros.

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

from alsrec._kernels._vectors cimport prefetch


cdef struct Csr:
    const int64_t* indptr
    const int32_t* indices
    const void* values
    Py_ssize_t size


cdef struct Product:
    Csr weights
    Csr links  # All NULL for the identity.
    Py_ssize_t n_items


cdef inline Csr as_csr(matrix, floating dtype):
    """Point into `matrix`, which the caller keeps alive. `dtype` only selects the type."""
    if matrix is None:
        return Csr(NULL, NULL, NULL, 0)
    cdef const int64_t[::1] indptr = matrix.indptr
    cdef const int32_t[::1] indices = matrix.indices
    cdef const floating[::1] values = matrix.values
    if not indices.shape[0]:
        return Csr(&indptr[0], NULL, NULL, 0)
    return Csr(&indptr[0], &indices[0], &values[0], indices.shape[0])


cdef inline Py_ssize_t multiply_row(
    const Product* product, Py_ssize_t row, floating* sums, int32_t* touched
) noexcept nogil:
    """Fill `sums`, and list in `touched` every item whose sum is not zero. Return their number.

    An item whose sum was zero on the way, as it is after padding, may be listed more than once.
    """
    cdef Csr weights = product.weights, links = product.links
    cdef const floating* values = <const floating*> links.values
    cdef Py_ssize_t i, j, start, stop, ahead, count = 0, last = weights.size - 1
    cdef bint listing = True
    cdef floating weight
    cdef int32_t item
    for i in range(weights.indptr[row], weights.indptr[row + 1]):
        weight = (<const floating*> weights.values)[i]
        if not links.indptr:
            sums[weights.indices[i]], touched[count] = weight, weights.indices[i]
            count += 1
            continue
        # Rows of links lie far apart, so fetch those that come next, even for the next row.
        prefetch(links.indptr + weights.indices[min(i + 12, last)])
        ahead = links.indptr[weights.indices[min(i + 4, last)]]
        for j in range(ahead, ahead + 64, 16):
            prefetch(links.indices + j)
            prefetch(values + j)
        start, stop = links.indptr[weights.indices[i]], links.indptr[weights.indices[i] + 1]
        # Once the list is long, one look at every sum is cheaper than keeping it up.
        listing = listing and count + stop - start <= product.n_items // 4
        if listing:
            for j in range(start, stop):
                item = touched[count] = links.indices[j]
                count += sums[item] == 0
                sums[item] += weight * values[j]
        else:
            for j in range(start, stop):
                sums[links.indices[j]] += weight * values[j]
    if not listing:
        count = 0
        for item in range(product.n_items):
            touched[count] = item
            count += sums[item] != 0
    return count


cdef inline void clear(floating* sums, const int32_t* touched, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[touched[i]] = 0
