"""The lists that a model should beat: popular items, trending items and a user's own history."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from alsrec._core import Dataset, Predictor, Profiles, Query, Ranker, Validation
from alsrec._core.measures import Answers
from alsrec._kernels.ranking import Catalogue
from alsrec._kernels.timing import summarize
from alsrec._models.popular import PopularPredictor, count_users
from alsrec._time.trends import FIRST_TREND, Trends

POPULAR, TRENDING, OWN_HISTORY = "popular", "trending", "own history"


class Baseline(NamedTuple):
    answers: Answers
    #: In moments, where one was chosen. It is infinite if nothing fades.
    half_life: float | None = None


def list_baselines(
    test: Validation, trends: Trends | None, n_threads: int, ask: Callable[..., Answers] = Answers
) -> dict[str, Baseline]:
    """Those that apply to the test. `trends` counts the training events, if they have times."""

    def baseline(predictor: Predictor, half_life: float | None = None) -> Baseline:
        return Baseline(ask(Ranker(predictor, n_threads), test), half_life)

    train = test.everyone.history
    # The weight of a rating says how exact it is, and not how much it was wanted.
    counted = replace(train, weights=None) if test.feedback.is_predicted else train
    counts = count_users(Dataset(counted, test.feedback))
    found = {POPULAR: baseline(PopularPredictor(counts))}
    half_lives: list[float | None] = [None]
    if trends is not None:
        half_lives = [1 / rate if rate else np.inf for rate in trends.rates[1:].tolist()]
        # As shares of the largest, counts stay within the range that a search tells apart.
        recent = {
            half_life: column / (column.max() or 1)
            for half_life, column in zip(half_lives[1:], trends.counts.T[FIRST_TREND:], strict=True)
        }
        found[TRENDING] = _best(baseline(PopularPredictor(recent[h]), h) for h in recent)
        counts = recent[found[TRENDING].half_life]
    if not test.exclude_seen:
        # Ranks, since tiny counts would be rounded away when they are added to a user's own.
        filling = np.unique(counts, return_inverse=True)[1] / len(counts)
        are_ratings = test.feedback.is_predicted
        found[OWN_HISTORY] = _best(
            baseline(_OwnHistory(filling, h, are_ratings), h) for h in half_lives
        )
    return found


def _best(candidates: Iterable[Baseline]) -> Baseline:
    """The first with the highest NDCG on the test itself."""

    def ndcg(candidate: Baseline) -> float:
        [found] = candidate.answers.measure(["ndcg"]).values()
        return found.value

    return max([*candidates], key=ndcg)  # Sessions answer all that have been asked in one pass.


@dataclass(eq=False)
class _OwnHistory(Predictor):
    """A user's own items by count, and then all others."""

    #: A score below 1 for each item, which breaks ties and fills up the list.
    filling: np.ndarray
    #: None without times.
    half_life: float | None
    are_ratings: bool

    def catalogue(self) -> Catalogue:
        return Catalogue(self.filling[:, None])

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        seen, are_ratings = query.seen, self.are_ratings
        if self.half_life == np.inf:
            counts = summarize(query.events, seen, "counts", n_threads=n_threads).counts
        elif self.half_life is not None:
            counts = summarize(
                query.events, seen, "faded", half_life=self.half_life, n_threads=n_threads
            ).faded
        elif are_ratings:
            counts = np.ones(len(seen.values))
        else:
            counts = seen.values if seen.weights is None else seen.values * seen.weights
        # The bits of positive floats keep their order, and as whole numbers they differ by more
        # than any filling, however far a count has faded.
        places = 1.0 + np.asarray(counts, np.float32).view(np.int32)
        own = replace(seen, values=places, weights=None)
        own = own if are_ratings or (seen.values > 0).all() else own.where(seen.values > 0)
        return Profiles(np.ones((len(query), 1)), np.zeros(len(query)), own)
