# A pass over the entries of some rows, which is where an iterative solver spends its time.
#
# Each stage of a short row's solve waits for the one before. So rows come in bundles, and a stage
# is done for the whole bundle before the next begins: the processor then overlaps them.

from cython cimport floating
from libc.stdint cimport int32_t

from ._row cimport (
    BIAS, GROUP, LINE, RESIDUAL, SCORES, TARGETS, Row, chunk_size, in_groups
)
from ._vectors cimport REGISTER, keep_loop_in_order, prefetch_far

cdef enum:
    CACHED = 400_000  # bytes of factors that stay in a core's cache between two passes
    SLAB = 8  # registers

# Some entries of a row, and the same number further on, whose factors are fetched meanwhile.
cdef struct Span:
    const int32_t* columns
    const int32_t* later  # or NULL
    Py_ssize_t n
    Py_ssize_t width, stride  # of the rows that the columns point to

cdef enum Job:
    MULTIPLY
    ADD
    ADD_SQUARES


cdef inline Span span(
    const Row* row, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t ahead
) noexcept nogil:
    cdef Span entries = Span(row.columns + start, NULL, stop - start, row.width, row.width)
    if 0 < ahead <= row.n_ahead - stop:
        entries.later = entries.columns + ahead
    return entries


cdef inline const floating* factors_at(
    Span entries, Py_ssize_t j, const floating* fixed, Py_ssize_t size
) noexcept nogil:
    cdef size_t line
    keep_loop_in_order()  # Else a span's rounding would depend on whether others follow it.
    if entries.later:
        for line in range((size * sizeof(floating) + LINE - 1) // LINE):
            prefetch_far(<const char*> (fixed + entries.later[j] * entries.stride) + line * LINE)
    return fixed + entries.columns[j] * entries.stride


cdef inline void multiply_slab(
    Span entries, const floating* fixed, const floating* restrict v, floating* restrict partial,
    bint is_first, Py_ssize_t size,
) noexcept nogil:
    """For each entry, fill or add to a register of partial sums of `size` products with v."""
    cdef Py_ssize_t j, f, part, lanes = REGISTER // sizeof(floating)
    cdef const floating* y
    cdef floating total
    for j in range(entries.n):
        y = factors_at(entries, j, fixed, size)
        for f in range(lanes):
            total = 0 if is_first else partial[j * lanes + f]
            for part in range(size // lanes):
                total += y[part * lanes + f] * v[part * lanes + f]
            partial[j * lanes + f] = total


cdef inline void add_slab(
    Span entries, const floating* fixed, const floating* restrict weights, floating* restrict out,
    bint squares, Py_ssize_t size,
) noexcept nogil:
    """Add `size` factors of each entry, or their squares, times its weight, to `out`."""
    cdef floating sums[SLAB * 16]
    cdef const floating* y
    cdef Py_ssize_t j, f
    for f in range(size):
        sums[f] = out[f]
    for j in range(entries.n):
        y = factors_at(entries, j, fixed, size)
        for f in range(size):
            sums[f] += weights[j] * (y[f] * y[f] if squares else y[f])
    for f in range(size):
        out[f] = sums[f]


cdef inline void one_slab(
    Span entries, const floating* fixed, const floating* given, floating* out, Job job,
    Py_ssize_t first, Py_ssize_t size,
) noexcept nogil:
    if job != MULTIPLY:
        add_slab(entries, fixed + first, given, out + first, job == ADD_SQUARES, size)
    elif first:
        multiply_slab(entries, fixed + first, given + first, out, False, size)
    else:
        multiply_slab(entries, fixed, given, out, True, size)


cdef inline void each_slab(
    Span entries, const floating* fixed, const floating* given, floating* out, Job job
) noexcept nogil:
    """Cut the factors into slabs of constant sizes, which the compiler keeps in registers."""
    cdef Py_ssize_t first = 0, width = entries.width, lanes = REGISTER // sizeof(floating)
    while first + SLAB * lanes <= width:
        one_slab(entries, fixed, given, out, job, first, SLAB * lanes)
        first += SLAB * lanes
    if width & 4 * lanes:
        one_slab(entries, fixed, given, out, job, first, 4 * lanes)
        first += 4 * lanes
    if width & 2 * lanes:
        one_slab(entries, fixed, given, out, job, first, 2 * lanes)
        first += 2 * lanes
    if width & lanes:
        one_slab(entries, fixed, given, out, job, first, lanes)


cdef inline const floating* add_pairs(
    const floating* restrict numbers, floating* restrict sums, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        sums[i] = numbers[2 * i] + numbers[2 * i + 1]
    return sums


cdef inline void add_up(
    const floating* partial, floating bias, floating* restrict out
) noexcept nogil:
    """The totals of GROUP registers. Taken together, they need far fewer shuffles."""
    cdef floating halves[GROUP * 8]
    cdef floating quarters[GROUP * 4]
    cdef floating eighths[GROUP * 2]
    cdef Py_ssize_t i, lanes = REGISTER // sizeof(floating)
    if lanes >= 16:
        partial = add_pairs(partial, halves, 8 * GROUP)
    if lanes >= 8:
        partial = add_pairs(partial, quarters, 4 * GROUP)
    if lanes >= 4:
        partial = add_pairs(partial, eighths, 2 * GROUP)
    for i in range(GROUP):
        out[i] = partial[2 * i] + partial[2 * i + 1] + bias


cdef inline void score_entries(
    const Row* row, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t ahead, const floating* v,
    floating* partial,
) noexcept nogil:
    """Past the last entry, the scores are whatever `partial` held, and their weights are zero."""
    cdef Span group
    while start < stop:
        group = span(row, start, min(start + GROUP, stop), ahead)
        each_slab(group, <const floating*> row.fixed, v, partial, MULTIPLY)
        add_up(partial, v[BIAS], <floating*> row.scores + start)
        start += GROUP


cdef inline void add_entries(
    const Row* row, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t ahead, floating* out,
    floating* restrict weights,
) noexcept nogil:
    cdef const floating* w = <floating*> row.w + start
    cdef const floating* c = <floating*> row.c + start
    cdef const floating* p = <floating*> row.p + start
    cdef const floating* scores = <floating*> row.scores + start
    cdef Py_ssize_t j, n = in_groups(stop - start)
    cdef floating total = 0
    if row.kind == TARGETS:
        for j in range(n):
            weights[j] = c[j] * p[j]
    elif row.kind == RESIDUAL:
        for j in range(n):
            weights[j] = w[j] * scores[j] - c[j] * p[j]
    else:
        for j in range(n):
            weights[j] = w[j] * scores[j]
    each_slab(span(row, start, stop, ahead), <const floating*> row.fixed, weights, out, ADD)
    if row.first:
        for j in range(n):
            total += weights[j]
        out[BIAS] += total


cdef inline void pass_over_entries(Row** rows, int n_rows, floating* room) noexcept nogil:
    """Do each row's `kind` of pass, from its `v` to its `out`. Only a lone row may be long."""
    cdef Py_ssize_t start = 0, chunk = chunk_size(rows[0].width, room[0])
    cdef bint is_cold = rows[0].kind >= RESIDUAL  # The first pass fetches the next rows' entries.
    cdef bint is_long = rows[0].n * rows[0].width * sizeof(floating) > CACHED
    cdef Row* row
    cdef int r
    while True:
        for r in range(n_rows):
            row = rows[r]
            if row.kind != TARGETS:
                score_entries(
                    row, start, min(start + chunk, row.n), chunk * (is_long and row.kind == SCORES),
                    <const floating*> row.v, room,
                )
        for r in range(n_rows):
            row = rows[r]
            if row.kind != SCORES:
                add_entries(
                    row, start, min(start + chunk, row.n), chunk * (is_cold or is_long),
                    <floating*> row.out, room + GROUP * 16,
                )
        start += chunk
        if start >= rows[0].n:
            return
