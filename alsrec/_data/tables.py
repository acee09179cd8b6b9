"""Columns out of pandas, polars and Arrow tables and arrays, and answers back in the same kind."""

import re
from collections.abc import Collection, Mapping, Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from scipy import sparse

#: A dataframe's series, or a one-dimensional array. Each keeps its own type: in one array with
#: floats, large integer ids would be rounded into each other.
Column: TypeAlias = nw.Series | np.ndarray

#: The kinds of table that an answer can be. "numpy" is a structured array.
KINDS = ("numpy", "pandas", "polars", "pyarrow")

#: What people call their id columns.
_ID_NAMES = {
    "user": "(user|customer|client|member|visitor|buyer|account)[ _]?(id|name|no)?",
    "item": "(item|product|movie|film|song|track|artist|article|book|stock)[ _]?(id|name|no|code)?"
    "|sku|asin|isbn|title",
}


class Table:
    """A dataframe, a structured or two-dimensional array, or a list of rows, read by column.

    Attributes
    ----------
    kind : str
        One of `KINDS`.
    labels : list or None
        The column labels, where there are any.
    n_rows, n_columns : int
    """

    def __init__(self, table: Any, name: str = "X") -> None:
        self.name = name
        self._data = nw.from_native(table, pass_through=True)
        if isinstance(self._data, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy table. Collect it first.")
        self.kind = kind_of(self._data)
        self.labels: list[Any] | None
        if isinstance(self._data, nw.DataFrame):
            self.labels = self._data.columns
        else:
            self._data = _as_rows(table, name)
            self.labels = list(self._data.dtype.names or ()) or None
        self.n_rows = len(self._data)
        self.n_columns = len(self.labels) if self.labels is not None else self._data.shape[1]

    def position(self, key: Any, argument: str) -> int:
        """Where the column is that `key`, the value of `argument`, names or numbers."""
        labels = self.labels or []
        if isinstance(key, Integral) and not isinstance(key, bool):
            if not -self.n_columns <= int(key) < self.n_columns:
                raise ValueError(
                    f"{self.name} has {self.n_columns} feature(s) "
                    f"(shape={self.n_rows, self.n_columns}) while a minimum of {abs(int(key)) + 1} "
                    f"is required. With these columns{self._listing()}, there is none for "
                    f"{argument}={key}. Check the separator that the table was read with."
                )
            if key in labels and labels.index(key) != key:
                raise ValueError(
                    f"{argument}={key} is ambiguous: the column of {self.name} labelled {key} is "
                    f"at position {labels.index(key)}. Give the columns names."
                )
            return int(key) % self.n_columns
        if key not in labels:
            remedy = "Use one of those" if labels else "Give a position"
            raise ValueError(
                f"{argument}={key!r} is not a column of {self.name}, which has "
                f"{self.n_columns} columns{self._listing() or ' without names'}. {remedy}."
            )
        return labels.index(key)

    def id_position(self, key: Any, role: str) -> int:
        """Like `position`, but refuse a number, such as a default, that the names contradict."""
        position, labels = self.position(key, role), [str(label) for label in self.labels or ()]
        if isinstance(key, str) or not labels:
            return position
        claimed = [label for label in labels if re.fullmatch(_ID_NAMES[role], label, re.IGNORECASE)]
        if labels[position] in ("", "Unnamed: 0") or (claimed and labels[position] not in claimed):
            advice = f"{role}={claimed[0]!r}" if claimed else f"its name as {role}"
            raise ValueError(
                f"{role}={key} takes the {role} ids from the column {labels[position]!r} of "
                f"{self.name}, which looks like the wrong one. To name the column, pass {advice}."
            )
        return position

    def column(self, key: Any, argument: str) -> Column:
        """The column that `key`, the value of `argument`, names or numbers."""
        return self.column_at(self.position(key, argument))

    def column_at(self, position: int) -> Column:
        if self.labels is None:
            return self._data[:, position]
        if isinstance(self._data, nw.DataFrame):
            return self._data.get_column(self.labels[position])
        return self._data[self.labels[position]]

    def describe(self, position: int) -> str:
        """What an error calls the column at `position`."""
        return f"{self.name} column {self.labels[position] if self.labels else position!r}"

    def _listing(self) -> str:
        if not self.labels:
            return ""
        return f" ({', '.join(map(repr, self.labels[:12]))}{', ...' * (self.n_columns > 12)})"


def _as_rows(table: Any, name: str) -> np.ndarray:
    if sparse.issparse(table):
        raise TypeError(
            f"{name} is a sparse matrix, but a table with a column of user ids and one of item "
            "ids is needed. A model such as ImplicitALS takes a users x items matrix directly."
        )
    rows = np.array(table, dtype=object) if isinstance(table, list | tuple) else np.asarray(table)
    if rows.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold strings or real numbers.")
    if rows.ndim != (1 if rows.dtype.names else 2):
        raise ValueError(
            f"{name} must be a table, but is a {rows.ndim}-dimensional {type(table).__name__}. "
            "Reshape your data into a dataframe, or a list of (user, item) rows."
        )
    return rows


def kind_of(data: Any) -> str:
    """The member of `KINDS` in which to answer a table or column."""
    if not isinstance(data, nw.DataFrame | nw.Series):
        return "numpy"
    return data.implementation.value if data.implementation.value in KINDS else "pandas"


def series_kind(values: Any) -> str | None:
    """The kind of table that `values` is a column of, if it is a dataframe's."""
    if isinstance(values, str | Real | list | np.ndarray):  # Spares single requests the search.
        return None
    kind = kind_of(nw.from_native(values, allow_series=True, pass_through=True))
    return None if kind == "numpy" else kind


def is_table(data: Any) -> bool:
    """Whether `data` has several columns, as opposed to being one."""
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], list | tuple)
    fields = data.dtype.names if isinstance(data, np.ndarray) else None
    return bool(fields) or any(width > 1 for width in getattr(data, "shape", ())[1:])


