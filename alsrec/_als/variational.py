"""Variational ALS (Lim and Teh 2007), which learns its penalties from the ratings.

Each row keeps a variance for its bias and each factor. Each side has a normal prior whose mean is
linear in a row's activity. doc/objectives.rst states the objective that every step here lowers.
"""

from dataclasses import replace

import numpy as np

from alsrec._als.alternation import STARTING_SWEEPS, Alternation
from alsrec._als.basis import principal_axes
from alsrec._als.interactions import RowSet
from alsrec._als.objective import Objective
from alsrec._als.side import ITEMS, USERS, Side
from alsrec._kernels import dense
from alsrec._kernels.rows import Solver

# Left alone, learned prior variances switch off useful factors. So they are drawn, with the weight
# of this share of the rows, towards a profile that fades with the factor's rank and not with k.
_PULL = 0.2
_FIRST_VARIANCE, _HALVED_AT = 0.2, 32
# The next three are shares of the ratings' variance.
_BIAS_VARIANCE = 0.2
_FIRST_NOISE, _LEAST_NOISE = 0.1, 1e-6


class VariationalAlternation(Alternation):
    """The alternation for `reg="auto"`, on ratings with the standard deviation `scale`."""

    _relaxation = 1.0

    def __init__(
        self,
        data: tuple[RowSet, RowSet],
        objective: Objective,
        k: int,
        dtype: np.dtype,
        iterative: bool,
        n_threads: int,
        scale: float,
    ) -> None:
        objective = replace(objective, noise=_FIRST_NOISE * scale**2)
        super().__init__(data, objective, k, dtype, iterative, n_threads)
        self._scale = scale
        self._learned = slice(0 if objective.fit_bias else 1, None)
        self._profile = _FIRST_VARIANCE / (1 + np.arange(k) / _HALVED_AT)
        self._variances = [self._hoped_for(scale) for _ in data]
        self._n_seen = [np.count_nonzero(part.counts) for part in data]
        self._n_entries = int(data[USERS].counts.sum())
        self._totals = [part.totals(n_threads) for part in data]
        self._scatter, self._log_variances = [np.zeros(1 + k)] * 2, [np.zeros(1 + k)] * 2
        self._residual = 0.0
        self._activity_sums: list[tuple[int, float, float]] = []
        for side, part in enumerate(data):
            fewest = float(part.counts[part.counts > 0].min())
            self.priors[side] = replace(self.priors[side], slope=np.zeros(1 + k), fewest=fewest)
            self.activity[side] = activity = self.priors[side].activity(part.counts).astype(dtype)
            seen = activity[part.counts > 0].astype(float)
            self._activity_sums.append((len(seen), seen.sum(), seen @ seen))
            self.rows[side].variances = np.zeros((len(part.counts), 1 + k), dtype)

    def start_at_random(self, random: np.random.Generator, size: float) -> None:
        super().start_at_random(random, 1)
        self.rows[ITEMS].factors[:, : self.k] *= np.sqrt(self._variances[ITEMS][1:])

    def resume(self, sides: tuple[Side, Side]) -> None:
        super().resume(sides)
        noise = sides[USERS].prior.noise
        self._settled = noise > 0  # Otherwise the last fit had a fixed penalty.
        if self._settled:
            self.objective = replace(self.objective, noise=noise)
            for side, (rows, old) in enumerate(zip(self.rows, sides, strict=True)):
                assert rows.variances is not None
                rows.variances[:] = old.rows.variances
                self._variances[side] = noise / old.prior.precision
                self.priors[side] = replace(
                    self.priors[side], mean=old.prior.mean, slope=old.prior.slope
                )

    def improvement(self, before: float, after: float) -> float:
        return before - after  # The loss is in nats per rating, and may be near zero.

    def _settle(self) -> None:
        """Find the principal axes, the only basis in which a diagonal posterior fits well."""
        for _ in range(STARTING_SWEEPS):
            for side in (USERS, ITEMS):
                self._half_step(side, self._solver(1))
                self._fit_mean(side)
            _, axes = principal_axes(self._gram(USERS) + self._gram(ITEMS))
            self._transform(ITEMS, axes, axes)

    def _half_step(self, side: int, solver: Solver) -> np.ndarray:
        self._share_priors()
        squares = super()._half_step(side, solver)
        self._measure(side)
        # The expected squared residual: the kernel's misfit lacks only these variances.
        precision, variances = self.priors[side].precision, self.rows[1 - side].variances
        assert variances is not None
        own = self._n_seen[side] * self.objective.noise - self._sums[3] * precision
        biases = self._totals[1 - side] @ variances[:, 0]
        self._residual = self._misfit + own[self._learned].sum() + biases
        return squares

    def _measure(self, side: int) -> None:
        """Take the sums over a side's rows from which its prior and its loss follow."""
        rows, activity = self.rows[side], self.activity[side]
        assert rows.variances is not None
        assert activity is not None
        arrays = rows.factors, rows.bias, rows.variances, rows.means, activity, rows.weight
        self._sums = dense.moments(*arrays, self.n_threads)
        self._log_variances[side] = self._sums[4]
        self._scatter[side] = self._scatter_about_prior(side)

    def _fit_prior(self, side: int) -> None:
        self._fit_mean(side)
        if self._fit_features(side) is not None:
            self._measure(side)
        self._fit_variances(side)
        if side == ITEMS:
            self._fit_noise()

    def _share_priors(self) -> None:
        noise = self.objective.noise
        self.priors = [
            replace(prior, precision=noise / variances, noise=noise)
            for prior, variances in zip(self.priors, self._variances, strict=True)
        ]

    def _change_basis(self, fixed: int) -> tuple[np.ndarray, float]:
        return np.zeros(self.k), 0.0

    def _penalty_is_plain(self) -> bool:
        return False

    def _scatter_about_prior(self, side: int) -> np.ndarray:
        """The sum of expected squared distances from the prior mean, and the mean's own cost."""
        (n, a, aa), (z, az, zz, v, _) = self._activity_sums[side], self._sums
        mean, slope = self.priors[side].mean, self.priors[side].slope
        assert slope is not None
        squares = zz - 2 * (mean * z + slope * az) + n * mean**2 + 2 * a * mean * slope
        return np.maximum(squares + (aa + 1) * slope**2, 0) + v + self._feature_cost(side)

    def _fit_mean(self, side: int) -> None:
        (n, a, aa), (z, az, *_) = self._activity_sums[side], self._sums
        slope = (az - a * z / n) / (aa - a * a / n + 1)
        self.priors[side] = replace(self.priors[side], mean=(z - a * slope) / n, slope=slope)
        self._scatter[side] = self._scatter_about_prior(side)

    def _hoped_for(self, deviation: float) -> np.ndarray:
        """The prior variances that the hyperprior favours, at this deviation of the noise."""
        return np.concatenate([[_BIAS_VARIANCE * self._scale**2], self._profile * deviation])

    def _pull(self, side: int) -> np.ndarray:
        """The hyperprior's weight, in rows."""
        return np.concatenate([[1], np.full(self.k, _PULL * self._n_seen[side])])

    def _fit_variances(self, side: int) -> None:
        hoped, pull = self._hoped_for(self.objective.noise**0.5), self._pull(side)
        self._variances[side] = (self._scatter[side] + pull * hoped) / (self._n_seen[side] + pull)

    def _fit_noise(self) -> None:
        """Minimise the loss over the noise's deviation, which is the positive root of a cubic."""
        cubic = sum(
            _PULL * n * (self._profile / variances[1:]).sum() / 2
            for n, variances in zip(self._n_seen, self._variances, strict=True)
        )
        square = self._n_entries - _PULL * self.k * sum(self._n_seen) / 2
        residual = max(self._residual, 0) / self._scale**2
        root = np.roots([cubic * self._scale, square, 0, -residual]).real.max()
        self.objective = replace(self.objective, noise=max(root**2, _LEAST_NOISE) * self._scale**2)

    def _loss(self) -> float:
        noise = self.objective.noise
        loss = self._residual / noise + self._n_entries * np.log(noise / self._scale**2)
        for side, variances in enumerate(self._variances):
            ratio = self._hoped_for(noise**0.5) / variances
            terms = (
                self._scatter[side] / variances
                + self._n_seen[side] * (np.log(variances) - 1)
                - self._log_variances[side]
                + self._pull(side) * (ratio - np.log(ratio) - 1)
            )
            loss += terms[self._learned].sum()
        return float(loss / (2 * self._n_entries))
