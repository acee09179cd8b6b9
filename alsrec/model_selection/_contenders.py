"""What is measured in a trial: the model, or a baseline without factors that it should beat."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from alsrec._data.entries import Entries
from alsrec._kernels.ranking import Catalogue, Lists, RankingIndex
from alsrec.model_selection._trial import Trial

_DAMPING = 5  # Each bias is shrunk as if by this many more ratings at the mean.


class Model:
    """Answers about the trial's users, from its model."""

    def __init__(self, trial: Trial, n: int) -> None:
        self.trial, self.n = trial, n

    def _top(self, n: int) -> NDArray:
        return self.trial.model._top(self.trial.users, n, self.trial.excluded)[0]

    @cached_property
    def lists(self) -> NDArray:
        """Each user's best `n` items."""
        return self._top(self.n)

    def scores(self, rows: NDArray) -> NDArray:
        """Some users' scores for all known items."""
        return self.trial.model._all_scores(self.trial.users.take(rows))

    @cached_property
    def predictions(self) -> NDArray:
        """The rating of each test event."""
        trial = self.trial
        return trial.model._pair_scores(trial.users, trial.rows, trial.columns, trial.items)


class Baseline(Model):
    """Ranks by popularity, and predicts ratings from biases."""

    @cached_property
    def popularity(self) -> NDArray:
        train = self.trial.train
        counted = train.values > (-np.inf if self.trial.model._takes_ratings else 0)
        return np.bincount(train.indices[counted], minlength=train.n_columns).astype(np.float64)

    def _top(self, n: int) -> NDArray:
        # As a factor rather than a bias, popularity orders the index, so a search ends at once.
        index, seen = RankingIndex(Catalogue(self.popularity[:, None])), self.trial.excluded
        return index.top(
            np.ones((len(self.trial.users), 1)),
            n,
            excluded=None if seen is None else Lists(seen.indptr, seen.indices),
            n_threads=self.trial.model._n_threads,
        )[0]

    def scores(self, rows: NDArray) -> NDArray:
        return np.broadcast_to(self.popularity, (rows.size, self.popularity.size))

    @cached_property
    def predictions(self) -> NDArray:
        trial = self.trial
        mean, user_bias, item_bias = _fit_biases(trial.train)
        columns = np.minimum(trial.columns, trial.train.n_columns)
        return mean + user_bias[trial.positions[trial.rows]] + item_bias[columns]


def _fit_biases(train: Entries) -> tuple[float, NDArray, NDArray]:
    """The mean rating and damped biases. Each side has one more, of 0, for unknown ids."""
    weights = np.ones(train.values.size) if train.weights is None else train.weights.astype(float)
    weights /= weights.mean()
    mean = float(np.average(train.values, weights=weights))
    owners = train.row_numbers(), train.indices
    biases = [np.zeros(size + 1) for size in train.shape]
    totals = [np.bincount(owners[side], weights, biases[side].size) + _DAMPING for side in (0, 1)]
    for side in (1, 0) * 10:
        residuals = train.values - mean - biases[1 - side][owners[1 - side]]
        sums = np.bincount(owners[side], weights * residuals, biases[side].size)
        biases[side] = sums / totals[side]
    return mean, biases[0], biases[1]
