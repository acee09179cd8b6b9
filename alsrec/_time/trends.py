"""Each item's number of users, and of events over all time and at several half-lives."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._core import Journal, saved
from alsrec._core.dataset import blocks
from alsrec._data.entries import Entries
from alsrec._time.log import starts_pair

#: Half-lives, as shares of the span of the fit's events.
SHARES = np.array([1 / 4, 1 / 16, 1 / 64, 1 / 256])
#: The columns of the counts are the users, all events, and the events at each of those.
FIRST_TREND, N_TRENDS = 2, 2 + len(SHARES)
_FEW_USERS = 3  # An item is taken to have so many more users, who did not come back.
_TICK = 1 / 8  # The share of the shortest half-life by which `moment` may lag.


@dataclass
class Trends:
    """Counts as of `moment`, which moves in ticks so that an update need not touch all items."""

    span: float = saved("span")
    moment: float = saved("moment")
    counts: np.ndarray = saved("counts", "items trends", np.float64)
    #: The moment of the fit, and the counts then. Less activity than that is a lull.
    fitted_at: float = saved("fitted_at")
    usual: np.ndarray = saved("usual", "items trends", np.float64)
    #: After a lull, the share of its number of users that makes up an item's recent ones.
    filling: np.ndarray = saved("filling", "trends", np.float64)

    @classmethod
    def of(cls, by_user: Entries, span: float, now: float) -> Self:
        self = cls(span, now, np.empty(0), now, np.empty(0), np.zeros(N_TRENDS))
        self.counts = self._count(by_user)
        self.usual = self.counts.copy()
        return self

    @property
    def rates(self) -> np.ndarray:
        """Halvings in a unit of time."""
        return np.append([0, 0], 1 / (self.span * SHARES))

    def levels(self, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The log of one more than each count. The first is that of the events per user instead."""
        counts = self.counts[items]
        levels = np.log1p(counts + counts[:, :1] * self.filling)
        levels[:, 0] = np.log((counts[:, 1] + _FEW_USERS) / (counts[:, 0] + _FEW_USERS))
        return levels

    def is_behind(self, now: float) -> bool:
        return now - self.moment > _TICK * self.span * SHARES[-1]

    def advance(self, now: float, journal: Journal) -> None:
        journal.set(self, "counts", self.counts * np.exp2((self.moment - now) * self.rates))
        journal.set(self, "moment", now)

    def rewind(self, by_user: Entries, now: float, journal: Journal) -> None:
        """Count again from the whole log, whose latest events were removed."""
        journal.set(self, "moment", now)
        journal.set(self, "counts", self._count(by_user))

    def refill(self, journal: Journal) -> None:
        totals = self.counts.sum(axis=0)
        lack = np.maximum(self.usual.sum(axis=0) - totals, 0)
        journal.set(self, "filling", lack / max(totals[0], 1))

    def recount(self, items: np.ndarray, by_item: Entries, journal: Journal) -> None:
        """Count these items again, from all their events."""
        earlier = by_item.where(by_item.values <= self.fitted_at)
        for name, log, moment in (
            ("counts", by_item, self.moment),
            ("usual", earlier, self.fitted_at),
        ):
            journal.write(self, name, items, self._sums(log.row_numbers(), log, len(items), moment))

    def select(self, items: np.ndarray) -> Self:
        return replace(self, counts=self.counts[items], usual=self.usual[items])

    def _count(self, by_user: Entries) -> np.ndarray:
        parts = (self._sums(b.indices, b, b.n_columns, self.moment) for b in blocks(by_user))
        return sum(parts, np.zeros((by_user.n_columns, N_TRENDS)))

    def _sums(self, items: np.ndarray, log: Entries, n_items: int, moment: float) -> np.ndarray:
        ages, items = log.values - np.float32(moment), items.astype(np.intp)
        rates = self.rates[FIRST_TREND:].tolist()
        weights = [starts_pair(log), None, *(np.exp2(np.maximum(ages * r, -60)) for r in rates)]
        return np.column_stack([np.bincount(items, part, n_items) for part in weights])
