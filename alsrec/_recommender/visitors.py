"""People who are known only by the histories that come with a request."""

from typing import Any, NamedTuple

import numpy as np

from alsrec._core import Query
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.ids import Ids, IdType, read_ids
from alsrec._data.tables import Table, is_table, series_kind
from alsrec._recommender.events import read_events
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.timed_events import extended_log, in_order


class Visitors(NamedTuple):
    #: A row for each distinct id.
    query: Query
    #: The visitor of each event.
    ids: Ids
    #: Whether a table named them. Otherwise there is just one.
    are_named: bool
    #: The kind of table to answer in.
    kind: str

    def by_appearance(self) -> np.ndarray:
        """The rows of `query`, in the order in which their visitors first appear."""
        if not self.are_named:
            return np.zeros(1, np.intp)
        return np.argsort(np.unique(self.ids.codes, return_index=True)[1])


def read_visitors(fitted: Fitted, history: Any, y: Any, sample_weight: Any) -> Visitors:
    index, timeline, times = fitted.ids[ITEMS], fitted.timeline, None
    if of_many := is_table(history):
        table = Table(history, "history")
        visitors, items = fitted.layout.read(table)
        visitors.refuse_lookalikes()
        kind = None if table.kind == "numpy" else table.kind
        if timeline is not None:
            times = timeline.clock.read(table, fitted.layout.keys(table)).numbers
    else:
        items, kind = read_ids(history, "history"), series_kind(history)
        visitors = Ids(np.zeros(len(items.codes), np.intp), np.zeros(1, np.int64), IdType(), "")
        times = None if timeline is None else np.arange(len(items.codes), dtype=np.float64)
    # Visitors go by number, so that one whose rows are all dropped keeps a place.
    numbers = np.arange(len(visitors.distinct))
    ids = visitors._replace(distinct=numbers), items
    events = read_events(ids, y, sample_weight, fitted.feedback, fitted.dtype, times=times)
    events = events.standing(fitted.feedback)
    cells = events.cells(events.users.distinct[events.users.codes], index.locate(events.items))
    known, shape, log = cells.columns >= 0, (len(numbers), len(index)), None
    cells = cells if known.all() else cells.take(known)
    entries = fitted.feedback.merge(cells, shape)
    if timeline is not None and events.times is not None:
        times, clock = events.times[known], timeline.clock
        users = cells.rows if fitted.model.reads_order else None
        moments = clock.moments(times, users) if of_many else in_order(times)
        empty = Entries.empty(shape, moments.dtype)  # `log_of` would pass over all items.
        log = extended_log(empty, empty, cells, moments, fitted.feedback)
    features = fitted.model.predictor_.no_features(USERS, len(numbers))
    query = Query(
        entries, None, features, fitted.feedback, log, timeline.fading if timeline else None
    )
    return Visitors(query, visitors, of_many, kind or fitted.layout.kind)
