"""Varied lists, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from alsrec._core.predictor import Predictor
from alsrec._data.filters import Rules, Similarity
from alsrec._kernels.ranking import Found, sparse_pair_scores

#: A varied list is chosen from a plain one so many times as long, and has at most so many items.
POOL, LONGEST = 5, 1000
_BLOCK_ITEMS = 2**13  # The factors of so many stay in the cache.


def similarity_of(predictor: Predictor, n_threads: int) -> Similarity:
    """The cosine of the items' factors or, in a model without any, the strength of their link."""
    if (factors := predictor.item_factors()) is not None:
        return partial(_cosines, factors)
    if predictor.neighbour_search(np.zeros(1, np.intp), 1).profiles.sparse is None:
        raise ValueError(
            "This model does not learn which items are alike, so it cannot take diversity. "
            "Use groups and max_per_group."
        )
    return lambda pools: partial(_links, predictor, n_threads, pools)


def _cosines(factors: np.ndarray, pools: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    rows = factors[pools]
    rows /= np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-18)[..., None]
    return lambda places: np.vecdot(rows, rows[np.arange(len(rows)), places, None])


def _links(
    predictor: Predictor, n_threads: int, pools: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Each link as a share of the strongest from that item into its pool."""
    items, rows = np.unique(pools[np.arange(len(pools)), places], return_inverse=True)
    sparse = predictor.neighbour_search(items, n_threads).profiles.sparse
    assert sparse is not None
    pairs = rows.repeat(pools.shape[1]), pools.ravel()
    links = sparse_pair_scores(sparse, *pairs, predictor.n_items, n_threads).reshape(pools.shape)
    return links / np.maximum(links.max(axis=1, keepdims=True), 1e-30)


def diversified(found: Found, n: int, rules: Rules, n_reserved: np.ndarray) -> Found:
    """Choose `n` of each list's items, among them so many of the reserved ones."""
    width = int(found.lengths.max(initial=1))
    pools, scores = found.padded(width)
    places = np.empty((len(pools), min(n, width)), np.intp)
    step = max(_BLOCK_ITEMS // width, 1)
    for start in range(0, len(pools), step):
        rows = slice(start, start + step)
        _choose(pools[rows], scores[rows], rules, n_reserved[rows], places[rows])
    items, scores = (np.take_along_axis(part, places, axis=1) for part in (pools, scores))
    items[places < 0], scores[places < 0] = -1, -np.inf
    return Found(np.arange(len(pools) + 1) * places.shape[1], items.ravel(), scores.ravel())


def _choose(
    pools: np.ndarray, scores: np.ndarray, rules: Rules, owed: np.ndarray, places: np.ndarray
) -> None:
    """Fill `places` with those of the chosen items in their pools, or -1 once one has run out."""
    assert rules.similarity is not None
    is_open, rows, n = pools >= 0, np.arange(len(pools)), places.shape[1]
    # An empty place repeats the pool's first item, which changes no largest or least value.
    pools = np.where(is_open, pools, np.maximum(pools[:, :1], 0))
    scores = np.where(is_open, scores, np.nan_to_num(scores[:, :1])).astype(np.float64)
    scores -= scores.min(axis=1, keepdims=True)
    merit = (1 - rules.diversity) * scores / np.maximum(scores[:, :1], 1e-300)
    is_reserved = np.isin(pools, () if rules.reserved is None else rules.reserved)
    similarity_to, nearest = rules.similarity(pools), np.zeros(pools.shape)
    for rank in range(n):
        eligible = is_open & (is_reserved | (owed < n - rank)[:, None])
        best = np.where(eligible, merit - rules.diversity * nearest, -np.inf).argmax(axis=1)
        places[:, rank] = np.where(eligible[rows, best], best, -1)
        is_open[rows, best], owed = False, owed - is_reserved[rows, best]
        if rank + 1 < n:
            np.maximum(nearest, similarity_to(best), out=nearest)
