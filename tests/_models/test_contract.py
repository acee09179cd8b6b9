"""What every model promises, and what those with factors promise besides."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from alsrec import (
    BPR,
    EASE,
    Blend,
    ExplicitALS,
    ExposureALS,
    ImplicitALS,
    ImputedSVD,
    ItemKNN,
    Popular,
)
from alsrec.datasets import make_interactions, make_ratings

FACTOR_MODELS = [
    ExplicitALS(),
    ExplicitALS(reg=3.0),
    ImplicitALS(),
    ImplicitALS(reg=1.0, alpha=3.0, solver="cholesky", max_iter=4),
    BPR(16, max_iter=20),
    ImputedSVD(),
    ExposureALS(8, max_iter=4),
]
MODELS = [
    *FACTOR_MODELS,
    Popular(),
    ItemKNN(20),
    ItemKNN(20, similarity="cosine"),
    EASE(20),
    EASE(20, reg=5.0, block_size=32),
    Blend([("als", ImplicitALS(6, max_iter=3)), ("ease", EASE(20, reg=20.0)), ("knn", ItemKNN(9))]),
    Blend([("als", ExplicitALS(6, max_iter=3)), ("svd", ImputedSVD(3))]),
]
of_factors = pytest.mark.parametrize("prototype", FACTOR_MODELS, ids=str)


@pytest.fixture(params=MODELS, ids=str)
def prototype(request):
    return request.param


def with_any_of(model, **parameters):
    """Set those of the parameters that the model has."""
    return model.set_params(
        **{name: parameters[name] for name in parameters.keys() & model.get_params()}
    )


@pytest.fixture
def model(prototype):
    return with_any_of(clone(prototype), n_components=6, random_state=0)


def data_for(model, n_users=120, n_items=60):
    make = make_ratings if get_tags(model).input_tags.allow_nan else make_interactions
    return sparse.csr_array(make(n_users, n_items, n_per_user=15, random_state=0), dtype=float)


@pytest.fixture
def X(model):
    return data_for(model)


def test_it_passes_every_estimator_check(prototype):
    results = check_estimator(clone(prototype), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"] == []


@of_factors
def test_scores_follow_from_the_public_attributes(model, X):
    assert_allclose(model.fit_transform(X), model.transform(X), atol=1e-7)
    scores = model.user_factors_ @ model.item_factors_.T + model.global_bias_
    scores += model.user_bias_[:, None] + model.item_bias_
    assert_allclose(model.decision_function(X), scores, atol=1e-7)


def test_recommend_gives_the_best_unseen_items(model, X):
    if model.feedback.is_predicted:
        with_any_of(model, rank_by="rating", als__rank_by="rating")
    items, scores = model.fit(X).recommend(X, n=5)
    everything = np.where(X.toarray() != 0, -np.inf, model.decision_function(X))
    assert_allclose(scores, -np.sort(-everything, axis=1)[:, :5], atol=1e-9)
    assert_allclose(np.take_along_axis(everything, items, axis=1), scores, atol=1e-9)


def test_a_seed_gives_one_model_for_any_number_of_threads(model):
    X = data_for(model, 1500, 600).astype(np.float32)
    one, two = (clone(model).set_params(n_threads=n).fit(X) for n in (1, 2))
    assert_array_equal(one.decision_function(X), two.decision_function(X))
    assert_array_equal(one.recommend(X), two.recommend(X))
    if hasattr(model, "transform"):
        assert_array_equal(one.user_factors_, two.user_factors_)


def test_every_form_of_a_matrix_gives_one_model(model, X):
    expected = clone(model).fit(X).decision_function(X)
    long = sparse.csr_array(
        (X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)), X.shape
    )
    unsorted = X[:, ::-1][:, ::-1][:, np.arange(X.shape[1])]
    for form in (X.toarray(), pd.DataFrame(X.toarray()), X.tocsc(), X.tocoo(), long, unsorted):
        assert_array_equal(clone(model).fit(form).decision_function(form), expected)


@pytest.mark.parametrize(("given", "used"), [("f8", "f8"), ("f4", "f4"), ("i8", "f4")])
def test_only_float64_is_fitted_in_float64(model, X, given, used):
    model.fit(X.astype(given))
    assert model.decision_function(X).dtype == model.recommend(X)[1].dtype == np.dtype(used)
    if hasattr(model, "transform"):
        assert model.item_factors_.dtype == model.transform(X).dtype == np.dtype(used)


def test_the_callers_data_may_be_read_only_and_is_left_alone(model, X):
    X.indices[:3], X.data[:3] = X.indices[2::-1].copy(), X.data[2::-1].copy()
    before = X.indices.copy(), X.data.copy()
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    model.fit(X).recommend(X)
    assert_array_equal(X.indices, before[0])
    assert_array_equal(X.data, before[1])


def test_a_second_fit_starts_afresh(model, X):
    names = [f"item {i}" for i in range(40)]
    model.fit(pd.DataFrame(X[:50, :40].toarray(), columns=names)).recommend(
        pd.DataFrame(X[:2, :40].toarray(), columns=names)
    )
    fresh = clone(model).fit(X)
    assert_array_equal(model.fit(X).recommend(X)[1], fresh.recommend(X)[1])
    assert not hasattr(model, "feature_names_in_")


def test_a_failed_fit_leaves_the_model_as_it_was(model, X):
    before = model.fit(X).decision_function(X)
    with pytest.raises(ValueError, match="no observed entries"):
        model.fit(sparse.csr_array((5, 7)))
    assert_array_equal(model.decision_function(X), before)


def test_set_params_does_not_change_a_fitted_model(model, X):
    before = model.fit(X).decision_function(X)
    with_any_of(model, n_components=3, reg=50.0, alpha=0.1, fit_bias=False)
    with_any_of(model, n_neighbors=2, similarity="cosine", shrinkage=99, damping=0.5)
    with_any_of(model, als__n_components=2, weights=[1, 0])
    assert_array_equal(model.decision_function(X), before)


def test_it_survives_pickle(model, X):
    copy = pickle.loads(pickle.dumps(model.fit(X)))
    assert_array_equal(copy.recommend(X)[1], model.recommend(X)[1])


def test_an_unfitted_model_says_so(model, X):
    names = "transform", "decision_function", "recommend", "score", "similar_items"
    for method in (getattr(model, name) for name in names if hasattr(type(model), name)):
        with pytest.raises(NotFittedError):
            method(X)


def test_empty_rows_and_columns_get_finite_scores(model, X):
    dense = X.toarray()
    dense[4] = dense[:, 7] = 0
    assert np.isfinite(model.fit(dense).decision_function(dense)).all()
    assert np.isfinite(model.decision_function(sparse.csr_array((1, X.shape[1])))).all()


def test_a_users_scores_ignore_the_rest_of_the_batch(model, X):
    together = model.fit(X).decision_function(X)
    assert_allclose(model.decision_function(X[::-1]), together[::-1], atol=1e-9)
    assert_allclose(model.decision_function(X[[7]]), together[[7]], atol=1e-9)


def test_score_ignores_the_order_of_rows(model, X):
    model.fit(X[:80])
    assert model.score(X[80:]) == pytest.approx(model.score(X[80:][::-1]))


def test_reordered_integer_columns_are_refused(model, X):
    frame = pd.DataFrame(X.toarray(), columns=np.arange(X.shape[1]) * 10)
    with pytest.raises(ValueError, match="columns differ"):
        model.fit(frame).recommend(frame.iloc[:, ::-1])


@of_factors
def test_it_names_its_output(model, X):
    frame = pd.DataFrame(X.toarray(), index=np.arange(X.shape[0]) + 100)
    factors = model.set_output(transform="pandas").fit_transform(frame)
    assert list(factors.columns) == [f"{type(model).__name__.lower()}{i}" for i in range(6)]
    assert factors.index.equals(frame.index)


@of_factors
def test_it_works_in_pipelines(model, X):
    labels = X[:, [0]].toarray().ravel() > 0
    pipeline = make_pipeline(model, LogisticRegression()).fit(X, labels)
    assert pipeline.predict(X).shape == labels.shape


def test_it_works_in_parallel_searches(model, X):
    name = next(n for n in ("n_components", "n_neighbors", "n_threads") if hasattr(model, n))
    search = GridSearchCV(
        model, {name: [2, getattr(model, name)]}, cv=2, n_jobs=2, error_score="raise"
    )
    expected = cross_validate(model, X, cv=2)["test_score"].mean()
    assert search.fit(X).cv_results_["mean_test_score"][1] == pytest.approx(expected)
