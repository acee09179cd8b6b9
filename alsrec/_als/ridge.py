"""Ridge regression from a side's features onto its rows, and how far to trust it."""

import numpy as np

from alsrec._als.basis import principal_axes
from alsrec._als.design import Design, FeatureMap, design_width, learn_encoding
from alsrec._data.features import Features
from alsrec._kernels import dense

_STRENGTHS = (256, 64, 16, 4, 1)
# Rows that are fitted along with the regression do best with less shrinkage than finished rows.
_LOOSENING = 4
_FOLDS, _FEWEST_ROWS, _ENOUGH_HELD_OUT = 5, 20, 1000
#: In a model of counts a new row is nothing but its features, and a typical row beats weaker ones.
LEAST_TRUST = 0.025
REFITS = 5  # For features that get no more, because the sweeps are over.
# The strengths of a `PatternRidge`. A loose one for the bias would take new items for bad ones.
_OF_BIAS, _OF_FACTOR = 20.0, 2.5


class FeatureRidge:
    """Lowers ``sum_i weights_i |targets_i - features_i B|^2 + strength |B|^2`` over B."""

    def __init__(
        self, features: Features, weights: np.ndarray, width: int, seed: int, guides_rows: bool
    ) -> None:
        self._encoding = learn_encoding(features)
        self._design = Design.encode(features, self._encoding, weights.dtype)
        self._squares = self._design.squared()
        self._mean_weight = float(weights[weights > 0].mean())
        self._weights, self._seed = weights / self._mean_weight, seed
        self.coefficients = np.zeros((design_width(self._encoding), width), weights.dtype)
        #: None while the features are not trusted at all.
        self.strength: float | None = None
        self.guides_rows, self._trust = guides_rows, 0.0

    def choose_strength(self, targets: np.ndarray, least_trust: float) -> None:
        """Take the strength that most surely predicts held-out rows better than their mean does."""
        rows = np.random.default_rng(self._seed).permutation(np.flatnonzero(self._weights))
        if len(rows) < _FEWEST_ROWS:
            return
        gains, total = [], 0.0
        for held in np.array_split(rows, _FOLDS)[: 1 + _FOLDS * _ENOUGH_HELD_OUT // len(rows)]:
            weights = self._weights.copy()
            weights[held] = 0
            centred = targets - weights @ targets / weights.sum()
            coefficients, errors = np.zeros_like(self.coefficients), []
            for strength in _STRENGTHS:
                coefficients = self._descend(coefficients, centred, weights, strength, steps=5)
                errors.append(np.sum((centred - self._design @ coefficients)[held] ** 2, axis=1))
            squares = np.sum(centred[held] ** 2, axis=1)
            gains.append(self._weights[held] * (squares - errors))
            total += float(self._weights[held] @ squares)
        gain = np.hstack(gains, dtype=float)
        lower_bounds = gain.mean(axis=1) - 2 * gain.std(axis=1) / np.sqrt(gain.shape[1])
        best = lower_bounds.argmax()
        if lower_bounds[best] > 0 and gain[best].sum() > least_trust * total:
            self.strength = _STRENGTHS[best] / (_LOOSENING if self.guides_rows else 1)
            self._trust = float(gain[best].sum() / total)

    def refit(self, targets: np.ndarray) -> np.ndarray:
        """Improve the coefficients, and return what they predict."""
        assert self.strength is not None
        start = self.coefficients
        self.coefficients = self._descend(start, targets, self._weights, self.strength, steps=3)
        return self._design @ self.coefficients

    def cost(self) -> np.ndarray:
        """The penalty on each column of the coefficients, on the scale of the given weights."""
        squares = np.square(self.coefficients, dtype=float).sum(axis=0)
        return self._mean_weight * ((self.strength or 0) * squares)

    def feature_map(self, typical_length: float) -> FeatureMap:
        return FeatureMap(
            self._encoding, self.coefficients, typical_length, self._trust, self.guides_rows
        )

    def _descend(
        self,
        start: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        strength: float,
        steps: int,
    ) -> np.ndarray:
        """Preconditioned CG on every column at once."""
        design, weights, tiny = self._design, weights[:, None], np.finfo(start.dtype).tiny
        diagonal = self._squares.transposed_times(weights) + strength
        residual = design.transposed_times(weights * (targets - design @ start)) - strength * start
        coefficients, direction = start.copy(), residual / diagonal
        error = np.einsum("ij,ij->j", direction, residual)
        for _ in range(steps):
            product = design.transposed_times(weights * (design @ direction)) + strength * direction
            length = error / (np.einsum("ij,ij->j", direction, product) + tiny)
            coefficients += length * direction
            residual -= length * product
            scaled = residual / diagonal
            error, previous = np.einsum("ij,ij->j", scaled, residual), error
            direction = scaled + error / (previous + tiny) * direction
        return coefficients


class PatternRidge:
    """Minimises ``|targets - features B|^2 + strengths |B|^2``, for a few dense features."""

    def __init__(self, features: np.ndarray) -> None:
        self._features, k = features, features.shape[1]
        self._strengths = np.append(_OF_BIAS, np.full(k, _OF_FACTOR))
        squares, self._axes = principal_axes(dense.gram(features, None, 1))
        self._divisors = squares[:, None] + self._strengths
        self.coefficients = np.zeros((k, 1 + k), features.dtype)
        #: What the coefficients predict, once they are fitted.
        self.means: np.ndarray | None = None

    def refit(self, targets: np.ndarray) -> None:
        along_axes = self._axes.T @ (self._features.T @ targets) / self._divisors
        self.coefficients = (self._axes @ along_axes).astype(targets.dtype)
        self.means = self._features @ self.coefficients

    def cost(self) -> np.ndarray:
        """The penalty on each column of the coefficients."""
        return self._strengths * np.square(self.coefficients, dtype=float).sum(axis=0)
