"""Inverse-propensity weights, and what they cost in precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from alsrec._data.labels import check_labels, labels_of
from alsrec._data.matrices import read_ratings
from alsrec._data.parameters import check_number
from alsrec._data.tables import read_numbers
from alsrec._kernels.threads import thread_count


def inverse_propensity_weights(
    propensity: Any,
    *,
    observed: Any = None,
    clip: float | str | None = "auto",
    normalize: bool = True,
    missing_values: float | str = "auto",
) -> Any:
    """Weight each observation by one over its chance of having been observed.

    Parameters
    ----------
    propensity : array-like of shape (n_rows,), or matrix of shape (n_users, n_items)
        Chances in (0, 1]: a column beside a table, to make a ``sample_weight``, or a matrix, to
        make an ``entry_weight``. Only the stored entries of a sparse matrix count.
    observed : matrix of shape (n_users, n_items), default=None
        The ratings or interactions that are to be weighted. Only its entries get a weight, and
        only they count for clipping and normalising.
    clip : float, "auto" or None, default="auto"
        Raise smaller propensities to this value, which trades a little bias for less variance.
        ``"auto"`` caps each of n weights at ``sqrt(n)`` times their unclipped mean, which touches
        only extreme ones. None does not clip.
    normalize : bool, default=True
        Scale the weights to a mean of 1, so that ``reg`` keeps its meaning.
    missing_values : float or "auto", default="auto"
        What marks a gap in ``observed``, as in :class:`~alsrec.ExplicitALS`.

    Returns
    -------
    weights : ndarray or csr_array
        In the shape of ``propensity``. It is sparse if that is, or if ``observed`` is given.

    See Also
    --------
    effective_sample_size : What the weights cost, and what clipping buys back.

    Examples
    --------
    >>> from alsrec.propensity import inverse_propensity_weights
    >>> inverse_propensity_weights([1, 0.5, 0.01], clip=0.2, normalize=False)
    array([1., 2., 5.])
    """
    if observed is not None:
        propensity = _at_entries(propensity, observed, missing_values)
    if sparse.issparse(propensity):
        # Before any conversion, which would add up the chances of a repeated cell.
        weights = sparse.coo_array(propensity, dtype=np.float64, copy=True)
        weights.data = _invert(weights.data, clip, normalize)
        if (merged := weights.tocsr()).nnz < weights.nnz:
            raise ValueError("propensity stores a cell twice. Give each cell one chance.")
        return merged
    weights = _invert(_values(propensity, "propensity"), clip, normalize)
    return weights.reshape(np.shape(propensity))


def effective_sample_size(weights: Any) -> float:
    """The number of unweighted observations whose mean would be as precise as the weighted one.

    It is ``sum(w) ** 2 / sum(w ** 2)``: the number of weights if all are equal, and near 1 if one
    dwarfs the rest.

    Parameters
    ----------
    weights : array-like or sparse matrix
        Weights, none negative.

    Returns
    -------
    float

    Examples
    --------
    >>> from alsrec.propensity import effective_sample_size, inverse_propensity_weights
    >>> propensity = [0.5] * 99 + [0.001]
    >>> for clip in (None, 0.1):
    ...     print(round(effective_sample_size(inverse_propensity_weights(propensity, clip=clip))))
    1
    87
    """
    values = _values(weights.tocsr().data if sparse.issparse(weights) else weights, "weights")
    if not values.any() or values.min() < 0:
        raise ValueError("weights must hold a positive value, and no negative one.")
    values = values / values.max()
    return float(values.sum() ** 2 / (values @ values))


def _at_entries(propensity: Any, observed: Any, missing_values: Any) -> sparse.coo_array:
    entries = read_ratings(observed, missing_values, None, thread_count(None))
    if np.shape(propensity) != entries.shape:
        raise ValueError(
            f"propensity has shape {np.shape(propensity)}, but observed has shape {entries.shape}."
        )
    for axis in ("index", "columns"):
        what = f"The {axis} of propensity and of observed differ"
        check_labels(labels_of(propensity, axis), labels_of(observed, axis), what)
    chances = check_array(propensity, accept_sparse="csr", ensure_all_finite=False)
    cells = entries.row_numbers(), entries.indices
    return sparse.coo_array((np.asarray(chances[cells]).ravel(), cells), entries.shape)


def _values(array: Any, name: str) -> NDArray:
    return read_numbers(np.ravel(array) if np.ndim(array) == 2 else array, name).astype(np.float64)


def _invert(chances: NDArray, clip: float | str | None, normalize: bool) -> NDArray:
    if not chances.size:
        raise ValueError("propensity has no entries to weight.")
    if (outside := chances[~((chances > 0) & (chances <= 1))]).size:
        raise ValueError(
            f"propensity must lie in (0, 1], but {outside.size} values do not, such as "
            f"{outside[0]:g}. What was observed had a chance above 0. For a matrix with gaps, pass "
            "the ratings as observed."
        )
    chances = np.maximum(chances, 1e-290)  # So that the inverses and their sum stay finite.
    if clip == "auto":
        weights = 1 / chances
        weights = np.minimum(weights, np.sqrt(weights.size) * weights.mean())
    else:
        floor = 0 if clip is None else clip
        check_number("clip, the least propensity,", floor, 0, 1, auto=True)
        weights = 1 / np.maximum(chances, floor)
    return weights / weights.mean() if normalize else weights
