"""Tables of events, and the matrices that they add up to.

Repeated pairs merge by addition, at once or over many updates, so a matrix holds sums. For counts
that is the sum of weight x count. For ratings, whose weighted mean is wanted, each sum is complex:
weight x rating is its real part and weight its imaginary part. A rating of 0 is then no zero cell.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from alsrec._data.entries import Entries
from alsrec._data.ids import Ids, id_column, read_id_column, read_ids
from alsrec._data.parameters import check_number
from alsrec._data.tables import Table, is_table, read_numbers
from alsrec._models.base import FactorModel

#: A smaller weight is raised to this, so that float32 does not round its event away.
_LEAST_WEIGHT = 1e-20


class Layout(NamedTuple):
    """Where the training table had its ids, and so where later tables have theirs."""

    kind: str
    n_columns: int
    positions: tuple[int, int]
    names: tuple[str, str] | None

    @classmethod
    def of(cls, table: Table, user: Any, item: Any) -> "Layout":
        first, second = table.id_position(user, "user"), table.id_position(item, "item")
        if first == second:
            raise ValueError(f"user={user!r} and item={item!r} are the same column of X.")
        labels = (table.labels[first], table.labels[second]) if table.labels else (0, 1)
        return cls(table.kind, table.n_columns, (first, second), _names(*labels))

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
        user, item = self._keys(table)
        return read_id_column(table, user, "user"), read_id_column(table, item, "item")

    def _keys(self, table: Table) -> tuple[Any, Any]:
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


class Events(NamedTuple):
    """The rows of a table that count, each with what it adds to its pair's sum."""

    users: Ids
    items: Ids
    amounts: np.ndarray


def read_events(
    users: Ids, items: Ids, y: Any, sample_weight: Any, model: FactorModel, dtype: np.dtype
) -> Events:
    """Check the values and weights for `model`, and drop the rows that add nothing."""
    n_rows = len(users.codes)
    values = read_values(y, n_rows, model)
    weights = read_weights(sample_weight, n_rows)
    if weights is not None:
        weights = np.where(weights > 0, np.maximum(weights, _LEAST_WEIGHT), 0)
    if model._takes_ratings:
        amounts = np.empty(n_rows, np.result_type(dtype, np.complex64))
    else:
        amounts = np.empty(n_rows, dtype)
    with np.errstate(over="ignore"):  # `as_entries` reports it.
        amounts.real = 1 if values is None else values
        if weights is not None:
            amounts.real *= weights
        if amounts.dtype.kind == "c":
            amounts.imag = 1 if weights is None else weights
    if amounts.all():
        return Events(users, items, amounts)
    kept = amounts != 0
    return Events(users.take(kept), items.take(kept), amounts[kept])


def read_values(y: Any, n_rows: int, model: FactorModel) -> np.ndarray | None:
    name = type(model).__name__
    if y is None:
        if model._takes_ratings:
            raise ValueError(
                f"Recommender requires y to be passed, but the target y is None. {name} learns "
                "from ratings: pass their column as y, or use ImplicitALS for events without any."
            )
        return None
    if isinstance(y, np.ndarray) and y.ndim == 2:
        y = column_or_1d(y, warn=True)
    values = read_numbers(y, "y", n_rows)
    signed = model._takes_ratings or getattr(model, "allow_negative", False)
    if not signed and (negative := values < 0).any():
        raise ValueError(
            f"y has {negative.sum()} negative values (first at row {negative.argmax()}), but "
            f"{name} takes counts. Drop those rows, such as returns, or if they are dislikes "
            "use ImplicitALS(allow_negative=True)."
        )
    return values


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = read_numbers(sample_weight, "sample_weight", n_rows)
    if (negative := weights < 0).any():
        raise ValueError(
            f"sample_weight has {negative.sum()} negative values (first at row "
            f"{negative.argmax()}). A weight must be 0 or more."
        )
    return weights


def add_up(
    rows: np.ndarray, columns: np.ndarray, amounts: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """The canonical matrix of each pair's sum."""
    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    sums = sparse.csr_array((amounts, places), shape=shape)
    sums.eliminate_zeros()
    return sums


def as_entries(sums: sparse.csr_array) -> Entries:
    """What a model learns from: each pair's total count, or its mean rating and total weight."""
    if not np.isfinite(sums.data).all():
        raise ValueError(
            f"y or sample_weight is too large: a pair's sum overflows {sums.data.real.dtype}. "
            "Scale them down."
        )
    values, weights = sums.data, None
    if values.dtype.kind == "c":
        values, weights = sums.data.real / sums.data.imag, sums.data.imag.copy()
    indices = sums.indices.astype(np.int32, copy=False)
    return Entries(sums.indptr.astype(np.int64), indices, values, sums.shape[1], weights)
