from datetime import UTC, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV, cross_validate

from alsrec import ImplicitALS, Popular, Recommender
from alsrec.datasets import make_orders
from alsrec.model_selection import TimeSplit, UserKFold, backtest, evaluate

DAYS = np.random.default_rng(0).permutation(np.arange(300) % 30)
each_kind = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])


def assert_windows(splits, windows):
    for (train, test), (start, stop) in zip(splits, windows, strict=True):
        np.testing.assert_array_equal(train, np.flatnonzero(start > DAYS))
        np.testing.assert_array_equal(test, np.flatnonzero(np.isin(DAYS, range(start, stop))))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
@pytest.mark.parametrize(
    ("options", "windows"),
    [
        ({"n_splits": 3}, [(24, 26), (26, 28), (28, 30)]),
        ({"test_length": 7}, [(23, 30)]),
        ({"n_splits": 2, "test_length": 7}, [(16, 23), (23, 30)]),
        ({"cutoff": 10, "test_length": 3}, [(10, 13)]),
        ({"cutoff": 10, "n_splits": 2, "test_length": 3}, [(10, 13), (13, 16)]),
        ({"cutoff": [5, 20]}, [(5, 20), (20, 30)]),
        ({"cutoff": np.array([5, 8, 20]), "test_length": 5}, [(5, 10), (8, 13), (20, 25)]),
    ],
)
def test_each_split_trains_on_the_past_and_tests_on_its_window(options, windows, dtype):
    splitter = TimeSplit(time="time", **options)
    assert splitter.get_n_splits() == len(windows)
    assert_windows(splitter.split(pd.DataFrame({"time": DAYS.astype(dtype)})), windows)


@each_kind
@pytest.mark.parametrize("week", [timedelta(7), np.timedelta64(1, "W"), pd.Timedelta("7D")])
def test_dates_take_any_timedelta(convert, week):
    table = convert(pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D")}))
    for cutoff in (None, "2024-01-17", pd.date_range("2024-01-17", periods=2, freq="7D")):
        splitter = TimeSplit(time="time", cutoff=cutoff, n_splits=2, test_length=week)
        assert_windows(splitter.split(table), [(16, 23), (23, 30)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_splits": 0}, "n_splits must"),
        ({"n_splits": 20}, "too few distinct times"),
        ({"cutoff": []}, "empty list"),
        ({"cutoff": [9, 5]}, "earliest first"),
        ({"cutoff": [5, 9], "n_splits": 3}, "Leave n_splits out"),
        ({"cutoff": 5, "n_splits": 3}, "needs a test_length"),
        ({"cutoff": [5, 99]}, "no rows on one side of the cut at 99"),
        ({"cutoff": [5.2, 5.4]}, "No rows lie between"),
        ({"cutoff": 5.2, "test_length": 0.1}, "No rows lie within"),
        ({"n_splits": 5, "test_length": 7}, "n_splits=5 with test_length=7 leaves no rows"),
        ({"test_length": "7D"}, "must be a timedelta"),
        ({"test_length": timedelta(0)}, "positive"),
        ({"test_length": timedelta(7)}, "a number in their unit"),
    ],
)
def test_impossible_cuts_are_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        next(TimeSplit(time="time", **options).split(pd.DataFrame({"time": DAYS})))


@each_kind
def test_a_backtest_and_a_search_match_fits_by_hand(convert):
    orders = make_orders(100, 60, random_state=0)
    orders["time"] = orders.time.dt.tz_localize("Asia/Tokyo")
    cuts = pd.date_range("2024-05-01", periods=2, freq="14D", tz=UTC)
    cv = TimeSplit(time="time", cutoff=cuts, test_length=timedelta(14))
    shop, weights = Recommender(Popular(), time="time"), 1.0 + orders.user % 3
    results = backtest(shop, convert(orders), cv=cv, sample_weight=weights, test_weight=weights)
    assert not hasattr(shop, "fitted_")
    plain = []
    for cut, (start, result) in zip(cuts, results.items(), strict=True):
        train = orders[orders.time < cut]
        test = orders[orders.time.between(cut, cut + timedelta(14), "left")]
        assert start == test.time.min()
        shop.fit(train, sample_weight=weights[train.index])
        assert result.scores == evaluate(shop, test, test_weight=weights[test.index]).scores
        plain.append(shop.fit(train).score(test))
    assert cross_validate(shop, orders, cv=cv)["test_score"] == pytest.approx(plain)
    search = GridSearchCV(shop, {"half_life": ["auto"]}, cv=cv).fit(orders)
    assert search.best_score_ == pytest.approx(np.mean(plain))


def test_misuse_of_backtest_is_explained():
    orders, cv = make_orders(20, 20, random_state=0), TimeSplit(time="time")
    with pytest.raises(TypeError, match="must be a TimeSplit"):
        backtest(Recommender(Popular()), orders, cv=UserKFold())
    with pytest.raises(TypeError, match="wrap the model"):
        backtest(ImplicitALS(), orders, cv=cv)
    with pytest.raises(ValueError, match="y has 2 values"):
        backtest(Recommender(Popular()), orders, [1, 2], cv=cv)
