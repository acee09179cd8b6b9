"""Events with their times."""

from typing import Any

import numpy as np

from alsrec._data.entries import Entries
from alsrec._data.feedback import Cells, Feedback
from alsrec._data.tables import Table
from alsrec._recommender.layout import Layout
from alsrec._time.clock import Clock, Times
from alsrec._time.log import make_log, pairs_of, with_events, without_pairs


def time_position(table: Table, layout: Layout, time: Any) -> int:
    if (position := table.position(time, "time")) in layout.positions:
        raise ValueError(
            f"time is {table.describe(position)}, which is also taken for the users or the items. "
            "Pass all three by name."
        )
    return position


def read_clock(table: Table, layout: Layout, time: Any) -> tuple[Clock, np.ndarray]:
    """The clock for the training table's time column, and its times as float64."""
    times = Times.read(table, position := time_position(table, layout, time))
    return Clock.of(table, position, times), times.numbers


def are_latest(rows: np.ndarray, columns: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Whether each event is at the latest time of its pair."""
    cells = rows.astype(np.int64) * (int(columns.max(initial=0)) + 1) + columns
    if np.diff(np.sort(cells)).all():
        return np.ones(len(cells), bool)
    distinct, pairs = np.unique(cells, return_inverse=True)
    latest = np.full(len(distinct), -np.inf)
    np.maximum.at(latest, pairs, times)
    return times == latest[pairs]


def are_current(
    log: Entries, rows: np.ndarray, columns: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """Whether each event is no older than what the log has of its pair."""
    known = pairs_of(log)
    return moments >= np.append(known.values, -np.inf)[known.find(rows, columns)]


def log_of(
    cells: Cells, moments: np.ndarray, shape: tuple[int, int], feedback: Feedback
) -> Entries:
    """The log of these events. A count of 0 is in it only where its pair has no other."""
    rows, columns, values, _ = cells
    if not (feedback.is_predicted or values.all()):
        kept = are_latest(rows, columns, values != 0)
        rows, columns, moments = rows[kept], columns[kept], moments[kept]
    return make_log(rows, columns, moments, shape)


def extended_log(
    log: Entries, entries: Entries, cells: Cells, moments: np.ndarray, feedback: Feedback
) -> Entries:
    """The log of the histories `entries` with more events, as `log_of` would have made it."""
    rows, columns, values, _ = cells
    if feedback.is_predicted:
        log = without_pairs(log, rows, columns)
    elif not (values.all() and entries.values.all()):
        counts, had_counts = (
            values != 0,
            np.append(entries.values, 0)[entries.find(rows, columns)] != 0,
        )
        log = without_pairs(log, rows[counts & ~had_counts], columns[counts & ~had_counts])
        kept = counts | (~had_counts & are_latest(rows, columns, counts))
        rows, columns, moments = rows[kept], columns[kept], moments[kept]
    return with_events(log, rows, columns, moments)


def in_order(positions: np.ndarray) -> np.ndarray:
    """Moments for events of which only the order is known. They are too close together to fade."""
    return (positions * 1e-30).astype(np.float32)
