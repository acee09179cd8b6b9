"""The rows of a table that count."""

from typing import Any, NamedTuple

import numpy as np

from alsrec._context.columns import Values
from alsrec._data.feedback import Cells, Feedback
from alsrec._data.ids import Ids
from alsrec._data.strays import refuse_stray_weight
from alsrec._data.tables import read_numbers
from alsrec._recommender.timed_events import are_latest

#: A smaller weight is raised to this, so that float32 does not round its event away.
_LEAST_WEIGHT = 1e-20


class Events(NamedTuple):
    users: Ids
    items: Ids
    values: np.ndarray
    weights: np.ndarray | None
    #: As float64, if there is a time column.
    times: np.ndarray | None = None
    #: Each column of context, if there are any.
    context: list[Values] | None = None

    def take(self, kept: np.ndarray) -> "Events":
        weights, times = (None if p is None else p[kept] for p in (self.weights, self.times))
        context = self.context and [values.take(kept) for values in self.context]
        ids = self.users.take(kept), self.items.take(kept)
        return Events(*ids, self.values[kept], weights, times, context)

    def standing(self, feedback: Feedback) -> "Events":
        """With times, only the latest ratings of a pair count in the histories."""
        if self.times is None or not feedback.is_predicted:
            return self
        kept = are_latest(self.users.codes, self.items.codes, self.times)
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> Cells:
        """The events, given the row and column of each."""
        return Cells(rows, columns, self.values, self.weights)

    def weight_scale(self) -> tuple[float, bool]:
        """The largest weight, and whether all are whole numbers."""
        weights = np.ones(1) if self.weights is None else self.weights
        return float(weights.max(initial=0)), not (weights % 1).any()


@np.errstate(over="ignore")  # Merging reports that.
def read_events(
    ids: tuple[Ids, Ids],
    y: Any,
    sample_weight: Any,
    feedback: Feedback,
    dtype: np.dtype,
    earlier: np.ndarray | None = None,
    times: np.ndarray | None = None,
    context: list[Values] | None = None,
) -> Events:
    """Check the values beside a sample of `earlier` ones, and drop the rows that do not count."""
    (users, items), n_rows = ids, len(ids[0].codes)
    values = feedback.read_values(y, n_rows).astype(dtype, copy=False)
    kept, weights = ~np.isnan(values), read_weights(sample_weight, n_rows)
    if weights is not None:
        refuse_stray_weight(weights, "sample_weight at row {}".format)
        kept, weights = kept & (weights > 0), np.maximum(weights, _LEAST_WEIGHT).astype(dtype)
    rows: Any = range(n_rows)
    events = Events(users, items, values, weights, times, context)
    if not kept.all():
        events = events.take(rows := np.flatnonzero(kept))
    feedback.check_values(events.values, lambda event: f"y at row {rows[event]}", earlier)
    return events


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = read_numbers(sample_weight, "sample_weight", n_rows)
    if (negative := weights < 0).any():
        raise ValueError(
            f"sample_weight has {negative.sum()} negative values (first at row "
            f"{negative.argmax()}). A weight must be 0 or more."
        )
    return weights
