"""Time ItemKNN beside implicit's CosineRecommender, and measure it beside Popular."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from common import parser, print_table, print_versions, timed
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from workloads import workload

from alsrec import ItemKNN, Popular
from alsrec.metrics import ndcg_at_n

SETS = ["lastfm-2k", "citeulike-a", "online-retail", "gowalla"]


def fit_peer(kind: type, train: Any) -> Any:
    peer = kind(K=100, num_threads=options.threads)
    with warnings.catch_warnings(action="ignore"):  # It warns of its own conversions.
        peer.fit(train, show_progress=False)
    return peer


def race(name: str) -> list[Any]:
    train = workload(name) if name == "music" else data.implicit(name)[0]
    slow = timed(partial(fit_peer, CosineRecommender, train), 3)[0]
    fast = [
        timed(partial(ItemKNN(100, similarity=kind, n_threads=options.threads).fit, train), 3)[0]
        for kind in ("cosine", "bm25")
    ]
    return [name, slow, *fast, slow / max(fast)]


def quality(name: str) -> list[Any]:
    train, test = data.implicit(name)
    lists = [model.fit(train).recommend(train, 20)[0] for model in (Popular(), ItemKNN())]
    for kind in (CosineRecommender, BM25Recommender):
        users = np.arange(train.shape[0])
        lists.append(fit_peer(kind, train).recommend(users, train.astype(float), 20)[0])
    return [name, *(ndcg_at_n(test, found) for found in lists)]


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    data = options.data
    print_versions("implicit")
    print_table(["seconds", "implicit", "cosine", "bm25", "ratio"], map(race, ["gowalla", "music"]))
    header = ["NDCG@20", "Popular", "ItemKNN", "implicit cosine", "implicit BM25"]
    print_table(header, map(quality, SETS))
