"""Side features in both ALS models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import OneHotEncoder

from alsrec import ExplicitALS, ImplicitALS

RNG = np.random.default_rng(0)
USERS, ITEMS = RNG.normal(size=(300, 3)), RNG.normal(size=(200, 3))
TRUTH = USERS @ ITEMS.T
RATINGS = np.where(RNG.random(TRUTH.shape) < 0.15, 20 + TRUTH + RNG.normal(size=TRUTH.shape), 0)
CLICKS = 1.0 * (TRUTH + RNG.normal(size=TRUTH.shape) > 2.2)


@pytest.fixture(
    params=[
        (ExplicitALS(6), RATINGS),
        (ExplicitALS(6, reg=5.0), RATINGS),
        (ImplicitALS(6, reg=5.0, alpha=3.0), CLICKS),
        (ImplicitALS(6, reg=0.02, alpha=3.0, reg_scaling="weight", solver="cholesky"), CLICKS),
    ],
    ids=lambda case: str(case[0]),
)
def case(request):
    return clone(request.param[0]).set_params(random_state=0), request.param[1].copy()


def agreement(scores, truth):
    return np.corrcoef(scores.ravel(), truth.ravel())[0, 1]


def test_an_item_with_only_features_is_scored_by_them(case):
    model, X = case
    X[:, :40] = 0
    scores = model.set_params(item_features=ITEMS).fit(X).decision_function(X)
    assert agreement(scores[:, :40], TRUTH[:, :40]) > 0.7


def test_a_new_user_with_only_features_is_scored_by_them(case):
    model, X = case
    model.fit(X[50:], user_features=USERS[50:])
    assert (
        agreement(model.decision_function(0 * X[:50], user_features=USERS[:50]), TRUTH[:50]) > 0.7
    )


def test_the_loss_never_rises_and_fold_in_repeats_the_fit(case):
    model, X = case
    X[7] = X[:, 9] = 0
    model.set_params(item_features=ITEMS, tol=0, max_iter=12).fit(X, user_features=USERS)
    assert (np.diff(model.loss_curve_) < 1e-10 * abs(model.loss_curve_[0])).all()
    assert_allclose(model.transform(X, user_features=USERS), model.user_factors_, atol=1e-7)


def test_units_and_storage_of_features_do_not_matter(case):
    model, X = case
    tags = 1.0 * (ITEMS > 0.5)
    expected = clone(model).set_params(item_features=np.hstack([ITEMS, tags])).fit(X)
    other = np.hstack([ITEMS * [1e-6, 1, 1e6] + [0, 2000, 0], tags * [1, 1e4, 1e-3]])
    model.set_params(item_features=sparse.csr_matrix(other)).fit(X)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-6)


def test_noise_is_not_trusted(case):
    model, X = case
    X[:, :40] = 0
    model.set_params(item_features=np.random.default_rng(1).normal(size=(200, 30))).fit(X)
    assert np.ptp(model.item_factors_[:40], axis=0).max() == 0


def test_a_row_of_zeros_counts_as_no_features_and_not_as_an_outlier(case):
    model, X = case
    X[:, 0] = 0
    years = ITEMS + 2000
    years[:30] = 0
    model.set_params(item_features=years).fit(X)
    lengths = np.linalg.norm(model.item_factors_, axis=1)
    assert lengths[0] < np.median(lengths)


def test_a_column_transformer_supplies_features():
    table = pd.DataFrame({"kind": np.where(ITEMS[:, 0] > 0, "book", "film"), "price": ITEMS[:, 1]})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    X = RATINGS * (np.arange(200) >= 40)
    model = ExplicitALS(item_features=encoder.fit_transform(table), random_state=0).fit(X)
    assert agreement(model.decision_function(X)[:, :40], TRUTH[:, :40]) > 0.5


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (ITEMS[:-1], "199 rows, but there are 200 items"),
        (np.where(ITEMS > 2, np.nan, ITEMS), "finite numbers"),
        (ITEMS.astype(str).astype(object) + "x", "Encode text"),
        (pd.DataFrame(ITEMS)[::-1], "does not line up"),
    ],
)
def test_bad_features_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        ExplicitALS(item_features=features).fit(pd.DataFrame(RATINGS))


def test_features_must_be_those_of_the_fit():
    with pytest.raises(ValueError, match="fitted without user_features"):
        ExplicitALS().fit(RATINGS).transform(RATINGS, user_features=USERS)
    model = ExplicitALS().fit(RATINGS, user_features=USERS)
    with pytest.raises(ValueError, match="2 columns, but had 3"):
        model.transform(RATINGS, user_features=USERS[:, :2])
    with pytest.warns(UserWarning, match="metadata routing"):
        model.score(RATINGS)


def test_weights_and_features_reach_score_by_metadata_routing():
    given = {"entry_weight": 1 + CLICKS, "user_features": USERS}
    wanted = dict.fromkeys(given, True)
    with config_context(enable_metadata_routing=True):
        model = ExplicitALS(random_state=0).set_fit_request(**wanted).set_score_request(**wanted)
        scores = cross_validate(model, RATINGS, params=given, cv=2)["test_score"]
    model.fit(RATINGS[150:], **{name: array[150:] for name, array in given.items()})
    assert scores[0] == model.score(RATINGS[:150], **{n: a[:150] for n, a in given.items()})
