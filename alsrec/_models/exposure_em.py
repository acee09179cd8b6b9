"""One EM step for matrix factorisation with latent exposure (Liang et al. 2016).

A user meets item i with chance mu_i, and only then gives a response, 1 or 0, drawn from a normal
distribution about the score s. So an empty cell was met with the chance p for which

    odds(p) = odds(mu_i) * density(0 | s).

That is at most q_i, its value at s = 0. The M-step's term p s^2 is at most q_i (s - t)^2 plus a
constant, with t = (1 - p / q_i) * (the present s), and equal at the present s. Minimising that
bound has the same fixed points as the M-step, and is the row problem of weighted implicit ALS. It
costs O(k) for each cell, where the M-step costs O(k^2).

An interaction's weight w multiplies its precision. Where w < q_i, the rest of the cell counts as an
empty one that was met.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from alsrec._als.basis import principal_axes
from alsrec._core import saved
from alsrec._data.entries import ITEMS, Entries
from alsrec._kernels import dense
from alsrec._kernels.rows import RowProblem, Solver, Terms, solve_rows
from alsrec._kernels.threads import serial_blas

_ROWS, _COLUMNS = 128, 1024  # A tile of cells, which stays in a core's cache.
LEAST_CHANCE = 1e-6  # No exposure comes closer to 0 or 1.
_FOLD_IN_STEPS, _FOLD_IN_TOLERANCE = 50, 1e-3


@dataclass(frozen=True)
class ExposureObjective:
    """The parameters of `ExposureALS` that EM needs."""

    reg: float = saved("reg")
    precision: float = saved("precision")
    prior_exposure: float = saved("prior_exposure")
    prior_strength: float = saved("prior_strength")
    #: Of the fit's entries.
    mean_weight: float = saved("mean_weight", default=1.0)

    def weights(self, entries: Entries) -> np.ndarray | None:
        """What multiplies the precision of each interaction."""
        return None if entries.weights is None else entries.weights / self.mean_weight

    def exposure(self, by_item: Entries, met: np.ndarray | float) -> np.ndarray:
        """The posterior mode, if each item was met by its users and by `met` others."""
        exposed = by_item.counts + met + self.prior_strength * self.prior_exposure
        share = exposed / (by_item.n_columns + self.prior_strength)
        return share.clip(LEAST_CHANCE, 1 - LEAST_CHANCE).astype(by_item.values.dtype)

    def loss(
        self, entries: Entries, users: np.ndarray, items: np.ndarray, exposure: np.ndarray
    ) -> float:
        """The loss if no empty cell could have been met."""
        rows, columns, misfit = entries.row_numbers(), entries.indices, 0.0
        weights = self.weights(entries)
        for start in range(0, len(rows), 4096):
            part = slice(start, start + 4096)
            scores = np.vecdot(users[rows[part]], items[columns[part]])
            misfit += (np.square(1 - scores) * (1 if weights is None else weights[part])).sum(
                dtype=float
            )
        squares = np.square(users).sum(dtype=float) + np.square(items).sum(dtype=float)
        met = np.bincount(columns, minlength=len(items)) + self.prior_strength * self.prior_exposure
        missed, chance = len(users) + self.prior_strength - met, exposure.astype(float)
        chances = met @ np.log(chance) + missed @ np.log1p(-chance)
        return (self.precision * misfit + self.reg * squares) / 2 - chances


@dataclass(frozen=True)
class Expectation:
    """Sums over each row's empty cells, in which y is the column's factors."""

    #: (n, k): of (q - p) s y.
    pull: np.ndarray
    #: (n,): of p, and of ln(1 + odds(p)). Only items have them.
    met: np.ndarray
    evidence: np.ndarray


class HalfStep:
    """Improves rows of `side` against `fixed` factors. Rows go in and out in the basis `axes`."""

    def __init__(
        self,
        objective: ExposureObjective,
        side: int,
        fixed: np.ndarray,
        fixed_exposure: np.ndarray | None,
        n_threads: int,
    ) -> None:
        self._objective, self._side, self._n_threads = objective, side, n_threads
        self._precision, self._reg = objective.precision, objective.reg
        self._k, self._fixed = fixed.shape[1], dense.aligned_copy(fixed)
        self._fixed_odds = self._odds(fixed_exposure)
        gram = dense.gram(self._fixed, _chance(self._fixed_odds), n_threads)
        self._squares, axes = principal_axes(gram[: self._k, : self._k])
        dense.multiply_in_place(self._fixed, axes, n_threads)
        self.axes = axes.astype(fixed.dtype)

    def _odds(self, exposure: np.ndarray | None) -> Any:
        """odds(q) of each item."""
        if exposure is None:
            return None
        return exposure / (1 - exposure) * (self._precision / (2 * np.pi)) ** 0.5

    def expect(
        self, entries: Entries, factors: np.ndarray, exposure: np.ndarray | None
    ) -> Expectation:
        """The E-step, a tile at a time. `exposure` is that of the rows, if they are items."""
        n_rows, odds = len(factors), self._odds(exposure)
        sums = Expectation(np.zeros_like(factors), np.zeros(n_rows), np.zeros(n_rows))

        @serial_blas  # Some builds of BLAS have a limit for each thread.
        def add(start: int) -> None:
            rows = slice(start, start + _ROWS)
            part = entries.rows(rows)
            order = np.argsort(part.indices // _COLUMNS, kind="stable")
            owners, columns = part.row_numbers()[order], part.indices[order]
            for first in range(0, entries.n_columns, _COLUMNS):
                tile = slice(first, first + _COLUMNS)
                inside = slice(*np.searchsorted(columns, [tile.start, tile.stop]))
                top = self._fixed_odds[tile] if odds is None else odds[rows, None]
                filled = owners[inside], columns[inside] - first
                self._add_tile(sums, rows, tile, factors, top, filled)

        starts = range(0, n_rows, _ROWS)
        if min(self._n_threads, len(starts)) <= 1:
            list(map(add, starts))
        else:
            with ThreadPoolExecutor(self._n_threads) as pool:
                list(pool.map(add, starts))
        return sums

    def _add_tile(
        self,
        sums: Expectation,
        rows: slice,
        columns: slice,
        factors: np.ndarray,
        top_odds: np.ndarray,
        filled: tuple[np.ndarray, np.ndarray],
    ) -> None:
        fixed = self._fixed[columns, : self._k]
        scores = factors[rows] @ fixed.T
        cells = np.square(scores)
        cells *= -self._precision / 2
        np.exp(cells, out=cells)
        cells *= top_odds
        cells[filled] = scores[filled] = 0
        spare = cells + 1
        cells /= spare
        if self._side == ITEMS:
            sums.met[rows] += cells.sum(axis=1)
            sums.evidence[rows] += np.log(spare, out=spare).sum(axis=1)
        np.subtract(_chance(top_odds), cells, out=cells)
        cells *= scores
        sums.pull[rows] += cells @ fixed

    def maximise(
        self, entries: Entries, pull: np.ndarray, exposure: np.ndarray | None
    ) -> np.ndarray:
        """The factors that minimise the bound."""
        (n_rows, k), dtype = pull.shape, pull.dtype
        reg, weight = self._reg / self._precision, _chance(self._odds(exposure))
        problem = RowProblem(
            fixed=self._fixed,
            spread=np.ones(1 + k, dtype),
            reg=np.full(n_rows, reg, dtype),
            precision=np.ones(1 + k, dtype),
            mean=np.zeros(1 + k, dtype),
            means=np.pad(pull / reg, ((0, 0), (1, 0))),
            weight=np.ones(n_rows, dtype) if weight is None else weight,
            fixed_weight=_chance(self._fixed_odds),
            eigenvalues=self._squares.astype(dtype),
        )
        terms = Terms(
            entries.indptr,
            entries.indices,
            entries.n_columns,
            self._objective.weights(entries),
            None,
        )
        factors = dense.aligned(n_rows, k, dtype)
        solve_rows(terms, problem, Solver(), factors, None, None, self._n_threads)
        return factors[:, :k]

    def settle(self, entries: Entries) -> tuple[np.ndarray, np.ndarray | None]:
        """Run EM from zero on each row until it settles. Return the factors and items' exposure."""
        factors = np.zeros((entries.shape[0], self._k), self.axes.dtype)
        exposure = self._objective.exposure(entries, 0) if self._side == ITEMS else None
        moving = np.arange(len(factors))
        for _ in range(_FOLD_IN_STEPS):
            before, chance = factors[moving], None if exposure is None else exposure[moving]
            sums = self.expect(entries, before, chance)
            factors[moving] = after = self.maximise(entries, sums.pull, chance)
            change = np.linalg.norm(after - before, axis=1)
            unsettled = change > _FOLD_IN_TOLERANCE * np.linalg.norm(after, axis=1)
            if exposure is not None:
                exposure[moving] = self._objective.exposure(entries, sums.met)
                unsettled |= np.abs(exposure[moving] / chance - 1) > _FOLD_IN_TOLERANCE
            if not unsettled.any():
                break
            moving, entries = moving[unsettled], entries.take(np.flatnonzero(unsettled))
        return factors @ self.axes.T, exposure

    def contributions(self, entries: Entries, item: np.ndarray) -> np.ndarray:
        """Split one user's score for an item, whose factors come in the original basis."""
        fixed = self._fixed[:, : self._k].astype(float)
        scores = fixed @ (self.settle(entries)[0][0] @ self.axes)
        met = _chance(self._fixed_odds * np.exp(-self._precision / 2 * scores**2))
        weights: Any = 1 if entries.weights is None else self._objective.weights(entries)
        met[entries.indices] = np.maximum(weights, _chance(self._fixed_odds[entries.indices]))
        system = (fixed.T * met) @ fixed + self._reg / self._precision * np.eye(self._k)
        return weights * (fixed[entries.indices] @ np.linalg.solve(system, item @ self.axes))


def _chance(odds: Any) -> Any:
    return None if odds is None else odds / (1 + odds)
