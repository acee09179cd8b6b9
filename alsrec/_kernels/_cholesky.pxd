# Direct solutions of the row problem of _row.pxd.

from cython cimport floating
from libc.math cimport sqrt
from libc.string cimport memset

from ._blas cimport potrf
from ._gram cimport add_gram
from ._row cimport AHEAD, BIAS, Row, prefetch_row
from ._vectors cimport axpy, dot

# The type that a system is built and solved in, which may be wider than the factors' own.
ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 64  # entries gathered at once
    SMALL = 16  # up to this order, calling BLAS or LAPACK costs more than the work


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + 15) // 16 * 16


cdef inline Py_ssize_t matrices_size(Py_ssize_t k) noexcept nogil:
    """The bytes that `solve_directly` needs in a row's `matrices`."""
    cdef Py_ssize_t m = padded(k + 1)
    return m * (3 * m + BLOCK + 6) * sizeof(double)


cdef inline real headroom(real _type) noexcept nogil:
    """The condition number beyond which too few digits of a solution are left."""
    return 3e3 if real is float else 1e13


cdef inline bint solve_system(int n, real* a, Py_ssize_t lda, real* b, real* floor) noexcept nogil:
    """Replace b by the solution of a x = b, from the upper triangle of a. False if imprecise."""
    cdef int i, j
    cdef real* u
    cdef real inverse
    for i in range(n):
        floor[i] = a[i * lda + i] / headroom(b[0])
    if n > SMALL:
        if not potrf(n, a, lda):
            return False
    else:
        for i in range(n):
            u = a + i * lda
            if not u[i] > 0:
                return False
            inverse = <real> (1 / sqrt(u[i]))
            for j in range(i, n):
                u[j] *= inverse
            for j in range(i + 1, n):
                axpy(-u[j], u + j, a + j * lda + j, n - j)
    for i in range(n):
        u = a + i * lda + i
        if not u[0] * u[0] > floor[i]:
            return False
        b[i] /= u[0]
        axpy(-b[i], u + 1, b + i + 1, n - i - 1)
    for i in range(n - 1, -1, -1):
        u = a + i * lda + i
        b[i] = (b[i] - dot(u + 1, b + i + 1, n - i - 1)) / u[0]
    return True


cdef inline void gather(
    const Row* row, const floating* fixed, Py_ssize_t start, Py_ssize_t stop,
    real* restrict block, Py_ssize_t ld, real* restrict b,
) noexcept nogil:
    """Fill `block` with sqrt(w_j) y_j for some entries, and add their c_j p_j y_j to b.

    The bias comes last here, to keep the factors aligned.
    """
    cdef const floating* y
    cdef real* z
    cdef real root, target
    cdef Py_ssize_t j, f, k = row.k
    for j in range(start, stop):
        if j + AHEAD < row.n_ahead:
            prefetch_row(fixed, row.columns[j + AHEAD], row.width)
        y = fixed + <Py_ssize_t> row.columns[j] * row.width
        z = block + (j - start) * ld
        root = <real> sqrt((<floating*> row.w)[j])
        target = <real> (<floating*> row.c)[j] * <real> (<floating*> row.p)[j]
        for f in range(k):
            z[f] = root * <real> y[f]
            b[f] += target * <real> y[f]
        if row.first:
            z[k] = root
            b[k] += target


cdef inline void form_system(
    const Row* row, const floating* fixed, real* b, const real* d, real* a
) noexcept nogil:
    """Fill in the upper triangle of A, and add the entries' part to b."""
    cdef int f, j, m = row.k - row.first
    cdef Py_ssize_t start = 0, stop, ld = padded(m)
    cdef real* block = a + ld * ld
    memset(a, 0, (ld + min(row.n, <Py_ssize_t> BLOCK)) * ld * sizeof(real))
    while start < row.n:
        stop = min(start + BLOCK, row.n)
        gather(row, fixed, start, stop, block, ld, b)
        add_gram(m, stop - start, block, ld, a)
        start = stop
    for f in range(m):
        a[f * ld + f] += d[f]
    for f in range(row.k if row.gram else 0):
        for j in range(f, row.k):
            a[f * ld + j] += <real> row.gram_weight * (<const floating*> row.gram)[f * row.k + j]


