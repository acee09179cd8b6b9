"""The alternating loop's view of blocks that are cached on executors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, Self, TypeVar

import numpy as np
from pyspark import RDD

from alsrec._core import Dataset
from alsrec._core.dataset import blocks, sum_by_row
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.features import FeaturePair
from alsrec._data.feedback import Feedback
from alsrec._kernels import dense
from alsrec._kernels.rows import RowProblem, RowSet, Solver, Terms, Unknowns
from alsrec.spark._blocks import Merge, Span
from alsrec.spark._cluster import Resources, gather, raise_errors, task_threads

T = TypeVar("T")

_DIGIT = 16  # The bits of the median that one job finds.


class SparkDataset(Dataset):
    """A `Dataset` over the cached partitions of `shuffle_into_blocks`. It has no `entries`."""

    def __init__(self, merged: RDD, spans: list[Span], merge: Merge, features: FeaturePair) -> None:
        self._merged, self._spans, self._merge, self.context = merged, spans, merge, merged.context
        self.dtype, self.feedback, self.features = merge.dtype, merge.feedback, features
        self._blocks = merged.mapValues(partial(_informative, merge.feedback))
        counts = gather(self._blocks, _counts, range(len(spans)))
        raise_errors(counts)
        self._counts = self.by_side(counts)
        self.shape = len(self._counts[USERS]), len(self._counts[ITEMS])
        if not self._counts[USERS].any():
            raise ValueError("There is nothing to learn from: every count is zero.")

    def sum_by_user(self, item_values: np.ndarray) -> np.ndarray:
        return np.concatenate(self.run(lambda _, part: sum_by_row(part, item_values), USERS))

    def take(self, users: np.ndarray) -> Entries:
        def own(span: slice, part: Entries) -> Entries:
            return part.take(users[(users >= span.start) & (users < span.stop)] - span.start)

        return Entries.stack(self.run(own, USERS))

    def without(self, users: np.ndarray, items: np.ndarray) -> "SparkDataset":
        def less(block: tuple[Span, Entries]) -> tuple[Span, Entries]:
            (side, rows), part = block
            own, other = (users, items) if side == USERS else (items, users)
            here = (rows.start <= own) & (own < rows.stop)
            return block[0], part.without(own[here] - rows.start, other[here])

        return SparkDataset(self._merged.map(less), self._spans, self._merge, self.features)

    def counts(self, side: int) -> np.ndarray:
        return self._counts[side]

    def run(self, function: Callable[[slice, Entries], T], *sides: int) -> list[T]:
        """`function` of the rows and entries of each block of `sides`, in one job."""
        return gather(self._blocks, lambda b: function(b[0].rows, b[1]), self._partitions(*sides))

    def spans(self, side: int) -> list[slice]:
        return [span.rows for span in self._spans if span.side == side]

    def by_side(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        """Join an array for each block into one for each side."""
        return [np.concatenate([parts[p] for p in self._partitions(s)]) for s in (USERS, ITEMS)]

    def _partitions(self, *sides: int) -> list[int]:
        return [number for number, span in enumerate(self._spans) if span.side in sides]

    def history(self) -> Entries:
        """All entries, on the driver. A job for each block keeps them out of its Java heap."""
        parts = [gather(self._merged, itemgetter(1), [p])[0] for p in self._partitions(USERS)]
        return Entries.stack(parts)

    def summarize(self, function: Callable[[Entries], T]) -> list[T]:
        found = self.run(lambda _, entries: [*map(function, blocks(entries))], USERS)
        return [part for parts in found for part in parts]

    def median(self) -> float:
        """Find the two middle values digit by digit: positive floats sort as their bits do."""
        n_entries = int(self._counts[USERS].sum())
        ranks, found = [(n_entries - 1) // 2, n_entries // 2], [0, 0]
        for shift in range(8 * self.dtype.itemsize - _DIGIT, -1, -_DIGIT):
            tallies = self.summarize(partial(_next_digits, prefixes=set(found), shift=shift))
            for middle, prefix in enumerate(found):
                digits, counts = np.hstack([tally[prefix] for tally in tallies])
                below = np.append(0, np.bincount(digits, counts).cumsum())
                digit = int(np.searchsorted(below, ranks[middle], "right")) - 1
                ranks[middle] -= int(below[digit])
                found[middle] = prefix << _DIGIT | digit
        return float(np.array(found, f"u{self.dtype.itemsize}").view(self.dtype).mean())

    def weigh(self, weighing: Callable[[Entries], Terms], n_threads: int) -> tuple[RowSet, RowSet]:
        return SparkRowSet(self, USERS, weighing), SparkRowSet(self, ITEMS, weighing)


@dataclass(frozen=True)
class SparkRowSet:
    """A `RowSet` whose methods each run one job on the cached blocks, so lineage never grows.

    Each task weighs its own entries, which costs less than caching them a second time.
    """

    data: SparkDataset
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
        factors, bias, variances = unknowns
        start = factors if solver.steps and factors.any() else None  # Only CG starts from them.
        step = _HalfStep(problem, solver, start, bias, variances is not None)
        total, spans = np.zeros(2), self.data.spans(self.side)
        for span, (solved, losses) in zip(spans, self._run(_solve, step), strict=True):
            for array, part in zip(unknowns, solved, strict=True):
                if array is not None:
                    array[span] = part
            total += losses
        return total

    def _run(self, function: Callable[[Any, slice, Terms], T], value: Any) -> list[T]:
        """`function` of a broadcast value, and of each block's rows and terms."""
        weighing, factor = self.weighing, self.factor  # A task must not take `self` along.

        def on_block(span: slice, entries: Entries) -> T:
            (value, scales), terms = sent.value, weighing(entries).times(factor)
            if scales is not None:
                terms = terms.scaled(scales[0][span], scales[1])
            return function(value, span, terms)

        with Resources(self.data.context) as resources:
            sent = resources.broadcast((value, self.scales))
            return self.data.run(on_block, self.side)


