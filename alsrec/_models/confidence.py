"""From counts to the terms of the implicit objective."""

import numpy as np

from alsrec._data.entries import Entries
from alsrec._kernels.rows import Terms


def confidence_terms(entries: Entries, form: str, alpha: float, epsilon: float) -> Terms:
    """Preferences, and the confidence ``1 + weight * alpha * g(|count|)``."""
    values, targets = entries.values, None
    lowest = values.min(initial=np.inf)
    if lowest < 0:
        values, targets = np.abs(values), (values > 0).astype(values.dtype)
    uniform = entries.weights is None and 0 < lowest == values.max(initial=0)
    if uniform:  # Clicks need no array at all.
        values = values[:1]
    with np.errstate(over="ignore"):  # The fit reports that.
        if form == "log":
            values = values / epsilon
            np.log1p(values, out=values)
        if entries.weights is not None:
            values = values * entries.weights
    confidence, scale = (None, alpha * float(values[0])) if uniform else (values, alpha)
    return Terms(entries.indptr, entries.indices, entries.n_columns, confidence, targets, 1, scale)
