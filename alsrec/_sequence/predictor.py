"""A fitted SequentialALS. It keeps nothing for a user: a vector is a sum over the latest items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._als.design import FeatureMap
from alsrec._core import Journal, Predictor, Profiles, Query, Search, Update, require, saved
from alsrec._data.entries import ITEMS, Entries
from alsrec._kernels import dense
from alsrec._kernels.ranking import Catalogue, RankingIndex
from alsrec._kernels.rows import Solver
from alsrec._kernels.threads import serial_blas
from alsrec._sequence.item_step import solve_items
from alsrec._sequence.sequences import START, EventWeights, Sequences
from alsrec._time.log import cells_of, of_chosen

_MOST_USERS = 100  # Of one item, that an update learns from.
_OF_FEATURES = 3  # A new item's features count for as much as so many users.


@dataclass(eq=False, kw_only=True)
class SequentialPredictor(Predictor):
    needs_history = True

    #: V and Y, padded for the kernels. The first row of V is that of START.
    inputs: np.ndarray = saved("inputs", "1+items width")
    outputs: np.ndarray = saved("outputs", "items width")
    #: The diagonal Gram matrix of the baskets' vectors in the fit.
    squares: np.ndarray = saved("squares", "k", np.float64)
    #: Each item's number of users in the fit, or the fewest that it has been solved with since.
    counts: np.ndarray = saved("counts", "items", np.int64)
    #: An item whose count is 0 has ``V = Y @ likeness``.
    likeness: np.ndarray = saved("likeness", "width width")
    weights: EventWeights = saved("weights")
    decay: float = saved("decay")
    reg: float = saved("reg")
    feature_map: FeatureMap | None = saved("feature_map", default=None)
    #: What each item's features say of its Y.
    guesses: np.ndarray | None = saved("guesses", "items width", default=None)

    def catalogue(self) -> Catalogue:
        return Catalogue(self.outputs)

    def n_features(self, side: int) -> int:
        return self.feature_map.n_features if side == ITEMS and self.feature_map else 0

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        vectors = self.inputs[:0].copy()
        if len(query):
            vectors = self._sequences(query).next_queries(self.inputs, n_threads)
        return Profiles(vectors, np.zeros(len(vectors), self.dtype))

    def _sequences(self, query: Query) -> Sequences:
        seen = query.seen
        if query.has_times:
            log = query.events
        else:  # A history is then one basket.
            log = replace(seen, values=np.zeros(len(seen.values), np.float32))
        return Sequences.of(of_chosen(log, seen), self.decay, self.dtype, closed=True)

    def explain(
        self, query: Query, item: int, n_threads: int
    ) -> tuple[np.ndarray, dict[str, float]]:
        """What START adds is left to the baseline."""
        rows, weights = self._sequences(query).last_window()
        parts, are_items = weights * (self.inputs[rows] @ self.outputs[item]), rows != START
        history = query.history.indices
        places = np.searchsorted(history, rows[are_items] - 1)
        return np.bincount(places, parts[are_items], len(history)).astype(float), {}

    def cosine_search(self, side: int, rows: np.ndarray) -> Search:
        if side != ITEMS:
            raise ValueError(
                "SequentialALS keeps no factors for users, so it has no similar users."
            )
        index = self._index(side, lambda: RankingIndex(self.catalogue(), by_cosine=True))
        return Search(index, Profiles.of_directions(index.unit_rows(rows)))

    def guess(self, features: np.ndarray) -> np.ndarray:
        """The Y that features alone give, padded."""
        assert self.feature_map is not None
        return dense.aligned_copy(
            self.feature_map.lengthened(self.feature_map.predict(features))[:, 1:]
        )

    @serial_blas
    def update(self, update: Update) -> None:
        """Solve new and rare items again. A user's vector follows the history by itself."""
        if not len(items := update.touched[ITEMS]):
            return
        journal = update.journal
        self._append(items[items >= self.n_items], journal)
        if (features := update.features[ITEMS]) is not None:
            journal.write(self, "guesses", items, self.guess(features))
        by_item = update.history(ITEMS, items)
        stale = np.flatnonzero(self._are_stale(items, by_item.counts, update.events is not None))
        if not len(stale):
            return
        items, by_item = items[stale], by_item.take(stale)
        journal.write(self, "counts", items, np.minimum(self.counts[items], by_item.counts))
        were_blank = ~self.inputs[items + 1].any(axis=1)
        self._relearn(items, by_item, update)
        if (were_blank & (by_item.counts > 0)).any():
            self._relearn(items, by_item, update)  # Only now can a new item foretell the others.
        for key in (None, ITEMS):
            self._reindex(key, self.catalogue(), items, journal)

    def _relearn(self, items: np.ndarray, by_item: Entries, update: Update) -> None:
        """Write the Y of these items, and the V of the new ones among them."""
        outputs, are_new = self._solve(items, by_item, update), self.counts[items] == 0
        if self.guesses is not None:
            shares = are_new * _OF_FEATURES / (_OF_FEATURES + by_item.counts)
            outputs += shares[:, None] * self.guesses[items]
        update.journal.write(self, "outputs", items, outputs)
        if are_new.any():
            inputs = outputs[are_new] @ self.likeness
            update.journal.write(self, "inputs", items[are_new] + 1, inputs)

    def _append(self, items: np.ndarray, journal: Journal) -> None:
        """Add rows of zeros for new items."""
        if not len(items):
            return
        zero = np.zeros((), int)
        journal.write(self, "inputs", items + 1, zero)
        journal.write(self, "outputs", items, zero)
        journal.write(self, "counts", items, zero)
        if self.guesses is not None:
            journal.write(self, "guesses", items, zero)

    def _are_stale(self, items: np.ndarray, n_users: np.ndarray, has_times: bool) -> np.ndarray:
        """Whether solving each item from a sample of its `n_users` would beat what it has."""
        fitted = self.counts[items]
        if not has_times:  # Histories that were given to `from_model` have no order to learn from.
            return (fitted == 0) | (n_users == 0)
        fewer, more = np.minimum(fitted, n_users), np.maximum(fitted, n_users)
        return (fewer < _MOST_USERS) | (more > 2 * fewer)

    def _solve(self, items: np.ndarray, by_item: Entries, update: Update) -> np.ndarray:
        """The Y of these items, given V and the sequences of a sample of their users."""
        outputs = dense.aligned(len(items), self.outputs.shape[1], self.dtype)
        steps = (by_item.counts // (_MOST_USERS + 1) + 1).repeat(by_item.counts)
        users = np.unique(by_item.indices[np.arange(len(steps)) % steps == 0]).astype(np.intp)
        if not len(users) or update.events is None:
            return outputs
        log = update.events(users)
        sequences = Sequences.of(log, self.decay, self.dtype)
        events = sequences.by_item(len(self.inputs), 1).take(items + 1)
        # The sampled users stand for all.
        n_sampled = np.bincount(cells_of(log).indices, minlength=self.n_items)[items]
        multiples = (by_item.counts / np.maximum(n_sampled, 1)).repeat(events.counts)
        weights = events.values * self.weights(by_item.counts).repeat(events.counts)
        events = replace(events, values=((1 + weights) * multiples - 1).astype(self.dtype))
        baskets, n_threads = sequences.baskets, update.n_threads
        solve_items(
            baskets, events, self.inputs, self.squares, outputs, self.reg, Solver(), n_threads
        )
        return outputs

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        return replace(
            self,
            inputs=self.inputs[np.append(START, items + 1)],
            outputs=self.outputs[items],
            counts=self.counts[items],
            guesses=None if self.guesses is None else self.guesses[items],
        )

    def check(self) -> None:
        width = dense.aligned(1, len(self.squares), self.dtype).shape[1]
        require(self.outputs.shape[1] == width, "the factors are not padded")
        lowest = min(
            self.squares.min(),
            self.counts.min(),
            self.decay,
            self.weights.scale,
            self.weights.damping,
        )
        require(lowest >= 0 and self.reg > 0, "a weight is negative")
        require((self.feature_map is None) == (self.guesses is None), "the features are lost")
        if self.feature_map is not None:
            self.feature_map.check()
