"""One exact search, in memory that follows what the filters leave."""

from typing import NamedTuple

import numpy as np

from alsrec._core.predictor import Profiles
from alsrec._data.filters import Filters
from alsrec._data.parameters import check_memory
from alsrec._kernels.ranking import Drafts, Found, RankingIndex


class Searcher(NamedTuple):
    """What the searches of one request share."""

    among: RankingIndex
    profiles: Profiles
    filters: Filters
    n_threads: int

    @property
    def n_items(self) -> int:
        return len(self.among.catalogue.factors)

    def prepared(self) -> "Searcher":
        """With any boost in the index, and the filters in their quickest form."""
        index, (vectors, *_), filters, n_threads = self
        if filters.rules.boost is not None:
            index = index.boosted(filters.rules.boost, vectors)
        filters = _prefer_allowed(filters, len(vectors), self.n_items)
        return Searcher(index, self.profiles, filters, n_threads)

    def limited_to(self, items: np.ndarray) -> "Searcher":
        """With only those of these items that are allowed."""
        if (allowed := self.filters.allowed) is not None:
            items = np.intersect1d(items, allowed, assume_unique=True)
        return self._replace(filters=self.filters._replace(allowed=items))

    def room(self, n: int) -> np.ndarray:
        """A bound on the length of each query's list of `n`, which is at least 1."""
        allowed, _, candidates, excluded, rules = self.filters
        longest = min(n, self.n_items if allowed is None else len(allowed))
        longest = longest if rules.caps is None else min(longest, rules.caps.longest)
        most = np.full(len(self.profiles.vectors), longest)
        if excluded is not None:
            starts = excluded.indptr.astype(np.int64, copy=False)
            most = np.minimum(most, self.n_items - (starts[1:] - starts[:-1]))
        if candidates is not None:
            most = np.minimum(most, np.diff(candidates.indptr))
        check_room(int(most.sum()), n, len(most))
        return np.maximum(most, 1)

    def top(self, lengths: np.ndarray, drafts: Drafts | None = None) -> Found:
        """As `RankingIndex.top`. The scores lack the queries' offsets."""
        index, profiles, (allowed, banned, candidates, excluded, _), n_threads = self
        return index.top(
            profiles.vectors,
            lengths,
            sparse=profiles.sparse,
            allowed=allowed,
            banned=banned,
            excluded=excluded,
            candidates=candidates,
            drafts=drafts,
            n_threads=n_threads,
        )


def _prefer_allowed(filters: Filters, n_queries: int, n_items: int) -> Filters:
    """The same filters, with what `banned` leaves as `allowed` if that is quicker.

    Every query may score every banned item, whereas `allowed` costs one pass over the items.
    """
    allowed, banned = filters.allowed, filters.banned
    if banned is None or (allowed is None and 2 * n_queries * len(banned) < n_items):
        return filters
    allowed = np.arange(n_items) if allowed is None else allowed
    return filters._replace(allowed=allowed[~np.isin(allowed, banned)], banned=None)


def check_room(n_results: int, n: int, n_queries: int) -> None:
    if (size := 16 * n_results) > 1e8:
        what = f"Listing n={n:,} results for each of {n_queries:,} rows"
        check_memory(size, what, "Lower n, or ask for fewer rows at a time.")
