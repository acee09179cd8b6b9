"""A number, or some labels, for each item: the boosts and groups that a user gave."""

import copy
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import narwhals as nw
import numpy as np
from scipy import sparse

from alsrec._data.filters import pair_lists, read_indices
from alsrec._data.ids import IdIndex, read_ids
from alsrec._data.labels import check_labels, labels_of
from alsrec._data.sparse_input import check_structure
from alsrec._data.tables import Table, as_column, is_missing, is_table, read_numbers, to_array
from alsrec._kernels.ranking import Boost, Groups

T = TypeVar("T")
_LARGEST_BOOST = 1e30  # Sums of these stay finite in float32.
_SEVERAL = (list, tuple, Set, np.ndarray)


class ReadOnce:
    """A long ``boost``, ``groups`` or list of items that many requests share.

    Each call otherwise looks up every id in its arguments, which can take longer than the search.
    This holds a copy of `values`, and reads it again only when the model's items have changed.

    Parameters
    ----------
    values : object
        Whatever ``boost``, ``groups``, ``reserved``, ``allowed`` or ``banned`` takes.

    Examples
    --------
    >>> from alsrec import Popular, ReadOnce, Recommender
    >>> shop = Recommender(Popular()).fit([("ann", "tea"), ("bob", "tea"), ("bob", "jam")])
    >>> promotion = ReadOnce({"jam": 5})
    >>> shop.recommend("cy", boost=promotion)["item"].tolist()
    ['jam', 'tea']
    """

    def __init__(self, values: Any) -> None:
        self._values = copy.deepcopy(values)
        self._read: dict[str, tuple[ItemReader, Any]] = {}

    def __repr__(self) -> str:
        return f"ReadOnce(<{type(self._values).__name__}>)"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._values,)

    def _get(self, reader: "ItemReader", read: Callable[[Any, str], T], name: str) -> T:
        earlier, result = self._read.get(name, (None, None))
        if not earlier or earlier.naming is not reader.naming or earlier.n_items != reader.n_items:
            result = read(self._values, name)
            self._read[name] = reader, result
        return result  # type: ignore[return-value]


class Pairs(NamedTuple):
    """Items, with -1 for an unknown one, and a column with the value of each."""

    items: np.ndarray
    values: Any


