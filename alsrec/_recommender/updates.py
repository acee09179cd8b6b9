"""The methods of Recommender that change it after a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from alsrec._als.side import ITEMS, USERS
from alsrec._data.ids import read_ids
from alsrec._data.tables import Table
from alsrec._kernels.threads import serial_blas
from alsrec._recommender import editing
from alsrec._recommender.events import Events, add_up, as_entries, read_events
from alsrec._recommender.features import read_keyed
from alsrec._recommender.fitted import NAMES, Fitted
from alsrec._recommender.history import History
from alsrec._recommender.journal import Journal


class UpdatesMixin:
    """Each change is all or nothing, and readers on other threads never see half of it."""

    _fitted: Fitted

    if TYPE_CHECKING:

        def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self: ...

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add events to the histories, and solve only their users and items again.

        After an error or Ctrl-C the model is as it was. Without an earlier fit, this is `fit`.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            New events, laid out as in `fit`. Users and items may be new too.
        y, sample_weight : column of shape (n_events,), default=None
            As in `fit`. A pair that is already in the history merges with it in the same way.

        Returns
        -------
        self : object
            The updated recommender.
        """
        if not hasattr(self, "_fitted"):
            return self.fit(X, y, sample_weight)
        events = self._read_events(X, y, sample_weight)
        if len(events.amounts):
            self._edit(partial(editing.add_events, events=events))
        return self

    def add_users(self, features: Any) -> Self:
        """Add users who have only side features, or replace the features of known users.

        Parameters
        ----------
        features : table or (ids, matrix)
            Like ``user_features``, with the same columns in the same order.

        Returns
        -------
        self : object
            The updated recommender.
        """
        return self._add_features(USERS, features)

    def add_items(self, features: Any) -> Self:
        """Add items that have only side features, or replace the features of known items.

        Parameters
        ----------
        features : table or (ids, matrix)
            Like ``item_features``, with the same columns in the same order.

        Returns
        -------
        self : object
            The updated recommender.
        """
        return self._add_features(ITEMS, features)

    def remove_users(self, users: Any) -> Self:
        """Forget users: their ids, factors, histories and rows of ``user_features``.

        The items that they had are solved again without them. A call copies the model, so remove
        many users in one call.

        Parameters
        ----------
        users : id or column of ids
            Known users.

        Returns
        -------
        self : object
            The updated recommender.
        """
        return self._remove(USERS, users)

    def remove_items(self, items: Any) -> Self:
        """Forget items, as `remove_users` forgets users.

        To stop showing an item but go on learning from it, pass it to `recommend` as ``banned``.

        Parameters
        ----------
        items : id or column of ids
            Known items.

        Returns
        -------
        self : object
            The updated recommender.
        """
        return self._remove(ITEMS, items)

    def set_history(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Replace all histories, and leave the factors alone: for a result of `from_model`.

        Parameters
        ----------
        X, y, sample_weight
            All the events that the model was fitted to, as `fit` would take them.

        Returns
        -------
        self : object
            The recommender, which can now exclude seen items, explain and be updated.
        """
        events = self._read_events(X, y, sample_weight)
        with self._as_only_writer() as fitted:
            users = fitted.ids[USERS].require(events.users, "Add new users with partial_fit.")
            items = fitted.ids[ITEMS].require(events.items, "Add new items with partial_fit.")
            sums = add_up(users, items, events.amounts, fitted.shape)
            as_entries(sums)  # Refuses sums that overflow.
            with fitted.lock.writing():
                fitted.by_item, fitted.by_user = None, History(sums)
        return self

    def _read_events(self, X: Any, y: Any, sample_weight: Any) -> Events:
        check_is_fitted(self)
        fitted = self._fitted
        ids = fitted.layout.read(Table(X))
        return read_events(*ids, y, sample_weight, fitted.model, fitted.dtype)

    @contextmanager
    def _as_only_writer(self) -> Iterator[Fitted]:
        check_is_fitted(self)
        while True:
            fitted = self._fitted
            with fitted.lock.unchanging:
                if fitted is self._fitted:  # Or a fit or removal replaced it during the wait.
                    yield fitted
                    return

    def _edit(self, change: Callable[..., None]) -> None:
        with self._as_only_writer() as fitted:
            editing.histories(fitted)  # Slow the first time, so it runs before readers must wait.
            with serial_blas, fitted.lock.writing():
                Journal().run(lambda journal: change(fitted, journal=journal))

    def _add_features(self, side: int, features: Any) -> Self:
        check_is_fitted(self)
        name = f"{NAMES[side]}_features"
        keyed = read_keyed(features, name, self._fitted.layout, side)
        keyed.check_names(self._fitted.feature_names[side], name)
        self._edit(partial(editing.add_features, side=side, features=keyed))
        return self

    def _remove(self, side: int, values: Any) -> Self:
        ids, parameter = read_ids(values, f"{NAMES[side]}s"), f"{NAMES[side]}_features"
        with self._as_only_writer() as fitted:
            removed = np.unique(fitted.ids[side].require(ids, "Nothing was removed."))
            if len(removed) == fitted.shape[side]:
                raise ValueError(f"Cannot remove every {NAMES[side]}. Fit a new model instead.")
            changes: dict[str, Any] = {"_fitted": editing.without(fitted, side, removed)}
            if (features := getattr(self, parameter)) is not None:
                keyed = read_keyed(features, parameter, fitted.layout, side)
                kept = ~np.isin(fitted.ids[side].locate(keyed.ids), removed)
                changes[parameter] = keyed.as_pair(kept) if kept.any() else None
            vars(self).update(changes)
        return self
