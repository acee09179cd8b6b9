"""The rows of a table that count."""

from typing import Any, NamedTuple

import numpy as np

from alsrec._data.feedback import Cells, Feedback
from alsrec._data.ids import Ids
from alsrec._data.tables import read_numbers

#: A smaller weight is raised to this, so that float32 does not round its event away.
_LEAST_WEIGHT = 1e-20


class Events(NamedTuple):
    users: Ids
    items: Ids
    values: np.ndarray
    weights: np.ndarray | None

    def cells(self, rows: np.ndarray, columns: np.ndarray) -> Cells:
        """The events, given the row and column of each."""
        return Cells(rows, columns, self.values, self.weights)


@np.errstate(over="ignore")  # Merging reports that.
def read_events(
    users: Ids, items: Ids, y: Any, sample_weight: Any, feedback: Feedback, dtype: np.dtype
) -> Events:
    """Check the values and weights, and drop the rows that add nothing."""
    values = feedback.read_values(y, len(users.codes)).astype(dtype, copy=False)
    kept, weights = feedback.is_event(values), read_weights(sample_weight, len(values))
    if weights is not None:
        kept, weights = kept & (weights > 0), np.maximum(weights, _LEAST_WEIGHT).astype(dtype)
    if np.all(kept):
        return Events(users, items, values, weights)
    rows = np.flatnonzero(kept)
    weights = None if weights is None else weights[rows]
    return Events(users.take(rows), items.take(rows), values[rows], weights)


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
