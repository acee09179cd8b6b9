"""Estimates for each value of a column, drawn towards zero as far as the data say.

Each takes the events that have a value, and is None if the values differ no more than by chance.
"""

import numpy as np
from scipy.sparse import csr_array

from alsrec._context.sparse_table import SparseTable, cells_of, keys_of

_STRENGTHS = 2.0 ** np.arange(-1, 12)  # In events.
_RIDGE = 0.01  # In the whitening, as a share of the factors' mean variance.


def lifts(codes: np.ndarray, groups: np.ndarray, dtype: np.dtype) -> SparseTable | None:
    """The log of how much more of a group's events have a value than of all events.

    Each group gets `strength` more events, spread as all are. That makes the lift
    ``log1p(count / (strength * share)) - log1p(total / strength)``, whose second term all values
    share. The strength is the one that best foretells each event's value from the others.
    """
    keys, counts = np.unique(keys_of(codes + 1, groups), return_counts=True)
    rows = cells_of(keys)[0]
    shares, totals = (np.bincount(codes) / len(codes))[rows - 1], np.bincount(groups)
    others, sizes = (counts - 1) / shares, np.bincount(totals)[1:]
    lengths = np.arange(len(sizes))
    gains = [
        counts @ np.log1p(others / s) - (sizes * (lengths + 1)) @ np.log1p(lengths / s)
        for s in _STRENGTHS
    ]
    if max(gains) < 1:
        return None
    strength, used = _STRENGTHS[np.argmax(gains)], np.flatnonzero(totals)
    values = -np.log1p(totals[used] / strength), np.log1p(counts / (strength * shares))
    return SparseTable(np.append(used, keys), np.concatenate(values, dtype=dtype))


def means(groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """The mean value of each group."""
    sums = np.bincount(groups, weights * values)
    divisors = _divisors(groups, weights, float(sums @ sums), values**2)
    return None if divisors is None else sums / divisors


def shifts(
    codes: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    n_values: int,
) -> np.ndarray | None:
    """For each code, the slope of `values` on the items' factors, and then the intercept.

    All codes are taken to have the covariance of all events, so none needs a solve of its own.
    """
    shares = (np.bincount(items, weights, len(factors)) / weights.sum()).astype(factors.dtype)
    centred = factors - (centre := shares @ factors)
    variances, axes = np.linalg.eigh((centred.T * shares @ centred).astype(float))
    if variances.mean() <= 1e-10 * (centre @ centre):
        return None
    whitening = (axes / np.sqrt(variances + _RIDGE * variances.mean())).astype(factors.dtype)
    whitened, amounts = centred @ whitening, (weights * values).astype(factors.dtype)
    sums = csr_array((amounts, (codes, items)), (n_values, len(factors))) @ whitened
    squares = values**2 * np.vecdot(whitened, whitened)[items]
    total = np.einsum("ij,ij->", sums, sums, dtype=float)
    if (divisors := _divisors(codes, weights, total, squares, n_values)) is None:
        return None
    slopes = (sums / divisors[:, None].astype(sums.dtype)) @ whitening.T
    return np.column_stack([slopes, -slopes @ centre])


def _divisors(
    groups: np.ndarray, weights: np.ndarray, total: float, squares: np.ndarray, n_groups: int = 0
) -> np.ndarray | None:
    """Each group's weight, plus the ratio of the variance within groups to that between them.

    `total` adds up the squares of the groups' weighted sums, and `squares` has each event's. What
    the first has beyond the second comes from products of two events of a group.
    """
    sizes = np.bincount(groups, weights, n_groups)
    n_products, excess = sizes @ sizes - weights @ weights, total - weights**2 @ squares
    if n_products <= 1e-9 * (sizes @ sizes) or excess <= 0:
        return None
    between = excess / n_products
    within = max(weights @ squares / weights.sum() - between, 0.01 * between)
    return sizes + within / between * (weights @ weights / weights.sum())
