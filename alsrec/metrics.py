"""Measures of recommendation quality, on plain arrays.

The ranking measures share their arguments, and these rules:

- An item is *relevant* to a user where ``relevant`` holds a positive value. Its size is ignored.
- A result is the mean over the users who have a relevant item.
- Lists are taken in the order given, so ties were settled by whoever made them. An empty place
  (-1) is a miss. Only :func:`auc` sees scores, and it counts a tie as half.
- With ``entry_weight``, a hit counts for its weight in place of 1, after all weights are divided by
  the mean, over users, of each user's mean weight. Inverse propensities then give the
  self-normalised IPS estimate, and equal weights change nothing. Being an estimate, it can exceed
  1 on a small sample.
"""

from collections.abc import Callable
from functools import cached_property
from inspect import cleandoc
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from sklearn.preprocessing import normalize
from sklearn.utils import check_array, check_scalar

from alsrec._data.entries import Entries
from alsrec._kernels.ranking import SparseScores, sparse_pair_scores

__all__ = [
    "auc",
    "catalogue_coverage",
    "gini",
    "hit_rate_at_n",
    "intra_list_diversity",
    "map_at_n",
    "mean_absolute_error",
    "mrr_at_n",
    "ndcg_at_n",
    "novelty",
    "popularity_bias",
    "precision_at_n",
    "recall_at_n",
    "root_mean_squared_error",
]

Matrix = Any  # users x items, sparse or dense
_BLOCK_PAIRS = 2**22


def _positives(matrix: Matrix, name: str) -> sparse.csr_array:
    """Return a canonical matrix that stores True at each positive cell, and nothing else."""
    matrix = check_array(matrix, accept_sparse="csr", ensure_all_finite=False, input_name=name)
    # The comparison sorts a sparse operand in place, so it gets a copy.
    positives = sparse.csr_array((matrix.copy() if sparse.issparse(matrix) else matrix) > 0)
    positives.sum_duplicates()
    return positives


def _check_shape(matrix: Matrix, name: str, shape: tuple[int, int]) -> None:
    if matrix.shape != shape:
        raise ValueError(f"{name} has shape {matrix.shape}, but relevant has shape {shape}.")


def _gains(relevant: Matrix, entry_weight: Matrix | None) -> sparse.csr_array:
    """Return what a hit on each relevant cell counts for."""
    gains = _positives(relevant, "relevant").astype(np.float64)
    if not gains.nnz:
        raise ValueError("relevant has no positive value, so there is nothing to find.")
    if entry_weight is not None:
        weights = check_array(entry_weight, accept_sparse="csr", ensure_all_finite=False)
        _check_shape(weights, "entry_weight", gains.shape)
        users, items = gains.nonzero()
        gains.data[:] = np.asarray(weights[users, items]).ravel()
        if n_bad := np.count_nonzero(~np.isfinite(gains.data) | (gains.data <= 0)):
            raise ValueError(
                "entry_weight must be positive and finite at every relevant cell, "
                f"but is not at {n_bad} of them."
            )
        gains.data /= np.average(gains.data, weights=1 / np.diff(gains.indptr)[users])
    return gains


def _check_lists(recommended: ArrayLike, n_items: int, n: int | None) -> NDArray[np.intp]:
    """Return the first `n` places of each list."""
    lists = np.asarray(recommended)
    if lists.ndim != 2 or not lists.size or lists.dtype.kind not in "iu":
        raise ValueError(
            "recommended must be an array of item indices with one row a user, such as the first "
            f"result of model.recommend, but has shape {lists.shape} and dtype {lists.dtype}."
        )
    if n is not None:
        lists = lists[:, : check_scalar(n, "n", Integral, min_val=1, max_val=lists.shape[1])]
    if lists.min() < -1 or lists.max() >= n_items:
        raise ValueError(
            f"recommended must hold indices below {n_items}, or -1 for an empty place, "
            f"but ranges from {lists.min()} to {lists.max()}."
        )
    ordered = np.sort(lists, axis=1)
    repeated = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
    if repeated.any():
        raise ValueError(f"recommended repeats an item in row {repeated.any(axis=1).argmax()}.")
    return lists.astype(np.intp, copy=False)


def _result(values: NDArray, measured: NDArray[np.bool_], per_user: bool) -> Any:
    """Return the mean of the measured users' values, or one value a user with NaN for the rest."""
    if not per_user:
        return float(values.mean())
    result = np.full(measured.size, np.nan)
    result[measured] = values
    return result


