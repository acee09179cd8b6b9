"""How entries become the weighted squares of an objective. These are small enough for Spark."""

from dataclasses import dataclass

import numpy as np

from alsrec._core import saved
from alsrec._data.entries import Entries
from alsrec._kernels.rows import Terms


@dataclass(frozen=True)
class RatingWeights:
    """Ratings are the targets, and their weights are divided by `unit`."""

    unit: float = saved("unit")

    def __call__(self, entries: Entries) -> Terms:
        scale = 1.0 if entries.weights is None else 1 / self.unit
        cells = entries.indptr, entries.indices, entries.n_columns
        return Terms(*cells, confidence=entries.weights, targets=entries.values, scale=scale)


@dataclass(frozen=True)
class Confidence:
    """Preferences are the targets, with the confidence ``1 + weight * alpha * g(|count|)``."""

    form: str = saved("form")
    alpha: float = saved("alpha")
    epsilon: float = saved("epsilon")

    def __call__(self, entries: Entries) -> Terms:
        values, targets = entries.values, None
        lowest = values.min(initial=np.inf)
        if lowest < 0:
            values, targets = np.abs(values), (values > 0).astype(values.dtype)
        uniform = entries.weights is None and 0 < lowest == values.max(initial=0)
        if uniform:  # Clicks need no array at all.
            values = values[:1]
        with np.errstate(over="ignore"):  # The fit reports that.
            if self.form == "log":
                values = values / self.epsilon
                np.log1p(values, out=values)
            if entries.weights is not None:
                values = values * entries.weights
        cells = entries.indptr, entries.indices, entries.n_columns
        if uniform:
            return Terms(*cells, None, targets, 1, self.alpha * float(values[0]))
        return Terms(*cells, values, targets, 1, self.alpha)
