"""The effects of context on what is chosen, and how far each can be trusted."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from alsrec._context import estimates
from alsrec._context.effect import (
    HABIT,
    ITEM_BIAS,
    OF_ANY_ITEM,
    OF_SEEN_ITEMS,
    SEEN_ITEM_BIAS,
    SHIFT,
    Effect,
)
from alsrec._context.layer import ContextRanker, Layer, QueryInContext
from alsrec._context.log import ContextLog
from alsrec._context.sparse_table import SparseTable, cells_of, keys_of
from alsrec._core import Query, Ranker
from alsrec._data.entries import Entries
from alsrec._data.filters import Filters
from alsrec._time.contest import Contest, as_candidates, hits_first

_LIST_LENGTH = 25
_MOST_LIFTS = 200  # Of each value, in a rough search.
_LEAST_BASE = 0.05  # A smaller weight on the base's score would blow up the others.


def fit_effects(log: ContextLog, blanks: list[Effect], factors: np.ndarray) -> list[Effect]:
    """Fill in the parts that have a weight. Each event with a positive count counts once."""
    effects = []
    for effect, codes in zip(blanks, log.codes.T, strict=True):
        kept = (codes >= 0) & (log.values > 0)
        if effect.weights.any() and kept.any():
            codes, users, items = codes[kept], log.users[kept], log.items[kept]
            n_values, ones = len(effect.known), np.ones(len(codes))
            effect = replace(effect, known=np.bincount(codes, minlength=n_values) > 0)
            if effect.weights[SHIFT]:
                shifts = estimates.shifts(codes, items, ones, ones, factors, n_values)
                effect = replace(effect, shifts=shifts)
            if effect.weights[[ITEM_BIAS, SEEN_ITEM_BIAS]].any():
                effect = replace(effect, item_biases=estimates.lifts(codes, items, factors.dtype))
            if effect.weights[HABIT]:
                pairs, groups = np.unique(keys_of(users, items), return_inverse=True)
                if habits := estimates.lifts(codes, groups, factors.dtype):
                    effect = replace(effect, habits=habits, pairs=pairs)
        effects.append(effect)
    return effects


def spread(ranker: Ranker, users: Query) -> float:
    """How far apart the scores in a list are. Weights are in this unit, which differs by fit."""
    items, scores = ranker.top(users, _LIST_LENGTH, exclude_seen=False)
    lists = np.ma.masked_array(np.where(items < 0, 0, scores), items < 0, dtype=float)
    return float(lists.std(axis=1).mean()) or 1.0


def weigh(
    ranker: Ranker,
    effects: list[Effect],
    query: QueryInContext,
    items: np.ndarray,
    allowed: np.ndarray,
    unit: float,
) -> np.ndarray:
    """The weights, in `unit`, under which each query's list best finds its one of `items`.

    Those for any item are chosen on lists of new items, and then the rest on lists with repeats.
    """
    weights = np.zeros((len(effects), len(effects[0].weights)))
    are_repeats = query.users.seen.find(query.owners, items) >= 0
    stages = [(OF_ANY_ITEM, ~are_repeats), (OF_SEEN_ITEMS, are_repeats | are_repeats.any())]
    for parts, kept in stages:
        if kept.any() and any(effect.has(part) for effect in effects for part in parts):
            stage = _Stage(ranker, effects, query.take(kept), items[kept], allowed, unit, parts)
            weights = stage.improve(weights)
    return weights


def _with_largest_lifts(effect: Effect) -> Effect:
    """A rough copy for finding candidates, since a search must score each item that has a bias."""
    if (table := effect.item_biases) is None:
        return effect
    rows, items = cells_of(table.keys)
    lifts = table.values + table.at(0 * rows, items)
    order = np.lexsort((-lifts, rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = np.sort(order[(ranks < _MOST_LIFTS) & (rows > 0)])
    return replace(effect, item_biases=SparseTable(table.keys[kept], lifts[kept]))


def _with_more(contest: Contest, best: np.ndarray) -> np.ndarray | None:
    """Weights for all signals, if they surely beat the `best` ones for the first few.

    Small weights may do no good where large ones do, so the search first starts from large ones.
    """
    old, new = np.split(contest.signals, [len(best)])
    before = np.pad(best, (0, len(new)))
    spreads = np.array([(best @ old).std(), *new.std(axis=1)])
    scales = 2 / np.where(spreads > 0, spreads, np.inf)
    found = contest.improve(before, len(before), np.append(scales[0] * best, scales[1:]))
    return contest.improve(before, len(before)) if found is None else found


class _Stage:
    """The choice of the weights of some parts, given those of the others."""

    def __init__(
        self,
        ranker: Ranker,
        effects: list[Effect],
        query: QueryInContext,
        items: np.ndarray,
        allowed: np.ndarray,
        unit: float,
        parts: tuple[int, ...],
    ) -> None:
        self._base, self._effects, self._query = ranker, effects, query
        self._filters, self._unit, self._parts = Filters(allowed), unit, list(parts)
        self._rough = [_with_largest_lifts(effect) for effect in effects]
        n_items, ones = ranker.predictor.n_items, np.ones(len(items))
        self._held = Entries(np.arange(len(items) + 1), items, ones, n_items)
        self._candidates = csr_array(self._held.shape, dtype=bool)

    def improve(self, start: np.ndarray) -> np.ndarray:
        self._add_candidates(self._rough, start)
        for column, effect in enumerate(self._effects):  # Singly, or one would drown the others.
            if any(map(effect.has, self._parts)):
                guess = start.copy()
                guess[column, self._parts] = 1
                self._add_candidates(self._rough, guess)
        if ((found := self._choose(start)) == start).all():
            return start
        # These weights may favour items that were never candidates, so those get their turn.
        self._add_candidates(self._effects if ITEM_BIAS in self._parts else self._rough, found)
        return self._choose(start)

    def _ranker(self, effects: list[Effect], weights: np.ndarray) -> Ranker:
        both = zip(effects, self._unit * weights, strict=True)
        effects = [replace(effect, weights=own) for effect, own in both]
        return ContextRanker(Layer(self._base.predictor, effects), self._base.n_threads)

    def _add_candidates(self, effects: list[Effect], weights: np.ndarray) -> None:
        query, only_new = self._query, HABIT not in self._parts
        found = self._ranker(effects, weights).top_lists(
            query, _LIST_LENGTH, only_new, self._filters
        )
        self._candidates += as_candidates(found, self._held.n_columns)

    def _choose(self, start: np.ndarray) -> np.ndarray:
        """Admit each column that surely adds to those before it, and weigh them together."""
        query, cells = self._query, hits_first(Entries.from_csr(self._candidates), self._held)
        rows, items = cells.row_numbers(), cells.indices
        if not len(rows):
            return start
        pairs = query.pairs(rows, items, query.has_chosen(rows, items))
        factors = self._base.predictor.catalogue().factors
        signals = [self._ranker(self._effects, start).pair_scores(query, rows, items) / self._unit]
        admitted, best = [], np.ones(1)
        for column, effect in enumerate(self._effects):
            parts = [part for part in self._parts if effect.has(part)]
            more = [effect.part(part, pairs, column, factors) for part in parts]
            stacked = np.array(signals + more, np.float32)
            contest = Contest(cells, self._held.counts, stacked, self._base.n_threads)
            if more and (found := _with_more(contest, best)) is not None:
                best, signals = found, signals + more
                admitted += [(column, part) for part in parts]
        weights = start.copy()
        for place, weight in zip(admitted, best[1:], strict=True):
            weights[place] = max(weight, 0) / max(best[0], _LEAST_BASE)
        return weights
