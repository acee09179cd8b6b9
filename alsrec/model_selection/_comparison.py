"""A model and its baselines, measured on one test and on its parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from alsrec._core import Ranker, Validation
from alsrec._core.estimate import Estimate
from alsrec._core.measures import RANKING, RATING_ERRORS, Answers, label
from alsrec._recommender.timeline import Timeline
from alsrec._time.backtest import trends_of
from alsrec._time.trends import Trends
from alsrec.model_selection._baselines import POPULAR, list_baselines
from alsrec.model_selection._biases import Biases
from alsrec.model_selection._report import Evaluation

BIASES = "biases"
_HISTORY_LENGTHS = (0, 1, 5, 20, 100)  # The least of each group.

#: A name and a mask of the held events, for each group.
Groups = Iterator[tuple[str, np.ndarray]]


def _by_repeat(test: Validation) -> Groups:
    (rows, columns, *_), seen = test.held, test.users.seen
    is_repeat = columns < seen.n_columns
    is_repeat[is_repeat] = seen.find(rows[is_repeat], columns[is_repeat]) >= 0
    yield "new", ~is_repeat
    yield "repeat", is_repeat


def _by_history(test: Validation) -> Groups:
    lengths = test.users.seen.counts[test.held.rows]
    for least, end in pairwise(_HISTORY_LENGTHS):
        name = f"history {least}-{end - 1}" if least else "no history"
        yield name, (lengths >= least) & (lengths < end)
    yield f"history {_HISTORY_LENGTHS[-1]}+", lengths >= _HISTORY_LENGTHS[-1]


GROUPINGS: dict[str, Callable[[Validation], Groups]] = {
    "repeat": _by_repeat,
    "history": _by_history,
}


def compare(
    ranker: Ranker,
    test: Validation,
    names: Sequence[str],
    groupings: Sequence[str],
    timeline: Timeline | None,
    ask: Callable[..., Answers] = Answers,
) -> Evaluation:
    """The named measures of `ranker` and of each baseline that has them."""
    entrants = {"model": (ask(ranker, test), names)}
    half_lives: dict[str, Any] = {}
    if of_lists := [name for name in names if name not in RATING_ERRORS]:
        trends = _trends(timeline, test) if timeline else None
        # A boost is in the unit of the model's scores, which means nothing to a baseline.
        filters = test.filters._replace(rules=test.filters.rules._replace(boost=None))
        baselines = list_baselines(replace(test, filters=filters), trends, ranker.n_threads, ask)
        for name, (answers, half_life) in baselines.items():
            entrants[name] = answers, of_lists
            if timeline and half_life:
                is_finite = half_life < np.inf
                half_lives[name] = timeline.clock.duration(half_life) if is_finite else None
    if errors := [name for name in names if name in RATING_ERRORS]:
        biases = Ranker(Biases.of(test.everyone.history), ranker.n_threads)
        entrants[BIASES] = Answers(biases, test), errors

    def report(part: Validation | None) -> Evaluation:
        found = {name: answers.measure(own, part) for name, (answers, own) in entrants.items()}
        result = _summary(found, names, part or test)
        result.half_lives = half_lives
        return result

    result, weights = report(None), test.held.weights
    for grouping in groupings:
        for name, kept in GROUPINGS[grouping](test):
            if (kept if weights is None else weights[kept]).any():
                part = test.part(kept)
                if errors or part.relevant.nnz:
                    result.groups[name] = report(part)
    return result


def _trends(timeline: Timeline, test: Validation) -> Trends:
    """Plain decayed counts, which a model of counts has already."""
    if timeline.mix is not None:
        return timeline.mix.trends
    rated = test.everyone.seen  # Every rating counts, whatever its sign.
    return trends_of(test.everyone.events, replace(rated, values=np.ones_like(rated.values)))


def _summary(
    found: dict[str, dict[str, Estimate]], names: Sequence[str], test: Validation
) -> Evaluation:
    scores = {who: {key: e.value for key, e in own.items()} for who, own in found.items()}
    simplest = scores.get(POPULAR, {}) | scores.get(BIASES, {})
    model = scores["model"]
    result = Evaluation(model=model, baseline={key: simplest[key] for key in model})
    result.scores = scores
    result.standard_errors = {
        who: {key: e.standard_error for key, e in own.items()} for who, own in found.items()
    }
    if set(names).intersection(RANKING) and not set(names).intersection(RATING_ERRORS):
        result.n_users = test.n_owners(np.flatnonzero(np.diff(test.relevant.indptr)))
    else:
        result.n_users = test.n_owners(
            np.flatnonzero(np.bincount(test.held.rows, test.held.weights))
        )
    for name in names:
        if name in (*RANKING, "auc", *RATING_ERRORS):  # Of the others, more is not better or worse.
            key = label(name, test.n)
            rivals = {who: own[key] for who, own in scores.items() if who != "model" and key in own}
            best = BIASES if name in RATING_ERRORS else max(rivals, key=rivals.__getitem__)
            difference = found["model"][key] - found[best][key]
            result.best_baseline[key], result.difference[key] = best, difference.value
            result.difference_error[key] = difference.standard_error
    return result
