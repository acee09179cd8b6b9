"""From a query to a list. Serving and evaluation both come here, so they see the same lists."""

from typing import NamedTuple

import numpy as np

from alsrec._core.dataset import Query
from alsrec._core.predictor import Predictor, Profiles
from alsrec._data.filters import Filters
from alsrec._data.parameters import check_memory, check_number, check_option
from alsrec._kernels.ranking import Found, Lists, RankingIndex

#: Items and their scores, best first. A short list ends in -1 and minus infinity.
Ranked = tuple[np.ndarray, np.ndarray]


class Ranker(NamedTuple):
    predictor: Predictor
    n_threads: int

    def top(self, query: Query, n: int, exclude_seen: bool, filters: Filters = Filters()) -> Ranked:
        return _padded(self.top_lists(query, n, exclude_seen, filters), n)

    def similar(self, side: int, rows: np.ndarray, n: int, filters: Filters, metric: str) -> Ranked:
        return _padded(self.similar_lists(side, rows, n, filters, metric), n)

    def top_lists(self, query: Query, n: int, exclude_seen: bool, filters: Filters) -> Found:
        """As `top`, in memory that follows what the filters leave, however large `n` is."""
        predictor = self.predictor.for_lists()
        if exclude_seen:
            filters = filters.without(query.seen)
        solve = predictor.profiles_of_new if exclude_seen else predictor.profiles
        return self._search(predictor.index(), solve(query, self.n_threads), n, filters)

    def similar_lists(
        self, side: int, rows: np.ndarray, n: int, filters: Filters, metric: str
    ) -> Found:
        """As `similar`, in memory that follows what the filters leave."""
        check_option("metric", metric, "model", "cosine")
        if metric == "cosine":
            index, profiles, least = self.predictor.cosine_search(side, rows)
        else:
            index, profiles, least = self.predictor.neighbour_search(rows, self.n_threads)
        itself = Lists(np.arange(len(rows) + 1), rows)
        found = self._search(index, profiles, n, filters._replace(excluded=itself))
        found.items[found.scores <= least] = -1
        found.scores[found.items < 0] = -np.inf
        if index.by_cosine:  # Rounding can pass 1.
            found.scores.clip(-1, 1, out=found.scores, where=found.items >= 0)
        return found

    def profiles(self, query: Query) -> Profiles:
        return self.predictor.profiles(query, self.n_threads)

    def pair_scores(self, query: Query, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.predictor.pair_scores(self.profiles(query), rows, columns, self.n_threads)

    def _search(self, index: RankingIndex, profiles: Profiles, n: int, filters: Filters) -> Found:
        check_number("n", n, 1, whole=True)
        vectors, sparse, n_items = profiles.vectors, profiles.sparse, len(index.catalogue.factors)
        filters = _prefer_allowed(filters, len(vectors), n_items)
        lengths = _most_results(filters, len(vectors), n_items, int(n))
        _check_room(int(lengths.sum()), n, len(vectors))
        options = filters._asdict()
        found = index.top(vectors, lengths, sparse=sparse, n_threads=self.n_threads, **options)
        found.scores[:] += profiles.offsets.repeat(lengths)
        return found


def _prefer_allowed(filters: Filters, n_queries: int, n_items: int) -> Filters:
    """The same filters, with what `banned` leaves as `allowed` if that is quicker.

    Every query may score every banned item, whereas `allowed` costs one pass over the items.
    """
    allowed, banned = filters.allowed, filters.banned
    if banned is None or (allowed is None and 2 * n_queries * len(banned) < n_items):
        return filters
    allowed = np.arange(n_items) if allowed is None else allowed
    return filters._replace(allowed=allowed[~np.isin(allowed, banned)], banned=None)


def _most_results(filters: Filters, n_queries: int, n_items: int, n: int) -> np.ndarray:
    """A bound on the length of each query's list, which is at least 1."""
    most = np.full(n_queries, min(n, n_items if filters.allowed is None else len(filters.allowed)))
    if filters.excluded is not None:
        starts = filters.excluded.indptr.astype(np.int64, copy=False)
        most = np.minimum(most, n_items - (starts[1:] - starts[:-1]))
    if filters.candidates is not None:
        most = np.minimum(most, np.diff(filters.candidates.indptr))
    return np.maximum(most, 1)


def _padded(found: Found, n: int) -> Ranked:
    n_queries = len(found.indptr) - 1
    _check_room(n_queries * int(n), n, n_queries)
    return found.padded(int(n))


def _check_room(n_results: int, n: int, n_queries: int) -> None:
    if (size := 16 * n_results) > 1e8:
        what = f"Listing n={n:,} results for each of {n_queries:,} rows"
        check_memory(size, what, "Lower n, or ask for fewer rows at a time.")
