"""The weights under which a `Mix` of the past best foretells what some users did next."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from alsrec._core import Query
from alsrec._data.entries import Entries
from alsrec._kernels.ranking import Lists
from alsrec._time.contest import Contest, as_candidates, hits_first
from alsrec._time.mix import HABITS, SIGNALS, Mix, Weights

#: The first candidates are the best by each of these sums of signals.
_SOURCES = (
    {"model": 1.0},
    {"trend_3": 1.0},
    {"model": 1.0, "order": 1.0, "count": -2.0, "trend_2": 1.0, "trend_3": 1.0},
)
_LIST_LENGTH, _MOST_REPEATS = 25, 150


class Weighing:
    def __init__(self, past: Mix, users: Query, held: Entries, n_threads: int) -> None:
        self._past, self._users, self._held, self._n_threads = past, users, held, n_threads
        self._tastes, self._levels = past.tastes(users, n_threads), past.trends.levels().T
        self._candidates = csr_array(held.shape, dtype=bool)
        self._are_repeats = users.seen.find(held.row_numbers(), held.indices) >= 0

    def weights(self) -> Weights:
        for source in _SOURCES:
            self._add_candidates(np.array([source.get(signal, 0.0) for signal in SIGNALS]))
        weights = Weights()
        if (new := self._for_new_items().improve(weights.new, 2)) is not None:
            # These weights may favour items that were never candidates, so those get their turn.
            self._add_candidates(new)
            if (new := self._for_new_items().improve(weights.new, 2, guess=new)) is not None:
                weights = Weights(new)
        return self._with_repeats(weights) if self._are_repeats.any() else weights

    def _add_candidates(self, new: np.ndarray) -> None:
        """Add each user's list under these weights."""
        mix, seen = Mix.of(self._past.base, self._past.trends, Weights(new)), self._users.seen
        profiles = mix.for_new_items(self._tastes)
        # An item with no past is in the catalogue only because it has a future, so it is left out.
        found = mix.index().top(
            profiles.vectors,
            _LIST_LENGTH,
            sparse=profiles.sparse,
            allowed=np.flatnonzero(mix.trends.counts[:, 0]),
            excluded=Lists(seen.indptr, seen.indices),
            n_threads=self._n_threads,
        )
        self._candidates += as_candidates(found, seen.n_columns)

    def _fill(self, signals: np.ndarray, cells: Entries) -> np.ndarray:
        """Write a row for each of SIGNALS."""
        for row, profiles in enumerate((self._tastes.model, self._tastes.order)):
            signals[row] = self._past.scores_at(cells, profiles, self._n_threads)
        for row, levels in enumerate(self._levels, 2):
            signals[row] = levels[cells.indices]
        return signals

    def _for_new_items(self) -> Contest:
        held = self._held.where(~self._are_repeats)
        cells = hits_first(Entries.from_csr(self._candidates), held)
        signals = self._fill(np.empty((len(SIGNALS), len(cells.indices)), np.float32), cells)
        return Contest(cells, held.counts, signals, self._n_threads)

    def _with_repeats(self, weights: Weights) -> Weights:
        """Lists that may repeat items weigh new ones as other lists do, but for a common factor."""
        seen, habits = self._users.seen, self._past.habits(self._users, self._n_threads)
        likely = seen.where(_likely_repeats(seen, habits)).pattern(seen.n_columns)
        cells = hits_first(Entries.from_csr(self._candidates + likely), self._held)
        places = seen.find(cells.row_numbers(), cells.indices)
        signals = np.empty((1 + len(SIGNALS) + len(HABITS), len(places)), np.float32)
        signals[0] = weights.new.astype(np.float32) @ self._fill(signals[1 : -len(HABITS)], cells)
        habits.take(places, axis=1, out=signals[-len(HABITS) :], mode="clip")
        signals[1:] *= places >= 0
        contest = Contest(cells, self._held.counts, signals, self._n_threads)
        if (found := contest.improve(np.eye(len(signals))[0], 1)) is None:
            return weights
        # A small factor would blow up the rest, and a negative one would turn lists over.
        factor = max(found[0], 0.05)
        found = (found[1:] + (found[0] - factor) * np.pad(weights.new, (0, len(HABITS)))) / factor
        return replace(weights, seen=found[: -len(HABITS)], own=found[-len(HABITS) :])


def _likely_repeats(seen: Entries, habits: np.ndarray) -> np.ndarray:
    """A mask of each user's chosen items, or of a long history's most and latest chosen."""
    order = np.lexsort((-habits[1:3].sum(axis=0), seen.row_numbers()))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - seen.indptr[:-1].repeat(seen.counts)
    return (seen.values > 0) & (ranks < _MOST_REPEATS)
