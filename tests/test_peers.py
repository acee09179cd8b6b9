"""The mappings in doc/migrating.rst.

With more factors than the penalty lets a model use, each objective has one minimum in the scores.
So two libraries that minimise the same objective must end with the same scores.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import small_counts, small_ratings
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from alsrec import ExplicitALS, ImplicitALS, Recommender

SETTINGS = {"n_components": 24, "max_iter": 300, "tol": 0, "random_state": 0}


def implicit_scores(values, alpha, regularization):
    als = pytest.importorskip("implicit.cpu.als")
    with threadpool_limits(1, "blas"):
        peer = als.AlternatingLeastSquares(
            24, regularization, alpha, iterations=300, num_threads=1, random_state=0
        )
        peer.fit(csr_matrix(values), show_progress=False)
    return peer.user_factors @ peer.item_factors.T


def linear_scores(values, **parameters):
    model = ImplicitALS(confidence="linear", **parameters, **SETTINGS)
    return model.fit(values).transform(values) @ model.item_factors_.T


def test_on_clicks_the_alpha_of_implicit_is_one_more():
    clicks = np.sign(small_counts())
    expected = implicit_scores(clicks, alpha=4, regularization=3)
    assert_allclose(linear_scores(clicks, alpha=3, reg=3), expected, atol=2e-3)
    assert np.abs(linear_scores(clicks, alpha=4, reg=3) - expected).max() > 0.02


def test_on_counts_implicit_takes_the_whole_confidence():
    counts = small_counts()
    expected = implicit_scores(counts, alpha=2, regularization=8)
    excess = np.where(counts > 0, 2 * counts - 1, 0)
    assert_allclose(linear_scores(excess, alpha=1, reg=8), expected, atol=2e-3)


@pytest.mark.parametrize("biased", [True, False])
def test_the_penalty_of_surprise_grows_with_the_count(biased):
    surprise = pytest.importorskip("surprise")
    table = (
        pd.DataFrame(small_ratings(16, 12, density=0.7))
        .stack()
        .dropna()
        .rename("rating")
        .reset_index()
    )
    data = surprise.Dataset.load_from_df(table, surprise.Reader()).build_full_trainset()
    peer = surprise.SVD(24, 40_000, biased, lr_all=1e-3, reg_all=0.2, random_state=0).fit(data)
    pairs = [(user, item) for user in set(table["level_0"]) for item in set(table["level_1"])]
    expected = [peer.predict(*pair, clip=False).est for pair in pairs]

    def scores(reg_scaling):
        model = ExplicitALS(reg=0.2, reg_scaling=reg_scaling, fit_bias=biased, **SETTINGS)
        return (
            Recommender(model, user="level_0", item="level_1")
            .fit(table, table["rating"])
            .predict(pairs)
        )

    assert_allclose(scores("count"), expected, atol=0.02)
    assert np.abs(scores("none") - expected).max() > 0.5
