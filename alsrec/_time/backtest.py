"""What time is worth, learned by fitting to the past and testing on the latest events."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from alsrec._core import (
    BaseModel,
    Dataset,
    Predictor,
    Query,
    Ranker,
    Settings,
    Validation,
    measures,
)
from alsrec._core.dataset import blocks
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.features import FeaturePair
from alsrec._data.feedback import Feedback
from alsrec._kernels.ranking import Lists
from alsrec._kernels.threads import serial_blas
from alsrec._time import log as logs
from alsrec._time.fading import Fading
from alsrec._time.mix import HABITS, SIGNALS, Mix, Tastes, Weights
from alsrec._time.trends import FIRST_TREND, Trends
from alsrec._time.weights import Contest

_TEST_SHARE, _MOST_USERS, _FEWEST_USERS, _SAMPLE = 0.1, 4000, 20, 100_000
_MOST_EVENTS = 3_000_000  # With more, only some of the users take part.
#: Half-lives to try in turn, as shares of how far back users' own histories go.
_HALF_LIVES = (1 / 2, 1 / 8, 1 / 32)
#: The share by which each must beat the last, for counts and for ratings.
_NEEDED_GAINS = (0.05, 0.01)
#: Candidates are the best by each of these sums of SIGNALS, with its number of places.
_SOURCES = (
    ({"model": 1.0}, 30),
    ({"trend_3": 1.0}, 30),
    ({"model": 1.0, "order": 1.0, "count": -2.0, "trend_2": 1.0, "trend_3": 1.0}, 40),
)


def sample_of_rows(log: Entries) -> Entries:
    """Whole rows, so that the sample does not depend on the order of the events within them."""
    return log.take(np.arange(0, log.shape[0], len(log.values) // _SAMPLE + 1))


def trends_of(log: Entries, entries: Entries, span: float | None = None) -> Trends:
    now = float(log.values.max())
    span = span or logs.typical_span(now - sample_of_rows(log).values) or 1.0
    return Trends.of(logs.of_chosen(log, entries), span, now)


class Backtest:
    """The histories before a cut in time, and what some of their users did after it."""

    def __init__(
        self,
        log: Entries,
        entries: Entries,
        feedback: Feedback,
        features: FeaturePair,
        cut: float,
        step: int,
    ) -> None:
        """The log is that of one user in every `step`."""
        self._feedback, self._features, self._step = feedback, features, step
        self._log, self._past = logs.before(log, entries, cut, not feedback.is_predicted)
        users = np.flatnonzero((self._past.counts > 0) & (logs.latest_by_row(log) >= cut))
        self._users = users[:: len(users) // _MOST_USERS + 1]
        now = entries.take(self._users)
        self._held = now.where(logs.pairs_of(log.take(self._users)).values >= cut)
        #: Each item's events after the cut, by any user.
        self._demand = sum(
            np.bincount(part.indices[part.values >= cut], minlength=log.n_columns)
            for part in blocks(log if feedback.is_predicted else logs.of_chosen(log, entries))
        )

    @classmethod
    def of(
        cls, log: Entries, entries: Entries, feedback: Feedback, features: FeaturePair
    ) -> Self | None:
        """None where there is too little before or after the cut."""
        if (step := math.ceil(math.sqrt(len(log.values) / _MOST_EVENTS))) > 1:
            users = np.arange(0, log.shape[0], step)
            log, entries = log.take(users), entries.take(users)
            features = None if features[USERS] is None else features[USERS][users], features[ITEMS]
        moments, counts = np.unique(sample_of_rows(log).values, return_counts=True)
        if len(moments) < 2:
            return None
        later = 1 - counts.cumsum()[:-1] / counts.sum()
        cut = moments[np.abs(later - _TEST_SHARE).argmin() + 1]
        self = cls(log, entries, feedback, features, cut, step)
        is_enough = len(self._users) >= _FEWEST_USERS and self._past.values.any()
        return self if is_enough and feedback.informative(self._held).values.size else None

    def choose_half_life(self, model: BaseModel, settings: Settings) -> float | None:
        """The half-life at which quick fits do best, or None if fading does not help."""
        sample = sample_of_rows(self._log)
        span = logs.typical_span(logs.latest_by_row(sample).repeat(sample.counts) - sample.values)
        settings, best, chosen = model.quick(settings), -np.inf, None
        needed = _NEEDED_GAINS[self._feedback.is_predicted]
        for half_life in (None, *(span * share for share in _HALF_LIVES)) if span else ():
            predictor, query = self._learn(model, settings, half_life)
            test = replace(Validation.of_matrices(self._feedback, query, self._held), n=20)
            score = measures.score(Ranker(predictor, settings.n_threads), test)
            if score <= (best + needed * abs(best) if half_life else best):
                break
            best, chosen = score, half_life
        return chosen

    @serial_blas
    def weigh(
        self, model: BaseModel, settings: Settings, half_life: float | None, span: float
    ) -> Weights:
        """The weights that do best for the same model of the past, with trends of this `span`."""
        predictor, query = self._learn(model, settings, half_life)
        trends = trends_of(self._log, self._past, span)
        past = Mix.of(predictor, replace(trends, counts=trends.counts * self._step))
        levels, n_threads = past.trends.levels(), settings.n_threads
        weights = Weights(trending=self._best_trend(levels))
        tastes, held = past.tastes(query, n_threads), self._held.where(self._held.values > 0)
        candidates = self._candidates(past, tastes, query.seen, n_threads)

        def signals(cells: Entries) -> np.ndarray:
            scores = [past.scores_at(cells, profiles, n_threads) for profiles in tastes[:2]]
            return np.vstack([*scores, levels.T.astype("f4")[:, cells.indices]], dtype=np.float32)

        def contest(rows: np.ndarray, items: np.ndarray, n: np.ndarray, of: np.ndarray) -> Contest:
            return Contest.of(rows, held.find(rows, items) >= 0, n, of, n_threads)

        rows, of_new, seen = candidates.row_numbers(), signals(candidates), query.seen
        is_repeat = seen.find(held.row_numbers(), held.indices) >= 0
        n_new = held.where(~is_repeat).counts
        new = contest(rows, candidates.indices, n_new, of_new).improve(weights.new)
        weights = weights if new is None else replace(weights, new=new)
        if not is_repeat.any():
            return weights
        # The lists that may repeat items weigh new ones as the others do, but for a common factor.
        kept = self._likely_repeats(seen, habits := past.habits(query, n_threads))
        of_seen = np.vstack([signals(seen := seen.where(kept)), habits[:, kept]])
        both = np.zeros((1 + len(of_seen), len(rows) + len(seen.indices)), np.float32)
        both[0] = weights.new @ np.hstack([of_new, of_seen[: len(SIGNALS)]])
        both[1:, len(rows) :] = of_seen
        order = np.argsort(rows := np.append(rows, seen.row_numbers()), kind="stable")
        items = np.append(candidates.indices, seen.indices)[order]
        start = np.eye(len(both))[0]
        found = contest(rows[order], items, held.counts, both.take(order, 1)).improve(start)
        if found is None:
            return weights
        # A small factor would blow up the rest, and a negative one would turn lists over.
        factor = max(found[0], 0.05)
        found = found[1:] + (found[0] - factor) * np.pad(weights.new, (0, len(HABITS)))
        found /= factor
        return replace(weights, seen=found[: -len(HABITS)], own=found[-len(HABITS) :])

    def _learn(
        self, model: BaseModel, settings: Settings, half_life: float | None
    ) -> tuple[Predictor, Query]:
        """A model of the past, and the tested users as they were."""
        fading, faded = None, self._past
        if half_life:
            fading, faded = Fading.fit(self._past, self._log, half_life)
        settings = settings.replace(verbose=False, early_stopping=False)
        predictor = model.learn(Dataset(faded, self._feedback, self._features), settings)
        seen, events = self._past.take(self._users), self._log.take(self._users)
        return predictor, Query(seen, self._users, None, self._feedback, events, fading)

    def _best_trend(self, levels: np.ndarray) -> int:
        """The longest half-life whose top items were about as much in demand as any."""
        tops = np.argsort(-levels, axis=0, kind="stable")[:20]
        demand = (1 / np.log2(np.arange(len(tops)) + 2)) @ np.asarray(self._demand)[tops]
        # Even where nothing has changed so far, the longest trend lets an item take off.
        demand = demand[FIRST_TREND:]
        return FIRST_TREND + int((demand >= 0.99 * demand.max()).argmax())

    def _candidates(self, past: Mix, tastes: Tastes, seen: Entries, n_threads: int) -> Entries:
        """Items that are new to each user, and that some plausible weights would list."""
        # An item with no past is in the catalogue only because it has a future, so it is left out.
        known, found = np.flatnonzero(past.trends.counts[:, 0]), csr_array(seen.shape, dtype=bool)
        for weights, n in _SOURCES:
            sums = Weights(np.array([weights.get(signal, 0.0) for signal in SIGNALS]))
            trial = Mix.of(past.base, past.trends, sums)
            vectors = (profiles := trial.for_new_items(tastes)).vectors
            lists = trial.index().top(
                vectors,
                n,
                sparse=profiles.sparse,
                allowed=known,
                excluded=Lists(seen.indptr, seen.indices),
                n_threads=n_threads,
            )
            rows, _, places = lists.listed(np.arange(len(vectors)))
            found += csr_array((np.ones(len(rows), bool), (rows, lists.items[places])), seen.shape)
        return Entries.from_csr(found)

    def _likely_repeats(self, seen: Entries, habits: np.ndarray) -> np.ndarray:
        """A mask of each user's chosen items, or of a long history's most and latest chosen."""
        order = np.lexsort((-habits[1:3].sum(axis=0), seen.row_numbers()))
        ranks = np.empty(len(order), np.intp)
        ranks[order] = np.arange(len(order)) - seen.indptr[:-1].repeat(seen.counts)
        return (seen.values > 0) & (ranks < 200)
