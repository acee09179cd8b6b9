"""Tables of pairs to score or to test on, whose ids may be unknown."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from alsrec._context.columns import codes_of
from alsrec._context.layer import QueryInContext
from alsrec._core import Query, Validation
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS
from alsrec._data.feedback import Cells
from alsrec._data.ids import Ids
from alsrec._data.tables import Table
from alsrec._recommender.events import read_weights
from alsrec._recommender.fitted import Fitted

_MOSTLY = 0.9  # The share of rows with unknown ids above which a split looks wrong.
_EXPECTED_REPEATS = 20  # With so many to expect, finding none is no accident.


def read_pairs(fitted: Fitted, X: Any, purpose: str) -> tuple[Query, np.ndarray, np.ndarray]:
    """X's users, and each row's place among them and its column: past the end if unknown.

    With context, each row is a query of its own.
    """
    users, items = fitted.layout.read(table := Table(X))
    rows, columns = _positions(fitted, USERS, users), _positions(fitted, ITEMS, items)
    unknown = columns < 0
    columns[unknown] = fitted.shape[ITEMS] + np.arange(unknown.sum())
    query, places = fitted.query(rows, purpose), users.codes
    if fitted.context and (values := fitted.read_context(table)):
        query = QueryInContext(query, places, codes_of(fitted.context.columns, values))
        places = np.arange(len(places))
    return query, places, columns[items.codes]


def read_test(
    fitted: Fitted, X: Any, y: Any, sample_weight: Any, exclude_seen: bool = True
) -> Validation:
    users, rows, columns = read_pairs(fitted, X, "be evaluated")
    values = fitted.feedback.read_values(y, len(rows))
    weights = read_weights(sample_weight, len(rows))
    events = partial(fitted.timeline.whole, fitted.shape) if fitted.timeline else None
    everyone = Query(partial(fitted.entries, "be evaluated"), None, None, fitted.feedback, events)
    held = Cells(rows, columns, values, weights)
    held = held.take(~missing) if (missing := np.isnan(values)).any() else held
    owners = users.owners if isinstance(users, QueryInContext) else None
    test = Validation(fitted.feedback, users, everyone, held, owners=owners)
    if not (exclude_seen or fitted.feedback.is_predicted):
        _refuse_lack_of_repeats(fitted, test)
    return test


def _refuse_lack_of_repeats(fitted: Fitted, test: Validation) -> None:
    """Lists that may repeat items cannot be judged by a split that has kept repeats together."""
    rows, columns, *_ = test.held
    seen, n_pairs = test.users.seen, len(fitted.entries("be evaluated").values)
    share = 1 - n_pairs / max(fitted.n_fitted + fitted.n_changed, 1)
    has_history = (seen.counts[rows] > 0) & (columns < seen.n_columns)
    rows, columns = rows[has_history], columns[has_history]
    if share * len(rows) > _EXPECTED_REPEATS and (seen.find(rows, columns) < 0).all():
        raise ValueError(
            f"{share:.0%} of the training events repeat a pair, but no test event does, so this "
            "test cannot judge lists with exclude_seen=False. Split with UserKFold(repeats=True), "
            "or in time."
        )


def _positions(fitted: Fitted, side: int, ids: Ids) -> np.ndarray:
    """The position of each distinct id, with a warning if hardly any is known."""
    positions = fitted.ids[side].locate_distinct(ids)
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
