import datetime
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from alsrec._data.ids import read_id_column
from alsrec._data.tables import (
    KINDS,
    Table,
    make_table,
    read_numbers,
    read_times,
    refuse_stray_times,
)

COLUMNS = {"user": [2**62, 2**62 + 1], "rating": [0.5, 4.0]}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        pd.DataFrame(COLUMNS).to_records(index=False),
        list(zip(*COLUMNS.values(), strict=True)),
    ],
)
def test_a_float_column_does_not_round_the_ids_beside_it(table):
    table = Table(table)
    assert read_id_column(table, 0, "user").distinct.tolist() == COLUMNS["user"]
    assert read_numbers(table.column(-1, "y"), "y").tolist() == COLUMNS["rating"]


def test_a_wrong_column_name_lists_the_right_ones():
    with pytest.raises(ValueError, match=r"user='userId' is not .* \('user', 'rating'\)"):
        Table(pl.DataFrame(COLUMNS)).column("userId", "user")


def test_an_integer_label_away_from_its_position_is_ambiguous():
    with pytest.raises(ValueError, match="ambiguous"):
        Table(pd.DataFrame([[1, 2]], columns=[1, 0])).column(0, "user")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series(["4", "3,5"]), "text, such as '3,5' at row 1"),
        (pl.Series(["4", "3.5"]), "text, such as '4' at row 0"),
        (pd.Series([1, None], dtype="Int64"), r"1 missing .*row 1"),
        (pl.Series([1.0, float("nan")]), r"1 missing .*row 1"),
        ([1, None], r"1 missing .*row 1"),
        (np.ma.array([1, 2], mask=[0, 1]), r"1 missing .*row 1"),
        ([1, np.inf], "infinity"),
        ([1], "1 values, but the table has 2 rows"),
        ("rating", "one column of values, but is 'rating'"),
        (np.array([1, 2], dtype="timedelta64[s]"), "must hold numbers"),
    ],
)
def test_bad_numbers_are_explained(values, message):
    with pytest.raises(ValueError, match=message):
        read_numbers(values, "y", 2)


@pytest.mark.parametrize(
    "values", [[True, 2], pl.Series([Decimal(1), Decimal(2)]), pd.Series([1, 2], dtype="category")]
)
def test_numbers_of_any_type_are_read(values):
    assert read_numbers(values, "y").tolist() == [1, 2]


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_times_with_a_zone_are_read_in_utc(container):
    zone = datetime.timezone(datetime.timedelta(hours=2))
    times = read_times(container([datetime.datetime(2020, 1, 1, 5, tzinfo=zone)]), "time")
    assert times[0] == np.datetime64("2020-01-01T03:00")


def test_times_as_text_are_refused():
    with pytest.raises(ValueError, match="Parse it first"):
        read_times(pd.Series(["1/2/2020"]), "time")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [0, 2])
def test_an_answer_is_a_table_of_the_kind_asked_for(kind, n_rows):
    names = np.array(["a", "b"], dtype=object)[:n_rows]
    made = make_table(kind, {"item": names, "rank": np.arange(n_rows)}, categorical=["item"])
    table = Table(made)
    assert (table.kind, table.labels) == (kind, ["item", "rank"])
    assert list(table.column("item", "item")) == names.tolist()
    assert kind == "numpy" or table.column("item", "item").dtype == nw.Categorical


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_holds_ids_beyond_64_bits(kind):
    made = make_table(kind, {"item": np.array([1, 2**100 + 1], dtype=object)})
    assert read_id_column(Table(made), 0, "item").distinct.tolist() == [1, 2**100 + 1]


@pytest.mark.parametrize(
    "table",
    [pd.DataFrame([[1, 2, 3]], columns=[*"xux"]), pa.table([[1], [2], [3]], names=[*"xux"])],
)
def test_a_repeated_name_matters_only_where_it_is_used(table):
    table = Table(table)
    assert [read_numbers(table.column(key, "y"), "y")[0] for key in (0, "u", 2)] == [1, 2, 3]
    with pytest.raises(ValueError, match="user='x' is ambiguous: X has 2 columns"):
        table.column("x", "user")


@pytest.mark.parametrize(("stray", "early"), [("2204", False), ("1970", True), ("0204", True)])
def test_a_stray_time_is_found_at_the_end_that_is_asked_about(stray, early):
    times = np.datetime64("2024-01-01") + np.arange(100)
    times[7] = stray
    refuse_stray_times(times, "time", early=not early)
    with pytest.raises(ValueError, match=rf"first at row 7\): {stray}"):
        refuse_stray_times(times, "time", early=early)


def test_answers_do_not_share_their_column_labels():
    columns = {"item": np.arange(2), "score": np.ones(2)}
    make_table("pandas", columns).columns.name = "changed"
    pd.testing.assert_frame_equal(make_table("pandas", columns), pd.DataFrame(columns))
