"""A model behind a table of raw ids."""

import copy
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from alsrec._als.side import ITEMS, USERS
from alsrec._data.ids import IdIndex, Ids
from alsrec._data.parameters import check_option
from alsrec._data.tables import Table, series_kind
from alsrec._models.base import FactorModel
from alsrec._recommender.events import (
    Layout,
    add_up,
    as_entries,
    read_events,
    read_values,
    read_weights,
)
from alsrec._recommender.fitted import NAMES, Fitted
from alsrec._recommender.serving import ServingMixin
from alsrec._recommender.training import train
from alsrec._recommender.updates import UpdatesMixin
from alsrec.metrics import ndcg_at_n

_MOSTLY = 0.9  # The share of rows with unknown ids above which a split looks wrong.


class Recommender(ServingMixin, UpdatesMixin, MetaEstimatorMixin, BaseEstimator):
    """Fit any alsrec model to a table of user and item ids, and answer in those ids.

    A table is a pandas, polars or Arrow dataframe, an array, or a list of rows. Ids are strings,
    numbers or categoricals. Other columns are ignored.

    Parameters
    ----------
    estimator : alsrec model
        The model to fit, such as ``ImplicitALS()``. With ``warm_start=True``, each `fit` starts
        from the last one's factors for the ids that both have.
    user, item : str or int, default=0 and 1
        The names or positions of the id columns.
    user_features, item_features : table or (ids, matrix), default=None
        Side features. A table has numeric columns beside an id column named as in X, or first if X
        has no names. The matrix of a pair may be sparse. Ids that have no events can be scored and
        recommended all the same, and ids that are left out have no features.
    dtype : {"float32", "float64"}, default="float32"
        The precision of the model.
    random_state : int or RandomState, default=None
        If given, it replaces that of `estimator`.

    Attributes
    ----------
    estimator_ : alsrec model
        The fitted model. Updates change it in place, and calls made on it do not wait for them.
    user_ids_, item_ids_ : ndarray
        The id of each row of the model's factors.
    history_ : sparse matrix of shape (n_users, n_items)
        A copy of each pair's total count or mean rating.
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

    def __init__(
        self,
        estimator: Any,
        *,
        user: str | int = 0,
        item: str | int = 1,
        user_features: Any = None,
        item_features: Any = None,
        dtype: Any = "float32",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.user = user
        self.item = item
        self.user_features = user_features
        self.item_features = item_features
        self.dtype = dtype
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a table of events. After an error the recommender is as it was.

        Rows of one user and item merge: ratings into their weighted mean, which weighs as much as
        they did together, and counts into their weighted sum.

        Parameters
        ----------
        X : table of shape (n_events, n_columns)
            A row for each rating, click or purchase.
        y : column of shape (n_events,), default=None
            The ratings or counts. Without it, each row counts once.
        sample_weight : column of shape (n_events,), default=None
            How many times each row counts. Rows with a weight or count of 0 are dropped.

        Returns
        -------
        self : object
            The fitted recommender.
        """
        model, table = self._new_model(), Table(X)
        check_option("dtype", np.dtype(self.dtype).name, "float32", "float64")
        layout = Layout.of(table, self.user, self.item)
        events = read_events(*layout.read(table), y, sample_weight, model, np.dtype(self.dtype))
        previous = getattr(self, "_fitted", None) if getattr(model, "warm_start", False) else None
        self._fitted = train(
            model, events, layout, (self.user_features, self.item_features), previous
        )
        return self

    def _new_model(self) -> FactorModel:
        _check_model(self.estimator)
        if getattr(self.estimator, "item_features", None) is not None:
            raise ValueError(
                "The estimator's item_features have no ids, so they cannot be matched with X. "
                "Pass them as Recommender(item_features=(ids, features))."
            )
        model = clone(self.estimator)
        if self.random_state is not None:
            model.set_params(random_state=self.random_state)
        model._check_parameters()
        return model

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
        _check_model(model)
        check_is_fitted(model)
        ids = IdIndex.in_order(user_ids, "user_ids"), IdIndex.in_order(item_ids, "item_ids")
        for name, index, side in zip(NAMES, ids, model._sides, strict=True):
            if len(index) != len(side.rows):
                raise ValueError(
                    f"{name}_ids has {len(index)} ids, but the model has {len(side.rows)} {name}s."
                )
        model, features = copy.deepcopy(model), getattr(model, "item_features", None)
        if features is not None:
            model.item_features, features = None, (item_ids, features)
        for labels in ("feature_names_in_", "item_labels_"):  # The ids take their place.
            vars(model).pop(labels, None)
        dtype = model.item_factors_.dtype.name
        self = cls(clone(model), user=user, item=item, item_features=features, dtype=dtype)
        layout = Layout.expected(series_kind(item_ids) or "numpy", user, item)
        self._fitted = Fitted.around(model, ids, layout, None)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Score each pair of user and item.

        An unknown user or item is scored as a typical one, so that the biases or popularity decide.

        Parameters
        ----------
        X : table of shape (n_pairs, n_columns)
            Laid out as in `fit`.

        Returns
        -------
        scores : ndarray of shape (n_pairs,)
            Predicted ratings, which are not clipped, or preferences.
        """
        with self._reading() as fitted:
            return _predict(fitted, *fitted.layout.read(Table(X)))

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
            in the user's history. With no relevant pair, it is 0.
        """
        with self._reading() as fitted:
            users, items = fitted.layout.read(Table(X))
            if not len(users.codes):
                raise ValueError("X has 0 samples, so there is nothing to score.")
            if not fitted.model._takes_ratings:
                return _ndcg(fitted, users, items, y, sample_weight)
            ratings = read_values(y, len(users.codes), fitted.model)
            squares = np.square(_predict(fitted, users, items) - ratings, dtype=np.float64)
            weights = read_weights(sample_weight, len(squares))
            if weights is not None and not weights.any():
                raise ValueError("Every sample_weight is zero, so there is nothing to score.")
            return -float(np.sqrt(np.average(squares, weights=weights)))

    @property
    def estimator_(self) -> FactorModel:
        with self._reading() as fitted:
            return fitted.model

    @property
    def user_ids_(self) -> np.ndarray:
        with self._reading() as fitted:
            return fitted.ids[USERS].raw().copy()

    @property
    def item_ids_(self) -> np.ndarray:
        with self._reading() as fitted:
            return fitted.ids[ITEMS].raw().copy()

    @property
    def history_(self) -> sparse.csr_array:
        with self._reading() as fitted:
            if fitted.by_user is None:
                raise AttributeError("This Recommender holds no histories. Call set_history.")
            return as_entries(fitted.by_user.whole(fitted.shape)).to_csr().copy()

    @property
    def n_features_in_(self) -> int:
        with self._reading() as fitted:
            return fitted.layout.n_columns

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        if getattr(self.estimator, "_takes_ratings", False):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
            tags.target_tags.required = True
        else:
            tags.target_tags.positive_only = not getattr(self.estimator, "allow_negative", False)
        return tags


