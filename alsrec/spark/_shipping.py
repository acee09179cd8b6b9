"""Send a fitted model to the executors, without the parts that their task has no use for."""

import copy
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from sklearn.utils.validation import check_is_fitted

from alsrec._core import Predictor, Profiles, Query
from alsrec._core.state import to_state
from alsrec._data.entries import ITEMS, SIDE_NAMES, Entries
from alsrec._data.ids import IdIndex, IdType
from alsrec._kernels.ranking import Catalogue
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.layout import Layout
from alsrec._recommender.recommender import Recommender
from alsrec.spark._cluster import context_of, task_threads
from alsrec.spark._memory import Traffic, check_fits


def fitted_of(recommender: Recommender) -> Fitted:
    if not isinstance(recommender, Recommender):
        raise TypeError(f"recommender must be a Recommender, not {type(recommender).__name__}.")
    check_is_fitted(recommender)
    if recommender.fitted_.context is not None:
        raise ValueError("context does not run on Spark. Score on one machine, or fit without it.")
    return recommender.fitted_


class Shipped:
    """A copy of a model, for tasks. Spark releases it once no DataFrame refers to it."""

    def __init__(self, fitted: Fitted, frame: DataFrame) -> None:
        """The caller holds the lock of the model that `fitted` was taken from."""
        if (context := context_of(frame)) is None:  # Spark Connect sends it inside the query.
            self._shared: Any = SimpleNamespace(value=copy.deepcopy(fitted))
        else:
            settings = dict(context.getConf().getAll())
            check_fits(settings, [Traffic(_size(fitted), 0)], "This Recommender")
            self._shared = context.broadcast(fitted)

    def in_task(self) -> Fitted:
        fitted = self._shared.value
        fitted.model.n_threads = task_threads()
        return fitted


def with_users(fitted: Fitted, with_history: bool) -> Fitted:
    """What it takes to score the users that the model knows."""
    predictor, timeline = fitted.model.predictor_.for_scoring(), None
    needs_history = fitted.ranker().predictor.needs_history
    if needs_history and fitted.timeline is not None:
        log = fitted.timeline.whole(fitted.shape)
        timeline = fitted.timeline.select(predictor, log, np.arange(fitted.shape[ITEMS]))
    history = fitted.history("score on Spark") if with_history or needs_history else None
    return replace(_around(predictor, fitted), ids=fitted.ids, by_user=history, timeline=timeline)


def for_fold_in(fitted: Fitted) -> Fitted:
    """What it takes to work out vectors from a table of "user", "item" and perhaps "time"."""
    (predictor, n_threads), timeline = fitted.model.ranker(), fitted.timeline
    one_user, items = np.array([0]), np.arange(fitted.shape[ITEMS])
    predictor = predictor.select(one_user, items, n_threads)  # Not every model can have none.
    if timeline is not None:
        timeline = timeline.select(predictor, Entries.empty((0, len(items)), np.dtype("f4")), items)
        timeline.clock = replace(timeline.clock, name="time")
    return replace(_around(predictor, fitted), timeline=timeline)


def for_vectors(fitted: Fitted, predictor: Predictor) -> Fitted:
    """What it takes to score as `predictor` does, for users whose vectors are given."""
    return _around(_GivenVectors(predictor.catalogue(), predictor.unknown_item()), fitted)


def _around(predictor: Predictor, fitted: Fitted) -> Fitted:
    """A model that knows the items of `fitted`, and no users."""
    ids = IdIndex(np.empty(0, np.int64), IdType()), fitted.ids[ITEMS]
    model, layout = copy.copy(fitted.model), Layout.expected("pyarrow", *SIDE_NAMES)
    return Fitted(model.set_predictor(predictor), fitted.feedback, ids, layout, None)


@dataclass(eq=False)
class _GivenVectors(Predictor):
    """Takes a query's `features` as its vectors, laid out as in `Recommender.user_vectors`."""

    items: Catalogue
    stand_in: Catalogue

    def catalogue(self) -> Catalogue:
        return self.items

    def unknown_item(self) -> Catalogue:
        return self.stand_in

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        vectors, width = np.asarray(query.features), self.items.factors.shape[1]
        return Profiles(vectors[:, :width].copy(), vectors[:, -1].copy())


def _size(fitted: Fitted) -> int:
    """The bytes of the larger arrays."""
    predictor = fitted.ranker().predictor
    size = max(_n_bytes(to_state(fitted.model.predictor_)), _n_bytes(predictor.catalogue()))
    if fitted.by_user is not None:
        size += _n_bytes(fitted.entries().arrays())
    if fitted.timeline is not None:
        size += _n_bytes([fitted.timeline.whole(fitted.shape).arrays(), predictor.catalogue()])
    return size


def _n_bytes(state: Any) -> int:
    if isinstance(state, dict | list | tuple):
        return sum(map(_n_bytes, state.values() if isinstance(state, dict) else state))
    return getattr(state, "nbytes", 0)
