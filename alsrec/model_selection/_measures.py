"""The measures that `evaluate` and `Scorer` know by name."""

from collections.abc import Sequence

import numpy as np

from alsrec import metrics
from alsrec._data.parameters import check_option
from alsrec.model_selection._contenders import Model
from alsrec.model_selection._trial import pattern

RANKING = ("precision", "recall", "ndcg", "map", "mrr", "hit_rate")
OF_LISTS = (*RANKING, "coverage", "popularity_bias")
RATING = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
_BLOCK_CELLS = 2**22  # AUC holds this many scores at a time.


def check_name(name: str) -> None:
    check_option("metric", name, *OF_LISTS, "auc", *RATING)


def measure(contender: Model, names: Sequence[str]) -> dict[str, float]:
    """Each of the named measures, under its name and, for those of lists, their length."""
    trial, results = contender.trial, {}
    if set(names).intersection(RANKING):
        weights = None if trial.weights is None else trial.relevant
        hits = metrics._Hits(trial.relevant, contender.lists, None, weights)
    for name in names:
        if name in RANKING:
            value = getattr(hits, name)().mean()
        elif name == "coverage":
            value = metrics.catalogue_coverage(contender.lists, trial.train.n_columns)
        elif name == "popularity_bias":
            seen = pattern(trial.train, trial.train.n_columns)
            value = metrics.popularity_bias(seen, contender.lists)
        elif name == "auc":
            value = _auc(contender)
        elif trial.model._takes_ratings:
            predictions = contender.predictions.astype(np.float64)
            value = RATING[name](trial.values, predictions, sample_weight=trial.weights)
        else:
            raise ValueError(
                f"{type(trial.model).__name__} ranks items and predicts no ratings, so it has no "
                f"{name!r}. Use a measure such as 'ndcg'."
            )
        results[f"{name}@{contender.n}" if name in OF_LISTS else name] = float(value)
    return results


def _auc(contender: Model) -> float:
    """The AUC among known items, a block of users at a time."""
    trial, n_items = contender.trial, contender.trial.train.n_columns
    relevant, seen = trial.relevant[:, :n_items], pattern(trial.seen, n_items)
    counts = np.diff(relevant.indptr)
    has_rivals = counts + trial.exclude_seen * trial.seen.counts < n_items
    users = np.flatnonzero((counts > 0) & has_rivals)
    if not users.size:
        raise ValueError("AUC needs a user with both a known relevant item and one that is not.")
    values, shares = [], []
    for rows in np.array_split(users, min(users.size, users.size * n_items // _BLOCK_CELLS + 1)):
        wanted, exclude = relevant[rows], seen[rows] if trial.exclude_seen else None
        scores = contender.scores(rows)
        values.append(metrics.auc(wanted, scores, exclude=exclude, entry_weight=wanted))
        shares.append((wanted.sum(axis=1) / counts[rows]).sum())  # Undoes each block's scaling.
    return float(np.average(values, weights=shares))
