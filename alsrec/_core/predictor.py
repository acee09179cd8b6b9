"""What a model has learned, and the one form of score that every model shares:

    score(query, item) = vector . factors[item] + offset + bias[item] + sparse[query, item]

A predictor gives the items' side of that as a `Catalogue`, and the queries' side as `Profiles`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from alsrec._core.dataset import Query
from alsrec._core.journal import Journal
from alsrec._core.state import saved
from alsrec._data.entries import Entries
from alsrec._data.features import FeaturePair, Features
from alsrec._kernels.ranking import Catalogue, RankingIndex, SparseScores, sparse_pair_scores
from alsrec._kernels.threads import batches


class Profiles(NamedTuple):
    """Each query's side of the score. The sparse part is ``amounts @ links``, or `amounts`."""

    vectors: np.ndarray
    offsets: np.ndarray
    amounts: Entries | None = None
    links: Entries | None = None

    @classmethod
    def of_directions(cls, vectors: np.ndarray) -> "Profiles":
        """A vector of zeros has no direction, and so no neighbours."""
        return cls(vectors, np.where(vectors.any(axis=1), 0, -np.inf))

    def take(self, rows: np.ndarray) -> "Profiles":
        amounts = None if self.amounts is None else self.amounts.take(rows)
        return Profiles(self.vectors[rows], self.offsets[rows], amounts, self.links)

    @property
    def sparse(self) -> SparseScores | None:
        return None if self.amounts is None else SparseScores(self.amounts, self.links)


class Search(NamedTuple):
    """How to find neighbours. A neighbour scores above `least`."""

    among: RankingIndex
    profiles: Profiles
    least: float = -np.inf


class Update(NamedTuple):
    """A change to the training data, which the histories already hold."""

    #: The users and the items whose entries or features changed, new ones too, ascending.
    touched: tuple[np.ndarray, np.ndarray]
    #: Fetches the entries of some users or of some items, given the side and their rows.
    history: Callable[[int, np.ndarray], Entries]
    #: Every write to the predictor goes through this, so that a failure undoes it.
    journal: Journal
    n_threads: int
    #: New features, with a row for each of `touched`.
    features: FeaturePair = (None, None)
    #: With times, fetches the events that some users chose, each with its pair's weight.
    events: Callable[[np.ndarray], Entries] | None = None


