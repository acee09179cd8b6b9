"""scikit-learn splitters for tables of events."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from alsrec._data.id_columns import id_positions, user_position
from alsrec._data.ids import Ids, read_ids
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import Table, read_times

#: Which rows are trained on, and which are tested.
Masks = tuple[NDArray[np.bool_], NDArray[np.bool_]]


def deal(users: NDArray, n_splits: int, rng: RandomState) -> NDArray:
    """Deal each user's entries evenly into folds, at random. A user's only entry gets fold -1."""
    shuffled = rng.permutation(users.size)
    order = shuffled[np.argsort(users[shuffled], kind="stable")]
    order = order[np.bincount(users)[users[order]] > 1]
    if order.size < n_splits:
        raise ValueError(
            f"Cannot make {n_splits} folds: only {order.size} entries belong to users who have "
            "more than one item. For a table, check which columns are given as user and item."
        )
    folds = np.full(users.size, -1)
    folds[order] = np.arange(order.size) % n_splits
    return folds


class TableSplitter(BaseCrossValidator):
    n_splits = 1

    def _masks(self, table: Table) -> Iterator[Masks]:
        raise NotImplementedError

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the row numbers of each training and test set.

        Parameters
        ----------
        X : table
            A pandas, polars or Arrow table, or an array, with a row for each event.
        y, groups : ignored
            Accepted for scikit-learn.

        Yields
        ------
        train, test : ndarray
            Ascending row numbers.
        """
        table = Table(X)
        if not table.n_rows:
            raise ValueError("X has no rows to split.")
        for train, test in self._masks(table):
            yield np.flatnonzero(train), np.flatnonzero(test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits. The arguments are ignored."""
        return self.n_splits


class UserKFold(TableSplitter):
    """K-fold that deals each user's items evenly into the folds, at random.

    Every test user is also in the training set, so a user with one item is never tested. Rows that
    repeat a user-item pair stay together, so no test pair has been trained on, unless ``repeats``.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    user, item : str or int, default=None
        The names or positions of the id columns, which must be the model's. By default they are
        the first two, and a table in which other columns could be the ids is refused.
    repeats : bool, default=False
        Deal each user's rows and not their items, so that a test fold holds items that the user
        also has in training, at their natural rate. Use it with ``exclude_seen=False``.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same folds each time, whatever the order of the rows.

    Examples
    --------
    >>> from alsrec.model_selection import UserKFold
    >>> rows = [["ann", "tea"], ["ann", "jam"], ["bob", "tea"], ["bob", "ham"], ["cy", "jam"]]
    >>> [(len(train), len(test)) for train, test in UserKFold(2).split(rows)]
    [(3, 2), (3, 2)]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        user: Any = None,
        item: Any = None,
        repeats: bool = False,
        random_state: int | RandomState | None = None,
    ) -> None:
        check_number("n_splits", n_splits, 2, whole=True)
        check_option("repeats", repeats, False, True)
        self.n_splits, self.repeats = n_splits, repeats
        self.user, self.item, self.random_state = user, item, random_state

    def _masks(self, table: Table) -> Iterator[Masks]:
        positions = id_positions(table, self.user, self.item, for_splitter=True)
        users, items = (_read_ids(table, position) for position in positions)
        n_items, rng = len(items.distinct), check_random_state(self.random_state)
        pairs = users.codes.astype(np.int64) * n_items + items.codes
        if self.repeats:  # Sorted first, so that the order of the rows does not matter.
            order, folds = np.argsort(pairs, kind="stable"), np.empty(len(pairs), np.intp)
            folds[order] = deal(users.codes[order], self.n_splits, rng)
        else:
            pairs, pair_of_row = np.unique(pairs, return_inverse=True)
            folds = deal(pairs // n_items, self.n_splits, rng)[pair_of_row]
        return ((folds != fold, folds == fold) for fold in range(self.n_splits))


class LeaveLastOut(TableSplitter):
    """One split that tests on each user's last `n` rows.

    A user with `n` rows or fewer is only trained on. Of rows with the same time, the later in the
    table counts as later. One user's test rows may precede another's training rows: to keep the
    future out of training altogether, use :class:`TimeSplit`.

    Parameters
    ----------
    n : int, default=1
        How many rows to hold out for each user.
    time : str or int
        The name or position of a column of dates, times or numbers.
    user : str or int, default=None
        The name or position of the column of user ids, which must be the model's. By default it is
        the first, and a table in which another column could be the users is refused.

    Examples
    --------
    >>> from alsrec.model_selection import LeaveLastOut
    >>> rows = [["ann", "tea", 9], ["ann", "jam", 4], ["bob", "tea", 1]]
    >>> next(LeaveLastOut(time=2).split(rows))
    (array([1, 2]), array([0]))
    """

    def __init__(self, n: int = 1, *, time: Any, user: Any = None) -> None:
        check_number("n", n, 1, whole=True)
        self.n = n
        self.time, self.user = time, user

    def _masks(self, table: Table) -> Iterator[Masks]:
        time = table.position(self.time, "time")
        users = _read_ids(table, user_position(table, self.user, time)).codes
        order = np.lexsort((read_times(table.column_at(time), "time"), users))
        lengths, owners = np.bincount(users), users[order]
        from_end = lengths.cumsum()[owners] - np.arange(order.size)
        held = np.empty(order.size, dtype=bool)
        held[order] = (from_end <= self.n) & (lengths[owners] > self.n)
        if not held.any():
            raise ValueError(f"No user has more than n={self.n} rows, so none can be held out.")
        yield ~held, held


def _read_ids(table: Table, position: int) -> Ids:
    ids = read_ids(table.column_at(position), table.describe(position))
    ids.refuse_lookalikes()
    return ids


def check_share(test_size: float) -> float:
    if not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise ValueError(f"test_size must be a share between 0 and 1, but is {test_size!r}.")
    return test_size
