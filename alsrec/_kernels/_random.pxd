# Random numbers by SplitMix64, whose whole state is a counter.

from libc.stdint cimport int32_t, uint64_t


cdef inline int32_t below(uint64_t* state, Py_ssize_t n) noexcept nogil:
    """A random number from 0 to n - 1."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return <int32_t> (((z >> 32) * <uint64_t> n) >> 32)
