import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from alsrec._data.ids import IdIndex, read_ids

BIG = 2**62
CONTAINERS = {
    "list": list,
    "array": np.array,
    "objects": lambda values: np.array(values, dtype=object),
    "pandas": pd.Series,
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas categorical": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": lambda values: pa.chunked_array([values[:1], values[1:]], pa.array(values).type),
    "arrow dictionary": lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
}
containers = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


@containers
@pytest.mark.parametrize(
    "values",
    [["b", "é", "B", "b"], [BIG + 1, -3, BIG, -3], [3, 1, 3, 1], [7.0, 2.0, 7.0], [0.5, 2.0, 0.5]],
)
def test_every_container_gives_the_same_sorted_ids(container, values):
    ids = read_ids(container(values), "users")
    assert ids.distinct.tolist() == sorted(set(values))
    assert ids.distinct[ids.codes].tolist() == values


@containers
@pytest.mark.parametrize("values", [["a", None, "b"], [1.0, None, 2.0], ["a", " ", "b"]])
def test_a_missing_id_is_named_with_its_row(container, values):
    with pytest.raises(ValueError, match=r"users has 1 missing .* \(first at row 1\)"):
        read_ids(container(values), "users")


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["z", "unused", "a"])])
def test_unused_categories_are_not_ids(dtype):
    ids = read_ids(pl.Series(["z", "a", "z"], dtype=dtype), "users")
    assert (ids.distinct.tolist(), ids.codes.tolist()) == (["a", "z"], [1, 0, 1])
    assert ids.type.categorical


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.Series([7, "7"]), "mixes text"),
        (np.array([float(BIG)]), "cannot tell such ids apart"),
        ([1, float(BIG)], "cannot tell such ids apart"),
        (np.array([2**24], dtype=np.float32), "cannot tell such ids apart"),
        (np.array([np.inf]), "cannot tell such ids apart"),
        ([datetime.date(2020, 1, 1)], "holds date objects"),
        (np.array([True, False]), "holds bool"),
    ],
)
def test_ambiguous_ids_are_refused(values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_ids(values, "users")


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float32", "float64"])
def test_ids_come_back_in_their_dtype(dtype):
    index = IdIndex.in_order(np.array([5, 3], dtype=dtype), "users")
    assert index.raw().dtype == dtype
    assert index.raw().tolist() == [5, 3]


@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_an_added_id_is_never_rounded_to_fit_the_dtype(dtype):
    index = IdIndex.in_order(np.array([5], dtype=dtype), "users")
    index.add(read_ids([BIG + 1, 2**64 - 1], "users"))
    assert index.raw().tolist() == [5, BIG + 1, 2**64 - 1]


def test_an_index_finds_adds_and_forgets():
    index = IdIndex.in_order([7, 3], "users")
    assert index.locate(read_ids(np.array([3.0, 4.0, 7.0]), "users")).tolist() == [1, -1, 0]
    assert index.add(read_ids([9, 3, 9, 4], "users")).tolist() == [3, 1, 3, 2]
    assert pickle.loads(pickle.dumps(index)).locate(read_ids(9, "user")).tolist() == [3]
    index.truncate(2)
    assert index.locate(read_ids([9, 3], "users")).tolist() == [-1, 1]


def test_text_asked_of_numbers_is_an_error_and_not_a_new_id():
    with pytest.raises(TypeError, match="holds strings, such as '7', but the known ids are num"):
        IdIndex.in_order([7], "ids").locate(read_ids("7", "user"))


def test_an_index_refuses_repeated_ids():
    with pytest.raises(ValueError, match="repeats the id 'a'"):
        IdIndex.in_order(["a", "b", "a"], "ids")
