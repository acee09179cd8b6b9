"""Who rated what: a small implicit model of which cells hold a rating, whatever its value.

People choose what to rate, so a row's factors in this model say something of its ratings too
(Koren 2008). They give each row of a rating model a prior mean.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from alsrec._als.als_predictor import ALSPredictor
from alsrec._als.alternation import Penalty
from alsrec._als.estimator import BaseALS
from alsrec._als.fixed_penalty import FixedPenalty
from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._core import Dataset, Query, Settings, saved
from alsrec._data.entries import ITEMS, SIDES, Entries
from alsrec._kernels.rows import Terms

_ALPHA, _SWEEPS = 5.0, 1
_REG = 0.15  # As a share of the largest singular value of as many entries scattered at random.
_SOFTENING = 0.5  # As a share of a side's mean squared length.


@dataclass(frozen=True)
class Choices:
    """A rating of weight w counts as w choices, so one of weight 0 is just an empty cell."""

    unit: float = saved("unit")
    alpha: float = saved("alpha")

    def __call__(self, entries: Entries) -> Terms:
        cells = entries.indptr, entries.indices, entries.n_columns
        if entries.weights is None:
            return Terms(*cells, None, None, 1, self.alpha)
        weights = entries.weights / self.unit
        targets = (1 + self.alpha) * weights / (1 + self.alpha * weights)
        return Terms(*cells, weights, targets, 1, self.alpha)


@dataclass(eq=False, kw_only=True)
class Pattern(ALSPredictor):
    weighing: Choices = saved("weighing")
    #: For each side, what is added to a row's squared length before it is scaled by that.
    softening: tuple[float, float] = saved("softening", default=(1.0, 1.0))
    #: For each side, from a row's `features` to the prior mean of its bias and rating factors.
    coefficients: tuple[np.ndarray, np.ndarray] = saved("coefficients", "k 1+k", default=None)

    @classmethod
    def of(cls, data: Dataset, settings: Settings, start: Self | None) -> Self:
        """Fit to the cells of `data`, given the settings of its rating model.

        Side features only place the items that nobody has rated, so that those too have appeal.
        """
        data = copy.copy(data)
        data.features = None, data.features[ITEMS]
        degrees = [counts[counts > 0].mean() for counts in map(data.counts, SIDES)]
        model = PatternALS(
            n_components=settings.n_components,
            reg=float(_REG * (1 + _ALPHA) * np.sqrt(degrees).sum()),
            max_iter=_SWEEPS,
            tol=0,
            init=settings.init,
            n_threads=settings.n_threads,
            random_state=settings.seed,
        )
        settings = model.resolve(data).replace(unit=settings.weight_scale, features_guide=False)
        self: Any = model.learn(data, settings, start)
        users, items = (
            float(_SOFTENING * gram.trace() / rows.have_entries().sum()) or 1.0
            for gram, rows in zip(self.grams, self.rows, strict=True)
        )
        return replace(self, softening=(users, items), attributes={})

    def features(self, side: int, factors: np.ndarray) -> np.ndarray:
        """Factors at about unit length, and shorter where they rest on little.

        Their own length mostly tells the number of ratings, and a new item is not a bad one.
        """
        return factors / np.sqrt(np.vecdot(factors, factors) + self.softening[side])[:, None]

    def prior_means(self, side: int, history: Entries, n_threads: int) -> np.ndarray:
        """The bias and rating factors that these rows' choices alone predict."""
        factors = self.fold_in(side, Query(history), n_threads).factors
        return self.features(side, factors) @ self.coefficients[side]

    def without_users(self) -> Self:
        """A twin that is lighter to send to Spark's tasks, and can still fold in users."""
        users, items = self.for_scoring().rows
        return replace(self, rows=(users.take(slice(0)), items))


@dataclass(eq=False, repr=False, kw_only=True)
class PatternALS(BaseALS):
    """The fit behind `Pattern.of`. Its settings also need the `unit` of the weights."""

    predictor_class = Pattern

    n_components: int

    def _weighing(self, settings: Settings) -> Choices:
        return Choices(settings.unit, _ALPHA)

    def _objective(self, settings: Settings) -> Objective:
        return Objective(settings.reg, unobserved_weight=1.0)

    def _penalty(self, sides: Sides, objective: Objective, settings: Settings) -> Penalty:
        return FixedPenalty(sides, objective, 0.3 * settings.n_components**-0.5)

    def _attributes(self, settings: Settings, predictor: ALSPredictor) -> dict[str, Any]:
        return {}
