"""The one-byte sketch bounds every score, and changes no list."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from alsrec._kernels import ranking
from alsrec._kernels.ranking import Catalogue, RankingIndex
from alsrec._kernels.sketch import Sketch


def rows(n, k, seed):
    random = np.random.default_rng(seed)
    sizes = np.exp(random.normal(0, 0.2, (n, 1))) * (random.random((n, 1)) > 0.02)
    return (sizes * random.normal(size=(n, k))).astype(np.float32)


@pytest.mark.parametrize("size", [1e-25, 1, 1e12])
def test_a_row_is_within_its_stated_error(size):
    factors, items = rows(3000, 37, 0) * np.float32(size), np.arange(3000)[::-1]
    sketch, scale = Sketch(37, 8), rows(3000, 1, 1).ravel()
    sketch.write(np.arange(3000), items, factors, scale)
    codes, terms = (np.hstack(list(panels)).T for panels in (sketch.codes, sketch.terms))
    gaps = (factors * scale[:, None].astype(float))[items] - terms[:, :1].astype(float) * codes
    assert (np.linalg.norm(gaps, axis=1) <= terms[:, 1]).all()


@pytest.mark.parametrize("k", [2, 64, 300])
@pytest.mark.parametrize("size", [1e-30, 1, 1e25])
def test_no_sum_overflows_where_all_terms_are_as_large_as_can_be(k, size, monkeypatch):
    monkeypatch.setattr(ranking, "_SKETCH_BYTES", 0)
    monkeypatch.setattr(ranking, "_SKETCH_QUERIES", 1)
    factors = np.sign(rows(900, k, 0)) * (1 + 1e-3 * rows(900, 1, 1))
    queries = np.vstack([factors[::100], np.eye(1, k), np.zeros(k)]).astype("f4") * np.float32(size)
    expected = RankingIndex(Catalogue(factors)).top(queries, 3).padded(3)
    index = RankingIndex(Catalogue(factors))
    found = [index.top(query[None], 3).padded(3) for query in queries]
    assert_array_equal(np.concatenate(found, axis=1), expected)


@pytest.mark.parametrize("by_cosine", [False, True])
@pytest.mark.parametrize("k", [1, 20, 132])
def test_lists_are_the_same_with_a_sketch_and_after_updates(k, by_cosine, monkeypatch):
    monkeypatch.setattr(ranking, "_SKETCH_BYTES", 0)
    monkeypatch.setattr(ranking, "_SKETCH_QUERIES", 1)
    factors, bias, queries = rows(2300, k, 1), rows(2300, 1, 2).ravel(), rows(40, k, 3)
    # Near-copies differ by less than the sketch can tell.
    factors[1000:2000] = factors[:1000] + 1e-3 * rows(1000, k, 4)
    bias[1000:2000] = bias[:1000]
    index = RankingIndex(Catalogue(factors[:2000], bias[:2000]), by_cosine)
    for _ in range(2):
        expected = RankingIndex(index.catalogue).top(queries, 7).padded(7)
        found = [index.top(query[None], 7).padded(7) for query in queries]
        assert index._sketch is not None
        assert_array_equal(np.concatenate(found, axis=1), expected)
        factors[:50] = 3 * rows(50, k, 5)
        index.update(Catalogue(factors, bias), np.r_[:50, 2000:2300])
