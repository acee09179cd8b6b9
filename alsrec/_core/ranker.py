"""From a query to a list. Serving and evaluation both come here, so they see the same lists."""

from typing import NamedTuple

import numpy as np

from alsrec._core.dataset import Query
from alsrec._core.predictor import Predictor, Profiles
from alsrec._core.rules import ruled_lists
from alsrec._core.search import Searcher, check_room
from alsrec._data.entries import Entries
from alsrec._data.filters import Filters
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.ranking import Catalogue, Found, Lists, RankingIndex

#: Items and their scores, best first. A short list ends in -1 and minus infinity.
Ranked = tuple[np.ndarray, np.ndarray]


class Ranker(NamedTuple):
    predictor: Predictor
    n_threads: int

    def top(self, query: Query, n: int, exclude_seen: bool, filters: Filters = Filters()) -> Ranked:
        return _padded(self.top_lists(query, n, exclude_seen, filters), n)

    def similar(self, side: int, rows: np.ndarray, n: int, filters: Filters, metric: str) -> Ranked:
        return _padded(self.similar_lists(side, rows, n, filters, metric), n)

    def audience(
        self, users: Query, items: np.ndarray, n: int, exclude_seen: bool, filters: Filters
    ) -> Ranked:
        return _padded(self.audience_lists(users, items, n, exclude_seen, filters), n)

    def top_lists(self, query: Query, n: int, exclude_seen: bool, filters: Filters) -> Found:
        """As `top`, in memory that follows what the filters leave, however large `n` is."""
        if exclude_seen:
            filters = filters.without(query.seen)
        profiles = self._list_profiles(query, exclude_seen)
        return self._search(self.predictor.for_lists().index(), profiles, n, filters)

    def audience_lists(
        self, users: Query, items: np.ndarray, n: int, exclude_seen: bool, filters: Filters
    ) -> Found:
        """The best of `users` for each of `items`: the same search, with the two sides swapped."""
        if exclude_seen:
            filters = filters.without(_by_column(users.seen, items, self.n_threads))
        vectors, offsets, amounts, links = self._list_profiles(users, exclude_seen)
        factors, bias, _ = self.predictor.for_lists().catalogue()
        own = Profiles(factors[items], np.zeros(len(items)) if bias is None else bias[items])
        if amounts is not None:
            own = own._replace(amounts=_by_column(links or amounts, items, self.n_threads))
            own = own._replace(links=links and amounts.transpose(self.n_threads))
        index = RankingIndex(Catalogue(vectors, offsets.astype(vectors.dtype, copy=False)))
        return self._search(index, own, n, filters)

    def similar_lists(
        self, side: int, rows: np.ndarray, n: int, filters: Filters, metric: str
    ) -> Found:
        """As `similar`, in memory that follows what the filters leave."""
        check_option("metric", metric, "model", "cosine")
        if metric == "cosine":
            index, profiles, least = self.predictor.cosine_search(side, rows)
        else:
            index, profiles, least = self.predictor.for_lists().neighbour_search(
                rows, self.n_threads
            )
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

    def _list_profiles(self, query: Query, exclude_seen: bool) -> Profiles:
        predictor = self.predictor.for_lists()
        solve = predictor.profiles_of_new if exclude_seen else predictor.profiles
        return solve(query, self.n_threads)

    def _search(self, index: RankingIndex, profiles: Profiles, n: int, filters: Filters) -> Found:
        check_number("n", n, 1, whole=True)
        found = ruled_lists(Searcher(index, profiles, filters, self.n_threads), int(n))
        found.scores[:] += profiles.offsets.repeat(found.lengths)
        return found


def _by_column(entries: Entries, columns: np.ndarray, n_threads: int) -> Entries:
    """These columns, as rows."""
    is_wanted = np.zeros(entries.n_columns, bool)
    is_wanted[columns] = True
    wanted = entries.at(np.flatnonzero(is_wanted[entries.indices]))
    return wanted.transpose(n_threads).take(columns)


def _padded(found: Found, n: int) -> Ranked:
    n_queries = len(found.indptr) - 1
    check_room(n_queries * int(n), n, n_queries)
    return found.padded(int(n))
