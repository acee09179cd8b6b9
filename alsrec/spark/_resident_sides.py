"""The alternating loop's two sides, when the users' factors stay on the executors.

The users' half-step broadcasts the items and caches the new factors beside their entries. The
items' half-step shuffles each user's factors to the ranges of items that this user has.
"""

import copy
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pyspark import RDD

from alsrec._als.objective import Objective, damped
from alsrec._als.prior import ALSRows, Prior
from alsrec._als.side import Side, Sides
from alsrec._core import Rows, Settings
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._kernels.rows import RowProblem, Solver, Unknowns
from alsrec.spark._cluster import Resources, add_up, map_blocks, task_threads
from alsrec.spark._half_step import HalfStep, put_together
from alsrec.spark._resident_tasks import Users, UserStep, Weighing, send_to_items, solve_items

if TYPE_CHECKING:
    from alsrec.spark._resident import ResidentDataset

#: Each task carries the lineage since the last shuffle, and a long one overflows Java's stack.
_LONGEST_LINEAGE = 25


def make_sides(
    data: "ResidentDataset", weighing: Weighing, objective: Objective, settings: Settings
) -> tuple[Sides, Objective]:
    """As `alsrec._als.alternation.make_sides`."""
    k, n_threads, counts = settings.n_components, settings.n_threads, data.counts(ITEMS)
    objective, n_active = _for_matrix(data, weighing, objective)
    users = ResidentUsers(data, weighing, objective, n_active, settings)
    terms: Any = _ItemTerms(counts, data, users, weighing, objective)
    items = Side(terms, objective.blank_rows(ITEMS, counts, k, data.dtype), k, n_threads)
    penalties = objective.row_penalties(ITEMS, terms, users.rows, n_threads)
    items.penalties = penalties.astype(data.dtype)
    return (users, items), objective


class _Counts(NamedTuple):
    """In the place of terms of which only the counts are read."""

    counts: np.ndarray


def _for_matrix(
    data: "ResidentDataset", weighing: Weighing, objective: Objective
) -> tuple[Objective, int]:
    """`Objective.for_matrix` of all blocks together, and the number of users who have entries."""
    items: Any = _Counts(data.counts(ITEMS))

    def size(entries: Entries) -> tuple[Objective, int, int] | None:
        if not (n_entries := len(entries.values)):
            return None
        sized = objective.for_matrix((weighing(entries), items), task_threads())
        return sized, n_entries, int(np.count_nonzero(entries.counts))

    parts, n_entries, n_active = zip(*filter(None, data.by_user(size)), strict=True)
    scale = 1 / np.average([1 / part.damping_scale for part in parts], weights=n_entries)
    totals = float(data.shape[USERS]), parts[0].total_weights[ITEMS]
    return replace(parts[0], damping_scale=float(scale), total_weights=totals), sum(n_active)


class _State(NamedTuple):
    """The users' factors are those in `blocks`, times `turn`."""

    blocks: RDD
    turn: np.ndarray | None = None
    #: How many half-steps led to them.
    depth: int = 0


@dataclass
class _RowsOfTrial(ALSRows):
    #: Where all users are, for the next trial fit to start from.
    state: Any = None


