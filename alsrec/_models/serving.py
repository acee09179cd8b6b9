"""Scores and recommendations from a fitted model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from alsrec._als.side import ITEMS, USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.parameters import check_number
from alsrec._kernels.ranking import Catalogue, Lists, RankingIndex
from alsrec._kernels.threads import batches


class ServingMixin:
    """The part of `FactorModel` that turns users' rows into scores."""

    #: The private attributes that belong to one fit.
    _state = ("_sides",)

    _sides: tuple[Side, Side]
    global_bias_: float

    if TYPE_CHECKING:

        @property
        def _n_threads(self) -> int: ...
        def _fold_in(self, side: int, entries: Entries, means: Any = None) -> Rows: ...
        def _read_users(self, X: Any, entry_weight: Any, user_features: Any) -> Any: ...

    def recommend(
        self,
        X: Any,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        entry_weight: Any = None,
        user_features: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best items for each of X's users, and their scores."""
        check_number("n", n, 1, whole=True)
        entries, means = self._read_users(X, entry_weight, user_features)
        return self._top(self._fold_in(USERS, entries, means), n, entries if exclude_seen else None)

    def _top(self, users: Rows, n: int, seen: Entries | None) -> tuple[np.ndarray, np.ndarray]:
        items = self._sides[ITEMS].rows
        excluded = None if seen is None else Lists(seen.indptr, seen.indices)
        indices, scores = RankingIndex(Catalogue(items.factors, items.bias)).top(
            users.factors, n, excluded=excluded, n_threads=self._n_threads
        )
        scores += (users.bias + self.global_bias_)[:, None]
        return indices, scores

    def _all_scores(self, users: Rows) -> np.ndarray:
        items = self._sides[ITEMS].rows
        scores = np.empty((len(users), len(items)), items.factors.dtype)
        for rows in batches(len(users), items.factors.size, 1):
            np.matmul(users.factors[rows], items.factors.T, out=scores[rows])
            scores[rows] += items.bias + self.global_bias_
            scores[rows] += users.bias[rows, None]
        return scores

    def _pair_scores(self, users: Rows, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The score of each pair (users[rows[j]], item columns[j])."""
        items = self._sides[ITEMS].rows
        scores = users.bias[rows] + items.bias[columns] + self.global_bias_
        for start in range(0, len(rows), 4096):
            part = slice(start, start + 4096)
            scores[part] += np.vecdot(users.factors[rows[part]], items.factors[columns[part]])
        return scores
