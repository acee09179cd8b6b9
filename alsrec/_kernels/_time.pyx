"""What a log of events says about each pair, and the measure by which time is weighed."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport exp2f, log2, sqrtf
from libc.stdint cimport int32_t, int64_t

from alsrec._kernels._vectors cimport dot

cpdef enum:
    MOST_STEPS = 20  # Baskets that are told apart, counting back from a row's latest.


cdef int latest_times(const float* times, Py_ssize_t n, float* latest) noexcept nogil:
    """Fill `latest` with up to MOST_STEPS distinct times, falling, and count them."""
    cdef int count = 0, place, i
    cdef Py_ssize_t j
    for j in range(n):
        if count == MOST_STEPS and times[j] <= latest[count - 1]:
            continue
        place = count_later(latest, count, times[j])
        if place == count or latest[place] != times[j]:
            count = min(count + 1, MOST_STEPS)
            for i in range(count - 1, place, -1):
                latest[i] = latest[i - 1]
            latest[place] = times[j]
    return count


cdef inline int count_later(const float* times, int n, float time) noexcept nogil:
    cdef int i, count = 0
    for i in range(n):
        count += times[i] > time
    return count


cdef void summarize_row(
    const int32_t* columns, const float* times, Py_ssize_t n, float half_life,
    float* last, int32_t* steps, float* counts, float* faded,
) noexcept nogil:
    cdef float latest[MOST_STEPS]
    cdef int n_latest = latest_times(times, n, latest) if steps or faded else 0
    cdef Py_ssize_t start = 0, stop, j, pair = 0
    cdef float time
    cdef double total
    while start < n:
        stop, time = start + 1, times[start]
        while stop < n and columns[stop] == columns[start]:
            stop, time = stop + 1, max(time, times[stop])
        if last:
            last[pair] = time
        if steps:
            steps[pair] = count_later(latest, n_latest, time)
        if counts:
            counts[pair] = stop - start
        if faded:
            total = 0
            for j in range(start, stop):
                total += exp2f((times[j] - latest[0]) / half_life)
            faded[pair] = total
        start, pair = stop, pair + 1


def summarize(
    const int64_t[::1] indptr, const int32_t[::1] columns, const float[::1] times,
    const int64_t[::1] pair_indptr, float half_life,
    float[::1] last, int32_t[::1] steps, float[::1] counts, float[::1] faded, int n_threads,
):
    """Fill those of the arrays that are not None, as `timing.Pairs` describes them.

    A row's events ascend by column, and `pair_indptr` counts its distinct columns.
    """
    cdef Py_ssize_t i, first, pair
    for i in prange(indptr.shape[0] - 1, nogil=True, schedule="guided", num_threads=n_threads):
        first, pair = indptr[i], pair_indptr[i]
        if indptr[i + 1] > first:
            summarize_row(
                &columns[first], &times[first], indptr[i + 1] - first, half_life,
                NULL if last is None else &last[pair],
                NULL if steps is None else &steps[pair],
                NULL if counts is None else &counts[pair],
                NULL if faded is None else &faded[pair],
            )


def add_rows(
    const int64_t[::1] indptr, const int32_t[::1] columns, const floating[::1] weights,
    const floating[:, ::1] rows, floating[:, ::1] sums, int n_threads,
):
    """Add to `sums` the product of a sparse matrix with as many columns of `rows` as it has."""
    cdef Py_ssize_t i, j, f
    cdef const floating* row
    cdef floating* total
    for i in prange(sums.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        total = &sums[i, 0]
        for j in range(indptr[i], indptr[i + 1]):
            if weights[j] != 0:
                row = &rows[columns[j], 0]
                for f in range(sums.shape[1]):
                    total[f] += weights[j] * row[f]


def dot_rows(
    const int64_t[::1] indptr, const int32_t[::1] columns, const floating[:, ::1] vectors,
    const floating[:, ::1] rows, floating[::1] products, int n_threads,
):
    """Fill in ``vectors @ rows.T`` at the cells of a sparse matrix."""
    cdef Py_ssize_t i, j
    for i in prange(vectors.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        for j in range(indptr[i], indptr[i + 1]):
            products[j] = dot(&vectors[i, 0], &rows[columns[j], 0], vectors.shape[1])


cdef double list_gain(
    const float* scores, Py_ssize_t n, Py_ssize_t n_hits, float* slopes, float* scratch
) noexcept nogil:
    cdef Py_ssize_t hit, j
    cdef float rank, gap, root, total, slope
    cdef double gain = 0, discount, fade
    for hit in range(n_hits):
        rank, total = -0.5, 0  # The hit itself adds a half.
        for j in range(n):
            gap = scores[j] - scores[hit]
            root = 1 / sqrtf(1 + gap * gap)
            rank += <float> 0.5 * (1 + gap * root)
            scratch[j] = <float> 0.5 * root * root * root
            total += scratch[j]
        fade = 1 / (1 + (rank / 15) ** 2)
        discount = fade / log2(2 + rank)
        gain += discount
        slope = -discount * (1.442695 / ((2 + rank) * log2(2 + rank)) + 2 * rank / 225 * fade)
        for j in range(n):
            slopes[j] += slope * scratch[j]
        slopes[hit] -= slope * total
    return gain


def smooth_gains(
    const int64_t[::1] indptr, const int64_t[::1] n_hits, const float[::1] scores,
    double[::1] gains, float[::1] slopes, float[::1] scratch, int n_threads,
):
    """Fill in each list's smooth DCG, and add its derivative by each score to `slopes`.

    A list's hits come first in `scores`. A hit's rank is the sum of a sigmoid of each other score's
    lead over it, and its discount fades out around rank 15 (ApproxNDCG, Qin et al. 2010).
    """
    cdef Py_ssize_t i, first
    for i in prange(gains.shape[0], nogil=True, schedule="guided", num_threads=n_threads):
        first = indptr[i]
        gains[i] = list_gain(
            &scores[first], indptr[i + 1] - first, n_hits[i], &slopes[first], &scratch[first]
        )
