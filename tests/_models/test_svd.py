import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from alsrec import ImputedSVD
from alsrec._core.dataset import Query
from alsrec._core.reading import read_entries
from alsrec._data.entries import ITEMS

each_fill = pytest.mark.parametrize("fill", ["user", "item", "global"])


def make(shape):
    random = np.random.default_rng(0)
    ratings = np.where(random.random(shape) < 0.4, random.integers(-2, 6, shape), np.nan)
    ratings[1] = ratings[:, 2] = np.nan
    return ratings


def filled(ratings, fill, weights=None):
    masked = np.ma.masked_invalid(ratings)
    overall = np.ma.average(masked, weights=weights)
    if fill == "global":
        return masked.filled(overall)
    means = np.ma.average(masked, axis=int(fill == "user"), weights=weights, keepdims=True)
    return np.where(masked.mask, means.filled(overall), ratings)


def truncated(matrix, k):
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return u[:, :k] * s[:k] @ vt[:k], s[:k]


@each_fill
@pytest.mark.parametrize(("shape", "k"), [((60, 40), 5), ((30, 70), 1), ((9, 30), 6), ((30, 9), 6)])
def test_it_equals_the_svd_of_the_dense_filled_matrix(fill, shape, k):
    ratings = make(shape)
    model = ImputedSVD(k, fill=fill, missing_values=np.nan, random_state=0).fit(ratings)
    expected, values = truncated(filled(ratings, fill), k)
    assert_allclose(model.decision_function(ratings), expected, atol=1e-8)
    assert_allclose(model.singular_values_, values)
    for factors in (model.user_factors_, model.item_factors_):
        assert_allclose(factors.T @ factors, np.diag(values), atol=1e-8)


@each_fill
def test_items_fold_in_to_their_own_factors(fill):
    ratings = make((60, 40))
    model = ImputedSVD(5, fill=fill, missing_values=np.nan, random_state=0).fit(ratings)
    by_item = read_entries(model, ratings, None).transpose(1)
    assert_allclose(
        model.predictor_.fold_in(ITEMS, Query(by_item), 1).factors, model.item_factors_, atol=1e-8
    )


@each_fill
def test_weights_count_in_the_means_and_zero_makes_a_gap(fill):
    ratings = make((60, 40))
    weights = np.random.default_rng(1).integers(0, 4, ratings.shape).astype(float)
    model = ImputedSVD(4, fill=fill, missing_values=np.nan, random_state=0)
    model.fit(ratings, entry_weight=weights)
    expected = truncated(filled(np.where(weights > 0, ratings, np.nan), fill, weights), 4)[0]
    assert_allclose(model.user_factors_ @ model.item_factors_.T, expected, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 4), (50, 60)])
@pytest.mark.parametrize("rating", [0, 4, 1e-20, 1e20])
def test_components_beyond_the_rank_are_zero(dtype, shape, rating):
    ratings = sparse.csr_array(sparse.eye_array(*shape), dtype=dtype)
    ratings.data[:] = rating
    model = ImputedSVD(6, random_state=0).fit(ratings)
    assert not model.item_factors_[:, 1:].any()
    assert_allclose(model.decision_function(ratings), np.full(shape, rating), rtol=1e-5)


def test_a_matrix_too_large_to_fill_is_fitted():
    n = 100_000  # 80 GB if dense.
    ratings = sparse.csr_array(([1.0, 5, 2, 5], ([0, 0, 7, 9], [0, 5, 5, 3])), shape=(n, n))
    model = ImputedSVD(1, random_state=0).fit(ratings)
    assert_allclose(model.decision_function(ratings[[0, 7, 8]])[:, -1], [3, 2, 3.25], rtol=1e-4)


def test_a_contribution_is_what_the_score_loses_without_that_rating():
    ratings = make((60, 40))
    model = ImputedSVD(5, fill="item", missing_values=np.nan, random_state=0).fit(ratings)
    rated = np.flatnonzero(~np.isnan(ratings[0]))
    without = np.where(np.eye(40)[rated], np.nan, ratings[0])
    losses = model.decision_function(ratings[:1])[0, 7] - model.decision_function(without)[:, 7]
    assert_allclose(
        model.predictor_.contributions(read_entries(model, ratings[:1], None), 7, 1),
        losses,
        atol=1e-12,
    )
