"""Changes of basis that leave every score as it is."""

import numpy as np
from scipy.linalg import eigh, solve_triangular


def principal_axes(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, largest first, and eigenvectors of a Gram matrix."""
    values, vectors = eigh(gram, driver="evd", check_finite=False)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])


def balance(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A and its inverse transpose B that minimise trace(A' first A) + trace(B' second B).

    With the sides' Gram matrices weighted by lambda, that sum is the penalty on their factors.
    Alternating solves creep towards this minimum; going there at once saves most of the sweeps.
    Both products come out as the same diagonal matrix.
    """
    identity = np.eye(len(first))
    if not min(first.trace(), second.trace()) > 1e-20:
        return identity, identity
    # The ridge covers rounding, and keeps A invertible where there are more factors than rows.
    first, second = (gram + 1e-6 * gram.trace() * identity for gram in (first, second))
    lower = np.linalg.cholesky(first)
    values, vectors = principal_axes(lower.T @ second @ lower)
    stretch = np.maximum(values, 1e-12 * values[0]) ** 0.25
    inverse = solve_triangular(lower, vectors, trans="T", lower=True, check_finite=False)
    return inverse * stretch, lower @ vectors / stretch


def nearest_rotation(products: np.ndarray) -> np.ndarray:
    """The orthogonal R that minimises |A R - B|, given A' B (the Procrustes problem)."""
    left, _, right = np.linalg.svd(products.astype(float))
    return left @ right


def rotate_after_bias(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply the factors in vectors of length 1 + k by `matrix`, and leave their bias."""
    rotated = vectors.copy()
    rotated[..., 1:] = vectors[..., 1:] @ matrix.astype(vectors.dtype)
    return rotated
