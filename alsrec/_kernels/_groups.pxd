# Items in groups, of each of which a list may hold only so many.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


cdef struct Groups:
    const int64_t* starts  # Item j is in the groups from starts[j] to starts[j + 1] of `members`.
    const int32_t* members
    const int32_t* sole  # The group of an item that is in just one, and otherwise -1.
    const uint32_t* bits  # Which of the first 32 groups an item is in.
    Py_ssize_t n_groups
    Py_ssize_t most


cdef inline Groups as_groups(caps):
    """Point into a `ranking.Caps`, which the caller keeps alive. None gives NULL pointers."""
    if caps is None:
        return Groups(NULL, NULL, NULL, NULL, 0, 0)
    cdef const int64_t[::1] starts = caps.groups.of_items.indptr
    cdef const int32_t[::1] members = caps.groups.of_items.indices
    cdef const int32_t[::1] sole = caps.groups.sole
    cdef const uint32_t[::1] bits = caps.groups.bits
    cdef Groups groups = Groups(
        &starts[0], NULL, &sole[0], &bits[0], caps.groups.n_groups, caps.most
    )
    if members.shape[0]:
        groups.members = &members[0]
    return groups


cdef inline bint is_in_any(const Groups* groups, int32_t item, const uint8_t* flags) noexcept nogil:
    """Whether one of the item's groups has its flag set."""
    cdef uint8_t found = 0
    cdef Py_ssize_t i
    if groups.starts:
        for i in range(groups.starts[item], groups.starts[item + 1]):
            found |= flags[groups.members[i]]
    return found


cdef inline uint32_t as_bits(const Groups* groups, const uint8_t* flags) noexcept nogil:
    """The flags of the first 32 groups."""
    cdef uint32_t bits = 0
    cdef Py_ssize_t group
    for group in range(min(groups.n_groups, 32)):
        bits |= <uint32_t> flags[group] << group
    return bits


cdef inline void count_item(
    const Groups* groups, Py_ssize_t item, int32_t* counts, uint8_t* full
) noexcept nogil:
    """Count an item into a list, and flag the groups that it fills."""
    cdef Py_ssize_t i
    if groups.starts:
        for i in range(groups.starts[item], groups.starts[item + 1]):
            counts[groups.members[i]] += 1
            full[groups.members[i]] |= counts[groups.members[i]] >= groups.most


cdef inline void forget_item(const Groups* groups, Py_ssize_t item, int32_t* counts) noexcept nogil:
    """Set the counts of the item's groups back to zero."""
    cdef Py_ssize_t i
    if groups.starts:
        for i in range(groups.starts[item], groups.starts[item + 1]):
            counts[groups.members[i]] = 0
