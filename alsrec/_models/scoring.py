"""The one number by which `score` and early stopping judge a model."""

import numpy as np

from alsrec._als.side import Rows
from alsrec._data.entries import Entries
from alsrec._models.serving import ServingMixin
from alsrec.metrics import ndcg_at_n


def held_out_score(
    model: ServingMixin, users: Rows, known: Entries, held: Entries, ratings: bool
) -> float:
    """Minus the RMSE on `held` for `ratings`, or else NDCG@10 among the items not in `known`."""
    if not ratings:
        held = held.where(held.values > 0)
    if not held.values.size or (ratings and held.weights is not None and not held.weights.any()):
        raise ValueError("X has too few entries to hold some out and score them.")
    if ratings:
        errors = model._pair_scores(users, held.row_numbers(), held.indices) - held.values
        return -float(np.sqrt(np.average(np.square(errors, dtype=float), weights=held.weights)))
    return ndcg_at_n(held.to_csr(), model._top(users, 10, known)[0])
