"""The rules behind ``ImplicitALS``'s "auto" values. doc/accuracy.rst has the evidence for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from alsrec._als.objective import Objective
from alsrec._core import Dataset
from alsrec._data.entries import ITEMS, Entries
from alsrec._kernels.rows import Terms

DAMPING = 0.3
#: Nanoseconds of one core in a whole fit. The last counts double, as no threads share it.
_PER_ENTRY, _PER_ROW, _PER_BASIS = 3, 0.25, 4


@dataclass(frozen=True)
class MatrixSummary:
    """What the rules know of a matrix.

    They look only at users and items that have entries, as ids used for indices leave many gaps.
    """

    shape: tuple[int, int]
    n_users: int
    #: The number of entries of each item that has any.
    item_counts: np.ndarray
    #: The mean ``entry_weight * g(r)``.
    strength: float

    @classmethod
    def of(cls, data: Dataset, weighing: Callable[[Entries], Terms]) -> Self:
        """Count `data`, given the function that weighs it with an alpha of 1."""
        total = sum(data.summarize(partial(_strength, weighing)))
        n_users, counts = data.count_users(least=1)[0], data.counts(ITEMS)
        return cls(data.shape, n_users, counts[counts > 0], total / counts.sum())

    @property
    def sizes(self) -> np.ndarray:
        """The numbers of users and of items."""
        return np.array([self.n_users, len(self.item_counts)], float)

    @property
    def density(self) -> float:
        return self.item_counts.sum() / self.sizes.prod()

    @property
    def degree(self) -> float:
        """The geometric mean of the entries per user and per item."""
        return self.item_counts.sum() / np.sqrt(self.sizes.prod())

    @property
    def skew(self) -> float:
        """How many times as popular as the mean item the mean interaction's item is."""
        return np.average(self.item_counts, weights=self.item_counts) / self.item_counts.mean()

    def empty_weight(self, objective: Objective) -> float:
        """The mean weight of an empty cell."""
        objective = replace(objective, largest_count=int(self.item_counts.max()))
        return objective.unobserved_weight * objective.cell_weights(ITEMS, self.item_counts).mean()


def default_boost(summary: MatrixSummary) -> float:
    """By how many empty cells the mean interaction should outweigh one.

    Interactions need more weight where they are rare among the cells, where a row has few, and
    where they are spread evenly over the items.
    """
    return 2.1 / np.cbrt(summary.density**2 * summary.degree) / np.sqrt(summary.skew)


def default_penalty(summary: MatrixSummary, boost: float) -> float:
    """The geometric mean of a user's and an item's lambda, where an empty cell weighs 1.

    The penalty removes every component of the weighted matrix whose singular value is below it.
    So it is a share of the largest singular value of as many entries scattered at random.
    """
    density = min(summary.density, 0.5)
    variance = density * (1 - density)
    noise = (1 + boost) * np.sqrt(variance * summary.sizes).sum()
    share = min(0.5 * (summary.skew / variance) ** 0.125 / np.sqrt(1 + boost), 0.55)
    # The largest singular value is at least (1 + boost) * degree, so one component always stays.
    return min(share * noise, (1 + boost) * summary.degree / 2)


def default_alpha(summary: MatrixSummary, objective: Objective) -> float:
    """The alpha that gives the default boost, or at least lets the counts matter a little."""
    excess = summary.empty_weight(objective) * (1 + default_boost(summary)) - 1
    return float(max(excess, 0.1) / summary.strength) if summary.strength else 0.0


def default_reg(summary: MatrixSummary, objective: Objective, alpha: float) -> float:
    """The `reg` that gives the default penalty under the objective's scaling."""
    empty = summary.empty_weight(objective)
    excess = 1 + alpha * summary.strength - empty
    counts = summary.density * summary.sizes[::-1]
    multiples = {
        "none": np.ones(2),
        # This scaling bears hardest on the busy rows, which carry the signal, so it gets half.
        "count": 2 * counts,
        "weight": empty * np.array(summary.shape[::-1]) + excess * counts,
    }[objective.reg_scaling]
    return float(empty * default_penalty(summary, excess / empty) / np.sqrt(multiples.prod()))


def default_components(shape: tuple[int, int], n_entries: int) -> int:
    """The most factors that fit in time and memory which both grow only as the data does.

    Entries cost k each, rows k^2, and the changes of basis k^3. Nearly empty rows earn no time.
    """
    n_rows, k = sum(shape), np.arange(64, 513, 32)
    seconds = 1e-9 * (_PER_ENTRY * n_entries * k + _PER_ROW * n_rows * k**2 + _PER_BASIS * k**3)
    is_quick = seconds <= 1e-6 * (2 * n_entries + 18 * min(n_rows, n_entries / 3))
    is_small = n_rows * k <= max(2**26, 4 * n_entries)
    return int(min(k[is_quick & is_small].max(initial=k[0]), *shape))


def _strength(weighing: Callable[[Entries], Terms], entries: Entries) -> float:
    return float(replace(weighing(entries), shift=0).totals(1).sum(dtype=float))
