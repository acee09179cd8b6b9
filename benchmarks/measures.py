"""Measures of ranking that use nothing of alsrec, so that every library has the same judge."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches


def mean_ndcg(hits: np.ndarray, n_relevant: np.ndarray) -> float:
    """`hits` has a row for each list, which says whether each place holds a relevant item."""
    places = np.arange(hits.shape[1])
    worth = 1 / np.log2(places + 2)
    return float(np.mean((hits @ worth) / ((places < n_relevant[:, None]) @ worth)))


def ndcg_and_recall(
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    train: sparse.csr_matrix,
    test: sparse.csr_matrix,
    n: int = 20,
) -> tuple[float, float]:
    """Each user who has a test item gets the best `n` of the items that they lack in `train`."""
    users = np.flatnonzero(test.getnnz(axis=1))
    hits, n_relevant = np.empty((len(users), n), bool), test.getnnz(axis=1)[users]
    for batch in gen_batches(len(users), 1000):
        costs = -user_factors[users[batch]] @ item_factors.T
        costs[train[users[batch]].nonzero()] = np.inf
        rows, best = np.arange(len(costs))[:, None], costs.argpartition(n - 1)[:, :n]
        lists = best[rows, costs[rows, best].argsort()]
        hits[batch] = test[users[batch]].toarray()[rows, lists] > 0
    return mean_ndcg(hits, n_relevant), float(np.mean(hits.sum(axis=1) / n_relevant))


def table_ndcg(lists: pd.DataFrame, test: pd.DataFrame, by: str = "user", n: int = 10) -> float:
    """Both tables have the columns `by` and "item". Each list's rows come best first."""
    relevant = test[[by, "item"]].drop_duplicates()
    n_relevant = relevant[by].value_counts()
    listed = lists[[by, "item"]].assign(place=lists.groupby(by).cumcount())
    found = listed[listed.place < n].merge(relevant)
    hits = np.zeros((len(n_relevant), n), bool)
    hits[n_relevant.index.get_indexer(found[by]), found.place] = True
    return mean_ndcg(hits, n_relevant.to_numpy())
