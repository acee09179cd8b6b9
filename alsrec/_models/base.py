"""What every model shares: input, an all-or-nothing fit, fold-in and scoring."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from alsrec._als.design import Design
from alsrec._als.side import ITEMS, USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.features import Features, read_features
from alsrec._data.labels import check_labels, labels_of
from alsrec._data.matrices import read_counts, read_ratings, with_weights
from alsrec._data.parameters import check_memory, check_number
from alsrec._kernels.threads import serial_blas, thread_count
from alsrec._models.scoring import held_out_score
from alsrec._models.serving import ServingMixin

_MAX_COMPONENTS = 8192


def _learned(side: int, name: str, doc: str) -> property:
    """A read-only view, since the Gram matrices and the ranking index follow these arrays."""

    def get(self: "FactorModel") -> np.ndarray:
        check_is_fitted(self)
        view = getattr(self._sides[side].rows, name).view()
        view.flags.writeable = False
        return view

    return property(get, doc=doc)


class FactorModel(ServingMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A model that scores ``global_bias + user_bias + item_bias + user_factors @ item_factors``.

    A subclass sets `_takes_ratings` and writes `_learn`, `_fold_in` and `_contributions`. Its
    fitted state is `_sides` and the attributes that end in an underscore: numbers, strings, arrays.
    """

    #: Whether X holds ratings with gaps, and not counts with zeros.
    _takes_ratings: ClassVar[bool]

    n_components: int
    n_threads: int | None
    random_state: Any
    global_bias_: float
    _sides: tuple[Side, Side]

    user_factors_ = _learned(USERS, "factors", "Array of shape (n_users, n_components).")
    item_factors_ = _learned(ITEMS, "factors", "Array of shape (n_items, n_components).")
    user_bias_ = _learned(USERS, "bias", "Array of shape (n_users,).")
    item_bias_ = _learned(ITEMS, "bias", "Array of shape (n_items,).")

    def _learn(
        self,
        entries: Entries,
        features: tuple[Features | None, Features | None],
        start: tuple[Side, Side] | None,
    ) -> tuple[Side, Side]:
        """Fit both sides, from `start` if given, and set any further fitted attributes."""
        raise NotImplementedError

    def _fold_in(self, side: int, entries: Entries, means: np.ndarray | None = None) -> Rows:
        """Solve some users, or items, from their entries and from `_feature_means`."""
        raise NotImplementedError

    def _contributions(self, entries: Entries, item: int) -> np.ndarray:
        """What each entry of one user adds to that user's score for `item`."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, _MAX_COMPONENTS, whole=True)
        if self.n_threads not in (None, -1):
            check_number("n_threads", self.n_threads, 1, whole=True)

    def fit(
        self, X: Any, y: None = None, *, entry_weight: Any = None, user_features: Any = None
    ) -> Self:
        """Learn the factors of X's users and items. After an error the model is as it was.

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
        with self._staged() as model:
            entries = model._read(X, entry_weight, reset=True)
            features = (
                read_features(
                    user_features, "user_features", entries.shape[0], labels_of(X, "index")
                ),
                read_features(
                    getattr(self, "item_features", None),
                    "item_features",
                    entries.shape[1],
                    labels_of(X, "columns"),
                ),
            )
            model._fit_entries(entries, features, self._warm_sides(X, entries.shape))
        return self

    @contextmanager
    def _staged(self) -> Iterator[Self]:
        """An unfitted twin to work on, which replaces this model's state if all goes well."""
        self._check_parameters()
        model = copy.copy(self)
        for name in [name for name in vars(model) if name.endswith("_") or name in self._state]:
            delattr(model, name)
        yield model
        self.__dict__ = model.__dict__

    def _fit_entries(
        self,
        entries: Entries,
        features: tuple[Features | None, Features | None] = (None, None),
        start: tuple[Side, Side] | None = None,
    ) -> None:
        """Fit a fresh or staged model to checked input."""
        if not entries.values.size:
            raise ValueError(f"X of shape {entries.shape} has no observed entries to learn from.")
        self._prepare(entries.shape, entries.values.dtype)
        if self._takes_ratings:
            self.rating_range_ = np.array([entries.values.min(), entries.values.max()], float)
        with serial_blas:
            self._sides = self._learn(entries, features, start)

    def _prepare(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        self._check_parameters()
        k = int(self.n_components)
        check_memory(
            sum(shape) * (k + 8) * dtype.itemsize + 100 * k**2,
            f"A model of {shape[0]:,} users, {shape[1]:,} items and n_components={k}",
            "Lower n_components, or use Recommender if the rows and columns are sparse raw ids.",
        )
        self.n_features_in_, self.global_bias_ = shape[1], 0.0

    def _warm_sides(self, X: Any, shape: tuple[int, int]) -> tuple[Side, Side] | None:
        if not (getattr(self, "warm_start", False) and hasattr(self, "_sides")):
            return None
        self._check_item_labels(X)
        before = (len(self.user_bias_), *self.item_factors_.shape)
        if before != (*shape, self.n_components):
            raise ValueError(
                f"warm_start needs the last fit's (users, items, n_components), {before}, but got "
                f"{(*shape, self.n_components)}. Recommender can carry factors over by id."
            )
        return self._sides

    def fit_transform(
        self, X: Any, y: None = None, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Fit as `fit` does, and return a copy of the users' factors."""
        self.fit(X, entry_weight=entry_weight, user_features=user_features)
        return self.user_factors_.copy()

    def transform(
        self, X: Any, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Work out the factors of any users, seen in `fit` or not, with the items held fixed.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            The users' ratings or counts.
        entry_weight, user_features : array-like or sparse matrix, default=None
            As in `fit`, for these users.

        Returns
        -------
        factors : ndarray of shape (n_users, n_components)
            The exact solution for each user.
        """
        return self._fold_in(USERS, *self._read_users(X, entry_weight, user_features)).factors

    def decision_function(
        self, X: Any, *, entry_weight: Any = None, user_features: Any = None
    ) -> np.ndarray:
        """Score every item for each of X's users: the completed matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            The users' ratings or counts.
        entry_weight, user_features : array-like or sparse matrix, default=None
            As in `fit`, for these users.

        Returns
        -------
        scores : ndarray of shape (n_users, n_items)
            Predicted ratings, which are not clipped, or preferences.
        """
        entries, means = self._read_users(X, entry_weight, user_features)
        n_users, n_items = entries.shape
        check_memory(
            n_users * n_items * entries.values.itemsize,
            f"A dense matrix of {n_users:,} x {n_items:,} scores",
            "Use recommend for each user's best items, or pass fewer users at a time.",
        )
        return self._all_scores(self._fold_in(USERS, entries, means))

    def score(
        self, X: Any, y: None = None, *, entry_weight: Any = None, user_features: Any = None
    ) -> float:
        """Fold in about 80% of each user's entries, and measure how well they predict the rest.

        Which entries are held out depends only on each user's items, so every candidate in a search
        meets the same test.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_users, n_items)
            Users who were not in `fit`, as cross-validation gives them.
        y : None
            Ignored.
        entry_weight, user_features : array-like or sparse matrix, default=None
            As in `fit`, for these users. A search passes them only by metadata routing.

        Returns
        -------
        score : float
            Minus the (weighted) RMSE for a rating model, and otherwise NDCG@10.
        """
        entries, means = self._read_users(X, entry_weight, user_features)
        held = entries.held_out(0.2)
        known = entries.where(~held)
        users = self._fold_in(USERS, known, means)
        return held_out_score(self, users, known, entries.where(held), self._takes_ratings)

    def _read(self, X: Any, entry_weight: Any, reset: bool = False) -> Entries:
        dtype, n_threads = None if reset else self.item_factors_.dtype, self._n_threads
        if self._takes_ratings:
            entries = read_ratings(
                X,
                getattr(self, "missing_values", "auto"),
                dtype,
                n_threads,
                negatives_known=not reset and self.rating_range_[0] < 0,
            )
        else:
            entries = read_counts(X, getattr(self, "allow_negative", False), dtype, n_threads)
        if hasattr(X, "columns") or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            labels = labels_of(X, "columns")
            if labels is not None and not hasattr(self, "feature_names_in_"):
                self.item_labels_ = labels
        elif entries.n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {entries.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input: a row per user and a column per item."
            )
        else:
            self._check_item_labels(X)
        for axis in ("index", "columns"):
            what = f"The {axis} of entry_weight and of X differ"
            if entry_weight is not None:
                check_labels(labels_of(entry_weight, axis), labels_of(X, axis), what)
        return with_weights(entries, entry_weight, n_threads)

    def _check_item_labels(self, X: Any) -> None:
        fitted = getattr(self, "item_labels_", getattr(self, "feature_names_in_", None))
        if fitted is not None:
            fitted = fitted.astype(str) if fitted.dtype == object else fitted
            check_labels(labels_of(X, "columns"), fitted, "X's columns differ from those in fit")

    def _read_users(
        self, X: Any, entry_weight: Any, user_features: Any
    ) -> tuple[Entries, np.ndarray | None]:
        """The entries of some users, and what their features predict."""
        entries = self._read(X, entry_weight)
        if user_features is None and self._sides[USERS].prior.n_features:
            warnings.warn(
                "The model was fitted with user_features, but none were passed here, so these "
                "users count as having none. In a search or pipeline, enable metadata routing.",
                stacklevel=3,
            )
        labels = None if user_features is None else labels_of(X, "index")
        features = read_features(user_features, "user_features", entries.shape[0], labels)
        return entries, self._feature_means(USERS, features)

    def _feature_means(self, side: int, features: Features | None) -> np.ndarray | None:
        """The (n, 1 + k) bias and factors that features alone predict. Zeros mean "no features"."""
        if features is None:
            return None
        name, prior = ("user", "item")[side], self._sides[side].prior
        if prior.encoding is None or prior.coefficients is None:
            raise ValueError(f"The model was fitted without {name}_features, so it cannot use any.")
        if features.shape[1] != prior.n_features:
            raise ValueError(
                f"{name}_features has {features.shape[1]} columns, "
                f"but had {prior.n_features} in fit."
            )
        design = Design.encode(features, prior.encoding, prior.coefficients.dtype)
        return design @ prior.coefficients

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_threads)

    @property
    def _n_features_out(self) -> int:
        return self.item_factors_.shape[1]

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_is_fitted__(self) -> bool:
        return "_sides" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_ratings
        tags.input_tags.positive_only = not (
            self._takes_ratings or getattr(self, "allow_negative", False)
        )
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
