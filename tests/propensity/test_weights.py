import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit

from alsrec import ImplicitALS, Recommender
from alsrec.datasets import make_impressions
from alsrec.propensity import (
    effective_sample_size,
    estimate_position_bias,
    inverse_propensity_weights,
)


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, lambda x: pa.chunked_array([x])])
def test_weights_are_clipped_inverses_with_a_mean_of_one(column):
    weights = inverse_propensity_weights(column([1.0, 0.5, 0.01]), clip=1 / 3)
    np.testing.assert_allclose(weights, [0.5, 1, 1.5])
    assert effective_sample_size(column(weights)) == pytest.approx(9 / 3.5)


def test_automatic_clipping_caps_only_extremes_whatever_the_scale():
    propensity = np.array([0.5] * 99 + [0.001])
    expected = np.array([2] * 99 + [10 * (99 * 2 + 1000) / 100])
    np.testing.assert_allclose(inverse_propensity_weights(propensity, normalize=False), expected)
    np.testing.assert_allclose(
        inverse_propensity_weights(propensity / 1e6), expected / expected.mean()
    )


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
def test_only_observed_cells_are_checked_and_weighted(form):
    weights = inverse_propensity_weights(
        form([[0.5, 0], [7, 0.25]]), observed=form([[4, 0], [0, 2]])
    )
    np.testing.assert_allclose(weights.toarray(), [[2 / 3, 0], [0, 4 / 3]])
    assert effective_sample_size(weights) == pytest.approx(36 / 20)


def test_matrices_keep_their_shape_and_are_not_changed():
    stored = sparse.csr_array([[0.5, 0], [0, 0.25]])
    weights = inverse_propensity_weights(stored, normalize=False)
    np.testing.assert_array_equal(weights.toarray(), [[2, 0], [0, 4]])
    assert stored.data.tolist() == [0.5, 0.25]
    assert inverse_propensity_weights([[1, 0.5]], normalize=False).tolist() == [[1, 2]]


@pytest.mark.parametrize("bad", [0, -0.1, 1.01, np.nan, np.inf])
@pytest.mark.parametrize("clip", ["auto", None, 0.1])
def test_propensities_outside_the_unit_interval_are_refused_even_if_clipped(bad, clip):
    with pytest.raises(ValueError, match="propensity"):
        inverse_propensity_weights([0.5, bad], clip=clip)
    with pytest.raises(ValueError, match="propensity must lie"):
        inverse_propensity_weights([[0.5, bad]], observed=[[1, 1]], clip=clip)


def test_misaligned_propensities_are_refused():
    frame = pd.DataFrame([[0.5, 0.25]], columns=[10, 20])
    with pytest.raises(ValueError, match="columns of propensity"):
        inverse_propensity_weights(frame, observed=frame[[20, 10]])
    with pytest.raises(ValueError, match="has shape"):
        inverse_propensity_weights(frame.T, observed=frame)
    with pytest.raises(ValueError, match="a cell twice"):
        inverse_propensity_weights(sparse.coo_array(([0.2, 0.2], ([0, 0], [0, 0]))))


def test_weighted_training_ranks_by_true_relevance_better():
    log, truth = make_impressions(1000, 200, n_lists=50, return_truth=True, random_state=0)
    clicks, relevance = log[log.clicked], expit(truth.user_factors @ truth.item_factors.T)
    weights = inverse_propensity_weights(estimate_position_bias(log).propensity(clicks.position))
    recommender = Recommender(ImplicitALS(8, reg=30, alpha=3, confidence="linear"), random_state=0)

    def quality(sample_weight):
        top = recommender.fit(clicks, sample_weight=sample_weight).recommend(range(1000))
        return relevance[top.user, top.item].mean()

    assert quality(weights) > quality(None) + 0.05


def test_the_smallest_propensities_give_finite_weights():
    np.testing.assert_allclose(inverse_propensity_weights([0.5, 1e-320]), [0, 2], atol=1e-9)
