import datetime
import pickle
from decimal import Decimal
from uuid import UUID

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
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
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
        ([Decimal("1.5")], "holds Decimal objects"),
        (pa.chunked_array([[[1], [2]]]), "cannot be used as ids"),
        (pl.Series([{"a": 1}]), "cannot be used as ids"),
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


UUIDS = [UUID(int=9), UUID(int=2**127), UUID(int=9)]
DECIMALS = [Decimal(BIG + 1), Decimal("7.00"), Decimal(7)]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (UUIDS, [*map(str, UUIDS)]),
        (UUIDS[0], [str(UUIDS[0])]),
        (pd.Series([UUIDS[0], str(UUIDS[0])]), [str(UUIDS[0])] * 2),
        (DECIMALS, [BIG + 1, 7, 7]),
        (pl.Series(DECIMALS), [BIG + 1, 7, 7]),
        (pa.chunked_array([DECIMALS]), [BIG + 1, 7, 7]),
        (pl.Series([2**100 + 1, 2**100], dtype=pl.Int128), [2**100 + 1, 2**100]),
        (pa.table(pl.DataFrame({"u": pl.Series([*"bab"], dtype=pl.Categorical)})), [*"bab"]),
        (pa.chunked_array([pa.array([*ids]).dictionary_encode() for ids in ("b", "ab")]), [*"bab"]),
        (pa.chunked_array([], pa.dictionary(pa.int8(), pa.string())), []),
    ],
)
def test_ids_of_database_types_are_read_as_strings_or_integers(column, expected):
    ids = read_ids(column, "users")
    assert ids.distinct.tolist() == sorted(set(expected))
    assert ids.distinct[ids.codes].tolist() == expected


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="needs pyarrow 18")
def test_arrow_uuids_are_read_as_their_text():
    ids = read_ids(pa.chunked_array([pa.array([u.bytes for u in UUIDS], pa.uuid())]), "users")
    assert ids.distinct[ids.codes].tolist() == [*map(str, UUIDS)]


lookalikes = pytest.mark.parametrize(
    "odd", ["zoé ", "\tzoé", "zoé\xa0", "\ufeffzoé", "zoe\u0301"], ids=ascii
)


@lookalikes
def test_lookalikes_in_one_column_are_named_with_their_row(odd):
    ids = read_ids(["dropped", "zoé", odd, "bob"], "users")
    for column in (ids, ids.take(np.arange(1, 4))):
        with pytest.raises(ValueError, match=r"\(first at row 2\), which differs from its id"):
            column.refuse_lookalikes()
    with pytest.raises(ValueError, match="surrounding spaces or Unicode form"):
        IdIndex.in_order(["ann"], "ids").add(ids)


@lookalikes
def test_a_lookalike_of_a_known_id_is_neither_new_nor_unknown(odd):
    for known, asked in (("zoé", odd), (odd, "zoé")):
        index = IdIndex.in_order(["ann"], "ids")
        index.add(read_ids(known, "users"))
        for call in (index.locate, index.add):
            with pytest.raises(ValueError, match=r"row 1\), which differs from the known id"):
                call(read_ids(["ann", asked], "users"))
        index.truncate(1)
        assert index.add(read_ids(asked, "users")).tolist() == [1]


def test_lookalikes_that_a_model_already_holds_keep_working():
    index = IdIndex.in_order(["ann ", "ann"], "ids")
    assert index.add(read_ids(["ann", "ann ", "Ann", "a nn"], "users")).tolist() == [1, 0, 2, 3]


def test_ids_that_are_all_padded_alike_are_not_ambiguous():
    read_ids(["ann  ", "bob  ", "x²", "x2"], "users").refuse_lookalikes()
