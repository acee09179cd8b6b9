"""Time one-event updates beside implicit, and compare replayed updates with a full refit.

The larger model is ten copies of the music workload side by side, so its rows are as long. An event
is a random user with a random item ("any item") or with the item of a random entry ("as played").

A replay holds out a random tenth of all events. It fits the first 90% of the others by time, and
then takes the last 10% in 100 batches. Quality is `score`: minus the RMSE, or NDCG@10.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import parser, print_table, print_versions, timed
from peers import ALPHA, IMPLICIT_REG
from public_data import PublicData
from scipy import sparse
from serving import K, as_table, new_model
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from workloads import workload

from alsrec import ExplicitALS, ImplicitALS, Recommender

N_EVENTS = 100
#: Takes a user and an item, and returns the update as a call.
Updater = Callable[[int, int], Callable[[], Any]]


def alsrec_updater(X: sparse.csr_matrix, threads: int) -> Updater:
    recommender = Recommender(new_model(threads, max_iter=2)).fit(*as_table(X))
    recommender.recommend(0)  # From now on, updates also keep the search index current.
    return lambda user, item: lambda: recommender.partial_fit([(user, item)])


def implicit_updater(X: sparse.csr_matrix, threads: int) -> Updater:
    """The caller has to keep the histories, which is not timed."""
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(K, IMPLICIT_REG, ALPHA, iterations=2, num_threads=threads)
        peer.fit(X, show_progress=False)
    by_item = X.T.tocsr()

    def with_event(row: sparse.csr_matrix, column: int) -> sparse.csr_matrix:
        return row + sparse.csr_matrix(([1], ([0], [column])), row.shape, dtype=np.float32)

    def prepare(user: int, item: int) -> Callable[[], Any]:
        items, users = with_event(X[user], item), with_event(by_item[item], user)
        return lambda: (
            peer.partial_fit_users([user], items),
            peer.partial_fit_items([item], users),
        )

    return prepare


def speed_rows(X: sparse.csr_matrix, threads: int) -> Iterator[list[Any]]:
    rng = np.random.default_rng(0)
    users = rng.integers(X.shape[0], size=N_EVENTS).tolist()
    items = {
        "any item": rng.choice(np.unique(X.indices), N_EVENTS).tolist(),
        "as played": rng.choice(X.indices, N_EVENTS).tolist(),
    }
    larger = sparse.block_diag([X] * 10, format="csr")
    for name, make, matrix in (
        ("implicit", implicit_updater, X),
        ("alsrec", alsrec_updater, X),
        ("alsrec, 10x", alsrec_updater, larger),
    ):
        prepare = make(matrix, threads)
        first = timed(prepare(users[0], items["any item"][0]))[0]
        for kind, chosen in items.items():
            times = [timed(prepare(*event))[0] for event in zip(users, chosen, strict=True)]
            yield [name, kind, 1e3 * np.median(times), 1e3 * np.mean(times), 1e3 * first]


def events_by_time(data: PublicData) -> Iterator[tuple[str, Any, pd.DataFrame]]:
    for name, model in (("ml-latest-small", ExplicitALS()), ("online-retail", ImplicitALS())):
        yield name, model, data.events(name).sort_values("time", kind="stable").drop(columns="time")


def replay_rows(data: PublicData, threads: int) -> Iterator[list[Any]]:
    for name, model, events in events_by_time(data):
        held = np.random.default_rng(0).random(len(events)) < 0.1
        train, test = events[~held], events[held]
        values, cut = train.iloc[:, 2], int(0.9 * len(train))
        online = Recommender(model.set_params(n_threads=threads), random_state=0)
        refit = clone(online).fit(train, values).score(test, test.iloc[:, 2])
        stale = online.fit(train[:cut], values[:cut]).score(test, test.iloc[:, 2])
        for batch in np.array_split(np.arange(cut, len(train)), 100):
            online.partial_fit(train.iloc[batch], values.iloc[batch])
        replayed = online.score(test, test.iloc[:, 2])
        yield [name, stale, replayed, refit, f"{(replayed - refit) / abs(refit):+.2%}"]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=["speed", "replay"])
    arguments = options.parse_args()
    print_versions("implicit")
    if arguments.only != "replay":
        rows = speed_rows(workload("music"), arguments.threads)
        print_table(["library", "event", "median ms", "mean ms", "first call ms"], rows)
    if arguments.only != "speed":
        rows = replay_rows(arguments.data, arguments.threads)
        print_table(["data", "no updates", "replayed", "refit", "against refit"], rows, 15)
