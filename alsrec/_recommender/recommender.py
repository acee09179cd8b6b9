"""A model behind a table of raw ids."""

import copy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from alsrec._core import BaseModel, measures
from alsrec._core.options import ListOptions
from alsrec._data.entries import ITEMS, SIDE_NAMES, USERS
from alsrec._data.feedback import Counts
from alsrec._data.ids import read_ids
from alsrec._data.tables import series_kind
from alsrec._recommender import serving, updates
from alsrec._recommender.fitted import Fitted
from alsrec._recommender.keyed_features import read_keyed
from alsrec._recommender.layout import Layout
from alsrec._recommender.pairs import read_pairs, read_test
from alsrec._recommender.training import Training, with_ids
from alsrec._recommender.visitors import read_visitors


@dataclass(eq=False, repr=False)
class Recommender(MetaEstimatorMixin, BaseEstimator):
    """Fit any alsrec model to a table of user and item ids, and answer in those ids.

    A table is a pandas, polars or Arrow dataframe, an array, or a list of rows. Ids are strings,
    numbers or categoricals. Other columns are ignored. Any number of threads may ask for lists and
    scores at once, and beside an update.

    Parameters
    ----------
    estimator : alsrec model
        The model to fit, such as ``ImplicitALS()``. With ``warm_start=True``, each `fit` starts
        from the last one's factors for the ids that both have.
    user, item : str or int, default=0 and 1
        The names or positions of the id columns.
    time : str or int, default=None
        The name or position of a column of dates, numbers or positions. From its latest events the
        recommender learns what to make of age, order, trends and repeats. See :doc:`/time`.
    half_life : timedelta, float, None or "auto", default="auto"
        The age, at the user's own latest event, at which a pair weighs half as much in the model.
        It is a duration for dates, and otherwise in the unit of `time`. With None nothing fades,
        and "auto" chooses on the latest events.
    context : list of str or int, default=None
        The names or positions of columns of categories, such as the hour or the device. The
        recommender learns what each value changes, and how far to trust each column. See
        :doc:`/context`.
    user_features, item_features : table or (ids, matrix), default=None
        Side features. A table has numeric columns beside an id column named as in X, or first if X
        has no names. The matrix of a pair may be sparse. Ids that have no events can be scored and
        recommended all the same, and ids that are left out have no features.
    refit_after : float or None, default=0.25
        Once updates have changed this share of the events, the next one fits the model afresh to
        all histories, while other threads go on being served. None never does.
    dtype : {"float32", "float64"}, default="float32"
        The precision of the model.
    random_state : int or RandomState, default=None
        If given, it replaces that of `estimator`.

    Attributes
    ----------
    estimator_ : alsrec model
        The fitted model. Updates change or replace it, and calls made on it do not wait for them.
        It lacks the order, trends and repeats that `time` adds, and what `context` adds.
    user_ids_, item_ids_ : ndarray
        The id of each row and column of the model's matrix.
    history_ : sparse matrix of shape (n_users, n_items)
        A copy of each pair's total count or mean rating.
    half_life_ : timedelta, float or None
        With `time`, the half-life in use.
    time_weights_ : dict
        With `time` and a model of counts, the weight of each signal: for items that are ``"new"``
        to the user, for those ``"seen"``, and for a ``"new_user"``.
    trend_half_lives_ : dict
        The half-life of each trend among those signals.
    context_weights_ : dict
        With `context`, the weight of each part of each column's effect. A column whose weights
        are all 0 was not found to help, and changes nothing.
    n_features_in_ : int
        The number of columns of X in `fit`.

    Examples
    --------
    >>> import pandas as pd
    >>> from alsrec import ImplicitALS, Recommender
    >>> baskets = pd.DataFrame(
    ...     {"customer": ["ann", "ann", "bob", "cy"], "product": ["tea", "milk", "tea", "beer"]}
    ... )
    >>> model = ImplicitALS(2, reg=0.5)
    >>> shop = Recommender(model, user="customer", item="product", random_state=0).fit(baskets)
    >>> shop.recommend("bob", n=1)[["user", "item", "rank"]]
      user  item  rank
    0  bob  milk     1
    """

    estimator: Any
    _: KW_ONLY
    user: str | int = 0
    item: str | int = 1
    time: str | int | None = None
    half_life: Any = "auto"
    context: Any = None
    user_features: Any = None
    item_features: Any = None
    refit_after: float | None = 0.25
    dtype: Any = "float32"
    random_state: Any = None
    fitted_: Fitted = field(init=False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a table of events. After an error the recommender is as it was.

        Rows of one user and item merge: ratings into their weighted mean, which weighs as much as
        they did together, and counts into their weighted sum. With `time`, the last rating stands.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            A row for each rating, click or purchase.
        y : column of shape (n_events,), default=None
            The ratings or counts. Without it, each row counts once. A count of 0 teaches nothing,
            but marks its item as seen.
        sample_weight : column of shape (n_events,), default=None
            How much each row counts. Rows with a weight of 0 are dropped. For counts, whole numbers
            act as that many repeats, but in BPR and ExposureALS. Other weights scale the
            confidence in full.
        """
        Training(self).run(X, y, sample_weight)
        return self

    @classmethod
    def from_model(
        cls, model: Any, user_ids: Any, item_ids: Any, *, user: str | int = 0, item: str | int = 1
    ) -> Self:
        """Put ids on a copy of a model that was fitted to a matrix, or on a cluster.

        The result holds no histories. It refuses to exclude seen items, to explain and to be
        updated until it gets them from `set_history`.

        Parameters
        ----------
        model : fitted alsrec model
        user_ids, item_ids : column of ids
            The id of each row of the model's factors. Answers are tables of the same library as
            `item_ids`, or structured arrays.
        user, item : str or int, default=0 and 1
            The id columns of the tables that it will be given.

        Returns
        -------
        Recommender
            A fitted recommender.
        """
        layout = Layout.expected(series_kind(item_ids) or "numpy", user, item)
        fitted = with_ids(model, user_ids, item_ids, layout)
        features = getattr(model, "item_features", None)
        self = cls(clone(fitted.model), user=user, item=item, dtype=fitted.dtype.name)
        self.item_features = None if features is None else (item_ids, features)
        self.fitted_ = fitted
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Score each pair of user and item.

        An unknown user or item is scored as a typical one, so that the biases or popularity decide.

        Parameters
        ----------
        X : table of shape (n_pairs, n_columns)
            Laid out as in `fit`, with any columns of context.

        Returns
        -------
        scores : ndarray of shape (n_pairs,)
            Predicted ratings, which are not clipped, or preferences.
        """
        with (fitted := self._state()).lock.reading():
            query, rows, columns = read_pairs(fitted, X, "predict")
            return fitted.ranker_for(query).pair_scores(query, rows, columns)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the recommender on events that it has not seen. Higher is better.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        score : float
            For a rating model, minus the weighted RMSE. Otherwise the mean NDCG@10 of `recommend`
            over X's users, where each pair with a positive weighted count is relevant unless it is
            in the user's history. With no relevant pair, it is 0. With `context`, each row of X
            has a list of its own.
        """
        with (fitted := self._state()).lock.reading():
            test = read_test(fitted, X, y, sample_weight)
            return measures.score(fitted.ranker_for(test.users), test)

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        context: Any = None,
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
    ) -> Any:
        """Find the best items for each user. An unknown user gets those that suit most people.

        The result is exact. Items with one score come in the order of `item_ids_`.

        Parameters
        ----------
        users : id or column of ids
            Whom to recommend to.
        n : int, default=10
            The most items for each user. Where the filters leave fewer, the list is shorter.
        context : dict or table, default=None
            A value for some of the context columns, or a table with a row for each of `users`,
            who may then repeat. An unseen or missing value counts as no context.
        exclude_seen : bool, default=True
            Whether to leave out the items in a user's history.
        allowed, banned : column of item ids, default=None
            The only items to choose from, and items to leave out, for every user. Unknown items
            are ignored.
        candidates, exclude : table of (user, item) pairs or {user: items}, default=None
            The same for each user alone. A user who has no candidates gets no items.
        boost : dict, pandas Series or table of two columns, default=None
            From item ids to what is added to their scores. The unit is that of the ``score``
            column, which includes it. :doc:`/rules` says how to choose a size.
        groups : dict, pandas Series or table of two columns, default=None
            From item ids to a label, or to a list of labels. An item with none has no cap.
        max_per_group : int, default=None
            The most items of one group in a list. Lower items take the places that this frees.
        diversity : float, default=0.0
            From 0 to 1: how much of the score to give up for items unlike those above them.
        reserved : column of item ids, default=None
            Items that get places whatever their scores, such as new ones.
        reserved_share : float, default=None
            The least share of `n`, rounded up, that goes to each user's best `reserved` items.

        Returns
        -------
        table
            Columns ``user``, ``item``, ``rank`` (from 1) and ``score``. It is of the same library
            as `users` if that is a series, and otherwise as the table given to `fit`. With a table
            as `context`, a first column ``query`` has the position of each list's row in it.
        """
        options = ListOptions(
            allowed, banned, boost, groups, max_per_group, diversity, reserved, reserved_share
        )
        with (fitted := self._state()).lock.reading():
            request = serving.Request.read(fitted, ITEMS, n, options, exclude_seen)
            return serving.recommend(fitted, users, request, candidates, exclude, context)

    def recommend_from_history(
        self,
        history: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n: int = 10,
        context: Any = None,
        exclude_seen: bool = True,
        allowed: Any = None,
        banned: Any = None,
        boost: Any = None,
        groups: Any = None,
        max_per_group: int | None = None,
        diversity: float = 0.0,
        reserved: Any = None,
        reserved_share: float | None = None,
    ) -> Any:
        """Find the best items for visitors known only by what they did. The model does not change.

        Parameters
        ----------
        history : column of item ids, or table
            One visitor's items, or the events of many, laid out as in `fit`. Unknown items are
            ignored, and so is anything that the model holds about these users. With `time`, a
            column of items counts in order, the latest last.
        y, sample_weight : column of the same length, default=None
            As in `fit`.
        n, context, exclude_seen, allowed, banned
            As in `recommend`. A table as `context` has a row for each visitor, in the order in
            which they first appear in `history`.
        boost, groups, max_per_group, diversity, reserved, reserved_share
            As in `recommend`.

        Returns
        -------
        table
            As in `recommend`. For one visitor's items, it has no ``user`` column.
        """
        options = ListOptions(
            allowed, banned, boost, groups, max_per_group, diversity, reserved, reserved_share
        )
        with (fitted := self._state()).lock.reading():
            request = serving.Request.read(fitted, ITEMS, n, options, exclude_seen)
            visitors = read_visitors(fitted, history, y, sample_weight)
            return serving.for_visitors(fitted, visitors, request, context)

    def recommend_users(
        self,
        items: Any,
        n: int = 10,
        *,
        context: Any = None,
        exclude_seen: bool = True,
        allowed: Any = None,
        banned: Any = None,
    ) -> Any:
        """Find the users who score highest for each item, by the scores of `recommend`.

        For counts with `time`, those do not compare across users. The model's own scores are then
        used, without order, trends or context.

        Parameters
        ----------
        items : id or column of ids
            Known items. A call passes over all users, so ask for many items at once.
        n : int, default=10
            The most users for each item.
        context : dict, default=None
            A value for some of the context columns.
        exclude_seen : bool, default=True
            Whether to leave out the users who have had the item.
        allowed, banned : column of user ids, default=None
            The only users to choose from, and users to leave out.

        Returns
        -------
        table
            Columns ``item``, ``user``, ``rank`` and ``score``.
        """
        options = ListOptions(allowed, banned)
        with (fitted := self._state()).lock.reading():
            request = serving.Request.read(fitted, USERS, n, options, exclude_seen)
            return serving.audience(fitted, items, request, context)

    def user_vectors(
        self, users: Any = None, *, history: Any = None, y: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Give users the vectors with which to search an index of `item_vectors`.

        Parameters
        ----------
        users : id or column of ids, default=None
            An unknown user gets the vector that suits most people. None means all of `user_ids_`.
        history, y, sample_weight : default=None
            In place of `users`, visitors as in `recommend_from_history`.

        Returns
        -------
        vectors : ndarray of shape (n_users, width)
            A row for each of `users`, or for each visitor in the order of first appearance.
        """
        with (fitted := self._state()).lock.reading():
            return serving.user_vectors(fitted, users, history, y, sample_weight)

    def item_vectors(self) -> np.ndarray:
        """Give the items vectors whose products with `user_vectors` are the scores of `recommend`.

        Biases and trends are folded in. Links between items, repeats and context are left out: see
        :ref:`vectors`.

        Returns
        -------
        vectors : ndarray of shape (n_items, width)
            A row for each of `item_ids_`.
        """
        with (fitted := self._state()).lock.reading():
            return serving.item_vectors(fitted)

    def similar_items(
        self,
        items: Any,
        n: int = 10,
        *,
        allowed: Any = None,
        banned: Any = None,
        metric: str = "model",
    ) -> Any:
        """Find the items that go best with each of `items`.

        Parameters
        ----------
        items : id or column of ids
            Known items. An item is not its own neighbour.
        n, allowed, banned
            As in `recommend`.
        metric : {"model", "cosine"}, default="model"
            "model" gives the list of a user whose taste is just this item, in which items with
            little evidence stay low. "cosine" is the plain cosine of the factors.

        Returns
        -------
        table
            Columns ``item``, ``similar_item``, ``rank`` and ``score``.
        """
        return self._similar(ITEMS, items, n, (allowed, banned), metric)

    def similar_users(
        self, users: Any, n: int = 10, *, allowed: Any = None, banned: Any = None
    ) -> Any:
        """Find the users whose factors have the highest cosine with those of each of `users`.

        It is like `similar_items`, with the columns ``user`` and ``similar_user``.
        """
        return self._similar(USERS, users, n, (allowed, banned), "cosine")

    def explain(self, user: Any, item: Any, *, context: Any = None) -> Any:
        """Split the score of one pair into contributions that add up to it.

        Parameters
        ----------
        user, item : id
            The item must be known.
        context : dict or table of one row, default=None
            As in `recommend`. What it adds has the source ``"context"``.

        Returns
        -------
        table
            Columns ``source``, ``item`` and ``contribution``. Each item in the user's history has
            a row with source ``"history"``, largest contribution first. Two more rows, which name
            the explained item, appear where they are not zero. ``"baseline"`` is what biases,
            priors, side features or popularity give. ``"drift"`` is the gap between the user's
            stored factors and a fresh solve, which opens as other users' events move the items.
            With `time` there are also ``"order"``, from the user's latest items, ``"trend"``, from
            the item's rise or fall, and ``"repeat"``, for an item that the user has had.
            ``ExplicitALS()`` explains the score in its lists, the predicted rating plus the appeal.
            ``"pattern"`` is the part of that rating that comes from which items the user rated.
        """
        with (fitted := self._state()).lock.reading():
            return serving.explain(fitted, user, item, context)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add events to the histories, and solve only their users and items again.

        After an error or Ctrl-C the model is as it was. Without an earlier fit, this is `fit`.
        Once `refit_after` is passed, the call fits the model afresh.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            New events, laid out as in `fit`. Users and items may be new too.
        y, sample_weight : column of shape (n_events,), default=None
            As in `fit`. A count adds to the pair's earlier one, and a rating replaces it.
            With `time`, it does so unless it is the older of the two.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        with self._state().lock.unchanging:
            events = self.fitted_.read_events(X, y, sample_weight)
            self.fitted_ = updates.add_events(self.fitted_, events, self.refit_after)
        return self

    def remove_events(self, X: Any) -> Self:
        """Forget all that some users did with some items, which can then be recommended again.

        Parameters
        ----------
        X : table of shape (n_pairs, n_columns)
            Pairs that are in the histories, laid out as in `fit`.
        """
        with self._state().lock.unchanging:
            self.fitted_ = updates.remove_events(self.fitted_, X, self.refit_after)
        return self

    def add_users(self, features: Any) -> Self:
        """Add users who have only side features, as `add_items` adds items."""
        return self._add_features(USERS, features)

    def add_items(self, features: Any) -> Self:
        """Add items that have only side features, or replace the features of known items.

        Parameters
        ----------
        features : table or (ids, matrix)
            Like ``item_features``, with the same columns in the same order.
        """
        return self._add_features(ITEMS, features)

    def remove_users(self, users: Any) -> Self:
        """Forget users: their ids, factors, histories and rows of ``user_features``.

        The items that they had are solved again without them. A call copies the model, so remove
        many users in one call.

        Parameters
        ----------
        users : id or column of ids
            Known users.
        """
        return self._remove(USERS, users)

    def remove_items(self, items: Any) -> Self:
        """Forget items, as `remove_users` forgets users.

        To stop showing an item but go on learning from it, pass it to `recommend` as ``banned``.
        """
        return self._remove(ITEMS, items)

    def set_history(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Replace all histories, and leave the factors alone: for a result of `from_model`.

        Parameters
        ----------
        X, y, sample_weight
            All the events that the model was fitted to, as `fit` would take them.

        Returns
        -------
        self : object
            The recommender, which can now exclude seen items, explain and be updated.
        """
        with self._state().lock.unchanging:
            events = self.fitted_.read_events(X, y, sample_weight)
            self.fitted_ = updates.set_history(self.fitted_, events)
        return self

    @property
    def estimator_(self) -> Any:
        return self._state().model

    @property
    def user_ids_(self) -> np.ndarray:
        with (fitted := self._state()).lock.reading():
            return fitted.ids[USERS].raw().copy()

    @property
    def item_ids_(self) -> np.ndarray:
        with (fitted := self._state()).lock.reading():
            return fitted.ids[ITEMS].raw().copy()

    @property
    def history_(self) -> sparse.csr_array:
        with (fitted := self._state()).lock.reading():
            if fitted.by_user is None:
                raise AttributeError("This Recommender holds no histories. Call set_history.")
            return fitted.feedback.totals(fitted.entries()).to_csr().copy()

    @property
    def half_life_(self) -> Any:
        return self._of_time("half_life")

    @property
    def time_weights_(self) -> dict[str, dict[str, float]]:
        return self._of_time("time_weights")

    @property
    def trend_half_lives_(self) -> dict[str, Any]:
        return self._of_time("trend_half_lives")

    @property
    def context_weights_(self) -> dict[str | int, dict[str, float]]:
        if (context := (fitted := self._state()).context) is None:
            raise AttributeError("Only a Recommender fitted with context has context_weights_.")
        return context.report(fitted.feedback.is_predicted)

    @property
    def n_features_in_(self) -> int:
        return self._state().layout.n_columns

    def _state(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.fitted_

    def _of_time(self, name: str) -> Any:
        timeline = self._state().timeline
        if timeline is None or name not in (report := timeline.report()):
            kind = "" if name == "half_life" else " around a model of counts"
            raise AttributeError(f"Only a Recommender that was fitted with time{kind} has {name}_.")
        return report[name]

    def _similar(self, side: int, values: Any, n: int, choice: tuple[Any, Any], metric: str) -> Any:
        with (fitted := self._state()).lock.reading():
            request = serving.Request.read(fitted, side, n, ListOptions(*choice))
            return serving.similar(fitted, side, values, request, metric)

    def _add_features(self, side: int, features: Any) -> Self:
        with self._state().lock.unchanging:
            keyed = read_keyed(features, f"{SIDE_NAMES[side]}_features", self.fitted_.layout, side)
            updates.add_features(self.fitted_, side, keyed)
        return self

    def _remove(self, side: int, values: Any) -> Self:
        ids, parameter = read_ids(values, f"{SIDE_NAMES[side]}s"), f"{SIDE_NAMES[side]}_features"
        with self._state().lock.unchanging:
            fitted = self.fitted_
            removed = np.unique(fitted.ids[side].require(ids, "Nothing was removed."))
            changes: dict[str, Any] = {"fitted_": updates.without(fitted, side, removed)}
            if (features := getattr(self, parameter)) is not None:
                keyed = read_keyed(features, parameter, fitted.layout, side)
                kept = ~np.isin(fitted.ids[side].locate(keyed.ids), removed)
                changes[parameter] = keyed.as_pair(kept) if kept.any() else None
            self.__dict__.update(changes)
        return self

    def _without_features(self) -> Self:
        """A twin to print, since side features may be personal data."""
        twin = copy.copy(self)
        for name in ("user_features", "item_features"):
            setattr(twin, name, None if getattr(self, name) is None else ...)
        return twin

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return BaseEstimator.__repr__(self._without_features(), N_CHAR_MAX)

    def _get_params_html(self, *arguments: Any, **options: Any) -> Any:
        return super(Recommender, self._without_features())._get_params_html(*arguments, **options)

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        feedback = self.estimator.feedback if isinstance(self.estimator, BaseModel) else Counts()
        tags.target_tags.positive_only = not feedback.allow_negative
        if feedback.is_predicted:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
            tags.target_tags.required = True
        return tags
