"""ALS for clicks, plays and purchases."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from alsrec._als.als_predictor import ALSPredictor
from alsrec._als.alternation import Penalty
from alsrec._als.docstrings import with_shared_docs
from alsrec._als.estimator import BaseALS
from alsrec._als.fixed_penalty import FixedPenalty
from alsrec._als.objective import Objective
from alsrec._als.side import Sides
from alsrec._als.weighing import Confidence
from alsrec._core import Dataset, Settings, saved
from alsrec._core.trials import with_shrinkage
from alsrec._data.feedback import Counts
from alsrec._data.parameters import check_number, check_option
from alsrec._models.implicit_defaults import MatrixSummary, default_alpha, default_reg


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
    n_components : int, default=128
        The number of factors, k. More are usually better, and slower.
    reg : float or "auto", default="auto"
        The penalty, lambda. "auto" is a share of the noise that the matrix's shape, density and
        confidence imply.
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
    damping : float, default=0.0
        Weigh an interaction by ``(item count * sqrt(user count)) ** -damping``, at a mean of 1.
    allow_negative : bool, default=False
        Whether a negative value is a dislike, with ``p = 0`` and its confidence from ``|r|``.
    user_shrinkage : float or "auto", default="auto"
        The evidence, in items that others have too, at which a user's factors are half their own
        and half the typical user's. So lists move from popular to personal as a history grows.
        "auto" is chosen by a quick trial fit while `reg` is "auto", and is otherwise 0.
    {common}

    Attributes
    ----------
    {attributes}
    reg_, reg_scaling_, alpha_, epsilon_, user_shrinkage_ : float or str
        The values used, with each "auto" resolved. To reuse `reg_`, pass `reg_scaling_` with it.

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

    n_components: int = 128
    _: KW_ONLY
    reg_scaling: str = "auto"
    alpha: float | str = "auto"
    confidence: str = "log"
    epsilon: float | str = "auto"
    unobserved_weight: float = 1.0
    popularity_exponent: float = 0.0
    damping: float | str = 0.0
    allow_negative: bool = False
    user_shrinkage: float | str = "auto"
    max_iter: int = 30
    tol: float = 2e-3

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
        check_option("allow_negative", self.allow_negative, False, True)
        check_number("user_shrinkage", self.user_shrinkage, 0, auto=True)

    def resolve(self, data: Dataset) -> Settings:
        epsilon, reg_scaling, alpha, reg = self.epsilon, self.reg_scaling, self.alpha, self.reg
        if epsilon == "auto":
            epsilon = data.median() / (np.e - 1) if self.confidence == "log" else 1.0
        if reg_scaling == "auto":
            reg_scaling = "weight" if reg == "auto" else "none"
        settings = super().resolve(data).replace(epsilon=float(epsilon), reg_scaling=reg_scaling)
        objective = Objective(0, damping=float(self.damping))
        users, items = (objective.dampings(side, data.counts(side)) for side in (0, 1))
        scale = data.counts(1).sum() / (users * data.sum_by_user(items)).sum()
        settings = settings.replace(damping_scale=float(scale))
        if "auto" in (alpha, reg):
            summary = MatrixSummary.of(data, self._weighing(settings.replace(alpha=1)))
            objective = self._objective(settings.replace(reg=0))
            if alpha == "auto":
                alpha = default_alpha(summary, objective)
            if reg == "auto":
                reg = default_reg(summary, objective, float(alpha))
        settings = self._with_trials(data, settings.replace(alpha=float(alpha), reg=float(reg)))
        if self.reg != "auto" and self.user_shrinkage == "auto":
            return settings.replace(user_shrinkage=0)
        return with_shrinkage(self, data, settings)

    def learn(self, data: Dataset, settings: Settings, start: Any = None) -> ALSPredictor:
        return super().learn(data, settings, start).with_shrinkage(data, settings.user_shrinkage)

    def _weighing(self, settings: Settings) -> Confidence:
        return Confidence(settings.confidence, settings.alpha, settings.epsilon)

    def _objective(self, settings: Settings) -> Objective:
        return Objective(
            settings.reg,
            settings.reg_scaling,
            unobserved_weight=float(settings.unobserved_weight),
            popularity_exponent=float(settings.popularity_exponent),
            damping=float(settings.damping),
            damping_scale=settings.damping_scale,
        )

    def _penalty(self, sides: Sides, objective: Objective, settings: Settings) -> Penalty:
        return FixedPenalty(sides, objective, 0.3 * settings.n_components**-0.5)

    def _attributes(self, settings: Settings, predictor: ALSPredictor) -> dict[str, Any]:
        return settings.as_attributes("reg", "reg_scaling", "alpha", "epsilon")
