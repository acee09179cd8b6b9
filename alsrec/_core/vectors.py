"""The dense part of the score as one inner product, for an index outside alsrec."""

import numpy as np

from alsrec._core.dataset import Query
from alsrec._core.predictor import Predictor


def require_vectors(predictor: Predictor) -> None:
    """Refuse a bare model that has none. What `time` adds to it does not count."""
    if predictor.for_lists().item_factors() is None:
        raise ValueError(
            "This model has no vectors: it scores by popularity or by links between items, which "
            "an inner-product index cannot hold. Use recommend, or a model such as ImplicitALS."
        )


def item_vectors(predictor: Predictor) -> np.ndarray:
    """Each item's factors, its bias, and a 1."""
    factors, bias, _ = predictor.for_lists().catalogue()
    return _with_columns(factors, 0 if bias is None else bias, 1)


def user_vectors(predictor: Predictor, query: Query, n_threads: int) -> np.ndarray:
    """Each user's vector, a 1, and what is added to all of that user's scores."""
    vectors, offsets, *_ = predictor.for_lists().profiles_of_new(query, n_threads)
    return _with_columns(vectors, 1, offsets)


def _with_columns(rows: np.ndarray, *last: np.ndarray | int) -> np.ndarray:
    joined = np.empty((len(rows), rows.shape[1] + 2), rows.dtype)
    joined[:, :-2], joined[:, -2], joined[:, -1] = rows, *last
    return joined
