"""From a table's times to moments, which are free of their unit and origin."""

from dataclasses import dataclass
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from alsrec._core import saved
from alsrec._data.tables import Table, elapsed, in_seconds, read_times, refuse_stray_times

_EPOCH = np.datetime64("1970")
_NUMBERS, _DATES, _ZONED = KINDS = "numbers", "dates without a time zone", "dates with a time zone"
#: Limits on lengths and on moments, which keep float32 from overflowing.
SHORTEST, LONGEST, FARTHEST = 1e-15, 1e15, 1e30


class Times(NamedTuple):
    """A column of times, as it was read and as float64, which for dates counts seconds."""

    given: np.ndarray
    numbers: np.ndarray
    kind: str
    name: str

    @classmethod
    def read(cls, table: Table, position: int) -> "Times":
        column, name = table.column_at(position), table.describe(position)
        given = read_times(column, name)
        if given.dtype.kind != "M":
            return cls(given, given.astype(np.float64, copy=False), _NUMBERS, name)
        # Only in a column of objects can the rows differ.
        are_objects = column.dtype == (object if isinstance(column, np.ndarray) else nw.Object)
        rows = column if are_objects else column[:1]
        zoned = [getattr(time, "tzinfo", None) is not None for time in rows]
        if any(zoned) and not all(zoned):
            raise ValueError(
                f"{name} has dates with a time zone (first at row {zoned.index(True)}) and without "
                f"(first at row {zoned.index(False)}). Give all of them a zone, or none."
            )
        return cls(given, elapsed(given, _EPOCH), _ZONED if any(zoned) else _DATES, name)


@dataclass(frozen=True)
class Clock:
    """A moment is ``(time - origin) / unit`` in float32. Those of the fit run from -1 to 0."""

    kind: str = saved("kind")
    origin: float = saved("origin")
    unit: float = saved("unit")
    #: Where the training table had its times.
    position: int = saved("position")
    name: str | None = saved("name")

    @classmethod
    def of(cls, table: Table, position: int, times: Times) -> Self:
        refuse_stray_times(times.given, times.name)
        labels = table.labels or [None] * table.n_columns
        name = labels[position] if isinstance(labels[position], str) else None
        numbers = times.numbers if len(times.numbers) else np.zeros(1)
        origin, unit = float(numbers.max()), float(np.ptp(numbers)) or 1.0
        return cls(times.kind, origin, unit, position, name)

    def read(self, table: Table, id_keys: tuple[Any, Any]) -> Times:
        """The times of a later table, whose ids are in the columns `id_keys`."""
        has_names = any(isinstance(label, str) for label in table.labels or ())
        key = self.name if self.name is not None and has_names else self.position
        position = table.position(key, "time")
        if position in (table.position(id_key, "ids") for id_key in id_keys):
            raise ValueError(
                f"{table.name} needs a time column, but has ids at position {position}, where the "
                "times were in fit. Lay it out as in fit."
            )
        times = Times.read(table, position)
        if len(times.given) and times.kind != self.kind:
            raise ValueError(f"{times.name} holds {times.kind}, but in fit it held {self.kind}.")
        return times

    @np.errstate(over="ignore")
    def moments(self, numbers: np.ndarray, users: np.ndarray | None = None) -> np.ndarray:
        """Given each time's user, it takes a sort to keep a user's distinct times distinct."""
        moments = numbers - self.origin
        moments = np.divide(moments, self.unit, out=moments).astype(np.float32)
        if np.abs(moments).max(initial=0) > FARTHEST:
            raise ValueError("The times are far from those in fit. Check that they share a unit.")
        return moments if users is None or not len(users) else _kept_apart(moments, numbers, users)

    def length(self, duration: Any, name: str) -> float:
        """A positive duration that a user gave, in moments."""
        are_numbers = self.kind == _NUMBERS
        is_duration = isinstance(duration, timedelta | np.timedelta64)
        is_number = isinstance(duration, Real) and not isinstance(duration, bool | np.timedelta64)
        if not (is_number if are_numbers else is_duration):
            wanted = "a number in their unit" if are_numbers else "a datetime.timedelta"
            raise TypeError(f"The times are {self.kind}, so {name} must be {wanted}: {duration!r}.")
        span = duration if are_numbers else in_seconds(duration)
        if not span > 0:
            raise ValueError(f"{name} must be positive. Got {duration!r}.")
        return float(np.clip(span / self.unit, SHORTEST, LONGEST))

    def duration(self, length: float) -> float | timedelta:
        """Undo `length`."""
        span = float(length * self.unit)
        return span if self.kind == _NUMBERS else timedelta(seconds=span)


def _kept_apart(moments: np.ndarray, numbers: np.ndarray, users: np.ndarray) -> np.ndarray:
    """The moments of these times, nudged so that rounding joins none of a user's distinct times."""
    order = np.lexsort((numbers, users))
    is_later = np.append(False, np.diff(numbers[order]) != 0)
    # Floats in order are integers in order. Each user's get a range of their own.
    places = as_integers(moments[order]) + (users[order].astype(np.int64) << 33)
    steps = is_later.cumsum()
    places = np.maximum.accumulate(places - steps) + steps - (users[order].astype(np.int64) << 33)
    apart = np.empty_like(moments)
    apart[order] = np.abs(places).astype(np.int32).view(np.float32) * np.sign(places)
    return apart


def as_integers(moments: np.ndarray) -> np.ndarray:
    """int64 in the same order, with one step between neighbouring float32."""
    bits = np.abs(moments).view(np.int32).astype(np.int64)
    return np.negative(bits, out=bits, where=moments < 0)
