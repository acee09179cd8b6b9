"""The rules behind ``ImplicitALS``'s "auto" values. doc/accuracy.rst has the evidence for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from alsrec._als.interactions import Interactions
from alsrec._als.objective import Objective
from alsrec._als.side import ITEMS, USERS
from alsrec._data.entries import Entries
from alsrec._kernels.rows import Terms


@dataclass(frozen=True)
class Census:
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
    def of(cls, data: Interactions, to_terms: Callable[[Entries], Terms]) -> Self:
        """Count `data`, given the function that weighs it with an alpha of 1."""
        total = sum(data.summarize(partial(_strength, to_terms)))
        n_users, counts = int(np.count_nonzero(data.counts(USERS))), data.counts(ITEMS)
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
        return objective.background * objective.cell_weights(ITEMS, self.item_counts).mean()


def default_boost(census: Census) -> float:
    """By how many empty cells the mean interaction should outweigh one.

    Interactions need more weight where they are rare among the cells, where a row has few, and
    where they are spread evenly over the items.
    """
    return 3.6 / np.cbrt(census.density**2 * census.degree) / np.sqrt(census.skew)


def default_penalty(census: Census, boost: float) -> float:
    """The geometric mean of a user's and an item's lambda, where an empty cell weighs 1.

    The penalty removes every component of the weighted matrix whose singular value is below it.
    So it is a share of the largest singular value of as many entries scattered at random.
    """
    density = min(census.density, 0.5)
    variance = density * (1 - density)
    noise = (1 + boost) * np.sqrt(variance * census.sizes).sum()
    share = min(0.5 * (census.skew / variance) ** 0.125 / np.sqrt(1 + boost), 0.55)
    # The largest singular value is at least (1 + boost) * degree, so one component always stays.
    return min(share * noise, (1 + boost) * census.degree / 2)


def default_alpha(census: Census, objective: Objective) -> float:
    """The alpha that gives the default boost, or at least lets the counts matter a little."""
    excess = census.empty_weight(objective) * (1 + default_boost(census)) - 1
    return float(max(excess, 0.1) / census.strength) if census.strength else 0.0


def default_reg(census: Census, objective: Objective, alpha: float) -> float:
    """The `reg` that gives the default penalty under the objective's scaling."""
    empty = census.empty_weight(objective)
    excess = 1 + alpha * census.strength - empty
    counts = census.density * census.sizes[::-1]
    multiples = {
        "none": np.ones(2),
        # This scaling bears hardest on the busy rows, which carry the signal, so it gets half.
        "count": 2 * counts,
        "weight": empty * np.array(census.shape[::-1]) + excess * counts,
    }[objective.reg_scaling]
    return float(empty * default_penalty(census, excess / empty) / np.sqrt(multiples.prod()))


def _strength(to_terms: Callable[[Entries], Terms], entries: Entries) -> float:
    return float(replace(to_terms(entries), shift=0).totals(1).sum(dtype=float))