class ResidentUsers(Side):
    """Its `rows` are the users who were singled out, and then the mean user, who weighs as all do.

    If an executor is lost, Spark solves its blocks again from their entries and from the items of
    each sweep. So those broadcasts last until the fit ends, and no other block is needed. They are
    not even unpersisted: a reused Python worker would look for the deleted file.
    """

    def __init__(
        self,
        data: "ResidentDataset",
        weighing: Weighing,
        objective: Objective,
        n_active: int,
        settings: Settings,
    ) -> None:
        terms: Any = _Counts(data.counts(USERS))
        k, self._data, self._weighing = settings.n_components, data, weighing
        rows = objective.blank_rows(USERS, terms.counts, k, data.dtype)
        rows.gram_weight[:-1], rows.gram_weight[-1] = 0, n_active
        super().__init__(terms, rows, k, settings.n_threads)
        self.penalties, self.state = np.ones_like(rows.bias), _State(data.blocks)
        self._grams = np.zeros((2, k, k))

    def solve(
        self, fixed: Side, objective: Objective, solver: Solver, squares: np.ndarray
    ) -> np.ndarray:
        (before, turn, depth), resources = self.state, self._data.resources
        items = copy.copy(fixed)
        vars(items).update(terms=None, ridge=None, rows=replace(fixed.rows, feature_means=None))
        step = UserStep(items, self._weighing, objective, solver, squares, turn, self._data.shown)
        sent = resources.broadcast(step)

        def solve(number: int, block: Users | Entries) -> Users:
            return sent.value.solve(number, block)

        if solver.projects:  # That needs no start and gives no loss, so the items' job can do it.
            self.state = _State(map_blocks(self._data.blocks, solve))
            return np.zeros(2)
        source = _through_shuffle(before) if depth and not depth % _LONGEST_LINEAGE else before
        after = resources.cache(map_blocks(source, solve))
        losses, self._grams, shown = add_up(after.map(attrgetter("report")))
        self.state = _State(after, None, depth + 1)
        if depth:
            before.unpersist()
        shown[-1] /= self.rows.gram_weight[-1]
        self.rows.bias[:], self.rows.factors[:, : self.k] = shown[:, 0], shown[:, 1:]
        return losses

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        assert weights is None or weights is self.penalties
        return self._grams[int(weights is not None)]

    def rotate(self, matrix: np.ndarray, with_factors: bool = True) -> None:
        """The executors catch up when they next read the factors."""
        super().rotate(matrix)
        turn, self._grams = self.state.turn, matrix.T @ self._grams @ matrix
        self.state = self.state._replace(turn=matrix if turn is None else turn @ matrix)

    def clear(self) -> None:
        self.state = _State(self._data.blocks)

    def start_at(self, start: Rows, with_bias: bool) -> None:
        assert isinstance(start, _RowsOfTrial)
        self.state = start.state

    def result(self, objective: Objective) -> tuple[ALSRows, Prior]:
        rows, prior = super().result(objective)
        return _RowsOfTrial(**vars(rows), state=self.state) if len(rows) > 1 else rows, prior


def _through_shuffle(blocks: RDD) -> RDD:
    numbered = map_blocks(blocks, lambda number, block: (number, block))
    return numbered.partitionBy(blocks.getNumPartitions(), int).values()


@dataclass
class _ItemTerms:
    """The items' `RowSet`, with its damping. No machine holds it between two half-steps."""

    counts: np.ndarray
    data: "ResidentDataset"
    users: ResidentUsers
    weighing: Weighing
    objective: Objective

    def totals(self, n_threads: int) -> np.ndarray:
        weighing, objective, counts = self.weighing, self.objective, self.counts

        def of_block(entries: Entries) -> np.ndarray:
            users = objective.blank_rows(USERS, entries.counts, 1, entries.values.dtype)
            items = objective.blank_rows(ITEMS, counts, 1, entries.values.dtype)
            terms = damped(weighing(entries), users, items).transpose(task_threads())
            return terms.totals(task_threads())

        return self.data.total(of_block)

    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray:
        """Only ever asked for the users' `gram_weight`, which is 1 for each who has an entry."""
        return self.counts

    def solve(
        self, problem: RowProblem, solver: Solver, unknowns: Unknowns, n_threads: int
    ) -> np.ndarray:
        (blocks, turn, _), spans = self.users.state, self.data.item_spans
        weighing, objective = self.weighing, self.objective  # A task must not take `self` along.
        parcels = blocks.mapPartitionsWithIndex(partial(send_to_items, turn, spans))
        with Resources(blocks.context) as resources:
            sent = resources.broadcast(HalfStep.of(problem, solver, unknowns))
            solved = parcels.partitionBy(len(spans), int).mapPartitionsWithIndex(
                lambda n, mine: [solve_items(sent.value, weighing, objective, spans[n], mine)]
            )
            parts = solved.collect()
        solved.cleanShuffleDependencies()  # Or each sweep's files would wait for Java's collector.
        return put_together(unknowns, spans, parts)