def _check_model(model: Any) -> None:
    if not isinstance(model, FactorModel):
        raise TypeError(f"Recommender needs an alsrec model, such as ImplicitALS(), not {model!r}.")


def _positions(fitted: Fitted, side: int, ids: Ids) -> np.ndarray:
    """The position of each distinct id, with a warning if hardly any is known."""
    positions = fitted.ids[side].find(ids.distinct, ids.name)
    unknown = positions < 0
    few = np.clip(fitted.shape[side] / 20, 1, 100)  # Live traffic has that many, and a fold more.
    if unknown.sum() > few and (share := unknown[ids.codes].mean()) > _MOSTLY:
        warnings.warn(
            f"{share:.0%} of the rows of X have {NAMES[side]}s that were not in fit, so their "
            "scores say little about the model. Cross-validation does that to a sorted table "
            "unless it shuffles: pass cv=alsrec.model_selection.UserKFold(user=..., item=...).",
            stacklevel=4,
        )
    return positions


def _predict(fitted: Fitted, users: Ids, items: Ids) -> np.ndarray:
    user_rows = fitted.rows(USERS, _positions(fitted, USERS, users))
    item_rows = fitted.rows(ITEMS, _positions(fitted, ITEMS, items))
    return fitted.model._pair_scores(user_rows, users.codes, items.codes, item_rows)


def _ndcg(fitted: Fitted, users: Ids, items: Ids, y: Any, sample_weight: Any) -> float:
    users, items, amounts = read_events(users, items, y, sample_weight, fitted.model, fitted.dtype)
    rows, columns = _positions(fitted, USERS, users), _positions(fitted, ITEMS, items)
    # Unknown items get columns past the model's, so that they count as misses.
    unknown = columns < 0
    shape = len(rows), fitted.shape[ITEMS] + int(unknown.sum())
    columns[unknown] = range(fitted.shape[ITEMS], shape[ITEMS])
    seen = fitted.history("leave out seen items").rows(rows, shape[ITEMS])
    relevant = (add_up(users.codes, columns[items.codes], amounts, shape) > 0) > seen.astype(bool)
    if not relevant.nnz:
        return 0.0
    found, _ = fitted.model._top(fitted.rows(USERS, rows), 10, as_entries(seen))
    return ndcg_at_n(relevant, found)
