"""Measure the default and self-tuned models on real data, beside their peers."""

import contextlib
import io
import itertools
import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from common import median_time, parser, print_table, print_versions, timed
from measures import ndcg_and_recall
from peers import installed
from public_data import PublicData, Split, random_split
from ratings import TABLES, lists
from scipy import sparse
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

from alsrec import ExplicitALS, ImplicitALS, ImplicitALSCV, Recommender
from alsrec.metrics import ndcg_at_n
from alsrec.model_selection import TimeSplit, evaluate

RATINGS = "ml-latest-small", "filmtrust", "coat"
TUNED_BY_IRSPACK = "lastfm-2k", "citeulike-a", "online-retail"
INTERACTIONS = *TUNED_BY_IRSPACK, "steam", "tafeng", "movietweetings", "gowalla"
INTERACTIONS += "amazon-beauty", "foursquare-nyc"

Rows = Iterator[tuple[Any, ...]]
#: The seconds that a fit took, and its predictions of the test entries.
Rated = tuple[float, np.ndarray]


def rate_alsrec(train: sparse.coo_matrix, test: sparse.coo_matrix, threads: int) -> Rated:
    X = train.tocsr()
    seconds, model = timed(lambda: ExplicitALS(n_threads=threads, random_state=0).fit(X), 3)
    return seconds, model.decision_function(X)[test.row, test.col]


def rate_myfm(train: sparse.coo_matrix, test: sparse.coo_matrix) -> Rated:
    from myfm import MyFMRegressor

    def one_hot(cells: sparse.coo_matrix) -> sparse.csr_matrix:
        users, items = (sparse.identity(size, format="csr") for size in cells.shape)
        return sparse.hstack([users[cells.row], items[cells.col]], format="csr")

    model, X = MyFMRegressor(24, random_seed=0), one_hot(train)
    seconds, _ = timed(lambda: model.fit(X, train.data, n_iter=100, group_shapes=train.shape))
    return seconds, model.predict(one_hot(test))


def rate_surprise(train: sparse.coo_matrix, test: sparse.coo_matrix) -> Rated:
    import surprise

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


@dataclass(frozen=True)
class Rankings:
    """NDCG@20 of the lists of unseen items, and the seconds of whole fits."""

    split: Callable[[str], Split]
    threads: int
    repeats: int

    def of_alsrec(self, kind: type, name: str, repeats: int) -> tuple[float, float]:
        train, test = self.split(name)
        model = kind(n_threads=self.threads, random_state=0)
        seconds = median_time(partial(model.fit, train), repeats)
        return ndcg_at_n(test, model.recommend(train, 20)[0]), seconds

    def of_implicit(self, name: str) -> tuple[float, float]:
        from implicit.cpu.als import AlternatingLeastSquares

        def fit() -> Any:
            model = AlternatingLeastSquares(num_threads=self.threads, random_state=0)
            model.fit(train, show_progress=False)
            return model

        train, test = self.split(name)
        with threadpool_limits(1, "blas"):
            first, model = timed(fit)
            seconds = median_time(fit, self.repeats, [first])
            return ndcg_and_recall(model.user_factors, model.item_factors, train, test)[0], seconds

    def of_irspack(self, name: str, trials: int) -> tuple[float, float]:
        """It tunes on a tenth of the training data and then refits, as ImplicitALSCV does."""
        import fastprogress.fastprogress
        import optuna
        from irspack import Evaluator, IALSRecommender

        def tune_and_refit() -> Any:
            evaluator = Evaluator(held, cutoff=20, n_threads=self.threads)
            options = {"n_trials": trials, "tuning_random_seed": 0, "logger": quiet}
            best, _ = IALSRecommender.tune(known, evaluator, **options, **fixed)
            return IALSRecommender(train, **best | fixed).learn()

        fastprogress.fastprogress.NO_BAR, quiet = True, logging.Logger("irspack", logging.ERROR)
        optuna.logging.set_verbosity(logging.ERROR)
        train, test = self.split(name)
        train = train.sign()  # Its search ranges are for ones, not for counts in the thousands.
        (known, held), fixed = random_split(train, 0.1), {"n_threads": self.threads}
        with contextlib.redirect_stdout(io.StringIO()):
            seconds, model = timed(tune_and_refit)
        factors = model.get_user_embedding(), model.get_item_embedding()
        return ndcg_and_recall(*factors, train, test)[0], seconds


def print_rankings(args: Any) -> None:
    def split(name: str) -> Split:
        train, test = args.data.implicit(name)
        return random_split(train, 0.2, seed=1) if args.validation else (train, test)

    rankings = Rankings(cache(split), args.threads, args.repeats)
    searched = cache(partial(rankings.of_alsrec, ImplicitALSCV, repeats=1))

    def beside_implicit(name: str) -> list[Any]:
        default = rankings.of_alsrec(ImplicitALS, name, args.repeats)
        return [name, *default, *rankings.of_implicit(name), *searched(name)]

    def beside_irspack(name: str) -> list[Any]:
        ours, theirs = searched(name), rankings.of_irspack(name, args.trials)
        return [name, *ours, *theirs, theirs[1] / ours[1]]

    if "ranking" in args.tables:
        header = ["NDCG@20", "ImplicitALS()", "s", "implicit", "s", "ImplicitALSCV()", "s"]
        print_table(header, map(beside_implicit, args.sets or INTERACTIONS), 14)
    if "tuning" in args.tables:
        header = ["NDCG@20", "ImplicitALSCV()", "s", "irspack's tune", "s", "sooner"]
        print_table(header, map(beside_irspack, args.sets or TUNED_BY_IRSPACK), 14)


def main() -> None:
    options, tables = parser(__doc__), ["ratings", "later", "lists", "ranking", "tuning"]
    add = options.add_argument
    add("--tables", nargs="+", choices=tables, default=tables)
    ranking = options.add_argument_group('for "ranking" and "tuning"').add_argument
    ranking("--sets", nargs="+", choices=INTERACTIONS, help="instead of the table's own")
    ranking("--validation", action="store_true", help="score on a fifth of the training part")
    ranking("--trials", type=int, default=30, help="of irspack's search (default: %(default)s)")
    ranking("--repeats", type=int, default=3, help="default fits in each median")
    args = options.parse_args()
    data = args.data
    print_versions(*installed(["implicit", "irspack", "myfm"]))
    if "ratings" in args.tables:
        print_table(["data", "model", "RMSE", "seconds"], rating_rows(data, args.threads), 15)
        header = ["data", '"auto" sweep, ms', "fixed sweep, ms", "ratio"]
        print_table(header, sweep_rows(data, args.threads), 15)
    if "later" in args.tables:
        header = ["data", "ratings of", "number", "ExplicitALS", "biases"]
        print_table(header, later_rows(data, args.threads), 15)
    if "lists" in args.tables:
        print_table(TABLES[lists], lists(data), 15)
    print_rankings(args)


if __name__ == "__main__":
    main()
