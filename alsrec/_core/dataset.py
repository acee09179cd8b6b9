"""What a model is given: a `Dataset` to learn from, and a `Query` to answer."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from alsrec._data.entries import USERS, Entries
from alsrec._data.features import FeaturePair, Features
from alsrec._data.feedback import Feedback
from alsrec._kernels.rows import RowSet, Terms
from alsrec._kernels.sparse import multiply

T = TypeVar("T")


class Dataset:
    """Training data. It keeps what it has worked out, so that several fits can share that.

    A model that uses only the methods, and not `entries`, can also be fitted on Spark.
    """

    log: Entries | None = None

    def __init__(
        self,
        entries: Entries,
        feedback: Feedback,
        features: FeaturePair = (None, None),
        log: Entries | None = None,
    ) -> None:
        #: With times, an entry for each event of the pairs `seen`, which include counts of zero.
        self.log, self.seen = log, entries
        entries = feedback.informative(entries)
        if not entries.values.size:
            raise ValueError(f"X of shape {entries.shape} has no observed entries to learn from.")
        if entries.weights is not None and not entries.weights.any():
            raise ValueError("Every weight is zero, so there is nothing to learn from.")
        if entries.weights is not None and (entries.weights == 1).all():
            entries = replace(entries, weights=None)
        self.entries, self.feedback, self.features = entries, feedback, features
        self.shape, self.dtype = entries.shape, entries.values.dtype
        self._item_counts: np.ndarray | None = None
        self._median: float | None = None
        self._weighed: dict[object, tuple[RowSet, RowSet]] = {}

    def summarize(self, function: Callable[[Entries], T]) -> list[T]:
        """`function` of each block of users. Keep its result small: all are gathered."""
        return [function(block) for block in blocks(self.entries)]

    def counts(self, side: int) -> np.ndarray:
        """The number of entries of each user, or of each item."""
        if side == USERS:
            return self.entries.counts
        if self._item_counts is None:
            counts = np.zeros(self.shape[side], np.int64)
            np.add.at(counts, self.entries.indices, 1)  # bincount would copy the indices to int64.
            self._item_counts = counts
        return self._item_counts

    def count_users(self, least: int) -> tuple[int, int]:
        """How many users have at least so many entries, and how many entries those have."""
        counts = self.counts(USERS)
        return int(np.count_nonzero(counts >= least)), int(counts[counts >= least].sum())

    def single_out(self, least: int, step: int) -> tuple["Dataset", np.ndarray]:
        """The same data, and the rows that every `step`-th of those users has in it.

        Where the users stay on a cluster, only these get rows of their own on the driver.
        """
        return self, np.flatnonzero(self.counts(USERS) >= least)[::step]

    def sum_by_user(self, item_values: np.ndarray) -> np.ndarray:
        """The sum of a value for each item, over each user's entries."""
        return sum_by_row(self.entries, item_values)

    def take(self, users: np.ndarray) -> Entries:
        """The entries of some users, who are in ascending order."""
        return self.entries.take(users)

    def without(self, users: np.ndarray, items: np.ndarray) -> "Dataset":
        """The same data, less the entries of these pairs."""
        return Dataset(self.entries.without(users, items), self.feedback, self.features)

    def faded(self, entries: Entries, fading: Any) -> "Dataset":
        """The same data, with the `entries` that a `Fading`, or None, has made of those seen."""
        return Dataset(entries, self.feedback, self.features, self.log)

    def mean_weight(self) -> float:
        weights = self.entries.weights
        return 1.0 if weights is None else float(weights.mean(dtype=float))

    def median(self) -> float:
        """The median of the absolute values."""
        if self._median is None:
            self._median = float(np.median(np.abs(self.entries.values), overwrite_input=True))
        return self._median

    def weigh(self, weighing: Callable[[Entries], Terms], n_threads: int) -> tuple[RowSet, RowSet]:
        """The terms by user and by item. `weighing` works entry by entry."""
        if weighing not in self._weighed:
            terms = weighing(self.entries)
            self._weighed = {weighing: (terms, terms.transpose(n_threads))}
        return self._weighed[weighing]


def sum_by_row(entries: Entries, column_values: np.ndarray) -> np.ndarray:
    sums = multiply(entries.indptr, entries.indices, None, column_values, 1)
    return sums.astype(column_values.dtype)


def blocks(entries: Entries) -> list[Entries]:
    """Ranges of the rows, each small enough for its arrays to stay in the cache."""
    indptr = entries.indptr
    starts = np.unique(np.searchsorted(indptr, np.arange(0, indptr[-1], 2**18), "right") - 1)
    return [entries.rows(slice(*ends)) for ends in pairwise([0, *starts[1:], entries.shape[0]])]


class Query:
    """The users who are asked about. In an update, it may be items instead.

    Parameters
    ----------
    seen : Entries, or a function that fetches them
        A row for each. A predictor that has stored these users may never need it.
    rows : ndarray or None
        Each one's row in the training data, with -1 for an unknown one. None if they are known
        only by their histories.
    features : matrix or None
        Their side features.
    feedback : Feedback or None
        Says which of the `seen` entries make up the `history`. None means all.
    events : Entries, a function that fetches them, or None
        With times, the log of what was `seen`.
    fading : function or None
        Weighs the `seen` entries by their age, given those events.
    """

    def __init__(
        self,
        seen: Entries | Callable[[], Entries],
        rows: np.ndarray | None = None,
        features: Features | None = None,
        feedback: Feedback | None = None,
        events: Entries | Callable[[], Entries] | None = None,
        fading: Callable[[Entries, Entries], Entries] | None = None,
    ) -> None:
        self._seen, self.rows, self.features, self.feedback = seen, rows, features, feedback
        self._events, self.fading, self.has_times = events, fading, events is not None

    @property
    def events(self) -> Entries:
        """An entry for each event, whose value is its time. Only a query that `has_times`."""
        if not isinstance(self._events, Entries):
            assert self._events is not None
            self._events = self._events()
        return self._events

    @property
    def seen(self) -> Entries:
        """What is not to be recommended again."""
        if not isinstance(self._seen, Entries):
            self._seen = self._seen()
        return self._seen

    @property
    def history(self) -> Entries:
        """What a model learns from."""
        seen = self.seen if self.fading is None else self.fading(self.seen, self.events)
        return seen if self.feedback is None else self.feedback.informative(seen)

    def take(self, kept: np.ndarray) -> "Query":
        rows, features = (
            None if part is None else part[kept] for part in (self.rows, self.features)
        )
        events = self.events.take(kept) if self.has_times else None
        return Query(self.seen.take(kept), rows, features, self.feedback, events, self.fading)

    def __len__(self) -> int:
        return self.seen.shape[0] if self.rows is None else len(self.rows)
