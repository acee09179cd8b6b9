"""One fit of a Recommender, whether its events are in memory or on a cluster."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from alsrec._context.columns import find_columns, read_table
from alsrec._context.context import Context
from alsrec._core import BaseModel, Dataset, Predictor
from alsrec._data.entries import ITEMS, SIDE_NAMES, SIDES, USERS, Entries
from alsrec._data.features import Features, read_features
from alsrec._data.feedback import Feedback
from alsrec._data.ids import IdIndex, Ids
from alsrec._data.parameters import check_number, check_option
from alsrec._data.tables import Table
from alsrec._kernels.threads import thread_count
from alsrec._recommender import context_trial
from alsrec._recommender.events import read_events
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.history import History
from alsrec._recommender.keyed_features import read_keyed
from alsrec._recommender.layout import Layout
from alsrec._recommender.locking import ReadWriteLock
from alsrec._recommender.side_features import FeatureRows
from alsrec._recommender.timed_events import log_of, read_clock
from alsrec._recommender.timeline import Timeline

if TYPE_CHECKING:
    from alsrec._recommender.recommender import Recommender


class Training:
    """Checks the parameters. Then call `run` or else, in its `turn`, `index_ids` and `finish`."""

    def __init__(self, recommender: "Recommender") -> None:
        check_model(recommender.estimator)
        if getattr(recommender.estimator, "item_features", None) is not None:
            raise ValueError(
                "The estimator's item_features have no ids, so they cannot be matched with X. "
                "Pass them as Recommender(item_features=(ids, features))."
            )
        self._recommender, self.model = recommender, clone(recommender.estimator)
        if recommender.random_state is not None and hasattr(self.model, "random_state"):
            self.model.set_params(random_state=recommender.random_state)
        self.model.check_parameters()
        self.dtype = np.dtype(recommender.dtype)
        check_option("dtype", self.dtype.name, "float32", "float64")
        check_refit_after(recommender.refit_after)
        if recommender.time is None and recommender.half_life not in ("auto", None):
            raise ValueError("half_life needs times. Name their column as time.")
        self._context: Context | None = None
        previous = getattr(recommender, "fitted_", None)
        self._lock = ReadWriteLock() if previous is None else previous.lock
        #: Updates wait for a fit, which would otherwise undo them. Readers do not.
        self.turn = self._lock.unchanging

    def index_ids(self, layout: Layout, users: Ids, items: Ids) -> tuple[int, int]:
        """Give each id its row, and each row its side features. Return the matrix's shape."""
        self._layout, recommender = layout, self._recommender
        user = _index(USERS, users, recommender.user_features, layout)
        item = _index(ITEMS, items, recommender.item_features, layout)
        self._ids, self.features = (user[0], item[0]), (user[1], item[1])
        self._feature_names = user[2], item[2]
        return len(self._ids[USERS]), len(self._ids[ITEMS])

    def run(self, X: Any, y: Any, sample_weight: Any) -> None:
        """Fit to a table in memory."""
        with self.turn:
            feedback, entries, n_events, timeline = self._read(Table(X), y, sample_weight)
            self.finish(Dataset(entries, feedback, self.features), entries, n_events, timeline)

    def _read(
        self, table: Table, y: Any, sample_weight: Any
    ) -> tuple[Feedback, Entries, int, Timeline | None]:
        """Each step lets go of what the next does not need, since this is the peak of memory."""
        recommender, feedback = self._recommender, self.model.feedback
        layout = Layout.of(table, recommender.user, recommender.item)
        clock, times = None, None
        if recommender.time is not None:
            clock, times = read_clock(table, layout, recommender.time)
        columns, values = [], None
        if recommender.context is not None:
            taken = [*layout.positions, *([clock.position] if clock else [])]
            columns = find_columns(table, recommender.context, taken)
            values = read_table(columns, table, table.n_columns)
        events = read_events(
            layout.read(table), y, sample_weight, feedback, self.dtype, None, times, values
        )
        del values
        if not (len(events.values) and (feedback.is_predicted or events.values.any())):
            raise ValueError(
                "There is nothing to learn from: X has 0 samples, or only zero weights or counts."
            )
        shape = self.index_ids(layout, events.users, events.items)
        if events.context:
            moments = clock.moments(np.asarray(events.times)) if clock else None
            cells = events.cells(events.users.codes, events.items.codes)
            self._context = Context.of(columns, cells, moments, events.context)
        events = events.standing(feedback)
        feedback = feedback.for_weights(*events.weight_scale())
        cells, times = events.cells(events.users.codes, events.items.codes), events.times
        del events
        cells = cells._replace(rows=cells.rows.astype(np.int32))
        cells = cells._replace(columns=cells.columns.astype(np.int32))
        timeline = None
        if clock is not None and times is not None:
            times = clock.moments(times, cells.rows if self.model.reads_order else None)
            log = log_of(cells, times, shape, feedback)
            timeline, times = Timeline.unfitted(clock, recommender.half_life).with_log(log), None
        entries = feedback.merge(cells, shape, thread_count(self.model.n_threads))
        return feedback, entries, len(cells.values), timeline

    def finish(
        self,
        data: Dataset,
        history: Entries | None,
        n_events: int,
        timeline: Timeline | None = None,
    ) -> None:
        """Fit the model, and put it in the place of the recommender's last one."""
        warm = hasattr(self._recommender, "fitted_") and getattr(self.model, "warm_start", False)
        predictor, timeline = train(
            self.model, data, history, timeline, self._start() if warm else None
        )
        model = self.model.set_predictor(predictor)
        fitted = Fitted(model, data.feedback, self._ids, self._layout, None, self._feature_names)
        fitted.timeline = timeline
        fitted.by_user, fitted.n_fitted = None if history is None else History(history), n_events
        fitted.features = FeatureRows.of(*data.features)
        fitted.context = self._context and context_trial.learned(fitted, self._context, train)
        fitted.lock = self._lock
        self._recommender.fitted_ = fitted

    def _start(self) -> Predictor:
        """What the last fit learned, in the order of the new ids."""
        previous = self._recommender.fitted_
        if type(previous.model) is not type(self.model):
            raise ValueError(
                "warm_start needs the same model as the last fit, which had "
                f"{type(previous.model).__name__}. Set warm_start=False."
            )
        users, items = (
            previous.ids[side].find(self._ids[side].ids, f"The {SIDE_NAMES[side]} column of X")
            for side in SIDES
        )
        predictor, n_threads = previous.model.ranker()
        return predictor.select(users, items, n_threads)


