"""Boosts and groups, in the forms in which users have them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from alsrec import Popular, ReadOnce, Recommender
from alsrec._data.item_values import IdReader

X = np.triu(np.ones((5, 5)))[:, ::-1]  # Item 0 has five users, and item 4 has one.
NOBODY, NAMES = np.zeros((1, 5)), list("abcde")
EVENTS = pd.DataFrame({"buyer": X.nonzero()[0], "sku": np.array(NAMES)[X.nonzero()[1]]})


@pytest.fixture
def shop():
    return Recommender(Popular(), user="buyer", item="sku").fit(EVENTS)


def listed(shop, **rules):
    return "".join(shop.recommend(99, **rules)["item"])


def forms(ids, values):
    columns = {"sku": ids, "value": values}
    return [
        dict(zip(ids, values, strict=True)),
        list(zip(ids, values, strict=True)),
        pd.Series(values, ids),
        pd.Series(values, pd.CategoricalIndex(ids)),
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(),
        pd.DataFrame(columns)[["value", "sku"]],
        pl.DataFrame(columns),
        pa.table(columns),
        ReadOnce(pd.DataFrame(columns)),
    ]


@pytest.mark.parametrize("boost", forms(["unknown", "e", "a"], [9.0, 2.5, -9.0]))
def test_boosts_by_id(shop, boost):
    assert shop.recommend(99, boost=boost)["score"].tolist() == [4, 3.5, 3, 2, -4]
    assert listed(shop, boost=boost) == "becda"


@pytest.mark.parametrize(
    "groups",
    [
        *forms(["a", "b", "c", "d", "unknown"], ["x", "x", None, None, "x"]),
        *forms(["a", "b", "c", "d"], [7, 7, None, None]),
        *forms(["a", "b", "c", "d"], [["x", "y"], ["z", "y"], ["z"], None]),
        pd.DataFrame({"sku": list("aabbcc"), "genre": list("xyzyzz")}),
        pd.Series(["x", "x", "", ""], list("abcd"), dtype="category"),
    ],
)
def test_groups_by_id(shop, groups):
    assert listed(shop, groups=groups, max_per_group=1) == "acde"


@pytest.mark.parametrize("nothing", [{}, [], pd.Series([], dtype=float), {"unknown": 1}])
def test_rules_for_no_known_item_change_nothing(shop, nothing):
    assert listed(shop, boost=nothing, groups=nothing, max_per_group=1) == "abcde"


def test_whole_float_ids_are_integers_but_row_numbers_are_not_ids():
    shop = Recommender(Popular()).fit([("u", 1), ("v", 1), ("v", 30)])
    assert shop.recommend("w", boost={30.0: 5})["item"].tolist() == [30, 1]
    with pytest.raises(ValueError, match="index is row numbers"):
        shop.recommend("w", boost=pd.Series([0, 5]))


ONE_HOT = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1], [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize(
    "groups",
    [
        ["x", "x", None, None, "y"],
        np.array([0, 0, -1, -1, 1]),
        np.array([0, 0, np.nan, np.nan, 1]),
        pl.Series(["x", "x", None, None, "y"]),
        [[0, 1], [1, 2], [2], [], []],
        {0: "x", 1: "x"},
        ONE_HOT,
        pd.DataFrame(ONE_HOT > 0),
        pl.DataFrame(ONE_HOT),
        sparse.csr_array(ONE_HOT),
    ],
)
def test_groups_by_column(groups):
    items, _ = Popular().fit(X).recommend(NOBODY, 5, groups=groups, max_per_group=1)
    assert items.tolist() == [[0, 2, 3, 4, -1]]


@pytest.mark.parametrize("boost", [[0, 0, 0, 0, 9], pd.Series([0, 0, 0, 0, 9]), {4: 9}])
def test_boosts_by_column(boost):
    assert Popular().fit(X).recommend(NOBODY, 2, boost=boost)[1].tolist() == [[10, 5]]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"boost": {"a": np.nan}}, "boost has 1 missing"),
        ({"boost": {"a": np.inf}}, "boost holds infinity"),
        ({"boost": {"a": 1e200}}, "the limit is"),
        ({"boost": {"a": "high"}}, "boost holds text"),
        ({"boost": {1: 1.0}}, "known ids are strings"),
        ({"boost": {"b": 1.0, 1: 1.0, "a ": 2.0}}, "mixes text"),
        ({"boost": {"a ": 1.0}}, "surrounding spaces"),
        ({"boost": [("a", 1), ("a", 2)]}, "one item at rows 0 and 1"),
        ({"boost": np.ones(5)}, "as a dict, a pandas Series"),
        ({"boost": ["a", "b"]}, "as a dict, a pandas Series"),
        ({"boost": 0.5}, "as a dict, a pandas Series"),
        ({"groups": {"a": {"x": 1}}, "max_per_group": 1}, "labels or lists of labels"),
        ({"groups": {"a": "x"}}, "go together"),
        ({"max_per_group": 2}, "go together"),
        ({"groups": {"a": "x"}, "max_per_group": 0}, "max_per_group must be an integer"),
        ({"reserved": ["a"]}, "go together"),
        ({"reserved": ["a"], "reserved_share": 20}, "reserved_share must be"),
        ({"diversity": 2}, "diversity must be"),
    ],
)
def test_bad_rules_are_named(shop, rules, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shop.recommend(99, **rules)


def test_bad_columns_are_named():
    model = Popular().fit(frame := pd.DataFrame(X, columns=NAMES))
    with pytest.raises(ValueError, match="has 2 rows, but needs one for each of the 5"):
        model.recommend(frame, boost=[1, 2])
    with pytest.raises(ValueError, match="items of boost and of X differ"):
        model.recommend(frame, boost=pd.Series(1.0, NAMES[::-1]))
    with pytest.raises(ValueError, match="must hold 1 where"):
        model.recommend(frame, groups=np.arange(5)[:, None], max_per_group=1)


def test_what_is_read_once_is_read_again_only_when_the_items_change(shop, monkeypatch):
    calls, read = [], IdReader.boost
    monkeypatch.setattr(IdReader, "boost", lambda *given: calls.append(1) or read(*given))
    boost = ReadOnce(values := {"e": 9, "f": 20})
    values.clear()
    assert [listed(shop, boost=boost) for _ in range(3)] == ["eabcd"] * 3
    assert len(calls) == 1
    assert listed(shop.partial_fit([(0, "f")]), boost=boost) == "feabcd"
    assert listed(shop.remove_items("a"), boost=boost) == "febcd"
    assert listed(shop, boost=pickle.loads(pickle.dumps(boost))) == "febcd"
