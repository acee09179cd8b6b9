# From the arrays of a whole half-step to the problem of one row, and back.

from cython cimport floating
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ._entries cimport ADD, ADD_SQUARES, Span, each_slab, span
from ._row cimport BIAS, Row, chunk_size, in_groups, lanes, lead, vector_size
from ._vectors cimport axpy

cdef enum:
    STIFF = 100_000

# What all rows share. RowProblem and Solver in rows.py describe the fields.
cdef struct Problem:
    const int64_t* indptr
    const int32_t* indices
    Py_ssize_t n_entries
    const void* confidence
    const void* targets
    double shift, scale, offset
    const void* row_scales
    const void* column_scales
    const void* fixed
    const void* fixed_bias
    const void* fixed_weight
    const void* fixed_variances
    const void* weight
    const void* gram
    const void* reg
    const void* vectors  # precision, mean, slope, eigenvalues and spread, laid out as in a Row
    const void* activity
    const void* means
    double noise
    void* factors
    void* bias
    void* variances
    double* losses
    int k, width
    bint has_mean, nonnegative


cdef inline floating weigh_entries(
    const Problem* problem, Py_ssize_t i, const Row* row, floating* restrict c,
    floating* restrict p, floating* restrict background, floating* restrict w,
) noexcept nogil:
    """Fill in c, p, the background and w for row i, to a whole group. Return the sum of w."""
    cdef Py_ssize_t j, n = row.n, start = problem.indptr[i], padded_n = in_groups(n)
    cdef const floating* confidence = <const floating*> problem.confidence
    cdef const floating* targets = <const floating*> problem.targets
    cdef floating weight = (<floating*> problem.weight)[i] if problem.weight else 0, total = 0
    cdef floating scale = problem.scale, shift = problem.shift, offset = problem.offset
    cdef floating is_entry
    if problem.row_scales:
        scale *= (<floating*> problem.row_scales)[i]
    for j in range(padded_n):
        c[j], p[j], background[j] = scale, 1 - offset, weight
    if confidence:
        for j in range(n):
            c[j] *= confidence[start + j]
    if targets:
        for j in range(n):
            p[j] = targets[start + j] - offset
    if problem.column_scales:
        for j in range(n):
            c[j] *= (<floating*> problem.column_scales)[row.columns[j]]
    if problem.fixed_bias:
        for j in range(n):
            p[j] -= (<floating*> problem.fixed_bias)[row.columns[j]]
    if problem.fixed_weight:
        for j in range(n):
            background[j] *= (<floating*> problem.fixed_weight)[row.columns[j]]
    for j in range(padded_n):
        is_entry = <int> j < <int> n
        c[j], background[j] = is_entry * (c[j] + shift), is_entry * background[j]
        w[j] = c[j] - background[j] if c[j] > background[j] else 0
        total += w[j]
    return total


cdef inline bint is_stiff(const Row* row, floating total) noexcept nogil:
    """Whether some weight is so large that a few CG steps would stay far from the solution."""
    cdef Py_ssize_t j
    cdef int found = 0
    if total >= STIFF:
        for j in range(row.n):
            found |= (<floating*> row.w)[j] >= <floating> STIFF
    return found


cdef inline void add_uncertainty(
    const Problem* problem, const Row* row, floating* restrict d, floating* restrict diagonal
) noexcept nogil:
    """Add sum_j w_j v_j, the fixed side's variances, to d, and make `diagonal` that of A."""
    cdef const floating* w = <const floating*> row.w
    cdef const floating* variances = <const floating*> problem.fixed_variances + 1
    cdef floating* sums = <floating*> row.product
    cdef Py_ssize_t j, f, k = row.k, whole = k & -lanes(w[0])
    cdef Span entries = span(row, 0, row.n, chunk_size(row.width, w[0]))
    each_slab(entries, <const floating*> row.fixed, w, diagonal, ADD_SQUARES)
    # The variances are not padded, so some may be left over after the last whole line.
    entries.stride, entries.width = k + 1, whole
    memset(sums, 0, row.width * sizeof(floating))
    each_slab(entries, variances, w, sums, ADD)
    for j in range(row.n if whole < k else 0):
        axpy(w[j], variances + row.columns[j] * (k + 1) + whole, sums + whole, k - whole)
    for f in range(row.width & -lanes(w[0])):
        d[f] += sums[f]
        diagonal[f] += sums[f]


