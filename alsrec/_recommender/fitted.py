"""Everything that a fitted Recommender knows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from alsrec._als.side import ITEMS, USERS, Rows
from alsrec._data.entries import Entries
from alsrec._data.ids import IdIndex
from alsrec._models.base import FactorModel
from alsrec._recommender.events import Layout
from alsrec._recommender.history import History
from alsrec._recommender.locking import ReadWriteLock

NAMES = ("user", "item")


@dataclass
class Fitted:
    """A model with its ids and histories. Each pair of things has the users' first."""

    model: FactorModel
    ids: tuple[IdIndex, IdIndex]
    layout: Layout
    #: One row a side, which stands in for an unknown id.
    typical: tuple[Rows, Rows]
    #: The sums that `events` describes. None for a model that came without them.
    by_user: History | None
    feature_names: tuple[list[str] | None, list[str] | None] = (None, None)
    #: The same sums by item, which only updates need and so the first of them makes.
    by_item: History | None = None
    lock: ReadWriteLock = field(default_factory=ReadWriteLock)

    @classmethod
    def around(
        cls,
        model: FactorModel,
        ids: tuple[IdIndex, IdIndex],
        layout: Layout,
        sums: sparse.csr_array | None,
    ) -> "Fitted":
        typical = _typical_row(model, USERS), _typical_row(model, ITEMS)
        return cls(model, ids, layout, typical, None if sums is None else History(sums))

    def __getstate__(self) -> dict[str, Any]:
        by_user = self.by_user and History(self.by_user.whole(self.shape))
        return vars(self) | {"by_user": by_user, "by_item": None}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids[USERS]), len(self.ids[ITEMS])

    @property
    def dtype(self) -> np.dtype:
        return self.typical[USERS].factors.dtype

    def history(self, purpose: str, alternative: str = "") -> History:
        """The users' histories, which the caller needs for `purpose`."""
        if self.by_user is None:
            raise ValueError(
                f"This Recommender holds no histories, so it cannot {purpose}. "
                f"Pass the training table to set_history first{alternative}."
            )
        return self.by_user

    def rows(self, side: int, positions: np.ndarray) -> Rows:
        """The rows to score with. Position -1 is an unknown id."""
        rows = self.model._sides[side].rows
        taken = Rows(rows.factors[positions], rows.bias[positions], rows.weight[positions])
        return self.fill_in(side, taken, positions < 0)

    def fill_in(self, side: int, rows: Rows, unknown: Any = False) -> Rows:
        """Overwrite the `unknown` rows, and users who would score all items 0, with the typical."""
        if side == USERS and not self.model._takes_ratings:
            unknown = unknown | ~rows.factors.any(axis=1)
        if np.any(unknown):
            rows.factors[unknown] = self.typical[side].factors
            rows.bias[unknown] = self.typical[side].bias
        return rows

    def feature_means(self, side: int, positions: np.ndarray) -> np.ndarray | None:
        means = self.model._sides[side].rows.means
        return None if means is None else means[positions]


def featureless(model: FactorModel, side: int, n_rows: int) -> np.ndarray | None:
    """The `means` of rows that have no features."""
    n_features = model._sides[side].prior.n_features
    if not n_features:
        return None
    return model._feature_means(side, sparse.csr_array((n_rows, n_features)))


def blank_rows(model: FactorModel, side: int, n_rows: int) -> Rows:
    """What the model makes of rows with neither entries nor features."""
    other = model._sides[1 - side].rows
    nothing = np.empty(0, np.int32), np.empty(0, other.factors.dtype)
    entries = Entries(np.zeros(2, np.int64), *nothing, len(other))
    return model._fold_in(side, entries, featureless(model, side, 1)).take(
        np.zeros(n_rows, np.intp)
    )


def _typical_row(model: FactorModel, side: int) -> Rows:
    """For ratings, the prior. For counts the mean row, whose scores are the model's popularity."""
    if model._takes_ratings:
        blank = blank_rows(model, side, 1)
        return Rows(blank.factors, blank.bias, blank.weight)
    rows = model._sides[side].rows
    active = (rows.weight > 0).astype(rows.factors.dtype)[None]
    share = active / max(int(np.count_nonzero(active)), 1)
    return Rows(np.einsum("ai,ij->aj", share, rows.factors), share @ rows.bias, 0 * active[:, 0])
