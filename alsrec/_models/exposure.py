"""ALS that tells an item that was passed over from one that was never met."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from alsrec._core import Dataset, FactorModel, FactorPredictor, Query, Rows, Settings, saved
from alsrec._core.trials import with_shrinkage
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.feedback import Counts
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.threads import serial_blas
from alsrec._models.exposure_em import LEAST_CHANCE, ExposureObjective, HalfStep


@dataclass
class ExposureRows(Rows):
    #: Only items have one.
    exposure: np.ndarray | None = saved("exposure", "n", default=None)

    @classmethod
    def of(cls, factors: np.ndarray, exposure: np.ndarray | None, by_click: bool) -> "ExposureRows":
        if exposure is not None and by_click:
            factors = factors * exposure[:, None]
        return cls(factors, np.zeros(len(factors), factors.dtype), exposure)


@dataclass(eq=False, kw_only=True)
class ExposurePredictor(FactorPredictor):
    rows: tuple[ExposureRows, ExposureRows] = saved("rows")
    objective: ExposureObjective = saved("objective")
    #: Whether the items' factors have been multiplied by their exposure.
    by_click: bool = saved("by_click")

    @serial_blas
    def fold_in(self, side: int, query: Query, n_threads: int) -> ExposureRows:
        step = self._half_step(side, n_threads)
        return ExposureRows.of(*step.settle(query.history), self.by_click)

    @serial_blas
    def split_score(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        """The M-step gives ``A x = the sum of the seen items' factors``, so x is a sum too."""
        step = self._half_step(USERS, n_threads)
        return step.contributions(history, self.rows[ITEMS].factors[item])

    def _half_step(self, side: int, n_threads: int) -> HalfStep:
        factors, exposure = self.rows[1 - side].factors, self.rows[1 - side].exposure
        if exposure is not None and self.by_click:
            factors = factors / exposure[:, None]
        return HalfStep(self.objective, side, factors, exposure, n_threads)


