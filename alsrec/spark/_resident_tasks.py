"""What executors do for users who stay with them. The solving is all that of one machine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from alsrec._als.objective import Objective, damped
from alsrec._als.side import Side
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver, Terms
from alsrec.spark._blocks import block_labels
from alsrec.spark._cluster import task_threads
from alsrec.spark._half_step import HalfStep, Solved
from alsrec.spark._id_counts import groups


@dataclass(frozen=True)
class Weighing:
    """How a block's entries become `Terms`."""

    function: Callable[[Entries], Terms]
    factor: float = 1.0

    def times(self, factor: float) -> Self:
        return replace(self, factor=self.factor * factor)

    def __call__(self, entries: Entries) -> Terms:
        return self.function(entries).times(self.factor)


class Users(NamedTuple):
    """A block of users after a half-step, as Spark caches it."""

    entries: Entries
    factors: np.ndarray
    bias: np.ndarray
    #: This block's part in the (misfit, penalty), the two Gram matrices and the driver's rows.
    report: tuple[np.ndarray, np.ndarray, np.ndarray] | ValueError | None

    def turned(self, turn: np.ndarray | None) -> np.ndarray:
        """An aligned copy of the factors, after the changes of basis that the driver has made."""
        factors = dense.aligned_copy(self.factors)
        if turn is not None:
            dense.multiply_in_place(factors, turn, task_threads())
        return factors


class UserStep(NamedTuple):
    """What the users' half-step broadcasts."""

    items: Side
    weighing: Weighing
    objective: Objective
    solver: Solver
    squares: np.ndarray
    turn: np.ndarray | None
    shown: list[np.ndarray]

    def solve(self, number: int, before: Users | Entries) -> Users:
        entries = before if isinstance(before, Entries) else before.entries
        items, objective, k, n_threads = self.items, self.objective, self.items.k, task_threads()
        items.rows.factors = dense.aligned_copy(items.rows.factors)  # Pickle loses the alignment.
        rows = objective.blank_rows(USERS, entries.counts, k, items.dtype)
        if isinstance(before, Users):
            rows.factors, rows.bias = before.turned(self.turn), before.bias.copy()
        users = Side(damped(self.weighing(entries), rows, items.rows), rows, k, n_threads)
        penalties = objective.row_penalties(USERS, users.terms, items.rows, n_threads)
        users.penalties = penalties.astype(items.dtype)
        try:
            losses = users.solve(items, objective, self.solver, self.squares)
            if self.solver.projects:
                return Users(entries, rows.factors, rows.bias, None)
            grams = np.array([users.gram(), users.gram(users.penalties)])
        except ValueError as error:
            return Users(entries, rows.factors, rows.bias, error)
        return Users(entries, rows.factors, rows.bias, (losses, grams, self._shown(number, users)))

    def _shown(self, number: int, users: Side) -> np.ndarray:
        """The bias and factors of those singled out, zero for other blocks', and then all's sum."""
        rows, own, k = users.rows, self.shown[number], users.k
        shown = np.zeros((sum(map(len, self.shown)) + 1, 1 + k))
        places = sum(map(len, self.shown[:number])) + np.arange(len(own))
        shown[places] = np.column_stack([rows.bias[own], rows.factors[own, :k]])
        shown[-1] = np.append(rows.bias.sum(dtype=float), rows.factors.sum(0, dtype=float)[:k])
        return shown


class _Parcel(NamedTuple):
    """The users of one block who have any of one range of items, with those entries."""

    origin: int
    entries: Entries
    factors: np.ndarray
    bias: np.ndarray
    #: Their numbers of entries among all items.
    counts: np.ndarray


def send_to_items(
    turn: np.ndarray | None, spans: list[slice], number: int, blocks: Iterable[Users]
) -> Iterator[tuple[int, _Parcel]]:
    """A parcel for each range of items.

    An entry is small beside its user's factors, so it goes along, and the items need no cache.
    """
    for users in blocks:
        entries, factors = users.entries, users.turned(turn)
        owners, counts = entries.row_numbers(), entries.counts.astype(np.int32)
        for target, places in groups(block_labels(spans)[entries.indices], len(spans)):
            span, senders = spans[target], owners[places]
            starts = np.flatnonzero(np.diff(senders, prepend=-1))
            columns, values, *weights = (array[places] for array in entries.arrays())
            indptr, width = np.append(starts, len(places)), span.stop - span.start
            part, sent = (
                Entries(indptr, columns - span.start, values, width, *weights),
                senders[starts],
            )
            yield target, _Parcel(number, part, factors[sent], users.bias[sent], counts[sent])


def solve_items(
    step: HalfStep, weighing: Weighing, objective: Objective, span: slice, parcels: Iterable[Any]
) -> Solved:
    """Solve a range of items against the users who were sent to it."""
    k, dtype = len(step.problem.mean) - 1, step.bias.dtype
    # They arrive in any order, and the rounding of an item's sums depends on it.
    ordered = sorted((parcel for _, parcel in parcels), key=lambda parcel: parcel.origin)
    if not ordered:  # These items have only side features. The kernel still needs a fixed row.
        nothing, zero = Entries.empty((1, span.stop - span.start), dtype), np.zeros(1, dtype)
        ordered = [_Parcel(0, nothing, dense.aligned(1, k, dtype), zero, zero)]
    _, entries, factors, bias, counts = zip(*ordered, strict=True)
    users = objective.blank_rows(USERS, np.concatenate(counts), k, dtype)
    np.concatenate(factors, out=users.factors)
    terms = weighing(Entries.stack(entries)).transpose(task_threads())
    terms = damped(terms, objective.blank_rows(ITEMS, terms.counts, k, dtype), users)
    # The driver stated the problem against its stand-ins for the users.
    changes = {"fixed_bias": np.concatenate(bias), "fixed_weight": users.gram_weight}
    changes = {
        name: new for name, new in changes.items() if getattr(step.problem, name) is not None
    }
    return step.solve(span, terms, fixed=users.factors, **changes)
