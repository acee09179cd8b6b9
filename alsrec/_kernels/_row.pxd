# The problem that every ALS variant solves for each row. With y_j the fixed side's factors at the
# row's n entries, find the x that minimises
#
#     sum_j [c_j (p_j - x.y_j)^2 - (c_j - w_j) (x.y_j)^2] + x' diag(d) x - 2 h.x,
#
# which is to solve A x = b, or written out,
#
#     (diag(d) + sum_j w_j y_j y_j') x = sum_j c_j p_j y_j + h.
#
# A row's bias is one more unknown, x[-1], and every y_j counts as having y_j[-1] = 1. So each
# vector here starts one cache line before its pointer, and runs on in zeros to the end of a line.

from cython cimport floating
from libc.stdint cimport int32_t

from ._vectors cimport prefetch

cdef enum:
    LINE = 64  # bytes
    BIAS = -1  # its index in a vector
    AHEAD = 12  # entries between a prefetch and its use
    GROUP = 16  # entries whose numbers are worked on together
    CHUNK = 128  # the most entries in one stage of a pass
    ROOM = 16 * GROUP + CHUNK  # numbers of scratch for a pass

# What a pass over the entries adds to `out`. All but the last also leave each v.y_j in `scores`.
cdef enum Pass:
    SCORES  # nothing
    PRODUCT  # sum_j w_j (v.y_j) y_j
    RESIDUAL  # the same, less the TARGETS
    TARGETS  # sum_j c_j p_j y_j

cdef struct Row:
    Py_ssize_t number
    Py_ssize_t n  # entries
    Py_ssize_t n_ahead  # entries from this row's first to the matrix's last: how far to prefetch
    const int32_t* columns
    const void* fixed  # the other side's factors, `width` apart
    const void* gram  # k x k, or NULL: A also has `gram_weight` times this
    double gram_weight
    int first  # the first unknown: BIAS with a bias, else 0
    int k
    int n_threads  # that may share this one row
    int width  # k, padded to whole cache lines
    # Cython has no fused structs, so functions cast these to their own float type.
    void* c  # one per entry
    void* p
    void* w
    void* background  # c - w, kept apart because the difference rounds away where c is huge
    void* scores
    void* x  # vectors
    void* d
    void* h
    void* mean  # of the prior
    void* diagonal  # of A, or an estimate of it
    void* gradient  # A x - b
    void* direction
    void* product
    void* room
    void* matrices  # room for the direct solver
    # The next pass.
    Pass kind
    const void* v
    void* out
    # How far the solve has come. An error is a squared size of the gradient.
    double loss, constant, error, first_error, least_error
    bint is_solved


cdef inline void prefetch_row(
    const floating* matrix, Py_ssize_t i, Py_ssize_t width
) noexcept nogil:
    """Fetch the start of a row. The processor follows on by itself."""
    cdef size_t line
    for line in range(min((width * sizeof(floating) + LINE - 1) // LINE, 8)):
        prefetch(<const char*> (matrix + i * width) + line * LINE)


cdef inline Py_ssize_t in_groups(Py_ssize_t n) noexcept nogil:
    """n, rounded up to whole groups."""
    return (n + GROUP - 1) & -GROUP


cdef inline Py_ssize_t lanes(floating _type) noexcept nogil:
    """The numbers in a cache line."""
    return LINE // sizeof(floating)


cdef inline Py_ssize_t lead(const Row* row, floating _type) noexcept nogil:
    """How far before its pointer a loop over a vector starts."""
    return lanes(_type) if row.first else 0


cdef inline Py_ssize_t vector_size(const Row* row, floating _type) noexcept nogil:
    """The numbers in a vector, from its `lead` on. Whole lines need no scalar remainder."""
    return (row.width - row.first * lanes(_type)) & -lanes(_type)


cdef inline Py_ssize_t chunk_size(Py_ssize_t width, floating _type) noexcept nogil:
    """The entries whose factors stay in the cache from one stage of a pass to the next."""
    cdef Py_ssize_t size = width * sizeof(floating)
    return CHUNK if size <= 128 else CHUNK // 2 if size <= 256 else 2 * GROUP
