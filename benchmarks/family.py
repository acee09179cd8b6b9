"""Measure BPR, ImputedSVD, ExposureALS and popularity-weighted negatives beside plain ALS."""

import resource
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
from common import parser, print_table, print_versions, timed
from measures import ndcg_and_recall
from public_data import random_split
from scipy import sparse
from sklearn.model_selection import ParameterGrid
from threadpoolctl import threadpool_limits
from workloads import workload

from alsrec import BPR, ExplicitALS, ExposureALS, ImplicitALS, ImputedSVD

CLICKS = ["lastfm-2k", "citeulike-a", "online-retail", "gowalla"]
RATINGS = ["ml-latest-small", "filmtrust"]
EPOCHS = [1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 35, 45, 60, 80, 100]
MUSIC_USERS = 3000  # Scoring all of them would take longer than the fits.


def ndcg(model: Any, train: Any, test: Any) -> float:
    """NDCG@20 of the users that `test` has rows for, by code that is not alsrec's."""
    if hasattr(model, "item_bias_"):
        users = np.column_stack([model.user_factors_, np.ones(train.shape[0], np.float32)])
        items = np.column_stack([model.item_factors_, model.item_bias_])
    else:
        users, items = model.user_factors, model.item_factors
    return ndcg_and_recall(users, items, train, test)[0]


def fit_ours(train: Any, **settings: Any) -> BPR:
    return BPR(n_threads=options.threads, random_state=0, **settings).fit(train)


def fit_peer(train: Any, **settings: Any) -> Any:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    with threadpool_limits(1, "blas"):
        model = BayesianPersonalizedRanking(num_threads=options.threads, random_state=0, **settings)
        model.fit(train, show_progress=False)
    return model


def race(name: str) -> list[Any]:
    """How soon we reach the NDCG of implicit's defaults. The peer has no shrinkage to choose."""
    if name == "music":
        train, test = random_split(workload(name), 0.2)
        test, repeats = test[:MUSIC_USERS], 1
    else:
        (train, test), repeats = data.implicit(name), 3
    slow, peer = timed(partial(fit_peer, train), repeats)
    target = ndcg(peer, train, test)
    fit = partial(fit_ours, train, user_shrinkage=0)
    epochs = next(n for n in EPOCHS if ndcg(fit(max_iter=n), train, test) >= target)
    fast = timed(partial(fit, max_iter=epochs), repeats)[0]
    return [name, target, slow, epochs, fast, slow / fast]


def defaults(name: str) -> Iterator[list[Any]]:
    train, test = data.implicit(name)
    common = {"n_threads": options.threads, "random_state": 0}
    fits = {
        "implicit": fit_peer,
        "BPR": fit_ours,
        "ImplicitALS": ImplicitALS(**common).fit,
        "ExposureALS": ExposureALS(**common).fit,
    }
    for label, fit in fits.items():
        if label in (options.models or fits):
            yield [name, label, ndcg(fit(train), train, test)]


def tuned(model: Any, grid: dict[str, list[Any]], train: Any) -> dict[str, Any]:
    """The best setting on a validation split of the training data."""
    known, held = random_split(train, 0.15)
    return max(
        ParameterGrid(grid),
        key=lambda setting: ndcg(model(**setting, random_state=0).fit(known), known, held),
    )


def popularity(name: str) -> Iterator[list[Any]]:
    """Each exponent gets its own alpha and reg, since it changes the empty cells' total weight."""
    train, test = data.implicit(name)
    for exponent in (0, 0.5):
        model = partial(ImplicitALS, popularity_exponent=exponent)
        automatic = model(random_state=0).fit(train)
        grid = {
            "alpha": [automatic.alpha_ * share for share in (0.3, 1)],
            "reg": [automatic.reg_ * share for share in (0.5, 1)],
            "reg_scaling": [automatic.reg_scaling_],
        }
        best = model(**tuned(model, grid, train), random_state=0).fit(train)
        yield [name, exponent, ndcg(automatic, train, test), ndcg(best, train, test)]


