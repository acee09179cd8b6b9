"""Side features keyed by id."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from alsrec._data.features import Features, read_features
from alsrec._data.ids import Ids, read_ids
from alsrec._data.labels import check_labels
from alsrec._data.tables import Table, read_numbers
from alsrec._recommender.layout import Layout

Named = tuple[np.ndarray, list[str] | None]


class NamedPair(tuple):
    """A pair (ids, matrix) that still knows the names of the columns of the table that it was."""

    names: list[str] | None = None

    @classmethod
    def of(cls, ids: Any, matrix: Any, names: list[str] | None) -> "NamedPair":
        pair = cls((ids, matrix))
        pair.names = names
        return pair


class KeyedFeatures(NamedTuple):
    """Row i of `matrix` belongs to id i of `ids`, and no id is there twice."""

    ids: Ids
    matrix: Features
    #: The names of the columns, where they came from a table that has any.
    names: list[str] | None

    def spread(self, positions: np.ndarray, n_rows: int) -> Features:
        """`n_rows` rows with these at `positions`, and zeros (no features) elsewhere."""
        rows = np.arange(len(positions))
        placing = sparse.csr_array((np.ones(len(rows)), (positions, rows)), (n_rows, len(rows)))
        return placing @ self.matrix

    def check_names(self, expected: list[str] | None, name: str) -> None:
        if self.names and expected:
            what = f"The columns of {name} differ from those in fit"
            check_labels(np.array(self.names), np.array(expected), what)

    def as_pair(self, kept: np.ndarray | slice = slice(None)) -> NamedPair:
        """Some rows, in a form that `read_keyed` takes."""
        ids = self.ids.type.restore(self.ids.distinct)[self.ids.codes[kept]]
        return NamedPair.of(ids, self.matrix[kept], self.names)


def read_keyed(features: Any, name: str, layout: Layout, side: int) -> KeyedFeatures:
    """Read a pair (ids, matrix), or a table with an id column as in `layout`."""
    if isinstance(features, tuple) and len(features) == 2:
        (ids, matrix), names = features, getattr(features, "names", None)
        if not sparse.issparse(matrix) and hasattr(matrix, "columns"):
            matrix, names = _numbers(Table(matrix, name), None)
    else:
        ids, (matrix, names) = _split(features, name, layout.names and layout.names[side])
    ids = read_ids(ids, f"the id column of {name}")
    ids.refuse_repeats()
    n_rows = matrix.shape[0] if hasattr(matrix, "shape") else len(matrix)
    if n_rows != len(ids.codes):
        raise ValueError(f"{name} has {len(ids.codes)} ids, but {n_rows} rows of features.")
    checked = read_features(matrix, name, n_rows)
    assert checked is not None
    return KeyedFeatures(ids, checked, names)


def _split(features: Any, name: str, label: str | None) -> tuple[Any, Named]:
    frame = nw.from_native(features, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"{name} is a {type(features).__name__}, which does not say whose each row is. "
            "Pass a pair (ids, matrix), or a table with an id column."
        )
    table, index = Table(features, name), nw.maybe_get_index(frame)
    if label is None or label in frame.columns:
        position = frame.columns.index(label) if label else 0
        return table.column_at(position), _numbers(table, position)
    if index is not None and index.name == label:
        return index, _numbers(table, None)
    raise ValueError(
        f"{name} has no column {label!r} to hold the ids, as X has. Rename its id column, "
        "or pass a pair (ids, matrix)."
    )


def _numbers(table: Table, id_position: int | None) -> Named:
    positions = [position for position in range(table.n_columns) if position != id_position]
    matrix = np.empty((table.n_rows, len(positions)), order="F")
    for column, position in zip(matrix.T, positions, strict=True):
        try:
            column[:] = read_numbers(table.column_at(position), table.describe(position))
        except ValueError as error:
            raise ValueError(
                f"{error} A ColumnTransformer can encode text and fill gaps."
            ) from None
    labels = [table.labels[position] for position in positions] if table.labels else [None]
    return matrix, [*map(str, labels)] if all(isinstance(label, str) for label in labels) else None
