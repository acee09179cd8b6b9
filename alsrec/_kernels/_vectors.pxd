# Loops over one vector, written so that the C compiler vectorises them.

from cython cimport floating

cdef extern from *:
    """
    #ifdef __GNUC__
    #define prefetch(address) __builtin_prefetch(address)
    #define prefetch_far(address) __builtin_prefetch(address, 0, 2)
    #else
    #define prefetch(address) ((void) 0)
    #define prefetch_far(address) ((void) 0)
    #endif
    #if defined(__clang__) && defined(__GNUC__)
    #define keep_loop_in_order() __asm__ volatile("")
    #else
    #define keep_loop_in_order() ((void) 0)
    #endif
    #if defined(__AVX512F__)
    #define REGISTER 64
    #elif defined(__AVX2__)
    #define REGISTER 32
    #else
    #define REGISTER 16
    #endif
    """
    enum:
        REGISTER  # bytes in a vector register
    void prefetch(const void* address) noexcept nogil
    void prefetch_far(const void* address) noexcept nogil  # Not into the smallest cache.
    void keep_loop_in_order() noexcept nogil  # Clang does not vectorise a loop that calls this.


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