def train(
    model: BaseModel,
    data: Dataset,
    history: Entries | None,
    timeline: Timeline | None,
    start: Predictor | None,
) -> tuple[Predictor, Timeline | None]:
    """A new predictor, and the timeline that goes with it."""
    if timeline is None or history is None:
        return model.train(data, start), None
    return timeline.train(model, data, history, start)


def check_refit_after(share: float | None) -> None:
    if share is not None:
        check_number("refit_after, if not None,", share, 0, above=True)


def check_model(model: Any) -> None:
    if not isinstance(model, BaseModel):
        raise TypeError(f"Recommender needs an alsrec model, such as ImplicitALS(), not {model!r}.")


def with_ids(model: Any, user_ids: Any, item_ids: Any, layout: Layout) -> Fitted:
    """A copy of a model of a matrix, with ids in the place of its labels and features."""
    check_model(model)
    check_is_fitted(model)
    ids = IdIndex.in_order(user_ids, "user_ids"), IdIndex.in_order(item_ids, "item_ids")
    model = copy.deepcopy(model)
    predictor = model.predictor_
    sizes = predictor.n_users, predictor.n_items
    for name, index, size in zip(SIDE_NAMES, ids, sizes, strict=True):
        if size not in (None, len(index)):
            raise ValueError(f"{name}_ids has {len(index)} ids, but the model has {size} {name}s.")
    for labels in ("feature_names_in_", "item_labels_"):
        predictor.attributes.pop(labels, None)
    features = read_features(getattr(model, "item_features", None), "item_features", sizes[ITEMS])
    if features is not None:
        model.item_features = None
    model.set_predictor(predictor)
    return Fitted(model, model.feedback, ids, layout, None, features=FeatureRows.of(None, features))


def _index(
    side: int, ids: Ids, features: Any, layout: Layout
) -> tuple[IdIndex, Features | None, list[str] | None]:
    """The ids of the events and then those that have only features, and the features of all."""
    ids.refuse_lookalikes()
    index, name = IdIndex(ids.distinct, ids.type), f"{SIDE_NAMES[side]}_features"
    if features is None:
        return index, None, None
    keyed = read_keyed(features, name, layout, side)
    positions = index.add(keyed.ids)
    if positions.min() >= len(ids.distinct):
        raise ValueError(
            f"{name} shares no id with X: it has ids such as {keyed.ids.distinct.item(0)!r}, and X "
            f"has {ids.distinct.item(0)!r}. Check that both use the same {SIDE_NAMES[side]} ids."
        )
    return index, keyed.spread(positions, len(index)), keyed.names
