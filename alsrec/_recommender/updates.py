"""Changes to a fitted Recommender. The caller holds `lock.unchanging`.

Each is all or nothing, and readers on other threads never see half of it.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from alsrec._core import Journal, Update
from alsrec._core.reading import check_width
from alsrec._data.entries import ITEMS, SIDE_NAMES, SIDES, USERS, Entries
from alsrec._data.ids import IdIndex, Ids
from alsrec._kernels.threads import serial_blas, thread_count
from alsrec._recommender.events import Events
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.history import History
from alsrec._recommender.keyed_features import KeyedFeatures

_NO_ROWS = np.empty(0, np.intp)


def add_events(fitted: Fitted, events: Events) -> None:
    """Merge the events with the histories, and solve their users and items again."""

    def change(journal: Journal) -> None:
        positions = [_add_ids(fitted.ids[side], events[:2][side], journal) for side in SIDES]
        touched = []
        for side, history in enumerate(_histories(fitted)):
            rows, places = np.unique(positions[side], return_inverse=True)
            shape = len(rows), fitted.shape[1 - side]
            new = fitted.feedback.merge(events.cells(places, positions[1 - side]), shape)
            merged = fitted.feedback.add(history.rows(rows, shape[1]), new)
            history.replace_rows(rows, merged, journal)
            touched.append(rows)
        _update_predictor(fitted, (touched[USERS], touched[ITEMS]), journal)

    if len(events.values):
        _in_place(fitted, change)


def add_features(fitted: Fitted, side: int, features: KeyedFeatures) -> None:
    """Give these ids these features, in place of any that they had, and solve them again."""
    features.check_names(fitted.feature_names[side], f"{SIDE_NAMES[side]}_features")
    check_width(fitted.model, side, features.matrix)

    def change(journal: Journal) -> None:
        rows = _add_ids(fitted.ids[side], features.ids, journal)
        order = np.argsort(rows)
        touched = _pair(side, rows[order], _NO_ROWS)
        _update_predictor(fitted, touched, journal, _pair(side, features.matrix[order], None))

    _in_place(fitted, change)


def set_history(fitted: Fitted, events: Events) -> None:
    users = fitted.ids[USERS].require(events.users, "Add new users with partial_fit.")
    items = fitted.ids[ITEMS].require(events.items, "Add new items with partial_fit.")
    entries = fitted.feedback.merge(events.cells(users, items), fitted.shape)
    with fitted.lock.writing():
        fitted.by_item, fitted.by_user = None, History(entries)


def without(fitted: Fitted, side: int, removed: np.ndarray) -> Fitted:
    """A copy that lacks some rows of a side, in which the rows that knew them are solved again."""
    if len(removed) == fitted.shape[side]:
        raise ValueError(f"Cannot remove every {SIDE_NAMES[side]}. Fit a new model instead.")
    (predictor, n_threads), entries = fitted.model.ranker(), fitted.entries("be updated")
    entries = entries if side == USERS else entries.transpose(n_threads)
    affected = np.unique(entries.take(removed).indices).astype(np.intp)
    kept = [np.delete(np.arange(fitted.shape[s]), removed if s == side else []) for s in SIDES]
    entries = entries.take(kept[side])
    by_user, by_item = _pair(side, History(entries), History(entries.transpose(n_threads)))
    users, items = (IdIndex(fitted.ids[s].ids[kept[s]], fitted.ids[s].type) for s in SIDES)
    predictor = predictor.select(kept[USERS], kept[ITEMS], n_threads)
    model = copy.copy(fitted.model).set_predictor(predictor)
    smaller = replace(fitted, model=model, ids=(users, items), by_user=by_user, by_item=by_item)
    _update_predictor(smaller, _pair(side, _NO_ROWS, affected), Journal())
    return smaller


def _pair(side: int, own: object, other: object) -> tuple:
    """The two things with the users' first, where `own` is that of `side`."""
    return (own, other) if side == USERS else (other, own)


def _histories(fitted: Fitted) -> tuple[History, History]:
    by_user = fitted.history("be updated")
    if fitted.by_item is None:
        fitted.by_item = History(fitted.entries().transpose(thread_count(fitted.model.n_threads)))
    return by_user, fitted.by_item


def _in_place(fitted: Fitted, change: Callable[[Journal], None]) -> None:
    _histories(fitted)  # Slow the first time, so it runs before readers must wait.
    with serial_blas, fitted.lock.writing():
        Journal().run(change)


def _add_ids(index: IdIndex, ids: Ids, journal: Journal) -> np.ndarray:
    before = len(index)
    journal.on_failure(lambda: index.truncate(before))
    return index.add(ids)


def _update_predictor(
    fitted: Fitted, touched: Any, journal: Journal, features: Any = (None, None)
) -> None:
    """Tell the predictor what has changed."""

    def history(side: int, rows: np.ndarray) -> Entries:
        return _histories(fitted)[side].rows(rows, fitted.shape[1 - side])

    predictor, n_threads = fitted.model.ranker()
    predictor.update(Update(touched, history, journal, n_threads, features))
