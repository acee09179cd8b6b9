# The Gram matrix of a block of rows. At the sizes of one row's system, BLAS spends more time
# packing its operands than multiplying them, so small ones are done here in registers.

from cython cimport floating

from ._blas cimport syrk
from ._row cimport LINE

cdef extern from *:
    """
    #if defined(__AVX512F__)
    #define TILE 8
    #elif defined(__AVX2__)
    #define TILE 4
    #else
    #define TILE 2
    #endif
    """
    enum:
        TILE  # cache lines that fit in eight vector registers

cdef enum:
    LARGE = 64 * TILE  # the order above which BLAS is faster


cdef inline void add_tile(
    floating sign, Py_ssize_t n, const floating* left, const floating* right, Py_ssize_t ld,
    floating* restrict tile, Py_ssize_t ld_tile,
) noexcept nogil:
    """tile += sign * left' right, for n rows: TILE columns of `left`, and a line of `right`."""
    cdef floating sums[TILE][16]
    cdef Py_ssize_t r, i, f, lanes = LINE // sizeof(floating)
    for i in range(TILE):
        for f in range(lanes):
            sums[i][f] = 0
    for r in range(n):
        for f in range(lanes):
            for i in range(TILE):
                sums[i][f] += left[r * ld + i] * right[r * ld + f]
    for i in range(TILE):
        for f in range(lanes):
            tile[i * ld_tile + f] += sign * sums[i][f]


cdef inline void add_gram(
    int m, Py_ssize_t n, const floating* rows, Py_ssize_t ld, floating* gram
) noexcept nogil:
    """Add rows' rows to the upper triangle of the m x m `gram`, and junk to some other cells.

    Both have rows `ld` apart, a multiple of 16, and `gram` has room for that many rows.
    """
    cdef Py_ssize_t i = 0, j, lanes = LINE // sizeof(floating)
    if m > LARGE:
        syrk(False, m, n, rows, ld, <floating> 1, gram, ld)
        return
    while i < m:
        j = i - i % lanes
        while j < m:
            add_tile(<floating> 1, n, rows + i, rows + j, ld, gram + i * ld + j, ld)
            j += lanes
        i += TILE
