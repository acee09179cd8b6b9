"""What a model should beat: popularity for lists, and biases for ratings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from alsrec._core import Dataset, Predictor, Profiles, Query, Ranker, Validation
from alsrec._core.measures import RATING_ERRORS, measure
from alsrec._data.entries import Entries
from alsrec._kernels.ranking import Catalogue
from alsrec._models.popular import Popular

_DAMPING = 5  # Each bias is shrunk as if by this many more ratings at the mean.


def measure_baseline(test: Validation, names: Sequence[str], n_threads: int) -> dict[str, float]:
    train, found = test.everyone.history, dict[str, float]()
    if of_lists := [name for name in names if name not in RATING_ERRORS]:
        # The weight of a rating says how exact it is, and not how much it was wanted.
        counted = replace(train, weights=None) if test.feedback.is_predicted else train
        popular = Popular().train(Dataset(counted, test.feedback))
        found |= measure(Ranker(popular, n_threads), test, of_lists)
    if errors := [name for name in names if name in RATING_ERRORS]:
        found |= measure(Ranker(_Biases.of(train), n_threads), test, errors)
    return dict(sorted(found.items(), key=lambda pair: names.index(pair[0].partition("@")[0])))


@dataclass(eq=False)
class _Biases(Predictor):
    mean: float
    mean_weight: float
    item_bias: np.ndarray

    @classmethod
    def of(cls, train: Entries) -> "_Biases":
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
        history = query.history
        bias = self._fit(
            history, history.row_numbers(), self.item_bias[history.indices], len(query)
        )
        return Profiles(np.zeros((len(query), 1)), self.mean + bias)
