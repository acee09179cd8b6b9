import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from alsrec._data.entries import Entries
from alsrec._kernels import threads
from alsrec._kernels.neighbours import nearest_items


def as_entries(dense):
    matrix = sparse.csr_array(dense)
    return Entries(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, dense.shape[1])


def search(weights, items, norms, shrinkage, n, n_threads):
    by_item, by_user = as_entries(weights.T[items]), as_entries(weights)
    return nearest_items(by_item, by_user, items, norms, shrinkage, n, n_threads)


def dense_formula(weights, items, norms, shrinkage, n):
    products = weights.T[items] @ weights
    products[np.arange(len(items)), items] = 0
    similarities = products / np.where(products, np.outer(norms[items], norms) + shrinkage, 1)
    similarities = np.pad(similarities, ((0, 0), (0, n)))
    best = np.argsort(-similarities, axis=1, kind="stable")[:, :n]
    similarities = np.take_along_axis(similarities, best, axis=1)
    return np.where(similarities, best, 0), similarities


def best_first(neighbours, similarities):
    order = np.lexsort((neighbours, -similarities))
    return np.take_along_axis(neighbours, order, 1), np.take_along_axis(similarities, order, 1)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    n_users=st.sampled_from([1, 7, 60]),
    n_items=st.sampled_from([1, 2, 40, 500]),
    density=st.sampled_from([0, 0.03, 0.2, 1]),
    share=st.sampled_from([0.1, 1]),
    shrinkage=st.sampled_from([0, 3]),
    n=st.sampled_from([0, 1, 5, 30, 600]),
    dtype=st.sampled_from([np.float32, np.float64]),
    n_threads=st.integers(1, 2),
    seed=st.integers(0, 1000),
)
def test_neighbours_equal_a_stable_sort(
    n_users, n_items, density, share, shrinkage, n, dtype, n_threads, seed
):
    rng = np.random.default_rng(seed)
    # With whole numbers only the division rounds, and many similarities tie.
    shape = n_users, n_items
    weights = (rng.integers(1, 3, shape) * (rng.random(shape) < density)).astype(dtype)
    norms = (rng.choice([1, 2, 3, 2000], n_items) * weights.any(axis=0)).astype(dtype)
    items = rng.permutation(n_items)[: int(share * n_items)]
    found = search(weights, items, norms, shrinkage, n, n_threads)
    assert (found[0].dtype, found[1].dtype) == (np.int32, dtype)
    np.testing.assert_equal(best_first(*found), dense_formula(weights, items, norms, shrinkage, n))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_and_batches_change_no_bit(monkeypatch, dtype):
    rng = np.random.default_rng(0)
    weights = (rng.random((80, 300)) * (rng.random((80, 300)) < 0.04)).astype(dtype)
    problem = weights, np.arange(300), np.linalg.norm(weights, axis=0), 0.5, 10
    whole = search(*problem, n_threads=1)
    np.testing.assert_allclose(best_first(*whole)[1], dense_formula(*problem)[1], rtol=1e-5)
    monkeypatch.setattr(threads, "BATCH_WORK", 1)
    np.testing.assert_equal(search(*problem, n_threads=2), whole)
