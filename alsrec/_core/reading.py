"""Read the matrices that are given to a model, and check them against those of its fit."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from alsrec._core.dataset import Dataset, Query
from alsrec._data.entries import SIDE_NAMES, USERS, Entries
from alsrec._data.features import read_features
from alsrec._data.item_values import ItemReader
from alsrec._data.labels import check_labels, labels_of
from alsrec._data.matrices import with_weights
from alsrec._kernels.threads import thread_count

if TYPE_CHECKING:
    from alsrec._core.model import BaseModel


def read_dataset(model: "BaseModel", X: Any, entry_weight: Any, user_features: Any) -> Dataset:
    entries = model.feedback.read_matrix(X, None, thread_count(model.n_threads), False)
    model.feedback.check_values(entries.values, lambda at: f"X at {entries.describe(at)}", None)
    (n_users, n_items), item_features = entries.shape, getattr(model, "item_features", None)
    features = (
        read_features(user_features, "user_features", n_users, labels_of(X, "index")),
        read_features(item_features, "item_features", n_items, labels_of(X, "columns")),
    )
    return Dataset(_weighted(model, entries, X, entry_weight), model.feedback, features)


def read_item_labels(X: Any) -> dict[str, np.ndarray]:
    """The fitted attribute that remembers the columns of a frame."""
    if not hasattr(X, "columns"):
        return {}
    validate_data(holder := BaseEstimator(), X, skip_check_array=True, ensure_2d=False)
    labels = labels_of(X, "columns")
    return vars(holder) or ({} if labels is None else {"item_labels_": labels})


def item_reader(model: "BaseModel") -> ItemReader:
    labels = getattr(model, "item_labels_", getattr(model, "feature_names_in_", None))
    return ItemReader(model.predictor_.n_items, labels)


def check_item_labels(model: "BaseModel", X: Any) -> None:
    if (labels := labels_of(X, "columns")) is not None:
        item_reader(model).check_labels(labels, "X's columns differ from those in fit")


def read_entries(model: "BaseModel", X: Any, entry_weight: Any) -> Entries:
    """The entries of any users, for a fitted model."""
    predictor, had_negatives = model.predictor_, getattr(model, "rating_range_", [0])[0] < 0
    n_threads = thread_count(model.n_threads)
    entries = model.feedback.read_matrix(X, predictor.dtype, n_threads, had_negatives)
    if hasattr(X, "columns") or hasattr(model, "feature_names_in_"):
        validate_data(model, X, reset=False, skip_check_array=True)
    if entries.n_columns != predictor.n_items:
        raise ValueError(
            f"X has {entries.n_columns} features, but {type(model).__name__} is expecting "
            f"{predictor.n_items} features as input: a row per user and a column per item."
        )
    check_item_labels(model, X)
    return _weighted(model, entries, X, entry_weight)


def read_query(model: "BaseModel", X: Any, entry_weight: Any, user_features: Any) -> Query:
    entries = read_entries(model, X, entry_weight)
    if user_features is not None:
        labels = labels_of(X, "index")
        user_features = read_features(user_features, "user_features", entries.shape[0], labels)
        check_width(model, USERS, user_features)
    elif model.predictor_.n_features(USERS):
        warnings.warn(
            "The model was fitted with user_features, but none were passed here, so these "
            "users count as having none. In a search or pipeline, enable metadata routing.",
            stacklevel=3,
        )
    return Query(entries, None, user_features, model.feedback)


def check_width(model: "BaseModel", side: int, features: Any) -> None:
    """Refuse side features that have other columns than those of the fit."""
    name, width = f"{SIDE_NAMES[side]}_features", model.predictor_.n_features(side)
    if not width:
        raise ValueError(f"The model was fitted without {name}, so it cannot use any.")
    if features.shape[1] != width:
        raise ValueError(f"{name} has {features.shape[1]} columns, but had {width} in fit.")


def _weighted(model: "BaseModel", entries: Entries, X: Any, entry_weight: Any) -> Entries:
    if entry_weight is None:
        return entries
    for axis in ("index", "columns"):
        what = f"The {axis} of entry_weight and of X differ"
        check_labels(labels_of(entry_weight, axis), labels_of(X, axis), what)
    return with_weights(entries, entry_weight, thread_count(model.n_threads))
