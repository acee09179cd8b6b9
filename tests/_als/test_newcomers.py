"""ExplicitALS on users and items of which little or nothing is known."""

import numpy as np
import pandas as pd
import pytest

from alsrec import ExplicitALS, Recommender

N = 300


def market(side):
    """Ratings in which the best of `side` are the most rated, and a held-out fifth of that side."""
    rng = np.random.default_rng(0)
    quality, leniency = rng.normal(0, 0.5, (2, N))
    truth = (
        3 + quality + leniency[:, None] + rng.normal(0, 0.5, (N, 3)) @ rng.normal(0, 0.5, (3, N))
    )
    others, own = np.nonzero(rng.random((N, N)) < 0.08 * np.exp(2.5 * quality))
    ratings = truth[others, own] + rng.normal(0, 0.5, len(own))
    table = pd.DataFrame({side: own, "item" if side == "user" else "user": others, "y": ratings})
    table = table[["user", "item", "y"]].sample(frac=1, random_state=0)
    return table, table[side] % 5 == 0


def plain_biases(train, test):
    """The mean, plus a damped bias for the user and one for the item."""
    mean, residuals = train.y.mean(), train.y - train.y.mean()
    biases = {side: pd.Series(0.0, train[side].unique()) for side in ("user", "item")}
    for side, other in [("item", "user"), ("user", "item")] * 10:
        groups = (residuals - train[other].map(biases[other])).groupby(train[side])
        biases[side] = groups.sum() / (groups.size() + 3)
    return mean + sum(test[side].map(bias).fillna(0) for side, bias in biases.items())


def rmse(predictions, test):
    return np.sqrt(np.mean((predictions - test.y) ** 2))


@pytest.mark.filterwarnings("ignore:.*were not in fit")
@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize(
    ("n_known", "route"), [(0, "fit"), (0, "features"), (2, "fit"), (2, "features"), (2, "update")]
)
def test_newcomers_are_rated_as_well_as_by_plain_biases(side, n_known, route):
    table, is_new = market(side)
    is_held = is_new & (table.groupby(side).cumcount() >= n_known)
    train, test = table[~is_held], table[is_held]
    rec = Recommender(ExplicitALS(8), random_state=0)
    if route == "features":
        noise = np.random.default_rng(1).normal(size=(N, 3))
        rec.set_params(**{f"{side}_features": (np.arange(N), noise)})
    if route == "update":
        old, new = table[~is_new], table[is_new & ~is_held]
        rec.fit(old, old.y).partial_fit(new, new.y)
    else:
        rec.fit(train, train.y)
    assert rmse(rec.predict(test), test) < 1.03 * rmse(plain_biases(train, test), test)


def test_an_empty_column_is_not_taken_for_a_shunned_item():
    table, is_new = market("item")
    ratings = table.pivot(index="user", columns="item", values="y").reindex(columns=range(N))
    ratings = ratings.to_numpy(copy=True)
    ratings[:, ::5] = np.nan
    scores = ExplicitALS(8, random_state=0).fit(ratings).decision_function(ratings)
    assert scores[:, ::5].mean() == pytest.approx(table.y[~is_new].mean(), abs=0.15)
