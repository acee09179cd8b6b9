"""The baseline for ratings: the mean, plus damped user and item biases."""

from dataclasses import dataclass

import numpy as np

from alsrec._context.layer import QueryInContext
from alsrec._core import Predictor, Profiles, Query
from alsrec._data.entries import Entries
from alsrec._kernels.ranking import Catalogue

_DAMPING = 5  # Each bias is shrunk as if by this many more ratings at the mean.


@dataclass(eq=False)
class Biases(Predictor):
    mean: float
    mean_weight: float
    item_bias: np.ndarray

    @classmethod
    def of(cls, train: Entries) -> "Biases":
        mean_weight = 1.0 if train.weights is None else train.weights.mean(dtype=float)
        mean = float(np.average(train.values.astype(float), weights=train.weights))
        self, users = cls(mean, mean_weight, np.zeros(train.n_columns)), train.row_numbers()
        user_bias = np.zeros(train.shape[0])
        for _ in range(10):
            self.item_bias = self._fit(train, train.indices, user_bias[users], train.n_columns)
            user_bias = self._fit(train, users, self.item_bias[train.indices], len(user_bias))
        return self

    def _fit(
        self, entries: Entries, owners: np.ndarray, others: np.ndarray, size: int
    ) -> np.ndarray:
        """The damped mean of each owner's ratings, less the mean and the `others`' biases."""
        weights = np.ones(len(owners))
        weights *= 1 if entries.weights is None else entries.weights / self.mean_weight
        sums = np.bincount(owners, weights * (entries.values - others - self.mean), size)
        return sums / (np.bincount(owners, weights, size) + _DAMPING)

    def catalogue(self) -> Catalogue:
        return Catalogue(np.zeros((len(self.item_bias), 1)), self.item_bias)

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        if isinstance(query, QueryInContext):  # Spares a copy of the history for each rating.
            return self.profiles(query.users, n_threads).take(query.owners)
        history = query.seen  # Not faded, since a baseline owes nothing to the model.
        bias = self._fit(
            history, history.row_numbers(), self.item_bias[history.indices], len(query)
        )
        return Profiles(np.zeros((len(query), 1)), self.mean + bias)
