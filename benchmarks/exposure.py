"""Measure what correcting for exposure buys, on Coat and on simulated impression logs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import parser, print_table
from public_data import PublicData
from scipy.special import expit
from sklearn.model_selection import GridSearchCV, ParameterGrid

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.datasets import make_impressions
from alsrec.model_selection import Scorer, UserKFold, evaluate, mask_folds
from alsrec.propensity import estimate_position_bias, inverse_propensity_weights

GRID = ParameterGrid({"n_components": [5, 10, 20, 40], "reg": [1, 2, 5, 10, 20, 50]})


def squared_error(setting: dict[str, Any], train: Any, test: Any, **weights: Any) -> float:
    model = ExplicitALS(**setting, random_state=0).fit(train, entry_weight=weights["entry_weight"])
    return evaluate(model, test, train=train, **weights)["model"]["rmse"] ** 2


def coat(data: PublicData) -> Iterator[list[Any]]:
    """Settings are chosen on the self-selected ratings. The random ones only measure the result."""
    train, test, propensity = (
        np.loadtxt(data.path("coat", f"{name}.ascii")) for name in ("train", "test", "propensities")
    )
    folds = list(mask_folds(train, 5, random_state=0))
    inverse = inverse_propensity_weights(propensity, observed=train).toarray()
    for name, weights in (("none", None), ("IPS", inverse)):
        validation = [
            sum(
                squared_error(one, *fold, entry_weight=weights, test_weight=weights)
                for fold in folds
            )
            for one in GRID
        ]
        for setting in ({}, GRID[int(np.argmin(validation))]):
            error = squared_error(setting, train, test, entry_weight=weights)
            yield [name, error, setting or "defaults"]


def simulated(seed: int) -> list[Any]:
    """The estimate's largest error, and the true relevance of each model's top 10.

    Each model is tuned on the clicks alone: by NDCG, or with weights by its SNIPS estimate.
    """
    log, truth = make_impressions(5000, 200, n_lists=50, return_truth=True, random_state=seed)
    bias = estimate_position_bias(log)
    error = np.abs(bias.examination / truth.examination - 1).max()
    clicks = log[log["clicked"]]
    relevance = expit(truth.user_factors @ truth.item_factors.T)
    search = GridSearchCV(
        Recommender(ImplicitALS(8, confidence="linear"), random_state=0),
        {"estimator__reg": [10, 30, 100], "estimator__alpha": [1, 3, 10]},
        cv=UserKFold(3, random_state=0),
        scoring=Scorer("ndcg"),
    )
    found = []
    for weights in (None, inverse_propensity_weights(bias.propensity(clicks["position"]))):
        search.fit(clicks, sample_weight=weights)
        top = search.best_estimator_.recommend(clicks["user"].unique(), 10)
        found.append(float(relevance[top["user"], top["item"]].mean()))
    return [seed, f"{error:.1%}", float(relevance.mean()), *found]


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    print("Simulated logs: the mean true relevance of each user's top 10 unclicked items")
    print_table(
        ["seed", "worst error", "random", "unweighted", "weighted"], map(simulated, range(5))
    )
    print("Coat: mean squared error on the randomly chosen ratings")
    print_table(["weights", "MSE", "setting"], coat(options.data))
