"""Whether the first two columns of a table can be taken for the ids when nobody has said so.

A model refuses them on evidence that they are wrong. A splitter, which cannot see the columns that
the model was given, also refuses them wherever others could be right.
"""

import re
from collections import Counter
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from alsrec._data.tables import Table, is_missing

# Names are matched in lower case, without spaces or punctuation.
_SUFFIX = "(id|idx|name|no|nr|number|code|key)?"
_USUAL_NAMES = {
    "user": f"(user|cust|customer|client|member|visitor|buyer|account|reviewer){_SUFFIX}|uid",
    "item": f"(item|prod|product|movie|film|song|track|artist|article|book|stock){_SUFFIX}"
    "|iid|sku|asin|isbn|title",
}
_ROW_NAMES = "|unnamed0|index|level0|indexlevel0|row(id|no|nr|num|number)?"
_ORDER_NAMES = f"(order|invoice|transaction|receipt|basket|purchase|event){_SUFFIX}|id"
_VALUE_NAMES = (
    "(rating|star|score|count|play|click|weight|hour)s?|value|quantity|qty|amount|(unit)?price"
    "|.*(timestamp|datetime)|(event|order|invoice)?(time|date)|ts|day|weekday|month|year"
)
_TRAIT_NAMES = "age|gender|country|city|region|state|(zip|post|postal)(code)?"

_ENOUGH_ROWS = 50  # The values of a shorter table prove nothing.
_BLOCKS, _BLOCK_ROWS = 40, 500


