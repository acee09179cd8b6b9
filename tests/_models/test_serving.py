import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from alsrec import ExplicitALS, ImplicitALS

RNG = np.random.default_rng(0)
X = RNG.integers(1, 6, (12, 30)) * (RNG.random((12, 30)) < 0.3).astype(float)
X[:, -1] = 0
MASK = RNG.random(X.shape) < 0.3
FORMS = [MASK, sparse.coo_array(MASK), [[*np.flatnonzero(row)[::-1], -1] for row in MASK]]


@pytest.fixture(scope="module", params=[ExplicitALS(3, reg=1), ImplicitALS(3, reg=1)], ids=str)
def model(request):
    return request.param.set_params(random_state=0).fit(X)


def assert_best(found, scores, eligible):
    scores = np.where(eligible, scores, -np.inf)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :8]
    scores = np.take_along_axis(scores, expected, axis=1)
    np.testing.assert_array_equal(found[0], np.where(np.isinf(scores), -1, expected))
    np.testing.assert_allclose(found[1], scores, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_filters_of_each_user_combine_with_seen_items(model, form):
    scores = model.decision_function(X)
    assert_best(model.recommend(X, 8, candidates=form), scores, MASK & (X == 0))
    assert_best(model.recommend(X, 8, exclude=form), scores, ~MASK & (X == 0))
    assert_best(model.recommend(X, 8, exclude=form, exclude_seen=False), scores, ~MASK)


def test_allowed_and_banned_take_indices_or_masks(model):
    found = model.recommend(X, 8, allowed=MASK[0], banned=set(np.flatnonzero(MASK[1])))
    assert_best(found, model.decision_function(X), MASK[0] & ~MASK[1] & (X == 0))


def test_neighbours_are_the_highest_products_or_cosines_and_an_unused_item_has_none(model):
    others = ~np.eye(30, dtype=bool)
    others[~X.any(axis=0)] = False
    factors = model.item_factors_
    assert_best(model.similar_items(range(30), 8), factors @ factors.T, others)
    assert_best(
        model.similar_items(range(30), 8, metric="cosine"), cosine_similarity(factors), others
    )
    cosines = cosine_similarity(model.user_factors_)[[2]]
    assert_best(model.similar_users(2, 8, banned=[0]), cosines, ~np.isin(range(12), [0, 2]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be an integer"),
        ({"n": 10**14}, "Lower n"),
        ({"banned": [30]}, "indices go from 0 to 29"),
        ({"allowed": [-1]}, "indices go from 0 to 29"),
        ({"allowed": ["tea"]}, "wrap the model in a Recommender"),
        ({"banned": MASK[0].astype(int)}, "looks like a mask"),
        ({"exclude": MASK.astype(int)}, "looks like a mask"),
        ({"candidates": [[1, 2]]}, "1 lists, but X has 12 users"),
        ({"candidates": MASK[:, :5]}, "has shape"),
    ],
)
def test_bad_filters_are_explained(model, options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        model.recommend(X, **options)
