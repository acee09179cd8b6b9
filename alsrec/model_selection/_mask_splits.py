"""Splits of a matrix's entries, which keep every user and item on both sides."""

from collections.abc import Iterator
from typing import Any

from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils import check_random_state

from alsrec._data.entries import Entries
from alsrec._data.matrices import read_ratings
from alsrec._data.parameters import check_number
from alsrec._kernels.threads import thread_count
from alsrec.model_selection._table_splits import check_share, deal

Split = tuple[csr_array, csr_array]


def mask_split(
    X: Any,
    test_size: float = 0.2,
    *,
    missing_values: float | str = "auto",
    random_state: int | RandomState | None = None,
) -> Split:
    """Hide a random share of each user's entries, but never all of them.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_users, n_items)
        Ratings or counts.
    test_size : float, default=0.2
        The share to hide. Each user's number is rounded up or down at random.
    missing_values : float or "auto", default="auto"
        What marks a gap in X, as in :class:`~alsrec.ExplicitALS`.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same split each time.

    Returns
    -------
    train, test : csr_array of shape (n_users, n_items)
        Each entry of X is stored in one of them.

    Examples
    --------
    >>> from alsrec.model_selection import mask_split
    >>> train, test = mask_split([[5, 3, 0, 1, 4]], test_size=0.25)
    >>> train.nnz, test.nnz
    (3, 1)
    """
    check_share(test_size)
    entries, rng = _read(X, missing_values), check_random_state(random_state)
    users, counts = entries.row_numbers(), entries.counts
    n_hidden = (counts * test_size + rng.random_sample(counts.size)).astype(int)
    # Rows are contiguous, so sorting by row plus a random fraction shuffles within each row.
    places = (users + rng.random_sample(users.size) / 2).argsort() - entries.indptr[users]
    held = places < n_hidden.clip(max=counts - 1)[users]
    if not held.any():
        raise ValueError(f"X's users have too few entries to hide test_size={test_size} of them.")
    return _sides(entries, held)


def mask_folds(
    X: Any,
    n_splits: int = 5,
    *,
    missing_values: float | str = "auto",
    random_state: int | RandomState | None = None,
) -> Iterator[Split]:
    """Deal each user's entries evenly into folds, and hide one fold at a time.

    This is for loops of your own: the ``cv`` of a search can only select whole rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_users, n_items)
        Ratings or counts. A user's only entry is never hidden.
    n_splits : int, default=5
        The number of folds, at least 2.
    missing_values, random_state
        As in :func:`mask_split`.

    Returns
    -------
    iterator of (train, test)
        Pairs of matrices, as from :func:`mask_split`.

    Examples
    --------
    >>> from alsrec.model_selection import mask_folds
    >>> [test.nnz for train, test in mask_folds([[5, 3, 0, 1, 4]], n_splits=2)]
    [2, 2]
    """
    check_number("n_splits", n_splits, 2, whole=True)
    entries = _read(X, missing_values)
    folds = deal(entries.row_numbers(), n_splits, check_random_state(random_state))
    return (_sides(entries, folds == fold) for fold in range(n_splits))


def _read(X: Any, missing_values: float | str) -> Entries:
    return read_ratings(X, missing_values, None, thread_count(None))


def _sides(entries: Entries, held: NDArray) -> Split:
    return entries.where(~held).to_csr(), entries.where(held).to_csr()
