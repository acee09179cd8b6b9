# The row problem of _row.pxd, with no factor below zero. The bias is free.
#
# A rotation would not keep that constraint, so the empty cells' Gram matrix comes whole here.

from cython cimport floating
from libc.math cimport fabs, sqrt

from ._cholesky cimport form_system, load_prior, padded, real, solve_system, store_solution
from ._row cimport BIAS, Row
from ._vectors cimport axpy, dot

cdef enum:
    PASSES = 4  # of coordinate descent, before each direct step
    MOST_ROUNDS = 500


cdef inline void descend(
    const real* a, int m, int k, real* x, real* gradient, int n_passes, real relaxation
) noexcept nogil:
    """Move one unknown at a time towards its best value. Only the first k are constrained."""
    cdef int f, _pass
    cdef Py_ssize_t ld = padded(m)
    cdef real step
    for _pass in range(n_passes):
        for f in range(m):
            if a[f * ld + f] > 0:
                step = -relaxation / a[f * ld + f] * gradient[f]
                if f < k and step < -x[f]:
                    step = -x[f]
                if step:
                    x[f] += step
                    axpy(step, a + f * ld, gradient, ld)


cdef inline void step_directly(
    const real* a, int m, int k, real* x, real* gradient, real* work
) noexcept nogil:
    """Go towards the best values of the unknowns that are free, until one of them reaches zero."""
    cdef Py_ssize_t ld = padded(m)
    cdef int* free = <int*> work
    cdef real* step = work + ld
    cdef real* part = step + 2 * ld
    cdef real length = 1, moved
    cdef int f, i, j, n = 0
    for f in range(m):
        free[n] = f
        n += a[f * ld + f] > 0 and (f >= k or x[f] > 0)
    for i in range(n):
        step[i] = -gradient[free[i]]
        for j in range(i, n):
            part[i * ld + j] = a[free[i] * ld + free[j]]
        part[i * ld + i] *= 1 + 1e-11  # So that a singular system has a step too.
    if not solve_system(n, part, ld, step, step + ld):
        return
    for i in range(n):
        if free[i] < k and x[free[i]] + length * step[i] < 0:
            length = -x[free[i]] / step[i]
    for i in range(n):
        f, moved = free[i], length * step[i]
        if f < k and x[f] + moved < 1e-12 * x[f]:
            moved = -x[f]
        x[f] += moved
        axpy(moved, a + f * ld, gradient, ld)


cdef inline bint is_optimal(
    const real* a, int m, int k, const real* x, const real* gradient
) noexcept nogil:
    """Whether the gradient is zero, except where it presses a factor against zero."""
    cdef Py_ssize_t f, ld = padded(m)
    cdef real size = 0
    for f in range(m):
        size += a[f * ld + f] * x[f] * x[f]
    for f in range(m):
        if f >= k or x[f] > 0 or gradient[f] < 0:
            if fabs(gradient[f]) > 1e-10 * sqrt(size * a[f * ld + f]):
                return False
    return True


cdef inline void solve_nonnegative(
    const Row* row, floating* out, int n_passes, real relaxation
) noexcept nogil:
    """Improve `out` by some passes, or solve exactly if those are 0, in `relaxation`'s type."""
    cdef int f, j, _round, k = row.k, m = row.k - row.first
    cdef Py_ssize_t ld = padded(m)
    cdef real* gradient = <real*> row.matrices
    cdef real* x = gradient + padded(k + 1)
    cdef real* a = x + padded(k + 1)
    load_prior(row, out[0], gradient, x)
    form_system(row, <const floating*> row.fixed, gradient, x, a)
    for f in range(m):
        for j in range(f):
            a[f * ld + j] = a[j * ld + f]
        x[f] = out[BIAS] if f == k else max(out[f], 0)
    for f in range(m):
        gradient[f] = dot(a + f * ld, x, m) - gradient[f]

    descend(a, m, k, x, gradient, n_passes, relaxation)
    for _round in range(0 if n_passes else MOST_ROUNDS):
        descend(a, m, k, x, gradient, PASSES, <real> 1)
        step_directly(a, m, k, x, gradient, a + ld * ld)
        if is_optimal(a, m, k, x, gradient):
            break
    store_solution(row, x, out)
