"""Learn the effects of a Recommender's context, and their weights from a fit to fewer events."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from alsrec._context import of_counts, of_ratings
from alsrec._context.context import Context
from alsrec._context.effect import PARTS, Effect
from alsrec._context.layer import QueryInContext
from alsrec._context.log import ContextLog
from alsrec._core import Dataset, Predictor
from alsrec._data.entries import ITEMS, USERS
from alsrec._kernels.threads import serial_blas
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.history import History
from alsrec._recommender.timed_events import are_latest, log_of
from alsrec._recommender.timeline import Timeline

Train = Callable[..., tuple[Predictor, Timeline | None]]

_FEWEST_EVENTS = 200  # With fewer, no gain could be sure.
_MOST_RATINGS, _MOST_USERS = 200_000, 1000
#: The test has this many scores, within these bounds on its number of lists.
_MOST_SCORES, _N_LISTS = 500_000_000, (3000, 15_000)


def learned(fitted: Fitted, context: Context, train: Train) -> Context:
    """The context with new weights and effects, for a model that `train` has just fitted."""
    weights = np.zeros((len(context.columns), len(PARTS)))
    if len(context.log) >= _FEWEST_EVENTS:
        rest, held = context.log.split()
        if len(held) and (past := _fit_to(fitted, rest, train)):
            blanks = context.blank_effects(np.ones_like(weights))
            weights = _weigh(fitted, past, _effects(past, rest, blanks), rest, held)
    return with_effects(fitted, context, weights)


def with_effects(fitted: Fitted, context: Context, weights: np.ndarray) -> Context:
    """The context with the effects that its events show, at these weights."""
    return replace(context, effects=_effects(fitted, context.log, context.blank_effects(weights)))


def _fit_to(fitted: Fitted, log: ContextLog, train: Train) -> Fitted | None:
    """The same recommender, as it would be with only these events. None if they will not do."""
    feedback, timeline = fitted.feedback, fitted.timeline
    if timeline is not None:
        if feedback.is_predicted:
            log = log.take(are_latest(log.users, log.items, log.moments))
        timeline = timeline.with_log(log_of(log.cells, log.moments, fitted.shape, feedback))
    features = fitted.feature_matrix(USERS), fitted.feature_matrix(ITEMS)
    try:
        entries = feedback.merge(log.cells, fitted.shape)
        data = Dataset(entries, feedback, features)
        predictor, timeline = train(fitted.model, data, entries, timeline, None)
    except ValueError:  # As when all of these ratings are equal.
        return None
    model = copy.copy(fitted.model).set_predictor(predictor)
    return replace(fitted, model=model, by_user=History(entries), by_item=None, timeline=timeline)


@serial_blas
def _effects(fitted: Fitted, log: ContextLog, blanks: list[Effect]) -> list[Effect]:
    if not (len(log) and any(effect.weights.any() for effect in blanks)):
        return blanks
    factors = fitted.ranker().predictor.catalogue().factors
    if fitted.feedback.is_predicted:
        return of_ratings.fit_effects(log, blanks, factors, _residuals(fitted, log))
    return of_counts.fit_effects(log, blanks, factors)


@serial_blas
def _weigh(
    fitted: Fitted, past: Fitted, effects: list[Effect], rest: ContextLog, held: ContextLog
) -> np.ndarray:
    """The weights for `fitted`, given how the effects in the `past` foretell the `held` events."""
    ranker = past.ranker()
    if fitted.feedback.is_predicted:
        held = held.take(np.arange(min(len(held), _MOST_RATINGS)))
        factors = ranker.predictor.catalogue().factors
        return of_ratings.weigh(effects, held, factors, _residuals(past, held))
    # An item with no past is in the catalogue only because it has a future, so it is left out.
    has_past = np.bincount(rest.items, minlength=fitted.shape[ITEMS]) > 0
    n_lists = np.clip(_MOST_SCORES // len(has_past), *_N_LISTS)
    held = held.take(np.flatnonzero((held.values > 0) & has_past[held.items])[:n_lists])
    if not len(held):
        return np.zeros((len(effects), len(PARTS)))
    users, owners = np.unique(held.users.astype(np.intp), return_inverse=True)
    query = QueryInContext(past.query(users, "be tested"), owners, held.codes)
    sample = users[:: len(users) // _MOST_USERS + 1]
    unit, final_unit = (
        of_counts.spread(own.ranker(), own.query(sample, "be tested")) for own in (past, fitted)
    )
    allowed = np.flatnonzero(has_past)
    return final_unit * of_counts.weigh(ranker, effects, query, held.items, allowed, unit)


def _residuals(fitted: Fitted, log: ContextLog) -> np.ndarray:
    everyone = fitted.query(np.arange(fitted.shape[USERS]), "be tested")
    return log.values - fitted.ranker().pair_scores(everyone, log.users, log.items).astype(float)
