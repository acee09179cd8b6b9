# Preconditioned conjugate gradients for the row problem of _row.pxd.

from cython cimport floating
from cython.parallel cimport prange
from libc.string cimport memset

from ._row cimport AHEAD, BIAS, Row, lanes, prefetch_row, vector_size
from ._vectors cimport axpy, dot

cdef enum:
    CACHED = 400_000  # bytes of factors that stay in a core's cache between two passes
    LONG = 65_536  # entries from which a row is summed in pieces
    PIECES = 64  # The direct solver's room holds this many vectors.


cdef inline void sum_entries(
    const Row* row, const floating* restrict v, floating* restrict out, bint residual,
    Py_ssize_t width,
) noexcept nogil:
    """Add sum_j w_j (v.y_j) y_j to `out`, less sum_j c_j p_j y_j for a `residual`.

    Four entries at a time share each load of `v` and `out`, and hide each other's latency.
    """
    cdef const floating* fixed = <const floating*> row.fixed
    cdef const floating* w = <floating*> row.w
    cdef const floating* c = <floating*> row.c
    cdef const floating* p = <floating*> row.p
    cdef floating* scores = <floating*> row.scores
    cdef const floating* y[4]
    cdef floating s[4]
    cdef floating s0, s1, s2, s3, total = 0
    cdef Py_ssize_t block, j, f, i, last = row.n - 1
    # A row's first pass also fetches the start of the next row.
    cdef Py_ssize_t horizon = row.n_ahead if residual else 0
    if row.n * width * sizeof(floating) > CACHED:
        horizon = row.n_ahead

    for block in range((row.n + 3) // 4):
        j = 4 * block
        if j + AHEAD + 4 <= horizon:
            for i in range(4):
                prefetch_row(fixed, row.columns[j + AHEAD + i], width)
        for i in range(4):  # Past the last entry, w and c are zero.
            y[i] = fixed + <Py_ssize_t> row.columns[min(j + i, last)] * width
        s0 = s1 = s2 = s3 = 0
        for f in range(width):
            s0 += y[0][f] * v[f]
            s1 += y[1][f] * v[f]
            s2 += y[2][f] * v[f]
            s3 += y[3][f] * v[f]
        s[0], s[1], s[2], s[3] = s0, s1, s2, s3
        for i in range(4):
            s[i] += v[BIAS]
            if residual:
                scores[j + i] = s[i]
                s[i] = w[j + i] * s[i] - c[j + i] * p[j + i]
            else:
                s[i] *= w[j + i]
            total += s[i]
        for f in range(width):
            out[f] += s[0] * y[0][f] + s[1] * y[1][f] + s[2] * y[2][f] + s[3] * y[3][f]
    if row.first:
        out[BIAS] += total


cdef inline void sum_at_width(
    const Row* row, const floating* restrict v, floating* restrict out, bint residual
) noexcept nogil:
    """Given a constant width, the compiler unrolls the loops and keeps vectors in registers."""
    cdef Py_ssize_t width = vector_size(row, v[0]) - lanes(v[0])
    if width == 16:
        sum_entries(row, v, out, residual, 16)
    elif width == 32:
        sum_entries(row, v, out, residual, 32)
    elif width == 64:
        sum_entries(row, v, out, residual, 64)
    elif width == 128:
        sum_entries(row, v, out, residual, 128)
    else:
        sum_entries(row, v, out, residual, width)


cdef inline void sum_piece(
    Row row, Py_ssize_t piece, const floating* v, floating* out, bint residual
) noexcept nogil:
    cdef Py_ssize_t length = (row.n // (4 * PIECES) + 1) * 4, start = piece * length
    row.n, row.n_ahead = min(length, row.n - start), row.n_ahead - start
    row.columns += start
    row.c, row.p = <floating*> row.c + start, <floating*> row.p + start
    row.w, row.scores = <floating*> row.w + start, <floating*> row.scores + start
    sum_at_width(&row, v, out, residual)


cdef inline void sum_in_pieces(
    const Row* row, const floating* v, floating* out, bint residual
) noexcept nogil:
    """Sum a very long row in pieces that threads can share, and that no thread count changes."""
    cdef Py_ssize_t piece, lane = lanes(v[0]), size = vector_size(row, v[0])
    cdef floating* sums = <floating*> row.matrices
    memset(sums, 0, PIECES * size * sizeof(floating))
    for piece in prange(PIECES, schedule="dynamic", num_threads=row.n_threads):
        sum_piece(row[0], piece, v, sums + piece * size + lane, residual)
    for piece in range(PIECES):
        axpy(<floating> 1, sums + piece * size, out - lane, size)


cdef inline void multiply(
    const Row* row, const floating* restrict v, floating* restrict out, bint residual
) noexcept nogil:
    """out = A v, or A v - b for a `residual`, which also leaves v.y_j in the row's scores."""
    cdef const floating* d = <floating*> row.d
    cdef const floating* h = <floating*> row.h
    cdef Py_ssize_t f, lane = lanes(v[0])
    for f in range(-lane, vector_size(row, v[0]) - lane):
        out[f] = d[f] * v[f] - (h[f] if residual else 0)
    if row.n < LONG:
        sum_at_width(row, v, out, residual)
    else:
        sum_in_pieces(row, v, out, residual)


cdef inline bint conjugate_gradients(
    const Row* row, floating* gradient, int max_steps, floating tolerance, floating relaxation,
    double* loss,
) noexcept nogil:
    """Move x towards the solution, given `gradient` = A x - b, and lower `loss` to match.

    Return whether the gradient fell below `tolerance`, relative to the size of the problem. Each
    step is stretched by `relaxation`: any value between 0 and 2 lowers the loss.
    """
    cdef Py_ssize_t lane = lanes(tolerance), size = vector_size(row, tolerance)
    cdef floating* x = <floating*> row.x - lane
    cdef floating* g = gradient - lane
    cdef floating* inverse = <floating*> row.diagonal - lane
    cdef floating* direction = g + size
    cdef floating* product = direction + size
    cdef floating error = 0, scale = 0, previous, curvature, length, turn
    cdef Py_ssize_t f, _step

    for f in range(size):
        scale += inverse[f] * x[f] * x[f]
        inverse[f] = 1 / inverse[f] if inverse[f] > 0 else 0
        direction[f] = inverse[f] * g[f]
        error += direction[f] * g[f]
    scale = tolerance * tolerance * (scale + error)

    for _step in range(max_steps):
        if error <= scale:
            break
        multiply(row, direction + lane, product + lane, False)
        curvature = dot(direction, product, size)
        if not curvature > 0:
            break
        length = error / curvature
        loss[0] -= relaxation * (2 - relaxation) * length * error
        previous, error = error, 0
        for f in range(size):
            x[f] -= relaxation * length * direction[f]
            g[f] -= length * product[f]
            error += inverse[f] * g[f] * g[f]
        turn = error / previous
        for f in range(size):
            direction[f] = inverse[f] * g[f] + turn * direction[f]
    return error <= scale
