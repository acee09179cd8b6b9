"""Rank the models of counts on real data, and set a tuned Blend beside the best published figures.

The table "dense" is run only with `--tables dense`: it takes some minutes and about 8 GB.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from common import run_tables, timed
from public_data import PublicData
from scipy import sparse
from scipy.linalg import lapack
from sklearn.base import clone
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from alsrec import EASE, Blend, ImplicitALS, ItemKNN, Popular
from alsrec.metrics import ndcg_at_n, recall_at_n

SETS = "lastfm-2k", "citeulike-a", "online-retail", "steam", "tafeng", "movietweetings", "gowalla"
MODELS = {
    "Popular": Popular(),
    "ItemKNN": ItemKNN(),
    "ImplicitALS": ImplicitALS(random_state=0),
    "EASE": EASE(),
    "Blend": Blend([("als", ImplicitALS()), ("ease", EASE())], random_state=0),
}
#: All of this was chosen on 15% of gowalla's training entries, fitted to the rest of them.
TUNED_ALS = ImplicitALS(2048, alpha=10, reg=0.0016, reg_scaling="weight", damping=0.4, max_iter=5)
TUNED_EASE = EASE(100, reg=80, damping=0, sharpness=1.6, popularity_weight=0, block_size=2048)
TUNED = Blend([("als", TUNED_ALS), ("ease", TUNED_EASE)], weights=[0.65, 0.35], random_state=0)

Rows = Iterator[list[Any]]


def quality(test: sparse.csr_matrix, lists: np.ndarray) -> list[float]:
    return [recall_at_n(test, lists), ndcg_at_n(test, lists)]


def measured(model: Any, train: sparse.csr_matrix, test: sparse.csr_matrix) -> list[float]:
    fit, _ = timed(lambda: model.fit(train))
    serving, (lists, _) = timed(lambda: model.recommend(train, 20))
    return [*quality(test, lists), fit, serving]


def defaults(data: PublicData) -> Rows:
    for name in SETS:
        split = data.implicit(name)
        for label, model in MODELS.items():
            yield [name, label, *measured(clone(model), *split)]


def tuned(data: PublicData) -> Rows:
    yield ["gowalla", "best published", 0.1941, 0.1617, "", ""]
    yield ["gowalla", "tuned Blend", *measured(TUNED, *data.implicit("gowalla"))]


def dense_weights(train: sparse.csr_matrix, reg: float, damping: float) -> np.ndarray:
    """EASE's weights from one inverse. OpenBLAS's Cholesky can crash on several threads."""
    lengths, counts = (np.maximum(train.getnnz(axis), 1) for axis in (1, 0))
    of_users = lengths**-0.5 / np.average(lengths**-0.5, weights=train.getnnz(1))
    gram = (train.T @ sparse.diags(of_users, dtype=np.float32) @ train).toarray(order="F")
    gram[np.diag_indices_from(gram)] += reg * np.sqrt(counts / counts.mean())
    with threadpool_limits(1):
        factor = lapack.spotrf(gram, overwrite_a=True)[0]
        weights = lapack.spotri(factor, overwrite_c=True)[0].T
    for rows in gen_batches(len(weights), 256):  # LAPACK fills only one triangle.
        weights[rows, rows.start :] += np.triu(weights[rows.start :, rows].T, 1)
    weights *= np.float32(-((counts / counts.mean()) ** -damping) / weights.diagonal())
    np.fill_diagonal(weights, 0)
    return weights


def dense(data: PublicData, name: str = "gowalla") -> Rows:
    """The blocks and the dense inverse, both with the `reg` and `damping` that `EASE()` chooses."""
    train, test = data.implicit(name)

    def of_blocks(model: EASE) -> list[float]:
        start = time.process_time()
        model.set_params(n_threads=1).fit(train)
        seconds = time.process_time() - start
        return [*quality(test, model.recommend(train, 20)[0]), seconds]

    yield [name, "EASE()", *of_blocks(model := EASE())]
    chosen = {"reg": model.reg_, "damping": model.damping_}
    yield [name, "blocks", *of_blocks(EASE(**chosen, sharpness=1, popularity_weight=0))]
    start, lists = time.process_time(), []
    weights, seconds = dense_weights(train, **chosen), time.process_time() - start
    for rows in gen_batches(train.shape[0], 1000):
        costs = -(train[rows] @ weights)
        costs[train[rows].nonzero()] = np.inf
        best = costs.argpartition(20)[:, :20]
        order = np.take_along_axis(costs, best, 1).argsort()
        lists.append(np.take_along_axis(best, order, 1))
    yield [name, "dense inverse", *quality(test, np.vstack(lists)), seconds]


if __name__ == "__main__":
    header = ["data", "model", "Recall@20", "NDCG@20"]
    tables = {table: [*header, "fit, s", "all lists, s"] for table in (defaults, tuned)}
    if "dense" in sys.argv:
        tables[dense] = [*header, "fit, CPU s on one thread"]
    run_tables(__doc__, tables)
