"""How likely a user is to choose an item, which lists add to its predicted rating."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit

from alsrec._als.pattern import Choices, Pattern
from alsrec._core import Dataset, Query, saved
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._kernels import dense
from alsrec._kernels.rows import Terms
from alsrec._kernels.threads import thread_count

_WEIGHT = 1.5  # In deviations of the ratings. With less, obscure items with a few fans come first.


@dataclass(frozen=True)
class Likes(Choices):
    """Choices that count for less, the lower they were rated: half at half a deviation below."""

    mean: float = saved("mean")
    deviation: float = saved("deviation")

    def __call__(self, entries: Entries) -> Terms:
        terms = super().__call__(entries)
        liking = expit(1 + 2 * (entries.values - self.mean) / self.deviation)
        return replace(terms, targets=liking if terms.targets is None else liking * terms.targets)


@dataclass
class Appeal:
    """An item's appeal is its `Pattern` factors times the user's taste.

    A taste is the pattern's fold-in of what the user liked. It is scaled so that the appeal of the
    items that people rate has a root mean square of `_WEIGHT` deviations of the ratings.
    """

    likes: Likes = saved("likes")
    #: The mean outer product of the factors of a rating's item.
    moments: np.ndarray = saved("moments", "k k")
    #: What the mean rating adds to a taste. Everyone gets it once, so nobody's taste is zero.
    usual: np.ndarray = saved("usual", "k")
    tastes: np.ndarray = saved("tastes", "users k")

    @classmethod
    def of(
        cls, pattern: Pattern, data: Dataset, scale: tuple[float, float], n_threads: int | None
    ) -> Self:
        """`scale` is the mean and the standard deviation of the ratings.

        With None for `n_threads`, each of Spark's tasks uses the cores that it has.
        """
        (users, items), counts = pattern.rows, data.counts(ITEMS)
        moments = dense.gram(items.factors, (counts / counts.sum()).astype(data.dtype), 1)
        usual = users.factors.sum(axis=0, dtype=float) / counts.sum()
        likes = Likes(pattern.weighing.unit, pattern.weighing.alpha, *scale)
        self = cls(likes, moments.astype(data.dtype), usual.astype(data.dtype), np.empty(0))
        tastes = data.summarize(partial(self.fold_in, pattern.without_users(), n_threads=n_threads))
        return replace(self, tastes=np.concatenate(tastes))

    def fold_in(self, pattern: Pattern, history: Entries, n_threads: int | None) -> np.ndarray:
        """The tastes of users with these ratings."""
        of_likes = replace(pattern, weighing=self.likes)
        rows = of_likes.fold_in(USERS, Query(history), thread_count(n_threads))
        return self.scaled(rows.factors + self.usual)

    def split(self, pattern: Pattern, history: Entries, item: int, n_threads: int) -> np.ndarray:
        """What each of one user's ratings adds to an item's appeal. The rest comes from `usual`."""
        of_likes = replace(pattern, weighing=self.likes)
        taste = of_likes.fold_in(USERS, Query(history), n_threads).factors + self.usual
        return self._scales(taste) * of_likes.split_score(history, item, n_threads)

    def stored(self, users: np.ndarray) -> np.ndarray:
        """The tastes of users in the training data, with -1 for an unknown one."""
        tastes = self.tastes[users]
        if (unknown := users < 0).any():
            tastes[unknown] = self.scaled(self.usual[None])
        return tastes

    def scaled(self, tastes: np.ndarray) -> np.ndarray:
        """These tastes at the one strength that all have. Zeros stay zeros."""
        return tastes * self._scales(tastes)[:, None]

    def _scales(self, tastes: np.ndarray) -> np.ndarray:
        squares = np.vecdot(tastes @ self.moments, tastes)
        return _WEIGHT * self.likes.deviation / np.sqrt(squares + 1e-30)
