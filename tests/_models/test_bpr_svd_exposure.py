"""BPR, ImputedSVD and ExposureALS in Recommender, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import get_tags

from alsrec import BPR, ExposureALS, ImputedSVD, Recommender, load, save
from alsrec._core.reading import read_entries
from alsrec.datasets import make_interactions, make_ratings

OF_CLICKS = [BPR(12, max_iter=40), ExposureALS(12), ExposureALS(12, rank_by="click")]
MODELS = [*OF_CLICKS, ImputedSVD(6), ImputedSVD(6, fill="item")]


@pytest.fixture(params=MODELS, ids=str)
def model(request):
    return clone(request.param).set_params(random_state=0)


@pytest.fixture
def make(model):
    return make_ratings if get_tags(model).input_tags.allow_nan else make_interactions


@pytest.fixture
def events(make):
    """Columns of users and items, and then the values."""
    table = make(300, 100, as_frame=True, random_state=0)
    return table[["user", "item"]], table.iloc[:, 2]


def test_side_features_are_refused(model, make, events):
    with pytest.raises(ValueError, match="takes no side features"):
        model.fit(make(30, 20, random_state=0), user_features=np.ones((30, 2)))
    with pytest.raises(ValueError, match="takes no side features"):
        Recommender(model, item_features=(np.arange(100), np.eye(100))).fit(*events)


@pytest.mark.parametrize("model", OF_CLICKS, ids=str)
def test_equal_entry_weights_change_nothing_and_unequal_ones_do(model):
    X = make_interactions(30, 20, random_state=0)
    X, model = X.astype(float), clone(model).set_params(random_state=0)
    plain = model.fit(X).transform(X)
    assert_allclose(model.transform(X, entry_weight=X.sign()), plain, atol=1e-8)
    assert np.abs(model.transform(X, entry_weight=X) - plain).max() > 0.01
    assert np.abs(model.fit(X, entry_weight=X).transform(X) - plain).max() > 0.01


def test_a_users_factors_ignore_the_rest_of_the_batch(model, make):
    X = make(300, 100, random_state=0).astype(float)
    together = model.fit_transform(X)
    assert_allclose(model.transform(X[::-1]), together[::-1], atol=1e-12)
    assert_allclose(model.transform(X[[7]]), together[[7]], atol=1e-12)


@pytest.mark.parametrize("column", ["user", "item"])
def test_a_newcomer_with_a_known_history_scores_like_its_twin(model, events, column):
    """A new user moves the items, which the twin does not follow. Only SVD's items are exact."""
    X, y = events
    rec = Recommender(model).fit(X, y)
    twin, other = X[column].mode()[0], {"user": "item", "item": "user"}[column]
    rec.partial_fit(X[X[column] == twin].assign(**{column: 1000}), y[X[column] == twin])
    pairs = X.drop_duplicates(other)
    old, new = (rec.predict(pairs.assign(**{column: who})) for who in (twin, 1000))
    tolerance = {
        BPR: {"user": 0.12, "item": 0.22},
        ExposureALS: {"user": 0.095, "item": 0.03},
        ImputedSVD: {"user": 0.035, "item": 1e-5},
    }[type(model)][column]
    assert np.linalg.norm(new - old) < tolerance * np.linalg.norm(old - old.mean())
    if column == "user":
        [solved] = rec.estimator_.decision_function(rec.history_[rec.user_ids_ == twin])
        assert_allclose(new, solved[np.searchsorted(rec.item_ids_, pairs["item"])], atol=1e-5)


def test_a_stream_of_updates_stays_near_a_full_fit(model, events):
    X, y = events
    test, n = (X[:1000], y[:1000]), len(X) // 2
    streamed = Recommender(model).fit(X[1000:n], y[1000:n])
    stale = streamed.score(*test)
    for rows in np.array_split(np.arange(n, len(X)), 20):
        streamed.partial_fit(X.iloc[rows], y.iloc[rows])
    fresh = Recommender(model).fit(X[1000:], y[1000:]).score(*test)
    assert streamed.score(*test) - stale > 0.7 * (fresh - stale) > 0


def test_a_loaded_recommender_updates_and_explains_as_the_saved_one(model, events, tmp_path):
    X, y = events
    saved = Recommender(model).fit(X[100:], y[100:])
    save(saved, tmp_path / "model")
    both = [rec.partial_fit(X[:100], y[:100]) for rec in (saved, load(tmp_path / "model"))]
    assert_allclose(*(rec.predict(X) for rec in both))
    assert_allclose(*(rec.explain(3, 5)["contribution"] for rec in both))


@pytest.mark.parametrize("model", OF_CLICKS, ids=str)
def test_contributions_add_up_to_the_factors_part_of_a_score(model):
    X = make_interactions(300, 100, random_state=0)
    model = clone(model).set_params(random_state=0).fit(X)
    sums = [
        model.predictor_.contributions(read_entries(model, X[[3]], None), item, 1).sum()
        for item in range(100)
    ]
    expected = model.item_factors_ @ model.user_factors_[3]
    tolerance = 0.05 if isinstance(model, BPR) else 3e-5  # BPR's users are solved by SGD.
    assert np.linalg.norm(sums - expected) < tolerance * np.linalg.norm(expected)


def test_a_search_over_a_table_prefers_enough_factors(model, events):
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(Recommender(model), {"estimator__n_components": [1, 4]}, cv=folds)
    assert search.fit(*events).best_params_ == {"estimator__n_components": 4}
