"""Weights that favour recent events."""

from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from alsrec._data.tables import elapsed, in_seconds, read_times, refuse_stray_times

#: Even in float32, no event is too old to count.
_LEAST_WEIGHT = float(np.finfo(np.float32).tiny)


def recency_weights(times: Any, half_life: Any, *, now: Any = None) -> np.ndarray:
    """Turn timestamps into a ``sample_weight`` that halves with every ``half_life`` of age.

    Parameters
    ----------
    times : column of shape (n_events,)
        Dates and times, or numbers such as Unix seconds.
    half_life : timedelta or float
        A duration for dates and times. For numbers, a number in their unit.
    now : datetime or float, default=None
        The time whose weight is 1. By default, the latest of `times`. Later events weigh more
        than 1, so that giving each update the `now` of the fit keeps all weights on one scale.

    Returns
    -------
    ndarray of shape (n_events,)
        Positive weights, however old the event.

    Raises
    ------
    ValueError
        If a few times, such as a mistyped year, lie so far after the rest that they would take
        nearly all the weight. Where they are right, pass the latest of them as `now`.

    Examples
    --------
    >>> from datetime import date, timedelta
    >>> from alsrec import recency_weights
    >>> days = [date(2024, 3, 1), date(2024, 3, 8), date(2024, 3, 15)]
    >>> recency_weights(days, half_life=timedelta(days=7))
    array([0.25, 0.5 , 1.  ])
    """
    times = read_times(times, "times")
    if not len(times):
        return np.empty(0)
    reference = times.max(keepdims=True) if now is None else read_times([now], "now")
    are_dates = times.dtype.kind == "M"
    is_duration = isinstance(half_life, timedelta | np.timedelta64)
    if is_duration != are_dates or not (is_duration or isinstance(half_life, Real)):
        wanted = "a datetime.timedelta" if are_dates else "a number in the same unit"
        raise TypeError(
            f"times holds {times.dtype}, so half_life must be {wanted}. Got {half_life!r}."
        )
    if (reference.dtype.kind == "M") != are_dates:
        raise TypeError(f"now must be of the same kind as times, {times.dtype}. Got {now!r}.")

    span = in_seconds(half_life) if are_dates else half_life
    if not span > 0:
        raise ValueError(f"half_life must be positive. Got {half_life!r}.")
    ages = -elapsed(times, reference) / span  # In half-lives.
    if now is None or ages.min() < -5:
        advice = " If they are right, pass the latest as now."
        refuse_stray_times(times, "times", harmless=5 * span, advice=advice)
    if ages.min() < -100:
        raise ValueError(
            f"times go on for over 100 half-lives after now={now!r}, to {times.max()} at row "
            f"{times.argmax()}. Check that row, and that they share a unit."
        )
    if len(ages) >= 100 and ages.min() > max(100, 5 * np.ptp(ages)):  # Not just a few old events.
        raise ValueError(
            f"now={now!r} is over 100 half-lives after the last of times, {times.max()}, which "
            "leaves no weight to any event. Check its year, and that they share a unit."
        )
    return np.maximum(np.exp2(-ages), _LEAST_WEIGHT)
