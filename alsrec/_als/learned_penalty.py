"""Variational ALS (Lim and Teh 2007), which learns its penalties from the ratings.

Each row keeps a variance for its bias and each factor. Each side has a normal prior, about
what a row's side features and its pattern predict.
doc/objectives.rst states the objective that every step here lowers.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from alsrec._als.basis import principal_axes
from alsrec._als.objective import Objective
from alsrec._als.ridge import PatternRidge
from alsrec._als.side import Side, Sides
from alsrec._core import Rows
from alsrec._data.entries import ITEMS, SIDES, USERS
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver

if TYPE_CHECKING:
    from alsrec._als.pattern import Pattern

# Left alone, learned prior variances switch off useful factors. So they are drawn, with the weight
# of this share of the rows, towards a profile that fades with the factor's rank and not with k.
_HYPERPRIOR_SHARE = 0.2
_FIRST_VARIANCE, _HALVED_AT = 0.2, 32
# The next four are shares of the ratings' variance.
_BIAS_VARIANCE = 0.2
# The warm-up assumes little noise, so that every factor finds a use.
_WARM_UP_NOISE, _FIRST_NOISE, _LEAST_NOISE = 0.1, 0.5, 1e-6
# The penalty on a new item's factors: a share of the users' own squares, and so many ratings.
_LEAST_RIDGE, _RIDGE_RATINGS = 1e-4, 10


class _PriorFit:
    """One side's prior variances, and the sums over its rows from which they follow."""

    def __init__(self, side: Side, variances: np.ndarray) -> None:
        self.side, self.variances, self.n_rows = side, variances, np.count_nonzero(side.counts)
        side.rows.variances = np.zeros((len(side.counts), 1 + side.k), side.dtype)
        self.hyperprior_weight = np.append(1, np.full(side.k, _HYPERPRIOR_SHARE * self.n_rows))
        self.weight_totals = side.terms.totals(side.n_threads)

    def measure(self) -> None:
        side, rows = self.side, self.side.rows
        arrays = rows.factors, rows.bias, np.asarray(rows.variances), side.prior_means()
        sums = dense.moments(*arrays, rows.gram_weight, side.n_threads)
        squares, self.variance_sums, self.log_variance_sums = sums
        #: The rows' expected squared distance from their prior means, and those means' own cost.
        self.scatter = squares + self.variance_sums + side.feature_cost()