cdef inline void set_prior(
    const Problem* problem, Row* row, floating total, floating* restrict mean,
    floating* restrict d, floating* restrict h, floating* restrict diagonal,
) noexcept nogil:
    """Fill in the row's vectors, given the sum of w."""
    cdef Py_ssize_t f, i = row.number, stride = lanes(total) + row.width
    cdef Py_ssize_t start = -lead(row, total), stop = start + vector_size(row, total)
    cdef const floating* precision = <const floating*> problem.vectors + lanes(total)
    cdef const floating* shared_mean = precision + stride
    cdef const floating* slope = precision + 2 * stride
    cdef const floating* eigenvalues = precision + 3 * stride
    cdef const floating* spread = precision + 4 * stride
    cdef floating reg = (<floating*> problem.reg)[i], constant = 0
    cdef floating weight = (<floating*> problem.weight)[i] if problem.weight else 0
    cdef floating activity = (<floating*> problem.activity)[i] if problem.activity else 0
    for f in range(start, stop):
        d[f] = reg * precision[f] + weight * eigenvalues[f]
        diagonal[f] = d[f] + total * spread[f]
    if problem.has_mean:  # Otherwise these stay at zero.
        for f in range(start, stop):
            mean[f] = shared_mean[f] + activity * slope[f]
        if problem.means:
            for f in range(row.first, row.k):
                mean[f] += (<floating*> problem.means)[i * (row.k + 1) + 1 + f]
        for f in range(start, stop):
            h[f] = reg * precision[f] * mean[f]
            constant += h[f] * mean[f]
    row.constant = constant


cdef inline floating load_entries(
    const Problem* problem, Py_ssize_t i, Row* row, floating* c
) noexcept nogil:
    """Make `row` the i-th, with room from `c` on for its entries' numbers. Return the sum of w."""
    cdef Py_ssize_t start = problem.indptr[i], n = problem.indptr[i + 1] - start
    cdef Py_ssize_t size = in_groups(n)
    row.number, row.columns = i, problem.indices + start
    row.n, row.n_ahead = n, problem.n_entries - start
    row.c, row.p, row.background = c, c + size, c + 2 * size
    row.w, row.scores = c + 3 * size, c + 4 * size
    return weigh_entries(problem, i, row, c, c + size, c + 2 * size, c + 3 * size)


cdef inline void load_unknowns(
    const Problem* problem, Row* row, floating total, floating* restrict x
) noexcept nogil:
    """Fill in the rest of the row's problem. Its variances follow at once."""
    cdef Py_ssize_t f, i = row.number, k = row.k
    cdef floating* d = <floating*> row.d
    cdef floating* diagonal = <floating*> row.diagonal
    cdef floating noise = problem.noise
    for f in range(row.width & -lanes(total)):
        x[f] = (<floating*> problem.factors)[i * row.width + f]
    if row.first:
        x[BIAS] = (<floating*> problem.bias)[i]
    row.gram_weight = (<floating*> problem.weight)[i] if row.gram else 0
    set_prior(problem, row, total, <floating*> row.mean, d, <floating*> row.h, diagonal)
    if problem.variances:
        add_uncertainty(problem, row, d, diagonal)
        for f in range(k):
            (<floating*> problem.variances)[i * (k + 1) + 1 + f] = noise / diagonal[f]
        if row.first:
            (<floating*> problem.variances)[i * (k + 1)] = noise / diagonal[BIAS]


cdef inline void store_unknowns(
    const Problem* problem, const Row* row, floating* restrict factors
) noexcept nogil:
    cdef const floating* x = <floating*> row.x
    cdef const floating* mean = <floating*> row.mean
    cdef const floating* precision = <const floating*> problem.vectors + lanes(x[0])
    cdef Py_ssize_t f, i = row.number, before = lead(row, x[0])
    cdef floating penalty = 0
    for f in range(row.width & -lanes(penalty)):
        factors[f] = x[f]
    if row.first:
        (<floating*> problem.bias)[i] = x[BIAS]
    for f in range(-before, vector_size(row, penalty) - before):
        penalty += precision[f] * (x[f] - mean[f]) * (x[f] - mean[f])
    penalty *= (<floating*> problem.reg)[i]
    problem.losses[2 * i] = row.loss + row.constant - penalty
    problem.losses[2 * i + 1] = penalty
