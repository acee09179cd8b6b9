from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from alsrec import recency_weights

DAYS = [datetime(2024, 3, 15), datetime(2024, 3, 1), datetime(2024, 3, 8)]


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
@pytest.mark.parametrize("week", [timedelta(7), pd.Timedelta("7D"), np.timedelta64(1, "W")])
def test_weights_halve_with_each_half_life(container, week):
    assert recency_weights(container(DAYS), week).tolist() == [1, 0.25, 0.5]
    assert recency_weights(container(DAYS), week, now=DAYS[2]).tolist() == [2, 0.5, 1]


def test_unsigned_times_after_now_do_not_wrap_around():
    assert recency_weights(np.array([10, 30], np.uint32), 10, now=20).tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("times", "half_life", "now", "message"),
    [
        (DAYS, 7, None, "must be a datetime.timedelta"),
        ([1, 2], timedelta(7), None, "number in the same unit"),
        ([1, 2], 0, None, "positive"),
        (DAYS, timedelta(7), 5, "same kind"),
        ([1.7e12], 86400, 1.7e9, "share a unit"),
    ],
)
def test_mismatched_units_are_refused(times, half_life, now, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recency_weights(times, half_life, now=now)
