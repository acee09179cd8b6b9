"""Which columns of a table hold the ids."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from alsrec._data.id_columns import id_positions
from alsrec._data.ids import Ids, id_column, read_id_column, read_ids
from alsrec._data.parameters import check_number
from alsrec._data.tables import Table, is_table


class Layout(NamedTuple):
    """Where the training table had its ids, and so where later tables have theirs."""

    kind: str
    n_columns: int
    positions: tuple[int, int]
    names: tuple[str, str] | None

    @classmethod
    def of(cls, table: Table, user: Any, item: Any) -> "Layout":
        # Recommender's defaults are 0 and 1, so those may not have been chosen.
        first, second = id_positions(
            table, None if user == 0 else user, None if item == 1 else item
        )
        labels = table.labels or []
        names = _names(labels[first], labels[second]) if labels else None
        if names and any(labels.count(name) > 1 for name in names):
            names = None
        return cls(table.kind, table.n_columns, (first, second), names)

    @classmethod
    def expected(cls, kind: str, user: Any, item: Any) -> "Layout":
        """The layout of a table that has just these two columns."""
        if names := _names(user, item):
            return cls(kind, 2, (0, 1), names)
        check_number("user, unless both user and item are names,", user, 0, whole=True)
        check_number("item, unless both user and item are names,", item, 0, whole=True)
        return cls(kind, max(user, item) + 1, (user, item), None)

    def read(self, table: Table) -> tuple[Ids, Ids]:
        """The user and the item of each row."""
        user, item = self.keys(table)
        return read_id_column(table, user, "user"), read_id_column(table, item, "item")

    def keys(self, table: Table) -> tuple[Any, Any]:
        """The names or positions of the id columns of `table`."""
        labels = set(table.labels or ())
        if not labels.issuperset(self.names or [None]) and {"user", "item"} <= labels:
            return "user", "item"  # As in the answers of `recommend`.
        if self.names and any(isinstance(label, str) for label in labels):
            return self.names
        if self.names and self.n_columns == table.n_columns == 2 and self.positions == (1, 0):
            raise ValueError(
                f"{table.name} has no column names, and the table in fit had its items first, so "
                f"the order of these pairs is unclear. Name the columns {self.names}."
            )
        if table.n_columns == self.n_columns:
            return self.positions
        if table.n_columns >= 2 and (
            self.positions == (0, 1) or (self.names and table.n_columns == 2)
        ):
            return 0, 1
        raise ValueError(
            f"{table.name} has {table.n_columns} features, but Recommender is expecting "
            f"{self.n_columns} features as input, with user and item ids in columns "
            f"{self.positions}."
        )

    def read_pairs(self, pairs: Any, name: str) -> tuple[Ids, Ids]:
        """Like `read`, for a table or for a mapping from each user to some items."""
        if not isinstance(pairs, Mapping):
            if not is_table(pairs):
                raise ValueError(
                    f"{name} must be a table of (user, item) pairs, or a dict of each user's "
                    "items. For one list that applies to every user, pass allowed or banned."
                )
            return self.read(Table(pairs, name))
        lists = [list(id_column(items, f"{name}[{user!r}]")) for user, items in pairs.items()]
        users = [user for user, items in zip(pairs, lists, strict=True) for _ in items]
        items = [item for items in lists for item in items]
        return read_ids(users, f"the keys of {name}"), read_ids(items, name)


def _names(user: Any, item: Any) -> tuple[str, str] | None:
    return (user, item) if isinstance(user, str) and isinstance(item, str) else None