cdef inline bint solve_primal(
    const Row* row, const floating* fixed, real* b, real* d, real* work, real jitter
) noexcept nogil:
    """Solve A x = b as it stands, with A's diagonal raised by the share `jitter`."""
    cdef int f, m = row.k - row.first
    cdef Py_ssize_t ld = padded(m)
    cdef real* a = work + ld
    form_system(row, fixed, b, d, a)
    if jitter:
        for f in range(m):
            a[f * ld + f] += jitter * a[f * ld + f] + 1e-30
    return solve_system(m, a, ld, b, work)


cdef inline bint solve_dual(
    const Row* row, const floating* fixed, real* b, real* d, real* work
) noexcept nogil:
    """Solve through an n x n system, for a row with fewer entries than unknowns (Woodbury).

    With Z the rows sqrt(w_j) y_j / sqrt(d), the inverse of I + Z'Z is I - Z' (I + Z Z')^-1 Z.
    """
    cdef int f, i, j, n = row.n, m = row.k - row.first
    cdef Py_ssize_t ld = padded(m), lda = padded(n)
    cdef real* dual = work + ld
    cdef real* z = dual + ld
    cdef real* a = z + n * ld
    cdef real* columns = a + lda * lda
    for f in range(m):
        if not d[f] > 0:
            return False
    gather(row, fixed, 0, n, z, ld, b)
    for f in range(m):
        d[f] = <real> (1 / sqrt(d[f]))
        b[f] *= d[f]
    for i in range(n):
        for f in range(m):
            z[i * ld + f] *= d[f]
        dual[i] = dot(z + i * ld, b, m)
    if n > SMALL:
        memset(a, 0, (lda + m) * lda * sizeof(real))
        for i in range(n):
            for f in range(m):
                columns[f * lda + i] = z[i * ld + f]
        add_gram(n, m, columns, lda, a)
    else:
        for i in range(n):
            for j in range(i, n):
                a[i * lda + j] = dot(z + i * ld, z + j * ld, m)
    for i in range(n):
        if a[i * lda + i] > sqrt(headroom(b[0])) * 10:  # The subtraction below would cancel.
            return False
        a[i * lda + i] += 1
    if not solve_system(n, a, lda, dual, work):
        return False
    for i in range(n):
        axpy(-dual[i], z + i * ld, b, m)
    for f in range(m):
        b[f] *= d[f]
    return True


cdef inline void load_prior(const Row* row, floating _type, real* b, real* d) noexcept nogil:
    """Copy the row's h and d, with the bias last."""
    cdef int f, k = row.k
    for f in range(k):
        b[f], d[f] = <real> (<floating*> row.h)[f], <real> (<floating*> row.d)[f]
    b[k], d[k] = <real> (<floating*> row.h)[BIAS], <real> (<floating*> row.d)[BIAS]


cdef inline void store_solution(const Row* row, const real* solution, floating* x) noexcept nogil:
    cdef int f
    for f in range(row.k):
        x[f] = <floating> solution[f]
    x[BIAS] = <floating> solution[row.k] if row.first else 0


cdef inline bint attempt(const Row* row, floating* x, bint dual, real jitter) noexcept nogil:
    """Solve for x in the type of `jitter`. If that is too imprecise, return False instead."""
    cdef int k = row.k
    cdef real* b = <real*> row.matrices
    cdef real* d = b + padded(k + 1)
    cdef real* work = d + padded(k + 1)
    cdef const floating* fixed = <const floating*> row.fixed
    load_prior(row, x[0], b, d)
    if not (
        solve_dual(row, fixed, b, d, work) if dual
        else solve_primal(row, fixed, b, d, work, jitter)
    ):
        return False
    store_solution(row, b, x)
    return True


cdef inline bint solve_directly(const Row* row, floating* x) noexcept nogil:
    """Solve the cheapest way that is precise enough. False only if the input is not finite."""
    cdef bint dual = 4 * row.n < 3 * row.k and not row.gram
    return (
        attempt(row, x, dual, <floating> 0)
        or attempt(row, x, False, <double> 0)
        or attempt(row, x, False, <double> 1e-9)  # A is singular: any minimiser will do.
    )
