import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from events import ALL_MODELS, fitted, make_events
from numpy.testing import assert_allclose, assert_array_equal
from reference import small_counts
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from alsrec import ExplicitALS, ExposureALS, ImplicitALS, Popular, Recommender
from alsrec._core.reading import read_dataset
from alsrec._kernels import sparse

X = small_counts()


@pytest.mark.parametrize("kind", [ExplicitALS, ImplicitALS, ExposureALS])
def test_resolve_leaves_the_model_alone_and_gives_frozen_settings_without_auto(kind):
    model = kind(3, random_state=0)
    before = pickle.dumps(model)
    settings = model.resolve(read_dataset(model, X, None, None))
    assert pickle.dumps(model) == before
    # missing_values says how X is read, which is over by now.
    assert {name for name, v in vars(settings).items() if str(v) == "auto"} <= {"missing_values"}
    with pytest.raises(AttributeError, match="frozen"):
        settings.reg = 5
    assert (settings.replace(n_components=9).n_components, settings.n_components) == (9, 3)


@pytest.mark.parametrize("model", [ExplicitALS(random_state=0), ImplicitALS(random_state=0)])
def test_candidates_that_share_a_dataset_transpose_once_and_learn_the_same(model, monkeypatch):
    candidates = [clone(model).set_params(n_components=k, reg=reg) for k, reg in ((3, 1), (6, 2))]
    expected = [clone(candidate).fit(X).decision_function(X) for candidate in candidates]
    calls, transpose = [], sparse.transpose
    monkeypatch.setattr(sparse, "transpose", lambda *args: calls.append(1) or transpose(*args))
    data = read_dataset(model, X, None, None)
    predictors = [candidate.train(data) for candidate in candidates]
    assert len(calls) == 1
    for candidate, predictor, scores in zip(candidates, predictors, expected, strict=True):
        assert_array_equal(candidate.set_predictor(predictor).decision_function(X), scores)


@pytest.mark.parametrize("model", ALL_MODELS)
def test_an_empty_row_gets_what_recommender_gives_an_unknown_user(model):
    rec = fitted(model, make_events(), dtype="float64")
    bare = rec.estimator_
    [items], [scores] = bare.recommend(np.zeros((1, len(rec.item_ids_))))
    expected = rec.recommend("stranger")
    assert_array_equal(rec.item_ids_[items], expected["item"])
    assert_allclose(scores, expected["score"])
    assert scores[0] > scores[-1]


def test_a_model_of_ones_own_learns_with_the_users_blas_threads():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    @dataclass(eq=False, repr=False)
    class Watcher(Popular):
        def learn(self, data, settings, start=None):
            seen.append(blas_threads())
            return super().learn(data, settings, start)

    seen = []
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        Watcher().fit(X)
        Recommender(Watcher()).fit(make_events())
    assert seen == [{2}, {2}]