class Hits:
    """Lists matched once against what is relevant. Each method gives one value a measured user."""

    def __init__(
        self, relevant: Matrix, recommended: ArrayLike, n: int | None, entry_weight: Matrix | None
    ) -> None:
        gains = _gains(relevant, entry_weight)
        lists = _check_lists(recommended, gains.shape[1], n)
        if len(lists) != gains.shape[0]:
            raise ValueError(
                f"recommended has {len(lists)} rows, but relevant has {gains.shape[0]} users."
            )
        n_relevant = np.diff(gains.indptr)
        self.measured = n_relevant > 0
        self.n_relevant = n_relevant[self.measured]
        self.ranks = np.arange(1, lists.shape[1] + 1)
        lists = lists[self.measured]
        users = np.repeat(np.flatnonzero(self.measured), lists.shape[1])
        self.gains = gains[users, lists.ravel()].reshape(lists.shape) * (lists >= 0)

    @cached_property
    def first(self) -> NDArray[np.intp]:
        """The place of the first hit, or 0 (whose gain is then 0) where there is none."""
        return (self.gains > 0).argmax(axis=1)

    def precision(self) -> NDArray:
        return self.gains.mean(axis=1)

    def recall(self) -> NDArray:
        return self.gains.sum(axis=1) / self.n_relevant

    def ndcg(self) -> NDArray:
        discounts = 1 / np.log2(self.ranks + 1)
        ideal = discounts.cumsum()[np.minimum(self.n_relevant, self.ranks.size) - 1]
        return (self.gains * discounts).sum(axis=1) / ideal

    def map(self) -> NDArray:
        earlier = self.gains.cumsum(axis=1) - self.gains
        return (self.gains * (earlier + 1) / self.ranks).sum(axis=1) / self.n_relevant

    def hit_rate(self) -> NDArray:
        return self.gains[np.arange(self.first.size), self.first]

    def mrr(self) -> NDArray:
        return self.hit_rate() / self.ranks[self.first]


_RANKING_DOC = """Parameters
    ----------
    relevant : {sparse matrix, array-like} of shape (n_users, n_items)
        Positive where the item is relevant to the user, such as held-out interactions.
    recommended : array-like of int, of shape (n_users, n_places)
        Item indices, best first, padded with -1. Ties stay in the order given.
    n : int, default=None
        How many places to look at. None means all ``n_places``.
    entry_weight : {sparse matrix, array-like} of shape (n_users, n_items), default=None
        A positive weight for each relevant cell. Inverse propensities give the self-normalised
        IPS estimate.
    per_user : bool, default=False
        Return one value a user, with NaN for those who have no relevant item.

    Returns
    -------
    float or ndarray of shape (n_users,)
        The mean over users with a relevant item, unless ``per_user``.

    Examples
    --------
    >>> from alsrec import metrics
    >>> relevant, recommended = [[1, 0, 1, 0, 0]], [[1, 2, 3, 4]]"""


def _ranking_measure(name: str, definition: str, example: float) -> Callable[..., Any]:
    """Make the public function for the `Hits` method called `name`."""

    def measure(
        relevant: Matrix,
        recommended: ArrayLike,
        *,
        n: int | None = None,
        entry_weight: Matrix | None = None,
        per_user: bool = False,
    ) -> Any:
        hits = Hits(relevant, recommended, n, entry_weight)
        return _result(getattr(hits, name)(), hits.measured, per_user)

    measure.__name__ = measure.__qualname__ = f"{name}_at_n"
    call = f">>> round(metrics.{name}_at_n(relevant, recommended), 3)"
    measure.__doc__ = f"{cleandoc(definition)}\n\n{cleandoc(_RANKING_DOC)}\n{call}\n{example}\n"
    return measure


precision_at_n = _ranking_measure(
    "precision", "Hits divided by ``n``, even where a list is shorter.", example=0.25
)
recall_at_n = _ranking_measure(
    "recall", "Hits divided by the user's number of relevant items.", example=0.5
)
ndcg_at_n = _ranking_measure(
    "ndcg",
    """Normalised discounted cumulative gain.

    The sum of ``1 / log2(rank + 1)`` over hits, divided by that sum for a perfect list of ``n``.
    """,
    example=0.387,
)
map_at_n = _ranking_measure(
    "map",
    """Mean average precision.

    The sum of the precision at each hit, divided by the user's number of relevant items, as in
    trec_eval and ranx. A user with more than ``n`` relevant items cannot reach 1.
    """,
    example=0.25,
)
mrr_at_n = _ranking_measure(
    "mrr",
    """Mean reciprocal rank: ``1 / rank`` of the first hit, or 0 without one.

    Only the first hit's weight counts, so weights correct it fully only for users with one
    relevant item.
    """,
    example=0.5,
)
hit_rate_at_n = _ranking_measure(
    "hit_rate",
    """The share of users with at least one hit.

    Only the first hit's weight counts, so weights correct it fully only for users with one
    relevant item.
    """,
    example=1.0,
)


