"""Settings that are chosen by a quick fit with some entries hidden."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from alsrec._core import measures
from alsrec._core.dataset import Dataset, Query
from alsrec._core.model import BaseModel, Settings
from alsrec._core.ranker import Ranker
from alsrec._core.validation import Validation
from alsrec._data.entries import USERS

_MOST_USERS = 4000
_LIST_LENGTH = 50  # Longer lists than users see give a steadier measure.
_FEWEST_ENTRIES = 1000  # With fewer, a trial would choose by chance.
_SHRINKAGES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_SAFE_SHRINKAGE = 50.0


class Trial:
    """A fifth of some users' entries as a test, and all the rest of the data to fit."""

    def __init__(self, data: Dataset, users: np.ndarray) -> None:
        query = Query(data.take(users), users)
        self._test = replace(Validation.hold_out(data.feedback, query), n=_LIST_LENGTH)
        rows, columns, *_ = self._test.held
        self.known = data.without(np.asarray(self._test.users.rows)[rows], columns)

    @classmethod
    def of(cls, data: Dataset) -> Self | None:
        """None where there is too little data."""
        counts = data.counts(USERS)
        users = np.flatnonzero(counts > 1)
        if counts[users].sum() < _FEWEST_ENTRIES:
            return None
        return cls(data, users[:: -(-len(users) // _MOST_USERS)])

    def score(self, predictor: Any, n_threads: int) -> float:
        return measures.score(Ranker(predictor, n_threads), self._test)


def with_shrinkage(model: BaseModel, data: Dataset, settings: Settings) -> Settings:
    """Resolve `user_shrinkage` to the one that ranks best."""
    if settings.user_shrinkage != "auto":
        return settings
    if (trial := Trial.of(data)) is None:
        return settings.replace(user_shrinkage=_SHRINKAGES[0])
    predictor: Any = model.learn(trial.known, model.quick(settings).replace(user_shrinkage=1))
    scores = []
    for strength in _SHRINKAGES:
        predictor.shrinkage = predictor.shrinkage and replace(
            predictor.shrinkage, strength=strength
        )
        scores.append(trial.score(predictor, settings.n_threads))
    # Too little shrinkage costs far more than too much where personal lists gain little, and a
    # trial understates the need, most of all when it halves the histories by hiding one entry.
    counts = data.counts(USERS)
    needed_gain = 1.2 if counts.sum() < 4 * np.count_nonzero(counts) else 1.05
    if max(scores) < needed_gain * scores[-1]:
        return settings.replace(user_shrinkage=_SAFE_SHRINKAGE)
    is_best = np.array(scores) >= 0.995 * max(scores)
    return settings.replace(user_shrinkage=_SHRINKAGES[is_best.argmax()])