@dataclass(frozen=True, eq=False)
class ItemReader:
    """Reads what a model's user says of items, which go by their column indices."""

    n_items: int
    #: What X's columns were called in the fit.
    labels: np.ndarray | None = None

    @property
    def naming(self) -> object:
        """What gives the items their names. While it is the same object, items are only added."""
        return self.labels

    def read(self, read: Callable[[Any, str], T], values: Any, name: str) -> T | None:
        """Apply one of the methods below to an argument."""
        if isinstance(values, ReadOnce):
            return values._get(self, read, name)  # noqa: SLF001
        return None if values is None else read(values, name)

    def items(self, values: Any, name: str) -> np.ndarray:
        """Some of the items, ascending."""
        return read_indices(values, name, self.n_items)

    def boost(self, values: Any, name: str) -> Boost:
        items, column = self._pairs(values, name)
        amounts = read_numbers(column, name).astype(np.float64, copy=False)
        if (largest := np.abs(amounts).max(initial=0)) > _LARGEST_BOOST:
            raise ValueError(f"{name} holds {largest:g}, but the limit is {_LARGEST_BOOST:g}.")
        known = items >= 0
        if len(items) and (counts := np.bincount(items + 1)[1:]).max(initial=0) > 1:
            rows = np.flatnonzero(items == counts.argmax())
            raise ValueError(
                f"{name} has one item at rows {rows[0]} and {rows[1]}. Give each item one number."
            )
        return Boost(items[known], amounts[known])

    def groups(self, values: Any, name: str) -> Groups:
        items, groups = self._memberships(values, name)
        return Groups.of(pair_lists(items, groups, (self.n_items, groups.max(initial=0) + 1)))

    def _memberships(self, values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        if getattr(values, "ndim", 1) != 2 and not hasattr(values, "columns"):
            return _numbered(self._pairs(values, name), name, nothing=-1)
        self._check_rows(values, values.shape[0], name)
        if sparse.issparse(values):
            check_structure(values, name)
        elif not np.isin(values := np.asarray(values), (0, 1)).all():
            raise ValueError(
                f"{name} is a matrix, so it must hold 1 where an item is in a group and 0 "
                "elsewhere. For labels, pass one column, or a list for each item."
            )
        items, groups = values.nonzero()
        return items, groups

    def _pairs(self, values: Any, name: str) -> Pairs:
        if isinstance(values, Mapping):
            items = read_indices(list(values), name, self.n_items, as_set=False)
            return Pairs(items, _objects(values.values()))
        column = _objects(values) if isinstance(values, list | tuple) else as_column(values, name)
        is_series = nw.dependencies.is_pandas_series(values)
        self._check_rows(values.to_frame() if is_series else values, len(column), name)
        return Pairs(np.arange(self.n_items), column)

    def _check_rows(self, values: Any, n_rows: int, name: str) -> None:
        if n_rows != self.n_items:
            raise ValueError(
                f"{name} has {n_rows} rows, but needs one for each of the {self.n_items} items. "
                "For some of them, pass a dict from their indices."
            )
        if not _is_row_numbers(getattr(values, "index", None)):
            self.check_labels(labels_of(values, "index"), f"The items of {name} and of X differ")

    def check_labels(self, found: np.ndarray | None, what: str) -> None:
        if found is not None and (labels := self.labels) is not None:
            check_labels(found, labels.astype(str) if labels.dtype == object else labels, what)


@dataclass(frozen=True, eq=False, kw_only=True)
class IdReader(ItemReader):
    """Reads the same by raw ids, and passes over those that are unknown."""

    index: IdIndex
    #: What the column of these ids may be called, in a table.
    names: tuple[str, ...]

    @property
    def naming(self) -> object:
        return self.index

    def items(self, values: Any, name: str) -> np.ndarray:
        positions = self.index.locate_distinct(read_ids(values, name))
        return np.sort(positions[positions >= 0])

    def _memberships(self, values: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        return _numbered(self._pairs(values, name), name)

    def _pairs(self, values: Any, name: str) -> Pairs:
        if isinstance(values, Mapping):
            return Pairs(self._locate(_objects(values), name), _objects(values.values()))
        if nw.dependencies.is_pandas_series(values):
            items = self._locate(values.index.to_numpy(), f"the index of {name}")
            if _is_row_numbers(values.index) and (items >= 0).sum() < min(len(items), self.n_items):
                raise ValueError(
                    f"{name} is a Series whose index is row numbers, but it must be item ids. "
                    "Use set_index, or pass both columns."
                )
            return Pairs(items, as_column(values, name))
        rows = _as_pairs(values) if isinstance(values, list | tuple) else values
        if not is_table(rows) or (table := Table(rows, name)).n_columns != 2:
            raise ValueError(
                f"{name} must give a value for each of some item ids: as a dict, a pandas Series "
                "indexed by id, or a table of two columns."
            )
        labels = table.labels or [None, None]
        at = int(labels[1] in self.names and labels[0] not in self.names)
        ids = to_array(table.column_at(at), table.describe(at))
        return Pairs(self._locate(ids, table.describe(at)), table.column_at(1 - at))

    def _locate(self, ids: np.ndarray, name: str) -> np.ndarray:
        """Plain ids that are known need none of the checks, which take most of the time."""
        is_plain = ids.dtype == np.int64 or set(map(type, ids)) in ({int}, {str})
        positions = self.index.find_exactly(ids, name) if is_plain else np.full(len(ids), -1)
        if (rest := positions < 0).any():
            positions[rest] = self.index.locate(read_ids(ids[rest], name))
        return positions


def _objects(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _as_pairs(rows: Any) -> np.ndarray | None:
    """A list of pairs as two columns, though the second of a pair may itself be a list."""
    if not all(isinstance(row, list | tuple) and len(row) == 2 for row in rows):
        return None
    return _objects([*chain.from_iterable(rows)]).reshape(-1, 2)


def _is_row_numbers(index: Any) -> bool:
    return hasattr(index, "step") and index.name is None


def _numbered(pairs: Pairs, name: str, nothing: Any = "") -> tuple[np.ndarray, np.ndarray]:
    """An item and a group's number for each label. A blank or missing one has the number -1."""
    items, column = pairs
    labels = column.to_list() if isinstance(column, nw.Series) else column.tolist()
    if any(issubclass(kind, _SEVERAL) for kind in set(map(type, labels))):
        lists = [label if isinstance(label, _SEVERAL) else [label] for label in labels]
        items, labels = items.repeat([*map(len, lists)]), [*chain.from_iterable(lists)]
    try:
        distinct = dict.fromkeys(labels)
    except TypeError as error:
        raise TypeError(f"{name} must hold labels or lists of labels ({error}).") from error
    numbers = {
        label: -1 if is_missing(label) or label in ("", nothing) else number
        for number, label in enumerate(distinct)
    }
    return items, np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))
