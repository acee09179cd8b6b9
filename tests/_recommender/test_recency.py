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


def year_of_days():
    return np.datetime64("2024-01-01") + np.arange(3650) % 365


@pytest.mark.parametrize("rows", [[3], [3, 900], range(3, 23)])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_mistyped_year_is_named_with_its_row(rows, as_numbers):
    days = year_of_days()
    days[rows] = "2204-03-01"
    with pytest.raises(ValueError, match=rf"{len(rows)} stray values \(first at row 3\)"):
        recency_weights(*(days.astype(int), 30) if as_numbers else (days, timedelta(30)))


def test_a_year_too_late_is_refused_only_where_it_takes_the_weight():
    days = year_of_days()
    days[3] = "2025-12-01"
    for now in (None, datetime(2025, 1, 1)):
        with pytest.raises(ValueError, match="row 3"):
            recency_weights(days, timedelta(14), now=now)
    assert recency_weights(days, timedelta(365)).min() > 0.25
    assert recency_weights(days, timedelta(14), now=days[3]).argmax() == 3


def test_a_mistyped_now_is_refused():
    with pytest.raises(ValueError, match="leaves no weight"):
        recency_weights(year_of_days(), timedelta(30), now=datetime(2204, 1, 1))


def test_a_time_far_in_the_past_keeps_a_weight_and_changes_no_other():
    days = year_of_days().astype("M8[ns]")
    expected = recency_weights(days, timedelta(30))
    days[0] = "1700-01-01"
    weights = recency_weights(days, timedelta(30))
    assert 0 < weights.astype(np.float32)[0] < 1e-30
    np.testing.assert_array_equal(weights[1:], expected[1:])


@pytest.mark.parametrize(
    "others", [1500 + np.arange(10), 9000 + np.arange(100), [-9000, -4000, -700]], ids=len
)
def test_a_shop_that_reopens_and_a_sparse_early_history_pass(others):
    days = np.r_[np.arange(3650) % 365, others]
    expected = 0.5 ** ((days.max() - days) / 100)
    np.testing.assert_allclose(recency_weights(days, 100), expected)
