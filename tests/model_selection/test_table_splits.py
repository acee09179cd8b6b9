from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from alsrec.model_selection import LeaveLastOut, TimeSplit, UserKFold

each_kind = pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas], ids=["pd", "pl", "pa"]
)


@pytest.fixture
def events():
    """Repeated pairs, tied times, users with one item, and an index that is not the row number."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user": [f"u{n}" for n in rng.zipf(1.5, 400)],
            "item": rng.integers(30, size=400),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(40, size=400), "D"),
        },
        index=rng.permutation(400),
    )


@each_kind
def test_user_folds_are_even_keep_pairs_together_and_test_only_known_users(events, convert):
    fold = np.full(len(events), -1)
    for number, (train, test) in enumerate(UserKFold(3, random_state=0).split(convert(events))):
        assert sorted([*train, *test]) == list(range(len(events)))
        assert set(events.user.iloc[test]) <= set(events.user.iloc[train])
        assert (fold[test] == -1).all()
        fold[test] = number
    events["fold"] = fold
    assert (events.groupby(["user", "item"]).fold.nunique() == 1).all()
    np.testing.assert_array_equal(fold == -1, events.groupby("user").item.transform("nunique") == 1)
    sizes = events.query("fold >= 0").groupby(["user", "fold"]).item.nunique().unstack(fill_value=0)
    assert (sizes.max(axis=1) - sizes.min(axis=1)).max() == 1


def test_user_folds_depend_on_the_seed_and_not_on_row_order(events):
    def first_fold(table, seed):
        return set(table.index[next(UserKFold(random_state=seed).split(table))[1]])

    assert first_fold(events, 0) == first_fold(events.sort_index(), 0) != first_fold(events, 1)


@each_kind
def test_last_rows_match_pandas(events, convert):
    [(_, test)] = LeaveLastOut(2, time="time").split(convert(events))
    ordered = events.reset_index(drop=True).sort_values("time", kind="stable")
    expected = ordered.groupby("user").filter(lambda rows: len(rows) > 2).groupby("user").tail(2)
    assert test.tolist() == sorted(expected.index)


def test_time_split_never_cuts_through_a_moment(events):
    [(train, test)] = TimeSplit(time="time", test_size=0.25).split(events)
    assert events.time.iloc[train].max() < events.time.iloc[test].min()
    assert len(test) / len(events) == pytest.approx(0.25, abs=0.02)


@each_kind
@pytest.mark.parametrize(
    "cutoff",
    ["2024-02-01", date(2024, 2, 1), np.datetime64("2024-02"), pd.Timestamp(2024, 2, 1)],
)
def test_cutoff_is_the_first_moment_tested(events, convert, cutoff):
    [(_, test)] = TimeSplit(time="time", cutoff=cutoff).split(convert(events))
    np.testing.assert_array_equal(test, np.flatnonzero(events.time.dt.month == 2))


@each_kind
def test_time_zones_are_respected_and_never_guessed(events, convert):
    table = convert(events.assign(time=events.time.dt.tz_localize("Asia/Tokyo")))
    for cutoff in ("2024-02-01T00:00+09:00", datetime(2024, 1, 31, 15, tzinfo=UTC)):
        [(_, test)] = TimeSplit(time="time", cutoff=cutoff).split(table)
        np.testing.assert_array_equal(test, np.flatnonzero(events.time.dt.month == 2))
    with pytest.raises(ValueError, match="time zone"):
        next(TimeSplit(time="time", cutoff="2024-02-01").split(table))


@pytest.mark.parametrize(
    ("splitter", "message"),
    [
        (UserKFold(3), "only 2 entries"),
        (UserKFold(user="id"), "user='id' is not a column"),
        (LeaveLastOut(2, time="time"), "No user has more than n=2"),
        (LeaveLastOut(time="item"), "holds text"),
        (TimeSplit(time="time"), "nowhere to cut"),
        (TimeSplit(time="time", cutoff=8), "no rows on one side"),
        (TimeSplit(time="time", cutoff="2024-01-01"), "Both must be numbers"),
    ],
)
def test_impossible_splits_are_explained(splitter, message):
    table = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "time": 7})
    with pytest.raises((ValueError, TypeError), match=message):
        next(splitter.split(table))


@pytest.mark.parametrize("splitter", [UserKFold(), LeaveLastOut(time="InvoiceNo")])
def test_default_positions_that_the_names_contradict_are_refused(splitter):
    orders = pd.DataFrame({"InvoiceNo": [1, 2], "StockCode": ["a", "b"], "CustomerID": [7, 7]})
    with pytest.raises(ValueError, match="pass user='CustomerID'"):
        next(splitter.split(orders))


def test_folds_with_repeats_deal_each_users_rows(events):
    fold = np.full(len(events), -1)
    for number, (_, test) in enumerate(UserKFold(3, repeats=True, random_state=0).split(events)):
        fold[test] = number
    events["fold"] = fold
    np.testing.assert_array_equal(fold == -1, events.groupby("user").item.transform("size") == 1)
    sizes = events.query("fold >= 0").groupby(["user", "fold"]).size().unstack(fill_value=0)
    assert (sizes.max(axis=1) - sizes.min(axis=1)).max() == 1


def test_folds_with_repeats_hold_them_at_their_natural_rate():
    """Of a user's other three rows one is the same item, and two of the three are in training."""
    rows = np.c_[np.arange(4000) // 4, np.arange(4000) % 2]
    train, test = next(UserKFold(2, repeats=True, random_state=0).split(rows))
    assert np.isin(rows[test] @ [2, 1], rows[train] @ [2, 1]).mean() == pytest.approx(2 / 3, 0.07)


@each_kind
def test_a_splitter_refuses_to_guess_among_columns_that_could_be_ids(events, convert):
    rows = np.arange(len(events))
    table = pd.DataFrame({"a": rows % 15, "b": rows % 97, "u": events.user, "i": events.item})
    table = convert(table.assign(time=events.time).reset_index(drop=True))
    for splitter in (UserKFold(), UserKFold(user="u"), LeaveLastOut(time="time")):
        with pytest.raises(ValueError, match=r"could hold ids too.*user= and item="):
            next(splitter.split(table))
    by_position, by_name = (UserKFold(user=u, item=i, random_state=0) for u, i in ((0, 1), "ab"))
    np.testing.assert_equal(next(by_position.split(table)), next(by_name.split(table)))


def test_ratings_counts_times_and_labels_leave_no_doubt(events):
    rng, n = np.random.default_rng(0), len(events)
    others = [
        rng.integers(1, 11, n) / 2,
        rng.zipf(2, n),
        np.r_[rng.geometric(0.05, n - 2), 900, 5000],
        rng.integers(1.6e9, 1.6e9 + 99, n),
        events.time,
        events.time.astype(str),
        rng.choice(["view", "buy"], n),
        np.arange(n),
    ]
    expected = next(UserKFold(random_state=0).split(events))
    table = list(zip(events.user, events.item, *others, strict=True))
    np.testing.assert_equal(next(UserKFold(random_state=0).split(table)), expected)


def test_usual_names_leave_doubt_only_beside_another_usual_name(events):
    next(UserKFold().split(events.assign(store=np.arange(400) % 50, title=events.item.astype(str))))
    with pytest.raises(ValueError, match="'artist' could hold ids too"):
        next(UserKFold().split(events.assign(artist=events.item // 2)))


def test_a_stray_time_is_refused_only_if_it_is_all_that_is_tested(events):
    events.iloc[5, 2] = pd.Timestamp("2204-01-01")
    assert 5 in next(TimeSplit(time="time").split(events))[1]
    with pytest.raises(ValueError, match=r"stray values \(first at row 5"):
        next(TimeSplit(time="time", cutoff="2024-06-01").split(events))
