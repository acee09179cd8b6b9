"""Changes to a fitted Recommender. The caller holds `lock.unchanging`.

Each is all or nothing, and readers on other threads never see half of it. Those that return a
`Fitted` may have made a new one, which is to replace the old.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from alsrec._context.context import Context
from alsrec._core import Dataset, Journal, Update
from alsrec._core.reading import check_width
from alsrec._data.entries import ITEMS, SIDE_NAMES, SIDES, USERS, Entries
from alsrec._data.ids import IdIndex, Ids
from alsrec._data.tables import Table
from alsrec._kernels.threads import serial_blas, thread_count
from alsrec._recommender import context_trial
from alsrec._recommender.events import Events
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.history import History
from alsrec._recommender.keyed_features import KeyedFeatures
from alsrec._recommender.side_features import FeatureRows
from alsrec._recommender.timed_events import are_current, extended_log, log_of
from alsrec._recommender.timeline import Timeline
from alsrec._recommender.training import check_refit_after, train
from alsrec._time import log as logs

Touched = tuple[np.ndarray, np.ndarray]

_NO_ROWS = np.empty(0, np.intp)
# A change is made in place, with readers waiting, unless copying the model costs little beside it.
_SMALL_CHANGE, _ROWS_PER_EVENT = 1000, 100


def add_events(fitted: Fitted, events: Events, refit_after: float | None) -> Fitted:
    """Merge the events with the histories, and solve their users and items again."""
    moments, given, events = np.empty(0), events, events.standing(fitted.feedback)
    if (timeline := fitted.timeline) is not None:
        events = _current(fitted, timeline, events) if fitted.feedback.is_predicted else events
        users = events.users.codes if fitted.model.reads_order else None
        moments = timeline.clock.moments(np.asarray(events.times), users)

    def change(target: Fitted, journal: Journal) -> Touched:
        users, items = (_add_ids(target.ids[side], events[:2][side], journal) for side in SIDES)
        _add_context(target, given, journal)

        def add(old: Entries, rows: np.ndarray, columns: np.ndarray) -> Entries:
            new = target.feedback.merge(events.cells(rows, columns), old.shape)
            return target.feedback.add(old, new)

        def add_to_log(log: Entries, old: Entries, *pairs: np.ndarray) -> Entries:
            return extended_log(log, old, events.cells(*pairs), moments, target.feedback)

        return _edit_histories(target, users, items, (add, add_to_log), journal)

    if given.context and not len(events.values):  # Replaced ratings still tell of their context.
        _in_place(fitted, lambda journal: _add_context(fitted, given, journal))
    return _change(fitted, change, len(events.values), refit_after)


def _add_context(fitted: Fitted, events: Events, journal: Journal) -> None:
    if fitted.context and events.context:
        cells = events.cells(*(fitted.ids[side].locate(events[:2][side]) for side in SIDES))
        fitted.context.append(cells, fitted.moments(events), events.context, journal)


def _current(fitted: Fitted, timeline: Timeline, events: Events) -> Events:
    """The ratings that no later one has replaced already."""
    users, items = (fitted.ids[side].locate(events[:2][side]) for side in SIDES)
    rows, places = np.unique(users, return_inverse=True)
    log = timeline.logs[USERS].rows(rows, fitted.shape[ITEMS])
    moments = timeline.clock.moments(np.asarray(events.times))
    kept = (items < 0) | are_current(log, places, np.maximum(items, 0), moments)
    return events if kept.all() else events.take(np.flatnonzero(kept))


def remove_events(fitted: Fitted, X: Any, refit_after: float | None) -> Fitted:
    ids = fitted.layout.read(Table(X))
    users, items = (fitted.ids[side].require(ids[side], "Nothing was removed.") for side in SIDES)
    rows, places = np.unique(users, return_inverse=True)
    absent = fitted.history("be updated").rows(rows, fitted.shape[ITEMS]).find(places, items) < 0
    if absent.any():
        raise ValueError(
            f"X has {absent.sum()} pairs that are in no history (first at row {absent.argmax()}). "
            "Nothing was removed."
        )

    def change(target: Fitted, journal: Journal) -> Touched:
        if target.context:
            target.context.remove_pairs(users, items, journal)
        edits = Entries.without, lambda log, _, *pairs: logs.without_pairs(log, *pairs)
        return _edit_histories(target, users, items, edits, journal)

    return _change(fitted, change, len(users), refit_after)


def _change(
    fitted: Fitted,
    change: Callable[[Fitted, Journal], Touched],
    size: int,
    refit_after: float | None,
) -> Fitted:
    """Make a change of `size` events to the histories, and have the model follow it."""
    check_refit_after(refit_after)
    is_due = refit_after is not None and fitted.n_changed + size > refit_after * fitted.n_fitted

    def apply(journal: Journal) -> None:
        touched = change(fitted, journal)
        journal.set(fitted, "n_changed", fitted.n_changed + size)
        if is_due:
            fitted.n_fitted, fitted.n_changed = fitted.n_fitted + fitted.n_changed, 0
        if not (is_due and _refit(fitted)):
            _update_predictor(fitted, touched, journal)

    if not size:
        return fitted
    if is_due or size > max(_SMALL_CHANGE, sum(fitted.shape) / _ROWS_PER_EVENT):
        fitted = fitted.copy()  # Readers keep the original meanwhile.
        apply(Journal())
    else:
        _in_place(fitted, apply)
    return fitted


def _edit_histories(
    fitted: Fitted, users: np.ndarray, items: np.ndarray, edits: Any, journal: Journal
) -> Touched:
    """Replace the histories of these pairs by ``edit(their entries, each pair's row, column)``.

    The first of `edits` is for the histories, and the second for their logs, which it takes first.
    """
    touched = []
    for side, history in enumerate(_histories(fitted)):
        own, other = _pair(side, users, items)
        rows, places = np.unique(own, return_inverse=True)
        width = fitted.shape[1 - side]
        old = history.rows(rows, width)
        history.replace_rows(rows, edits[0](old, places, other), journal)
        if (timeline := fitted.timeline) is not None:
            log = edits[1](timeline.logs[side].rows(rows, width), old, places, other)
            timeline.write(side, rows, log, journal)
        touched.append(rows)
    return touched[USERS], touched[ITEMS]


def _refit(fitted: Fitted) -> bool:
    """Fit a private copy's model afresh to its histories. Return whether that could be done."""
    (old, n_threads), entries = fitted.model.ranker(), fitted.entries()
    features = fitted.feature_matrix(USERS), fitted.feature_matrix(ITEMS)
    if any(old.n_features(side) and features[side] is None for side in SIDES):
        return False  # It came from elsewhere, without them.
    start = None
    if getattr(fitted.model, "warm_start", False):
        sizes = zip(fitted.shape, (old.n_users or 0, old.n_items), strict=True)
        users, items = (np.r_[:known, np.full(size - known, -1)] for size, known in sizes)
        start = old.select(users, items, n_threads)
    try:
        data = Dataset(entries, fitted.feedback, features)
        predictor, fitted.timeline = train(fitted.model, data, entries, fitted.timeline, start)
    except ValueError:  # As when all ratings so far are equal. The update itself may still be good.
        return False
    fitted.model.set_predictor(predictor)
    fitted.by_user = History(entries)
    fitted.by_item = None
    fitted.features = FeatureRows.of(*features)
    fitted.context = fitted.context and context_trial.learned(fitted, fitted.context, train)
    return True


def add_features(fitted: Fitted, side: int, features: KeyedFeatures) -> None:
    """Give these ids these features, in place of any that they had, and solve them again."""
    features.check_names(fitted.feature_names[side], f"{SIDE_NAMES[side]}_features")
    check_width(fitted.model, side, features.matrix)

    def change(journal: Journal) -> None:
        rows = _add_ids(fitted.ids[side], features.ids, journal)
        order = np.argsort(rows)
        touched = _pair(side, rows[order], _NO_ROWS)
        if (kept := fitted.features[side]) is not None:
            kept.add(features.matrix, rows, journal)
        _update_predictor(fitted, touched, journal, _pair(side, features.matrix[order], None))

    _in_place(fitted, change)


def set_history(fitted: Fitted, events: Events) -> Fitted:
    given, events = events, events.standing(fitted.feedback)
    users = fitted.ids[USERS].require(events.users, "Add new users with partial_fit.")
    items = fitted.ids[ITEMS].require(events.items, "Add new items with partial_fit.")
    feedback = fitted.feedback.for_weights(*events.weight_scale())
    entries = feedback.merge(events.cells(users, items), fitted.shape)
    fitted = replace(fitted, feedback=feedback, n_fitted=len(events.values), n_changed=0)
    fitted = replace(fitted, by_user=History(entries), by_item=None).copy()
    if (timeline := fitted.timeline) is not None:
        moments = timeline.clock.moments(np.asarray(events.times))
        log = log_of(events.cells(users, items), moments, fitted.shape, feedback)
        fitted.timeline = timeline.recounted(log, entries)
    if (old := fitted.context) and given.context:
        cells = given.cells(*(fitted.ids[side].locate(given[:2][side]) for side in SIDES))
        context = Context.of(old.columns, cells, fitted.moments(given), given.context)
        fitted.context = context_trial.with_effects(fitted, context, old.weights)
    return fitted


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
    matrices = [fitted.feature_matrix(s) for s in SIDES]
    smaller.features = FeatureRows.of(
        *(m if m is None else m[k] for m, k in zip(matrices, kept, strict=True))
    )
    if (timeline := fitted.timeline) is not None:
        log = timeline.whole(fitted.shape)
        log = (
            log.take(kept[side])
            if side == USERS
            else log.transpose(1).take(kept[side]).transpose(1)
        )
        smaller.timeline = timeline.select(predictor, log, kept[ITEMS])
    _update_predictor(smaller, _pair(side, _NO_ROWS, affected), Journal())
    if old := fitted.context:
        context = old.without(side, removed)
        smaller.context = context_trial.with_effects(smaller, context, old.weights)
    return smaller


def _pair(side: int, own: object, other: object) -> tuple:
    """The two things with the users' first, where `own` is that of `side`."""
    return (own, other) if side == USERS else (other, own)


def _histories(fitted: Fitted) -> tuple[History, History]:
    by_user = fitted.history("be updated")
    if fitted.by_item is None:
        fitted.by_item = History(fitted.entries().transpose(thread_count(fitted.model.n_threads)))
    if (timeline := fitted.timeline) is not None and len(timeline.logs) == 1:
        timeline.logs.append(History(timeline.whole(fitted.shape).transpose(1)))
    return by_user, fitted.by_item


def _in_place(fitted: Fitted, change: Callable[[Journal], None]) -> None:
    _histories(fitted)  # Slow the first time, so it runs before readers must wait.
    fitted.ids = fitted.ids[USERS].editable(), fitted.ids[ITEMS].editable()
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

    def seen(side: int, rows: np.ndarray) -> Entries:
        return _histories(fitted)[side].rows(rows, fitted.shape[1 - side])

    def history(side: int, rows: np.ndarray) -> Entries:
        entries = seen(side, rows)
        entries = entries if timeline is None else timeline.faded(side, rows, entries)
        return fitted.feedback.informative(entries)

    (predictor, n_threads), timeline = fitted.model.ranker(), fitted.timeline
    events = (lambda rows: timeline.chosen_events(rows, seen(USERS, rows))) if timeline else None
    predictor.update(Update(touched, history, journal, n_threads, features, events))
    if timeline is not None:
        timeline.follow(touched[ITEMS], seen, fitted.shape, journal)
