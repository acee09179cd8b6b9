import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from alsrec._data.entries import Entries
from alsrec._kernels import threads
from alsrec._kernels.ranking import Catalogue, Lists, RankingIndex, SparseScores, sparse_pair_scores


def brute_force(catalogue, queries, n, eligible=True, added=0):
    factors, bias, scale = catalogue
    scores = queries @ factors.T * (1 if scale is None else scale) + (0 if bias is None else bias)
    scores = scores + added
    scores = np.pad(np.where(eligible, scores, -np.inf), ((0, 0), (0, n)), constant_values=-np.inf)
    items = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    scores = np.take_along_axis(scores, items, axis=1)
    return np.where(np.isinf(scores), -1, items), scores


def stacked(searches):
    parts = [found.padded(found.lengths[0]) for found in searches]
    return tuple(map(np.vstack, zip(*parts, strict=True)))


def as_lists(mask):
    matrix = sparse.csr_array(mask)
    return Lists(matrix.indptr, matrix.indices)


def small_integers(rng, shape, dtype):
    """Sums of these are exact and often tie. Rows differ in size, so that tiles are skipped."""
    return (rng.integers(-2, 3, shape) * rng.choice([0, 1, 1, 1, 8], (shape[0], 1))).astype(dtype)


def as_entries(dense):
    matrix = sparse.csr_array(dense)
    return Entries(matrix.indptr.astype(np.int64), matrix.indices, matrix.data, dense.shape[1])


def sparse_part(rng, kind, n_queries, n_items, dtype):
    """Sparse scores of both signs, and the same as a dense matrix."""
    shape = n_queries, n_items if kind == "identity" else 20
    kept = rng.random(shape) < rng.choice([0, 0.1, 0.9], p=[0.1, 0.6, 0.3])
    weights = small_integers(rng, shape, dtype) * kept
    if kind == "identity":
        return SparseScores(as_entries(weights), None), weights
    # Links are unordered, repeat and cancel, and a fifth or more are zeros.
    width = rng.choice([0, 4, 60], p=[0.1, 0.5, 0.4])
    columns = rng.integers(n_items, size=(20, width), dtype=np.int32)
    values = small_integers(rng, columns.shape, dtype)
    links = Entries(np.arange(21) * width, columns.ravel(), values.ravel(), n_items)
    return SparseScores(as_entries(weights), links), weights @ links.to_csr().toarray()


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    n_queries=st.sampled_from([0, 1, 3, 9, 270]),
    n_items=st.sampled_from([1, 31, 256, 257, 1100]),
    k=st.sampled_from([1, 3, 16, 37]),
    n=st.sampled_from([1, 2, 10, 300]),
    dtype=st.sampled_from([np.float32, np.float64]),
    options=st.sets(
        st.sampled_from(["bias", "scale", "allowed", "banned", "excluded", "candidates"])
    ),
    kind=st.sampled_from([None, "identity", "links"]),
    n_threads=st.integers(1, 2),
    seed=st.integers(0, 1000),
)
def test_results_equal_a_stable_sort(
    n_queries, n_items, k, n, dtype, options, kind, n_threads, seed
):
    rng = np.random.default_rng(seed)
    catalogue = Catalogue(
        small_integers(rng, (n_items, k + 2), dtype)[:, :k],
        rng.integers(-9, 9, n_items).astype(dtype) if "bias" in options else None,
        rng.choice([-1, 0.5, 2], n_items).astype(dtype) if "scale" in options else None,
    )
    queries = small_integers(rng, (n_queries, k), dtype)
    eligible, filters = np.ones((n_queries, n_items), bool), {}
    for name in sorted(options - {"bias", "scale"}):
        shared = name in ("allowed", "banned")
        mask = rng.random(n_items if shared else eligible.shape) < rng.choice([0, 0.1, 0.5, 0.9])
        filters[name] = np.flatnonzero(mask) if shared else as_lists(mask)
        eligible &= mask if name in ("allowed", "candidates") else ~mask

    part, added = sparse_part(rng, kind, n_queries, n_items, dtype) if kind else (None, 0)

    found = RankingIndex(catalogue).top(queries, n, sparse=part, n_threads=n_threads, **filters)
    np.testing.assert_equal(found.padded(n), brute_force(catalogue, queries, n, eligible, added))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_scores_round_alike_however_they_are_asked_for(dtype):
    rng = np.random.default_rng(0)
    factors, bias = rng.normal(size=(700, 21)).astype(dtype), rng.normal(size=700).astype(dtype)
    index, queries = RankingIndex(Catalogue(factors, bias, bias)), rng.normal(size=(40, 21))
    weights, links = (
        as_entries((rng.normal(size=shape) * (rng.random(shape) < 0.2)).astype(dtype))
        for shape in [(40, 15), (15, 700)]
    )
    part = SparseScores(weights, links)
    together = index.top(queries, 50, sparse=part, n_threads=2).padded(50)
    alone = [
        index.top(queries[[i]], 50, sparse=SparseScores(weights.rows(slice(i, i + 1)), links))
        for i in range(40)
    ]
    listed = index.top(queries, 50, sparse=part, candidates=as_lists(np.ones((40, 700))))
    np.testing.assert_equal(together, stacked(alone))
    np.testing.assert_equal(together, stacked([listed]))


