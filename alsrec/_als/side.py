"""What a model has learned about its users, or about its items."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from alsrec._kernels.ranking import Catalogue, RankingIndex

USERS, ITEMS = 0, 1


@dataclass
class Rows:
    """The arrays with a row for each user or item. In those of width 1 + k, the bias is first."""

    #: (n, k) and (n,). Models without biases hold zeros.
    factors: np.ndarray
    bias: np.ndarray
    #: (n,): the row's weight in its side's Gram matrix. It is 0 for a row with no entries.
    weight: np.ndarray
    #: (n, 1 + k): posterior variances, in a variational model.
    variances: np.ndarray | None = None
    #: (n, 1 + k): what the row's side features predict, if there are any.
    means: np.ndarray | None = None
    #: (n,): the row's mean rating in ImputedSVD, and an item's exposure in ExposureALS.
    level: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.bias)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are present, by name."""
        named = {part.name: getattr(self, part.name) for part in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})


@dataclass(frozen=True)
class Prior:
    """Where a side's rows are drawn to, and how hard. Vectors are float64 of length 1 + k.

    A row's mean is ``mean + activity * slope + design @ coefficients``, where its activity is
    the logarithm of one plus its number of entries, counted as at least `fewest`.
    """

    precision: np.ndarray
    mean: np.ndarray
    slope: np.ndarray | None = None
    fewest: float = 0.0
    #: With side features: how they become a `Design`, and its (width, 1 + k) coefficients.
    encoding: np.ndarray | None = None
    coefficients: np.ndarray | None = None
    #: In an implicit model with side features, the typical length of a row's `means`.
    reach: float = 0.0
    #: The total weight of the other side's rows, empty ones too: a row's share of all cells.
    cells: float = 0.0
    #: In a variational model, the noise variance. Over `precision`, it gives the prior variances.
    noise: float = 0.0

    @classmethod
    def standard(cls, k: int) -> Self:
        """The prior of a plain L2 penalty."""
        return cls(np.ones(1 + k), np.zeros(1 + k))

    def activity(self, counts: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(counts, self.fewest))

    @property
    def n_features(self) -> int:
        """The number of side features, or 0."""
        return 0 if self.encoding is None else self.encoding.shape[1] - 1

    def place_empty_rows(self, rows: Rows, counts: np.ndarray) -> None:
        """Put each row that has no entries where the prior expects it."""
        if self.slope is None and rows.means is None:
            return
        empty = np.flatnonzero(counts == 0)
        means = np.tile(self.mean, (len(empty), 1))
        if self.slope is not None:
            means += np.log1p(self.fewest) * self.slope
        if rows.means is not None:
            means += rows.means[empty]
        if self.reach:
            # Features predict a direction far better than a length, which mostly says how popular
            # a row is. Going halfway to the typical length, in logs, ranks new items better.
            lengths = np.linalg.norm(means, axis=1, keepdims=True)
            means *= np.sqrt(self.reach / np.maximum(lengths, 1e-30))
        rows.bias[empty], rows.factors[empty, : len(self.mean) - 1] = means[:, 0], means[:, 1:]

    def rotated(self, matrix: np.ndarray) -> Self:
        """The same means, for factors that were multiplied by `matrix`."""
        turned: dict[str, Any] = {}
        for name in ("mean", "slope", "coefficients"):
            if (vectors := getattr(self, name)) is not None:
                turned[name] = rotate_after_bias(vectors, matrix)
        return replace(self, **turned)


def rotate_after_bias(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    rotated = vectors.copy()
    rotated[..., 1:] = vectors[..., 1:] @ matrix.astype(vectors.dtype)
    return rotated


@dataclass
class Side:
    """All users or all items of a fitted model."""

    rows: Rows
    prior: Prior
    #: (k, k) float64: the sum of weight * outer(factors, factors). Replace it; never edit it.
    gram: np.ndarray
    #: The search indices made so far, by score (False) and by cosine (True).
    rankings: dict[bool, RankingIndex] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rankings": {}}

    def ranking(self, by_cosine: bool = False) -> RankingIndex:
        index = self.rankings.get(by_cosine)
        if index is None or index.needs_rebuild:
            index = self.rankings[by_cosine] = RankingIndex(self._catalogue(by_cosine), by_cosine)
        return index

    def rerank(self, rows: np.ndarray) -> None:
        """Tell the search indices that `rows` were changed or appended."""
        for by_cosine, index in self.rankings.items():
            index.update(self._catalogue(by_cosine), rows)

    def _catalogue(self, by_cosine: bool) -> Catalogue:
        return Catalogue(self.rows.factors, None if by_cosine else self.rows.bias)
