"""Columns of categories, and the code of each value. A code of -1 means no context."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from alsrec._core import Journal
from alsrec._data.factorize import factorize
from alsrec._data.ids import IdIndex, Ids, IdType, read_ids
from alsrec._data.tables import Column, Table, is_missing


class Values(NamedTuple):
    """A column as it was read: row i holds ``found.distinct[codes[i]]``, or nothing at -1."""

    codes: np.ndarray
    found: Ids

    @classmethod
    def read(cls, column: Column, name: str) -> Self:
        codes, present = np.full(len(column), -1, np.int32), np.ones(len(column), bool)
        if isinstance(column, nw.Series) and column.null_count():
            present, column = ~column.is_null().to_numpy(), column.drop_nulls()
        try:
            places, found = factorize(column, name) if len(column) else (codes[:0], codes[:0])
        except TypeError as error:
            raise _not_categories(name, str(error)) from error
        if found.dtype.kind in "mM":
            raise _not_categories(name, "it holds times")
        values = found.tolist()
        kept = [bool(v.strip()) if isinstance(v, str) else not is_missing(v) for v in values]
        values = [int(v) if isinstance(v, bool | np.bool_) else v for v in found[kept].tolist()]
        try:
            ids = read_ids(values, name)
        except TypeError as error:
            kinds = " and ".join(sorted({type(value).__name__ for value in values}))
            raise _not_categories(name, f"it holds {kinds}") from error
        numbers = np.full(len(found), -1)
        numbers[kept] = ids.codes
        codes[present] = numbers[places]
        ids = ids._replace(codes=ids.codes[:0])
        ids.refuse_lookalikes()
        return cls(codes, ids)

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(codes=self.codes[rows])


def _not_categories(name: str, found: str) -> TypeError:
    return TypeError(
        f"{name} cannot be used as context ({found}): its values must be all strings, or all "
        "numbers or booleans. Turn it into categories, such as a time into its hour."
    )


@dataclass(frozen=True)
class ContextColumn:
    #: Where the training table had it.
    position: int
    name: str | None
    index: IdIndex

    @property
    def key(self) -> str | int:
        return self.position if self.name is None else self.name

    def codes(self, values: Values) -> np.ndarray:
        return np.append(self.index.locate_distinct(values.found), -1)[values.codes]

    def add(self, values: Values, journal: Journal) -> None:
        """Give codes to the values that have none."""
        before = len(self.index)
        journal.on_failure(lambda: self.index.truncate(before))
        self.index.add(values.found)

    def select(self, kept: np.ndarray | slice = slice(None)) -> Self:
        """A copy, which knows only some of the values."""
        return replace(self, index=IdIndex(self.index.ids[kept].copy(), self.index.type))


def find_columns(table: Table, context: Any, taken: Collection[int]) -> list[ContextColumn]:
    """The columns that the parameter `context` names. They know no values yet."""
    keys = [context] if isinstance(context, str | Integral) else context
    is_list = isinstance(keys, list | tuple | np.ndarray)
    if not (is_list and all(isinstance(key, str | Integral) for key in keys)):
        raise TypeError(
            "context must be a list of names or positions of columns of X, such as "
            f"['hour', 'device'], but is {context!r:.80}."
        )
    columns: list[ContextColumn] = []
    for key in keys:
        position = table.position(key, "context")
        if position in taken:
            raise ValueError(
                f"context names {table.describe(position)}, which is also taken for the users, "
                "the items or the time. Name other columns."
            )
        if any(column.position == position for column in columns):
            raise ValueError(f"context names {table.describe(position)} twice. Name it once.")
        label = table.labels[position] if table.labels else None
        name = label if isinstance(label, str) else None
        columns.append(ContextColumn(position, name, IdIndex(np.empty(0, np.int64), IdType())))
    return columns


def read_table(columns: list[ContextColumn], table: Table, n_columns: int) -> list[Values]:
    """The context in a table. One without names must have the `n_columns` of that in the fit."""
    has_names = any(isinstance(label, str) for label in table.labels or ())
    found = []
    for column in columns:
        is_named = has_names and column.name is not None
        if not (column.name in (table.labels or ()) if is_named else table.n_columns == n_columns):
            raise ValueError(
                f"{table.name} lacks the context column {column.key!r}. Lay it out as in fit, "
                "with None where the value is not known."
            )
        position = table.position(column.key if is_named else column.position, "context")
        found.append(Values.read(table.column_at(position), table.describe(position)))
    return found


def read_request(
    columns: list[ContextColumn], context: Any, n_columns: int, n_asked: int
) -> list[Values]:
    """The argument `context` of a call: a dict, which gives one row, or a row for each user."""
    if isinstance(context, Mapping):
        return _read_mapping(columns, context)
    table = Table(context, "context")
    if table.n_rows != n_asked:
        raise ValueError(
            f"context has {table.n_rows} rows, but {n_asked} users were asked about. Give it a "
            "row for each, repeating users as needed, or pass a dict that holds for all."
        )
    if table.n_columns == len(columns):  # Without names, they are in the order of the parameter.
        columns = [replace(column, position=place) for place, column in enumerate(columns)]
        n_columns = len(columns)
    return read_table(columns, table, n_columns)


def _read_mapping(columns: list[ContextColumn], context: Mapping[Any, Any]) -> list[Values]:
    keys = [column.key for column in columns]
    for key, value in context.items():
        if key not in keys:
            raise ValueError(f"context has the key {key!r}, but the context columns are {keys}.")
        if not isinstance(value, str) and isinstance(value, Collection):
            raise TypeError(
                f"context[{key!r}] must be one value, but is a {type(value).__name__}. For a "
                "value for each user, pass a table."
            )
    return [Values.read(np.array([context.get(key)], object), f"context[{key!r}]") for key in keys]


def codes_of(columns: list[ContextColumn], values: list[Values]) -> np.ndarray:
    """A row for each event or query, and a column for each of `columns`."""
    codes = np.empty((len(values[0].codes), len(columns)), np.int32)
    for place, column in enumerate(columns):
        codes[:, place] = column.codes(values[place])
    return codes
