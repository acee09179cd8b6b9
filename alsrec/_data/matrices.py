"""Read a users x items matrix of ratings or counts, and its weights."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from alsrec._data.entries import Entries
from alsrec._data.sparse_input import sparse_entries
from alsrec._data.strays import refuse_stray_weight

_ADVICE = "Pass missing_values=0, -1 or numpy.nan to say which marks a missing rating."


def read_ratings(
    X: Any, missing_values: Any, dtype: Any, n_threads: int, negatives_known: bool = False
) -> Entries:
    """The observed ratings, in `dtype` or, for None, in the float type that suits X.

    `negatives_known` says that -1 is an ordinary rating on this scale.
    """
    X = _as_matrix(X, "X", dtype)
    automatic = isinstance(missing_values, str)
    if issparse(X):
        if X.format in ("bsr", "dia") and X.nnz != np.count_nonzero(X.data):
            raise ValueError(
                f"X is a sparse {X.format.upper()} matrix that stores zeros, which may be ratings "
                "or padding. Pass a CSR or COO matrix that holds just the ratings."
            )
        entries = sparse_entries(X, "X", dtype or _float_type(X), n_threads, add_repeats=False)
        if not automatic:
            entries = entries.where(entries.values != entries.values.dtype.type(missing_values))
        if np.isnan(entries.values.min(initial=0)):
            entries = entries.where(~np.isnan(entries.values))
    else:
        gaps = np.isnan(X)
        marked = (0 if automatic else X.dtype.type(missing_values)) == X
        if automatic and gaps.any() and marked.any():
            raise ValueError(f"X holds both NaN and 0, so it is unclear what is missing. {_ADVICE}")
        entries = _dense_entries(X, ~(gaps | marked))
        if automatic and not negatives_known:
            negative = entries.values[entries.values < 0]
            if negative.size and (negative == -1).all():
                raise ValueError(f"X holds -1 among otherwise positive ratings. {_ADVICE}")
    _finite_range(entries, "X")
    return entries


def read_counts(X: Any, allow_negative: bool, dtype: Any, n_threads: int) -> Entries:
    """The counts, in `dtype` or, for None, in the float type that suits X.

    A zero that a sparse matrix stores is kept, unless it may be the format's own padding.
    """
    X = _as_matrix(X, "X", dtype)
    if issparse(X):
        entries = sparse_entries(X, "X", dtype or _float_type(X), n_threads, add_repeats=True)
    else:
        entries = _dense_entries(X, X != 0)
    lowest, _ = _finite_range(entries, "X")
    if lowest < 0 and not allow_negative:
        raise ValueError(
            f"Negative values in data: X has {_locate(entries, entries.values < 0)}. Drop them, "
            "or use ImplicitALS(allow_negative=True) to treat them as dislikes."
        )
    is_padded = issparse(X) and X.format in ("bsr", "dia")
    return entries.where(entries.values != 0) if is_padded else entries


def with_weights(entries: Entries, entry_weight: Any, n_threads: int) -> Entries:
    """Attach the weight of each entry, from a dense or sparse matrix of the same shape."""
    if entry_weight is None:
        return entries
    if np.shape(entry_weight) != entries.shape:
        raise ValueError(
            f"entry_weight has shape {np.shape(entry_weight)}, but needs X's shape {entries.shape}."
        )
    dtype = entries.values.dtype
    matrix = _as_matrix(entry_weight, "entry_weight", dtype)
    if issparse(matrix):
        stored = sparse_entries(matrix, "entry_weight", dtype, n_threads, add_repeats=False)
        weights = _aligned_values(stored, entries)
    else:
        weights = matrix[entries.row_numbers(), entries.indices]
    weighted = replace(entries, values=weights)
    if _finite_range(weighted, "entry_weight")[0] < 0:
        raise ValueError(f"entry_weight must not be negative: {_locate(weighted, weights < 0)}.")
    refuse_stray_weight(weights, lambda entry: f"entry_weight at {entries.describe(entry)}")
    return replace(entries, weights=weights)


def _aligned_values(stored: Entries, entries: Entries) -> np.ndarray:
    if np.array_equal(stored.indptr, entries.indptr) and np.array_equal(
        stored.indices, entries.indices
    ):
        return stored.values
    if not entries.values.size:
        return entries.values
    values = stored.to_csr()[entries.row_numbers(), entries.indices]
    n_matched = np.count_nonzero(values)
    if n_matched < len(values) and n_matched < np.count_nonzero(stored.values):
        raise ValueError(
            f"entry_weight does not line up with X: it has no weight for {len(values) - n_matched} "
            "of X's entries, and has weights where X has none. Build both from the same cells."
        )
    return values


def _float_type(X: Any) -> type:
    return np.float64 if X.dtype == np.float64 else np.float32


def _as_matrix(X: Any, name: str, dtype: Any) -> Any:
    """X as it is if sparse, and otherwise as a float array with NaN for what is masked."""
    if issparse(X):
        if 0 in X.shape:
            raise ValueError(f"{name} has shape {X.shape}, but needs at least one row and column.")
        return X
    if hasattr(X, "sparse") and any(column.fill_value != 0 for column in X.dtypes):
        X = X.sparse.to_dense()  # SciPy can only leave out zeros.
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(_float_type(X)), np.nan)
    with np.errstate(over="ignore"):  # Infinite values are reported later, with their place.
        return check_array(
            np.asarray(X) if isinstance(X, np.matrix | list | tuple) else X,
            accept_sparse=True,
            dtype=dtype or [np.float32, np.float64],
            ensure_all_finite=False,
            input_name=name,
        )


def _dense_entries(X: np.ndarray, observed: np.ndarray) -> Entries:
    indptr = np.zeros(len(X) + 1, np.int64)
    np.cumsum(np.count_nonzero(observed, axis=1), out=indptr[1:])
    columns = np.broadcast_to(np.arange(X.shape[1], dtype=np.int32), X.shape)
    return Entries(indptr, columns[observed], X[observed], X.shape[1])


def _finite_range(entries: Entries, name: str) -> tuple[float, float]:
    values = entries.values
    lowest, highest = (values.min(), values.max()) if values.size else (1, 1)
    if np.isnan(lowest):
        raise ValueError(
            f"{name} contains NaN in {_locate(entries, np.isnan(values))}. Fill them, as with 0."
        )
    if np.isinf(lowest) or np.isinf(highest):
        raise ValueError(
            f"{name} contains infinity or a value too large for {values.dtype} in "
            f"{_locate(entries, np.isinf(values))}. Drop or cap them."
        )
    return lowest, highest


def _locate(entries: Entries, faulty: np.ndarray) -> str:
    return f"{faulty.sum()} entries (first at {entries.describe(int(faulty.argmax()))})"
