"""Side features, freed of their units, as the design matrix of a ridge regression.

A column that is mostly filled, such as a year or an embedding, is standardised. The others, such as
tags, are scaled by their non-zero values, and then each row of them to unit length. A row of zeros
means "no features": it is left out of the statistics, and one more column marks the other rows.

A value far outside its column's usual range counts as unknown, and one less far is clipped to it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from alsrec._core import require, saved
from alsrec._data.features import Features

# The rows of an encoding. A column with neither scale is not used.
N_RULES = 5
_CENTRE, _DENSE_SCALE, _SPARSE_SCALE, _LOWEST, _HIGHEST = range(N_RULES)
_STRAY = 3  # How many times the usual range a stray value lies outside it.


def learn_encoding(features: Features) -> np.ndarray:
    """A (N_RULES, n_features + 1) array that says how `Design.encode` treats each column."""
    described = _described(features)
    encoding = np.zeros((N_RULES, features.shape[1] + 1))
    filled = np.append((features != 0).sum(axis=0), 0)
    full = filled > described.sum() / 2
    rare = np.flatnonzero(~full & (filled > 1))  # A column with one row teaches nothing.
    tags = sparse.csc_array(features[:, rare])
    sizes = np.abs(tags.data)[np.lexsort((np.abs(tags.data), _columns_of(tags)))]
    usual = sizes[tags.indptr[:-1] + (0.99 * (filled[rare] - 1)).astype(int)]
    encoding[_HIGHEST, rare], encoding[_LOWEST, rare] = _STRAY * usual, -_STRAY * usual
    tags.data = tags.data.clip(*encoding[_LOWEST:, rare[_columns_of(tags)]])
    squares = (tags**2).sum(axis=0)
    encoding[_SPARSE_SCALE, rare] = np.sqrt(filled[rare] / np.maximum(squares, 1e-300))

    block = _to_dense(features[:, np.flatnonzero(full)])[described]
    encoding[_CENTRE, -1], deviations = described.mean(), np.zeros(len(full))
    deviations[-1] = described.std()
    if block.size:
        encoding[_LOWEST:, full] = _usual_range(block)
        block = _tamed(block, *encoding[_LOWEST:, full])
        encoding[_CENTRE, full] = np.nanmean(block, axis=0)
        deviations[full] = np.nanstd(block, axis=0) * (np.ptp(encoding[_LOWEST:, full], axis=0) > 0)
    varied = deviations > 0
    encoding[_DENSE_SCALE, varied] = 1 / (deviations[varied] * np.sqrt(varied.sum()))
    return encoding


def _usual_range(block: np.ndarray) -> np.ndarray:
    """Each column's lowest and highest value, but at most a little past all but 1% of them."""
    ordered, skipped = np.sort(block, axis=0), min(len(block) // 100 + 1, (len(block) - 1) // 4)
    low, high = ordered[skipped], ordered[-1 - skipped]
    margin = np.where(high > low, high - low, np.inf)
    return np.array([np.maximum(ordered[0], low - margin), np.minimum(ordered[-1], high + margin)])


def _tamed(block: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """The values clipped to their range, and NaN for strays."""
    clipped = block.clip(lowest, highest)
    return np.where(np.abs(block - clipped) > _STRAY * (highest - lowest), np.nan, clipped)


def _columns_of(matrix: sparse.csc_array) -> np.ndarray:
    return np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))


def design_width(encoding: np.ndarray) -> int:
    return int(np.count_nonzero(encoding[[_DENSE_SCALE, _SPARSE_SCALE]])) + 1


@dataclass(frozen=True)
class Design:
    """The matrix ``[dense, rare]``, in two blocks so that each multiplies at its best speed."""

    dense: np.ndarray
    rare: sparse.csr_array

    @classmethod
    def encode(cls, features: Features, encoding: np.ndarray, dtype: np.dtype) -> Self:
        centres, dense_scales, sparse_scales, lowest, highest = encoding
        described = _described(features)[:, None]
        full, rare = np.flatnonzero(dense_scales[:-1]), np.flatnonzero(sparse_scales[:-1])
        dense = _tamed(_to_dense(features[:, full]), lowest[full], highest[full])
        dense = np.nan_to_num(dense - centres[full]) * dense_scales[full] * described
        if dense_scales[-1]:
            dense = np.hstack([dense, (described - centres[-1]) * dense_scales[-1]])
        scaled = sparse.csr_array(features[:, rare])
        columns = rare[scaled.indices]
        scaled.data = scaled.data.clip(lowest[columns], highest[columns]) * sparse_scales[columns]
        ones = sparse.csr_array(np.ones(described.shape))
        unit = normalize(sparse.hstack([scaled, ones], format="csr"))
        return cls(dense.astype(dtype), sparse.csr_array(unit, dtype=dtype))

    def __matmul__(self, coefficients: np.ndarray) -> np.ndarray:
        split = self.dense.shape[1]
        product = self.rare @ coefficients[split:]
        if split:
            product += self.dense @ coefficients[:split]
        return product

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self.dense.T @ values, self.rare.T @ values])

    def squared(self) -> Self:
        return type(self)(self.dense**2, self.rare**2)


@dataclass(frozen=True)
class FeatureMap:
    """What a model has learned of one side's features."""

    encoding: np.ndarray = saved("encoding", "rules 1+features", np.float64)
    coefficients: np.ndarray = saved("coefficients", "width 1+k")
    #: In a model of counts, the typical length of a prediction. Otherwise 0.
    typical_length: float = saved("typical_length")
    #: The share of the variance among held-out rows that the features explained.
    trust: float = saved("trust")
    #: Whether rows with entries are drawn towards their features, or only empty ones get them.
    guides_rows: bool = saved("guides_rows")

    @property
    def n_features(self) -> int:
        return self.encoding.shape[1] - 1

    def predict(self, features: Features) -> np.ndarray:
        """The bias and factors that features alone predict."""
        return Design.encode(features, self.encoding, self.coefficients.dtype) @ self.coefficients

    def lengthened(self, means: np.ndarray) -> np.ndarray:
        """Predictions for rows that have nothing else, in a model of counts.

        Features predict a direction far better than a length, which mostly says how popular a row
        is. Going halfway to the typical length, in logs, ranks new items better.
        """
        if not self.typical_length:
            return means
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        return means * np.sqrt(self.typical_length / np.maximum(lengths, 1e-30))

    def check(self) -> None:
        fits = len(self.encoding) == N_RULES
        fits = fits and len(self.coefficients) == design_width(self.encoding)
        require(fits, "the features' coefficients do not match their columns")


def _described(features: Features) -> np.ndarray:
    return (features != 0).sum(axis=1) > 0


def _to_dense(block: Features) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()
