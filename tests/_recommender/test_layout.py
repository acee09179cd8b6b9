import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from alsrec import ImplicitALS, Recommender
from alsrec._data.tables import Table
from alsrec._recommender.layout import Layout

RNG, ROWS = np.random.default_rng(0), np.arange(900)
ORDER = ROWS // 3
WHO, WHAT = RNG.integers(60, size=300)[ORDER], RNG.integers(40, size=900)
STARS, SECONDS = RNG.integers(1, 6, 900), 1_700_000_000 + 60 * ORDER


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"n": ROWS, "who": WHO, "what": WHAT}, "user ids .* 'n', .* row number"),
        ({"n": [f"r{n}" for n in ROWS], "who": WHO, "what": WHAT}, "'n', .* row number"),
        ({"order_id": ROWS, "what": WHAT}, "'order_id', .* row number"),
        ({"index": WHAT, "who": WHO}, "'index', .* by its name"),
        ({"n": ORDER, "who": WHO, "what": WHAT}, "'n', which looks like order numbers"),
        ({"n": ORDER, "what": WHAT, "who": WHO}, "'n', which looks like order numbers"),
        ({"n": ORDER, "what": WHAT, "Customer ID": WHO}, "pass user='Customer ID'"),
        ({"who": WHO, "at": SECONDS, "what": WHAT}, "item ids .* 'at', which looks like times"),
        ({"who": WHO, "y": STARS, "what": WHAT}, "'y', which looks like ratings"),
        ({"who": WHO, "rating": STARS}, "'rating', .* by its name"),
    ],
)
def test_default_columns_that_are_not_the_ids_are_named(container, columns, message):
    with pytest.raises(ValueError, match=message):
        Layout.of(Table(container(columns)), 0, 1)
    assert Layout.of(Table(container(columns)), *[*columns][:2]).positions == (0, 1)


def test_an_array_that_starts_with_row_numbers_needs_positions():
    table = Table(np.c_[ROWS, WHO, WHAT])
    with pytest.raises(ValueError, match=r"column 0, .* row number"):
        Layout.of(table, 0, 1)
    assert Layout.of(table, 1, 2).positions == (1, 2)


@pytest.mark.parametrize(
    "columns",
    [
        {"who": WHO, "what": WHAT, "y": STARS, "at": SECONDS, "brand": WHAT // 2, "n": ROWS},
        {"who": WHO, "what": WHAT, "order_id": ORDER, "city": WHO // 2, "tags": [[1]] * 900},
        {"order_id": ORDER, "what": WHAT, "quantity": STARS},  # Baskets as the users.
        {"user": ROWS, "item": STARS, "store": WHO},
        {"who": WHO, "plan": STARS},
    ],
)
def test_honest_default_columns_are_taken(columns):
    assert Layout.of(Table(pd.DataFrame(columns)), 0, 1).positions == (0, 1)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_long_table_of_short_histories_is_not_taken_for_row_numbers(is_sorted):
    users = np.arange(300_000) // 2
    users = users if is_sorted else np.random.default_rng(0).permutation(users)
    table = np.c_[users, np.arange(300_000) % 977, np.ones_like(users)]
    assert Layout.of(Table(table), 0, 1).positions == (0, 1)


@pytest.mark.parametrize("labels", [["u", "i", "x", "x"], ["id", "id", "x", "y"]])
def test_repeated_names_do_not_stop_a_fit(labels):
    table = pd.DataFrame(np.c_[WHO, WHAT, STARS, STARS], columns=labels)
    fitted = Recommender(ImplicitALS(2)).fit(table)
    assert (fitted.user_ids_.tolist(), len(fitted.predict(table))) == (sorted(set(WHO)), 900)


def test_ids_that_look_the_same_are_refused_in_fit_and_later():
    rows = [("ann", "tea"), ("bob", "jam"), ("ann ", "jam")]
    with pytest.raises(ValueError, match=r"'ann ' \(first at row 2\)"):
        Recommender(ImplicitALS(2)).fit(rows)
    fitted = Recommender(ImplicitALS(2)).fit(rows[:2])
    for call in (fitted.predict, fitted.partial_fit, fitted.recommend_from_history):
        with pytest.raises(ValueError, match=r"'ann ' \(first at row 2\)"):
            call(rows)
    with pytest.raises(ValueError, match="the known id 'ann'"):
        fitted.recommend("ann", exclude={"ann ": ["jam"]})
