"""Partition the events into sparse blocks of users, and of items."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD, Broadcast

from alsrec._data.entries import USERS, Entries
from alsrec._data.feedback import Cells, Feedback
from alsrec._data.ids import Ids, read_ids
from alsrec._kernels.sparse import even_bounds
from alsrec._recommender.events import Events
from alsrec._recommender.timed_events import are_latest, log_of
from alsrec._time.clock import Clock
from alsrec.spark._cluster import task_threads
from alsrec.spark._id_counts import IdCounts, groups

BLOCK_ENTRIES = 2**23


class Span(NamedTuple):
    """The rows that one block holds. Where the driver has only a sample, its range of that."""

    side: int
    rows: slice


class Block(NamedTuple):
    span: Span
    entries: Entries
    #: With times, an entry for each event.
    log: Entries | None = None


class _Piece(NamedTuple):
    """What one chunk has for one block."""

    #: The chunk's partition, and its number there.
    origin: tuple[int, int]
    cells: Cells
    times: np.ndarray | None
    #: If the driver has not numbered the users, the ids that the cells' rows point to.
    users: np.ndarray | None = None


class Merge(NamedTuple):
    """How a block's events become entries."""

    feedback: Feedback
    shape: tuple[int, int]
    dtype: np.dtype
    clock: Clock | None

    def block(self, span: Span, pieces: Iterable[tuple[int, _Piece]]) -> Block | ValueError:
        """The block, or the error in merging it."""
        # Pieces arrive in any order, and the rounding of a repeated pair's sum depends on it.
        ordered = sorted((piece for _, piece in pieces), key=lambda piece: piece.origin)
        try:
            return self._merged(span, ordered)
        except ValueError as error:
            return ValueError(str(error).replace("y or sample_weight", "A value or weight"))

    def counts(self, block: Block | ValueError) -> np.ndarray | ValueError:
        """Each row's number of entries to learn from."""
        if isinstance(block, ValueError):
            return block
        return self.feedback.informative(block.entries).counts

    def _merged(self, span: Span, pieces: list[_Piece]) -> Block:
        shape = span.rows.stop - span.rows.start, self.shape[1 - span.side]
        if not pieces:
            nothing = Cells(np.empty(0, int), np.empty(0, int), np.empty(0, self.dtype), None)
            return Block(
                span, self.feedback.merge(nothing, shape), Entries.empty(shape, np.dtype("f4"))
            )
        if pieces[0].users is not None:
            shape = _number_users(pieces), shape[1]
        *arrays, times = (
            None if parts[0] is None else np.concatenate(parts)
            for parts in zip(*((*piece.cells, piece.times) for piece in pieces), strict=True)
        )
        pieces.clear()
        cells = Cells._make(arrays)
        if self.clock is None or times is None:
            return Block(span, self.feedback.merge(cells, shape, task_threads()))
        if self.feedback.is_predicted:  # Only a pair's latest ratings stand.
            kept = are_latest(cells.rows, cells.columns, times)
            cells, times = cells.take(kept), times[kept]
        log = log_of(cells, self.clock.moments(times), shape, self.feedback)
        return Block(span, self.feedback.merge(cells, shape, task_threads()), log)


def _number_users(pieces: list[_Piece]) -> int:
    """Give the users of all pieces rows in the order of their ids. Return how many there are."""
    lists = [np.asarray(piece.users) for piece in pieces]
    ids = read_ids(np.concatenate(lists), "interactions")
    ids._replace(codes=ids.codes[:0]).refuse_lookalikes()
    numbers = np.split(ids.codes.astype(np.int32), np.cumsum([*map(len, lists)])[:-1])
    for place, (piece, rows) in enumerate(zip(pieces, numbers, strict=True)):
        pieces[place] = piece._replace(cells=piece.cells._replace(rows=rows[piece.cells.rows]))
    return len(ids.distinct)


def plan_blocks(
    side: int, ids: IdCounts, n_rows: int, k: int, slots: int, n_blocks: int | None, most: int
) -> list[Span]:
    """Cut a side into ranges of about equal work.

    There are `n_blocks`, or whole waves of `slots` in which none has more than `most` entries.
    """
    # Moving a row's factors takes about as long as solving k / 4 entries.
    work = np.full(n_rows, k // 4) if ids.sizes is None else ids.sizes * (k // 4)
    work[: len(ids.counts)] += ids.counts
    wanted = n_blocks or slots * ceil(ids.counts.sum() / (slots * most))
    bounds = np.unique(even_bounds(np.append(0, work.cumsum()), min(wanted, len(work))))
    return [Span(side, slice(*ends)) for ends in pairwise(bounds.tolist())]


def block_labels(spans: list[slice]) -> np.ndarray:
    """For each row, the number of the span that holds it."""
    numbers = np.arange(len(spans), dtype=np.min_scalar_type(len(spans)))
    return numbers.repeat([span.stop - span.start for span in spans])


def shuffle_into_blocks(chunks: RDD, known: Broadcast, spans: list[Span], merge: Merge) -> RDD:
    """For each span, a partition that holds its `Block`, or the error in merging that.

    `known` holds the sorted ids of both sides. If no span is of items, the users' are a sample.
    """
    route = _route_by_range if spans[-1].side == USERS else _route

    def pieces(partition: int, chunks: Iterable[Events]) -> Iterator[tuple[int, _Piece]]:
        for number, events in enumerate(chunks):
            yield from route(events, partial(_Piece, (partition, number)), known.value, spans)

    blocks = chunks.mapPartitionsWithIndex(pieces).partitionBy(len(spans), int)
    return blocks.mapPartitionsWithIndex(lambda block, parts: [merge.block(spans[block], parts)])


def _route(
    events: Events, piece: Any, known: tuple[np.ndarray, np.ndarray], spans: list[Span]
) -> Iterator[tuple[int, _Piece]]:
    places, first = (_positions(events.users, known[0]), _positions(events.items, known[1])), 0
    for side, own in enumerate(places):
        ranges = [span.rows for span in spans if span.side == side]
        for block, kept in groups(block_labels(ranges)[own], len(ranges)):
            cells = events.cells(own, places[1 - side]).take(kept)
            cells.rows[:] -= ranges[block].start
            yield first + block, piece(cells, None if events.times is None else events.times[kept])
        first += len(ranges)


def _route_by_range(
    events: Events, piece: Any, known: tuple[np.ndarray, np.ndarray], spans: list[Span]
) -> Iterator[tuple[int, _Piece]]:
    users, cells = (
        events.users,
        events.cells(events.users.codes, _positions(events.items, known[1])),
    )
    starts = np.searchsorted(users.distinct, known[0][[span.rows.start for span in spans[1:]]])
    ranges = [slice(*ends) for ends in pairwise([0, *starts.tolist(), len(users.distinct)])]
    for block, kept in groups(block_labels(ranges)[users.codes], len(ranges)):
        own = cells.take(kept)
        own.rows[:] -= ranges[block].start
        yield block, piece(own, None, users.distinct[ranges[block]])


def _positions(ids: Ids, known: np.ndarray) -> np.ndarray:
    positions = np.searchsorted(known, ids.distinct)
    if (known.take(positions, mode="clip") != ids.distinct).any():
        raise RuntimeError(
            "interactions gave other rows when Spark computed it again. Write it out, or "
            "checkpoint it, before fit."
        )
    return positions.astype(np.int32)[ids.codes]
