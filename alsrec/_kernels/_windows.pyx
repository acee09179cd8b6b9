"""Products with the matrix A, which is never stored. Its row b weighs the items before basket b:

    q_b = (A V)_b = norm[b] * sum over s = 1..depth[b] of decay[s - 1] * (V's rows in basket b - s)

Rows of V and Y are padded to whole cache lines. A pass over all baskets takes them a tile at a
time: it sums each basket's rows once, and then runs the windows over those sums in the cache.
"""

import numpy as np

from alsrec._kernels.dense import aligned

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from alsrec._kernels._vectors cimport axpy, dot, prefetch

cpdef enum:
    TILE = 128  # baskets

cdef enum:
    LINE = 64  # bytes
    STRIP = 4 * LINE  # bytes of a sum that stay in registers
    AHEAD = 8  # events between a prefetch and its use


cdef struct Windows:
    const int64_t* starts
    const int32_t* items
    const uint8_t* depth
    const float* decay
    const float* norm
    Py_ssize_t n_steps
    Py_ssize_t n_events


cdef Windows as_windows(baskets):
    cdef const int64_t[::1] starts = baskets.starts
    cdef const int32_t[::1] items = baskets.items
    cdef const uint8_t[::1] depth = baskets.depth
    cdef const float[::1] decay = baskets.decay
    cdef const float[::1] norm = baskets.norm
    return Windows(
        &starts[0], &items[0], &depth[0], &decay[0], &norm[0], decay.shape[0], items.shape[0]
    )


