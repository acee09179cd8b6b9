"""ALS that tells an item that was passed over from one that was never met."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from alsrec._als.exposure import HalfStep
from alsrec._als.side import ITEMS, USERS, Rows, Side
from alsrec._data.entries import Entries
from alsrec._data.parameters import check_number, check_option
from alsrec._kernels.threads import serial_blas
from alsrec._models.base import FactorModel
from alsrec._models.plain import refuse_features, refuse_weights, side_of

_SUREST = 1e-6  # No exposure comes closer to 0 or 1.
_FOLD_IN_STEPS = 50
_FOLD_IN_TOLERANCE = 1e-3


class ExposureALS(FactorModel):
    """Learn relevance and exposure together, with no propensities (ExpoMF, Liang et al. 2016).

    Each user meets item i with the chance ``exposure_[i]``. One who does responds with 1 or 0,
    drawn from a normal distribution about the relevance ``x.y``. EM infers which empty cells were
    met, and only those count against an item. Every step visits every cell, so time grows with
    users x items x `n_components`, although memory does not. Only whether a count is positive
    matters, not its size. The model takes neither entry weights nor side features.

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
    reg_, precision_, prior_exposure_, prior_strength_, rank_by_ : float or str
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

    _takes_ratings = False

    def __init__(
        self,
        n_components: int = 64,
        *,
        reg: float | str = "auto",
        precision: float = 1.0,
        prior_exposure: float = 0.1,
        prior_strength: float | str = "auto",
        rank_by: str = "relevance",
        max_iter: int = 20,
        tol: float = 1e-3,
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.reg = reg
        self.precision = precision
        self.prior_exposure = prior_exposure
        self.prior_strength = prior_strength
        self.rank_by = rank_by
        self.max_iter = max_iter
        self.tol = tol
        self.n_threads = n_threads
        self.random_state = random_state

    @property
    def exposure_(self) -> np.ndarray:
        """Array of shape (n_items,)."""
        check_is_fitted(self)
        return np.array(self._sides[ITEMS].rows.level)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("reg", self.reg, 1e-6, 1e12, auto=True)
        check_number("precision", self.precision, 1e-6, 1e6)
        check_number("prior_exposure", self.prior_exposure, _SUREST, 1 - _SUREST)
        check_number("prior_strength", self.prior_strength, 0, 1e15, auto=True)
        check_option("rank_by", self.rank_by, "relevance", "click")
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("tol", self.tol, 0)

    def _learn(self, entries: Entries, features: Any, start: Any) -> tuple[Side, Side]:
        refuse_features(self, features)
        refuse_weights(self, entries)
        self._resolve(entries)
        by_item, dtype = entries.transpose(self._n_threads), entries.values.dtype
        users = np.zeros((entries.shape[0], self.n_components), dtype)
        items = self._generator().standard_normal((entries.n_columns, self.n_components), dtype)
        items *= 0.01 * np.sqrt(by_item.counts / by_item.counts.mean())[:, None]
        exposure = self._exposure(by_item, 0)
        losses: list[float] = []
        enough = self.tol * len(entries.indices)
        while len(losses) < self.max_iter:
            step = self._half_step(USERS, items, exposure)
            pull = step.expect(entries, users @ step.axes, None).pull
            users = step.maximise(entries, pull, None) @ step.axes.T
            step = self._half_step(ITEMS, users, None)
            sums = step.expect(by_item, items @ step.axes, exposure)
            losses.append(self._loss(entries, users, items, exposure) - sums.evidence.sum())
            items = step.maximise(by_item, sums.pull, exposure) @ step.axes.T
            exposure = self._exposure(by_item, sums.met)
            if enough and len(losses) > 1 and losses[-2] - losses[-1] < enough:
                break
        self.loss_curve_, self.n_iter_ = np.array(losses), len(losses)
        fixed = self._rows(by_item, items, exposure)
        return side_of(self._solve(USERS, entries, fixed)), side_of(fixed)

    def _resolve(self, entries: Entries) -> None:
        self.precision_, self.rank_by_ = float(self.precision), self.rank_by
        self.prior_exposure_, strength = float(self.prior_exposure), self.prior_strength
        self.prior_strength_ = float(entries.shape[USERS] if strength == "auto" else strength)
        # About the largest singular value of as many random clicks. The penalty shrinks each one.
        noise = np.sqrt(len(entries.indices) / np.array(entries.shape)).sum()
        self.reg_ = float(0.3 * self.precision_ * noise if self.reg == "auto" else self.reg)

    def _half_step(self, side: int, fixed: np.ndarray, exposure: np.ndarray | None) -> HalfStep:
        return HalfStep(side, fixed, exposure, self.precision_, self.reg_, self._n_threads)

    def _exposure(self, by_item: Entries, met: np.ndarray | float) -> np.ndarray:
        """The posterior mode, if each item was met by its users and by `met` others."""
        exposed = by_item.counts + met + self.prior_strength_ * self.prior_exposure_
        share = exposed / (by_item.n_columns + self.prior_strength_)
        return share.clip(_SUREST, 1 - _SUREST).astype(by_item.values.dtype)

    def _loss(
        self, entries: Entries, users: np.ndarray, items: np.ndarray, exposure: np.ndarray
    ) -> float:
        """The loss if no empty cell could have been met."""
        rows, columns, misfit = entries.row_numbers(), entries.indices, 0.0
        for start in range(0, len(rows), 4096):
            part = slice(start, start + 4096)
            scores = np.vecdot(users[rows[part]], items[columns[part]])
            misfit += np.square(1 - scores).sum(dtype=float)
        squares = np.square(users).sum(dtype=float) + np.square(items).sum(dtype=float)
        imagined = self.prior_strength_ * self.prior_exposure_
        met = np.bincount(columns, minlength=len(items)) + imagined
        missed, chance = len(users) + self.prior_strength_ - met, exposure.astype(float)
        chances = met @ np.log(chance) + missed @ np.log1p(-chance)
        return (self.precision_ * misfit + self.reg_ * squares) / 2 - chances

    def _rows(self, entries: Entries, factors: np.ndarray, exposure: np.ndarray | None) -> Rows:
        if exposure is not None and self.rank_by_ == "click":
            factors = factors * exposure[:, None]
        weight = (entries.counts > 0).astype(factors.dtype)
        return Rows(factors, np.zeros_like(weight), weight, level=exposure)

    def _against(self, side: int, fixed: Rows) -> HalfStep:
        factors = fixed.factors
        if fixed.level is not None and self.rank_by_ == "click":
            factors = factors / fixed.level[:, None]
        return self._half_step(side, factors, fixed.level)

    def _fold_in(self, side: int, entries: Entries, means: np.ndarray | None = None) -> Rows:
        refuse_weights(self, entries)
        with serial_blas:
            return self._solve(side, entries, self._sides[1 - side].rows)

    def _solve(self, side: int, entries: Entries, fixed: Rows) -> Rows:
        """Run EM from zero on each row, until that row settles."""
        step = self._against(side, fixed)
        factors = np.zeros((entries.shape[0], len(step.axes)), step.axes.dtype)
        exposure = self._exposure(entries, 0) if side == ITEMS else None
        moving, part = np.arange(len(factors)), entries
        for _ in range(_FOLD_IN_STEPS):
            before, level = factors[moving], None if exposure is None else exposure[moving]
            sums = step.expect(part, before, level)
            factors[moving] = after = step.maximise(part, sums.pull, level)
            change = np.linalg.norm(after - before, axis=1)
            unsettled = change > _FOLD_IN_TOLERANCE * np.linalg.norm(after, axis=1)
            if exposure is not None:
                exposure[moving] = self._exposure(part, sums.met)
                unsettled |= np.abs(exposure[moving] / level - 1) > _FOLD_IN_TOLERANCE
            if not unsettled.any():
                break
            moving, part = moving[unsettled], part.take(unsettled)
        return self._rows(entries, factors @ step.axes.T, exposure)

    def _contributions(self, entries: Entries, item: int) -> np.ndarray:
        """The M-step gives ``A x = the sum of the seen items' factors``, so x is a sum too."""
        user = self._fold_in(USERS, entries).factors[0]
        items = self._sides[ITEMS].rows
        with serial_blas:
            return self._against(USERS, items).contributions(entries, user, items.factors[item])