@dataclass
class _HalfStep:
    """What a half-step broadcasts."""

    problem: RowProblem
    solver: Solver
    factors: np.ndarray | None
    bias: np.ndarray
    has_variances: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickle loses the alignment. A worker unpickles once, however many blocks it solves.
        vars(self).update(state)
        self.problem = replace(self.problem, fixed=dense.aligned_copy(self.problem.fixed))


def _solve(step: _HalfStep, span: slice, terms: Terms) -> tuple[Unknowns, np.ndarray]:
    n_rows = span.stop - span.start
    problem, dtype = step.problem.for_rows(span), step.bias.dtype
    factors = dense.aligned(n_rows, problem.fixed.shape[1], dtype)
    if step.factors is not None:
        factors[:] = step.factors[span]
    variances = np.zeros((n_rows, len(problem.mean)), dtype) if step.has_variances else None
    solved = factors, step.bias[span].copy(), variances
    return solved, terms.solve(problem, step.solver, solved, task_threads())


def _next_digits(entries: Entries, prefixes: set[int], shift: int) -> dict[int, np.ndarray]:
    """For each prefix, the digits that follow it in the absolute values, above their counts."""
    bits = np.abs(entries.values).view(f"u{entries.values.itemsize}") >> shift
    return {
        prefix: np.array(np.unique_counts(bits[bits >> _DIGIT == prefix] % 2**_DIGIT), np.int64)
        for prefix in prefixes
    }


def _informative(feedback: Feedback, entries: Entries | ValueError) -> Entries | ValueError:
    return entries if isinstance(entries, ValueError) else feedback.informative(entries)


def _counts(block: tuple[Span, Entries | ValueError]) -> np.ndarray | ValueError:
    _, entries = block
    return entries if isinstance(entries, ValueError) else entries.counts
