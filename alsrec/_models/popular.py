"""The items that most users have."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._core import BaseModel, Dataset, Predictor, Profiles, Query, Settings, Update, saved
from alsrec._data.entries import ITEMS, Entries
from alsrec._kernels.ranking import Catalogue


@dataclass(eq=False)
class PopularPredictor(Predictor):
    popularity: np.ndarray = saved("popularity", "items")

    def catalogue(self) -> Catalogue:
        # As a factor rather than a bias, popularity orders the index, so a search ends at once.
        return Catalogue(self.popularity[:, None])

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        return Profiles(np.ones((len(query), 1), self.dtype), np.zeros(len(query), self.dtype))

    def contributions(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        return np.zeros(len(history.values))

    def update(self, update: Update) -> None:
        if len(items := update.touched[ITEMS]):
            by_item = update.history(ITEMS, items)
            counts = np.bincount(by_item.row_numbers(), by_item.weights, len(items))
            update.journal.write(self, "popularity", items, counts)
            self._reindex(None, self.catalogue(), items, update.journal)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        return replace(self, popularity=self.popularity[items])


def count_users(data: Dataset) -> np.ndarray:
    """Each item's number of users, or the sum of their weights."""
    chosen = data.feedback.chosen(data.entries)
    return np.bincount(chosen.indices, chosen.weights, chosen.n_columns).astype(data.dtype)


@dataclass(eq=False, repr=False)
class Popular(BaseModel):
    """Score each item by its number of users: the baseline that any other model has to beat.

    A user counts once for an item, whatever the size of the count, or by the entry's weight.

    Parameters
    ----------
    n_threads : int, default=None
        The threads that read input and rank items. None uses every core that OpenMP allows.

    Attributes
    ----------
    popularity_ : ndarray of shape (n_items,)
        Each item's score.
    n_features_in_ : int
        The number of items.

    Examples
    --------
    >>> from alsrec import Popular
    >>> Popular().fit([[1, 9, 0], [1, 0, 0], [1, 1, 1]]).recommend([[1, 0, 0]], n=2)
    (array([[1, 2]]), array([[2., 1.]], dtype=float32))
    """

    predictor_class = PopularPredictor

    @property
    def popularity_(self) -> np.ndarray:
        """Array of shape (n_items,)."""
        return self.predictor_.popularity.copy()

    def learn(self, data: Dataset, settings: Settings, start: None = None) -> PopularPredictor:
        return PopularPredictor(count_users(data))