def as_column(values: Any, name: str) -> Column:
    """Take a series, an array, a collection or a table of one column as a column."""
    if isinstance(values, list | tuple | range | Set):
        column = np.array(list(values), dtype=object)
    elif isinstance(values, np.ndarray):
        column = values
    else:
        wrapped = nw.from_native(values, allow_series=True, pass_through=True)
        if isinstance(wrapped, nw.DataFrame) and len(wrapped.columns) == 1:
            return wrapped.get_column(wrapped.columns[0])
        if isinstance(wrapped, nw.Series):
            return wrapped
        column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        found = f"has shape {column.shape}" if column.ndim else f"is {values!r}"
        raise ValueError(f"{name} must be one column of values, but {found}.")
    if np.ma.is_masked(column):
        refuse_missing(np.ma.getmaskarray(column), name)
    return np.asarray(column)


def refuse_missing(missing: np.ndarray, name: str, what: str = "values") -> None:
    """Raise if any of the flags in `missing` is set."""
    if missing.any():
        raise ValueError(
            f"{name} has {missing.sum()} missing (NaN, null or empty) {what} (first at row "
            f"{missing.argmax()}). Drop those rows or fill them in."
        )


def is_missing(value: Any) -> bool:
    """Whether one object stands for a gap: None, NaN, or pandas' NA or NaT."""
    return value is None or ((value == value) is not True and (value == value) is not np.True_)


def _to_array(column: Column, name: str) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    if column.null_count():
        refuse_missing(column.is_null().to_numpy(), name)
    return column.to_numpy()


def read_numbers(values: Any, name: str, n_rows: int | None = None) -> np.ndarray:
    """A column of finite numbers, as float32 if it was that and as float64 otherwise."""
    array = _to_array(as_column(values, name), name)
    if n_rows is not None and len(array) != n_rows:
        raise ValueError(f"{name} has {len(array)} values, but the table has {n_rows} rows.")
    if array.dtype.kind not in "biuf" and len(array):
        _refuse_non_numbers(array, name)
    numbers = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if not np.isfinite(numbers).all():
        refuse_missing(np.isnan(numbers), name)
        raise ValueError(
            f"{name} holds infinity (first at row {np.isinf(numbers).argmax()}). "
            "Drop those rows or give them a finite value."
        )
    return numbers


def _refuse_non_numbers(array: np.ndarray, name: str) -> None:
    types = set(map(type, array))
    if array.dtype == object and all(issubclass(t, Real | Decimal | np.bool_) for t in types):
        return
    refuse_missing(np.array([is_missing(value) for value in array]), name)
    texts = [row for row, value in enumerate(array) if isinstance(value, str)]
    if not texts:
        raise ValueError(f"{name} must hold numbers, but holds {array.dtype} such as {array[0]!r}.")
    # One stray cell makes a reader load the whole column as text, so point at that cell.
    row = next((row for row in texts if not _spells_a_number(array[row])), texts[0])
    raise ValueError(
        f"{name} holds text, such as {str(array[row])!r} at row {row}, but numbers are needed. "
        "Convert the column, or check the header, decimal mark and separator it was read with."
    )


def _spells_a_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def read_times(values: Any, name: str) -> np.ndarray:
    """A column of times, as numbers or as `datetime64` (in UTC where there is a time zone)."""
    column = as_column(values, name)
    if isinstance(column, nw.Series) and getattr(column.dtype, "time_zone", None):
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    times = _to_array(column, name)
    if times.dtype.kind == "O" and all(hasattr(time, "toordinal") for time in times):
        refuse_missing(np.array([is_missing(time) for time in times]), name)
        times = np.array([_without_zone(time) for time in times], dtype="datetime64[us]")
    if times.dtype.kind == "M":
        refuse_missing(np.isnat(times), name)
        return times
    if any(isinstance(time, str) for time in times[:1]):
        raise ValueError(
            f"{name} holds text, such as {str(times[0])!r}, whose order need not be that of time. "
            "Parse it first, for example with pandas.to_datetime."
        )
    # Nanosecond counts have more digits than a float.
    return times if times.dtype.kind in "iu" else read_numbers(times, name)


def _without_zone(time: Any) -> Any:
    offset = time.utcoffset() if hasattr(time, "utcoffset") else None
    return time if offset is None else time.replace(tzinfo=None) - offset


def make_table(
    kind: str, columns: Mapping[str, np.ndarray], categorical: Collection[str] = ()
) -> Any:
    """A table of `kind`. An array of objects holds strings, and None where one is missing."""
    if kind == "numpy":
        fields = [(name, column.dtype) for name, column in columns.items()]
        return np.asarray(np.rec.fromarrays(list(columns.values()), fields), fields)
    library = nw.Implementation(kind).to_native_namespace()
    if kind == "pandas":
        arrays = {
            name: library.Categorical(column) if name in categorical else column
            for name, column in columns.items()
        }
        return library.DataFrame(arrays, copy=False)
    series = {}
    for name, column in columns.items():
        is_text = column.dtype == object and all(isinstance(v, str | None) for v in column[:1])
        values = column.tolist() if column.dtype == object else column
        series[name] = nw.new_series(name, values, nw.String if is_text else None, backend=library)
        if is_text and name in categorical:
            series[name] = series[name].cast(nw.Categorical)
    natives = {name: column.to_native() for name, column in series.items()}
    return nw.from_dict(natives, backend=library).to_native()
