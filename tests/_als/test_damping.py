import numpy as np
import pandas as pd
import pytest
from events import shares_of
from numpy.testing import assert_allclose
from reference import DenseObjective, small_counts

from alsrec import ImplicitALS, Recommender

X = small_counts()
SETTINGS = {"alpha": 5, "damping": 0.6, "random_state": 0}


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
@pytest.mark.parametrize("scaling", ["none", "weight"])
@pytest.mark.parametrize("counts", [X, 1.0 * (X > 0)], ids=["counts", "clicks"])
def test_fit_and_fold_in_minimise_the_damped_objective(counts, scaling, solver):
    model = ImplicitALS(5, reg=0.05, reg_scaling=scaling, solver=solver, **SETTINGS).fit(counts)
    objective = DenseObjective(model, counts)
    assert model.loss_curve_[-1] == pytest.approx(objective.loss(model))
    assert_allclose(objective.gradient(model, 0), 0, atol=1e-7)
    for rows in (slice(None), [7]):
        assert_allclose(model.transform(counts[rows]), model.user_factors_[rows], atol=1e-8)


def test_numbers_for_reg_and_alpha_mean_no_damping_unless_it_is_asked_for():
    found = [ImplicitALS(2, **given).fit(X).damping_ for given in ({}, {"reg": 1, "alpha": 1})]
    assert found == [0.3, 0]


def test_an_update_weighs_entries_by_the_counts_as_they_now_are():
    rows, columns = X.nonzero()
    shop = Recommender(ImplicitALS(5, reg=1, confidence="linear", **SETTINGS), dtype="float64")
    shop.fit(pd.DataFrame({"user": rows, "item": columns}), X[rows, columns])
    seen = shop.history_.toarray() > 0
    scale = 1 / np.mean((seen.sum(0) * np.sqrt(seen.sum(1, keepdims=True)))[seen] ** -0.6)

    shop.partial_fit(pd.DataFrame({"user": 99, "item": [0, 1, 77]}), [2, 3, 4])
    counts, items = shop.history_.toarray(), shop.estimator_.item_factors_
    weights = 1 + 5 * scale * counts[-1] * ((counts > 0).sum(0) * np.sqrt(3)) ** -0.6
    system = items.T * weights @ items + np.eye(5)
    expected = np.linalg.solve(system, (weights * (counts[-1] > 0)) @ items)
    assert_allclose(shop.estimator_.user_factors_[-1], expected, atol=1e-8)
    assert shares_of(shop, 99, 2).sum() == pytest.approx(expected @ items[2])
