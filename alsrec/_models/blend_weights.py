"""The weights under which some models best predict entries that were hidden from them."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from alsrec._core import Dataset, Predictor, Ranker, Validation
from alsrec._core.trials import Trial
from alsrec._data.entries import Entries
from alsrec._data.filters import Filters
from alsrec._kernels.threads import serial_blas
from alsrec._models.blend_predictor import WeightedSum
from alsrec._time.backtest import Backtest
from alsrec._time.contest import Contest, as_candidates, hits_first

_LIST_LENGTH = 40  # Each member puts forward so many candidates for a user.


def hide_some(data: Dataset) -> Trial | None:
    """With times, the latest events: a random choice would be unfair to a model of their order."""
    backtest = data.log and Backtest.of(data.log, data.seen, data.feedback, data.features)
    return backtest.trial() if backtest else Trial.of(data)


@serial_blas
def best_weights(parts: Sequence[Predictor], test: Validation, n_threads: int) -> np.ndarray:
    """None is negative, and not all are zero."""
    learn = _for_ratings if test.feedback.is_predicted else _for_lists
    weights = np.maximum(learn(parts, test, n_threads), 0)
    return weights if weights.any() else np.ones(len(parts))


def _for_ratings(parts: Sequence[Predictor], test: Validation, n_threads: int) -> np.ndarray:
    """The weighted mean with the least squared error."""
    rows, columns, ratings, weights = test.held
    predictions = [Ranker(part, n_threads).pair_scores(test.users, rows, columns) for part in parts]
    errors = np.subtract(predictions, ratings, dtype=float)
    errors *= 1 if weights is None else np.sqrt(weights)
    # One more equation asks for a sum of 1. Whatever sum it gets, the proportions are the best.
    system = np.vstack([errors.T / (np.linalg.norm(errors) or 1), np.ones(len(parts))])
    return optimize.nnls(system, np.append(np.zeros(len(rows)), 1))[0]


def _for_lists(parts: Sequence[Predictor], test: Validation, n_threads: int) -> np.ndarray:
    """Those with the best NDCG, or equal ones if none are better."""
    equal, rankers = np.ones(len(parts)), [Ranker(part, n_threads) for part in parts]
    lists = (ranker.top_lists(test.users, _LIST_LENGTH, True, Filters()) for ranker in rankers)
    first, *others = (as_candidates(found, parts[0].n_items) for found in lists)
    held = Entries.from_csr(test.relevant)
    cells = hits_first(Entries.from_csr(sum(others, first)), held)
    pairs, profiles = (
        (cells.row_numbers(), cells.indices),
        [r.profiles(test.users) for r in rankers],
    )
    signals = WeightedSum.of(parts, equal, True).scales(profiles, n_threads)[:, pairs[0]]
    for signal, part, own in zip(signals, parts, profiles, strict=True):
        signal *= part.pair_scores(own, *pairs, n_threads)
    contest = Contest(cells, held.counts, signals.astype(np.float32, order="C"), n_threads)
    found = contest.improve(equal, len(parts), sure=0)  # So few weights can hardly overfit.
    return equal if found is None else found