def _span(matrix: sparse.csr_array, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


def auc(
    relevant: Matrix,
    scores: Matrix,
    *,
    exclude: Matrix | None = None,
    entry_weight: Matrix | None = None,
    per_user: bool = False,
) -> Any:
    """The chance that a user's relevant item outscores another item. A tie counts as half.

    Parameters
    ----------
    relevant : {sparse matrix, array-like} of shape (n_users, n_items)
        Positive where the item is relevant to the user.
    scores : array-like of shape (n_users, n_items)
        Higher is better, as from ``model.decision_function``.
    exclude : {sparse matrix, array-like} of shape (n_users, n_items), default=None
        Positive at cells to leave out on both sides, such as the training interactions.
    entry_weight : {sparse matrix, array-like} of shape (n_users, n_items), default=None
        A positive weight for each relevant cell, as in :func:`recall_at_n`.
    per_user : bool, default=False
        Return one value a user, with NaN for those who are not measured.

    Returns
    -------
    float or ndarray of shape (n_users,)
        The mean over users with both a relevant item and another, unless ``per_user``.

    Examples
    --------
    >>> from alsrec.metrics import auc
    >>> auc([[1, 0, 0]], [[0.5, 0.5, 0.1]])
    0.75
    """
    wanted = _positives(relevant, "relevant")
    scores = check_array(scores, ensure_all_finite=False, input_name="scores")
    _check_shape(scores, "scores", wanted.shape)
    not_rivals = wanted
    if exclude is not None:
        excluded = _positives(exclude, "exclude")
        _check_shape(excluded, "exclude", wanted.shape)
        wanted, not_rivals = wanted > excluded, wanted + excluded
    gains = _gains(wanted, entry_weight)
    measured = (np.diff(gains.indptr) > 0) & (np.diff(not_rivals.indptr) < wanted.shape[1])
    if not measured.any():
        raise ValueError("AUC needs a user with both a relevant item and one that is not.")

    values = []
    for user in np.flatnonzero(measured).tolist():
        row, own = scores[user], _span(gains, user)
        rivals = np.sort(np.delete(row, not_rivals.indices[_span(not_rivals, user)]))
        targets = row[gains.indices[own]]
        if np.isnan(rivals[-1]) or np.isnan(targets).any():
            raise ValueError(f"scores has NaN in row {user}. Give every item a score.")
        beaten = (rivals.searchsorted(targets, "left") + rivals.searchsorted(targets, "right")) / 2
        values.append(np.mean(gains.data[own] * beaten) / rivals.size)
    return _result(np.array(values), measured, per_user)


def _appearances(recommended: ArrayLike, n_items: int, n: int | None) -> NDArray[np.intp]:
    """Return the number of lists that each item is in."""
    lists = _check_lists(recommended, check_scalar(n_items, "n_items", Integral, min_val=1), n)
    return np.bincount(lists[lists >= 0], minlength=n_items)


def _popularity(seen: Matrix) -> NDArray[np.intp]:
    """Return each item's number of users."""
    chosen = _positives(seen, "seen")
    if not chosen.nnz:
        raise ValueError("seen has no positive value, so no item has a popularity.")
    return np.bincount(chosen.indices, minlength=chosen.shape[1])


def catalogue_coverage(recommended: ArrayLike, n_items: int, *, n: int | None = None) -> float:
    """The share of all items that appear in at least one list.

    Parameters
    ----------
    recommended : array-like of int, of shape (n_users, n_places)
        Item indices, best first, padded with -1.
    n_items : int
        The size of the catalogue.
    n : int, default=None
        How many places to look at. None means all.

    Returns
    -------
    float

    Examples
    --------
    >>> from alsrec.metrics import catalogue_coverage
    >>> catalogue_coverage([[0, 1], [1, -1]], n_items=5)
    0.4
    """
    return float(np.count_nonzero(_appearances(recommended, n_items, n)) / n_items)


def gini(recommended: ArrayLike, n_items: int, *, n: int | None = None) -> float:
    """How unequally the places in the lists are shared among all items.

    It is the mean absolute difference between two items' numbers of places, over twice the mean
    number: 0 if every item is listed equally often, and near 1 if a few take all the places.

    Parameters
    ----------
    recommended, n_items, n
        As in :func:`catalogue_coverage`.

    Returns
    -------
    float
        0 if every list is empty.

    Examples
    --------
    >>> from alsrec.metrics import gini
    >>> gini([[0, 1], [0, 1]], n_items=4)
    0.5
    """
    counts = np.sort(_appearances(recommended, n_items, n))
    signs = np.arange(1.0 - n_items, n_items, 2)  # The items below each, less those above.
    return float((signs * counts).sum() / n_items / max(counts.sum(), 1))


def popularity_bias(seen: Matrix, recommended: ArrayLike, *, n: int | None = None) -> float:
    """How popular recommended items are, relative to those that users chose themselves.

    An item's popularity is its number of users in ``seen``. This is the mean popularity over all
    filled places, divided by the mean over all interactions. Above 1, lists lean towards hits.

    Parameters
    ----------
    seen : {sparse matrix, array-like} of shape (n_training_users, n_items)
        Positive at each training interaction.
    recommended, n
        As in :func:`catalogue_coverage`.

    Returns
    -------
    float
        0 if every list is empty.

    Examples
    --------
    >>> from alsrec.metrics import popularity_bias
    >>> popularity_bias([[1, 1], [1, 0], [1, 0]], [[0], [0]])
    1.2
    """
    return _listed_mean(relative_popularity(_popularity(seen)), recommended, n)


def relative_popularity(popularity: NDArray) -> NDArray:
    """Return each item's number of users, over the mean of that number over all interactions."""
    return popularity / (np.average(popularity, weights=popularity) if popularity.any() else 1)


def surprisal(popularity: NDArray, n_users: int) -> NDArray:
    """Return the bits of information in each item, given its number of users."""
    return np.log2(n_users / np.maximum(popularity, 1))


def _listed_mean(item_values: NDArray, recommended: ArrayLike, n: int | None) -> float:
    lists = _check_lists(recommended, item_values.size, n)
    listed = item_values[lists[lists >= 0]]
    return float(listed.mean()) if listed.size else 0.0


def novelty(seen: Matrix, recommended: ArrayLike, *, n: int | None = None) -> float:
    """How little known the recommended items are, in bits.

    It is the mean, over all filled places, of minus log2 of the share of users who have the item.
    One more bit means items that half as many have. An item with no user counts as having one.

    Parameters
    ----------
    seen, recommended, n
        As in :func:`popularity_bias`.

    Returns
    -------
    float
        0 if every list is empty.

    Examples
    --------
    >>> from alsrec.metrics import novelty
    >>> novelty([[1, 1], [1, 0], [1, 0], [1, 0]], [[0, 1]])
    1.0
    """
    return _listed_mean(surprisal(_popularity(seen), np.shape(seen)[0]), recommended, n)


def intra_list_diversity(
    item_features: Matrix, recommended: ArrayLike, *, n: int | None = None, per_user: bool = False
) -> Any:
    """One minus the mean cosine between two items of the same list.

    Parameters
    ----------
    item_features : {sparse matrix, array-like} of shape (n_items, n_features)
        What makes items alike, such as their genres. :func:`~alsrec.model_selection.evaluate` uses
        the users who had them in training. A row of zeros has a cosine of 0 with every other.
    recommended, n
        As in :func:`catalogue_coverage`.
    per_user : bool, default=False
        Return one value a user, with NaN for a list of fewer than two items.

    Returns
    -------
    float or ndarray of shape (n_users,)
        The mean over the lists of two or more items, or 0 without any, unless ``per_user``.

    Examples
    --------
    >>> from alsrec.metrics import intra_list_diversity
    >>> intra_list_diversity([[1, 0], [1, 0], [0, 1]], [[0, 1], [0, 2]])
    0.5
    """
    features = check_array(item_features, accept_sparse="csr", input_name="item_features")
    lists = _check_lists(recommended, features.shape[0], n)
    lengths = (lists >= 0).sum(axis=1)
    if not (measured := lengths > 1).any():
        return np.full(len(lists), np.nan) if per_user else 0.0
    lists, lengths = lists[measured], lengths[measured]
    listed = np.unique(lists[lists >= 0])
    units = sparse.csr_array(features[listed], dtype=np.float64)
    units.sum_duplicates()
    places = np.where(lists >= 0, listed.searchsorted(lists), -1)
    cosines = _cosine_sums(Entries.from_csr(normalize(units)), places)
    return _result(1 - cosines / (lengths * (lengths - 1) / 2), measured, per_user)


def _cosine_sums(units: Entries, lists: NDArray[np.intp]) -> NDArray:
    """Return the sum, over the pairs in each list, of the product of their rows of `units`."""
    products, sums = SparseScores(units, units.transpose(1)), []
    above, below = np.triu_indices(lists.shape[1], 1)
    for block in np.array_split(
        lists, min(len(lists), len(lists) * len(above) // _BLOCK_PAIRS + 1)
    ):
        first, second = block[:, above], block[:, below]
        filled, cosines = (first >= 0) & (second >= 0), np.zeros(first.shape)
        cosines[filled] = sparse_pair_scores(
            products, first[filled], second[filled], units.shape[0], 1
        )
        sums.append(cosines.sum(axis=1))
    return np.concatenate(sums)