@pytest.mark.parametrize("kind", ["identity", "links"])
@pytest.mark.parametrize("n_pairs", [0, 1, 500])
@pytest.mark.parametrize("seed", range(4))
def test_pair_scores_are_cells_of_the_product(monkeypatch, kind, n_pairs, seed):
    monkeypatch.setattr(threads, "BATCH_WORK", 1000)
    rng = np.random.default_rng(seed)
    part, dense = sparse_part(rng, kind, 30, 90, np.float32 if seed % 2 else np.float64)
    rows, columns = rng.integers(30, size=n_pairs), rng.integers(90, size=n_pairs)
    found = sparse_pair_scores(part, rows, columns, 90, n_threads=2)
    np.testing.assert_array_equal(found, dense[rows, columns], strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_gives_one_query_what_it_gives_a_batch(dtype):
    rng = np.random.default_rng(0)
    # The items differ only in their last bits, so that rounding decides their order.
    noise = np.finfo(dtype).eps * rng.integers(-2, 3, (700, 50))
    factors = (rng.normal(size=50) * (1 + noise)).astype(dtype)
    index, queries = RankingIndex(Catalogue(factors)), rng.normal(size=(40, 50))
    together = index.top(queries, 10).padded(10)
    alone = [index.top(query[None], 10) for query in queries]
    listed = index.top(queries, 10, candidates=as_lists(np.ones((40, 700))))
    np.testing.assert_equal(together, stacked(alone))
    np.testing.assert_equal(together, stacked([listed]))


def test_lists_and_sparse_scores_follow_their_queries_across_batches(monkeypatch):
    monkeypatch.setattr(threads, "BATCH_WORK", 1)
    rng = np.random.default_rng(0)
    catalogue = Catalogue(small_integers(rng, (40, 4), float))
    queries, seen = small_integers(rng, (300, 4), float), rng.random((300, 40)) < 0.5
    added = small_integers(rng, seen.shape, float)
    part = SparseScores(as_entries(added), None)
    found = RankingIndex(catalogue).top(queries, 5, sparse=part, excluded=as_lists(seen))
    np.testing.assert_equal(found.padded(5), brute_force(catalogue, queries, 5, ~seen, added))


def test_each_query_can_have_its_own_n(monkeypatch):
    monkeypatch.setattr(threads, "BATCH_WORK", 1e6)
    rng = np.random.default_rng(0)
    catalogue = Catalogue(small_integers(rng, (600, 4), float))
    queries, n = small_integers(rng, (300, 4), float), rng.integers(1, 50, 300)
    found = RankingIndex(catalogue).top(queries, n, n_threads=2)
    items, scores = brute_force(catalogue, queries, 50)
    wanted = np.arange(50) < n[:, None]
    np.testing.assert_equal((found.items, found.scores), (items[wanted], scores[wanted]))


def test_an_updated_index_finds_changed_and_new_items():
    rng = np.random.default_rng(0)
    factors, bias = small_integers(rng, (1400, 4), float), np.zeros(1400)
    index = RankingIndex(Catalogue(factors[:1000], bias[:1000]))
    idle = np.flatnonzero(~factors[:1000].any(axis=1))[-2:]
    factors[idle[0]], bias[idle[1]] = 100, 1000
    index.update(Catalogue(factors, bias), np.r_[idle, 1000:1400])
    queries = small_integers(rng, (20, 4), float)
    found = index.top(queries, 9).padded(9)
    np.testing.assert_equal(found, brute_force(index.catalogue, queries, 9))
