"""Set up and solve the problem of _row.pxd for many rows in parallel."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ._cg cimport conjugate_gradients, multiply
from ._cholesky cimport matrices_size, padded, solve_directly
from ._nonnegative cimport solve_nonnegative
from ._row cimport AHEAD, BIAS, LINE, Row, lanes, prefetch_row, vector_size
from ._vectors cimport dot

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
    int k, width, steps
    double tolerance, relaxation
    bint exact, nonnegative


cdef inline void fill(
    floating* restrict out, const floating* values, Py_ssize_t start, Py_ssize_t n,
    floating scale, floating shift,
) noexcept nogil:
    """out = shift + scale * values[start:start + n], where NULL stands for ones."""
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = shift + scale * (values[start + j] if values else 1)


cdef floating weigh_entries(
    const Problem* problem, Py_ssize_t i, const Row* row, floating* restrict w
) noexcept nogil:
    """Fill in c, p, the background and w for row i, and return the sum of w."""
    cdef floating* c = <floating*> row.c
    cdef floating* p = <floating*> row.p
    cdef floating* background = <floating*> row.background
    cdef floating weight = (<floating*> problem.weight)[i] if problem.weight else 0, total = 0
    cdef Py_ssize_t j, n = row.n, start = problem.indptr[i]
    cdef floating scale = problem.scale, shift = problem.shift
    if problem.row_scales:
        scale *= (<floating*> problem.row_scales)[i]
        fill(c, <floating*> problem.confidence, start, n, scale, 0)
        for j in range(n):
            c[j] = shift + c[j] * (<floating*> problem.column_scales)[row.columns[j]]
    else:
        fill(c, <floating*> problem.confidence, start, n, scale, shift)
    fill(p, <floating*> problem.targets, start, n, 1, -problem.offset)
    fill(background, <floating*> NULL, 0, n, weight, 0)
    if problem.fixed_bias:
        for j in range(n):
            p[j] -= (<floating*> problem.fixed_bias)[row.columns[j]]
    if problem.fixed_weight:
        for j in range(n):
            background[j] *= (<floating*> problem.fixed_weight)[row.columns[j]]
    for j in range(n):
        w[j] = c[j] - background[j] if c[j] > background[j] else 0
        total += w[j]
    for j in range(n, n + 3):
        c[j] = p[j] = w[j] = 0
    return total


cdef inline bint is_stiff(const Row* row, floating total) noexcept nogil:
    """Whether some weight is so large that a few CG steps would stay far from the solution."""
    cdef Py_ssize_t j
    cdef int found = 0
    if total >= STIFF:
        for j in range(row.n):
            found |= (<floating*> row.w)[j] >= <floating> STIFF
    return found


cdef void add_uncertainty(
    const Problem* problem, const Row* row, floating* restrict d, floating* restrict diagonal
) noexcept nogil:
    """Add sum_j w_j v_j, the fixed side's variances, to d, and make `diagonal` that of A."""
    cdef const floating* fixed = <const floating*> row.fixed
    cdef const floating* variances = <const floating*> problem.fixed_variances
    cdef const floating* y[4]
    cdef const floating* v[4]
    cdef floating w[4]
    cdef Py_ssize_t block, column, i, j, f, k = row.k
    for block in range((row.n + 3) // 4):
        for i in range(4):
            j = 4 * block + i
            if j + AHEAD < row.n_ahead:
                prefetch_row(fixed, row.columns[j + AHEAD], row.width)
                prefetch_row(variances, row.columns[j + AHEAD], k + 1)
            column, w[i] = row.columns[min(j, row.n - 1)], (<floating*> row.w)[j]
            y[i], v[i] = fixed + column * row.width, variances + column * (k + 1) + 1
        for f in range(k):
            for i in range(4):
                d[f] += w[i] * v[i][f]
                diagonal[f] += w[i] * (v[i][f] + y[i][f] * y[i][f])


cdef inline double loss_at(const Row* row, const floating* x, floating* gradient) noexcept nogil:
    """The row's objective at x, with `gradient` = A x - b as a by-product."""
    cdef const floating* c = <floating*> row.c
    cdef const floating* p = <floating*> row.p
    cdef const floating* s = <floating*> row.scores
    cdef const floating* background = <floating*> row.background
    cdef double loss = 0
    cdef floating prior = 0
    cdef Py_ssize_t j, f, lane = lanes(x[0])
    multiply(row, x, gradient, True)
    for j in range(row.n):
        loss += c[j] * (p[j] - s[j]) * (p[j] - s[j]) - background[j] * s[j] * s[j]
    for f in range(-lane, vector_size(row, prior) - lane):
        prior += x[f] * ((<floating*> row.d)[f] * x[f] - 2 * (<floating*> row.h)[f])
    for f in range(row.k if row.gram else 0):
        if x[f]:
            loss += row.gram_weight * x[f] * dot(<const floating*> row.gram + f * row.k, x, row.k)
    return loss + prior


cdef inline floating set_prior(
    const Problem* problem, Py_ssize_t i, const Row* row, floating total, floating* restrict mean,
    floating* restrict d, floating* restrict h, floating* restrict diagonal,
) noexcept nogil:
    """Fill in row i's vectors, which start at their leading line here. Return h.mean."""
    cdef Py_ssize_t f, size = vector_size(row, total), lane = lanes(total)
    cdef const floating* precision = <const floating*> problem.vectors
    cdef const floating* shared_mean = precision + size
    cdef const floating* slope = precision + 2 * size
    cdef const floating* eigenvalues = precision + 3 * size
    cdef const floating* spread = precision + 4 * size
    cdef floating reg = (<floating*> problem.reg)[i], constant = 0
    cdef floating weight = (<floating*> problem.weight)[i] if problem.weight else 0
    cdef floating activity = (<floating*> problem.activity)[i] if problem.activity else 0
    for f in range(size):
        mean[f] = shared_mean[f] + activity * slope[f]
    if problem.means:
        for f in range(row.first, row.k):
            mean[lane + f] += (<floating*> problem.means)[i * (row.k + 1) + 1 + f]
    for f in range(size):
        h[f] = reg * precision[f] * mean[f]
        d[f] = reg * precision[f] + weight * eigenvalues[f]
        diagonal[f] = d[f] + total * spread[f]
        constant += h[f] * mean[f]
    return constant


cdef void solve_row(const Problem* problem, Py_ssize_t i, Row* row, floating* x) noexcept nogil:
    cdef floating* mean = <floating*> row.mean
    cdef floating* d = <floating*> row.d
    cdef floating* diagonal = <floating*> row.diagonal
    cdef floating* gradient = <floating*> row.work
    cdef floating* factors = <floating*> problem.factors + i * row.width
    cdef floating noise = problem.noise, total, constant, penalty = 0
    cdef Py_ssize_t f, k = row.k, lane = lanes(noise)
    cdef const floating* precision = <const floating*> problem.vectors + lane
    cdef double loss = 0
    cdef bint solved = False

    row.columns = problem.indices + problem.indptr[i]
    row.n = problem.indptr[i + 1] - problem.indptr[i]
    row.n_ahead = problem.n_entries - problem.indptr[i]
    row.gram_weight = (<floating*> problem.weight)[i] if row.gram else 0
    x[BIAS] = (<floating*> problem.bias)[i] if row.first else 0
    memcpy(x, factors, row.width * sizeof(floating))
    total = weigh_entries(problem, i, row, <floating*> row.w)
    constant = set_prior(
        problem, i, row, total, mean - lane, d - lane, <floating*> row.h - lane, diagonal - lane
    )
    if problem.variances:
        add_uncertainty(problem, row, d, diagonal)
        for f in range(k):
            (<floating*> problem.variances)[i * (k + 1) + 1 + f] = noise / diagonal[f]
        if row.first:
            (<floating*> problem.variances)[i * (k + 1)] = noise / diagonal[BIAS]

    if problem.nonnegative:
        if problem.exact or is_stiff(row, total):
            solve_nonnegative(row, x, 0, <double> 1)
        else:
            solve_nonnegative(row, x, problem.steps, <floating> problem.relaxation)
        loss, solved = loss_at(row, x, gradient), True
    elif row.n == 0:
        memcpy(x - lane, mean - lane, vector_size(row, noise) * sizeof(floating))
        loss, solved = -constant, True
    elif worth_iterating(problem, row) and not is_stiff(row, total):
        loss = loss_at(row, x, gradient)
        solved = conjugate_gradients(
            row, gradient, problem.steps, <floating> problem.tolerance,
            <floating> problem.relaxation, &loss,
        ) or not problem.exact
    if not solved:
        loss = loss_at(row, x, gradient) if solve_directly(row, x) else NAN

    memcpy(factors, x, row.width * sizeof(floating))
    if row.first:
        (<floating*> problem.bias)[i] = x[BIAS]
    for f in range(-lane, vector_size(row, noise) - lane):
        penalty += precision[f] * (x[f] - mean[f]) * (x[f] - mean[f])
    penalty *= (<floating*> problem.reg)[i]
    problem.losses[2 * i] = loss + constant - penalty
    problem.losses[2 * i + 1] = penalty


cdef inline bint worth_iterating(const Problem* problem, const Row* row) noexcept nogil:
    """For an exact solution of a short or narrow row, the direct way is the quicker one."""
    cdef bint is_small = min(row.n, <Py_ssize_t> row.k) <= 4
    return problem.steps > 0 and not (row.gram or (problem.exact and is_small))


cdef inline void* claim(char** cursor, Py_ssize_t size, Py_ssize_t lead) noexcept nogil:
    cursor[0] += size
    return cursor[0] - size + lead


cdef bint solve_range(
    const Problem* problem, Py_ssize_t start, Py_ssize_t stop, int n_threads, floating _type
) noexcept nogil:
    """Solve some rows in turn, in scratch of their own. False if there is no memory for it."""
    cdef Py_ssize_t i, longest = 0
    for i in range(start, stop):
        longest = max(longest, problem.indptr[i + 1] - problem.indptr[i])
    cdef Py_ssize_t entries = padded(longest + 3) * sizeof(floating)
    cdef Py_ssize_t vector = LINE + problem.width * sizeof(floating)
    cdef char* scratch = <char*> malloc(LINE + 8 * vector + 5 * entries + matrices_size(problem.k))
    if not scratch:
        return False
    cdef char* cursor = scratch + LINE - <size_t> scratch % LINE
    memset(cursor, 0, 8 * vector)

    cdef Row row
    row.fixed, row.k, row.width = problem.fixed, problem.k, problem.width
    row.gram = problem.gram
    row.first, row.n_threads = BIAS if problem.bias else 0, n_threads
    row.x, row.d = claim(&cursor, vector, LINE), claim(&cursor, vector, LINE)
    row.h, row.diagonal = claim(&cursor, vector, LINE), claim(&cursor, vector, LINE)
    row.mean, row.work = claim(&cursor, vector, LINE), claim(&cursor, 3 * vector, LINE)
    row.c, row.p = claim(&cursor, entries, 0), claim(&cursor, entries, 0)
    row.w, row.background = claim(&cursor, entries, 0), claim(&cursor, entries, 0)
    row.scores, row.matrices = claim(&cursor, entries, 0), cursor
    for i in range(start, stop):
        solve_row(problem, i, &row, <floating*> row.x)
    free(scratch)
    return True


cdef void* address(array, Py_ssize_t size, Py_ssize_t itemsize) except? NULL:
    """The data of a contiguous array that must hold `size` numbers, or NULL for None."""
    if array is None:
        return NULL
    if array.size != size or array.itemsize != itemsize or not array.flags.c_contiguous:
        raise ValueError(f"Expected {size} contiguous numbers of {itemsize} bytes, not {array!r}.")
    return <void*> <size_t> array.ctypes.data


def solve_rows(
    terms, source, vectors, solver, floating[:, ::1] factors, bias, variances, losses,
    const int64_t[:, ::1] ranges, int n_threads,
):
    """Solve the rows in each (start, stop) of `ranges`, in place."""
    cdef Py_ssize_t n = factors.shape[0], m = len(source.fixed), item = sizeof(floating)
    cdef Problem problem
    problem.k, problem.width = len(source.precision) - 1, factors.shape[1]
    problem.n_entries = len(terms.indices)
    problem.indptr = <int64_t*> address(terms.indptr, n + 1, 8)
    problem.indices = <int32_t*> address(terms.indices, problem.n_entries, 4)
    problem.confidence = address(terms.confidence, problem.n_entries, item)
    problem.targets = address(terms.targets, problem.n_entries, item)
    problem.shift, problem.scale, problem.offset = terms.shift, terms.scale, source.offset
    problem.row_scales = address(terms.row_scales, n, item)
    problem.column_scales = address(terms.column_scales, m, item)
    problem.fixed = address(source.fixed, m * problem.width, item)
    problem.fixed_bias = address(source.fixed_bias, m, item)
    problem.fixed_weight = address(source.fixed_weight, m, item)
    problem.fixed_variances = address(source.fixed_variances, m * (problem.k + 1), item)
    problem.weight = address(source.weight, n, item)
    problem.gram = address(source.gram, problem.k * problem.k, item)
    problem.nonnegative = source.nonnegative
    problem.reg = address(source.reg, n, item)
    problem.activity = address(source.activity, n, item)
    problem.means = address(source.means, n * (problem.k + 1), item)
    problem.noise = source.noise
    problem.vectors = address(vectors, 5 * (LINE // item + problem.width), item)
    problem.factors = &factors[0, 0]
    problem.bias = address(bias, n, item)
    problem.variances = address(variances, n * (problem.k + 1), item)
    problem.losses = <double*> address(losses, 2 * n, 8)
    problem.steps, problem.tolerance, problem.relaxation, problem.exact = solver

    cdef Py_ssize_t task, failures = 0
    cdef floating zero = 0
    if ranges.shape[0] == 1:  # The threads can then share a very long row.
        with nogil:
            failures = not solve_range(&problem, ranges[0, 0], ranges[0, 1], n_threads, zero)
    else:
        for task in prange(ranges.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
            failures += not solve_range(&problem, ranges[task, 0], ranges[task, 1], 1, zero)
    if failures:
        raise MemoryError(f"No memory is left to solve rows of {problem.k} factors.")