class _Column:
    """What the name of a column, and a sample of its values, say about it."""

    def __init__(self, table: Table, position: int) -> None:
        self.table, self.position = table, position
        label = table.labels[position] if table.labels else None
        self.key = label if isinstance(label, str) else position

    def is_named(self, *patterns: str) -> bool:
        if not isinstance(self.key, str):
            return False
        return bool(re.fullmatch("|".join(patterns), re.sub(r"[\W_]", "", self.key.lower())))

    @cached_property
    def sample(self) -> list[Any]:
        """Runs of rows from all over the table, which show repeats whether or not it is sorted."""
        column, n_rows = self.table.column_at(self.position), self.table.n_rows
        starts = range(0, n_rows, max(n_rows // _BLOCKS, _BLOCK_ROWS))
        blocks = (column[start : start + _BLOCK_ROWS] for start in starts)
        lists = (b.tolist() if isinstance(b, np.ndarray) else b.to_list() for b in blocks)
        return [
            value if isinstance(value, str | int | float | Number | None) else str(value)
            for values in lists
            for value in values
        ]

    @cached_property
    def values(self) -> list[Any]:
        return [value for value in self.sample if not is_missing(value)]

    @cached_property
    def n_distinct(self) -> int:
        return len(set(self.values))

    @cached_property
    def holds(self) -> str:
        """What the values look like: "ids", or something else."""
        if all(issubclass(kind, Number) for kind in set(map(type, self.values))):
            numbers = np.array(self.values, dtype=np.float64)
            if (numbers != numbers.round()).any() or (numbers <= 10).all():
                return "ratings or counts"
            low, middle, high, top = np.quantile(numbers, [0.01, 0.5, 0.99, 0.999], method="lower")
            if middle <= 3 or top > 2 * high:  # Mostly small, or with a long tail.
                return "ratings or counts"
            if any(6e8 * unit < low <= high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
                return "times"  # Unix times from 1989 to 2039.
        elif re.match(r"\d{4}-\d\d-\d\d\b|\d\d?[/.]\d\d?[/.]\d{4}\b", str(self.values[0])):
            return "times"
        if self.n_distinct == len(self.values):
            return "row numbers"
        return "labels" if self.n_distinct <= min(10, len(self.values) / 10) else "ids"

    def could_be_ids(self) -> bool:
        return not self.is_named(_ROW_NAMES, _VALUE_NAMES, _TRAIT_NAMES) and self.holds == "ids"

    def groups(self, other: "_Column") -> bool:
        """Whether each value has several of `other` to itself, as customers have orders."""
        if not other.n_distinct / 50 < self.n_distinct < 0.9 * other.n_distinct:
            return False
        if max(Counter(self.values).values()) > len(self.values) / 4:  # More like a country.
            return False
        return len(set(zip(other.sample, self.sample, strict=True))) == other.n_distinct


def id_positions(
    table: Table, user: Any, item: Any, *, for_splitter: bool = False
) -> tuple[int, int]:
    """Where the users and items are. None stands for the default, the first or second column."""
    first = table.position(0 if user is None else user, "user")
    second = table.position(1 if item is None else item, "item")
    columns = [_Column(table, position) for position in range(table.n_columns)]
    spare = [column for column in columns if column.position not in (first, second)]
    if user is None:
        _check_default("user", columns[first], columns[second], spare, for_splitter)
    if item is None:
        _check_default("item", columns[second], columns[first], spare, for_splitter)
    if first == second:
        raise ValueError(
            f"user and item are the same column, {table.describe(first)}. Pass both by name."
        )
    return first, second


def user_position(table: Table, user: Any, time: int) -> int:
    """Where the users are, for a splitter that reads only them and the times at `time`."""
    if user is not None:
        return table.position(user, "user")
    columns = [_Column(table, position) for position in range(table.n_columns)]
    spare = [column for column in columns[2:] if column.position != time]
    _check_default("user", columns[0], columns[min(1, table.n_columns - 1)], spare, True)
    return 0


def _check_default(
    role: str, column: _Column, partner: _Column, spare: list[_Column], for_splitter: bool
) -> None:
    """`partner` holds the other side's ids, and the `spare` columns are not used."""
    claimed = [other for other in (partner, *spare) if other.is_named(_USUAL_NAMES[role])]
    if column.is_named(_USUAL_NAMES[role]):
        reason = None
    elif claimed:
        reason = f"looks like the wrong one: pass {role}={claimed[0].key!r} if that is right"
    else:
        reason = _why_wrong(role, column, partner, spare)
    if for_splitter and not reason and (rival := _rival(role, column, spare)):
        reason = f"need not be the model's: column {rival.key!r} could hold ids too"
    if reason:
        advice = "Say which columns hold the ids, with user= and item="
        if for_splitter:
            advice += ": give the splitter each of these that it takes, as the model has it"
        elif not isinstance(column.key, str):
            advice += ", or give a table of just those two"
        raise ValueError(
            f"By default the {role} ids come from {column.table.describe(column.position)}, which "
            f"{reason}. {advice}."
        )


def _why_wrong(role: str, column: _Column, partner: _Column, spare: list[_Column]) -> str | None:
    if column.is_named(_ROW_NAMES, _VALUE_NAMES):
        return "looks like the wrong one, going by its name"
    if column.table.n_rows < _ENOUGH_ROWS or not (spare or column.is_named(_ORDER_NAMES)):
        return None
    if column.holds == "row numbers":
        return "has another value in each row, like a row number"
    for other in filter(_Column.could_be_ids, spare):
        if column.holds in ("times", "ratings or counts"):
            return f"looks like {column.holds}, while column {other.key!r} looks like ids"
        is_order = role == "user" and (other.groups(column) or partner.groups(column))
        if is_order or column.is_named(_ORDER_NAMES):
            return f"looks like order numbers, while column {other.key!r} looks like ids"
    return None


def _rival(role: str, column: _Column, spare: list[_Column]) -> _Column | None:
    """Another column that a model could take for these ids."""
    if not column.is_named(_USUAL_NAMES[role]):
        return next(filter(_Column.could_be_ids, spare), None)
    # Artists beside tracks would split differently. Titles beside film ids would not.
    namesakes = (other for other in spare if other.is_named(_USUAL_NAMES[role]))
    return next(
        (o for o in namesakes if abs(o.n_distinct - column.n_distinct) > column.n_distinct / 20),
        None,
    )
