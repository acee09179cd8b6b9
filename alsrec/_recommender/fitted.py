"""Everything that a fitted Recommender knows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from alsrec._core import BaseModel, Query
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.feedback import Feedback
from alsrec._data.ids import IdIndex
from alsrec._data.tables import Table
from alsrec._recommender.events import Events, read_events
from alsrec._recommender.history import History
from alsrec._recommender.layout import Layout
from alsrec._recommender.locking import ReadWriteLock


@dataclass(repr=False)
class Fitted:
    """A model with its ids and histories."""

    model: BaseModel
    ids: tuple[IdIndex, IdIndex]
    layout: Layout
    #: None for a model that came without histories.
    by_user: History | None
    feature_names: tuple[list[str] | None, list[str] | None] = (None, None)
    #: The same entries by item, which only updates need and so the first of them makes.
    by_item: History | None = None
    #: One lock serves a Recommender for life: whatever replaces this object takes it over.
    lock: ReadWriteLock = field(default_factory=ReadWriteLock)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"by_user": self.by_user and History(self.entries()), "by_item": None}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids[USERS]), len(self.ids[ITEMS])

    @property
    def dtype(self) -> np.dtype:
        return self.model.predictor_.dtype

    @property
    def feedback(self) -> Feedback:
        return self.model.feedback

    def read_events(self, X: Any, y: Any, sample_weight: Any) -> Events:
        return read_events(*self.layout.read(Table(X)), y, sample_weight, self.feedback, self.dtype)

    def history(self, purpose: str, alternative: str = "") -> History:
        """The users' histories, which the caller needs for `purpose`."""
        if self.by_user is None:
            raise ValueError(
                f"This Recommender holds no histories, so it cannot {purpose}. "
                f"Pass the training table to set_history first{alternative}."
            )
        return self.by_user

    def entries(self, purpose: str = "give them") -> Entries:
        """All histories in one matrix."""
        return self.history(purpose).whole(self.shape)

    def query(self, rows: np.ndarray, purpose: str, alternative: str = "") -> Query:
        """The users at `rows`, with -1 for an unknown one."""
        return Query(lambda: self.history(purpose, alternative).rows(rows, self.shape[ITEMS]), rows)
