"""What EASE has learned, and how it follows a change."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._core import Update, require, saved
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._models.ease_groups import related_groups
from alsrec._models.ease_regressions import OVERLAP, Links, block_around, regress
from alsrec._models.item_item import CountScaling, ItemItemPredictor

_SMALLEST_BLOCK, _LARGEST_BLOCK = 512, 2048  # Readers wait for a small update, so it must be quick.
_GROWTH = 1.1  # An item is solved again when its users have grown by about this factor.


@dataclass(frozen=True)
class Normalisation(CountScaling):
    """What the numbers of entries of users and items do to the regressions."""

    use_counts: bool = saved("use_counts")
    #: The history of this length has a weight of 1, and the item with so many users has `reg`.
    usual_length: float = saved("usual_length")
    usual_count: float = saved("usual_count")
    reg: float = saved("reg")
    damping: float = saved("damping")
    sharpness: float = saved("sharpness")

    def sizes(self, counts: np.ndarray) -> np.ndarray:
        return super().sizes(counts) if self.use_counts else np.ones_like(counts)

    def vectors(self, by_user: Entries) -> Entries:
        """The rows of the regressions, each times the root of its user's weight."""
        by_user, lengths = self.strengths(by_user), by_user.counts
        roots = (lengths / self.usual_length).astype(by_user.values.dtype) ** 0.25
        return replace(by_user, values=by_user.values / roots.repeat(lengths))

    def penalties(self, counts: np.ndarray) -> np.ndarray:
        return self.reg * np.sqrt(np.maximum(counts, 1) / self.usual_count)

    def shaped(self, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The regressions' weights as they are served, given the counts of the items they score."""
        scales = (np.maximum(counts, 1) / self.usual_count) ** -self.damping
        return np.copysign(np.abs(weights) ** self.sharpness, weights) * scales


@dataclass(eq=False)
class EASEPredictor(ItemItemPredictor):
    scaling: Normalisation = saved("scaling")
    #: Each item's number of users, whatever their weights.
    counts: np.ndarray = saved("counts", "items")

    def update(self, update: Update) -> None:
        """Solve again the items that have lost a user, or have gained a good share of theirs."""
        super().update(update)
        if not len(items := update.touched[ITEMS]):
            return
        is_known, old = items < len(self.counts), np.zeros(len(items))
        old[is_known] = self.counts[items[is_known]]
        by_item = update.history(ITEMS, items)
        update.journal.write(self, "counts", items, new := by_item.counts)
        steps = np.log1p([old, new]) // np.log(_GROWTH)
        is_due = ~is_known | (new < old) | (steps[1] > steps[0])
        if len(due := items[is_due]):
            nothing = np.zeros((len(due), self.neighbours.shape[1]))
            self._write(due, nothing, nothing, update.journal)
            by_item = by_item.take(np.flatnonzero(is_due))
            pattern = replace(by_item, values=np.ones_like(by_item.values)).to_csr()
            size = min(max(len(due), _SMALLEST_BLOCK), _LARGEST_BLOCK)
            for group in related_groups(pattern, np.arange(len(due)), size // OVERLAP):
                self._solve(due[group], due, size, update)

    def _solve(self, group: np.ndarray, due: np.ndarray, size: int, update: Update) -> None:
        """Enter the links to and from a `group` of the `due` items, whose lists were emptied."""
        penalties = self.scaling.penalties(self.counts)
        by_user, by_item = self._fetch(group, update)
        block = block_around(group, by_item, by_user, self.counts, penalties, size)
        weights = regress(self._fetch(block, update)[1], penalties[block], len(block))
        weights = self.scaling.shaped(weights, self.counts[block])

        old = Links(self.neighbours[block], self.similarities[block])
        old.weights[np.isin(old.neighbours, group)] = 0
        self._write(block, *old.joined(group, weights[:, -len(group) :]), update.journal)
        # Links to the other due items come when their own groups are solved.
        are_settled = ~np.isin(block, due)
        old = Links(self.neighbours[group], self.similarities[group])
        found = old.joined(block[are_settled], weights[-len(group) :, are_settled])
        self._write(group, *found, update.journal)

    def _fetch(self, items: np.ndarray, update: Update) -> tuple[Entries, Entries]:
        """The vectors of these items' users, and the items' columns of those."""
        users = np.unique(update.history(ITEMS, items).indices)
        by_user = self.scaling.vectors(update.history(USERS, users))
        return by_user, by_user.transpose(update.n_threads).take(items)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        return replace(super().select(users, items, n_threads), counts=self.counts[items])

    def check(self) -> None:
        super().check()
        lowest = min(self.scaling.usual_length, self.scaling.usual_count, self.scaling.reg)
        require(lowest > 0 and self.counts.min() >= 0, "a scale is not positive")
        require(0 <= self.scaling.damping <= 1 <= self.scaling.sharpness, "an exponent is wrong")
