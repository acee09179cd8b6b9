"""From a query to a list. Serving and evaluation both come here, so they see the same lists."""

from typing import NamedTuple

import numpy as np

from alsrec._core.dataset import Query
from alsrec._core.predictor import Predictor, Profiles
from alsrec._data.filters import Filters
from alsrec._data.parameters import check_memory, check_number
from alsrec._kernels.ranking import Lists, RankingIndex

#: Items and their scores, best first. A short list ends in -1 and minus infinity.
Ranked = tuple[np.ndarray, np.ndarray]


class Ranker(NamedTuple):
    predictor: Predictor
    n_threads: int

    def top(self, query: Query, n: int, exclude_seen: bool, filters: Filters = Filters()) -> Ranked:
        if exclude_seen:
            filters = filters.without(query.history)
        return self._search(self.predictor.index(), self.profiles(query), n, filters)

    def similar(self, side: int, rows: np.ndarray, n: int, filters: Filters) -> Ranked:
        index, profiles, least = self.predictor.neighbour_search(side, rows, self.n_threads)
        itself = Lists(np.arange(len(rows) + 1), rows)
        found, scores = self._search(index, profiles, n, filters._replace(excluded=itself))
        found[scores <= least] = -1
        scores[found < 0] = -np.inf
        if index.by_cosine:  # Rounding can pass 1.
            scores.clip(-1, 1, out=scores, where=found >= 0)
        return found, scores

    def profiles(self, query: Query) -> Profiles:
        return self.predictor.profiles(query, self.n_threads)

    def pair_scores(self, query: Query, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.predictor.pair_scores(self.profiles(query), rows, columns, self.n_threads)

    def _search(self, index: RankingIndex, profiles: Profiles, n: int, filters: Filters) -> Ranked:
        check_number("n", n, 1, whole=True)
        if (size := 16 * len(profiles.vectors) * int(n)) > 1e8:
            what = f"Listing n={n:,} results for each of {len(profiles.vectors):,} rows"
            check_memory(size, what, "Lower n, or ask for fewer rows at a time.")
        vectors, sparse, options = profiles.vectors, profiles.sparse, filters._asdict()
        found, scores = index.top(vectors, n, sparse=sparse, n_threads=self.n_threads, **options)
        scores += profiles.offsets[:, None]
        return found, scores
