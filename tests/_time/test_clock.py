"""The columns that are taken as times, and those that are refused."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from timed import DAYS, both_kinds, fit, fitted, scores, shop, table, trending, unfitted, update

from alsrec import ImplicitALS, Popular


def dates(days):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")


def zoned(days):
    return dates(days).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")


TIMES = {
    "positions": lambda days: days.astype("uint8"),
    "negative": lambda days: days / 1024 - 7,
    "nanoseconds": lambda days: 1_700_000_000 * 10**9 + days.astype(int) * 86_400 * 10**9,
    "naive": dates,
    "zoned": zoned,
    "days": lambda days: dates(days).dt.date,
}
TABLES = {
    "pandas": lambda frame: frame.set_axis(frame.index + 5),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "list": lambda frame: list(frame.itertuples(index=False, name=None)),
}


@pytest.mark.parametrize("library", TABLES)
@pytest.mark.parametrize("kind", TIMES)
def test_the_kind_unit_and_origin_of_times_do_not_matter(kind, library):
    def run(times, convert):
        old, new = shop()[:1000], table([1, 2, 3], [4, 5, 5], [DAYS + 1.0, DAYS + 2, 9])
        old, new = (convert(part.assign(day=times(part.day)).iloc[:, :3]) for part in (old, new))
        rec = unfitted(Popular, user=0, item=1, time=2).fit(old).partial_fit(new)
        return scores(rec, [-1, 1, 2, 30])

    assert_allclose(run(TIMES[kind], TABLES[library]), run(np.float64, pd.DataFrame), atol=1e-4)


@both_kinds
def test_the_order_of_the_rows_does_not_matter(model):
    events = shop()
    shuffled = events.sample(frac=1, random_state=0)
    assert_allclose(scores(fit(model, shuffled)), scores(fit(model, events)), atol=1e-5)


def test_an_update_may_come_in_another_zone():
    events, new = shop(), table([1, 2], [4, 5], [DAYS + 1, DAYS + 2])
    found = []
    for zone in ("Europe/Berlin", "Asia/Tokyo"):
        rec = fit(Popular, events.assign(day=zoned(events.day)))
        found.append(scores(update(rec, new.assign(day=zoned(new.day).dt.tz_convert(zone))), [-1]))
    assert_array_equal(*found)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, np.nan, 3], "missing"),
        ([1, None, 3], "missing"),
        (pd.array([1, None, 3], "Int64"), "missing"),
        (pd.to_datetime(["2024-01-01", None, "2024-01-03"]), "missing"),
        ([1, np.inf, 3], "infinit"),
        (["2024-01-01", "2024-01-02", "2024-01-03"], "text.*Parse"),
        (pd.Categorical(["May", "June", "July"]), "text.*Parse"),
        ([datetime(2024, 1, 1), datetime(2024, 1, 2, tzinfo=UTC), datetime(2024, 1, 3)], "zone"),
    ],
)
def test_missing_and_unparsed_times_are_refused(times, message):
    events = table([1, 2, 3], [4, 5, 6], 0).assign(day=times)
    for call in (unfitted().fit, fitted().partial_fit, fitted().recommend_from_history):
        with pytest.raises(ValueError, match=f"day.*{message}"):
            call(events)


@pytest.mark.parametrize(("first", "later"), [(dates, zoned), (zoned, dates), (dates, np.float64)])
def test_an_update_must_have_the_same_kind_of_times(first, later):
    events = shop()[:50]
    rec = fit(Popular, events.assign(day=first(events.day)))
    with pytest.raises(ValueError, match="but in fit it held"):
        update(rec, events.assign(day=later(events.day)))


def test_a_later_table_needs_times_that_are_not_its_ids():
    rec = unfitted(Popular).fit(shop()[["day", "user", "item"]])
    for pairs in (pd.DataFrame({"user": [1], "item": [2]}), [(1, 2)]):
        for call in (rec.partial_fit, rec.recommend_from_history):
            with pytest.raises(ValueError, match="time"):
                call(pairs)
    with pytest.raises(ValueError, match="also taken for the users"):
        unfitted(time="item").fit(shop())


def test_a_mistyped_year_is_refused_in_fit():
    events = shop()
    events.loc[17, "day"] += 3650
    with pytest.raises(ValueError, match=r"stray.*row 17"):
        fit(Popular, events.assign(day=dates(events.day)))


@pytest.mark.parametrize(("n_rows", "years"), [(1, 30), (2, 1), (3, 20), (50, 1)])
@pytest.mark.parametrize("options", [{}, {"half_life": 40}])
@pytest.mark.parametrize("first_day", [0, -20_000])
def test_a_mistyped_year_is_refused_in_an_update(years, n_rows, options, first_day):
    events = shop()
    events.loc[0, "day"] = first_day
    rec, new = fit(Popular, events, **options), table(np.arange(n_rows), 5, DAYS + 1.0)
    new.loc[0, "day"] += 365 * years
    with pytest.raises(ValueError, match="row 0"):
        update(rec, new)


def test_events_after_a_long_pause_are_taken():
    rec = update(fitted(), table(0, 5, 3 * DAYS))
    assert trending(update(rec, table(np.arange(50), 7, 100 * DAYS)), 1) == [7]


def test_a_placeholder_date_long_ago_changes_little():
    events = shop()
    expected = fit(ImplicitALS, events)
    events.loc[0, "day"] = -20_000
    rec = fit(ImplicitALS, events)
    assert trending(rec, 3) == trending(expected, 3)
    assert np.corrcoef(scores(rec).ravel(), scores(expected).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("half_life", [timedelta(9), pd.Timedelta("9D"), np.timedelta64(9, "D")])
def test_a_half_life_for_dates_is_a_duration(half_life):
    events = shop()[:300]
    rec = fit(ImplicitALS, events.assign(day=dates(events.day)), half_life=half_life)
    assert rec.half_life_ == timedelta(9)
    assert_allclose(scores(rec), scores(fit(ImplicitALS, events, half_life=9)), atol=1e-4)
    with pytest.raises(ValueError, match="half_life needs times"):
        fit(ImplicitALS, events, half_life=half_life, time=None)


@pytest.mark.parametrize("half_life", [0, -1, np.nan, "9D", timedelta(9), True, [9]])
def test_a_wrong_half_life_is_refused(half_life):
    with pytest.raises((TypeError, ValueError), match="half_life must be"):
        fit(Popular, shop()[:50], half_life=half_life)


def test_an_endless_half_life_fades_nothing():
    events = shop()[:300]
    expected = scores(fit(ImplicitALS, events, half_life=None))
    assert_allclose(scores(fit(ImplicitALS, events, half_life=np.inf)), expected, atol=1e-4)
