# The best items so far, as a heap with the worst at the root.

from cython cimport floating
from libc.stdint cimport int32_t

ctypedef fused index:
    int32_t
    Py_ssize_t


cdef inline bint is_worse(
    floating score, Py_ssize_t item, floating other_score, Py_ssize_t other_item
) noexcept nogil:
    """Of two equal scores the higher index is worse. Unsigned, an empty place's -1 is highest."""
    return score < other_score or (score == other_score and <size_t> item > <size_t> other_item)


cdef inline void replace_root(
    floating* scores, index* items, Py_ssize_t size, floating score, Py_ssize_t item
) noexcept nogil:
    improve(scores, items, size, 0, score, item)


cdef inline void improve(
    floating* scores, index* items, Py_ssize_t size, Py_ssize_t place, floating score,
    Py_ssize_t item,
) noexcept nogil:
    """Replace the item at `place` with a better one."""
    cdef Py_ssize_t child = 2 * place + 1
    while child < size:
        if child + 1 < size:
            child += is_worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if not is_worse(scores[child], items[child], score, item):
            break
        scores[place], items[place] = scores[child], items[child]
        place, child = child, 2 * child + 1
    scores[place], items[place] = score, item


cdef inline void sort_heap(floating* scores, index* items, Py_ssize_t size) noexcept nogil:
    cdef floating worst_score
    cdef Py_ssize_t worst_item, last
    for last in range(size - 1, 0, -1):
        worst_score, worst_item = scores[0], items[0]
        replace_root(scores, items, last, scores[last], items[last])
        scores[last], items[last] = worst_score, worst_item
