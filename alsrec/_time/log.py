"""Logs of events.

A log is an `Entries` with an entry for each event, whose value is its moment. Columns ascend within
a row, but may repeat. A log has just the cells of the histories that it belongs to.
"""

from dataclasses import replace

import numpy as np

from alsrec._core.dataset import blocks
from alsrec._data.entries import Entries
from alsrec._kernels import sparse
from alsrec._kernels.timing import summarize

NEVER = np.finfo(np.float32).min


def make_log(
    rows: np.ndarray, columns: np.ndarray, moments: np.ndarray, shape: tuple[int, int]
) -> Entries:
    rows, columns = (np.ascontiguousarray(part, np.int32) for part in (rows, columns))
    return Entries(*sparse.by_row(rows, columns, moments, shape, 1), shape[1])


def sample_of_rows(log: Entries, n_events: int = 100_000) -> Entries:
    """Whole rows, so that the sample does not depend on the order of the events within them."""
    return log.take(np.arange(0, log.shape[0], len(log.values) // n_events + 1))


def with_events(
    log: Entries, rows: np.ndarray, columns: np.ndarray, moments: np.ndarray
) -> Entries:
    cells = np.append(log.cell_numbers(), rows * np.int64(log.n_columns) + columns)
    order = np.argsort(cells, kind="stable")  # This merges sorted runs in linear time.
    indptr = np.searchsorted(cells[order], np.arange(len(log.indptr)) * log.n_columns)
    indices = np.concatenate([log.indices, columns], dtype=np.int32)[order]
    return Entries(indptr, indices, np.append(log.values, moments)[order], log.n_columns)


def without_pairs(log: Entries, rows: np.ndarray, columns: np.ndarray) -> Entries:
    return log.where(~np.isin(log.cell_numbers(), rows * np.int64(log.n_columns) + columns))


def starts_pair(log: Entries) -> np.ndarray:
    """Whether each event is the first of its pair."""
    is_first = np.ones(len(log.indices) + 1, bool)
    is_first[1:-1] = log.indices[1:] != log.indices[:-1]
    is_first[log.indptr] = True
    return is_first[:-1]


def cells_of(log: Entries) -> Entries:
    return log.where(starts_pair(log))


def has_cells_of(log: Entries, entries: Entries) -> bool:
    """Whether a log belongs to histories of its shape. It holds only a block in memory."""
    start = 0
    for block in blocks(log):
        is_first = starts_pair(block)
        own = entries.rows(slice(start, start := start + block.shape[0]))
        n_repeats = np.searchsorted(np.flatnonzero(~is_first), block.indptr)
        if not np.array_equal(block.indptr - n_repeats, own.indptr):
            return False
        if not np.array_equal(block.indices[is_first], own.indices):
            return False
    return True


def pairs_of(log: Entries) -> Entries:
    """Each pair once, with its latest moment."""
    pairs = cells_of(log)
    return replace(pairs, values=np.asarray(summarize(log, pairs, "last").last))


def latest_by_row(log: Entries) -> np.ndarray:
    """Each row's latest moment, or NEVER if it is empty."""
    latest, filled = np.full(log.shape[0], NEVER), log.counts > 0
    latest[filled] = np.maximum.reduceat(log.values, log.indptr[:-1][filled])
    return latest


def of_chosen(log: Entries, entries: Entries, with_weights: bool = False) -> Entries:
    """The events of the pairs whose count is positive, if asked with each pair's mean weight."""
    chosen, weights = entries.values > 0, entries.weights if with_weights else None
    if weights is None and chosen.all():
        return log
    counts = np.asarray(summarize(log, entries, "counts").counts).astype(np.intp)
    if weights is not None:  # A pair's weight times its value sums those of its events.
        weights = (weights * np.minimum(entries.values / counts, 1, dtype=weights.dtype)).repeat(
            counts
        )
    return replace(log, weights=weights).where(chosen.repeat(counts))


def before(
    log: Entries, entries: Entries, cut: float, are_counts: bool, step: int
) -> tuple[Entries, Entries]:
    """The log and the histories of every `step`-th user, as they were before the cut.

    A pair's events are taken to have been of one size.
    """
    logs, histories, start = [], [], 0
    for block in blocks(log):
        rows = np.arange(start + -start % step, start := start + block.shape[0], step)
        events, now = log.take(rows), entries.take(rows)
        counts = np.asarray(summarize(events, now, "counts").counts)
        starts = (counts.cumsum(dtype=float) - counts).astype(np.intp)
        shares = np.add.reduceat(events.values < cut, starts, dtype=np.float32) / counts
        # Of a pair's ratings only the latest is known, so it must not be dated earlier.
        kept = shares > 0 if are_counts else shares == 1
        histories.append(replace(now, values=now.values * shares).where(kept))
        logs.append(events.where((events.values < cut) & kept.repeat(counts.astype(np.intp))))
    return Entries.stack(logs), Entries.stack(histories)


def typical_span(ages: np.ndarray) -> float:
    """How far back the positive ages go, heedless of a few very old ones. 0 if there are none."""
    ages = ages[ages > 0]
    return float(np.quantile(ages, 0.75)) * 4 / 3 if len(ages) else 0.0
