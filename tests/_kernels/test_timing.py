import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from alsrec._data.entries import Entries
from alsrec._kernels import timing


def random_cells(dtype):
    matrix = sparse.random_array((300, 70), density=0.3, rng=0, format="lil", dtype=dtype)
    matrix[[0, 7, 299]] = 0
    return Entries.from_csr(matrix.tocsr())


@pytest.mark.parametrize("n_threads", [1, 2])
def test_summaries_are_those_of_each_pairs_events(n_threads):
    rng, pairs = np.random.default_rng(0), random_cells(np.float32)
    counts = rng.integers(1, 4, len(pairs.indices))
    starts = np.append(0, counts.cumsum())
    times = (rng.integers(-60, 5, starts[-1]) / 8).astype(np.float32)
    log = Entries(starts[pairs.indptr], pairs.indices.repeat(counts), times, 70)
    expected = []
    for pair, row in enumerate(pairs.row_numbers()):
        own = times[starts[pair] : starts[pair + 1]]
        every = times[log.indptr[row] : log.indptr[row + 1]]
        steps = min(len(set(every[every > own.max()])), timing.MOST_STEPS)
        expected.append((own.max(), steps, len(own), (0.5 ** ((every.max() - own) / 3)).sum()))
    names = "last", "steps", "counts", "faded"
    found = timing.summarize(log, pairs, *names, half_life=3, n_threads=n_threads)
    assert found.steps.max() == timing.MOST_STEPS
    assert_allclose(np.transpose([getattr(found, name) for name in names]), expected, rtol=1e-5)
    for name in names:
        alone = timing.summarize(log, pairs, name, half_life=3)
        assert_array_equal(getattr(alone, name), getattr(found, name), name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 7, 33])
def test_sums_and_products_of_rows_match_dense_ones(dtype, width):
    rng, cells = np.random.default_rng(0), random_cells(dtype)
    rows, vectors = (rng.normal(size=(n, width)).astype(dtype) for n in (70, 300))
    tolerance = 200 * np.finfo(dtype).eps
    sums = timing.add_rows(cells, cells.values, rows, 2)
    assert_allclose(sums, cells.to_csr().toarray() @ rows, atol=tolerance)
    products = (vectors @ rows.T)[cells.row_numbers(), cells.indices]
    assert_allclose(timing.dot_rows(cells, vectors, rows, 2), products, atol=tolerance)


INDPTR, N_HITS = np.array([0, 1, 6, 46]), np.array([1, 2, 5])


def test_the_smooth_gain_has_the_slopes_of_finite_differences():
    scores = np.random.default_rng(0).normal(size=46).astype(np.float32)

    def total(scores):
        return timing.smooth_gains(INDPTR, N_HITS, scores, 1)[0].sum()

    steps = 0.02 * np.eye(46, dtype=np.float32)
    expected = [(total(scores + step) - total(scores - step)) / 0.04 for step in steps]
    assert_allclose(timing.smooth_gains(INDPTR, N_HITS, scores, 2)[1], expected, 0.01, 2e-5)


def test_with_scores_far_apart_the_smooth_gain_is_a_faded_dcg():
    scores = 1000 * np.random.default_rng(0).permutation(46).astype(np.float32)
    expected = []
    for own, n_hits in zip(np.split(scores, INDPTR[1:-1]), N_HITS, strict=True):
        ranks = (own > own[:n_hits, None]).sum(axis=1)
        expected.append((1 / np.log2(ranks + 2) / (1 + (ranks / 15) ** 2)).sum())
    assert_allclose(timing.smooth_gains(INDPTR, N_HITS, scores, 1)[0], expected, rtol=1e-4)
