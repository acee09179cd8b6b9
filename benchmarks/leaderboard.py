"""Rank the models of counts on real data, and set a tuned Blend beside the best published figures.

The table "dense" is run only with `--tables dense`: it takes many minutes and about 8 GB.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import run_tables, timed, tool
from scipy import sparse
from scipy.linalg import lapack
from sklearn.base import clone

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


def defaults(shared: Path) -> Rows:
    for name in SETS:
        split = tool(shared, "splits").implicit(name)
        for label, model in MODELS.items():
            yield [name, label, *measured(clone(model), *split)]


def tuned(shared: Path) -> Rows:
    yield ["gowalla", "best published", 0.1941, 0.1617, "", ""]
    yield ["gowalla", "tuned Blend", *measured(TUNED, *tool(shared, "splits").implicit("gowalla"))]


def dense_weights(train: sparse.csr_matrix, reg: float, damping: float) -> np.ndarray:
    """EASE's weights from one inverse. It is by LU, as OpenBLAS's threaded Cholesky can crash."""
    lengths, counts = (np.maximum(train.getnnz(axis), 1) for axis in (1, 0))
    of_users = lengths**-0.5 / np.average(lengths**-0.5, weights=train.getnnz(1))
    gram = (train.T @ sparse.diags(of_users, dtype=np.float32) @ train).toarray(order="F")
    gram[np.diag_indices_from(gram)] += reg * np.sqrt(counts / counts.mean())
    factors, pivots, _ = lapack.sgetrf(gram, overwrite_a=True)
    weights = lapack.sgetri(factors, pivots, lwork=256 * len(gram), overwrite_lu=True)[0].T
    weights *= np.float32(-((counts / counts.mean()) ** -damping) / weights.diagonal())
    np.fill_diagonal(weights, 0)
    return weights


def dense(shared: Path, name: str = "gowalla") -> Rows:
    """The blocks and the dense inverse, both with the `reg` and `damping` that `EASE()` chooses."""
    train, test = tool(shared, "splits").implicit(name)
    yield [name, "EASE()", *measured(model := EASE(), train, test)]
    chosen = {"reg": model.reg_, "damping": model.damping_}
    yield [name, "blocks", *measured(EASE(**chosen, sharpness=1, popularity_weight=0), train, test)]
    seconds, weights = timed(lambda: dense_weights(train, **chosen))
    lists = []
    for start in range(0, train.shape[0], 1000):
        scores = (users := train[start : start + 1000]) @ weights
        scores[users.nonzero()] = -np.inf
        lists.append(np.argsort(-scores, axis=1)[:, :20].copy())
    yield [name, "dense inverse", *quality(test, np.vstack(lists)), seconds, ""]


if __name__ == "__main__":
    header = ["data", "model", "Recall@20", "NDCG@20", "fit, s", "all lists, s"]
    tables = [defaults, tuned, *([dense] if "dense" in sys.argv else [])]
    run_tables(__doc__, dict.fromkeys(tables, header))
