"""Find and check the columns of a Spark DataFrame before any job runs."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types

from alsrec._data.tables import Table

_TIME_TYPES = types.NumericType, types.DateType, types.TimestampType, types.TimestampNTZType
_DIGITS_OF_A_LONG = 18
#: Spark's types for those that answers have.
SPARK_TYPES = {
    pa.int8(): types.ByteType(),
    pa.int16(): types.ShortType(),
    pa.int32(): types.IntegerType(),
    pa.int64(): types.LongType(),
    pa.float32(): types.FloatType(),
    pa.float64(): types.DoubleType(),
    pa.decimal128(38): types.DecimalType(38),
    pa.string(): types.StringType(),
}


class Columns:
    """The columns of `frame`, which errors call `name`.

    Attributes
    ----------
    names : list of str
    header : Table
        A table with the same column names and no rows.
    """

    def __init__(self, frame: Any, name: str) -> None:
        if not isinstance(frame, DataFrame):
            raise TypeError(
                f"{name} must be a Spark DataFrame, but is a {type(frame).__name__}. "
                "Recommender's own methods take tables that are in memory."
            )
        self._fields, self.names = frame.schema.fields, frame.columns
        self.header = Table(pd.DataFrame(columns=self.names), name)

    def describe(self, key: Any, argument: str) -> str:
        return self.header.describe(self.header.position(key, argument))

    def holds_text(self, key: Any, argument: str) -> bool:
        return isinstance(self._find(key, argument)[1], types.StringType)

    def ids(self, key: Any, argument: str) -> Column:
        """The ids in the column that `key`, the value of `argument`, names or numbers."""
        column, kind = self._find(key, argument)
        if isinstance(kind, types.StringType):  # Spark must tell apart the ids that Python does.
            return functions.collate(column, "UTF8_BINARY").alias(argument)
        whole = isinstance(kind, types.DecimalType) and not kind.scale
        if whole and kind.precision <= _DIGITS_OF_A_LONG:  # Those are far quicker to read.
            return column.cast("long").alias(argument)
        if not isinstance(kind, types.NumericType):
            raise TypeError(
                f"{self.describe(key, argument)} is of type {kind.simpleString()}, which cannot "
                "be used as ids. Cast it to string or long."
            )
        return column.alias(argument)

    def numbers(self, key: Any, argument: str) -> Column:
        column, kind = self._find(key, argument)
        if not isinstance(kind, types.NumericType | types.BooleanType):
            raise TypeError(
                f"{self.describe(key, argument)} is of type {kind.simpleString()}, but numbers "
                "are needed. Cast it, or read the file with a schema."
            )
        is_float = isinstance(kind, types.FloatType)
        return (column if is_float else column.cast("double")).alias(argument)

    def times(self, key: Any) -> Column:
        column, kind = self._find(key, "time")
        if isinstance(kind, types.DecimalType):
            return column.cast("double").alias("time")
        if not isinstance(kind, _TIME_TYPES):
            raise TypeError(
                f"{self.describe(key, 'time')} is of type {kind.simpleString()}, but times must "
                "be dates, timestamps or numbers. Parse it, for example with to_timestamp."
            )
        return column.alias("time")

    def amounts(self, value: str | None, weight: str | None, is_rating: bool) -> dict[str, Any]:
        """The keys of the columns "value" and "weight", for those that are given."""
        if value is None and is_rating:
            raise ValueError("This model learns from ratings: pass their column's name as value.")
        if value == "rating" and value not in self.names:
            raise ValueError(
                f"{self.header.name} has no column 'rating' among {self.names}. Name the ratings "
                "or counts as value, or pass value=None to count each row once."
            )
        return {
            name: key for name, key in (("value", value), ("weight", weight)) if key is not None
        }

    def _find(self, key: Any, argument: str) -> tuple[Column, Any]:
        field = self._fields[self.header.position(key, argument)]
        return quoted(field.name), field.dataType


def quoted(name: str) -> Column:
    """The column of this name, which may hold dots."""
    return functions.col("`" + name.replace("`", "``") + "`")