def ratings(name: str) -> Iterator[list[Any]]:
    train, test = data.explicit(name)
    test = test.tocoo()
    for model in (*(ImputedSVD(fill=fill) for fill in ("user", "item", "global")), ExplicitALS()):
        seconds, _ = timed(partial(model.set_params(random_state=0).fit, train), 3)
        errors = model.decision_function(train)[test.coords] - test.data
        yield [name, float(np.sqrt(np.mean(errors**2))), seconds, model]


def planted(seed: int) -> Iterator[list[Any]]:
    """Users like the top tenth of a rank-5 matrix, and click on the liked items that they meet.

    The test is on the liked items that they did not meet. Each model is shown at its defaults, and
    at its best setting on that very test, which no user could find.
    """
    random = np.random.default_rng(seed)
    taste = random.normal(size=(2000, 5)) @ random.normal(size=(5, 800))
    likes, exposure = taste > np.quantile(taste, 0.9), random.beta(0.5, 2, 800).clip(0.02)
    met = random.random(likes.shape) < exposure
    train, test = (sparse.csr_matrix(likes & part, dtype=np.float32) for part in (met, ~met))

    def score(model: Any) -> float:
        return ndcg(model.set_params(random_state=0).fit(train), train, test)

    plain = {"n_components": [8, 64], "alpha": [3, 10, 30], "reg": [3, 10, 30, 100]}
    exposed = {"n_components": [8, 64], "prior_strength": [1, 2000], "reg": [0.03, 0.1, 0.3, 1, 3]}
    for label, model, grid in (
        ("ExposureALS", ExposureALS, exposed),
        ("ImplicitALS", ImplicitALS, plain),
        ("exponent 0.5", partial(ImplicitALS, popularity_exponent=0.5), plain),
    ):
        best = max(score(model(**setting)) for setting in ParameterGrid(grid))
        yield [label, score(model()), best]


def peak_memory(train: Any) -> list[Any]:
    """Seconds, sweeps and the whole process's peak megabytes, as Linux reports them."""
    seconds, model = timed(partial(ExposureALS(user_shrinkage=0, random_state=0).fit, train))
    return [seconds, model.n_iter_, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000]


def tables(part: str) -> None:
    def sets(names: list[str]) -> list[str]:
        return [name for name in names if name in (options.sets or names)]

    def rows(measure: Callable[[str], Iterator[list[Any]]], names: list[str]) -> Iterator[Any]:
        return (row for name in sets(names) for row in measure(name))

    if part == "race":
        header = ["data", "NDCG@20", "implicit, s", "our epochs", "alsrec, s", "sooner"]
        print_table(header, map(race, sets(["lastfm-2k", "gowalla", "music"])))
    elif part == "defaults":
        print_table(["data", "model", "NDCG@20"], rows(defaults, CLICKS), 15)
    elif part == "popularity":
        print_table(["data", "exponent", "NDCG@20", "tuned"], rows(popularity, CLICKS), 15)
    elif part == "ratings":
        print_table(["data", "RMSE", "seconds", "model"], rows(ratings, RATINGS), 15)
    elif part == "planted":
        print_table(["model", "NDCG@20", "at its best"], planted(seed=10))
    else:
        with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
            row = fresh.submit(peak_memory, data.implicit("citeulike-a")[0]).result()
        print_table(["seconds", "sweeps", "peak MB"], [row])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "parts",
        nargs="+",
        choices=["race", "defaults", "popularity", "ratings", "planted", "memory"],
    )
    arguments.add_argument("--sets", nargs="+", help="only these data sets")
    arguments.add_argument("--models", nargs="+", help="only these models' defaults")
    options = arguments.parse_args()
    data = options.data
    print_versions("implicit")
    for wanted in options.parts:
        tables(wanted)
