"""Partition the events by user and by item into sparse blocks."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD, Broadcast

from alsrec._data.feedback import Cells, Feedback
from alsrec._data.ids import Ids
from alsrec._kernels.sparse import even_bounds
from alsrec._recommender.events import Events
from alsrec.spark._chunks import IdCounts, groups

_BLOCK_ENTRIES = 2**23


class Span(NamedTuple):
    """The rows that one block holds."""

    side: int
    rows: slice


class Merge(NamedTuple):
    """How a block's events become entries."""

    feedback: Feedback
    shape: tuple[int, int]
    dtype: np.dtype

    def block(self, span: Span, pieces: Iterable[tuple[int, Any]]) -> tuple[Span, Any]:
        # Pieces arrive in any order, and the rounding of a repeated pair's sum depends on it.
        ordered = [cells for _, cells in sorted(dict(piece for _, piece in pieces).items())]
        nothing = Cells(np.empty(0, int), np.empty(0, int), np.empty(0, self.dtype), None)
        columns = zip(*ordered or [nothing], strict=True)
        cells: Any = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
        del ordered, columns
        cells[0] -= span.rows.start
        shape = span.rows.stop - span.rows.start, self.shape[1 - span.side]
        try:
            return span, self.feedback.merge(Cells(*cells), shape)
        except ValueError as error:
            return span, ValueError(str(error).replace("y or sample_weight", "A value or weight"))


def plan_blocks(
    ids: Iterable[IdCounts], shape: tuple[int, int], k: int, slots: int, n_blocks: int | None
) -> list[Span]:
    """Cut each side into ranges of about equal work: `n_blocks`, or whole waves of `slots`."""
    spans = []
    for side, (_, counts, _) in enumerate(ids):
        # Sending a row's factors home takes about as long as solving k / 4 entries.
        work = np.full(shape[side], k // 4)
        work[: len(counts)] += counts
        wanted = n_blocks or slots * ceil(work.sum() / (slots * _BLOCK_ENTRIES))
        bounds = np.unique(even_bounds(np.append(0, work.cumsum()), min(wanted, shape[side])))
        spans += [Span(side, slice(*ends)) for ends in pairwise(bounds.tolist())]
    return spans


def shuffle_into_blocks(chunks: RDD, known: Broadcast, spans: list[Span], merge: Merge) -> RDD:
    """For each span, a partition that holds the span and its entries, or the error in merging them.

    `known` holds the sorted ids of both sides.
    """
    pieces = chunks.mapPartitionsWithIndex(partial(_route, known=known, spans=spans))
    blocks = pieces.partitionBy(len(spans), int)
    return blocks.mapPartitionsWithIndex(lambda block, parts: [merge.block(spans[block], parts)])


def _route(
    partition: int, chunks: Iterable[Events], known: Broadcast, spans: list[Span]
) -> Iterator[tuple[int, Any]]:
    for number, events in enumerate(chunks):
        places = _positions(events.users, known.value[0]), _positions(events.items, known.value[1])
        for side, own in enumerate(places):
            blocks = [block for block, span in enumerate(spans) if span.side == side]
            lengths = [spans[block].rows.stop - spans[block].rows.start for block in blocks]
            labels = np.array(blocks, np.min_scalar_type(len(spans))).repeat(lengths)
            for block, kept in groups(labels[own], len(spans)):
                yield block, ((partition, number), events.cells(own, places[1 - side]).take(kept))


def _positions(ids: Ids, known: np.ndarray) -> np.ndarray:
    positions = np.searchsorted(known, ids.distinct)
    if (known.take(positions, mode="clip") != ids.distinct).any():
        raise RuntimeError(
            "interactions gave other rows when Spark computed it again. Write it out, or "
            "checkpoint it, before fit."
        )
    return positions.astype(np.int32)[ids.codes]
