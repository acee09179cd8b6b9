"""Held-out events, and what a ranker should make of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from alsrec._core.dataset import Query
from alsrec._data.entries import Entries
from alsrec._data.feedback import Cells, Feedback
from alsrec._data.filters import Filters


@dataclass
class Validation:
    """A test, in one form whether it came as a table, as matrices or from a split of the data."""

    feedback: Feedback
    #: The tested users, and all users, each with what they did in training.
    users: Query
    everyone: Query
    #: The rows count within `users`. A column past the model's is an unknown item.
    held: Cells
    n: int = 10
    exclude_seen: bool = True
    relevant_from: float | None = None
    #: Pairs that are neither listed nor wanted, with the rows and columns of `held`.
    excluded: csr_array | None = None
    #: What shapes every list. Unlike `excluded`, it does not change what is wanted.
    filters: Filters = Filters()
    #: Where a person may be behind several rows of `users`, a number for the one behind each.
    owners: np.ndarray | None = None

    def __post_init__(self) -> None:
        values, weights = self.held.values, self.held.weights
        if not values.size or (weights is not None and not weights.any()):
            raise ValueError("The test set has no entries, or none with a positive weight.")

    @classmethod
    def of_matrices(cls, feedback: Feedback, known: Query, held: Entries) -> Self:
        """The test of `held`, which has a row for each of the users in `known`."""
        tested = np.flatnonzero(held.counts)
        users = known if len(tested) == len(known) else known.take(tested)
        rows = np.arange(len(tested)).repeat(held.counts[tested])
        return cls(feedback, users, known, Cells(rows, held.indices, held.values, held.weights))

    @classmethod
    def hold_out(cls, feedback: Feedback, users: Query, share: float = 0.2, salt: int = 0) -> Self:
        """Hide about `share` of each user's entries. The history of `everyone` is the rest."""
        entries = users.history
        held = entries.held_out(share, salt)
        known = Query(entries.where(~held), users.rows, users.features)
        return cls.of_matrices(feedback, known, entries.where(held))

    @cached_property
    def relevant(self) -> csr_array:
        """The mean weight of each pair that a list should hold. There may be none."""
        (rows, columns, values, weights), seen = self._counted(), self.users.seen
        width = max(seen.n_columns, int(columns.max()) + 1)
        cells, pairs = np.unique(rows.astype(np.int64) * width + columns, return_inverse=True)
        liked = self.feedback.is_relevant(values.astype(np.float64), pairs, self.relevant_from)
        means = np.bincount(pairs, weights) / np.bincount(pairs)
        relevant = csr_array((means[liked], np.divmod(cells[liked], width)), (seen.shape[0], width))
        if self.excluded is not None:
            relevant = relevant - relevant * self.excluded_among(width)
        return relevant - relevant * seen.pattern(width) if self.exclude_seen else relevant

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's number of users in training."""
        history = self.everyone.history
        return np.bincount(history.indices, minlength=history.n_columns)

    @cached_property
    def audiences(self) -> csr_array:
        """Items x users: True where the user had the item in training."""
        history = self.everyone.history
        return history.pattern(history.n_columns).T.tocsr()

    def excluded_among(self, n_columns: int) -> csr_array:
        """True at each excluded pair, in a matrix of this width."""
        shape = len(self.users), n_columns
        excluded = csr_array(shape, dtype=bool) if self.excluded is None else self.excluded.copy()
        excluded.resize(shape)
        return excluded

    def n_owners(self, rows: np.ndarray) -> int:
        """The number of people behind these distinct rows of `users`."""
        return len(rows if self.owners is None else np.unique(self.owners[rows]))

    def part(self, kept: np.ndarray) -> Self:
        """The test of the events in a mask. What makes a rating relevant stays as in the whole."""
        least = self.relevant_from
        if least is None and self.feedback.is_predicted:
            least = float(self._counted().values.astype(np.float64).mean())
        return replace(self, held=self.held.take(kept), relevant_from=least)

    def unweighted(self) -> Self:
        """The same test, in which each event with a positive weight counts once."""
        return replace(self, held=self._counted()._replace(weights=None))

    def _counted(self) -> Cells:
        return self.held if self.held.weights is None else self.held.take(self.held.weights > 0)
