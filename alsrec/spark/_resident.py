"""Data whose users stay on the executors, so that the driver's memory does not grow with them."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from pyspark import RDD

from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._core import Settings
from alsrec._core.dataset import sum_by_row
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.features import FeaturePair
from alsrec._data.feedback import Feedback
from alsrec._kernels.rows import Terms
from alsrec.spark import _resident_sides
from alsrec.spark._blocks import Block, Merge
from alsrec.spark._cluster import Resources, add_up, gather, map_blocks
from alsrec.spark._dataset import SparkDataset
from alsrec.spark._resident_tasks import Weighing

T = TypeVar("T")


class ResidentDataset(SparkDataset):
    """Cached blocks of users, each of which numbers its own.

    On the driver, the users' side has a row for each user that was singled out for a trial, and a
    last one that stands for all the others. Only `shape` has the true number.

    Attributes
    ----------
    blocks : RDD
        One `Entries` in each partition.
    item_spans : list of slice
        The items that each task of their half-step solves.
    shown : list of ndarray
        For each block, the rows of the users who were singled out.
    """

    def __init__(
        self,
        resources: Resources,
        merged: RDD,
        item_spans: list[slice],
        merge: Merge,
        features: FeaturePair,
    ) -> None:
        super().__init__(resources, merge, features)
        informative, self.item_spans = merge.feedback.informative, item_spans
        self.blocks = merged.map(lambda block: informative(block.entries))
        (self._item_counts,) = add_up(merged.map(partial(_item_counts, merge.feedback)))
        self.shown = [np.empty(0, np.intp)] * merged.getNumPartitions()
        self._shown_entries = Entries.empty((0, self.shape[ITEMS]), self.dtype)
        self._refuse_zeros()

    def by_user(self, function: Callable[[Entries], T]) -> list[T]:
        return gather(self.blocks, function, range(len(self.shown)))

    def total(self, function: Callable[[Entries], np.ndarray]) -> np.ndarray:
        return add_up(self.blocks.map(lambda entries: (function(entries),)))[0]

    def counts(self, side: int) -> np.ndarray:
        of_items, of_shown = np.asarray(self._item_counts), self._shown_entries.counts
        return of_items if side == ITEMS else np.append(of_shown, of_items.sum() - of_shown.sum())

    def count_users(self, least: int) -> tuple[int, int]:
        n_users, n_entries = np.sum(self.by_user(partial(_count_users, least)), axis=0).tolist()
        return n_users, n_entries

    def single_out(self, least: int, step: int) -> tuple[Self, np.ndarray]:
        sizes = [n_users for n_users, _ in self.by_user(partial(_count_users, least))]
        firsts = -np.cumsum([0, *sizes]) % step

        def choose(number: int, entries: Entries) -> tuple[np.ndarray, Entries]:
            rows = np.flatnonzero(entries.counts >= least)[firsts[number] :: step]
            return rows, entries.take(rows)

        twin = copy.copy(self)
        shown, parts = zip(*map_blocks(self.blocks, choose).collect(), strict=True)
        vars(twin).update(shown=list(shown), _shown_entries=Entries.stack(parts))
        return twin, np.arange(sum(map(len, shown)))

    def take(self, users: np.ndarray) -> Entries:
        return self._shown_entries.take(users)

    def sum_by_user(self, item_values: np.ndarray) -> np.ndarray:
        sums = sum_by_row(self._shown_entries, item_values)
        return np.append(sums, sums.dtype.type(0))

    def without(self, users: np.ndarray, items: np.ndarray) -> Self:
        owners = np.arange(len(self.shown)).repeat([*map(len, self.shown)])[users]
        rows = np.concatenate(self.shown)[users]

        def less(number: int, entries: Entries) -> Entries:
            return entries.without(rows[owners == number], items[owners == number])

        twin = copy.copy(self)
        vars(twin).update(
            blocks=map_blocks(self.blocks, less),
            _shown_entries=self._shown_entries.without(users, items),
            _item_counts=self.counts(ITEMS) - np.bincount(items, minlength=self.shape[ITEMS]),
        )
        return twin

    def weigh(self, weighing: Callable[[Entries], Terms], n_threads: int) -> tuple[Any, Any]:
        """Only a recipe, which `make_sides` takes."""
        return Weighing(weighing), Weighing(weighing)

    def make_sides(
        self, terms: tuple[Weighing, Weighing], objective: Objective, _: Any, settings: Settings
    ) -> tuple[Sides, Objective]:
        return _resident_sides.make_sides(self, terms[USERS], objective, settings)


def _item_counts(feedback: Feedback, block: Block | ValueError) -> tuple[np.ndarray] | ValueError:
    if isinstance(block, ValueError):
        return block
    entries = feedback.informative(block.entries)
    return (np.bincount(entries.indices, minlength=entries.n_columns),)


def _count_users(least: int, entries: Entries) -> tuple[int, int]:
    counts = entries.counts[entries.counts >= least]
    return len(counts), int(counts.sum())
