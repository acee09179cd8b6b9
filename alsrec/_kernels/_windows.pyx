"""Products with the matrix A, which is never stored. Its row b weighs the items before basket b:

    q_b = (A V)_b = norm[b] * sum over s = 1..depth[b] of decay[s - 1] * (V's rows in basket b - s)

Rows of V and Y are padded to whole cache lines.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from alsrec._kernels._vectors cimport axpy, dot, prefetch

cdef enum:
    LINE = 64  # bytes
    AHEAD = 4  # events between a prefetch and its use


cdef struct Windows:
    const int64_t* starts
    const int32_t* items
    const uint8_t* depth
    const double* decay
    const float* norm
    Py_ssize_t n_events


cdef Windows as_windows(baskets):
    cdef const int64_t[::1] starts = baskets.starts
    cdef const int32_t[::1] items = baskets.items
    cdef const uint8_t[::1] depth = baskets.depth
    cdef const double[::1] decay = baskets.decay
    cdef const float[::1] norm = baskets.norm
    return Windows(&starts[0], &items[0], &depth[0], &decay[0], &norm[0], items.shape[0])


cdef inline void gather(
    const Windows* w, Py_ssize_t b, const floating* rows, Py_ssize_t width, Py_ssize_t n,
    floating* query,
) noexcept nogil:
    """The first n columns of q_b."""
    cdef Py_ssize_t step, e
    cdef floating weight
    memset(query, 0, n * sizeof(floating))
    for step in range(w.depth[b]):
        weight = w.norm[b] * w.decay[step]
        for e in range(w.starts[b - step - 1], w.starts[b - step]):
            axpy(weight, rows + w.items[e] * width, query, n)


cdef inline void fetch(
    const Windows* w, Py_ssize_t e, const floating* rows, Py_ssize_t width, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t line
    if e + AHEAD < w.n_events:
        for line in range(n * sizeof(floating) // LINE):
            prefetch(<const char*> (rows + w.items[e + AHEAD] * width) + line * LINE)


def queries(
    baskets, const int32_t[::1] wanted, const floating[:, ::1] inputs, floating[:, ::1] found,
    int n_threads,
):
    """Fill `found` with q_b for each of the `wanted` baskets."""
    cdef Windows w = as_windows(baskets)
    cdef Py_ssize_t i, width = inputs.shape[1]
    for i in prange(wanted.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        gather(&w, wanted[i], &inputs[0, 0], width, width, &found[i, 0])


def scores(
    baskets, Py_ssize_t first, Py_ssize_t last, const floating[:, ::1] inputs,
    const floating[:, ::1] outputs, floating[::1] found, int n_threads,
):
    """Fill in q_b . y_i for each event of the baskets from `first` to `last`."""
    cdef Windows w = as_windows(baskets)
    cdef Py_ssize_t b, e, width = inputs.shape[1]
    cdef floating[:, ::1] scratch = np.empty((n_threads, width + LINE), np.asarray(found).dtype)
    cdef floating* query
    for b in prange(first, last, nogil=True, schedule="guided", num_threads=n_threads):
        query = &scratch[threadid(), 0]
        gather(&w, b, &inputs[0, 0], width, width, query)
        for e in range(w.starts[b], w.starts[b + 1]):
            fetch(&w, e, &inputs[0, 0], width, width)
            fetch(&w, e, &outputs[0, 0], width, width)
            found[e] = dot(query, &outputs[w.items[e], 0], width)


cdef void spread_columns(
    const Windows* w, Py_ssize_t first, Py_ssize_t last, const floating* inputs,
    const floating* outputs, const floating* diagonal, const floating* pulls, floating* totals,
    Py_ssize_t width, Py_ssize_t n, floating* vector,
) noexcept nogil:
    cdef Py_ssize_t b, e, f, step
    cdef floating weight
    for b in range(first, last):
        gather(w, b, inputs, width, n, vector)
        for f in range(n):
            vector[f] *= diagonal[f]
        for e in range(w.starts[b], w.starts[b + 1]):
            fetch(w, e, inputs, width, n)
            fetch(w, e, totals, width, n)
            if pulls:
                fetch(w, e, outputs, width, n)
                axpy(pulls[e], outputs + w.items[e] * width, vector, n)
        for step in range(w.depth[b]):
            weight = w.norm[b] * w.decay[step]
            for e in range(w.starts[b - step - 1], w.starts[b - step]):
                axpy(weight, vector, totals + w.items[e] * width, n)


def spread(
    baskets, Py_ssize_t first, Py_ssize_t last, const floating[:, ::1] inputs,
    const floating[:, ::1] outputs, const floating[::1] diagonal, const floating[::1] pulls,
    floating[:, ::1] totals, int n_threads,
):
    """Add A' G to `totals`, where G_b = diagonal * q_b + the sum of pulls[e] y_i over b's events.

    Threads share out the columns, so that no two add to one place and no sum changes its order.
    """
    cdef Windows w = as_windows(baskets)
    cdef Py_ssize_t part, start, width = inputs.shape[1], lanes = LINE // sizeof(floating)
    cdef Py_ssize_t size = (width // lanes + n_threads - 1) // n_threads * lanes
    cdef floating[:, ::1] scratch = np.empty((n_threads, size + LINE), np.asarray(totals).dtype)
    cdef const floating* of_events = NULL if pulls is None else &pulls[0]
    for part in prange((width + size - 1) // size, nogil=True, num_threads=n_threads):
        start = part * size
        spread_columns(
            &w, first, last, &inputs[0, start], &outputs[0, start], &diagonal[start], of_events,
            &totals[0, start], width, min(size, width - start), &scratch[part, 0],
        )
