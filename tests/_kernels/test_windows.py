"""The products with the windows' matrix, against that matrix written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from alsrec._kernels.dense import aligned_copy
from alsrec._kernels.windows import Baskets


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-5)])
@pytest.mark.parametrize("k", [1, 16, 37, 150])
def test_products_are_those_of_the_dense_matrix_on_any_threads(dtype, tolerance, k):
    rng, n_baskets, n_items = np.random.default_rng(0), 300, 12
    starts = np.append(0, rng.integers(4, size=n_baskets).cumsum())
    items = rng.integers(n_items, size=starts[-1], dtype=np.int32)
    depth = np.minimum(np.arange(n_baskets) % 30, 20).astype(np.uint8)
    decay, norm = np.arange(1, 21, dtype=np.float32) ** -0.7, rng.random(n_baskets, np.float32)
    baskets, owners = (
        Baskets(starts, items, depth, decay, norm),
        np.arange(n_baskets).repeat(np.diff(starts)),
    )
    inputs, outputs = (aligned_copy(rng.normal(size=(n_items, k)).astype(dtype)) for _ in range(2))
    diagonal, pulls = rng.random(inputs.shape[1], dtype), rng.normal(size=len(items)).astype(dtype)
    A, P = np.zeros((2, n_baskets, n_items))
    for owner, item, pull in zip(owners, items, pulls, strict=True):
        P[owner, item] += pull
        for later in range(owner + 1, n_baskets):
            if later - owner <= depth[later]:
                A[later, item] += norm[later] * decay[later - owner - 1]
    wanted, Q = np.array([89, 0, 31, 31, 25]), A @ inputs

    def products(n_threads):
        return [
            baskets.queries(wanted, inputs, n_threads),
            baskets.scores(inputs, outputs, n_threads),
            baskets.spread(inputs, outputs, diagonal, None, n_threads),
            baskets.spread(inputs, outputs, diagonal, pulls, n_threads),
        ]

    spread = A.T @ (Q * diagonal)
    expected = Q[wanted], (Q @ outputs.T)[owners, items], spread, spread + A.T @ P @ outputs
    for one, two, dense in zip(products(1), products(2), expected, strict=True):
        assert_allclose(one, dense, tolerance, tolerance)
        assert_array_equal(one, two)
