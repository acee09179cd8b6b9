"""Columns out of pandas, polars and Arrow tables and arrays, and answers back in the same kind."""

from collections.abc import Collection, Mapping, Set
from decimal import Decimal
from functools import cache, lru_cache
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
        table, repeated_labels = _with_distinct_labels(table)
        self._data = nw.from_native(table, pass_through=True)
        if isinstance(self._data, nw.LazyFrame):
            raise TypeError(f"{name} is a lazy table. Collect it first.")
        self.kind = kind_of(self._data)
        self.labels: list[Any] | None
        if isinstance(self._data, nw.DataFrame):
            self.labels = repeated_labels or self._data.columns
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
        if labels.count(key) > 1:
            raise ValueError(
                f"{argument}={key!r} is ambiguous: {self.name} has {labels.count(key)} columns of "
                "that name. Rename or drop all but one, or give a position."
            )
        return labels.index(key)

    def column(self, key: Any, argument: str) -> Column:
        """The column that `key`, the value of `argument`, names or numbers."""
        return self.column_at(self.position(key, argument))

    def column_at(self, position: int) -> Column:
        if self.labels is None:
            return self._data[:, position]
        if isinstance(self._data, nw.DataFrame):
            return self._data.get_column(self._data.columns[position])
        return self._data[self.labels[position]]

    def describe(self, position: int) -> str:
        """What an error calls the column at `position`."""
        return f"{self.name} column {self.labels[position] if self.labels else position!r}"

    def _listing(self) -> str:
        if not self.labels:
            return ""
        return f" ({', '.join(map(repr, self.labels[:12]))}{', ...' * (self.n_columns > 12)})"


def _with_distinct_labels(table: Any) -> tuple[Any, list[Any] | None]:
    """The table as narwhals takes it and, if it had to be relabelled for that, its own labels."""
    is_pandas = nw.dependencies.is_pandas_dataframe(table)
    if not is_pandas and not nw.dependencies.is_pyarrow_table(table):
        return table, None
    labels = list(table.columns if is_pandas else table.column_names)
    if len(set(labels)) == len(labels):
        return table, None
    numbers = [str(position) for position in range(len(labels))]
    return table.set_axis(numbers, axis=1) if is_pandas else table.rename_columns(numbers), labels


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
    if isinstance(values, (str, int, list, np.ndarray, Real)):  # Spares single requests the search.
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
        values, _ = _with_distinct_labels(values)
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


def to_array(column: Column, name: str) -> np.ndarray:
    """The values of a column that has no nulls."""
    if isinstance(column, np.ndarray):
        return column
    if column.null_count():
        refuse_missing(column.is_null().to_numpy(), name)
    if column.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type.
        return np.array(column.to_list(), dtype=object)
    return column.to_numpy()


def read_numbers(
    values: Any, name: str, n_rows: int | None = None, allow_missing: bool = False
) -> np.ndarray:
    """A column of finite numbers, as float32 if it was that and as float64 otherwise."""
    column = as_column(values, name)
    if allow_missing and isinstance(column, nw.Series) and column.dtype.is_numeric():
        column = column.cast(nw.Float64).to_numpy() if column.null_count() else column
    array = to_array(column, name)
    if n_rows is not None and len(array) != n_rows:
        raise ValueError(f"{name} has {len(array)} values, but the table has {n_rows} rows.")
    if array.dtype.kind not in "biuf" and len(array):
        _refuse_non_numbers(array, name)
    numbers = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    if np.isfinite(numbers).all():
        return numbers
    refuse_missing(np.isnan(numbers) & (not allow_missing), name)
    if np.isinf(numbers).any():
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
    times = to_array(column, name)
    if times.dtype.kind == "O" and all(map(_is_date, times)):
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


def _is_date(time: Any) -> bool:
    return hasattr(time, "toordinal") or isinstance(time, np.datetime64)


def _without_zone(time: Any) -> Any:
    offset = time.utcoffset() if hasattr(time, "utcoffset") else None
    return time if offset is None else time.replace(tzinfo=None) - offset


