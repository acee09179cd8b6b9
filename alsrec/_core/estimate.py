"""A figure measured on a sample of users, and its standard error."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """To first order, the error of `value` is a sum of independent terms, one for each user."""

    value: float
    #: Those terms. There are none for a figure that is not a mean over users.
    terms: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def ratio(cls, sums: np.ndarray, sizes: np.ndarray) -> "Estimate":
        """The total of the users' `sums` over that of their `sizes`."""
        total = sizes.sum()
        value = sums.sum() / total
        return cls(float(value), (sums - value * sizes) / total)

    def root(self) -> "Estimate":
        root = float(np.sqrt(self.value))
        return Estimate(root, self.terms / (2 * root or 1))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference from a figure of the same users."""
        return Estimate(self.value - other.value, self.terms - other.terms)

    @property
    def standard_error(self) -> float:
        """NaN with fewer than two users."""
        n = len(self.terms)
        return float(np.sqrt(np.square(self.terms).sum() * n / (n - 1))) if n > 1 else np.nan
