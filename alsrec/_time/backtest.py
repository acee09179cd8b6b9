"""What time is worth, learned by fitting to the past and testing on the latest events."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from alsrec._core import BaseModel, Dataset, Query, Settings, Validation
from alsrec._core.dataset import blocks
from alsrec._core.trials import Trial
from alsrec._data.entries import Entries
from alsrec._data.features import FeaturePair
from alsrec._data.feedback import Feedback
from alsrec._kernels.threads import serial_blas
from alsrec._time import log as logs
from alsrec._time.fading import Fading
from alsrec._time.mix import Mix, Weights
from alsrec._time.trends import FIRST_TREND, Trends
from alsrec._time.weighing import Weighing

_TEST_SHARE, _MOST_USERS, _FEWEST_USERS = 0.1, 4000, 20
_MOST_EVENTS = 3_000_000  # With more, only some of the users take part.
#: Half-lives to try in turn, as shares of how far back users' own histories go.
_HALF_LIVES = (1 / 2, 1 / 8, 1 / 32)
#: The share by which each must beat the last, for counts and for ratings, and by more than chance.
_NEEDED_GAINS = (0.05, 0.01)


def trends_of(log: Entries, entries: Entries, span: float | None = None) -> Trends:
    now = float(log.values.max())
    span = span or logs.typical_span(now - logs.sample_of_rows(log).values) or 1.0
    return Trends.of(logs.of_chosen(log, entries), span, now)


def _start_together(log: Entries) -> bool:
    """Whether nearly all users have an event at the first time, and most have none at the last."""
    starts, ends = -logs.latest_by_row(replace(log, values=-log.values)), logs.latest_by_row(log)
    starts, ends = starts[log.counts > 0], ends[log.counts > 0]
    return bool(
        len(ends) and np.mean(starts == starts.min()) > 0.9 > 2 * np.mean(ends == ends.max())
    )


class Backtest:
    """The histories before a cut in time, and what some of their users did after it."""

    #: Whether times count from each user's first event. Users then end together here, and share no
    #: clock by which an item could rise or fall.
    are_positions = False

    def __init__(
        self,
        log: Entries,
        entries: Entries,
        feedback: Feedback,
        features: FeaturePair,
        cut: float,
        step: int,
    ) -> None:
        """One user in every `step` takes part."""
        of_users, of_items = features
        self._features = None if of_users is None else of_users[::step], of_items
        self._feedback, self._step = feedback, step
        self._log, self._past = logs.before(log, entries, cut, not feedback.is_predicted, step)
        # Fading also changes the ratings expected of a new user, but not that user's list.
        are_judged = (self._past.counts > 0) | feedback.is_predicted
        users = np.flatnonzero(are_judged & (logs.latest_by_row(log)[::step] >= cut))
        self._users = users[:: len(users) // _MOST_USERS + 1]
        now, events = entries.take(step * self._users), log.take(step * self._users)
        self._held = now.where(logs.pairs_of(events).values >= cut)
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
        step = math.ceil(math.sqrt(len(log.values) / _MOST_EVENTS))
        if are_positions := _start_together(logs.sample_of_rows(log)):
            log = replace(log, values=log.values - logs.latest_by_row(log).repeat(log.counts))
        moments, counts = np.unique(logs.sample_of_rows(log).values, return_counts=True)
        if len(moments) < 2:
            return None
        later = 1 - counts.cumsum()[:-1] / counts.sum()
        cut = moments[np.abs(later - _TEST_SHARE).argmin() + 1]
        self = cls(log, entries, feedback, features, cut, step)
        self.are_positions = are_positions
        is_enough = len(self._users) >= _FEWEST_USERS and feedback.chosen(self._past).values.size
        return self if is_enough and feedback.informative(self._held).values.size else None

    def trial(self, half_life: float | None = None) -> Trial:
        known, query = self._before_cut(half_life)
        return Trial(
            known, replace(Validation.of_matrices(self._feedback, query, self._held), n=20)
        )

    def choose_half_life(self, model: BaseModel, settings: Settings) -> float | None:
        """The half-life at which quick fits do best, or None if fading does not help."""
        sample = logs.sample_of_rows(self._log)
        span = logs.typical_span(logs.latest_by_row(sample).repeat(sample.counts) - sample.values)
        settings = model.quick(settings).replace(verbose=False, early_stopping=False)
        best, chosen = None, None
        are_ratings = self._feedback.is_predicted
        for half_life in (None, *(span * share for share in _HALF_LIVES)) if span else ():
            trial = self.trial(half_life)
            found = trial.estimate(model.learn(trial.known, settings), settings.n_threads)
            if best is not None:
                gain = best - found if are_ratings else found - best
                needed = max(_NEEDED_GAINS[are_ratings] * best.value, 2 * gain.standard_error)
                if not gain.value > needed:
                    break
            best, chosen = found, half_life
        return chosen

    @serial_blas
    def weigh(
        self, model: BaseModel, settings: Settings, half_life: float | None, span: float
    ) -> Weights:
        """The weights that do best for the same model of the past, with trends of this `span`."""
        known, query = self._before_cut(half_life)
        predictor = model.learn(known, settings.replace(verbose=False, early_stopping=False))
        trends = trends_of(self._log, self._past, span)
        trends.counts *= self._step
        if self.are_positions:
            trends.counts[:, FIRST_TREND:] = 0
        past = Mix.of(predictor, trends)
        held = self._held.where(self._held.values > 0)
        weights = Weighing(past, query, held, settings.n_threads).weights()
        trending = FIRST_TREND - 1 if self.are_positions else self._best_trend(trends.levels())
        return replace(weights, trending=trending)

    def _before_cut(self, half_life: float | None) -> tuple[Dataset, Query]:
        """The data of the past, and the tested users as they were."""
        fading, faded = None, self._past
        if half_life:
            fading, faded = Fading.fit(self._past, self._log, half_life)
        known = Dataset(faded, self._feedback, self._features, self._log)
        seen, events = self._past.take(self._users), self._log.take(self._users)
        return known, Query(seen, self._users, None, self._feedback, events, fading)

    def _best_trend(self, levels: np.ndarray) -> int:
        """The longest half-life whose top items were about as much in demand as any."""
        tops = np.argsort(-levels, axis=0, kind="stable")[:20]
        demand = (1 / np.log2(np.arange(len(tops)) + 2)) @ np.asarray(self._demand)[tops]
        # Even where nothing has changed so far, the longest trend lets an item take off.
        demand = demand[FIRST_TREND:]
        return FIRST_TREND + int((demand >= demand.max() - np.sqrt(demand.max())).argmax())