@dataclass(eq=False)
class Predictor:
    """A subclass is a dataclass of `saved` fields. It implements the first five methods."""

    #: Whether `profiles` reads the history even of users who were in the training data.
    needs_history: ClassVar[bool] = False

    _: KW_ONLY
    #: The model's fitted attributes, by name.
    attributes: dict[str, Any] = saved("attributes", default_factory=dict)
    #: The search indices made so far. That of the catalogue has the key None.
    _searches: dict[Any, RankingIndex] = field(default_factory=dict, init=False, repr=False)

    def catalogue(self) -> Catalogue:
        raise NotImplementedError

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        """The queries' side of the score. One with no history gets the model's fallback."""
        raise NotImplementedError

    def contributions(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        """What each entry of one user's history adds to that user's score for `item`."""
        raise NotImplementedError

    def update(self, update: Update) -> None:
        """Follow a change to the training data, in place, at a cost that follows the change."""
        raise NotImplementedError

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        """A copy that has only these users and items."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise a ValueError for a damaged file that the fields' shapes have not shown up."""

    def for_lists(self) -> "Predictor":
        """The predictor whose scores order the lists, where that is not the one that predicts.

        Its score is this one's plus a part of its own, whose factors follow this one's. So what a
        context adds to a score, or to a query's vector, means the same to both.
        """
        return self

    def profiles_of_new(self, query: Query, n_threads: int) -> Profiles:
        """As `profiles`, but they need be right only for items that the user has not seen."""
        return self.profiles(query, n_threads)

    def explain(
        self, query: Query, item: int, n_threads: int
    ) -> tuple[np.ndarray, dict[str, float]]:
        """One user's `contributions` and `named_parts`."""
        history, shares = query.history, np.empty(0)
        if history.values.size:
            shares = self.contributions(history, item, n_threads).astype(np.float64)
        return shares, self.named_parts(query, item, n_threads)

    def named_parts(self, query: Query, item: int, n_threads: int) -> dict[str, float]:
        """The parts of one user's score that are neither contributions nor the baseline."""
        return {}

    def item_factors(self) -> np.ndarray | None:
        """What says which items are alike. None if the catalogue has only their popularity."""
        factors = self.catalogue().factors
        return factors if factors.shape[1] > 1 or self.n_users is not None else None

    def unknown_item(self) -> Catalogue:
        """One item that stands in for any that was not in the training data."""
        return Catalogue(np.zeros_like(self.catalogue().factors[:1]), np.zeros(1, self.dtype))

    def neighbour_search(self, items: np.ndarray, n_threads: int) -> Search:
        """The search for what goes with `items`: by default, the list of a one-item history."""
        return Search(self.index(), self.profiles(Query(self.one_item_histories(items)), n_threads))

    def one_item_histories(self, items: np.ndarray) -> Entries:
        ones = np.ones(len(items), self.dtype)
        return Entries(np.arange(len(items) + 1), items.astype(np.int32), ones, self.n_items)

    def cosine_search(self, side: int, rows: np.ndarray) -> Search:
        raise ValueError("This model has no factors, so it has no similar users and no cosines.")

    def n_features(self, side: int) -> int:
        """The number of side features that the users or the items had."""
        return 0

    def no_features(self, side: int, n_rows: int) -> Features | None:
        """The side features of rows that have none."""
        return csr_array((n_rows, n)) if (n := self.n_features(side)) else None

    def for_scoring(self) -> Self:
        """This predictor, perhaps without what only fold-in and updates need."""
        return self

    @property
    def n_users(self) -> int | None:
        """None for a model that keeps nothing for each user."""
        return None

    @property
    def n_items(self) -> int:
        return len(self.catalogue().factors)

    @property
    def dtype(self) -> np.dtype:
        return self.catalogue().factors.dtype

    def index(self) -> RankingIndex:
        return self._index(None, lambda: RankingIndex(self.catalogue()))

    def _index(self, key: Any, make: Callable[[], RankingIndex]) -> RankingIndex:
        index = self._searches.get(key)
        if index is None or index.needs_rebuild:
            index = self._searches[key] = make()
        return index

    def _reindex(self, key: Any, catalogue: Catalogue, rows: np.ndarray, journal: Journal) -> None:
        """Tell a search index that `rows` of its catalogue were changed or appended."""
        journal.on_failure(self._searches.clear)
        if key in self._searches:
            self._searches[key].update(catalogue, rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_searches": {}}

    def all_scores(self, profiles: Profiles) -> np.ndarray:
        """A dense matrix with a row for each query."""
        factors, bias, _ = self.catalogue()
        scores = np.empty((len(profiles.vectors), len(factors)), factors.dtype)
        for rows in batches(len(scores), len(factors) * max(factors.shape[1], 64), 1):
            np.matmul(profiles.vectors[rows], factors.T, out=scores[rows])
            scores[rows] += profiles.offsets[rows, None]
            if bias is not None:
                scores[rows] += bias
            if profiles.amounts is not None:
                part, links = profiles.amounts.rows(rows).to_csr(), profiles.links
                scores[rows] += (part if links is None else part @ links.to_csr()).toarray()
        return scores

    def pair_scores(
        self, profiles: Profiles, rows: np.ndarray, columns: np.ndarray, n_threads: int
    ) -> np.ndarray:
        """The score of each query and item. A column outside the catalogue is an unknown item."""
        items, stand_in = self.catalogue(), self.unknown_item()
        known = (columns >= 0) & (columns < self.n_items)
        scores, columns = profiles.offsets[rows], columns * known
        if items.bias is not None:
            scores += np.where(known, items.bias[columns], stand_in.bias)
        for start in range(0, len(rows), 4096):
            part = slice(start, start + 4096)
            factors = items.factors[columns[part]]
            factors[~known[part]] = stand_in.factors
            scores[part] += np.vecdot(profiles.vectors[rows[part]], factors)
        if (sparse := profiles.sparse) is not None:
            scores += known * sparse_pair_scores(sparse, rows, columns, self.n_items, n_threads)
        return scores