class LearnedPenalty:
    """The `Penalty` for ``reg="auto"``, on ratings with the standard deviation `scale`."""

    cg_steps = 2

    def __init__(self, sides: Sides, objective: Objective, scale: float) -> None:
        self.sides, self._scale, self._k = sides, scale, sides[USERS].k
        self.objective = replace(objective, noise=_WARM_UP_NOISE * scale**2)
        self._learned = slice(0 if objective.fit_bias else 1, None)
        self._profile = _FIRST_VARIANCE / (1 + np.arange(self._k) / _HALVED_AT)
        self._fits = [_PriorFit(side, self._favoured_variances(scale)) for side in sides]
        self._n_entries, self._residual = int(sides[USERS].counts.sum()), 0.0

    def follow(self, pattern: "Pattern", user_means: np.ndarray) -> None:
        """From the next sweep on, draw each row towards what its factors in `pattern` predict.

        `user_means` are the users' weighted mean ratings.
        """
        self._pattern, self._user_means = pattern, user_means
        for side, own in enumerate(self.sides):
            features = pattern.features(side, pattern.rows[side].factors)
            features[own.counts == 0] = 0  # A row that side features placed teaches nothing.
            own.pattern = PatternRidge(features)

    def fitted_pattern(self) -> "Pattern":
        """The pattern that is followed, with the coefficients as they stand."""
        users, items = (side.pattern.coefficients for side in self.sides if side.pattern)
        return replace(self._pattern, coefficients=(users, items))

    def place_new_items(self) -> None:
        """Shift the usual item towards what each user gives to the items of their own choice.

        The pattern credits items with some of what sets their raters apart. A new item has yet to
        get its share, so the users' factors must stand in for it.
        """
        (users, items), totals = self.sides, self._fits[USERS].weight_totals
        shares = totals / totals.sum()
        design = np.column_stack([np.ones(len(totals)), users.rows.factors[:, : self._k]])
        left = self._user_means - self.objective.global_bias - users.rows.bias
        left -= design @ (2 * items.half_mean_row())
        gram, used = dense.gram(design, shares, users.n_threads), self._learned
        strength = (_LEAST_RIDGE + _RIDGE_RATINGS / self._n_entries) * gram[1:, 1:].trace()
        gram[1:, 1:] += (strength + 1e-12 * self._scale) * np.eye(self._k)
        items.usual_shift[used] = np.linalg.solve(gram[used, used], (shares * left @ design)[used])

    def start_at_random(self, random: np.random.Generator) -> None:
        self.sides[ITEMS].start_at_random(random, 1)
        self.sides[ITEMS].rows.factors[:, : self._k] *= np.sqrt(self._fits[ITEMS].variances[1:])

    def resume(self, start: Any) -> bool:
        if not (noise := start.objective.noise):  # The last fit had a fixed penalty.
            return False
        self.objective = replace(self.objective, noise=noise)
        for fit, rows, prior in zip(self._fits, start.rows, start.priors, strict=True):
            fit.side.rows.variances = rows.variances.astype(fit.side.dtype)
            fit.variances = noise / prior.precision
        return True

    def warm_up(self, solver: Solver, n_sweeps: int) -> None:
        """Find the principal axes, the only basis in which a diagonal posterior fits well."""
        for _ in range(n_sweeps):
            for side in SIDES:
                self.solve(side, solver)
            if not self.objective.nonnegative:
                _, axes = principal_axes(self.sides[USERS].gram() + self.sides[ITEMS].gram())
                for part in self.sides:
                    part.rotate(axes)
        self.objective = replace(self.objective, noise=_FIRST_NOISE * self._scale**2)

    def align(self, items: Rows) -> None:
        """Nothing turns after the warm-up, so a warm start has kept its axes."""

    def solve(self, side: int, solver: Solver) -> np.ndarray:
        noise, own, fixed = self.objective.noise, self._fits[side], self._fits[1 - side]
        for fit in self._fits:
            fit.side.prior = replace(fit.side.prior, precision=noise / fit.variances)
        own.side.fit_pattern()  # Here, so that it follows a rotation or a warm start.
        misfit, _ = own.side.solve(fixed.side, self.objective, solver, squares := np.zeros(self._k))
        own.measure()
        # The expected squared residual: the kernel's misfit lacks only these variances.
        of_own = own.n_rows * noise - own.variance_sums * own.side.prior.precision
        of_biases = fixed.weight_totals @ np.asarray(fixed.side.rows.variances)[:, 0]
        self._residual = misfit + of_own[self._learned].sum() + of_biases
        return squares

    def fit_prior(self, side: int) -> None:
        fit = self._fits[side]
        if fit.side.fit_features() is not None:
            fit.measure()
        favoured = self._favoured_variances(self.objective.noise**0.5)
        weight = fit.hyperprior_weight
        fit.variances = (fit.scatter + weight * favoured) / (fit.n_rows + weight)
        if side == ITEMS:
            self._fit_noise()

    def loss(self) -> float:
        noise = self.objective.noise
        loss = self._residual / noise + self._n_entries * np.log(noise / self._scale**2)
        for fit in self._fits:
            ratio = self._favoured_variances(noise**0.5) / fit.variances
            terms = (
                fit.scatter / fit.variances
                + fit.n_rows * (np.log(fit.variances) - 1)
                - fit.log_variance_sums
                + fit.hyperprior_weight * (ratio - np.log(ratio) - 1)
            )
            loss += terms[self._learned].sum()
        return float(loss / (2 * self._n_entries))

    def improvement(self, before: float, after: float) -> float:
        return before - after  # The loss is in nats per rating, and may be near zero.

    def _favoured_variances(self, deviation: float) -> np.ndarray:
        """The prior variances that the hyperprior favours, at this deviation of the noise."""
        return np.concatenate([[_BIAS_VARIANCE * self._scale**2], self._profile * deviation])

    def _fit_noise(self) -> None:
        """Minimise the loss over the noise's deviation, which is the positive root of a cubic."""
        cubic = sum(
            _HYPERPRIOR_SHARE * fit.n_rows * (self._profile / fit.variances[1:]).sum() / 2
            for fit in self._fits
        )
        n_rows = sum(fit.n_rows for fit in self._fits)
        square = self._n_entries - _HYPERPRIOR_SHARE * self._k * n_rows / 2
        residual = max(self._residual, 0) / self._scale**2
        root = np.roots([cubic * self._scale, square, 0, -residual]).real.max()
        noise = float(max(root**2, _LEAST_NOISE) * self._scale**2)
        self.objective = replace(self.objective, noise=noise)
