"""A fit in which the driver holds both sides' factors, and broadcasts them in each half-step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self, TypeVar

import numpy as np
from pyspark import RDD

from alsrec._core.dataset import sum_by_row
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.features import FeaturePair
from alsrec._kernels.rows import RowProblem, RowSet, Solver, Terms, Unknowns
from alsrec._time.fading import Fading
from alsrec._time.log import latest_by_row
from alsrec.spark._blocks import Block, Merge, Span
from alsrec.spark._cluster import Resources, gather, raise_errors, task_threads
from alsrec.spark._dataset import SparkDataset
from alsrec.spark._half_step import HalfStep, put_together

T = TypeVar("T")


class BroadcastDataset(SparkDataset):
    """The cached partitions of `shuffle_into_blocks`, by user and by item."""

    def __init__(
        self,
        resources: Resources,
        merged: RDD,
        spans: list[Span],
        merge: Merge,
        features: FeaturePair,
    ) -> None:
        super().__init__(resources, merge, features)
        self._merged, self._spans = merged, spans
        counts = gather(merged, merge.counts, range(len(spans)))
        raise_errors(counts)
        sides = [[counts[number] for number in self._partitions(side)] for side in (USERS, ITEMS)]
        self._counts = [np.concatenate(parts) for parts in sides]
        self._refuse_zeros()

    def counts(self, side: int) -> np.ndarray:
        return self._counts[side]

    def sum_by_user(self, item_values: np.ndarray) -> np.ndarray:
        return np.concatenate(self.by_user(lambda part: sum_by_row(part, item_values)))

    def take(self, users: np.ndarray) -> Entries:
        def own(span: slice, part: Entries) -> Entries:
            return part.take(users[(users >= span.start) & (users < span.stop)] - span.start)

        return Entries.stack(self.run(own, USERS))

    def without(self, users: np.ndarray, items: np.ndarray) -> Self:
        def less(block: Block) -> Block:
            side, rows = block.span
            own, other = (users, items) if side == USERS else (items, users)
            here = (rows.start <= own) & (own < rows.stop)
            return Block(block.span, block.entries.without(own[here] - rows.start, other[here]))

        return self._of(self._merged.map(less))

    def faded(self, entries: Entries, fading: Fading | None) -> Self:
        if fading is None or self.log is None:
            return self
        latest = self.resources.broadcast(latest_by_row(self.log))

        def fade(block: Block) -> Block:
            span, entries, log = block
            assert log is not None
            return Block(span, fading(entries, log, latest.value if span.side == ITEMS else None))

        return self._of(self.resources.cache(self._merged.map(fade)))

    def weigh(self, weighing: Callable[[Entries], Terms], n_threads: int) -> tuple[RowSet, RowSet]:
        return SparkRowSet(self, USERS, weighing), SparkRowSet(self, ITEMS, weighing)

    def by_user(self, function: Callable[[Entries], T]) -> list[T]:
        return self.run(lambda _, entries: function(entries), USERS)

    def run(self, function: Callable[[slice, Entries], T], side: int) -> list[T]:
        """`function` of the rows and entries of each block of a side, in one job."""
        informative = self.feedback.informative  # A task must not take `self` along.
        return gather(
            self._merged,
            lambda block: function(block.span.rows, informative(block.entries)),
            self._partitions(side),
        )

    def spans(self, side: int) -> list[slice]:
        return [span.rows for span in self._spans if span.side == side]

    def collect(self, field: str) -> Entries:
        """All users' "entries" or "log". A job for each block keeps them out of the Java heap."""
        numbers = self._partitions(USERS)
        return Entries.stack([gather(self._merged, attrgetter(field), [n])[0] for n in numbers])

    def _partitions(self, side: int) -> list[int]:
        return [number for number, span in enumerate(self._spans) if span.side == side]

    def _of(self, merged: RDD) -> Self:
        return type(self)(self.resources, merged, self._spans, self._merge, self.features)


@dataclass(frozen=True)
class SparkRowSet:
    """A `RowSet` whose methods each run one job on the cached blocks, so lineage never grows.

    Each task weighs its own entries, which costs less than caching them a second time.
    """

    data: BroadcastDataset
    side: int
    weighing: Callable[[Entries], Terms]
    factor: float = 1.0
    scales: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def counts(self) -> np.ndarray:
        return self.data.counts(self.side)

    def times(self, factor: float) -> Self:
        return replace(self, factor=self.factor * factor)

    def scaled(self, rows: np.ndarray, columns: np.ndarray) -> Self:
        return replace(self, scales=(rows, columns))

    def totals(self, n_threads: int) -> np.ndarray:
        return np.concatenate(self._run(lambda _, __, terms: terms.totals(task_threads()), None))

    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray:
        parts = self._run(
            lambda weight, _, terms: terms.cover(weight, task_threads()), column_weight
        )
        return np.concatenate(parts)

    def solve(
        self, problem: RowProblem, solver: Solver, unknowns: Unknowns, n_threads: int
    ) -> np.ndarray:
        parts = self._run(HalfStep.solve, HalfStep.of(problem, solver, unknowns))
        return put_together(unknowns, self.data.spans(self.side), parts)

    def _run(self, function: Callable[[Any, slice, Terms], T], value: Any) -> list[T]:
        """`function` of a broadcast value, and of each block's rows and terms."""
        weighing, factor = self.weighing, self.factor  # A task must not take `self` along.

        def on_block(span: slice, entries: Entries) -> T:
            (value, scales), terms = sent.value, weighing(entries).times(factor)
            if scales is not None:
                terms = terms.scaled(scales[0][span], scales[1])
            return function(value, span, terms)

        with Resources(self.data.resources.context) as resources:
            sent = resources.broadcast((value, self.scales))
            return self.data.run(on_block, self.side)
