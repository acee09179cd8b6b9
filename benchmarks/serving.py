"""Time recommendations beside implicit and irspack, and what raw ids add to a fit.

All three libraries serve the same factors: a converged fit to the music workload. "equal norms"
scales every item's factors to one length, which is alsrec's worst case: no item can be skipped.
"""

import contextlib
import copy
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import parser, print_table, print_versions, timed
from peers import ALPHA, IMPLICIT_REG
from scipy import sparse
from threadpoolctl import threadpool_limits
from workloads import workload

from alsrec import ImplicitALS, Recommender

K, N_BATCH, N_SINGLE = 64, 10_000, 100
TASKS = {"10,000 users": 1, "one known user": N_SINGLE, "one new visitor": N_SINGLE}
TASKS["one item, by cosine"] = N_SINGLE
#: A call for each task, which takes the number of a user or an item.
Calls = list[Callable[[int], Any]]


def new_model(threads: int, **options: Any) -> ImplicitALS:
    settings = {"reg": IMPLICIT_REG, "alpha": ALPHA, "confidence": "linear", "random_state": 0}
    return ImplicitALS(K, n_threads=threads, **settings, **options)


def as_table(X: sparse.csr_matrix) -> tuple[pd.DataFrame, np.ndarray]:
    entries = X.tocoo()
    return pd.DataFrame({"user": entries.row, "item": entries.col}), entries.data


def model_calls(model: ImplicitALS, X: sparse.csr_matrix, rows: list[Any]) -> Calls:
    """A model always solves the user from the history, so both single users are one call."""
    batch = X[:N_BATCH]
    return [
        lambda _: model.recommend(batch),
        *[lambda user: model.recommend(rows[user])] * 2,
        partial(model.similar_items, metric="cosine"),
    ]


def recommender_calls(model: ImplicitALS, X: sparse.csr_matrix, rows: list[Any]) -> Calls:
    users, items = (pd.Series(range(size)) for size in X.shape)
    recommender = Recommender.from_model(model, users, items).set_history(*as_table(X))
    return [
        lambda _: recommender.recommend(users[:N_BATCH]),
        recommender.recommend,
        lambda user: recommender.recommend_from_history(rows[user].indices, rows[user].data),
        partial(recommender.similar_items, metric="cosine"),
    ]


def implicit_calls(model: ImplicitALS, X: sparse.csr_matrix, rows: list[Any]) -> Calls:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(K, IMPLICIT_REG, ALPHA, num_threads=model.n_threads)
    peer.user_factors, peer.item_factors = model.user_factors_.copy(), model.item_factors_.copy()
    batch = X[:N_BATCH]
    return [
        lambda _: peer.recommend(np.arange(N_BATCH), batch),
        lambda user: peer.recommend(user, rows[user]),
        lambda user: peer.recommend(user, rows[user], recalculate_user=True),
        peer.similar_items,
    ]


def irspack_calls(model: ImplicitALS, X: sparse.csr_matrix, rows: list[Any]) -> Calls:
    from irspack import IALSRecommender, IDMapper

    threads = model.n_threads
    peer = IALSRecommender(X, K, reg=IMPLICIT_REG, nu=0, train_epochs=1, n_threads=threads)
    with contextlib.redirect_stdout(io.StringIO()):
        peer.learn()
    trainer = peer.trainer.core_trainer
    trainer.user, trainer.item = model.user_factors_.copy(), model.item_factors_.copy()
    mapper = IDMapper(*(list(range(size)) for size in X.shape))
    blocks = np.arange(N_BATCH).reshape(-1, 250).tolist()  # It holds every score of a call.
    return [
        lambda _: [
            mapper.recommend_for_known_user_batch(peer, b, 10, n_threads=threads) for b in blocks
        ],
        lambda user: mapper.recommend_for_known_user_id(peer, user, 10),
        lambda user: mapper.recommend_for_new_user(peer, rows[user].indices.tolist(), 10),
    ]


def milliseconds(call: Callable[[int], Any], n_calls: int) -> float:
    """The median over users, after one call that builds whatever the library keeps."""
    if n_calls == 1:
        return 1e3 * timed(lambda: call(0), repeats=2)[0]
    call(0)
    return 1e3 * np.median([timed(lambda user=user: call(user))[0] for user in range(n_calls)])


def serving_rows(X: sparse.csr_matrix, threads: int) -> Iterator[list[Any]]:
    model = new_model(threads, max_iter=15, tol=0).fit(X)
    lengths = np.linalg.norm(model.item_factors_, axis=1, keepdims=True)
    flat = copy.deepcopy(model)
    items = flat.predictor_.rows[1].factors
    items *= np.median(lengths) / np.maximum(lengths, 1e-12)
    rows = [X[user] for user in range(N_SINGLE)]

    def times(calls: Calls) -> list[float]:
        """Infinite for the last task in irspack, which has no search by cosine."""
        found = [*map(milliseconds, calls, TASKS.values())]
        return found + [np.inf] * (len(TASKS) - len(calls))

    def best_times(calls: Calls) -> np.ndarray:
        """With one BLAS thread or with all, whichever suits each task."""
        with threadpool_limits(1, "blas"):
            serial = times(calls)
        return np.minimum(serial, times(calls))

    # A peer's time does not depend on the norms.
    peers = [best_times(calls(model, X, rows)) for calls in (implicit_calls, irspack_calls)]
    for name, fitted in (("as fitted", model), ("equal norms", flat)):
        ours = [times(calls(fitted, X, rows)) for calls in (model_calls, recommender_calls)]
        for task, *cells in zip(TASKS, *ours, *peers, strict=True):
            yield [name, task, *cells, min(cells[2:]) / cells[0], min(cells[2:]) / cells[1]]


def id_rows(X: sparse.csr_matrix, threads: int) -> Iterator[list[Any]]:
    """10 million shuffled rows: the entries of X, some of them twice."""
    table, _ = as_table(X)
    table = table.sample(10_000_000, replace=True, random_state=0, ignore_index=True)
    ones, places = np.ones(len(table), np.float32), (table["user"], table["item"])
    conversion, matrix = timed(lambda: sparse.csr_array((ones, places)), 2)
    model = new_model(threads, max_iter=1)
    own = timed(lambda: model.fit(matrix), 2)[0]
    texts = pd.DataFrame({name: name + table[name].astype(str) for name in table})
    factorize = timed(lambda: [pd.factorize(texts[name]) for name in texts], 2)[0]
    added = timed(lambda: Recommender(model).fit(texts), 2)[0] - own
    yield [own, added, factorize, conversion, added / (2 * factorize + conversion)]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=["serving", "ids"])
    arguments = options.parse_args()
    print_versions("implicit", "irspack", "pandas")
    music = workload("music")
    if arguments.only != "ids":
        libraries = ["model ms", "Recommender ms", "implicit ms", "irspack ms"]
        header = ["factors", "top 10 for", *libraries, "model lead", "Recommender lead"]
        print_table(header, serving_rows(music, arguments.threads), 19)
    if arguments.only != "serving":
        header = ["model fit s", "ids add s", "factorize s", "conversion s", "of 2 f + c"]
        print_table(header, id_rows(music, arguments.threads))
