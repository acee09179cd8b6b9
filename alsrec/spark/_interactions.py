"""The alternating loop's view of blocks that are cached on executors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from pyspark import RDD, Broadcast
from scipy import sparse

from alsrec._als.interactions import LocalInteractions, LocalRowSet, RowSet
from alsrec._als.side import ITEMS, USERS, Rows
from alsrec._data.entries import Entries
from alsrec._kernels import dense
from alsrec._kernels.rows import RowProblem, Solver, Terms
from alsrec._recommender.events import as_entries
from alsrec.spark._blocks import Span
from alsrec.spark._cluster import Resources, gather, raise_errors, task_threads

T = TypeVar("T")

_DIGIT = 16  # The bits of the median that one job finds.


class SparkInteractions:
    """`Interactions` over the partitions of `shuffle_into_blocks`."""

    def __init__(
        self,
        sums: RDD,
        spans: list[Span],
        shape: tuple[int, int],
        dtype: np.dtype,
        resources: Resources,
    ) -> None:
        self.shape, self.dtype, self.context = shape, dtype, resources.context
        self._sums, self._spans = sums, spans
        self._blocks = resources.cache(sums.mapValues(_checked_entries))
        counts = gather(self._blocks, _counts, range(len(spans)))
        raise_errors(counts)
        self._counts = self.by_side(counts)

    def counts(self, side: int) -> np.ndarray:
        return self._counts[side]

    def run(self, function: Callable[[slice, Entries], T], *sides: int) -> list[T]:
        """`function` of the rows and entries of each block of `sides`, in one job."""
        return gather(self._blocks, partial(_apply, function), self._partitions(*sides))

    def spans(self, side: int) -> list[slice]:
        return [span.rows for span in self._spans if span.side == side]

    def by_side(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        """Join an array for each block into one for each side."""
        return [np.concatenate([parts[p] for p in self._partitions(s)]) for s in (USERS, ITEMS)]

    def _partitions(self, *sides: int) -> list[int]:
        return [number for number, span in enumerate(self._spans) if span.side in sides]

    def history(self) -> sparse.csr_array:
        """All the sums, on the driver. A job for each block keeps them out of its Java heap."""
        parts = [gather(self._sums, itemgetter(1), [p])[0] for p in self._partitions(USERS)]
        return sparse.vstack(parts, format="csr")

    def summarize(self, function: Callable[[Entries], T]) -> list[T]:
        return [part for parts in self.run(partial(_summaries, function), USERS) for part in parts]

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

    def weigh(self, to_terms: Callable[[Entries], Terms], n_threads: int) -> tuple[RowSet, RowSet]:
        weighed = _Weighed(self, to_terms)
        return SparkRowSet(weighed, USERS), SparkRowSet(weighed, ITEMS)


@dataclass
class _Weighed:
    """Each task weighs its own entries, which costs less than caching them a second time."""

    data: SparkInteractions
    to_terms: Callable[[Entries], Terms]

    @cached_property
    def totals(self) -> list[np.ndarray]:
        return self.data.by_side(self.data.run(partial(_totals, self.to_terms), USERS, ITEMS))


class SparkRowSet:
    """A `RowSet` whose methods each run one job on the cached blocks, so lineage never grows."""

    def __init__(self, weighed: _Weighed, side: int) -> None:
        self._weighed, self._side = weighed, side
        self.counts = weighed.data.counts(side)

    def totals(self, n_threads: int) -> np.ndarray:
        return self._weighed.totals[self._side]

    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray:
        return np.concatenate(self._run(_cover, column_weight))

    def solve(self, problem: RowProblem, solver: Solver, rows: Rows, n_threads: int) -> np.ndarray:
        # Only CG starts from the rows' present values.
        start = rows.factors if solver.steps and rows.factors.any() else None
        step = _HalfStep(problem, solver, start, rows.bias, rows.variances is not None)
        total, spans = np.zeros(2), self._weighed.data.spans(self._side)
        for span, (solved, losses) in zip(spans, self._run(_solve, step), strict=True):
            for name, array in solved.items():
                getattr(rows, name)[span] = array
            total += losses
        return total

    def _run(self, function: Callable[..., T], value: Any) -> list[T]:
        data = self._weighed.data
        with Resources(data.context) as resources:
            task = partial(function, resources.broadcast(value), self._weighed.to_terms)
            return data.run(task, self._side)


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


def _solve(
    shared: Broadcast, to_terms: Callable[[Entries], Terms], span: slice, entries: Entries
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    step, n_rows = shared.value, entries.shape[0]
    problem, dtype = step.problem.for_rows(span), step.bias.dtype
    solved = {
        "factors": dense.aligned(n_rows, problem.fixed.shape[1], dtype),
        "bias": step.bias[span].copy(),
    }
    if step.factors is not None:
        solved["factors"][:] = step.factors[span]
    if step.has_variances:
        solved["variances"] = np.zeros((n_rows, len(problem.mean)), dtype)
    rows = Rows(weight=np.ones(n_rows, dtype), **solved)
    return solved, LocalRowSet(to_terms(entries)).solve(problem, step.solver, rows, task_threads())


def _cover(
    shared: Broadcast, to_terms: Callable[[Entries], Terms], span: slice, entries: Entries
) -> np.ndarray:
    return to_terms(entries).cover(shared.value, task_threads())


def _totals(to_terms: Callable[[Entries], Terms], span: slice, entries: Entries) -> np.ndarray:
    return to_terms(entries).totals(task_threads())


def _summaries(function: Callable[[Entries], T], span: slice, entries: Entries) -> list[T]:
    return LocalInteractions(entries).summarize(function)


def _next_digits(entries: Entries, prefixes: set[int], shift: int) -> dict[int, np.ndarray]:
    """For each prefix, the digits that follow it in the absolute values, above their counts."""
    bits = np.abs(entries.values).view(f"u{entries.values.itemsize}") >> shift
    return {
        prefix: np.array(np.unique_counts(bits[bits >> _DIGIT == prefix] % 2**_DIGIT), np.int64)
        for prefix in prefixes
    }


def _checked_entries(sums: sparse.csr_array) -> Entries | ValueError:
    try:
        return as_entries(sums)
    except ValueError as error:
        return ValueError(str(error).replace("y or sample_weight", "A value or weight"))


def _counts(block: tuple[Span, Entries | ValueError]) -> np.ndarray | ValueError:
    _, entries = block
    return entries if isinstance(entries, ValueError) else entries.counts


def _apply(function: Callable[[slice, Entries], T], block: tuple[Span, Entries]) -> T:
    return function(block[0].rows, block[1])