cdef inline const floating* row_of(
    const Windows* w, Py_ssize_t e, const floating* rows, Py_ssize_t width, Py_ssize_t n
) noexcept nogil:
    """The row of event e's item. It prefetches n columns of a later one."""
    cdef Py_ssize_t line
    if e + AHEAD < w.n_events:
        for line in range(n * sizeof(floating) // LINE):
            prefetch(<const char*> (rows + w.items[e + AHEAD] * width) + line * LINE)
    return rows + w.items[e] * width


cdef inline void combine(
    const floating* rows, Py_ssize_t stride, const float* weights, Py_ssize_t count,
    floating scale, Py_ssize_t n, floating* total,
) noexcept nogil:
    """total = scale * (the sum of weights[i] * the n numbers at rows + i * stride)"""
    cdef floating sums[LINE]  # STRIP bytes of float32.
    cdef Py_ssize_t f, start = 0, strip = STRIP // sizeof(floating), line = strip // 4
    while start + strip <= n:
        sum_strip(rows + start, stride, weights, count, strip, sums)
        for f in range(strip):
            total[start + f] = scale * sums[f]
        start += strip
    while start < n:
        sum_strip(rows + start, stride, weights, count, line, sums)
        for f in range(line):
            total[start + f] = scale * sums[f]
        start += line


cdef inline void sum_strip(
    const floating* rows, Py_ssize_t stride, const float* weights, Py_ssize_t count,
    Py_ssize_t n, floating* sums,
) noexcept nogil:
    cdef Py_ssize_t i, f
    for f in range(n):
        sums[f] = 0
    for i in range(count):
        for f in range(n):
            sums[f] += weights[i] * rows[i * stride + f]


cdef void tile_queries(
    const Windows* w, Py_ssize_t first, Py_ssize_t last, const floating* inputs,
    Py_ssize_t width, Py_ssize_t n, floating* sums, floating* found,
) noexcept nogil:
    """Fill `found` with n columns of q_b, for the baskets from `first` to `last`."""
    cdef Py_ssize_t b, e, earliest = first - w.depth[first]
    memset(sums, 0, (last - earliest) * n * sizeof(floating))
    for b in range(earliest, last - 1):
        for e in range(w.starts[b], w.starts[b + 1]):
            axpy(1, row_of(w, e, inputs, width, n), sums + (b - earliest) * n, n)
    for b in range(first, last):
        combine(
            sums + (b - 1 - earliest) * n, -n, w.decay, w.depth[b], w.norm[b], n,
            found + (b - first) * n,
        )


cdef scratch_for(const Windows* w, Py_ssize_t n, int n_threads, const floating[:, ::1] like):
    """For each thread, room for a tile's queries and then for its baskets' sums."""
    return aligned(n_threads, (2 * TILE + w.n_steps) * n, np.asarray(like).dtype)


def queries(
    baskets, const int32_t[::1] wanted, const floating[:, ::1] inputs, floating[:, ::1] found,
    int n_threads,
):
    """Fill `found` with q_b for each of the `wanted` baskets."""
    cdef Windows w = as_windows(baskets)
    cdef Py_ssize_t i, width = inputs.shape[1]
    dtype = np.asarray(found).dtype
    cdef floating[:, ::1] sums = aligned(n_threads, (w.n_steps + 1) * width, dtype)
    for i in prange(wanted.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        tile_queries(
            &w, wanted[i], wanted[i] + 1, &inputs[0, 0], width, width, &sums[threadid(), 0],
            &found[i, 0],
        )


def scores(
    baskets, Py_ssize_t first, Py_ssize_t last, const floating[:, ::1] inputs,
    const floating[:, ::1] outputs, floating[::1] found, int n_threads,
):
    """Fill in q_b . y_i for each event of the baskets from `first` to `last`."""
    cdef Windows w = as_windows(baskets)
    cdef Py_ssize_t tile, start, stop, b, e, width = inputs.shape[1]
    cdef floating[:, ::1] scratch = scratch_for(&w, width, n_threads, inputs)
    cdef floating* vectors
    cdef const floating* output
    for tile in prange(
        (last - first + TILE - 1) // TILE, nogil=True, schedule="guided", num_threads=n_threads
    ):
        start, vectors = first + tile * TILE, &scratch[threadid(), 0]
        stop = min(start + TILE, last)
        tile_queries(&w, start, stop, &inputs[0, 0], width, width, vectors + TILE * width, vectors)
        for b in range(start, stop):
            for e in range(w.starts[b], w.starts[b + 1]):
                output = row_of(&w, e, &outputs[0, 0], width, width)
                found[e] = dot(vectors + (b - start) * width, output, width)


cdef void spread_tile(
    const Windows* w, Py_ssize_t first, Py_ssize_t last, const floating* inputs,
    const floating* outputs, const floating* diagonal, const floating* pulls, floating* totals,
    Py_ssize_t width, Py_ssize_t n, floating* vectors,
) noexcept nogil:
    cdef Py_ssize_t b, e, f, nearest, count
    cdef floating* vector
    tile_queries(w, first, last, inputs, width, n, vectors + TILE * n, vectors)
    for b in range(first, last):
        vector = vectors + (b - first) * n
        for f in range(n):
            vector[f] *= w.norm[b] * diagonal[f]
        if pulls:
            for e in range(w.starts[b], w.starts[b + 1]):
                axpy(w.norm[b] * pulls[e], row_of(w, e, outputs, width, n), vector, n)
    vector = vectors + TILE * n
    for b in range(first - w.depth[first], last - 1):
        # The tile's baskets that have b in their windows.
        nearest, count = max(b + 1, first), 0
        while nearest + count < last and w.depth[nearest + count] >= nearest + count - b:
            count += 1
        combine(vectors + (nearest - first) * n, n, w.decay + nearest - b - 1, count, 1, n, vector)
        for e in range(w.starts[b], w.starts[b + 1]):
            axpy(1, vector, <floating*> row_of(w, e, totals, width, n), n)


def spread(
    baskets, Py_ssize_t first, Py_ssize_t last, const floating[:, ::1] inputs,
    const floating[:, ::1] outputs, const floating[::1] diagonal, const floating[::1] pulls,
    floating[:, ::1] totals, int n_threads,
):
    """Add A' G to `totals`, where G_b = diagonal * q_b + the sum of pulls[e] y_i over b's events.

    Threads share out strips of the columns, so no two add to one place and no sum changes order.
    """
    cdef Windows w = as_windows(baskets)
    cdef Py_ssize_t part, tile, start, width = inputs.shape[1], size = STRIP // sizeof(floating)
    cdef floating[:, ::1] scratch = scratch_for(&w, size, n_threads, inputs)
    cdef const floating* of_events = NULL if pulls is None else &pulls[0]
    for part in prange((width + size - 1) // size, nogil=True, num_threads=n_threads):
        start = part * size
        for tile in range((last - first + TILE - 1) // TILE):
            spread_tile(
                &w, first + tile * TILE, min(first + (tile + 1) * TILE, last), &inputs[0, start],
                &outputs[0, start], &diagonal[start], of_events, &totals[0, start], width,
                min(size, width - start), &scratch[threadid(), 0],
            )
