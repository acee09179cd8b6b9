"""Settings that are chosen by a quick fit with some entries hidden."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from alsrec._core import measures
from alsrec._core.dataset import Dataset, Query
from alsrec._core.estimate import Estimate
from alsrec._core.model import BaseModel, Settings
from alsrec._core.ranker import Ranker
from alsrec._core.validation import Validation
from alsrec._data.entries import USERS

#: The tested users have about so many entries. There are at least the fewest, if they have long
#: histories, and no more than there would be at the usual length, since each costs a list.
_ENTRIES, _FEWEST_USERS, _USUAL_LENGTH = 50_000, 1000, 10
_LIST_LENGTH = 50  # Longer lists than users see give a steadier measure.
_FEWEST_ENTRIES = 1000  # With fewer, a trial would choose by chance.
_SHRINKAGES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_SAFE_SHRINKAGE = 50.0


@dataclass
class Trial:
    """Data to fit, and a test of what was hidden from it."""

    known: Dataset
    test: Validation

    @classmethod
    def of(cls, data: Dataset, n_entries: int = _ENTRIES, share: float = 0.2) -> Self | None:
        """Hide a `share` of about `n_entries`, those of some users. None if there are too few."""
        n_users, n_theirs = data.count_users(least=2)
        if n_theirs < _FEWEST_ENTRIES:
            return None
        step = max(min(n_theirs // n_entries, n_users // _FEWEST_USERS), 1)
        data, users = data.single_out(2, max(step, round(_USUAL_LENGTH * n_users / n_entries)))
        test = Validation.hold_out(data.feedback, Query(data.take(users), users), share)
        rows, columns, *_ = test.held
        known = data.without(np.asarray(test.users.rows)[rows], columns)
        return cls(known, replace(test, n=_LIST_LENGTH))

    def score(self, predictor: Any, n_threads: int) -> float:
        return measures.score(Ranker(predictor, n_threads), self.test)

    def estimate(self, predictor: Any, n_threads: int) -> Estimate:
        """The default measure, in which lower is better for ratings, and each user's part in it."""
        answers = measures.Answers(Ranker(predictor, n_threads), self.test)
        [found] = answers.measure([self.test.feedback.default_measure]).values()
        return found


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
