"""Splits of a table at one or more cuts in time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alsrec._data.parameters import check_number
from alsrec._data.tables import Table, in_seconds, read_times, refuse_stray_times
from alsrec.model_selection._table_splits import Masks, TableSplitter, check_share


class TimeSplit(TableSplitter):
    """Train on the rows before a cut in time and test on those after it, at one cut or several.

    Each split trains on all rows before its cut. Its test lasts for ``test_length``, or else up to
    the next cut or the end. Rows with the same time stay together. As in real use, a test set may
    hold new users and items.

    Parameters
    ----------
    time : str or int
        The name or position of a column of dates, times or numbers.
    cutoff : number, date, datetime, ISO 8601 str or a list of them, default=None
        The first moment of the test set, or of each one, in ascending order. It needs a time zone
        just if the column has one.
    test_size : float, default=0.2
        Without a ``cutoff`` or a ``test_length``, cut where the test set comes closest to this
        share of the rows. Several test sets divide the share evenly.
    n_splits : int, default=None
        The number of cuts. None means one, or as many as ``cutoff`` lists.
    test_length : timedelta or number, default=None
        How long each test lasts: a timedelta for dates, and otherwise a number in their unit. The
        tests follow one another from a single ``cutoff``. With none, the last test ends with the
        latest row.

    Examples
    --------
    >>> from alsrec.model_selection import TimeSplit
    >>> rows = [["ann", "tea", 9], ["ann", "jam", 4], ["bob", "tea", 5]]
    >>> next(TimeSplit(time=2, cutoff=5).split(rows))
    (array([1]), array([0, 2]))
    >>> list(TimeSplit(time=2, n_splits=2, test_length=2.5).split(rows))
    [(array([1]), array([2])), (array([1, 2]), array([0]))]
    """

    def __init__(
        self,
        *,
        time: Any,
        cutoff: Any = None,
        test_size: float = 0.2,
        n_splits: int | None = None,
        test_length: Any = None,
    ) -> None:
        if n_splits is not None:
            check_number("n_splits", n_splits, 1, whole=True)
        if test_length is not None:
            _check_length(test_length)
        if np.ndim(cutoff):
            if not len(cutoff):
                raise ValueError("cutoff is an empty list. Give it at least one time.")
            if n_splits not in (None, len(cutoff)):
                raise ValueError(
                    f"n_splits={n_splits}, but cutoff lists {len(cutoff)}. Leave n_splits out."
                )
            n_splits = len(cutoff)
        elif cutoff is not None and test_length is None and n_splits not in (None, 1):
            raise ValueError(
                f"n_splits={n_splits} from one cutoff needs a test_length to space the cuts. "
                "Pass one, or list every cut in cutoff."
            )
        self.time, self.cutoff, self.test_size = time, cutoff, check_share(test_size)
        self.n_splits, self.test_length = n_splits or 1, test_length

    def _masks(self, table: Table) -> Iterator[Masks]:
        column = table.column(self.time, "time")
        times = read_times(column, "time")
        length = None if self.test_length is None else _read_length(self.test_length, times)
        has_reached: np.ufunc
        if self.cutoff is not None:
            cuts, has_reached = self._given_cuts(times, column[0], length), np.greater_equal
        elif length is not None:
            latest = times.max() if times.dtype.kind == "M" else times.max().item()
            # A test that ends with the latest row includes its end, and so not its start.
            cuts, has_reached = (
                [latest - k * length for k in range(self.n_splits, 0, -1)],
                np.greater,
            )
        else:
            cuts, has_reached = self._cuts_by_share(times), np.greater
        # How many cuts each row has reached. All splits are checked before any is used.
        periods = np.zeros(len(times), np.min_scalar_type(len(cuts)))
        for cut in cuts:
            periods += has_reached(times, cut)
        self._check_sides(times, np.bincount(periods, minlength=len(cuts) + 1), cuts)
        tests = []
        for number, cut in enumerate(cuts, 1):
            if length is None or self.cutoff is None:
                tests.append(periods == number)
            else:
                tests.append((periods >= number) & (times < cut + length))
            if not tests[-1].any():
                raise ValueError(
                    f"No rows lie within test_length={self.test_length!r} of the cut at {cut}. "
                    "Lengthen the test, or move the cut."
                )
        return ((periods < number, test) for number, test in enumerate(tests, 1))

    def _given_cuts(self, times: NDArray, example: Any, length: Any) -> list[Any]:
        given = self.cutoff if np.ndim(self.cutoff) else [self.cutoff]
        cuts = [_read_cutoff(cutoff, times, example) for cutoff in given]
        if any(first >= second for first, second in pairwise(cuts)):
            raise ValueError(f"cutoff must list distinct times, earliest first: {self.cutoff!r}.")
        return cuts + [cuts[0] + k * length for k in range(len(cuts), self.n_splits)]

    def _cuts_by_share(self, times: NDArray) -> list[Any]:
        """The last moment of each training set."""
        moments, counts = np.unique(times, return_counts=True)
        if moments.size < 2:
            raise ValueError(f"Every row has the time {times[0]}, so there is nowhere to cut.")
        later = 1 - counts.cumsum()[:-1] / times.size
        shares = self.test_size * (np.arange(self.n_splits, 0, -1) / self.n_splits)
        places = [np.abs(later - share).argmin() for share in shares]
        if len(set(places)) < self.n_splits:
            raise ValueError(
                f"The latest test_size={self.test_size} of the rows have too few distinct times "
                f"for n_splits={self.n_splits}. Ask for fewer splits, or a larger test_size."
            )
        return list(moments[places])

    def _check_sides(self, times: NDArray, sizes: NDArray, cuts: list[Any]) -> None:
        """`sizes` counts the rows before the first cut, and from each cut to the next."""
        # A stray time misplaces only its own row, unless strays are all that one side has.
        for size, early in ((sizes[-1], False), (sizes[0], True)):
            if 0 < size <= max(3, times.size / 100):
                refuse_stray_times(times, "time", early=early)
        if not (sizes[0] and sizes[-1]):
            names = ["cutoff", *["n_splits"] * (self.n_splits > 1), "test_length"]
            given = [f"{k}={value!r}" for k in names if (value := getattr(self, k)) is not None]
            raise ValueError(
                f"{' with '.join(given)} leaves no rows on one side of the cut at "
                f"{cuts[-1] if sizes[0] else cuts[0]}: the times run from {times.min()} to "
                f"{times.max()}."
            )
        if not sizes.all():
            empty = int(sizes.argmin())
            raise ValueError(
                f"No rows lie between the cuts at {cuts[empty - 1]} and {cuts[empty]}. Space the "
                "cuts more widely, or list them in cutoff."
            )


def _is_duration(length: Any) -> bool:
    return isinstance(length, timedelta | np.timedelta64)


def _check_length(length: Any) -> None:
    if isinstance(length, bool) or not (_is_duration(length) or isinstance(length, Real)):
        raise TypeError(
            "test_length must be a timedelta for dates, such as datetime.timedelta(days=7), or "
            f"else a number, but is {length!r}."
        )
    size = in_seconds(length) if _is_duration(length) else length
    if not 0 < size < np.inf:
        raise ValueError(f"test_length must be positive and finite, but is {length!r}.")


def _read_length(length: Any, times: NDArray) -> Any:
    """`length` in a form that can be added to `times`."""
    if (are_dates := times.dtype.kind == "M") != _is_duration(length):
        wanted = "a datetime.timedelta" if are_dates else "a number in their unit"
        raise TypeError(
            f"With times such as {times[0]}, test_length must be {wanted}, but is {length!r}."
        )
    return np.timedelta64(length, "us") if are_dates else np.asarray(length).item()


def _read_cutoff(cutoff: Any, times: NDArray, example: Any) -> Any:
    """`cutoff` in the form of `times`, of which `example` is one as it was given."""
    if isinstance(cutoff, Real) == (times.dtype.kind == "M"):
        raise TypeError(
            f"cutoff={cutoff!r} cannot be compared with times such as {example}. Both must be "
            "numbers, or both dates."
        )
    if isinstance(cutoff, Real):
        return cutoff
    moment = datetime.fromisoformat(cutoff) if isinstance(cutoff, str) else cutoff
    if (getattr(moment, "tzinfo", None) is None) != (getattr(example, "tzinfo", None) is None):
        raise ValueError(
            f"Only one of cutoff={cutoff!r} and times such as {example} has a time zone. "
            "Give one to both, or to neither."
        )
    return read_times(np.array([moment]), "cutoff")[0]
