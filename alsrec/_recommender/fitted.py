"""Everything that a fitted Recommender knows."""

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from alsrec._context.columns import Values, read_table
from alsrec._context.context import Context
from alsrec._context.layer import ContextRanker, Layer, QueryInContext
from alsrec._core import BaseModel, Query, Ranker
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.features import Features
from alsrec._data.feedback import Feedback
from alsrec._data.ids import IdIndex
from alsrec._data.tables import Table
from alsrec._recommender.events import Events, read_events
from alsrec._recommender.history import History
from alsrec._recommender.layout import Layout
from alsrec._recommender.locking import ReadWriteLock
from alsrec._recommender.side_features import FeatureRows
from alsrec._recommender.timeline import Timeline


@dataclass(repr=False)
class Fitted:
    """A model with its ids and histories."""

    model: BaseModel
    #: The model's own, on the scale of the fit's weights.
    feedback: Feedback
    ids: tuple[IdIndex, IdIndex]
    layout: Layout
    #: None for a model that came without histories.
    by_user: History | None
    feature_names: tuple[list[str] | None, list[str] | None] = (None, None)
    features: tuple[FeatureRows | None, FeatureRows | None] = (None, None)
    #: The events, added or removed, up to the model's last fit and since then.
    n_fitted: int = 0
    n_changed: int = 0
    #: None without a time column.
    timeline: Timeline | None = None
    #: None without context columns.
    context: Context | None = None
    #: The same entries by item, which only updates need and so the first of them makes.
    by_item: History | None = None
    #: One lock serves a Recommender for life: whatever replaces this object takes it over.
    lock: ReadWriteLock = field(default_factory=ReadWriteLock)

    def __getstate__(self) -> dict[str, Any]:
        with self.lock.unchanging:  # Pickle reads the arrays later, so it needs copies.
            by_user = self.by_user and History(self.entries())
            timeline = self.timeline and self.timeline.with_log(self.timeline.whole(self.shape))
            return vars(replace(self, by_user=by_user, by_item=None, timeline=timeline).copy())

    def copy(self) -> "Fitted":
        """A twin that can be changed while this one serves. The caller holds `lock.unchanging`."""
        model = copy.copy(self.model).set_predictor(copy.deepcopy(self.model.predictor_))
        users, items = (IdIndex(index.ids.copy(), index.type) for index in self.ids)
        by_user, by_item = (history and history.copy() for history in (self.by_user, self.by_item))
        user_features, item_features = (part and part.copy() for part in self.features)
        parts: dict[str, Any] = {"ids": (users, items), "features": (user_features, item_features)}
        parts["timeline"] = self.timeline and self.timeline.copy(model.predictor_)
        parts["context"] = self.context and self.context.copy()
        return replace(self, model=model, by_user=by_user, by_item=by_item, **parts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ids[USERS]), len(self.ids[ITEMS])

    @property
    def dtype(self) -> np.dtype:
        return self.model.predictor_.dtype

    def ranker(self) -> Ranker:
        """What makes the lists and scores for users: the model, with whatever time adds."""
        ranker, mix = self.model.ranker(), self.timeline and self.timeline.mix
        return Ranker(mix, ranker.n_threads) if mix else ranker

    def ranker_for(self, query: Query) -> Ranker:
        """The same, with whatever the context of this query adds."""
        ranker = self.ranker()
        if self.context is None or not isinstance(query, QueryInContext):
            return ranker
        return ContextRanker(Layer(ranker.predictor, self.context.effects), ranker.n_threads)

    def read_context(self, table: Table) -> list[Values] | None:
        if self.context is None:
            return None
        return read_table(self.context.columns, table, self.layout.n_columns)

    def read_events(self, X: Any, y: Any, sample_weight: Any) -> Events:
        table, earlier, numbers = Table(X), self.by_user.sample() if self.by_user else None, None
        ids = self.layout.read(table)
        if self.timeline is not None:
            times = self.timeline.clock.read(table, self.layout.keys(table))
            self.timeline.refuse_strays(times)
            numbers = times.numbers
        rest = earlier, numbers, self.read_context(table)
        return read_events(ids, y, sample_weight, self.feedback, self.dtype, *rest)

    def moments(self, events: Events) -> np.ndarray | None:
        timeline = self.timeline
        return None if timeline is None else timeline.clock.moments(np.asarray(events.times))

    def feature_matrix(self, side: int) -> Features | None:
        features = self.features[side]
        return None if features is None else features.whole(self.shape[side])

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
        if not self.shape[USERS]:
            raise ValueError(
                f"This Recommender holds no users, so it cannot {purpose}: it was fitted on Spark "
                "with keep_users=False. Use recommend_from_history, or alsrec.spark.user_vectors."
            )

        def fetch() -> Entries:
            return self.history(purpose, alternative).rows(rows, self.shape[ITEMS])

        if (timeline := self.timeline) is None:
            return Query(fetch, rows, feedback=self.feedback)
        events = partial(timeline.logs[USERS].rows, rows, self.shape[ITEMS])
        return Query(fetch, rows, None, self.feedback, events, timeline.fading)
