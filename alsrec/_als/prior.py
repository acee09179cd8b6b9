"""The rows of one side of an ALS model, and where its penalty draws them.

In an array of width 1 + k, the bias comes first.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._als.design import FeatureMap
from alsrec._core import Rows, saved
from alsrec._kernels import dense


@dataclass
class ALSRows(Rows):
    #: The row's weight in its side's Gram matrix. It is 0 for a row with no entries.
    gram_weight: np.ndarray = saved("gram_weight", "n")
    #: Posterior variances, where the penalty is learned.
    variances: np.ndarray | None = saved("variances", "n 1+k", default=None)
    #: What the row's side features predict, if the side has any.
    feature_means: np.ndarray | None = saved("feature_means", "n 1+k", default=None)
    #: With damping, what the confidence of the row's entries is multiplied by.
    damping: np.ndarray | None = saved("damping", "n", default=None)

    @classmethod
    def zeros(cls, gram_weight: np.ndarray, k: int, dtype: np.dtype) -> Self:
        """Rows to solve, whose factors are padded for the kernels."""
        weight = gram_weight.astype(dtype)
        return cls(dense.aligned(len(weight), k, dtype), np.zeros_like(weight), weight)

    def have_entries(self) -> np.ndarray:
        return self.gram_weight > 0

    def gram(self, n_threads: int) -> np.ndarray:
        return dense.gram(self.factors.astype(float), self.gram_weight.astype(float), n_threads)


@dataclass(frozen=True)
class Prior:
    """A row is drawn, by `precision`, towards its feature means plus ``mean + activity * slope``.

    Only files of format version 1 have a `mean` other than zero, or a `slope`.
    """

    precision: np.ndarray = saved("precision", "1+k", np.float64)
    mean: np.ndarray = saved("mean", "1+k", np.float64)
    slope: np.ndarray | None = saved("slope", "1+k", np.float64, default=None)
    #: A row with fewer entries counts as having this many.
    least_count: float = saved("least_count", default=0.0)
    feature_map: FeatureMap | None = saved("feature_map", default=None)
    #: What a row with no entries gets, besides its feature means.
    newcomer: np.ndarray | None = saved("newcomer", "1+k", np.float64, default=None)

    @classmethod
    def standard(cls, k: int) -> Self:
        """The prior of a plain L2 penalty."""
        return cls(np.ones(1 + k), np.zeros(1 + k))

    def activity(self, counts: np.ndarray) -> np.ndarray | None:
        return None if self.slope is None else np.log1p(np.maximum(counts, self.least_count))

    def finished(self, rows: ALSRows, counts: np.ndarray) -> ALSRows:
        """Solved rows without their padding, and those with no entries where they are expected."""
        rows = replace(rows, factors=np.ascontiguousarray(rows.factors[:, : len(self.mean) - 1]))
        if self.slope is None and self.newcomer is None and rows.feature_means is None:
            return rows
        empty = np.flatnonzero(counts == 0)
        means = np.tile(self.mean if self.newcomer is None else self.newcomer, (len(empty), 1))
        if self.slope is not None:
            means += np.log1p(self.least_count) * self.slope
        if rows.feature_means is not None:
            means += rows.feature_means[empty]
        if self.feature_map:
            means = self.feature_map.lengthened(means)
        rows.bias[empty], rows.factors[empty] = means[:, 0], means[:, 1:]
        return rows
