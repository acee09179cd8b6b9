"""Set up and solve the problem of _row.pxd for many rows in parallel."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ._cg cimport Solver, conjugate_gradients, measure, sum_entries
from ._cholesky cimport matrices_size, solve_directly
from ._nonnegative cimport solve_nonnegative
from ._problem cimport Problem, is_stiff, load_entries, load_unknowns, store_unknowns
from ._row cimport (
    BIAS, CHUNK, GROUP, LINE, ROOM, TARGETS, Row, chunk_size, in_groups, lanes, lead, vector_size
)

cdef enum:
    BUNDLE = 8  # the most rows that are solved side by side


cdef inline bint worth_iterating(
    const Problem* problem, const Solver* solver, const Row* row
) noexcept nogil:
    """For an exact solution of a short or narrow row, the direct way is the quicker one."""
    cdef Py_ssize_t least = 5 if solver.exact else 1
    cdef bint is_large = min(row.n, <Py_ssize_t> row.k) >= least
    return solver.steps > 0 and is_large and not (row.gram or problem.nonnegative)


cdef void solve_alone(
    const Problem* problem, const Solver* solver, Row* row, bint is_exact, floating* x
) noexcept nogil:
    """Solve a row that conjugate gradients have not."""
    cdef Py_ssize_t before = lead(row, x[0]), size = vector_size(row, x[0]) * sizeof(floating)
    if problem.nonnegative and is_exact:
        solve_nonnegative(row, x, 0, <double> 1)
    elif problem.nonnegative:
        solve_nonnegative(row, x, solver.steps, <floating> solver.relaxation)
    elif row.n == 0:
        memcpy(x - before, <floating*> row.mean - before, size)
        row.loss = -row.constant
        return
    elif not solve_directly(row, x):
        row.loss = NAN
        return
    measure(&row, 1, <floating*> row.room)


cdef void solve_bundle(
    const Problem* problem, const Solver* solver, Py_ssize_t first, Row* rows, int n_rows,
    floating* numbers,
) noexcept nogil:
    cdef Row* iterated[BUNDLE]
    cdef bint are_stiff[BUNDLE]
    cdef floating totals[BUNDLE]
    cdef int r, n_iterated = 0
    for r in range(n_rows):
        totals[r] = load_entries(problem, first + r, rows + r, numbers)
        numbers += 5 * in_groups(rows[r].n)
    for r in range(n_rows):
        load_unknowns(problem, rows + r, totals[r], <floating*> rows[r].x)
        are_stiff[r], rows[r].is_solved = is_stiff(rows + r, totals[r]), False
        iterated[n_iterated] = rows + r
        n_iterated += worth_iterating(problem, solver, rows + r) and not are_stiff[r]
    if n_iterated:
        conjugate_gradients(iterated, n_iterated, solver, <floating*> rows.room)
    for r in range(n_rows):
        if not rows[r].is_solved:
            solve_alone(
                problem, solver, rows + r, solver.exact or are_stiff[r], <floating*> rows[r].x
            )
        store_unknowns(problem, rows + r, <floating*> problem.factors + rows[r].number * rows.width)


cdef void project_bundle(
    const Problem* problem, Py_ssize_t first, Row* rows, int n_rows, floating* numbers
) noexcept nogil:
    """Set each row's factors to sum_j c_j p_j y_j, over the root of sum_j |c_j p_j|."""
    cdef Row* listed[BUNDLE]
    cdef floating scale
    cdef floating* x
    cdef floating* factors = <floating*> problem.factors + first * rows.width
    cdef Py_ssize_t f, j
    cdef int r
    for r in range(n_rows):
        load_entries(problem, first + r, rows + r, numbers)
        numbers += 5 * in_groups(rows[r].n)
        listed[r], rows[r].kind, rows[r].out = rows + r, TARGETS, rows[r].x
    sum_entries(listed, n_rows, <floating*> rows.room)
    for r in range(n_rows):
        x, scale = <floating*> rows[r].x, 0
        for j in range(in_groups(rows[r].n)):
            scale += abs((<floating*> rows[r].c)[j] * (<floating*> rows[r].p)[j])
        scale = <floating> (1 / sqrt(scale)) if scale else 0
        for f in range(rows.width & -lanes(scale)):
            factors[r * rows.width + f], x[f] = scale * x[f], 0
        problem.losses[2 * (first + r)] = problem.losses[2 * (first + r) + 1] = 0


cdef inline void* claim(char** cursor, Py_ssize_t size, Py_ssize_t offset) noexcept nogil:
    cursor[0] += size
    return cursor[0] - size + offset


cdef bint solve_range(
    const Problem* problem, const Solver* solver, Py_ssize_t start, Py_ssize_t stop, int n_threads,
    floating _type,
) noexcept nogil:
    """Solve some rows, in scratch of their own. False if there is no memory for it."""
    cdef Py_ssize_t i, longest = CHUNK + BUNDLE * GROUP, chunk = chunk_size(problem.width, _type)
    for i in range(start, stop):
        longest = max(longest, problem.indptr[i + 1] - problem.indptr[i])
    cdef Py_ssize_t entries = 5 * in_groups(longest) * sizeof(floating)
    cdef Py_ssize_t vector = LINE + problem.width * sizeof(floating)
    cdef Py_ssize_t n_slots = min(stop - start, <Py_ssize_t> BUNDLE)
    cdef Py_ssize_t zeros = ROOM * sizeof(floating) + n_slots * 8 * vector
    cdef char* scratch = <char*> malloc(LINE + zeros + entries + matrices_size(problem.k))
    if not scratch:
        return False
    cdef char* cursor = scratch + LINE - <size_t> scratch % LINE
    memset(cursor, 0, zeros)

    cdef Row rows[BUNDLE]
    cdef Row* row = rows
    cdef int r, n_rows
    row.fixed, row.k, row.width, row.gram = problem.fixed, problem.k, problem.width, problem.gram
    row.first, row.n_threads = BIAS if problem.bias else 0, n_threads
    row.matrices = cursor + zeros + entries
    row.room = claim(&cursor, ROOM * sizeof(floating), 0)
    for r in range(n_slots):
        rows[r], row = row[0], rows + r
        row.x, row.d = claim(&cursor, vector, LINE), claim(&cursor, vector, LINE)
        row.h, row.diagonal = claim(&cursor, vector, LINE), claim(&cursor, vector, LINE)
        row.mean, row.gradient = claim(&cursor, vector, LINE), claim(&cursor, vector, LINE)
        row.direction, row.product = claim(&cursor, vector, LINE), claim(&cursor, vector, LINE)

    while start < stop:
        n_rows = 1
        for r in range(2, min(stop - start, <Py_ssize_t> BUNDLE) + 1):
            n_rows += problem.indptr[start + r] - problem.indptr[start] <= chunk
        if solver.projects:
            project_bundle(problem, start, rows, n_rows, <floating*> cursor)
        else:
            solve_bundle(problem, solver, start, rows, n_rows, <floating*> cursor)
        start += n_rows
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
    problem.has_mean = problem.means != NULL or vectors[1:3].any()
    cdef Solver how = solver._asdict()

    cdef Py_ssize_t task, failures = 0
    cdef floating zero = 0
    if ranges.shape[0] == 1:  # The threads can then share a very long row.
        with nogil:
            failures = not solve_range(&problem, &how, ranges[0, 0], ranges[0, 1], n_threads, zero)
    else:
        for task in prange(ranges.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
            failures += not solve_range(&problem, &how, ranges[task, 0], ranges[task, 1], 1, zero)
    if failures:
        raise MemoryError(f"No memory is left to solve rows of {problem.k} factors.")
