"""What the models without side features share."""

from typing import Any

import numpy as np

from alsrec._als.side import Prior, Rows, Side
from alsrec._data.entries import Entries
from alsrec._models.base import FactorModel


def refuse_features(model: FactorModel, features: tuple[Any, Any]) -> None:
    if any(given is not None for given in features):
        raise ValueError(
            f"{type(model).__name__} takes no side features. Leave out user_features, or use "
            f"{'ExplicitALS' if model._takes_ratings else 'ImplicitALS'}."
        )


def refuse_weights(model: FactorModel, entries: Entries) -> None:
    if entries.weights is not None and (entries.weights != 1).any():
        raise ValueError(
            f"{type(model).__name__} counts every interaction the same. Leave out entry_weight, "
            "or use ImplicitALS."
        )


def side_of(rows: Rows, prior: Prior | None = None) -> Side:
    """A side whose Gram matrix is summed in float64, as updates to it are."""
    k = rows.factors.shape[1]
    gram = np.zeros((k, k))
    for start in range(0, len(rows), 4096):
        part = rows.take(slice(start, start + 4096))
        scaled = part.factors * np.sqrt(part.weight, dtype=float)[:, None]
        gram += scaled.T @ scaled
    return Side(rows, prior or Prior.standard(k), gram)
