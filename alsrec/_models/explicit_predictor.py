"""What ExplicitALS learns: ratings, and an order for lists that also asks what gets chosen."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from alsrec._als.als_predictor import ALSPredictor
from alsrec._als.appeal import Appeal
from alsrec._als.pattern import Pattern
from alsrec._als.side import summed_means
from alsrec._als.weighing import RatingWeights
from alsrec._core import Predictor, Profiles, Query, Search, Update, require, saved
from alsrec._data.entries import ITEMS, SIDES, USERS, Entries
from alsrec._kernels.ranking import Catalogue, RankingIndex


@dataclass(eq=False, kw_only=True)
class ExplicitPredictor(ALSPredictor):
    predicts_ratings = True

    weighing: RatingWeights = saved("weighing")
    #: None in the textbook model.
    pattern: Pattern | None = saved("pattern", default=None)
    #: None where lists go by the predicted rating alone.
    appeal: Appeal | None = saved("appeal", default=None)
    #: The items' `_list_factors`, once a list has needed them.
    _table: np.ndarray | None = field(default=None, init=False, repr=False)

    def for_lists(self) -> Predictor:
        if self.pattern is None or self.appeal is None:
            return self
        return RatingAndAppeal(self, self.pattern, self.appeal)

    def list_catalogue(self) -> Catalogue:
        if self._table is None:
            self._table = self._list_factors(slice(None))
        return Catalogue(self._table, self.rows[ITEMS].bias)

    def list_index(self) -> RankingIndex:
        return self._index("lists", lambda: RankingIndex(self.list_catalogue()))

    def _list_factors(self, items: np.ndarray | slice) -> np.ndarray:
        assert self.pattern is not None
        return np.hstack([model.rows[ITEMS].factors[items] for model in (self, self.pattern)])

    def _prior_means(
        self, side: int, history: Entries, of_features: np.ndarray | None, n_threads: int
    ) -> np.ndarray | None:
        if self.pattern is None or not history.values.size:
            return of_features
        return summed_means(of_features, self.pattern.prior_means(side, history, n_threads))

    def named_parts(self, query: Query, item: int, n_threads: int) -> dict[str, float]:
        """The pattern is what the user's choice of items adds, whatever their ratings."""
        parts, pair = super().named_parts(query, item, n_threads), (np.array([0]), np.array([item]))
        if self.pattern is None:
            return parts
        whole, plain = (
            self.pair_scores(self._profiles(model.solved_users(query, n_threads), False), *pair, 1)
            for model in (self, replace(self, pattern=None))
        )
        return {"pattern": (whole - plain).item()} | parts

    def update(self, update: Update) -> None:
        (users, items), journal, pattern = update.touched, update.journal, self.pattern
        if pattern is not None:
            pattern.update(update)
        super().update(update)
        if pattern is not None and self.appeal is not None and len(users):
            tastes = self.appeal.fold_in(pattern, update.history(USERS, users), update.n_threads)
            journal.write(self.appeal, "tastes", users, tastes)
        if self._table is not None and len(items):
            journal.write(self, "_table", items, self._list_factors(items))
            self._reindex("lists", self.list_catalogue(), items, journal)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        return replace(
            super().select(users, items, n_threads),
            pattern=self.pattern and self.pattern.select(users, items, n_threads),
            appeal=self.appeal and replace(self.appeal, tastes=self.appeal.stored(users)),
        )

    def for_scoring(self) -> Self:
        pattern = self.pattern and self.pattern.without_users()
        return replace(super().for_scoring(), pattern=pattern)

    def check(self) -> None:
        if (pattern := self.pattern) is not None:
            fits = (pattern.n_users, pattern.n_items) == (self.n_users, self.n_items)
            fits &= pattern.coefficients is not None and min(pattern.softening) > 0
            fits &= all(pattern.n_features(side) in (0, self.n_features(side)) for side in SIDES)
            fits &= pattern.weighing.unit > 0 and pattern.weighing.alpha >= 0
            require(fits, "the pattern of ratings does not match the model")
            pattern.check()
        if (appeal := self.appeal) is not None:
            fits = pattern is not None and len(appeal.tastes) == self.n_users
            fits &= min(appeal.likes.unit, appeal.likes.deviation) > 0 and appeal.likes.alpha >= 0
            require(fits, "the users' tastes do not match the model")
        super().check()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_table": None}


@dataclass(eq=False)
class RatingAndAppeal(Predictor):
    """Scores the predicted rating plus the appeal. It is a view, and holds nothing of its own."""

    ratings: ExplicitPredictor
    pattern: Pattern
    appeal: Appeal

    def catalogue(self) -> Catalogue:
        return self.ratings.list_catalogue()

    def index(self) -> RankingIndex:
        return self.ratings.list_index()

    def unknown_item(self) -> Catalogue:
        factors, bias, _ = self.ratings.unknown_item()
        return Catalogue(np.hstack([factors, np.zeros_like(factors)]), bias)

    def neighbour_search(self, items: np.ndarray, n_threads: int) -> Search:
        """The list of a user who has the item's rating factors, and has chosen nothing else."""
        chosen = Query(self.one_item_histories(items))
        tastes = self.appeal.scaled(self.pattern.fold_in(USERS, chosen, n_threads).factors)
        vectors = np.hstack([self.ratings.rows[ITEMS].factors[items], tastes])
        return Search(self.index(), Profiles.of_directions(vectors))

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        profiles = self.ratings.profiles(query, n_threads)
        tastes = self._tastes(query, n_threads)
        return profiles._replace(vectors=np.hstack([profiles.vectors, tastes]))

    def _tastes(self, query: Query, n_threads: int) -> np.ndarray:
        if query.rows is None:
            return self.appeal.fold_in(self.pattern, query.history, n_threads)
        return self.appeal.stored(query.rows)

    def contributions(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        of_appeal = self.appeal.split(self.pattern, history, item, n_threads)
        return self.ratings.contributions(history, item, n_threads) + of_appeal

    def named_parts(self, query: Query, item: int, n_threads: int) -> dict[str, float]:
        """A stored taste drifts from a fresh one, just as the rating factors do."""
        parts = self.ratings.named_parts(query, item, n_threads)
        if "drift" in parts:
            gap = self._tastes(query, n_threads) - self._tastes(Query(query.history), n_threads)
            parts["drift"] += (gap @ self.pattern.rows[ITEMS].factors[item]).item()
        return parts
