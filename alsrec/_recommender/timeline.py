"""What a Recommender with a time column keeps beside its model."""

import copy
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

import numpy as np

from alsrec._core import BaseModel, Dataset, Journal, Predictor, require, saved
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.tables import refuse_stray_times
from alsrec._recommender.history import History
from alsrec._time import log as logs
from alsrec._time.backtest import Backtest, trends_of
from alsrec._time.clock import FARTHEST, KINDS, LONGEST, Clock, Times
from alsrec._time.fading import Fading
from alsrec._time.mix import HABITS, SIGNALS, Mix
from alsrec._time.trends import SHARES, Trends

_LONGEST_LEAP = 10  # How many times the whole log's span a few events may lie past its end.


@dataclass(repr=False)
class Timeline:
    clock: Clock = saved("clock")
    #: Whether each fit chooses the half-life of `fading`.
    is_auto: bool = saved("is_auto")
    fading: Fading | None = saved("fading", default=None)
    #: None for a model of ratings.
    mix: Mix | None = saved("mix", default=None)
    #: The log by user and, once an update has needed it, by item.
    logs: list[History] = field(default_factory=list)
    #: Each user's latest moment, the first of all but a few very old ones, and the latest of all.
    latest: np.ndarray = field(default_factory=lambda: np.empty(0))
    first: float = 0.0
    now: float = 0.0

    @classmethod
    def unfitted(cls, clock: Clock, half_life: Any) -> Self:
        if (is_auto := isinstance(half_life, str) and half_life == "auto") or half_life is None:
            return cls(clock, is_auto)
        return cls(clock, False, Fading(clock.length(half_life, "half_life"), 1.0))

    def with_log(self, log: Entries) -> Self:
        """A twin that has these events."""
        events, now = History(log), float(log.values.max()) if log.values.size else 0.0
        first = now - logs.typical_span(now - events.sample())
        return replace(self, logs=[events], latest=logs.latest_by_row(log), first=first, now=now)

    def train(
        self, model: BaseModel, data: Dataset, entries: Entries, start: Predictor | None
    ) -> tuple[Predictor, Self]:
        """Fit the model to the histories of this log, and learn what to make of time."""
        log, half_life = self.whole(entries.shape), self.fading.half_life if self.fading else None
        feedback, features, data.log = data.feedback, data.features, log
        settings = model.settle(data)
        backtest, weights = None, None
        if self.is_auto or not feedback.is_predicted:
            backtest = Backtest.of(log, entries, feedback, features)
        if self.is_auto:
            half_life = None
            if backtest and not model.reads_order:
                half_life = backtest.choose_half_life(model, settings)
        trends = None if feedback.is_predicted else trends_of(log, entries)
        if backtest and trends:
            weights = backtest.weigh(model, settings, half_life, trends.span)
        del backtest
        fading, entries = Fading.fit(entries, log, half_life) if half_life else (None, entries)
        predictor = model.learn(data.faded(entries, fading), settings, start)
        mix = Mix.of(predictor, trends, weights) if trends else None
        return predictor, replace(self.with_log(log), fading=fading, mix=mix)

    def whole(self, shape: tuple[int, int]) -> Entries:
        return self.logs[USERS].whole(shape)

    def copy(self, predictor: Predictor) -> Self:
        """A twin that can be changed while this one serves, over a copy of the predictor."""
        mix = self.mix and copy.deepcopy(self.mix, {id(self.mix.base): predictor})
        copies = [log.copy() for log in self.logs]
        return replace(self, mix=mix, logs=copies, latest=self.latest.copy())

    def select(self, predictor: Predictor, log: Entries, items: np.ndarray) -> Self:
        """A twin for a model that has lost users or items, with what is left of the log."""
        mix = self.mix and replace(self.mix, trends=self.mix.trends.select(items)).over(predictor)
        return replace(self.with_log(log), mix=mix)

    def recounted(self, log: Entries, entries: Entries) -> Self:
        """A twin with other events, and their trends, for the same model and weights."""
        twin, mix = self.with_log(log), self.mix
        if mix is not None:
            trends = Trends.of(logs.of_chosen(log, entries), mix.trends.span, twin.now)
            twin.mix = replace(mix, trends=trends).over(mix.base)
        return twin

    def refuse_strays(self, times: Times) -> None:
        """A mistyped year would stop the clock, since every later event would seem to be late."""
        moments, span = self.clock.moments(times.numbers), self.now - self.first
        latest = float(moments.max(initial=self.now))
        if latest - self.now <= span or len(self.logs[USERS].sample()) < 100:
            return
        refuse_stray_times(times.given, times.name, harmless=span * self.clock.unit)
        if not span or len(moments) >= 5:
            return
        half_life = self.fading.half_life if self.fading and not self.is_auto else 0
        leaps = latest - self.now > max(_LONGEST_LEAP * span, 200 * half_life)
        if leaps or (len(moments) > 1 and latest - np.sort(moments)[-2] > span):
            raise ValueError(
                f"{times.name} has {times.given.max()} at row {times.given.argmax()}, far after "
                "all earlier events. Correct it or, if it is right, pass five or more such events."
            )

    def faded(self, side: int, rows: np.ndarray, entries: Entries) -> Entries:
        """The histories of some users or items, as the model is to see them."""
        if self.fading is None:
            return entries
        log = self.logs[side].rows(rows, entries.n_columns)
        return self.fading(entries, log, self.latest if side == ITEMS else None)

    def chosen_events(self, users: np.ndarray, entries: Entries) -> Entries:
        """What a model of sequences learns from, for some users with these histories."""
        log = self.logs[USERS].rows(users, entries.n_columns)
        return logs.of_chosen(log, self.faded(USERS, users, entries), with_weights=True)

    def write(self, side: int, rows: np.ndarray, log: Entries, journal: Journal) -> None:
        """Replace the events of some users or items."""
        self.logs[side].replace_rows(rows, log, journal)
        if side == USERS:
            before, latest = self.latest[rows[rows < len(self.latest)]], logs.latest_by_row(log)
            if gap := max(rows[-1] - len(self.latest), 0):  # Users who have only features.
                blank = np.arange(len(self.latest), rows[-1])
                journal.write(self, "latest", blank, np.full(gap, logs.NEVER))
            journal.write(self, "latest", rows, latest)
            now = max(self.now, latest.max())
            if before.max(initial=-np.inf) == self.now > latest.max():
                now = self.latest.max() if self.latest.max() > logs.NEVER else self.first
                journal.set(self, "first", min(self.first, float(now)))
            journal.set(self, "now", float(now))

    def follow(
        self,
        items: np.ndarray,
        history: Callable[[int, np.ndarray], Entries],
        shape: tuple[int, int],
        journal: Journal,
    ) -> None:
        """Bring the trends up to date, once the model has taken in a change to these items."""
        if self.mix is None:
            return
        trends = self.mix.trends
        if moves := trends.is_behind(self.now):
            trends.advance(self.now, journal)
        elif moves := self.now < trends.moment:
            chosen = logs.of_chosen(self.whole(shape), history(USERS, np.arange(shape[USERS])))
            trends.rewind(chosen, self.now, journal)
        if len(items):
            entries, log = history(ITEMS, items), self.logs[ITEMS].rows(items, shape[USERS])
            trends.recount(items, logs.of_chosen(log, entries), journal)
        if moves:
            trends.refill(journal)
        self.mix.follow(None if moves else items, journal)

    def loaded(self, predictor: Predictor, log: Entries, entries: Entries, is_rating: bool) -> Self:
        """Check a timeline from a file, and give it its log."""
        require(self.clock.kind in KINDS and self.clock.unit > 0, "the clock is wrong")
        if (fading := self.fading) is not None:
            fits = 1 / FARTHEST < fading.half_life < FARTHEST
            require(fits and 0 < fading.scale < LONGEST, "the half-life is wrong")
        farthest = np.abs([log.values.min(initial=0), log.values.max(initial=0)])
        are_moments = log.values.dtype == np.float32 and (farthest <= FARTHEST).all()
        require(are_moments and log.shape == entries.shape, "the events' times are wrong")
        require(logs.has_cells_of(log, entries), "the events do not match the histories")
        require((self.mix is None) == is_rating, "the trends do not match the model")
        twin = replace(self.with_log(log), mix=self.mix and self.mix.over(predictor))
        is_behind = twin.mix and log.values.size and twin.mix.trends.is_behind(twin.now)
        require(not is_behind, "the trends do not match the events")
        return twin

    def report(self) -> dict[str, Any]:
        """What was learned, in the unit of the user's times."""
        found: dict[str, Any] = {
            "half_life": self.fading and self.clock.duration(self.fading.half_life)
        }
        if (mix := self.mix) is not None:
            names = SIGNALS[-len(SHARES) :]
            lengths = dict(
                zip(names, map(self.clock.duration, mix.trends.span * SHARES), strict=True)
            )
            new, seen, own, trending = astuple(mix.weights)
            found["trend_half_lives"] = lengths
            found["time_weights"] = {
                "new": dict(zip(SIGNALS, new.tolist(), strict=True)),
                "seen": dict(
                    zip(SIGNALS + HABITS, [*(new + seen).tolist(), *own.tolist()], strict=True)
                ),
                "new_user": {SIGNALS[2 + trending]: 1.0},
            }
        return found
