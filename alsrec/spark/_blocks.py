"""Partition the events by user and by item into sparse blocks."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD, Broadcast
from scipy import sparse

from alsrec._data.ids import Ids
from alsrec._kernels.sparse import even_bounds
from alsrec._recommender.events import Events, add_up
from alsrec.spark._chunks import IdCounts, groups

_BLOCK_ENTRIES = 2**23


class Span(NamedTuple):
    """The rows that one block holds."""

    side: int
    rows: slice


def plan_blocks(
    censuses: tuple[IdCounts, IdCounts],
    shape: tuple[int, int],
    k: int,
    slots: int,
    n_blocks: int | None,
) -> list[Span]:
    """Cut each side into ranges of about equal work: `n_blocks`, or whole waves of `slots`."""
    spans = []
    for side, census in enumerate(censuses):
        # Sending a row's factors home takes about as long as solving k / 4 entries.
        work = np.full(shape[side], k // 4)
        work[: len(census.counts)] += census.counts
        wanted = n_blocks or slots * ceil(work.sum() / (slots * _BLOCK_ENTRIES))
        bounds = np.unique(even_bounds(np.append(0, work.cumsum()), min(wanted, shape[side])))
        spans += [Span(side, slice(*ends)) for ends in pairwise(bounds.tolist())]
    return spans


def shuffle_into_blocks(
    chunks: RDD, known: Broadcast, spans: list[Span], shape: tuple[int, int], dtype: np.dtype
) -> RDD:
    """For each span, a partition that holds (span, the matrix of its pairs' sums).

    `known` holds the sorted ids of both sides.
    """
    pieces = chunks.mapPartitionsWithIndex(partial(_route, known=known, spans=spans))
    return pieces.partitionBy(len(spans), int).mapPartitionsWithIndex(
        partial(_assemble, spans=spans, shape=shape, dtype=dtype)
    )


def _route(
    partition: int, chunks: Iterable[Events], known: Broadcast, spans: list[Span]
) -> Iterator[tuple[int, Any]]:
    for number, (users, items, amounts) in enumerate(chunks):
        places = _positions(users, known.value[0]), _positions(items, known.value[1])
        for side, own in enumerate(places):
            blocks = [block for block, span in enumerate(spans) if span.side == side]
            lengths = [spans[block].rows.stop - spans[block].rows.start for block in blocks]
            labels = np.array(blocks, np.min_scalar_type(len(spans))).repeat(lengths)
            for block, kept in groups(labels[own], len(spans)):
                piece = own[kept], places[1 - side][kept], amounts[kept]
                yield block, ((partition, number), piece)


def _positions(ids: Ids, known: np.ndarray) -> np.ndarray:
    positions = np.searchsorted(known, ids.distinct)
    if (known.take(positions, mode="clip") != ids.distinct).any():
        raise RuntimeError(
            "interactions gave other rows when Spark computed it again. Write it out, or "
            "checkpoint it, before fit."
        )
    return positions.astype(np.int32)[ids.codes]


def _assemble(
    block: int,
    pieces: Iterable[tuple[int, Any]],
    spans: list[Span],
    shape: tuple[int, int],
    dtype: np.dtype,
) -> Iterator[tuple[Span, sparse.csr_array]]:
    side, rows = span = spans[block]
    # Pieces arrive in any order, and the rounding of a repeated pair's sum depends on it.
    ordered = [piece for _, piece in sorted(dict(piece for _, piece in pieces).items())]
    nothing = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, dtype)
    own, other, amounts = map(np.concatenate, zip(nothing, *ordered, strict=True))
    del ordered
    own -= rows.start
    yield span, add_up(own, other, amounts, (rows.stop - rows.start, shape[1 - side]))
