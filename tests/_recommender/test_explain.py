"""Each item's share of a score. Their sum proves nothing, as the baseline is the remainder."""

import numpy as np
import pandas as pd
import pytest
from events import shares_of
from numpy.testing import assert_allclose
from reference import DenseObjective, small_ratings
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

from alsrec import BPR, ExplicitALS, ExposureALS, ImplicitALS, ImputedSVD, Recommender

RATINGS = np.delete(np.delete(small_ratings(), 3, axis=0), 5, axis=1)
RATINGS = RATINGS[np.isfinite(RATINGS).any(axis=1)]
COUNTS = np.nan_to_num(RATINGS) ** 2
SEEN = COUNTS > 0
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, SEEN.shape)
# A short history and a long one, since they take different paths through the solver.
USERS = np.abs(SEEN.sum(axis=1) - 3).argmin(), SEEN.sum(axis=1).argmax()


def fit(model, values, weights=None):
    pairs = pd.DataFrame(np.argwhere(SEEN), columns=["user", "item"])
    rec = Recommender(model, dtype="float64", random_state=0)
    return rec.fit(pairs, values[SEEN], None if weights is None else weights[SEEN])


def assert_shares(rec, formula, tolerance=1e-7):
    """`formula(user)` has a row for each item of the history, and a column for each item."""
    for user in USERS:
        expected = formula(user)
        found = np.column_stack([shares_of(rec, user, item) for item in range(0, 23, 3)])
        assert np.abs(expected).max() > 1e-3
        assert_allclose(found, expected[:, ::3], atol=tolerance * np.abs(expected).max())


def ridge_shares(design, weights, targets, penalty):
    """What each target adds to each prediction of a weighted ridge regression."""
    system = (design.T * weights) @ design + np.diag(penalty * np.ones(design.shape[1]))
    return (weights * targets)[:, None] * design @ np.linalg.solve(system, design.T)


@pytest.mark.parametrize("fit_bias", [True, False])
@pytest.mark.parametrize("reg_scaling", ["none", "weight"])
def test_ratings_with_a_fixed_penalty(fit_bias, reg_scaling):
    rec = fit(ExplicitALS(4, reg=0.7, fit_bias=fit_bias, reg_scaling=reg_scaling), RATINGS, WEIGHTS)
    model = rec.estimator_
    dense = DenseObjective(model, RATINGS, WEIGHTS)
    design = np.column_stack([np.full(23, fit_bias), model.item_factors_])

    def formula(user):
        targets, penalty = dense.targets[user] - model.item_bias_, dense.penalties[0][user]
        return ridge_shares(design, dense.weights[user], targets, penalty)[SEEN[user]]

    assert_shares(rec, formula)


def test_ratings_with_a_learned_penalty():
    """The items' posterior variances add to the penalty of the user's prior."""
    rec = fit(ExplicitALS(4, rank_by="rating"), RATINGS, WEIGHTS)
    model, predictor = rec.estimator_, rec.estimator_.predictor_
    design = np.column_stack([np.ones(23), model.item_factors_])

    def formula(user):
        weights = SEEN[user] * WEIGHTS[user] / WEIGHTS[SEEN].mean()
        targets = np.nan_to_num(RATINGS[user]) - model.global_bias_ - model.item_bias_
        doubt = np.append(0, weights @ predictor.rows[1].variances[:, 1:])
        penalty = predictor.priors[0].precision + doubt
        return ridge_shares(design, weights, targets, penalty)[SEEN[user]]

    assert_shares(rec, formula)


@pytest.mark.parametrize("updated", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"confidence": "linear", "reg_scaling": "weight", "reg": 0.02},
        {"popularity_exponent": 0.5, "unobserved_weight": 0.4},
        {"allow_negative": True},
    ],
    ids=str,
)
def test_counts(options, updated):
    counts = np.where(COUNTS == 4, -4, COUNTS) if "allow_negative" in options else COUNTS
    rec = fit(ImplicitALS(4, alpha=3, epsilon=2, **{"reg": 0.7} | options), counts * WEIGHTS)
    model, counts = rec.estimator_, counts * WEIGHTS
    if updated:  # Repeats leave each item's number of users alone.
        other = next(u for u in range(len(SEEN)) if u not in USERS and SEEN[u].sum() > 5)
        items = np.flatnonzero(counts[other] > 0)
        rec.partial_fit([(other, item) for item in items], [500] * len(items))
        assert np.abs(np.triu(model.predictor_.grams[1], 1)).max() > 1e-3
    dense = DenseObjective(model, counts)

    def formula(user):
        terms = dense.weights[user], dense.targets[user], dense.penalties[0][user]
        return ridge_shares(model.item_factors_, *terms)[SEEN[user]]

    assert_shares(rec, formula)


def test_counts_with_entry_weights():
    model = ImplicitALS(4, reg=0.7, alpha=3, confidence="linear")
    rec, dense = fit(model, COUNTS, WEIGHTS), DenseObjective(model, COUNTS, WEIGHTS)
    items = rec.estimator_.item_factors_
    assert_shares(rec, lambda u: ridge_shares(items, dense.weights[u], 1, 0.7)[SEEN[u]])


@pytest.mark.parametrize("rank_by", ["relevance", "click"])
def test_exposure(rank_by):
    rec = fit(ExposureALS(4, reg=0.8, precision=2, rank_by=rank_by), COUNTS)
    model, exposure = rec.estimator_, rec.estimator_.exposure_
    scale = exposure if rank_by == "click" else np.ones(23)
    items = model.item_factors_ / scale[:, None]

    def formula(user):
        met = exposure * norm.pdf(0, items @ model.user_factors_[user], 2**-0.5)
        weights = np.where(SEEN[user], 1, met / (met + 1 - exposure))
        return ridge_shares(items, weights, 1, 0.8 / 2)[SEEN[user]] * scale

    assert_shares(rec, formula)


def test_imputed_svd():
    rec = fit(ImputedSVD(4), RATINGS)
    items, residuals = rec.estimator_.item_factors_, RATINGS - np.nanmean(RATINGS, axis=1)[:, None]
    assert_shares(rec, lambda u: ridge_shares(items, np.ones(23), residuals[u], 0)[SEEN[u]])


def test_bpr():
    """A Newton step is a ridge regression on the pairs, and each pair counts for its seen item."""
    rec = fit(BPR(4, reg=0.05, max_iter=40, user_shrinkage=0), COUNTS)
    items, bias = rec.estimator_.item_factors_, rec.estimator_.item_bias_

    def formula(user, exact=False):
        liked, other = np.nonzero(np.outer(SEEN[user], ~SEEN[user]))
        gaps, offsets = items[liked] - items[other], bias[liked] - bias[other]

        def loss(x):
            return np.logaddexp(0, -gaps @ x - offsets).mean() + 0.05 / 2 * x @ x

        x = minimize(loss, np.zeros(4), tol=1e-9).x if exact else rec.estimator_.user_factors_[user]
        wrong = expit(-gaps @ x - offsets)
        weights = wrong * (1 - wrong)
        system = (gaps.T * weights) @ gaps + 0.05 * len(gaps) * np.eye(4)
        pairs = (weights * (gaps @ x) + wrong)[:, None] * gaps @ np.linalg.solve(system, items.T)
        if exact:
            assert_allclose(pairs.sum(axis=0), items @ x, atol=1e-5)
        return pairs.reshape(SEEN[user].sum(), -1, 23).sum(axis=1)

    assert_shares(rec, formula)
    assert_shares(rec, lambda user: formula(user, exact=True), tolerance=0.03)
