"""A warm retrain keeps the vector space."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.datasets import make_interactions, make_ratings

MODELS = [
    ImplicitALS(),
    ImplicitALS(16, reg=10, alpha=4, solver="cholesky"),
    ImplicitALS(16, nonnegative=True),
    ExplicitALS(8),
    ExplicitALS(8, reg=5),
]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("share", [1.0, 0.9], ids=["same data", "more data"])
def test_vectors_from_before_a_warm_retrain_still_work(model, share):
    make = make_ratings if model.feedback.is_predicted else make_interactions
    events = make(600, 150, as_frame=True, random_state=0).sample(frac=1, random_state=0)
    pairs, values, n_first = events.iloc[:, :2], events.iloc[:, 2], int(share * len(events))
    shop = Recommender(model, random_state=0).fit(pairs[:n_first], values[:n_first])
    users = shop.user_ids_
    old_users, old_items = shop.user_vectors(users), shop.item_vectors()

    shop.set_params(estimator__warm_start=True, random_state=1).fit(pairs, values)
    new_users, new_items = shop.user_vectors(users), shop.item_vectors()
    lengths = np.linalg.norm(old_items, axis=1) * np.linalg.norm(new_items, axis=1)
    assert np.median(np.vecdot(old_items, new_items) / lengths) > 0.9
    mixed, fresh = old_users @ new_items.T, new_users @ new_items.T
    assert np.corrcoef(mixed.ravel(), fresh.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("rows", [slice(3), slice(None)], ids=["few", "many"])
def test_fold_in_is_exact_in_the_kept_space(rows):
    X = make_interactions(300, 100, random_state=0).astype(float)
    model = ImplicitALS(12, warm_start=True, random_state=0).fit(X).fit(X)
    assert_allclose(model.transform(X[rows]), model.user_factors_[rows], atol=1e-8)
