"""The base of every estimator that takes a users x items matrix."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from alsrec._core import measures, vectors
from alsrec._core.dataset import Dataset
from alsrec._core.options import ListOptions
from alsrec._core.predictor import Predictor
from alsrec._core.ranker import Ranked, Ranker
from alsrec._core.reading import (
    check_item_labels,
    item_reader,
    read_dataset,
    read_item_labels,
    read_query,
)
from alsrec._core.validation import Validation
from alsrec._data.entries import ITEMS, SIDE_NAMES
from alsrec._data.feedback import Counts, Feedback
from alsrec._data.filters import read_index_lists, read_indices
from alsrec._data.item_values import ItemReader
from alsrec._data.parameters import check_memory, check_number, check_option
from alsrec._kernels.threads import thread_count


class Settings(SimpleNamespace):
    """A model's parameters, frozen, with what the data decides filled in, and a `seed`."""

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("Settings are frozen. Use replace.")

    __delattr__: Any = __setattr__

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def as_attributes(self, *names: str) -> dict[str, Any]:
        return {f"{name}_": getattr(self, name) for name in names}


@dataclass(eq=False, repr=False, kw_only=True)
class BaseModel(BaseEstimator):
    """Parameters, and the way from them and a `Dataset` to a `Predictor`.

    A subclass is a dataclass of its parameters. It names its `predictor_class` and writes `learn`,
    and may extend `feedback`, `check_parameters`, `resolve` and `quick`. None changes the model.
    """

    predictor_class: ClassVar[type[Predictor]]
    takes_features: ClassVar[bool] = False
    #: Whether it reads `Dataset.log`, and so weighs a user's old events down by itself.
    reads_order: ClassVar[bool] = False

    n_threads: int | None = None

    @property
    def feedback(self) -> Feedback:
        """The kind of value that X holds."""
        return Counts()

    def check_parameters(self) -> None:
        """Raise a ValueError that names the first invalid parameter."""
        if self.n_threads not in (None, -1):
            check_number("n_threads", self.n_threads, 1, whole=True)

    def resolve(self, data: Dataset) -> Settings:
        """Choose the settings for this data."""
        settings = self.get_params(deep=False) | {"n_threads": thread_count(self.n_threads)}
        if "random_state" in settings:
            settings["seed"] = check_random_state(settings.pop("random_state")).randint(2**31 - 1)
        return Settings(**settings)

    def learn(self, data: Dataset, settings: Settings, start: Any = None) -> Predictor:
        """Fit a new predictor. `start` is an earlier one of the same users and items."""
        raise NotImplementedError

    def quick(self, settings: Settings) -> Settings:
        """Settings for a rough fit, which is only to compare choices."""
        return settings

    def train(self, data: Dataset, start: Predictor | None = None) -> Predictor:
        return self.learn(data, self.settle(data), start)

    def settle(self, data: Dataset) -> Settings:
        """Check the data and resolve. Every fit comes here: of a matrix, a table or on Spark."""
        if not self.takes_features and any(part is not None for part in data.features):
            raise ValueError(
                f"{type(self).__name__} takes no side features. Leave them out, or use "
                "ExplicitALS or ImplicitALS."
            )
        return self.resolve(data)

    def set_predictor(self, predictor: Predictor) -> Self:
        """Replace all that an earlier fit left, in one step."""
        unfitted = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = unfitted | predictor.attributes | {"_predictor": predictor}
        return self

    @property
    def predictor_(self) -> Any:
        """What the model has learned."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return vars(self)["_predictor"]

    @property
    def n_features_in_(self) -> int:
        """The number of items."""
        return self.predictor_.n_items

    def ranker(self) -> Ranker:
        """What makes the lists of this fitted model."""
        return Ranker(self.predictor_, thread_count(self.n_threads))

    def fit(
        self, X: Any, y: None = None, *, entry_weight: Any = None, user_features: Any = None
    ) -> Self:
        """Learn from X's users and items. After an error the model is as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            Ratings or counts. float64 is fitted in float64, and all else in float32.
        y : None
            Ignored.
        entry_weight : array-like or sparse matrix of shape (n_users, n_items), default=None
            A non-negative weight for each of X's entries. Other cells are ignored.
        user_features : array-like or sparse matrix of shape (n_users, n_features), default=None
            Side features of the users, for the models that take them.

        Returns
        -------
        self : object
            The fitted model.
        """
        self.check_parameters()
        data = read_dataset(self, X, entry_weight, user_features)
        labels = read_item_labels(X)
        start = None
        if getattr(self, "warm_start", False) and self.__sklearn_is_fitted__():
            check_item_labels(self, X)
            start = self.predictor_
        predictor = self.train(data, start)
        predictor.attributes |= labels
        return self.set_predictor(predictor)

    def decision_function(
        self, X: Any, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Score every item for each of X's users: the completed matrix.

        Parameters
        ----------
        X, entry_weight, user_features
            As in `fit`, for these users.

        Returns
        -------
        scores : ndarray of shape (n_users, n_items)
            Predicted ratings, which are not clipped, or preferences.
        """
        query = read_query(self, X, entry_weight, user_features)
        n_users, n_items = query.seen.shape
        check_memory(
            n_users * n_items * query.seen.values.itemsize,
            f"A dense matrix of {n_users:,} x {n_items:,} scores",
            "Use recommend for each user's best items, or pass fewer users at a time.",
        )
        return self.predictor_.all_scores(self.ranker().profiles(query))

    def recommend(
        self,
        X: Any,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        allowed: Any = None,
        banned: Any = None,
        candidates: Any = None,
        exclude: Any = None,
        boost: Any = None,
        groups: Any = None,
        max_per_group: int | None = None,
        diversity: float = 0.0,
        reserved: Any = None,
        reserved_share: float | None = None,
        entry_weight: Any = None,
        user_features: Any = None,
    ) -> Ranked:
        """Find the best items for each of X's users, who need not have been in `fit`.

        The result is exact. Of two items with one score, the lower index comes first. A user with
        no entries gets the items that suit most people.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            The users' ratings or counts.
        n : int, default=10
            The length of each list.
        exclude_seen : bool, default=True
            Whether to leave out the items that a user has in X. In a sparse X, a stored 0 counts.
        allowed, banned : array-like of int, default=None
            The only items to choose from, and items to leave out, for every user.
        candidates, exclude : list of lists of int, or matrix like X, default=None
            The same for each user alone. A sparse or boolean matrix lists its non-zero cells.
        boost : array-like of shape (n_items,) or dict, default=None
            What to add to each item's score, in the unit of the scores returned. See :doc:`/rules`.
        groups : array-like of shape (n_items,), dict or matrix, default=None
            Each item's label or list of labels, with None or -1 for no group. A matrix has a row
            for each item, and is 1 in the columns of its groups.
        max_per_group, diversity, reserved_share
            As in :meth:`Recommender.recommend <alsrec.Recommender.recommend>`.
        reserved : array-like of int, default=None
            The items that get `reserved_share` of each list.
        entry_weight, user_features : array-like or sparse matrix, default=None
            As in `fit`, for these users.

        Returns
        -------
        items : ndarray of int, of shape (n_users, n)
            Column indices, best first. Where too few items remain, a row ends in -1.
        scores : ndarray of shape (n_users, n)
            As in `decision_function`, plus any boost, and minus infinity beside -1. But see
            ``rank_by`` in `ExplicitALS`.
        """
        check_option("exclude_seen", exclude_seen, False, True)
        query = read_query(self, X, entry_weight, user_features)
        options = ListOptions(
            allowed, banned, boost, groups, max_per_group, diversity, reserved, reserved_share
        )
        filters = options.read(item_reader(self), ranker := self.ranker())._replace(
            candidates=read_index_lists(candidates, "candidates", query.seen.shape),
            excluded=read_index_lists(exclude, "exclude", query.seen.shape),
        )
        return ranker.top(query, n, exclude_seen, filters)

    def recommend_users(
        self,
        X: Any,
        items: Any,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        allowed: Any = None,
        banned: Any = None,
        entry_weight: Any = None,
        user_features: Any = None,
    ) -> Ranked:
        """Find the users of X who score highest for each of `items`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            The ratings or counts of the users to choose from.
        items : int or array-like of int, of shape (n_queries,)
            Column indices.
        n : int, default=10
            The length of each list.
        exclude_seen : bool, default=True
            Whether to leave out the users who have the item in X.
        allowed, banned : array-like of int, default=None
            The only rows of X to choose from, and rows to leave out.
        entry_weight, user_features : array-like or sparse matrix, default=None
            As in `fit`, for these users.

        Returns
        -------
        users, scores : ndarray of shape (n_queries, n)
            Rows of X and the scores that `recommend` gives them, laid out as there.
        """
        check_option("exclude_seen", exclude_seen, False, True)
        query = read_query(self, X, entry_weight, user_features)
        items = _read_asked(items, ITEMS, self.predictor_.n_items)
        filters = ListOptions(allowed, banned).read(ItemReader(len(query)), ranker := self.ranker())
        return ranker.audience(query, items, n, exclude_seen, filters)

    def user_vectors(
        self, X: Any, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Give X's users the vectors with which to search an index of `item_vectors`.

        Parameters
        ----------
        X, entry_weight, user_features
            As in `fit`, for these users.

        Returns
        -------
        vectors : ndarray of shape (n_users, width)
        """
        vectors.require_vectors(self.predictor_)
        query = read_query(self, X, entry_weight, user_features)
        return vectors.user_vectors(self.predictor_, query, thread_count(self.n_threads))

    def item_vectors(self) -> np.ndarray:
        """Give the items vectors whose products with `user_vectors` are the scores of `recommend`.

        The biases are folded in. Links between items are left out: see :ref:`vectors`.

        Returns
        -------
        vectors : ndarray of shape (n_items, width)
        """
        vectors.require_vectors(self.predictor_)
        return vectors.item_vectors(self.predictor_)

    def similar_items(
        self,
        items: Any,
        n: int = 10,
        *,
        allowed: Any = None,
        banned: Any = None,
        metric: str = "model",
    ) -> Ranked:
        """Find the items that go best with each of `items`.

        Parameters
        ----------
        items : int or array-like of int, of shape (n_queries,)
            Column indices. An item is not its own neighbour, and one with zero factors has none.
        n : int, default=10
            The length of each list.
        allowed, banned : array-like of int, default=None
            The only items to choose from, and items to leave out.
        metric : {"model", "cosine"}, default="model"
            "model" gives the list of a user whose taste is just this item, in which items with
            little evidence stay low. "cosine" is the plain cosine of the factors.

        Returns
        -------
        items, similarities : ndarray of shape (n_queries, n)
            As in `recommend`.
        """
        return self._similar(ITEMS, self.predictor_.n_items, items, n, (allowed, banned), metric)

    def _similar(self, side: int, size: int, rows: Any, n: int, choice: Any, metric: str) -> Ranked:
        rows, ranker = _read_asked(rows, side, size), self.ranker()
        filters = ListOptions(*choice).read(ItemReader(size), ranker)
        return ranker.similar(side, rows, n, filters, metric)

    def score(
        self, X: Any, y: None = None, *, entry_weight: Any = None, user_features: Any = None
    ) -> float:
        """Fold in about 80% of each user's entries, and measure how well they predict the rest.

        Which entries are held out depends only on each user's items, so every candidate in a search
        meets the same test.

        Parameters
        ----------
        X, y, entry_weight, user_features
            As in `fit`, for users who were not in it, as cross-validation gives them. A search
            passes the last two only by metadata routing.

        Returns
        -------
        score : float
            Minus the (weighted) RMSE for a rating model, and otherwise NDCG@10.
        """
        users = read_query(self, X, entry_weight, user_features)
        return measures.score(self.ranker(), Validation.hold_out(self.feedback, users))

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.feedback.is_predicted
        tags.input_tags.positive_only = not self.feedback.allow_negative
        return tags


def _read_asked(rows: Any, side: int, size: int) -> np.ndarray:
    return read_indices(
        [rows] if rows is None else rows, f"{SIDE_NAMES[side]}s", size, as_set=False
    )
