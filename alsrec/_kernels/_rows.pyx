"""Set up and solve the problem of _row.pxd for many rows in parallel."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ._cg cimport conjugate_gradients, multiply
from ._cholesky cimport matrices_size, padded, solve_directly
from ._row cimport LINE, Row
from ._vectors cimport axpy, prefetch

cdef double STIFF = 1e5  # A confidence this large leaves a few CG steps far from the solution.

# What all rows share. RowProblem and Solver in rows.py describe the fields.
cdef struct Problem:
    const int64_t* indptr
    const int32_t* indices
    Py_ssize_t n_entries
    const void* confidence
    const void* targets
    double shift, scale, offset
    const void* fixed
    const void* fixed_bias
    const void* fixed_weight
    const void* fixed_variances
    const void* weight
    const void* eigenvalues
    const void* reg
    const void* precision
    const void* mean
    const void* slope
    const void* activity
    const void* means
    double noise
    const void* spread
    void* factors
    void* bias
    void* variances
    double* losses
    int k, width, steps
    double tolerance, relaxation
    bint exact


cdef floating weigh_entries(
    const Problem* problem, Py_ssize_t i, Row* row, floating* heaviest
) noexcept nogil:
    """Fill in c, p and w for row i. Return the sum of w, and leave the largest c in `heaviest`."""
    cdef floating* c = <floating*> row.c
    cdef floating* p = <floating*> row.p
    cdef floating* w = <floating*> row.w
    cdef floating* background = <floating*> row.background
    cdef const floating* confidence = <const floating*> problem.confidence
    cdef const floating* targets = <const floating*> problem.targets
    cdef const floating* fixed_bias = <const floating*> problem.fixed_bias
    cdef const floating* fixed_weight = <const floating*> problem.fixed_weight
    cdef floating weight = (<floating*> problem.weight)[i] if problem.weight else 0
    cdef floating shift = problem.shift, scale = problem.scale, offset = problem.offset
    cdef floating total = 0, largest = 0
    cdef Py_ssize_t j, start = problem.indptr[i]
    for j in range(row.n):
        c[j] = shift + scale * (confidence[start + j] if confidence else 1)
        p[j] = (targets[start + j] if targets else 1) - offset
        if fixed_bias:
            p[j] -= fixed_bias[row.columns[j]]
        background[j] = weight * (fixed_weight[row.columns[j]] if fixed_weight else 1)
        w[j] = c[j] - background[j] if c[j] > background[j] else 0
        total += w[j]
        largest = max(largest, c[j])
    for j in range(row.n, row.n + 3):
        c[j] = p[j] = w[j] = 0
    heaviest[0] = largest
    return total


cdef void add_uncertainty(const Problem* problem, Row* row, floating total) noexcept nogil:
    """Add the fixed side's variances to d, and work out the diagonal of A."""
    cdef floating* restrict d = <floating*> row.d
    cdef floating* restrict diagonal = <floating*> row.diagonal
    cdef const floating* fixed = <const floating*> row.fixed
    cdef const floating* variances = <const floating*> problem.fixed_variances + 1
    cdef const floating* y
    cdef const floating* v
    cdef floating w
    cdef Py_ssize_t j, f, k = row.k
    memset(diagonal, 0, k * sizeof(floating))
    for j in range(row.n):
        if j + 8 < row.n_ahead:
            for f in range(min(row.width * sizeof(floating) // LINE, 8)):
                prefetch(<char*> (fixed + <Py_ssize_t> row.columns[j + 8] * row.width) + f * LINE)
                prefetch(<char*> (variances + row.columns[j + 8] * (k + 1)) + f * LINE)
        y = fixed + <Py_ssize_t> row.columns[j] * row.width
        v = variances + row.columns[j] * (k + 1)
        w = (<floating*> row.w)[j]
        for f in range(k):
            d[f] += w * v[f]
            diagonal[f] += w * y[f] * y[f]
    diagonal[-1] = total
    for f in range(row.first, k):
        diagonal[f] += d[f]


cdef double loss_at(const Row* row, const floating* x, floating* gradient) noexcept nogil:
    """The row's objective at x, with `gradient` = A x - b as a by-product."""
    cdef const floating* c = <floating*> row.c
    cdef const floating* p = <floating*> row.p
    cdef const floating* s = <floating*> row.scores
    cdef const floating* background = <floating*> row.background
    cdef double loss = 0
    cdef Py_ssize_t j, f
    multiply(row, x, gradient, True)
    for j in range(row.n):
        loss += c[j] * (p[j] - s[j]) * (p[j] - s[j]) - background[j] * s[j] * s[j]
    for f in range(row.first, row.k):
        loss += x[f] * ((<floating*> row.d)[f] * x[f] - 2 * (<floating*> row.h)[f])
    return loss


cdef void solve_row(const Problem* problem, Py_ssize_t i, Row* row, floating* x) noexcept nogil:
    cdef floating* d = <floating*> row.d
    cdef floating* h = <floating*> row.h
    cdef floating* diagonal = <floating*> row.diagonal
    cdef floating* gradient = <floating*> row.work
    cdef floating* factors = <floating*> problem.factors + i * row.width
    cdef const floating* precision = <const floating*> problem.precision + 1
    cdef const floating* spread = <const floating*> problem.spread + 1
    cdef floating* mean = <floating*> row.mean
    cdef floating reg = (<floating*> problem.reg)[i]
    cdef floating noise = problem.noise, total, heaviest, penalty = 0, constant = 0
    cdef double loss = 0
    cdef Py_ssize_t f, k = row.k
    cdef bint solved = False

    row.columns = problem.indices + problem.indptr[i]
    row.n = problem.indptr[i + 1] - problem.indptr[i]
    row.n_ahead = problem.n_entries - problem.indptr[i]
    total = weigh_entries(problem, i, row, &heaviest)
    memcpy(mean - 1, problem.mean, (k + 1) * sizeof(floating))
    if problem.slope:
        axpy((<floating*> problem.activity)[i], <const floating*> problem.slope, mean - 1, k + 1)
    if problem.means:
        axpy(<floating> 1, <const floating*> problem.means + i * (k + 1), mean - 1, k + 1)
    for f in range(row.first, k):
        d[f] = reg * precision[f]
        h[f] = d[f] * mean[f]
        constant += h[f] * mean[f]
    if problem.weight:
        axpy((<floating*> problem.weight)[i], <const floating*> problem.eigenvalues, d, k)
    if problem.variances:
        add_uncertainty(problem, row, total)
        for f in range(row.first, k):
            (<floating*> problem.variances)[i * (k + 1) + 1 + f] = noise / diagonal[f]
    else:
        for f in range(row.first, k):
            diagonal[f] = d[f] + total * spread[f]

    if row.n == 0:
        for f in range(row.first, k):
            x[f] = mean[f]
        loss, solved = -constant, True
    elif heaviest < STIFF and worth_iterating(problem, row):
        memcpy(x, factors, row.width * sizeof(floating))
        x[-1] = (<floating*> problem.bias)[i] if row.first else 0
        loss = loss_at(row, x, gradient)
        solved = conjugate_gradients(
            row, gradient, problem.steps, <floating> problem.tolerance,
            <floating> problem.relaxation, &loss,
        ) or not problem.exact
    if not solved:
        loss = loss_at(row, x, gradient) if solve_directly(row, x) else NAN

    memcpy(factors, x, row.width * sizeof(floating))
    if row.first:
        (<floating*> problem.bias)[i] = x[-1]
    for f in range(row.first, k):
        penalty += reg * precision[f] * (x[f] - mean[f]) * (x[f] - mean[f])
    problem.losses[2 * i] = loss + constant - penalty
    problem.losses[2 * i + 1] = penalty


cdef inline bint worth_iterating(const Problem* problem, const Row* row) noexcept nogil:
    """For an exact solution of a short or narrow row, the direct way is the quicker one."""
    return problem.steps > 0 and not (problem.exact and min(row.n, <Py_ssize_t> row.k) <= 4)


cdef inline void* claim(char** cursor, Py_ssize_t size, Py_ssize_t lead) noexcept nogil:
    cursor[0] += size
    return cursor[0] - size + lead


cdef bint solve_range(
    const Problem* problem, Py_ssize_t start, Py_ssize_t stop, floating _type
) noexcept nogil:
    """Solve some rows on one thread, in scratch of its own. False if there is no memory for it."""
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
    row.first = -1 if problem.bias else 0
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
    terms, source, solver, floating[:, ::1] factors, bias, variances, losses,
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
    problem.fixed = address(source.fixed, m * problem.width, item)
    problem.fixed_bias = address(source.fixed_bias, m, item)
    problem.fixed_weight = address(source.fixed_weight, m, item)
    problem.fixed_variances = address(source.fixed_variances, m * (problem.k + 1), item)
    problem.weight = address(source.weight, n, item)
    problem.eigenvalues = address(source.eigenvalues, problem.k, item)
    problem.reg = address(source.reg, n, item)
    problem.precision = address(source.precision, problem.k + 1, item)
    problem.mean = address(source.mean, problem.k + 1, item)
    problem.slope = address(source.slope, problem.k + 1, item)
    problem.activity = address(source.activity, n, item)
    problem.means = address(source.means, n * (problem.k + 1), item)
    problem.noise = source.noise
    problem.spread = address(source.spread, problem.k + 1, item)
    problem.factors = &factors[0, 0]
    problem.bias = address(bias, n, item)
    problem.variances = address(variances, n * (problem.k + 1), item)
    problem.losses = <double*> address(losses, 2 * n, 8)
    problem.steps, problem.tolerance, problem.relaxation, problem.exact = solver

    cdef Py_ssize_t task, failures = 0
    for task in prange(ranges.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        failures += not solve_range(&problem, ranges[task, 0], ranges[task, 1], <floating> 0)
    if failures:
        raise MemoryError(f"No memory is left to solve rows of {problem.k} factors.")
