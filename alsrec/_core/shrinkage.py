"""How far a user's own factors count, and how far those of the typical user."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._core.dataset import Dataset, sum_by_row
from alsrec._core.predictor import Update
from alsrec._core.state import require, saved
from alsrec._data.entries import ITEMS, USERS, Entries

_HALF_KNOWN = 5  # An item with so many other users is half an item of evidence.
_ENOUGH = 1.05  # With 20 times the strength in evidence, a user is left just as solved.
_OF_FEATURES = 0.5  # The evidence in a row's side features.


@dataclass
class Shrinkage:
    """A user counts by about ``evidence / (evidence + strength)``.

    Each item in a history is up to 1 of evidence, by how many other users have it: an item that
    nobody else has says nothing about what else the user would like.
    """

    strength: float = saved("strength")
    #: Whether side features say something of the users, and of the items.
    has_features: tuple[bool, bool] = saved("has_features")
    item_evidence: np.ndarray = saved("item_evidence", "items")
    user_evidence: np.ndarray = saved("user_evidence", "users")

    @classmethod
    def of(cls, data: Dataset, strength: float, has_features: tuple[bool, bool]) -> Self:
        self = cls(float(strength), has_features, np.empty(0), np.empty(0))
        self.item_evidence = self._of_items(data.counts(ITEMS)).astype(data.dtype)
        self.user_evidence = data.sum_by_user(self.item_evidence)
        return self

    def shares(self, evidence: np.ndarray) -> np.ndarray:
        evidence = evidence + _OF_FEATURES * self.has_features[USERS]
        return np.minimum(_ENOUGH * evidence / (evidence + self.strength), 1)

    def evidence(self, history: Entries) -> np.ndarray:
        return sum_by_row(history, self.item_evidence)

    def write(self, side: int, rows: np.ndarray, history: Entries, update: Update) -> None:
        """Follow a change to the histories of some users or items, which may be new."""
        if side == ITEMS:
            update.journal.write(self, "item_evidence", rows, self._of_items(history.counts))
        else:
            update.journal.write(self, "user_evidence", rows, self.evidence(history))

    def select(self, users: np.ndarray, items: np.ndarray) -> Self:
        kept = self.user_evidence[users]
        return replace(self, item_evidence=self.item_evidence[items], user_evidence=kept)

    def check(self, n_users: int, n_items: int) -> None:
        sizes = len(self.user_evidence), len(self.item_evidence)
        require(sizes == (n_users, n_items), "the evidence does not match the factors")
        lowest = min(self.user_evidence.min(), self.item_evidence.min())
        require(self.strength > 0 and lowest >= 0, "the shrinkage is negative")

    def _of_items(self, counts: np.ndarray) -> np.ndarray:
        others = np.maximum(counts - 1, 0)
        return np.maximum(others / (others + _HALF_KNOWN), _OF_FEATURES * self.has_features[ITEMS])
