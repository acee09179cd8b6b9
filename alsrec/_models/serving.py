"""Scores and recommendations from a fitted model."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from alsrec._als.side import ITEMS, USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.filters import Filters, read_index_lists, read_indices
from alsrec._data.parameters import check_memory, check_number, check_option
from alsrec._kernels.ranking import Lists, RankingIndex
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
        allowed: Any = None,
        banned: Any = None,
        candidates: Any = None,
        exclude: Any = None,
        entry_weight: Any = None,
        user_features: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the best items for each of X's users, who need not have been in `fit`.

        The result is exact. Of two items with one score, the lower index comes first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            The users' ratings or counts.
        n : int, default=10
            The length of each list.
        exclude_seen : bool, default=True
            Whether to leave out the items that a user has in X.
        allowed, banned : array-like of int, default=None
            The only items to choose from, and items to leave out, for every user.
        candidates, exclude : list of lists of int, or matrix like X, default=None
            The same for each user alone. A sparse or boolean matrix lists its non-zero cells.
        entry_weight, user_features : array-like or sparse matrix, default=None
            As in `fit`, for these users.

        Returns
        -------
        items : ndarray of int, of shape (n_users, n)
            Column indices, best first. Where too few items remain, a row ends in -1.
        scores : ndarray of shape (n_users, n)
            As in `decision_function`, and minus infinity beside -1.
        """
        check_option("exclude_seen", exclude_seen, False, True)
        entries, means = self._read_users(X, entry_weight, user_features)
        filters = Filters(
            read_indices(allowed, "allowed", entries.n_columns),
            read_indices(banned, "banned", entries.n_columns),
            read_index_lists(candidates, "candidates", entries.shape),
            read_index_lists(exclude, "exclude", entries.shape),
        )
        users = self._fold_in(USERS, entries, means)
        return self._top(users, n, entries if exclude_seen else None, filters)

    def similar_items(
        self, items: Any, n: int = 10, *, allowed: Any = None, banned: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the items whose factors have the highest cosine with each of `items`.

        Parameters
        ----------
        items : int or array-like of int, of shape (n_queries,)
            Column indices. An item is not its own neighbour, and one with zero factors has none.
        n : int, default=10
            The length of each list.
        allowed, banned : array-like of int, default=None
            The only items to choose from, and items to leave out.

        Returns
        -------
        items, cosines : ndarray of shape (n_queries, n)
            As in `recommend`.
        """
        return self._similar_to_indices(ITEMS, "items", items, n, allowed, banned)

    def similar_users(
        self, users: Any, n: int = 10, *, allowed: Any = None, banned: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the users of `fit` whose factors have the highest cosine with each of `users`.

        Parameters
        ----------
        users : int or array-like of int, of shape (n_queries,)
            Row indices in the matrix given to `fit`.
        n, allowed, banned
            As in `similar_items`, for users.

        Returns
        -------
        users, cosines : ndarray of shape (n_queries, n)
            As in `similar_items`.
        """
        return self._similar_to_indices(USERS, "users", users, n, allowed, banned)

    def _similar_to_indices(
        self, side: int, name: str, rows: Any, n: int, allowed: Any, banned: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        size = len(self._sides[side].rows)
        rows = read_indices([rows] if rows is None else rows, name, size, as_set=False)
        filters = Filters(
            read_indices(allowed, "allowed", size), read_indices(banned, "banned", size)
        )
        return self._similar(side, rows, n, filters)

    def _similar(
        self, side: int, rows: np.ndarray, n: int, filters: Filters
    ) -> tuple[np.ndarray, np.ndarray]:
        index = self._sides[side].ranking(by_cosine=True)
        queries = index.unit_rows(rows)
        itself = Lists(np.arange(len(rows) + 1), rows)
        found, cosines = self._search(index, queries, n, filters._replace(excluded=itself))
        found[~queries.any(axis=1)] = -1
        return found, np.where(found < 0, -np.inf, cosines.clip(-1, 1))

    def _top(
        self, users: Rows, n: int, seen: Entries | Lists | None, filters: Filters | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        filters = (filters or Filters()).without(seen, len(self._sides[ITEMS].rows))
        found, scores = self._search(self._sides[ITEMS].ranking(), users.factors, n, filters)
        scores += (users.bias + self.global_bias_)[:, None]
        return found, scores

    def _search(
        self, index: RankingIndex, queries: np.ndarray, n: int, filters: Filters
    ) -> tuple[np.ndarray, np.ndarray]:
        check_number("n", n, 1, whole=True)
        if (size := 16 * len(queries) * int(n)) > 1e8:
            what = f"Listing n={n:,} results for each of {len(queries):,} rows"
            check_memory(size, what, "Lower n, or ask for fewer rows at a time.")
        return index.top(queries, n, n_threads=self._n_threads, **filters._asdict())

    def _all_scores(self, users: Rows) -> np.ndarray:
        items = self._sides[ITEMS].rows
        scores = np.empty((len(users), len(items)), items.factors.dtype)
        for rows in batches(len(users), items.factors.size, 1):
            np.matmul(users.factors[rows], items.factors.T, out=scores[rows])
            scores[rows] += items.bias + self.global_bias_
            scores[rows] += users.bias[rows, None]
        return scores

    def _pair_scores(
        self, users: Rows, rows: np.ndarray, columns: np.ndarray, items: Rows | None = None
    ) -> np.ndarray:
        """The score of each pair (users[rows[j]], items[columns[j]]). `items` defaults to all."""
        items = self._sides[ITEMS].rows if items is None else items
        scores = users.bias[rows] + items.bias[columns] + self.global_bias_
        for start in range(0, len(rows), 4096):
            part = slice(start, start + 4096)
            scores[part] += np.vecdot(users.factors[rows[part]], items.factors[columns[part]])
        return scores
