"""Measure the default models on real data, beside their peers, and optionally tune on gowalla."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import surprise
from common import parser, print_table, print_versions, timed
from measures import ndcg_and_recall, table_ndcg
from public_data import PublicData, random_split
from time_splits import TASKS, best_baseline, cut, future_task, retail_days
from workloads import CACHE, workload
from implicit.cpu.als import AlternatingLeastSquares
from myfm import MyFMRegressor
from scipy import sparse
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import ParameterGrid
from threadpoolctl import threadpool_limits

from alsrec import ExplicitALS, ImplicitALS, Recommender
from alsrec.metrics import ndcg_at_n, recall_at_n
from alsrec.model_selection import TimeSplit, evaluate, mask_split

RATINGS = "ml-latest-small", "filmtrust"
INTERACTIONS = "lastfm-2k", "citeulike-a", "online-retail", "gowalla"
GRID = [
    {"alpha": [30], "reg": [0.0026], "damping": [0]},
    {"alpha": [10, 20], "reg": [0.0016, 0.0022], "damping": [0.4]},
]

Rows = Iterator[tuple[Any, ...]]
#: The seconds that a fit took, and its predictions of the test entries.
Rated = tuple[float, np.ndarray]


def rate_alsrec(train: sparse.coo_matrix, test: sparse.coo_matrix, threads: int) -> Rated:
    ratings = train.tocsr()
    seconds, model = timed(lambda: ExplicitALS(n_threads=threads, random_state=0).fit(ratings), 3)
    return seconds, model.decision_function(ratings)[test.row, test.col]


def rate_myfm(train: sparse.coo_matrix, test: sparse.coo_matrix) -> Rated:
    def one_hot(cells: sparse.coo_matrix) -> sparse.csr_matrix:
        users, items = (sparse.identity(size, format="csr") for size in cells.shape)
        return sparse.hstack([users[cells.row], items[cells.col]], format="csr")

    model, X = MyFMRegressor(24, random_seed=0), one_hot(train)
    seconds, _ = timed(lambda: model.fit(X, train.data, n_iter=100, group_shapes=train.shape))
    return seconds, model.predict(one_hot(test))


def rate_surprise(train: sparse.coo_matrix, test: sparse.coo_matrix) -> Rated:
    table = pd.DataFrame({"user": train.row, "item": train.col, "rating": train.data})
    reader = surprise.Reader(rating_scale=(train.data.min(), train.data.max()))
    ratings = surprise.Dataset.load_from_df(table, reader).build_full_trainset()
    seconds, model = timed(lambda: surprise.SVD(random_state=0).fit(ratings))
    pairs = zip(test.row, test.col, strict=True)
    return seconds, np.array([model.predict(user, item).est for user, item in pairs])


def rating_rows(data: PublicData, threads: int) -> Rows:
    raters: dict[str, Callable[..., Rated]] = {
        "ExplicitALS": partial(rate_alsrec, threads=threads),
        "myFM": rate_myfm,
        "Surprise SVD": rate_surprise,
    }
    for name, (library, rate) in itertools.product(RATINGS, raters.items()):
        train, test = (part.tocoo() for part in data.explicit(name))
        seconds, predicted = rate(train, test)
        yield name, library, root_mean_squared_error(test.data, predicted), seconds


def later_rows(data: PublicData, threads: int) -> Rows:
    """RMSE on the latest fifth of the ratings, beside that of user and item biases."""
    warnings.filterwarnings("ignore", ".* that were not in fit")  # Those are the subject.
    for name in ("ml-latest-small", "movietweetings"):
        ratings = data.events(name)
        train, test = (ratings.iloc[rows] for rows in next(TimeSplit(time="time").split(ratings)))
        model = Recommender(ExplicitALS(n_threads=threads), user="user", item="item")
        model.set_params(random_state=0).fit(train, train["value"])
        parts = {f"new {side}s": test[~test[side].isin(train[side])] for side in ("item", "user")}
        for label, part in ({"all": test} | parts).items():
            result = evaluate(model, part, part["value"], metrics="rmse")
            yield name, label, len(part), result["model"]["rmse"], result["baseline"]["rmse"]


def sweep_rows(data: PublicData, threads: int) -> Rows:
    def milliseconds(ratings: sparse.csr_matrix, reg: float | str) -> float:
        """The time of 20 more sweeps, which leaves out the start and the end of a fit."""
        model = ExplicitALS(reg=reg, tol=0, n_threads=threads, random_state=0)
        short, long = (
            timed(partial(model.set_params(max_iter=sweeps).fit, ratings), 3)[0]
            for sweeps in (5, 25)
        )
        return (long - short) / 20 * 1000

    for name in RATINGS:
        automatic, fixed = (milliseconds(data.explicit(name)[0], reg) for reg in ("auto", 10))
        yield name, automatic, fixed, automatic / fixed


def ranking_quality(test: sparse.csr_matrix, lists: np.ndarray) -> tuple[float, float]:
    return ndcg_at_n(test, lists), recall_at_n(test, lists)


def rank_alsrec(
    train: sparse.csr_matrix, test: sparse.csr_matrix, **parameters: Any
) -> tuple[float, float, float]:
    """NDCG@20, Recall@20 and the seconds that the fit took."""
    seconds, model = timed(lambda: ImplicitALS(random_state=0, **parameters).fit(train))
    return *ranking_quality(test, model.recommend(train, 20)[0]), seconds


def rank_implicit(
    train: sparse.csr_matrix, test: sparse.csr_matrix, n_threads: int
) -> tuple[float, float, float]:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=n_threads, random_state=0)
        seconds, _ = timed(lambda: model.fit(train, show_progress=False))
        lists, _ = model.recommend(np.arange(train.shape[0]), train, N=20)
    return *ranking_quality(test, lists), seconds


def ranking_rows(data: PublicData, threads: int) -> Rows:
    for name in INTERACTIONS:
        parts = data.implicit(name)
        yield name, "ImplicitALS", *rank_alsrec(*parts, n_threads=threads)
        yield name, "implicit ALS", *rank_implicit(*parts, n_threads=threads)


def fit_damped(
    X: sparse.csr_matrix, k: int, threads: int, alpha: float, reg: float, damping: float
) -> tuple[float, np.ndarray]:
    """The seconds and top 20 of a fit that weighs the entries of busy items and users less."""
    users, items = X.tocoo().coords
    weights = X.copy()
    weights.data = (np.bincount(items)[items] * np.sqrt(np.bincount(users)[users])) ** -damping
    weights /= weights.data.mean()
    model = ImplicitALS(k, alpha=alpha, reg=reg, reg_scaling="weight", max_iter=5, tol=0)
    model.set_params(n_threads=threads, random_state=0)
    seconds, _ = timed(partial(model.fit, X, entry_weight=weights))
    return seconds, model.recommend(X, 20, entry_weight=weights)[0]


def tuning_rows(data: PublicData, threads: int) -> Rows:
    """Search on a part of the training data, then fit the winner with twice the factors."""
    train, test = data.implicit("gowalla")
    known, held = mask_split(train, 0.1, random_state=0)
    scores = []
    for settings in ParameterGrid(GRID):
        seconds, found = fit_damped(known, 1024, threads, **settings)
        scores.append(ranking_quality(held, found))
        yield "validation", 1024, *settings.values(), *scores[-1], seconds
    best = ParameterGrid(GRID)[scores.index(max(scores))]
    seconds, found = fit_damped(train, 2048, threads, **best)
    yield (
        "test",
        2048,
        *(best[name] for name in sorted(best)),
        *ranking_quality(test, found),
        seconds,
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--tables",
        nargs="+",
        choices=["ratings", "later", "ranking", "tuned"],
        default=["ratings", "later", "ranking"],
        help='"tuned" searches on gowalla, which takes minutes',
    )
    args = options.parse_args()
    data = args.data
    print_versions("myfm", "scikit-surprise", "implicit")
    if "ratings" in args.tables:
        print_table(["data", "model", "RMSE", "seconds"], rating_rows(data, args.threads), 15)
        header = ["data", '"auto" sweep, ms', "fixed sweep, ms", "ratio"]
        print_table(header, sweep_rows(data, args.threads), 15)
    if "later" in args.tables:
        header = ["data", "ratings of", "number", "ExplicitALS", "biases"]
        print_table(header, later_rows(data, args.threads), 15)
    if "ranking" in args.tables:
        header = ["data", "model", "NDCG@20", "Recall@20", "seconds"]
        print_table(header, ranking_rows(data, args.threads), 15)
    if "tuned" in args.tables:
        header = ["gowalla", "k", "alpha", "damping", "reg", "NDCG@20", "Recall@20", "seconds"]
        print_table(header, tuning_rows(data, args.threads))


if __name__ == "__main__":
    main()
