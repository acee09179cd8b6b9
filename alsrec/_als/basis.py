"""Changes of basis that leave every score as it is."""

import numpy as np
from scipy.linalg import eigh, lapack, solve_triangular

#: As a share of a Gram matrix's trace. It covers rounding, and having more factors than rows.
_RIDGE = 1e-6
_TINY = 1e-20


def principal_axes(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, largest first, and eigenvectors of a Gram matrix."""
    values, vectors = eigh(gram, driver="evd", check_finite=False)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])


def whitening(gram: np.ndarray) -> np.ndarray:
    """A matrix that makes factors with this Gram matrix orthonormal, as far as they have rank."""
    inverse, _ = lapack.dtrtri(_root(gram), lower=True)
    return inverse.T


def balance(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A and its inverse transpose B that minimise trace(A' first A) + trace(B' second B).

    With the sides' Gram matrices weighted by lambda, that sum is the penalty on their factors.
    Alternating solves creep towards this minimum; going there at once saves most of the sweeps.
    A' first A comes out diagonal. Return that diagonal, A and B.
    """
    if not min(first.trace(), second.trace()) > _TINY:
        values, vectors = principal_axes(first)
        return values, vectors, vectors
    lower = _root(second)
    values, vectors = principal_axes(lower.T @ first @ lower)
    forward = lower @ vectors
    stretch = (values + _RIDGE * first.trace() * (forward**2).sum(axis=0)) ** 0.25
    backward = solve_triangular(lower, vectors, trans="T", lower=True, check_finite=False)
    return values / stretch**2, forward / stretch, backward * stretch


def _root(gram: np.ndarray) -> np.ndarray:
    """The lower Cholesky factor, with a ridge."""
    return np.linalg.cholesky(gram + (_RIDGE * gram.trace() + _TINY) * np.eye(len(gram)))


def nearest_rotation(products: np.ndarray) -> np.ndarray:
    """The orthogonal R that minimises |A R - B|, given A' B (the Procrustes problem)."""
    left, _, right = np.linalg.svd(products.astype(float))
    return left @ right


def rotate_after_bias(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply the factors in vectors of length 1 + k by `matrix`, and leave their bias."""
    rotated = vectors.copy()
    rotated[..., 1:] = vectors[..., 1:] @ matrix.astype(vectors.dtype)
    return rotated
