"""Change some rows of a fitted model, at a cost that follows those rows."""

import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from alsrec._als.side import ITEMS, USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.ids import IdIndex, Ids
from alsrec._kernels.growing import resized
from alsrec._kernels.threads import serial_blas
from alsrec._recommender.events import Events, add_up, as_entries
from alsrec._recommender.features import KeyedFeatures
from alsrec._recommender.fitted import Fitted, blank_rows
from alsrec._recommender.history import History
from alsrec._recommender.journal import Journal


def histories(fitted: Fitted) -> tuple[History, History]:
    """The histories by user and by item. The caller holds `lock.unchanging`."""
    by_user = fitted.history("be updated")
    if fitted.by_item is None:
        fitted.by_item = by_user.transposed(fitted.shape)
    return by_user, fitted.by_item


def add_events(fitted: Fitted, events: Events, journal: Journal) -> None:
    """Merge the events with the histories, and solve their users and items again."""
    ids = events.users, events.items
    n_users_before = fitted.shape[USERS]
    positions = [_add_ids(fitted, side, ids[side], journal) for side in (USERS, ITEMS)]
    touched, entries = [], []
    for side, history in enumerate(histories(fitted)):
        rows, places = np.unique(positions[side], return_inverse=True)
        shape = len(rows), fitted.shape[1 - side]
        sums = add_up(places, positions[1 - side], events.amounts, shape)
        touched.append(rows)
        entries.append(as_entries(history.add(rows, sums, journal)))

    # Items cannot learn from users who are still blank. Users come last, as they do in a fit.
    first_new = int(np.searchsorted(touched[USERS], n_users_before))
    new_users = entries[USERS].rows(slice(first_new, None))
    _solve(fitted, USERS, touched[USERS][first_new:], new_users, journal)
    for side in (ITEMS, USERS):
        _solve(fitted, side, touched[side], entries[side], journal)


def add_features(fitted: Fitted, side: int, features: KeyedFeatures, journal: Journal) -> None:
    """Give these ids these features, in place of any that they had, and solve them again."""
    means = fitted.model._feature_means(side, features.matrix)
    rows = _add_ids(fitted, side, features.ids, journal)
    sums = histories(fitted)[side].rows(rows, fitted.shape[1 - side])
    solved = fitted.model._fold_in(side, as_entries(sums), means)
    _write(fitted.model._sides[side], rows, solved, journal)


def without(fitted: Fitted, side: int, removed: np.ndarray) -> Fitted:
    """A copy that lacks some rows of a side, in which the rows that knew them are solved again."""
    kept = np.setdiff1d(np.arange(fitted.shape[side]), removed, assume_unique=True)
    sums = fitted.history("be updated").whole(fitted.shape)
    by_side = sums if side == USERS else sums.T.tocsr()
    bereft = np.unique(by_side[removed].indices).astype(np.intp)
    by_side = by_side[kept]
    by_other: sparse.csr_array = by_side.T.tocsr()

    model, ids = copy.copy(fitted.model), [IdIndex(old.ids.copy(), old.type) for old in fitted.ids]
    sides = list(model._sides)
    gram = sides[side].gram - _gram(sides[side].rows.take(removed))
    sides[side] = replace(sides[side], rows=sides[side].rows.take(kept), gram=gram)
    sides[1 - side] = copy.deepcopy(sides[1 - side])
    ids[side] = IdIndex(ids[side].ids[kept], ids[side].type)
    model._sides, model.n_features_in_ = (sides[USERS], sides[ITEMS]), len(ids[ITEMS])

    by_user, by_item = (by_side, by_other) if side == USERS else (by_other, by_side)
    smaller = replace(
        fitted,
        model=model,
        ids=(ids[USERS], ids[ITEMS]),
        by_user=History(by_user),
        by_item=History(by_item),
    )
    _solve(smaller, 1 - side, bereft, as_entries(by_other[bereft]), Journal())
    return smaller


def _add_ids(fitted: Fitted, side: int, ids: Ids, journal: Journal) -> np.ndarray:
    """Give each unknown id a blank row, and return the position of each of `ids`."""
    index, model = fitted.ids[side], fitted.model
    before = len(index)
    journal.on_failure(lambda: index.truncate(before))
    positions = index.add(ids)
    if len(index) > before:
        blank = blank_rows(model, side, len(index) - before)
        _write(model._sides[side], np.arange(before, len(index)), blank, journal)
        journal.set(model, "n_features_in_", fitted.shape[ITEMS])
    return positions


def _solve(fitted: Fitted, side: int, rows: np.ndarray, entries: Entries, journal: Journal) -> None:
    if len(rows):
        solved = fitted.model._fold_in(side, entries, fitted.feature_means(side, rows))
        _write(fitted.model._sides[side], rows, solved, journal)


def _write(side: Side, rows: np.ndarray, solved: Rows, journal: Journal) -> None:
    """Replace or append distinct `rows`, and keep the Gram matrix and the rankings current."""
    journal.on_failure(side.rankings.clear)
    size = max(len(side.rows), int(rows.max()) + 1)
    for name, array in side.rows.arrays().items():
        if size > len(array) or not array.flags.writeable:  # joblib can load arrays read-only.
            journal.set(side.rows, name, resized(array, size))
    journal.set(side, "gram", side.gram + (_gram(solved) - _gram(side.rows.take(rows))))
    for name, array in side.rows.arrays().items():
        journal.write(array, rows, getattr(solved, name))
    side.rerank(rows)


def _gram(rows: Rows) -> np.ndarray:
    scaled = rows.factors * np.sqrt(rows.weight, dtype=np.float64)[:, None]
    with serial_blas:
        return scaled.T @ scaled
