"""Any predictor's score, plus the effects of each query's context."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from alsrec._context.effect import (
    ITEM_BIAS,
    OF_SEEN_ITEMS,
    OFFSET,
    PARTS,
    SHIFT,
    USER_BIAS,
    Effect,
    Pairs,
    added_scores,
)
from alsrec._core import Predictor, Profiles, Query, Ranker
from alsrec._core.sparse_sum import SparsePart, summed
from alsrec._data.entries import Entries
from alsrec._data.filters import Filters
from alsrec._kernels.ranking import Catalogue, Found, RankingIndex

_BLOCK_ENTRIES = 2**20


class QueryInContext(Query):
    """Row i is user ``owners[i]`` of `users`, in the context ``codes[i]``."""

    def __init__(self, users: Query, owners: np.ndarray, codes: np.ndarray) -> None:
        rows, features = (p if p is None else p[owners] for p in (users.rows, users.features))
        events = (lambda: users.events.take(owners)) if users.has_times else None
        super().__init__(
            lambda: users.seen.take(owners), rows, features, users.feedback, events, users.fading
        )
        self.users, self.owners, self.codes = users, owners, codes

    def take(self, kept: np.ndarray) -> Self:
        users, owners = np.unique(self.owners[kept], return_inverse=True)
        return type(self)(self.users.take(users), owners, self.codes[kept])

    def __len__(self) -> int:
        return len(self.owners)

    def pairs(self, rows: np.ndarray, items: np.ndarray, are_seen: np.ndarray | bool) -> Pairs:
        users = np.full(len(rows), -1) if self.rows is None else self.rows[rows]
        return Pairs(users, items, self.codes[rows], are_seen)

    def has_chosen(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each row's user has a positive count of each item."""
        seen = self.users.seen
        places = seen.find(self.owners[rows], np.maximum(items, 0))
        return (np.append(seen.values, 0)[places] > 0) & (items >= 0)


@dataclass(eq=False)
class Layer(Predictor):
    """It only scores, and only a `QueryInContext`. The catalogue and its index are the base's."""

    base: Predictor
    effects: list[Effect]

    def catalogue(self) -> Catalogue:
        return self.base.catalogue()

    def index(self) -> RankingIndex:
        return self.base.index()

    def for_lists(self) -> "Layer":
        return Layer(self.base.for_lists(), self.effects)

    def unknown_item(self) -> Catalogue:
        return self.base.unknown_item()

    def profiles_of_new(self, query: Query, n_threads: int) -> Profiles:
        assert isinstance(query, QueryInContext)
        return self._shifted(self.base.profiles_of_new(query.users, n_threads), query, [])

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        assert isinstance(query, QueryInContext)
        parts: list[SparsePart] = []
        if self._heeds_seen():
            seen = query.seen
            pairs = query.pairs(seen.row_numbers(), seen.indices, seen.values > 0)
            extra = added_scores(self.effects, pairs, self.catalogue().factors, OF_SEEN_ITEMS)
            parts.append((Entries(seen.indptr, seen.indices, extra, seen.n_columns), None))
        return self._shifted(self.base.profiles(query.users, n_threads), query, parts)

    def added(self, query: QueryInContext, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """What the context adds to some pairs. A column outside the catalogue is unknown."""
        items = np.where(columns < self.n_items, columns, -1)
        pairs = query.pairs(rows, items, self._heeds_seen() and query.has_chosen(rows, items))
        return added_scores(self.effects, pairs, self.catalogue().factors, range(len(PARTS)))

    def _heeds_seen(self) -> bool:
        return any(effect.has(part) for effect in self.effects for part in OF_SEEN_ITEMS)

    def _shifted(self, base: Profiles, query: QueryInContext, parts: list[SparsePart]) -> Profiles:
        vectors, offsets, amounts, links = base.take(query.owners)
        rows, factors = np.arange(len(query)), self.catalogue().factors
        pairs = query.pairs(rows, np.full(len(rows), -1), False)
        offsets += added_scores(self.effects, pairs, factors, (OFFSET, USER_BIAS))
        for column, effect in enumerate(self.effects):
            codes = effect.codes(query.codes[:, column])
            codes, weights = codes[given := codes >= 0], effect.weights.astype(self.dtype)
            if effect.shifts is not None and effect.has(SHIFT):
                shifts = weights[SHIFT] * effect.shifts[codes]
                vectors[given, : shifts.shape[1] - 1] += shifts[:, :-1]  # Lists may have more.
                offsets[given] += shifts[:, -1]
            if effect.item_biases and effect.has(ITEM_BIAS) and len(codes):
                indptr = 2 * np.append(0, given.cumsum())
                indices = np.column_stack([0 * codes, codes + 1]).ravel()
                values = np.full(len(indices), weights[ITEM_BIAS])
                chosen = Entries(indptr, indices, values, len(effect.known) + 1)
                parts.append((chosen, partial(effect.item_biases.rows, n_columns=self.n_items)))
        if parts:
            if amounts is not None:
                parts.append((amounts, links.take if links else None))
            amounts, links = summed(parts, self.n_items)
        return Profiles(vectors, offsets, amounts, links)


class ContextRanker(Ranker):
    """A ranker of a `Layer`. It never holds a copy of a history for each of many contexts."""

    def top_lists(self, query: Query, n: int, exclude_seen: bool, filters: Filters) -> Found:
        assert isinstance(query, QueryInContext)
        whole = Ranker(*self)
        blocks = query.users.seen.counts[query.owners].cumsum() // _BLOCK_ENTRIES
        if not blocks.any():
            return whole.top_lists(query, n, exclude_seen, filters)
        parts = []
        for rows in np.split(np.arange(len(query)), np.flatnonzero(np.diff(blocks)) + 1):
            own = filters.for_queries(rows, self.predictor.n_items)
            parts.append(whole.top_lists(query.take(rows), n, exclude_seen, own))
        lengths, items, scores = zip(*((p.lengths, p.items, p.scores) for p in parts), strict=True)
        return Found(
            np.concatenate([[0], *lengths]).cumsum(), *map(np.concatenate, (items, scores))
        )

    def pair_scores(self, query: Query, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        layer = self.predictor
        assert isinstance(layer, Layer)
        assert isinstance(query, QueryInContext)
        base = Ranker(layer.base, self.n_threads)
        scores = base.pair_scores(query.users, query.owners[rows], columns)
        return scores + layer.added(query, rows, columns)
