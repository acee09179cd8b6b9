"""List the ids in chunks of events, and count the events of each."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pandas.util import hash_array
from pyspark import RDD

from alsrec._data.entries import SIDES, USERS
from alsrec._data.ids import IdType, holds_text, read_ids
from alsrec._recommender.events import Events
from alsrec.spark._cluster import raise_errors, task_slots

_SAMPLE = 2**18  # Enough ids to cut the users into some thousands of even ranges.


class IdCounts(NamedTuple):
    """The sorted, plain ids of one side, and the number of events of each."""

    ids: np.ndarray
    counts: np.ndarray
    type: IdType
    #: In a sample, how many ids each stands for. Its count is theirs together.
    sizes: np.ndarray | None = None

    @property
    def n_ids(self) -> int:
        return len(self.ids) if self.sizes is None else int(self.sizes.sum())


def count_ids(chunks: RDD, all_users: bool) -> tuple[IdCounts, IdCounts]:
    """The items, and all users or a sample. A shuffle merges the chunks' lists on the executors."""
    n_buckets = max(task_slots(chunks.context), chunks.getNumPartitions() // 8)
    pieces = chunks.flatMap(partial(_by_bucket, n_buckets=n_buckets))
    merge = partial(_merge_bucket, most_users=None if all_users else _SAMPLE // n_buckets + 1)
    found = pieces.partitionBy(n_buckets, int).mapPartitions(merge).collect()
    raise_errors(found)
    if not found:
        raise ValueError(
            "There is nothing to learn from: interactions has no rows, or each has a zero weight "
            "or count."
        )
    users, items = (_merged([part for s, part in found if s == side]) for side in SIDES)
    return users, items


def groups(labels: np.ndarray, n_labels: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each label that occurs, and its places in ascending order."""
    labels = labels.astype(np.min_scalar_type(n_labels), copy=False)  # Small ones radix-sort.
    order = np.argsort(labels, kind="stable")
    for label, places in enumerate(np.split(order, np.bincount(labels).cumsum()[:-1])):
        if len(places):
            yield label, places


def _by_bucket(chunk: Events | Exception, n_buckets: int) -> Iterator[tuple[int, Any]]:
    if isinstance(chunk, Exception):
        yield 0, chunk
        return
    for side, ids in enumerate((chunk.users, chunk.items)):
        counts = np.bincount(ids.codes, minlength=len(ids.distinct))
        for bucket, places in groups(_hashes(ids.distinct) % np.uint64(n_buckets), n_buckets):
            yield bucket, (side, IdCounts(ids.distinct[places], counts[places], ids.type))


def _hashes(ids: np.ndarray) -> np.ndarray:
    # One number is held as int64 in some chunks and as an object in others.
    return hash_array(ids if holds_text(ids) else ids.astype(float), categorize=False)


def _merge_bucket(pieces: Iterable[tuple[int, Any]], most_users: int | None) -> Iterator[Any]:
    parts = [part for _, part in pieces]
    if errors := [part for part in parts if isinstance(part, Exception)]:
        yield errors[0]
        return
    for side in SIDES:
        if found := [part for s, part in parts if s == side]:
            merged = _merged(found)
            yield side, _sample(merged, most_users) if side == USERS and most_users else merged


def _merged(parts: list[IdCounts]) -> IdCounts:
    ids = read_ids(np.concatenate([part.ids for part in parts]), "ids")

    def sums(arrays: list[Any]) -> np.ndarray:
        return np.bincount(ids.codes, np.concatenate(arrays)).astype(np.int64)

    sizes = None if parts[0].sizes is None else sums([part.sizes for part in parts])
    return IdCounts(ids.distinct, sums([part.counts for part in parts]), parts[0].type, sizes)


def _sample(whole: IdCounts, size: int) -> IdCounts:
    """About `size` ids. Every bucket starts elsewhere, or their samples would bunch together."""
    step = len(whole.ids) // size + 1
    starts = np.union1d(
        [0], np.arange(int(_hashes(whole.ids[:1])[0] >> 32) % step, len(whole.ids), step)
    )
    counts, sizes = np.add.reduceat(whole.counts, starts), np.diff(starts, append=len(whole.ids))
    return IdCounts(whole.ids[starts], counts, whole.type, sizes)
