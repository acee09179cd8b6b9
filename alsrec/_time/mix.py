"""A model of counts, with what time adds to its score.

An item that is new to the user scores ``new . signals``, and one that the user has had scores
``(new + seen) . signals + own . habits``. The signals are the model's score, that of the user's
latest items, and the item's trends.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from alsrec._core import Journal, Predictor, Profiles, Query, require, saved
from alsrec._core.sparse_sum import SparsePart, summed
from alsrec._data.entries import USERS, Entries
from alsrec._kernels import timing
from alsrec._kernels.ranking import Catalogue, sparse_pair_scores
from alsrec._time.log import NEVER
from alsrec._time.trends import FIRST_TREND, N_TRENDS, SHARES, Trends

SIGNALS = "model", "order", "repeat_rate", "count", *(f"trend_{n + 1}" for n in range(len(SHARES)))
HABITS = "had", "own_count", "own_recent_count", "own_order"
_MODEL_ALONE = np.eye(len(SIGNALS))[0]

#: The last columns of the catalogue. Before them come the model's factors and bias.
_NEW, _SEEN, _TRENDING = -3, -2, -1
_OWN_HALF_LIFE = 1 / 16  # Of a user's own recent count, as a share of the span.
_STEPS = np.append(np.arange(1.0, timing.MOST_STEPS + 1), np.inf)
_ORDER_WEIGHTS = _STEPS**-1.5
_RIDGE = 4.0  # In the fold-in of the latest items, as a share of a factor's mean square.


class Tastes(NamedTuple):
    """What the model and the latest items say of some users, each scaled to a spread of 1."""

    model: Profiles
    order: Profiles
    #: What the model's own scores were multiplied by.
    scales: np.ndarray
    #: Users of whom neither says anything.
    are_new: np.ndarray

    def mixed(self, weights: np.ndarray) -> Profiles:
        (of_model, of_order), model, order = weights[:2].tolist(), self.model, self.order
        vectors, amounts = of_model * model.vectors + of_order * order.vectors, None
        if model.amounts is not None and order.amounts is not None:
            both = of_model * model.amounts.to_csr() + of_order * order.amounts.to_csr()
            amounts = Entries.from_csr(both)
        return Profiles(vectors, model.offsets.copy(), amounts, model.links)


@dataclass(frozen=True)
class Weights:
    """By default, those that rank as the model does."""

    new: np.ndarray = saved("new", "signals", np.float64, default_factory=lambda: _MODEL_ALONE)
    seen: np.ndarray = saved(
        "seen", "signals", np.float64, default_factory=lambda: 0 * _MODEL_ALONE
    )
    own: np.ndarray = saved(
        "own", "habits", np.float64, default_factory=lambda: np.zeros(len(HABITS))
    )
    #: The column of the trends by which a new user's items are ranked.
    trending: int = saved("trending", default=FIRST_TREND)


@dataclass(eq=False)
class Mix(Predictor):
    needs_history = True

    trends: Trends = saved("trends")
    #: The mean square of each of the model's factors, and the variance of its bias.
    spreads: np.ndarray = saved("spreads", "width")
    weights: Weights = saved("weights")
    #: The median of the trends' part of the score, which an item with no events gets.
    #: The catalogue holds the rest.
    middle: float = saved("middle", default=0.0)
    base: Predictor = field(init=False, repr=False)
    #: The catalogue's factors. Trends are among them, so that a query can choose which count.
    table: np.ndarray = field(init=False, repr=False)

    @classmethod
    def of(cls, base: Predictor, trends: Trends, weights: Weights | None = None) -> Self:
        factors, bias, _ = base.catalogue()
        squares = np.einsum("ij,ij->j", factors, factors, dtype=float) / len(factors)
        spreads = np.append(squares, 0 if bias is None else bias.var()).astype(base.dtype)
        weights = weights or Weights()
        parts = trends.levels()[trends.counts[:, 0] > 0] @ weights.new[2:]
        middle = float(np.median(parts)) if len(parts) else 0.0
        return cls(trends, spreads, weights, middle).over(base)

    def over(self, base: Predictor) -> Self:
        """Finish a mix that was just made or loaded."""
        self.base, width = base, len(self.spreads)
        fits = (len(self.weights.new), len(self.weights.own)) == (len(SIGNALS), len(HABITS))
        require(fits and 0 <= self.weights.trending < N_TRENDS, "the weights of time are wrong")
        fits = base.catalogue().factors.shape == (len(self.trends.counts), width - 1)
        fits &= self.trends.counts.shape[1] == N_TRENDS and self.spreads.dtype == base.dtype
        require(fits, "the trends do not match the model")
        require(self.trends.span > 0 and self.trends.counts.min() >= 0, "a trend is negative")
        # The search bounds a score by a product of lengths, which is tight where trends and factors
        # have the same proportions in the items as in the queries. It never reads _SEEN.
        size = float(np.sqrt(self.spreads.mean())) or 1.0
        of_tastes = max(np.abs(self.weights.new[:2]).sum(), 0.1)
        self._units = size * np.array([2.5 / of_tastes, 1e-4, 0.5])
        # A new user's scores lie about as far apart as a known one's, so that a boost suits both.
        self._of_trending = 2 * np.linalg.norm(self.weights.new) / self._units[_TRENDING]
        self._has_trend = float(self.weights.new[2:].any())
        self._whitening = np.zeros(width + 3, base.dtype)
        squares = self.spreads[:-1]
        self._whitening[: width - 1] = 1 / (squares + (_RIDGE * squares.mean() or 1))
        self._spreads = np.concatenate([self.spreads, np.zeros(3, base.dtype)])
        self._order_weights = _ORDER_WEIGHTS.astype(base.dtype)
        self.table = self._rows(slice(None))
        return self

    def follow(self, items: np.ndarray | None, journal: Journal) -> None:
        """Take up a change to the factors and trends of some items, or with None of all."""
        if items is None:
            journal.set(self, "table", self._rows(slice(None)))
            journal.set(self, "_searches", {})
        elif len(items):
            journal.write(self, "table", items, self._rows(items))
            self._reindex(None, self.catalogue(), items, journal)

    def _rows(self, items: np.ndarray | slice) -> np.ndarray:
        (factors, bias, _), levels = self.base.catalogue(), self.trends.levels(items)
        rows = np.zeros((len(levels), len(self._spreads)), factors.dtype)
        rows[:, : _NEW - 1] = factors[items]
        rows[:, _NEW - 1] = 0 if bias is None else bias[items]
        of_new = np.vecdot(levels, self.weights.new[2:]) - self.middle
        of_new *= self.trends.counts[items, 0] > 0
        of_seen = np.vecdot(levels, self.weights.seen[2:])
        # The all-time count breaks ties among items that nobody has had lately.
        trending = levels[:, self.weights.trending] + 1e-3 * levels[:, 1]
        rows[:, _NEW:] = np.column_stack([of_new, of_seen, trending]) * self._units
        return rows

    def catalogue(self) -> Catalogue:
        return Catalogue(self.table)

    def tastes(self, query: Query, n_threads: int) -> Tastes:
        (vectors, offsets, amounts, links), seen = self.base.profiles(query, n_threads), query.seen
        steps = timing.summarize(_events(query), seen, "steps", n_threads=n_threads).steps
        weights = self._order_weights[steps] * np.sign(seen.values)
        padded = np.zeros((len(vectors), len(self._spreads)), vectors.dtype)
        padded[:, : _NEW - 1], padded[:, _NEW - 1] = vectors, 1
        zeros = np.zeros_like(offsets)
        has_factors = amounts is None or self.base.item_factors() is not None
        order = Profiles(np.zeros_like(padded), zeros)
        if has_factors:
            sums = timing.add_rows(seen, weights, self.table, n_threads)
            np.multiply(sums, self._whitening, out=order.vectors)
        if amounts is not None:
            # Of several models' links, the first one's rows are numbered as the items are.
            latest = replace(seen, values=weights, n_columns=amounts.n_columns)
            order = order._replace(amounts=latest, links=links)
        model, sizes = self._standardised(Profiles(padded, zeros, amounts, links), has_factors)
        order, order_sizes = self._standardised(order, has_factors)
        if has_factors and model.amounts is not None and order.amounts is not None:
            # In a blend, links get the same say in the latest items as in the whole history.
            ratios = np.sqrt(_squares(model.amounts) / (_squares(order.amounts) + 1e-30))
            order.amounts.values[:] *= ratios.repeat(seen.counts)
        are_new = order_sizes == np.inf
        if self.base.n_features(USERS) and query.rows is not None:
            are_new &= query.rows < 0
        return Tastes(model, order, 1 / sizes, are_new)

    def _standardised(self, profiles: Profiles, has_factors: bool) -> tuple[Profiles, np.ndarray]:
        """The profiles over their sizes, and those sizes, with infinity in the place of 0."""
        vectors, offsets, amounts, links = profiles
        squares = np.vecdot(vectors * vectors, self._spreads)
        if amounts is not None and not has_factors:
            squares += _squares(amounts)
        sizes = np.sqrt(squares)
        sizes[sizes < 1e-18] = np.inf
        vectors /= sizes[:, None]
        if amounts is not None:
            amounts = replace(amounts, values=amounts.values / sizes.repeat(amounts.counts))
        return Profiles(vectors, offsets, amounts, links), sizes

    def habits(self, query: Query, n_threads: int) -> np.ndarray:
        """A row for each of HABITS, and a column for each of the pairs seen."""
        half_life, wanted = _OWN_HALF_LIFE * self.trends.span, ("steps", "counts", "faded")
        _, steps, counts, faded = timing.summarize(
            _events(query), query.seen, *wanted, half_life=half_life, n_threads=n_threads
        )
        counts, faded = np.asarray(counts), np.asarray(faded)
        habits = np.ones((len(HABITS), len(counts)), np.float32)
        habits[1], habits[2], habits[3] = np.log(counts), np.log1p(50 * faded), 1 / _STEPS[steps]
        return habits

    def scores_at(self, cells: Entries, profiles: Profiles, n_threads: int) -> np.ndarray:
        scores = timing.dot_rows(cells, profiles.vectors, self.table, n_threads)
        if (sparse := profiles.sparse) is not None:
            pairs = cells.row_numbers(), cells.indices
            scores += sparse_pair_scores(sparse, *pairs, self.n_items, n_threads)
        return scores

    def profiles_of_new(self, query: Query, n_threads: int) -> Profiles:
        return self.for_new_items(self.tastes(query, n_threads))

    def for_new_items(self, tastes: Tastes) -> Profiles:
        profiles = tastes.mixed(self.weights.new)
        profiles.offsets[:] = self.middle
        profiles.vectors[:, _NEW] = self._has_trend / self._units[_NEW]
        if tastes.are_new.any():
            profiles.vectors[tastes.are_new] = profiles.offsets[tastes.are_new] = 0
            profiles.vectors[tastes.are_new, _TRENDING] = self._of_trending
        return profiles

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        profiles = self.for_new_items(tastes := self.tastes(query, n_threads))
        if not self.weights.own.any():
            return profiles
        seen, change = query.seen, tastes.mixed(self.weights.seen)
        change.vectors[:, _SEEN] = 1 / self._units[_SEEN]
        extra = self.scores_at(seen, change, n_threads)
        extra += np.einsum(
            "h,hp->p", self.weights.own.astype(np.float32), self.habits(query, n_threads)
        )
        extra *= seen.values > 0
        amounts = Entries(seen.indptr, seen.indices, extra, seen.n_columns)
        if profiles.amounts is None or profiles.links is None:
            return Profiles(profiles.vectors, profiles.offsets, amounts)
        parts: list[SparsePart] = [(profiles.amounts, profiles.links.take), (amounts, None)]
        return Profiles(profiles.vectors, profiles.offsets, *summed(parts, self.n_items))

    def explain(
        self, query: Query, item: int, n_threads: int
    ) -> tuple[np.ndarray, dict[str, float]]:
        tastes, (shares, named) = self.tastes(query, 1), self.base.explain(query, item, n_threads)
        cell = np.array([0]), np.array([item])
        score, as_new = (
            self.pair_scores(profiles, *cell, 1).item()
            for profiles in (self.profiles(query, 1), self.for_new_items(tastes))
        )
        if tastes.are_new.item():
            return 0 * shares, {"trend": as_new, "repeat": score - as_new}
        scale = self.weights.new[0] * tastes.scales.item()
        return scale * shares, {name: scale * part for name, part in named.items()} | {
            "order": self.weights.new[1] * self.pair_scores(tastes.order, *cell, 1).item(),
            "trend": self.table[item, _NEW] / self._units[_NEW] + self.middle,
            "repeat": score - as_new,
        }


def _squares(amounts: Entries) -> np.ndarray:
    return np.bincount(amounts.row_numbers(), amounts.values**2, amounts.shape[0])


def _events(query: Query) -> Entries:
    """The users' events, with those that only mark an item as seen moved to the far past."""
    events, seen = query.events, query.seen
    if seen.values.all():
        return events
    counts = np.asarray(timing.summarize(events, seen, "counts").counts).astype(np.intp)
    return replace(events, values=np.where((seen.values != 0).repeat(counts), events.values, NEVER))
