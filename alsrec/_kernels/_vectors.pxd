# Loops over one vector, written so that the C compiler vectorises them.

from cython cimport floating

cdef extern from *:
    """
    #ifdef __GNUC__
    #define prefetch(address) __builtin_prefetch(address)
    #else
    #define prefetch(address) ((void) 0)
    #endif
    """
    void prefetch(const void* address) noexcept nogil


cdef inline floating dot(const floating* a, const floating* b, Py_ssize_t n) noexcept nogil:
    cdef floating total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef inline void axpy(floating scale, const floating* a, floating* b, Py_ssize_t n) noexcept nogil:
    """b += scale * a"""
    cdef Py_ssize_t i
    for i in range(n):
        b[i] += scale * a[i]