@dataclass(eq=False, repr=False)
class ExposureALS(FactorModel):
    """Learn relevance and exposure together, with no propensities (ExpoMF, Liang et al. 2016).

    Each user meets item i with the chance ``exposure_[i]``. One who does responds with 1 or 0,
    drawn from a normal distribution about the relevance ``x.y``. EM infers which empty cells were
    met, and only those count against an item. Every step visits every cell, so time grows with
    users x items x `n_components`, although memory does not. Only whether a count is positive
    matters, not its size. An entry's weight, over the mean one, multiplies its precision. The model
    takes no side features.

    Parameters
    ----------
    n_components : int, default=64
        The number of factors, k.
    reg : float or "auto", default="auto"
        The precision of the factors' normal prior. "auto" is ``0.3 * precision`` times the sum of
        the square roots of the mean user's and the mean item's number of interactions.
    precision : float, default=1.0
        One over the variance of a response. The higher it is, the more surely an empty cell with a
        high relevance was never met.
    prior_exposure : float in (0, 1), default=0.1
        The mode of the beta prior on each item's exposure.
    prior_strength : float or "auto", default="auto"
        How many users' evidence that prior is worth. "auto" is as many as there are. A weaker prior
        puts more of an item's popularity down to exposure.
    rank_by : {"relevance", "click"}, default="relevance"
        Score by relevance, for what users would like if shown it, or by relevance times exposure,
        for what they will find by themselves.
    max_iter : int, default=20
        The most sweeps. A sweep updates all users, and then all items and their exposure.
    tol : float, default=1e-3
        Stop when a sweep lowers the loss by less than this for each interaction.
    user_shrinkage : float or "auto", default="auto"
        As in `ImplicitALS`.
    n_threads : int, default=None
        None uses every core that OpenMP allows. The result does not depend on it.
    random_state : int or RandomState, default=None
        The seed of the random start.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_users or n_items, n_components)
        Read-only. A score is their dot product, so with ``rank_by="click"`` each item's factors
        have been multiplied by its exposure. All biases are zero.
    exposure_ : ndarray of shape (n_items,)
        The chance that a user meets each item.
    loss_curve_ : ndarray of shape (n_iter,)
        Minus the log posterior, up to a constant, after each sweep's update of the users.
    n_iter_, n_features_in_ : int
        The numbers of sweeps and of items.
    reg_, precision_, prior_exposure_, prior_strength_, rank_by_, user_shrinkage_ : float or str
        The values used.

    Examples
    --------
    >>> from alsrec import ExposureALS
    >>> from alsrec.datasets import make_interactions
    >>> plays = make_interactions(500, 300, random_state=0)
    >>> model = ExposureALS(10, random_state=0).fit(plays)
    >>> model.exposure_.shape
    (300,)
    """

    predictor_class = ExposurePredictor

    n_components: int = 64
    _: KW_ONLY
    reg: float | str = "auto"
    precision: float = 1.0
    prior_exposure: float = 0.1
    prior_strength: float | str = "auto"
    rank_by: str = "relevance"
    max_iter: int = 20
    tol: float = 1e-3
    user_shrinkage: float | str = "auto"
    random_state: Any = None

    @property
    def exposure_(self) -> np.ndarray:
        """Array of shape (n_items,)."""
        return self.predictor_.rows[ITEMS].exposure.copy()

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("reg", self.reg, 1e-6, 1e12, auto=True)
        check_number("precision", self.precision, 1e-6, 1e6)
        check_number("prior_exposure", self.prior_exposure, LEAST_CHANCE, 1 - LEAST_CHANCE)
        check_number("prior_strength", self.prior_strength, 0, 1e15, auto=True)
        check_option("rank_by", self.rank_by, "relevance", "click")
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("tol", self.tol, 0)
        check_number("user_shrinkage", self.user_shrinkage, 0, auto=True)

    @property
    def feedback(self) -> Counts:
        return Counts(heeds_size=False)

    def resolve(self, data: Dataset) -> Settings:
        # About the largest singular value of as many random clicks. The penalty shrinks each one.
        noise = np.sqrt(len(data.entries.values) / np.array(data.shape)).sum()
        strength = data.shape[USERS] if self.prior_strength == "auto" else self.prior_strength
        reg = 0.3 * self.precision * noise if self.reg == "auto" else self.reg
        settings = super().resolve(data).replace(reg=reg, prior_strength=strength)
        if self.reg != "auto" and self.user_shrinkage == "auto":
            return settings.replace(user_shrinkage=0)
        return with_shrinkage(self, data, settings)

    def quick(self, settings: Settings) -> Settings:
        k, n_sweeps = min(self.n_components, 32), min(self.max_iter, 4)
        return settings.replace(n_components=k, max_iter=n_sweeps)

    @serial_blas  # The tiles have the threads.
    def learn(self, data: Dataset, settings: Settings, start: None = None) -> ExposurePredictor:
        names = "reg", "precision", "prior_exposure", "prior_strength"
        numbers = {name: float(getattr(settings, name)) for name in names}
        objective = ExposureObjective(**numbers, mean_weight=data.mean_weight())
        entries, k, n_threads = data.entries, settings.n_components, settings.n_threads
        by_item, users = entries.transpose(n_threads), np.zeros((data.shape[USERS], k), data.dtype)
        random = np.random.default_rng(settings.seed)
        items = random.standard_normal((data.shape[ITEMS], k), data.dtype)
        items *= 0.01 * np.sqrt(by_item.counts / by_item.counts.mean())[:, None]
        exposure, enough = objective.exposure(by_item, 0), settings.tol * len(entries.values)
        losses: list[float] = []
        while len(losses) < settings.max_iter:
            step = HalfStep(objective, USERS, items, exposure, n_threads)
            pull = step.expect(entries, users @ step.axes, None).pull
            users = step.maximise(entries, pull, None) @ step.axes.T
            step = HalfStep(objective, ITEMS, users, None, n_threads)
            sums = step.expect(by_item, items @ step.axes, exposure)
            losses.append(objective.loss(entries, users, items, exposure) - sums.evidence.sum())
            items = step.maximise(by_item, sums.pull, exposure) @ step.axes.T
            exposure = objective.exposure(by_item, sums.met)
            if enough and len(losses) > 1 and losses[-2] - losses[-1] < enough:
                break
        users, _ = HalfStep(objective, USERS, items, exposure, n_threads).settle(entries)
        by_click = settings.rank_by == "click"
        curve = {"loss_curve_": np.array(losses), "n_iter_": len(losses)}
        return ExposurePredictor(
            rows=(ExposureRows.of(users, None, False), ExposureRows.of(items, exposure, by_click)),
            objective=objective,
            by_click=by_click,
            attributes=settings.as_attributes(*names, "rank_by") | curve,
        ).with_shrinkage(data, settings.user_shrinkage)
