"""The measures that `score`, `Scorer`, `evaluate` and early stopping know by name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from alsrec import metrics
from alsrec._core.estimate import Estimate
from alsrec._core.ranker import Ranker
from alsrec._core.validation import Validation
from alsrec._data.parameters import check_option
from alsrec._kernels.ranking import Lists

RANKING = ("precision", "recall", "ndcg", "map", "mrr", "hit_rate")
#: These describe the lists, whatever the test wants.
OF_LISTS_ALONE = ("coverage", "popularity_bias", "intra_list_diversity", "novelty", "gini")
LIST_MEASURES = (*RANKING, *OF_LISTS_ALONE)
USUAL_MEASURES = (*RANKING, "coverage", "popularity_bias")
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
    return -value if name in (*RATING_ERRORS, "popularity_bias", "gini") else value


def measure(ranker: Ranker, test: Validation, names: Sequence[str]) -> dict[str, float]:
    """The named measures, by name. With no relevant pair, those of `RANKING` are 0."""
    return {name: found.value for name, found in Answers(ranker, test).measure(names).items()}


def label(name: str, n: int) -> str:
    return f"{name}@{n}" if name in LIST_MEASURES else name


@dataclass
class Answers:
    """What a ranker serves in a test. It is asked once, however many parts are measured."""

    ranker: Ranker
    test: Validation

    @cached_property
    def lists(self) -> np.ndarray:
        test, filters = self.test, self.test.filters
        if test.excluded is not None:
            excluded = test.excluded_among(self.ranker.predictor.n_items)
            filters = filters._replace(excluded=Lists(excluded.indptr, excluded.indices))
        return self.ranker.top(test.users, test.n, test.exclude_seen, filters)[0]

    def measure(self, names: Sequence[str], part: Validation | None = None) -> dict[str, Estimate]:
        """The named measures by `label`, on the whole test or on a `Validation.part` of it."""
        test, found = part or self.test, dict[str, Estimate]()
        if of_hits := [name for name in names if name in RANKING]:
            found |= _of_hits(self.lists, test, of_hits)
        if set(names).intersection(RATING_ERRORS):
            found |= _rating_errors(self.ranker, test)
        if "auc" in names:
            found["auc"] = _auc(self.ranker, test, may_be_empty=part is not None)
        n_items = self.ranker.predictor.n_items
        for name in set(names).intersection(OF_LISTS_ALONE):
            rows = np.arange(len(self.lists)) if part is None else np.unique(part.held.rows)
            found[name] = _of_lists_alone(name, self.lists[rows], self.test, rows, n_items)
        return {label(name, test.n): found[name] for name in names}


def _ratio(sums: np.ndarray, sizes: np.ndarray, test: Validation, rows: np.ndarray) -> Estimate:
    """`Estimate.ratio` for these rows of the test. One person's rows make one independent term."""
    estimate = Estimate.ratio(sums, sizes)
    if test.owners is None:
        return estimate
    places = np.unique(test.owners[rows], return_inverse=True)[1]
    return replace(estimate, terms=np.bincount(places, estimate.terms))


def _of_hits(lists: np.ndarray, test: Validation, names: list[str]) -> dict[str, Estimate]:
    if not (relevant := test.relevant).nnz:
        return dict.fromkeys(names, Estimate(0.0))
    hits = metrics.Hits(relevant, lists, None, None if test.held.weights is None else relevant)
    # `Hits` scales the weights by their mean over users, which is an estimate too.
    sizes = relevant.sum(axis=1)[hits.measured] / hits.n_relevant
    sizes /= sizes.mean()
    return {name: _ratio(getattr(hits, name)(), sizes, test, hits.measured) for name in names}


def _rating_errors(ranker: Ranker, test: Validation) -> dict[str, Estimate]:
    if not test.feedback.is_predicted:
        raise ValueError(
            "This model ranks items and predicts no ratings, so it has no 'rmse' or 'mae'. "
            "Use a measure such as 'ndcg'."
        )
    rows, columns, ratings, weights = test.held
    errors = np.subtract(ranker.pair_scores(test.users, rows, columns), ratings, dtype=float)
    weights = np.ones(len(rows)) if weights is None else weights
    sizes = np.bincount(rows, weights)
    users = np.flatnonzero(sizes)
    squared, absolute = (
        _ratio(np.bincount(rows, weights * losses)[users], sizes[users], test, users)
        for losses in (errors**2, np.abs(errors))
    )
    return {"rmse": squared.root(), "mae": absolute}


def _of_lists_alone(
    name: str, lists: np.ndarray, test: Validation, rows: np.ndarray, n_items: int
) -> Estimate:
    """As in `metrics`, for the lists of these rows. It is 0 where there is nothing to measure."""
    if name == "coverage":
        return Estimate(metrics.catalogue_coverage(lists, n_items))
    if name == "gini":
        return Estimate(metrics.gini(lists, n_items))
    if name == "intra_list_diversity":
        each = metrics.intra_list_diversity(test.audiences, lists, per_user=True)
        sums, sizes = np.nan_to_num(each), ~np.isnan(each)
    else:
        popularity, filled = test.popularity, lists >= 0
        if name == "novelty":
            values = metrics.surprisal(popularity, len(test.everyone))
        else:
            values = metrics.relative_popularity(popularity)
        sums, sizes = (values[lists] * filled).sum(axis=1), filled.sum(axis=1)
    return _ratio(sums, sizes, test, rows) if sizes.any() else Estimate(0.0)


def _auc(ranker: Ranker, test: Validation, may_be_empty: bool) -> Estimate:
    """The AUC among known items, a block of users at a time."""
    ranker = Ranker(ranker.predictor.for_lists(), ranker.n_threads)
    n_items = ranker.predictor.n_items
    relevant, left_out = test.relevant[:, :n_items], test.excluded_among(n_items)
    if test.exclude_seen:
        left_out = left_out + test.users.seen.pattern(n_items)
    counts = np.diff(relevant.indptr)
    users = np.flatnonzero((counts > 0) & (counts + np.diff(left_out.indptr) < n_items))
    if not users.size:
        if may_be_empty:
            return Estimate(np.nan)
        raise ValueError("AUC needs a user with both a known relevant item and one that is not.")
    profiles, sums, sizes = ranker.profiles(test.users), [], []
    for rows in np.array_split(users, min(users.size, users.size * n_items // _BLOCK_CELLS + 1)):
        wanted, scores = relevant[rows], ranker.predictor.all_scores(profiles.take(rows))
        each = metrics.auc(
            wanted, scores, exclude=left_out[rows], entry_weight=wanted, per_user=True
        )
        sizes.append(wanted.sum(axis=1) / counts[rows])
        sums.append(each * sizes[-1].mean())  # Undoes each block's scaling.
    return _ratio(np.concatenate(sums), np.concatenate(sizes), test, users)
