# Lists that grow over several rounds of a search. Each stays best first, and within the caps.

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t

from alsrec._kernels._groups cimport count_item, forget_item, is_in_any
from alsrec._kernels._heap cimport is_worse
from alsrec._kernels._job cimport Job, heap_size


cdef inline uint8_t* flags_of(const Job* job, Py_ssize_t query) noexcept nogil:
    return job.flags + (query - job.first) * job.flag_bytes


cdef inline bint is_shut_out(const Job* job, Py_ssize_t query, Py_ssize_t item) noexcept nogil:
    """Whether the query's draft has the item already, or no room in one of its groups."""
    if not job.draft_starts or not job.draft_lengths[query]:
        return False
    cdef const uint8_t* flags = flags_of(job, query)
    if flags[job.groups.n_groups + (item >> 3)] & (1 << (item & 7)):
        return True
    return is_in_any(&job.groups, <int32_t> item, flags)


cdef inline void take_note(const Job* job, Py_ssize_t query, Py_ssize_t item) noexcept nogil:
    cdef uint8_t* flags = flags_of(job, query)
    flags[job.groups.n_groups + (item >> 3)] |= 1 << (item & 7)
    count_item(&job.groups, item, job.counts, flags)


cdef inline void extend_draft(
    const Job* job, Py_ssize_t query, const floating* heap, Py_ssize_t n_offered
) noexcept nogil:
    """Take what fits of the first items of the query's sorted heap, and update the flags."""
    cdef const Py_ssize_t* offered = job.best_items + job.best_starts[query]
    cdef Py_ssize_t* items = job.draft_items + job.draft_starts[query]
    cdef floating* scores = <floating*> job.draft_scores + job.draft_starts[query]
    cdef int64_t* length = job.draft_lengths + query
    cdef Py_ssize_t i, place
    for i in range(length[0]):
        take_note(job, query, items[i])
    for i in range(n_offered):
        if offered[i] < 0 or length[0] >= heap_size(job, query):
            break
        if is_shut_out(job, query, offered[i]):
            continue
        take_note(job, query, offered[i])
        place = length[0]
        while place and is_worse(scores[place - 1], items[place - 1], heap[i], offered[i]):
            items[place], scores[place] = items[place - 1], scores[place - 1]
            place -= 1
        items[place], scores[place] = offered[i], heap[i]
        length[0] += 1
    for i in range(length[0]):
        forget_item(&job.groups, items[i], job.counts)
