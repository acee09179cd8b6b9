# One wrapper per BLAS or LAPACK routine, for both dtypes and for row-major matrices.
# A name that starts with `ld` is the distance between two rows of that matrix.

from cython cimport floating
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack


cdef inline void gemm(
    bint transpose_b, int m, int n, int k, const floating* a, int lda, const floating* b, int ldb,
    floating* c, int ldc,
) noexcept nogil:
    """c = a b, or a b' with `transpose_b`, where a is m x k and c is m x n."""
    cdef floating one = 1, zero = 0
    cdef char op = b"T" if transpose_b else b"N"
    if floating is float:
        blas.sgemm(&op, b"N", &n, &m, &k, &one, <float*> b, &ldb, <float*> a, &lda, &zero, c, &ldc)
    else:
        blas.dgemm(
            &op, b"N", &n, &m, &k, &one, <double*> b, &ldb, <double*> a, &lda, &zero, c, &ldc
        )


cdef inline void syrk(
    bint of_rows, int n, int k, const floating* a, int lda, floating beta, floating* c, int ldc,
) noexcept nogil:
    """The upper triangle of the n x n matrix c = beta c + a' a, or a a' with `of_rows`."""
    cdef floating one = 1
    cdef char op = b"T" if of_rows else b"N"
    if floating is float:
        blas.ssyrk(b"L", &op, &n, &k, &one, <float*> a, &lda, &beta, c, &ldc)
    else:
        blas.dsyrk(b"L", &op, &n, &k, &one, <double*> a, &lda, &beta, c, &ldc)


cdef inline bint potrf(int n, floating* a, int lda) noexcept nogil:
    """Replace the upper triangle of a by u with a = u' u. False unless a is positive definite."""
    cdef int info
    if floating is float:
        lapack.spotrf(b"L", &n, a, &lda, &info)
    else:
        lapack.dpotrf(b"L", &n, a, &lda, &info)
    return info == 0


cdef inline void solve_upper(
    bint transpose, int m, int n, const floating* u, int ldu, floating* b, int ldb,
) noexcept nogil:
    """b = b inv(u), or b inv(u') with `transpose`, where b is m x n and u is upper triangular."""
    cdef floating one = 1
    cdef char op = b"T" if transpose else b"N"
    if floating is float:
        blas.strsm(b"L", b"L", &op, b"N", &n, &m, &one, <float*> u, &ldu, b, &ldb)
    else:
        blas.dtrsm(b"L", b"L", &op, b"N", &n, &m, &one, <double*> u, &ldu, b, &ldb)