def elapsed(times: np.ndarray, origin: Any) -> np.ndarray:
    """The time from `origin` to each of `times`, in seconds for dates."""
    if times.dtype.kind != "M":
        return times.astype(np.float64) - origin
    # In nanoseconds, a difference of over 292 years would wrap around.
    return (times.astype("M8[us]") - origin.astype("M8[us]")) / np.timedelta64(1, "s")


def in_seconds(duration: Any) -> float:
    """The length of a `timedelta` or `timedelta64`, in the unit of `elapsed`."""
    return float(np.timedelta64(duration, "us") / np.timedelta64(1, "s"))


def refuse_stray_times(
    times: np.ndarray,
    name: str,
    *,
    harmless: float | None = None,
    early: bool = False,
    advice: str = "",
) -> None:
    """Raise if a few of the times from `read_times` lie far after all the others, or far before.

    Strays are up to three rows beyond a gap that is unlike those just before it, or up to 1% of the
    rows beyond a gap of five times the span of the rest. More rows than that are a new period of
    activity. A gap up to `harmless` passes: it is in seconds for dates, and by default that span.
    """
    if len(times) < 5:
        return
    moments = elapsed(times, times[0]) * (-1 if early else 1)
    ordered, lone = np.sort(moments), min(3, len(times) // 5)
    n_beyond = np.arange(1, max(lone, len(times) // 100) + 1)
    lasts = ordered[-n_beyond - 1]
    gaps, spans = ordered[-n_beyond] - lasts, lasts - ordered[0]
    usual = np.diff(ordered[-100 - lone : -lone]).max()
    is_odd = (gaps > 5 * spans) | ((n_beyond <= lone) & (gaps > 20 * usual) & (gaps > spans / 50))
    is_stray = is_odd & (gaps > (spans if harmless is None else harmless))
    if is_stray.any():
        last = lasts[is_stray].min()
        rows, neighbour = np.flatnonzero(moments > last), times[(moments == last).argmax()]
        raise ValueError(
            f"{name} has {len(rows)} stray values (first at row {rows[0]}): {times[rows[0]]} is "
            f"far {'before' if early else 'after'} the others, which {'start' if early else 'end'} "
            f"at {neighbour}. Correct or drop those rows.{advice}"
        )


def make_table(
    kind: str, columns: Mapping[str, np.ndarray], categorical: Collection[str] = ()
) -> Any:
    """A table of `kind`. An array of objects holds strings, and None where one is missing."""
    if kind == "numpy":
        fields = [(name, column.dtype) for name, column in columns.items()]
        return np.asarray(np.rec.fromarrays(list(columns.values()), fields), fields)
    library = _library(kind)
    if kind == "pandas":
        arrays = [library.Categorical(c) if n in categorical else c for n, c in columns.items()]
        table = library.DataFrame(dict(enumerate(arrays)), range(len(arrays[0])), copy=False)
        table.columns = _pandas_labels(*columns).copy()
        return table
    series = {}
    for name, column in columns.items():
        is_text = column.dtype == object and all(isinstance(v, str | None) for v in column[:1])
        values = column.tolist() if column.dtype == object else column
        if column.dtype == object and not is_text and all(type(v) is int for v in values):
            values = _wide_integers(values, library)
        series[name] = nw.new_series(name, values, nw.String if is_text else None, backend=library)
        if is_text and name in categorical:
            series[name] = series[name].cast(nw.Categorical)
    natives = {name: column.to_native() for name, column in series.items()}
    return nw.from_dict(natives, backend=library).to_native()


@cache
def _library(kind: str) -> Any:
    return nw.Implementation(kind).to_native_namespace()


@lru_cache(64)
def _pandas_labels(*names: str) -> Any:
    """Making these anew would be a tenth of a single request."""
    return _library("pandas").Index(names)


def _wide_integers(values: Any, library: Any) -> Any:
    """A polars or Arrow column of integers that need more than 64 bits."""
    if library.__name__ == "polars":
        return library.Series(values, dtype=library.Int128)
    return library.array(values, library.decimal256(76))
