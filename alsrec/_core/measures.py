"""The measures that `score`, `Scorer`, `evaluate` and early stopping know by name."""

from collections.abc import Sequence

import numpy as np

from alsrec import metrics
from alsrec._core.ranker import Ranker
from alsrec._core.validation import Validation
from alsrec._data.parameters import check_option

RANKING = ("precision", "recall", "ndcg", "map", "mrr", "hit_rate")
LIST_MEASURES = (*RANKING, "coverage", "popularity_bias")
RATING_ERRORS = ("rmse", "mae")
_BLOCK_CELLS = 2**22  # AUC holds this many scores at a time.


def check_name(name: str) -> None:
    check_option("metric", name, *LIST_MEASURES, "auc", *RATING_ERRORS)


def score(ranker: Ranker, test: Validation, name: str | None = None) -> float:
    """One measure, signed so that higher is better. By default, that of the kind of feedback."""
    if name is None:
        name = test.feedback.default_measure
        test = test if name in RATING_ERRORS else test.unweighted()
    [value] = measure(ranker, test, [name]).values()
    return -value if name in (*RATING_ERRORS, "popularity_bias") else value


def measure(ranker: Ranker, test: Validation, names: Sequence[str]) -> dict[str, float]:
    """The named measures, by name. With no relevant pair, those of `RANKING` are 0."""
    results, hits, n_items = {}, None, ranker.predictor.n_items
    if set(names).intersection(LIST_MEASURES):
        lists = ranker.top(test.users, test.n, test.exclude_seen)[0]
    if set(names).intersection(RANKING) and (relevant := test.relevant).nnz:
        hits = metrics.Hits(relevant, lists, None, None if test.held.weights is None else relevant)
    if set(names).intersection(RATING_ERRORS):
        if not test.feedback.is_predicted:
            raise ValueError(
                "This model ranks items and predicts no ratings, so it has no 'rmse' or 'mae'. "
                "Use a measure such as 'ndcg'."
            )
        rows, columns, ratings, weights = test.held
        errors = np.subtract(ranker.pair_scores(test.users, rows, columns), ratings, dtype=float)
    for name in names:
        if name in RANKING:
            value = 0.0 if hits is None else getattr(hits, name)().mean()
        elif name == "coverage":
            value = metrics.catalogue_coverage(lists, n_items)
        elif name == "popularity_bias":
            value = metrics.popularity_bias(test.everyone.history.pattern(n_items), lists)
        elif name == "auc":
            value = _auc(ranker, test)
        elif name == "rmse":
            value = np.sqrt(np.average(errors**2, weights=weights))
        else:
            value = np.average(np.abs(errors), weights=weights)
        results[f"{name}@{test.n}" if name in LIST_MEASURES else name] = float(value)
    return results


def _auc(ranker: Ranker, test: Validation) -> float:
    """The AUC among known items, a block of users at a time."""
    n_items, history = ranker.predictor.n_items, test.users.seen
    relevant, seen = test.relevant[:, :n_items], history.pattern(n_items)
    counts = np.diff(relevant.indptr)
    has_rivals = counts + test.exclude_seen * history.counts < n_items
    users = np.flatnonzero((counts > 0) & has_rivals)
    if not users.size:
        raise ValueError("AUC needs a user with both a known relevant item and one that is not.")
    profiles, values, shares = ranker.profiles(test.users), [], []
    for rows in np.array_split(users, min(users.size, users.size * n_items // _BLOCK_CELLS + 1)):
        wanted, exclude = relevant[rows], seen[rows] if test.exclude_seen else None
        scores = ranker.predictor.all_scores(profiles.take(rows))
        values.append(metrics.auc(wanted, scores, exclude=exclude, entry_weight=wanted))
        shares.append((wanted.sum(axis=1) / counts[rows]).sum())  # Undoes each block's scaling.
    return float(np.average(values, weights=shares))
