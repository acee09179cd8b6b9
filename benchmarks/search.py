"""A 5-fold search over 12 candidates on ml-latest-small, beside the same search in Surprise."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import surprise.model_selection
from common import parser, print_table, print_versions, timed
from sklearn.model_selection import GridSearchCV, KFold

from alsrec import ExplicitALS, Recommender

RANKS = [8, 16, 32, 64]


def with_alsrec(ratings: pd.DataFrame, n_jobs: int, threads: int | None) -> float:
    search = GridSearchCV(
        Recommender(ExplicitALS(n_threads=threads, random_state=0)),
        {"estimator__n_components": RANKS, "estimator__reg": [5.0, 15.0, "auto"]},
        scoring="neg_root_mean_squared_error",
        cv=KFold(5, shuffle=True, random_state=0),
        n_jobs=n_jobs,
        refit=False,
    )
    return -search.fit(ratings[["user", "item"]], ratings["value"]).best_score_


def with_surprise(ratings: pd.DataFrame, n_jobs: int) -> float:
    reader = surprise.Reader(rating_scale=(0.5, 5))
    search = surprise.model_selection.GridSearchCV(
        surprise.SVD,
        {"n_factors": RANKS, "reg_all": [0.02, 0.05, 0.1], "random_state": [0]},
        measures=["rmse"],
        cv=surprise.model_selection.KFold(5, random_state=0),
        n_jobs=n_jobs,
    )
    search.fit(surprise.Dataset.load_from_df(ratings[["user", "item", "value"]], reader))
    return search.best_score["rmse"]


def main() -> None:
    ratings = parser(__doc__).parse_args().data.events("ml-latest-small")

    def rows() -> Iterator[list[Any]]:
        yield ["Surprise", 1, 1, *timed(lambda: with_surprise(ratings, 1))]
        yield ["alsrec", 1, 1, *timed(lambda: with_alsrec(ratings, 1, 1))]
        yield ["alsrec", 1, "all", *timed(lambda: with_alsrec(ratings, 1, None))]
        yield ["Surprise", 2, 1, *timed(lambda: with_surprise(ratings, 2), 2)]
        yield ["alsrec", 2, "default", *timed(lambda: with_alsrec(ratings, 2, None), 2)]

    print_versions("scikit-surprise")
    print_table(["library", "n_jobs", "threads", "search (s)", "best RMSE"], rows())


if __name__ == "__main__":
    main()
