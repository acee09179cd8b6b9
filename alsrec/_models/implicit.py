"""ALS for clicks, plays and purchases."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array

from alsrec._als.als_predictor import ALSPredictor
from alsrec._als.alternation import Penalty
from alsrec._als.docstrings import with_shared_docs
from alsrec._als.estimator import BaseALS
from alsrec._als.fixed_penalty import FixedPenalty
from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._als.weighing import Confidence
from alsrec._core import Dataset, Settings, saved
from alsrec._core.trials import Trial
from alsrec._data.entries import ITEMS
from alsrec._data.feedback import Counts
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.rows import RowSet
from alsrec._models.implicit_defaults import (
    DAMPING,
    MatrixSummary,
    default_alpha,
    default_components,
    default_reg,
)
from alsrec._models.implicit_signal import SHRINKAGES, SignalPath


@dataclass(eq=False, kw_only=True)
class ImplicitPredictor(ALSPredictor):
    weighing: Confidence = saved("weighing")


@with_shared_docs
@dataclass(eq=False, repr=False)
class ImplicitALS(BaseALS):
    """Rank items from implicit feedback by alternating least squares (Hu et al. 2008).

    It minimises ``c (p - x.y)^2`` over all cells, plus each row's lambda times its squared factors.
    An interaction of size r has ``p = 1`` and ``c = 1 + entry_weight * alpha * g(r)``. An empty
    cell has ``p = 0`` and ``c = unobserved_weight``.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of factors, k. More are usually better, and slower. "auto" is as many as a quick
        fit can afford, up to 512, unless the penalty would remove most of them.
    reg : float or "auto", default="auto"
        The penalty, lambda. "auto" starts from the noise that the matrix's shape, density and
        confidence imply. Small trial fits then move it to where the data's signal ends.
    reg_scaling : {"auto", "none", "count", "weight"}, default="auto"
        Multiply `reg` by nothing, by the row's number of entries (as Spark does), or by the sum of
        its weights over all cells. "auto" is "weight" while `reg` is "auto", and otherwise "none".
    alpha : float or "auto", default="auto"
        How much an interaction outweighs an empty cell. "auto" is larger for sparser matrices
        and shorter rows.
    confidence : {"log", "linear"}, default="log"
        Whether g(r) is ``log(1 + r / epsilon)`` or r.
    epsilon : float or "auto", default="auto"
        The unit of r in the log. "auto" is ``median(r) / (e - 1)``, which makes units irrelevant.
    unobserved_weight : float in (0, 1], default=1.0
        The weight of an empty cell.
    popularity_exponent : float, default=0.0
        Multiply that weight by (the item's count / the largest count) to this power (He et al.
        2016), so that passing over a popular item says more than passing over an obscure one.
    damping : float or "auto", default="auto"
        Multiply an interaction's weight by ``(item count * sqrt(user count)) ** -damping``, scaled
        to a mean of 1, so that popular items and busy users do not take all the factors. "auto" is
        0.3, or 0 if `reg` and `alpha` are both numbers.
    allow_negative : bool, default=False
        Whether a negative value is a dislike, with ``p = 0`` and its confidence from ``|r|``.
    user_shrinkage : float or "auto", default="auto"
        The evidence, in items that others have too, at which a user's factors are half their own
        and half the typical user's. So lists move from popular to personal as a history grows.
        "auto" is chosen by the trial fits while `reg` is "auto", and is otherwise 0.
    {common}

    Attributes
    ----------
    {attributes}
    n_components_, reg_, reg_scaling_, alpha_, epsilon_, damping_, user_shrinkage_, tol_
        The values used, with each "auto" resolved. They belong together: `get_resolved_params`
        hands them all over.

    Examples
    --------
    >>> from alsrec import ImplicitALS
    >>> from alsrec.datasets import make_interactions
    >>> plays = make_interactions(500, 300, random_state=0)
    >>> model = ImplicitALS(random_state=0).fit(plays)
    >>> items, scores = model.recommend(plays[:2], n=5)
    >>> items.shape
    (2, 5)
    """

    predictor_class = ImplicitPredictor

    n_components: int | str = "auto"
    _: KW_ONLY
    reg_scaling: str = "auto"
    alpha: float | str = "auto"
    confidence: str = "log"
    epsilon: float | str = "auto"
    unobserved_weight: float = 1.0
    popularity_exponent: float = 0.0
    damping: float | str = "auto"
    allow_negative: bool = False
    user_shrinkage: float | str = "auto"
    max_iter: int = 30
    tol: float | str = "auto"

    @property
    def feedback(self) -> Counts:
        return Counts(self.allow_negative)

    def check_parameters(self) -> None:
        super().check_parameters()
        check_option("reg_scaling", self.reg_scaling, "auto", "none", "count", "weight")
        check_number("alpha", self.alpha, 0, auto=True)
        check_option("confidence", self.confidence, "log", "linear")
        check_number("epsilon", self.epsilon, 0, above=True, auto=True)
        check_number("unobserved_weight", self.unobserved_weight, 0, 1, above=True)
        check_number("popularity_exponent", self.popularity_exponent, 0)
        check_number("damping", self.damping, 0, 2, auto=True)
        check_option("allow_negative", self.allow_negative, False, True)
        check_number("user_shrinkage", self.user_shrinkage, 0, auto=True)

    def most_components(self, shape: tuple[int, int], n_entries: int) -> int:
        if self.n_components != "auto":
            return int(self.n_components)
        if isinstance(self.init, str):
            return default_components(shape, n_entries)
        return check_array(self.init, input_name="init").shape[1]

    def resolve(self, data: Dataset) -> Settings:
        settings = self.by_rule(data)
        if self.reg == "auto" and (trial := Trial.of(data)) is not None:
            settings = self.by_signal(trial, settings)
        return self._with_trials(data, settings)

    def by_rule(self, data: Dataset) -> Settings:
        """The settings that follow from the matrix's shape and counts alone."""
        is_reg_auto, is_open = self.reg == "auto", "auto" in (self.alpha, self.reg)
        automatic = {
            "reg_scaling": "weight" if is_reg_auto else "none",
            "tol": 3e-2 if is_reg_auto and not self.nonnegative else 2e-3,
            "damping": DAMPING if is_open else 0.0,
            "user_shrinkage": SHRINKAGES[0] if is_reg_auto else 0.0,
        }
        if self.epsilon == "auto":
            automatic["epsilon"] = data.median() / (np.e - 1) if self.confidence == "log" else 1.0
        settings = self._fill(super().resolve(data), **automatic)
        if is_open:
            settings = settings.replace(
                summary=MatrixSummary.of(data, self._weighing(settings.replace(alpha=1)))
            )
            objective = self._objective(settings.replace(reg=0))
            settings = self._fill(settings, alpha=default_alpha(settings.summary, objective))
            settings = self._fill(settings, reg=self.reg_by_rule(settings))
        numbers = "reg", "alpha", "epsilon", "damping"
        return settings.replace(**{name: float(getattr(settings, name)) for name in numbers})

    def reg_by_rule(self, settings: Settings) -> float:
        objective = self._objective(settings.replace(reg=0))
        return default_reg(settings.summary, objective, float(settings.alpha))

    def by_signal(self, trial: Trial, settings: Settings) -> Settings:
        """Adjust the settings of the rule to what small fits find in the data."""
        path = SignalPath(self, trial, settings)
        if self.user_shrinkage == "auto":
            settings = settings.replace(user_shrinkage=path.shrinkage())
        if self.n_components == "auto" and isinstance(self.init, str):
            k = min(32 * math.ceil(path.most_components() / 32), settings.n_components)
            settings = settings.replace(n_components=k)
        return settings.replace(reg=path.reg())

    def _fill(self, settings: Settings, **values: Any) -> Settings:
        """Use the values of those parameters that are "auto"."""
        return settings.replace(**{n: v for n, v in values.items() if getattr(self, n) == "auto"})

    def learn(self, data: Dataset, settings: Settings, start: Any = None) -> ALSPredictor:
        if start is not None and not isinstance(self.n_components, Integral):
            settings = settings.replace(n_components=start.rows[ITEMS].factors.shape[1])
        return super().learn(data, settings, start).with_shrinkage(data, settings.user_shrinkage)

    def sketch(self, data: Dataset, settings: Settings, start: Any = None) -> ALSPredictor:
        return super().sketch(data, settings, start).with_shrinkage(data, settings.user_shrinkage)

    def _terms(self, data: Dataset, settings: Settings) -> tuple[RowSet, RowSet]:
        """Fits that differ in alpha share the data's arrays."""
        by_user, by_item = super()._terms(data, settings.replace(alpha=1.0))
        return by_user.times(settings.alpha), by_item.times(settings.alpha)

    def _weighing(self, settings: Settings) -> Confidence:
        return Confidence(settings.confidence, settings.alpha, settings.epsilon)

    def _objective(self, settings: Settings) -> Objective:
        return Objective(
            settings.reg,
            settings.reg_scaling,
            unobserved_weight=float(settings.unobserved_weight),
            popularity_exponent=float(settings.popularity_exponent),
            damping=float(settings.damping),
        )

    def _penalty(self, sides: Sides, objective: Objective, settings: Settings) -> Penalty:
        return FixedPenalty(sides, objective, 0.3 * settings.n_components**-0.5)

    def _attributes(self, settings: Settings, predictor: ALSPredictor) -> dict[str, Any]:
        names = "n_components", "reg", "reg_scaling", "alpha", "epsilon", "damping", "tol"
        return settings.as_attributes(*names)
