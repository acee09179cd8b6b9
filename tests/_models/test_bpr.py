import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import minimize
from sklearn.base import clone

from alsrec import BPR
from alsrec.datasets import make_interactions


@pytest.fixture(scope="module")
def X():
    return make_interactions(600, 200, random_state=0).astype(float)


@pytest.fixture(scope="module")
def model(X):
    return BPR(8, max_iter=50, user_shrinkage=0, random_state=0).fit(X[:400])


def test_new_users_get_items_of_their_own_topics(model, X):
    _, truth = make_interactions(600, 200, random_state=0, return_truth=True)
    tastes = truth.user_factors[400:, truth.topic]
    items = model.recommend(X[400:], n=5)[0]
    assert np.mean(np.take_along_axis(tastes, items, axis=1) > 0.4) > 0.85  # Chance gives 0.19.


def test_fold_in_comes_close_to_the_least_loss(model, X):
    def loss(user, seen):
        scores = model.item_factors_ @ user + model.item_bias_
        ranking = np.logaddexp(0, scores[~seen] - scores[seen, None]).mean()
        return ranking + model.reg / 2 * user @ user

    rows = X[400:420].toarray()
    for user, seen in zip(model.transform(rows), rows > 0, strict=True):
        least = minimize(loss, np.zeros(8), args=(seen,)).fun
        assert loss(user, seen) - least < 0.03 * (loss(np.zeros(8), seen) - least)


def test_a_score_of_zero_lies_between_seen_and_unseen(model, X):
    scores, seen = model.decision_function(X), X.toarray() > 0
    assert np.mean(scores[seen] > 0) > 0.75
    assert np.mean(scores[~seen] < 0) > 0.75


def test_the_size_of_a_count_does_not_matter(model, X):
    assert_array_equal(clone(model).fit(X[:400].sign()).item_factors_, model.item_factors_)


@pytest.mark.parametrize(("rate", "reg"), [(5, 0.01), (1e4, 0), (1e300, 0), (0.1, 30)])
def test_divergence_names_the_learning_rate(X, rate, reg):
    with pytest.raises(ValueError, match="diverged: learning_rate="):
        BPR(8, learning_rate=rate, reg=reg, random_state=0).fit(X.astype(np.float32))


def test_the_default_rate_backs_off_where_it_would_diverge():
    noise = np.random.default_rng(0).random((400, 400)) < 0.5
    with pytest.raises(ValueError, match="diverged"):
        BPR(256, learning_rate=0.2, max_iter=30, random_state=0).fit(noise)
    model = BPR(256, max_iter=30, random_state=0).fit(noise)
    assert model.learning_rate_ == 0.1
    assert model.loss_curve_[-1] < 0.3


def test_a_user_who_has_seen_everything_has_nothing_to_rank(model):
    assert not model.transform(np.ones((1, 200))).any()
    assert not BPR(2, user_shrinkage=0).fit_transform(np.ones((3, 3))).any()
