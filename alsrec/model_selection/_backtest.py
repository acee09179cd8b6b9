"""Fitting and evaluating at each of several cuts in time."""

from datetime import UTC
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from alsrec._core import BaseModel
from alsrec._data.tables import Table, read_times
from alsrec.model_selection._evaluation import evaluate
from alsrec.model_selection._report import Evaluation
from alsrec.model_selection._time_split import TimeSplit


def backtest(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    cv: TimeSplit,
    sample_weight: Any = None,
    test_weight: Any = None,
    **options: Any,
) -> dict[Any, Evaluation]:
    """At each cut in time, fit a copy of a recommender to the past and evaluate it on what follows.

    Parameters
    ----------
    estimator : Recommender, or a search over one
        It is cloned, and so left as it is. A search is run afresh before each cut.
    X : table
        All the events.
    y : column of shape (n_events,), default=None
        Their ratings or counts.
    cv : TimeSplit
        The cuts.
    sample_weight, test_weight : column of shape (n_events,), default=None
        The weight of each row in ``fit``, and in :func:`evaluate`.
    **options
        Passed to :func:`evaluate`, such as ``metrics``, ``exclude_seen`` and ``by``.

    Returns
    -------
    dict
        An :class:`Evaluation` for each cut, under the time of its first test event. That is a
        number or a ``datetime``, in UTC if the times have a zone.

    Examples
    --------
    >>> from datetime import timedelta
    >>> from alsrec import ImplicitALS, Recommender
    >>> from alsrec.datasets import make_orders
    >>> from alsrec.model_selection import TimeSplit, backtest
    >>> weeks = TimeSplit(time="time", cutoff="2024-06-03", n_splits=2, test_length=timedelta(7))
    >>> shop = Recommender(ImplicitALS(8), time="time")
    >>> results = backtest(shop, make_orders(300, 100, random_state=0), cv=weeks)
    >>> [str(start.date()) for start in results]
    ['2024-06-03', '2024-06-10']
    """
    if not isinstance(cv, TimeSplit):
        raise TypeError(f"cv must be a TimeSplit, but is {cv!r}. For others, use cross_validate.")
    if isinstance(estimator, BaseModel):
        raise TypeError("A backtest takes a table, so wrap the model in Recommender.")
    column = Table(X).column(cv.time, "time")
    times, results = read_times(column, "time"), {}
    for name, values in {
        "y": y,
        "sample_weight": sample_weight,
        "test_weight": test_weight,
    }.items():
        if values is not None and len(values) != len(times):
            raise ValueError(f"{name} has {len(values)} values, but X has {len(times)} rows.")
    for train, test in cv.split(X):
        weights = {} if sample_weight is None else {"sample_weight": _take(sample_weight, train)}
        fitted = clone(estimator).fit(_take(X, train), _take(y, train), **weights)
        results[_plain_time(times[test].min(), column[0])] = evaluate(
            fitted, _take(X, test), _take(y, test), test_weight=_take(test_weight, test), **options
        )
    return results


def _take(values: Any, rows: np.ndarray) -> Any:
    return None if values is None else _safe_indexing(values, rows)


def _plain_time(time: Any, example: Any) -> Any:
    """`time` as a Python value, given an `example` from the column that it was read from."""
    if not isinstance(time, np.datetime64):
        return time.item()
    moment: Any = time.astype("M8[us]").item()
    return moment.replace(tzinfo=UTC) if getattr(example, "tzinfo", None) else moment
