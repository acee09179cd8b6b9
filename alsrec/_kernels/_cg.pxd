# Preconditioned conjugate gradients for the row problem of _row.pxd.

from cython cimport floating
from cython.parallel cimport prange
from libc.string cimport memset

from ._entries cimport pass_over_entries
from ._row cimport PRODUCT, RESIDUAL, ROOM, SCORES, Row, in_groups, lead, vector_size
from ._vectors cimport axpy, dot

cdef enum:
    LONG = 65_536  # entries from which a row is summed in pieces
    PIECES = 64  # The direct solver's room holds this many vectors.

# Solver in rows.py describes the fields.
cdef struct Solver:
    int steps
    double tolerance, relaxation
    bint exact, projects


cdef inline void sum_piece(Row row, Py_ssize_t piece, floating* out) noexcept nogil:
    cdef Py_ssize_t length = in_groups(row.n // PIECES + 1), start = piece * length
    cdef floating room[ROOM]
    cdef Row* only = &row
    memset(room, 0, sizeof(room))
    row.n, row.n_ahead = min(length, row.n - start), row.n_ahead - start
    row.columns += start
    row.c, row.p = <floating*> row.c + start, <floating*> row.p + start
    row.w, row.scores = <floating*> row.w + start, <floating*> row.scores + start
    row.out = out
    pass_over_entries(&only, 1, room)


cdef inline void sum_entries(Row** rows, int n_rows, floating* room) noexcept nogil:
    """A pass. A very long row is cut into pieces for the threads, whatever their number."""
    cdef Row* row = rows[0]
    if row.n < LONG:
        pass_over_entries(rows, n_rows, room)
        return
    cdef Py_ssize_t piece, before = lead(row, room[0]), size = vector_size(row, room[0])
    cdef floating* sums = <floating*> row.matrices
    memset(sums, 0, PIECES * size * sizeof(floating))
    for piece in prange(PIECES, schedule="dynamic", num_threads=row.n_threads):
        sum_piece(row[0], piece, sums + piece * size + before)
    for piece in range(PIECES):
        axpy(<floating> 1, sums + piece * size, <floating*> row.out - before, size)


cdef inline void start_residual(Row* row, floating* restrict gradient) noexcept nogil:
    """Fill in the prior's part of the gradient and of the loss. A pass adds the entries' part."""
    cdef const floating* x = <floating*> row.x
    cdef const floating* d = <floating*> row.d
    cdef const floating* h = <floating*> row.h
    cdef Py_ssize_t f, before = lead(row, x[0])
    cdef floating loss = 0
    for f in range(-before, vector_size(row, loss) - before):
        gradient[f] = d[f] * x[f] - h[f]
        loss += x[f] * (gradient[f] - h[f])
    row.kind, row.v, row.out, row.loss = RESIDUAL, row.x, gradient, loss


cdef inline void add_misfit(Row* row, const floating* x) noexcept nogil:
    cdef const floating* c = <floating*> row.c
    cdef const floating* p = <floating*> row.p
    cdef const floating* s = <floating*> row.scores
    cdef const floating* background = <floating*> row.background
    cdef double loss = 0
    cdef Py_ssize_t j, f
    for j in range(in_groups(row.n)):
        loss += c[j] * (p[j] - s[j]) * (p[j] - s[j]) - background[j] * s[j] * s[j]
    for f in range(row.k if row.gram else 0):
        if x[f]:
            loss += row.gram_weight * x[f] * dot(<const floating*> row.gram + f * row.k, x, row.k)
    row.loss += loss


cdef inline void measure(Row** rows, int n_rows, floating* room) noexcept nogil:
    """Work out each row's loss and gradient at its x."""
    cdef int r
    for r in range(n_rows):
        start_residual(rows[r], <floating*> rows[r].gradient)
    sum_entries(rows, n_rows, room)
    for r in range(n_rows):
        add_misfit(rows[r], <const floating*> rows[r].x)


cdef inline void begin(
    Row* row, floating tolerance, floating* restrict inverse, floating* restrict direction,
    floating* restrict product,
) noexcept nogil:
    """Invert the diagonal, and head down the gradient. `product` gets its part d * direction."""
    cdef const floating* x = <floating*> row.x
    cdef const floating* d = <floating*> row.d
    cdef const floating* gradient = <floating*> row.gradient
    cdef Py_ssize_t f, before = lead(row, tolerance)
    cdef floating error = 0, scale = 0
    for f in range(-before, vector_size(row, tolerance) - before):
        scale += inverse[f] * x[f] * x[f]
        inverse[f] = 1 / inverse[f] if inverse[f] > 0 else 0
        direction[f] = inverse[f] * gradient[f]
        product[f] = d[f] * direction[f]
        error += direction[f] * gradient[f]
    row.error = row.first_error = error
    row.least_error = tolerance * tolerance * (scale + error)
    row.v, row.out = direction, product


cdef inline void advance(
    Row* row, floating relaxation, floating* restrict x, floating* restrict gradient
) noexcept nogil:
    """Go to the lowest point along the direction, or beyond. After just the SCORES, that is all."""
    cdef const floating* direction = <floating*> row.direction
    cdef const floating* product = <floating*> row.product
    cdef const floating* w = <floating*> row.w
    cdef const floating* scores = <floating*> row.scores
    cdef Py_ssize_t f, j, before = lead(row, relaxation), size = vector_size(row, relaxation)
    cdef floating curvature = 0
    for f in range(-before, size - before):
        curvature += direction[f] * product[f]
    for j in range(in_groups(row.n) if row.kind == SCORES else 0):
        curvature += w[j] * scores[j] * scores[j]
    if not curvature > 0:
        row.kind = SCORES
        return
    cdef floating length = <floating> row.error / curvature
    row.loss -= relaxation * (2 - relaxation) * length * row.error
    for f in range(-before, size - before):
        x[f] -= relaxation * length * direction[f]
        gradient[f] -= length * product[f]


cdef inline void turn(
    Row* row, floating* restrict direction, floating* restrict product
) noexcept nogil:
    cdef const floating* d = <floating*> row.d
    cdef const floating* inverse = <floating*> row.diagonal
    cdef const floating* gradient = <floating*> row.gradient
    cdef floating error = 0
    cdef Py_ssize_t f, before = lead(row, error), size = vector_size(row, error)
    for f in range(-before, size - before):
        error += inverse[f] * gradient[f] * gradient[f]
    cdef floating kept = error / <floating> row.error
    for f in range(-before, size - before):
        direction[f] = inverse[f] * gradient[f] + kept * direction[f]
        product[f] = d[f] * direction[f]
    row.error = error


cdef inline void conjugate_gradients(
    Row** rows, int n_rows, const Solver* solver, floating* room
) noexcept nogil:
    """Move each row's x towards its solution, and work out its loss. `rows` is overwritten.

    Short of an exact solution, the last step follows once most of the first error is gone, and
    needs only half a pass. Each step is stretched by a relaxation: between 0 and 2, the loss falls.
    """
    cdef Row* row
    cdef int r, n_left, step
    measure(rows, n_rows, room)
    for r in range(n_rows):
        row = rows[r]
        begin(
            row, <floating> solver.tolerance, <floating*> row.diagonal, <floating*> row.direction,
            <floating*> row.product,
        )
    for step in range(1, solver.steps + 2):
        n_left = 0
        for r in range(n_rows):
            row = rows[n_left] = rows[r]
            row.is_solved = (row.error <= row.least_error) | (not solver.exact)
            n_left += (row.error > row.least_error) & (row.kind != SCORES) & (step <= solver.steps)
            row.kind = SCORES if (not solver.exact) & (
                (step == solver.steps) | (5 * row.error < row.first_error)
            ) else PRODUCT
        n_rows = n_left
        if not n_rows:
            return
        sum_entries(rows, n_rows, room)
        for r in range(n_rows):
            row = rows[r]
            advance(row, <floating> solver.relaxation, <floating*> row.x, <floating*> row.gradient)
        for r in range(n_rows):
            if rows[r].kind != SCORES:
                turn(rows[r], <floating*> rows[r].direction, <floating*> rows[r].product)
