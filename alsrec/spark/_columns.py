"""Find and check the columns of a Spark DataFrame before any job runs."""

from typing import Any

import pandas as pd
from pyspark.sql import Column, DataFrame, functions, types

from alsrec._data.tables import Table

_ID_TYPES = types.StringType, types.IntegralType, types.FloatType, types.DoubleType
_DIGITS_OF_A_LONG = 18


class Columns:
    """The columns of `frame`, which errors call `name`.

    Attributes
    ----------
    header : Table
        A table with the same column names and no rows.
    """

    def __init__(self, frame: Any, name: str) -> None:
        if not isinstance(frame, DataFrame):
            raise TypeError(
                f"{name} must be a Spark DataFrame, but is a {type(frame).__name__}. "
                "Recommender's own methods take tables that are in memory."
            )
        self._fields = frame.schema.fields
        self.header = Table(pd.DataFrame(columns=frame.columns), name)

    def describe(self, key: Any, argument: str) -> str:
        return self.header.describe(self.header.position(key, argument))

    def holds_text(self, key: Any, argument: str) -> bool:
        return isinstance(self._find(key, argument)[1], types.StringType)

    def ids(self, key: Any, argument: str) -> Column:
        """The ids in the column that `key`, the value of `argument`, names or numbers."""
        column, kind = self._find(key, argument)
        whole = isinstance(kind, types.DecimalType) and not kind.scale
        if whole and kind.precision <= _DIGITS_OF_A_LONG:
            return column.cast("long").alias(argument)
        if not isinstance(kind, _ID_TYPES):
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

    def _find(self, key: Any, argument: str) -> tuple[Column, Any]:
        field = self._fields[self.header.position(key, argument)]
        return functions.col("`" + field.name.replace("`", "``") + "`"), field.dataType
