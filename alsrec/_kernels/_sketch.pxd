# Upper bounds on a query's products with the items of a `sketch.Sketch`, in 16-bit integers.
#
# The query is x = step * (codes + at most 1/2). A vector instruction gives the upper half of a
# product of two words, so each term is floor(query's code * item's code / 256).

from cython cimport floating
from libc.math cimport fabs, rint
from libc.stdint cimport int8_t, int16_t

from alsrec._kernels._vectors cimport prefetch

cdef enum:
    LANES = 64  # Items whose codes lie side by side, so that their sums share vectors.
    WORDS = 32  # Of 16 bits, which hold those.
    RUN = 64  # Terms that are summed in 16 bits.


cdef inline float quantise(const floating* x, Py_ssize_t k, int16_t* codes) noexcept nogil:
    """Fill `codes` and return the step: the finest at which no code and no run's sum overflows."""
    cdef double total = 0, step = 1e-30
    cdef Py_ssize_t f
    for f in range(k):
        total = fabs(x[f]) + (total if f % RUN else 0)
        step = max(step, total / 65000, fabs(x[f]) / 32000)
    for f in range(k):
        codes[f] = <int16_t> rint(x[f] / step)
    return <float> step


cdef inline void bound_panel(
    const int16_t* query, float step, float norm, Py_ssize_t k, const int8_t* codes,
    const float* terms, floating* bounds,
) noexcept nogil:
    """Fill the LANES `bounds` of one panel. A word holds the codes of two items."""
    cdef const int16_t* words = <const int16_t*> codes
    cdef int16_t upper[WORDS]
    cdef int16_t lower[WORDS]
    cdef int totals[LANES]
    cdef float unit = 256 * step
    cdef int16_t one = 1, code
    cdef int odd = (<int8_t*> &one)[0]  # Whether the upper byte is the second in memory.
    cdef Py_ssize_t run, i, f
    for i in range(LANES):
        totals[i] = <int> (k + k // 4 + 1)  # A term lost under 1 to the floor, 1/4 to rounding.
    for run in range((k + RUN - 1) // RUN):
        for i in range(WORDS):
            upper[i] = lower[i] = 0
        for f in range(run * RUN, min(run * RUN + RUN, k)):
            prefetch(words + 64 * WORDS)
            code = query[f]
            for i in range(WORDS):
                upper[i] += <int16_t> (code * <int16_t> (words[i] & -256) >> 16)
                lower[i] += <int16_t> (code * <int16_t> (words[i] * 256) >> 16)
            words += WORDS
        for i in range(WORDS):
            totals[2 * i + odd] += upper[i]
            totals[2 * i + 1 - odd] += lower[i]
    for i in range(LANES):
        bounds[i] = terms[i] * (unit * <float> totals[i]) + terms[LANES + i] * norm
