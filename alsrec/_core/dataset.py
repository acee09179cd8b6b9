"""What a model is given: a `Dataset` to learn from, and a `Query` to answer."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from alsrec._data.entries import USERS, Entries
from alsrec._data.features import FeaturePair, Features
from alsrec._data.feedback import Feedback
from alsrec._kernels.rows import RowSet, Terms

T = TypeVar("T")


class Dataset:
    """Training data. It keeps what it has worked out, so that several fits can share that.

    A model that uses only the methods, and not `entries`, can also be fitted on Spark.
    """

    def __init__(
        self, entries: Entries, feedback: Feedback, features: FeaturePair = (None, None)
    ) -> None:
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


def blocks(entries: Entries) -> list[Entries]:
    """Ranges of rows that have entries, each small enough for its arrays to stay in the cache."""
    indptr = entries.indptr
    starts = np.unique(np.searchsorted(indptr, np.arange(0, indptr[-1], 2**18), "right") - 1)
    return [entries.rows(slice(*ends)) for ends in pairwise([*starts, entries.shape[0]])]


class Query:
    """The users who are asked about. In an update, it may be items instead.

    Parameters
    ----------
    history : Entries, or a function that fetches them
        A row for each. A predictor that has stored these users may never need it.
    rows : ndarray or None
        Each one's row in the training data, with -1 for an unknown one. None if they are known
        only by their histories.
    features : matrix or None
        Their side features.
    """

    def __init__(
        self,
        history: Entries | Callable[[], Entries],
        rows: np.ndarray | None = None,
        features: Features | None = None,
    ) -> None:
        self._history, self.rows, self.features = history, rows, features

    @property
    def history(self) -> Entries:
        if not isinstance(self._history, Entries):
            self._history = self._history()
        return self._history

    def __len__(self) -> int:
        return self.history.shape[0] if self.rows is None else len(self.rows)
