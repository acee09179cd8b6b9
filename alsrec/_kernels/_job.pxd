# One call of the search in _top.pyx.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from alsrec._kernels._groups cimport Groups
from alsrec._kernels._product cimport Product


cdef struct Job:
    # The void pointers are to the floating type of the call. Those marked ? may be NULL.
    Py_ssize_t k
    const void* queries
    const double* query_norms
    const char* factors
    Py_ssize_t factor_stride  # In bytes.
    const int8_t* sketch  # ? Panels x k x PANEL, in the order of `order`.
    const float* sketch_terms  # Panels x 2 x PANEL: each item's unit and the length of its error.
    const int16_t* query_codes  # With a sketch, from `quantise`.
    const float* query_steps
    const void* scale  # ?
    const void* bias  # ?
    const int32_t* order
    Py_ssize_t n_ordered
    const double* max_norm
    const double* max_bias
    const double* norms  # Of each item.
    Product sparse
    Py_ssize_t first_query  # The row of the sparse part that belongs to query 0.
    Py_ssize_t mark_bytes  # For each query: a bit for each item, or 0 with no sparse part.
    const int32_t* allowed  # ?
    Py_ssize_t n_allowed
    const int32_t* banned
    Py_ssize_t n_banned
    const int64_t* excluded_starts  # ?
    const int32_t* excluded
    const int64_t* candidate_starts  # ?
    const int32_t* candidates
    Groups groups
    const int64_t* best_starts  # Each query's heap has room for at least one item.
    Py_ssize_t* best_items
    void* best_scores
    const int64_t* draft_starts  # ? A draft may grow to the size of its heap.
    int64_t* draft_lengths
    Py_ssize_t* draft_items
    void* draft_scores
    Py_ssize_t flag_bytes  # For each draft: a byte for each full group, a bit for each item in it.
    Py_ssize_t n_kept  # For each query: its products with whole tiles, or 0 if none are kept.

    # The rest is one thread's own. Arrays by query have a row for each of its block, from `first`.
    Py_ssize_t first
    void* tile
    void* sums  # ? Zeros, for the sparse part.
    int32_t* touched
    uint8_t* marks  # By query.
    int32_t* counts  # Zeros, for the groups.
    uint8_t* flags  # By query.
    void* kept  # By query: products, then sparse scores.
    int32_t* kept_items  # By query: whether each tile is kept, then a count and the sparse items.


cdef inline Py_ssize_t heap_size(const Job* job, Py_ssize_t query) noexcept nogil:
    return job.best_starts[query + 1] - job.best_starts[query]
