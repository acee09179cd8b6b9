"""Tables of pairs to score or to test on, whose ids may be unknown."""

import warnings
from typing import Any

import numpy as np

from alsrec._core import Query, Validation
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS
from alsrec._data.feedback import Cells
from alsrec._data.ids import Ids
from alsrec._data.tables import Table
from alsrec._recommender.events import read_weights
from alsrec._recommender.fitted import Fitted

_MOSTLY = 0.9  # The share of rows with unknown ids above which a split looks wrong.


def read_pairs(fitted: Fitted, X: Any, purpose: str) -> tuple[Query, np.ndarray, np.ndarray]:
    """X's users, and each row's place among them and its column: past the end if unknown."""
    users, items = fitted.layout.read(Table(X))
    rows, columns = _positions(fitted, USERS, users), _positions(fitted, ITEMS, items)
    unknown = columns < 0
    columns[unknown] = fitted.shape[ITEMS] + np.arange(unknown.sum())
    return fitted.query(rows, purpose), users.codes, columns[items.codes]


def read_test(fitted: Fitted, X: Any, y: Any, sample_weight: Any) -> Validation:
    users, rows, columns = read_pairs(fitted, X, "be evaluated")
    values = fitted.feedback.read_values(y, len(rows))
    weights = read_weights(sample_weight, len(rows))
    everyone = Query(lambda: fitted.entries("be evaluated"))
    return Validation(fitted.feedback, users, everyone, Cells(rows, columns, values, weights))


def _positions(fitted: Fitted, side: int, ids: Ids) -> np.ndarray:
    """The position of each distinct id, with a warning if hardly any is known."""
    positions = fitted.ids[side].find(ids.distinct, ids.name)
    unknown = positions < 0
    few = np.clip(fitted.shape[side] / 20, 1, 100)  # Live traffic has that many, and a fold more.
    if unknown.sum() > few and (share := unknown[ids.codes].mean()) > _MOSTLY:
        warnings.warn(
            f"{share:.0%} of the rows of X have {SIDE_NAMES[side]}s that were not in fit, so their "
            "scores say little about the model. Cross-validation does that to a sorted table "
            "unless it shuffles: pass cv=alsrec.model_selection.UserKFold(user=..., item=...).",
            stacklevel=4,
        )
    return positions
