"""All users, or all items, of a fit in progress."""

from dataclasses import replace

import numpy as np

from alsrec._als.basis import rotate_after_bias
from alsrec._als.objective import Objective
from alsrec._als.prior import ALSRows, Prior
from alsrec._als.ridge import LEAST_TRUST, REFITS, FeatureRidge, PatternRidge
from alsrec._core import Rows
from alsrec._kernels import dense
from alsrec._kernels.rows import RowSet, Solver


class Side:
    #: Each row's lambda.
    penalties: np.ndarray

    def __init__(self, terms: RowSet, rows: ALSRows, k: int, n_threads: int) -> None:
        self.terms, self.rows, self.k, self.n_threads = terms, rows, k, n_threads
        self.counts, self.dtype = terms.counts, rows.factors.dtype
        self.prior = Prior.standard(k)
        self.ridge: FeatureRidge | None = None
        self.pattern: PatternRidge | None = None
        #: What `usual_row` adds to the bias and factors.
        self.usual_shift = np.zeros(1 + k, self.dtype)

    def start_at_random(self, random: np.random.Generator, size: float) -> None:
        """Draw factors of about `size`, and larger for busy rows, as they will end."""
        deviations = size * np.sqrt(self.counts / self.counts.mean())
        dense.fill_at_random(self.rows.factors, self.k, random, deviations, self.n_threads)

    def clear(self) -> None:
        self.rows.factors[:] = 0

    def start_at(self, start: Rows, with_bias: bool) -> None:
        """Copy in the factors and biases of the rows that have entries."""
        seen = self.counts > 0
        np.multiply(start.factors, seen[:, None], out=self.rows.factors[:, : self.k])
        self.rows.bias[:] = start.bias * (seen & with_bias)

    def solve(
        self, fixed: "Side", objective: Objective, solver: Solver, squares: np.ndarray
    ) -> np.ndarray:
        """Improve the rows, given the diagonal of `fixed.gram`. Return the (misfit, penalty)."""
        rows = replace(self.rows, feature_means=self.prior_means())
        n_fixed = fixed.rows.gram_weight.sum(dtype=float)
        problem = objective.row_problem(
            rows, self.prior, self.penalties, self.counts, fixed.rows, squares, n_fixed
        )
        unknowns = rows.factors, rows.bias, rows.variances
        return check_finite(self.terms.solve(problem, solver, unknowns, self.n_threads), self.dtype)

    def prior_means(self) -> np.ndarray | None:
        """What each row's side features and its pattern predict together."""
        of_pattern = None if self.pattern is None else self.pattern.means
        return summed_means(self.rows.feature_means, of_pattern)

    def gram(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The Gram matrix of the factors, by default under their `gram_weight`."""
        rows = self.rows
        # Weights cost a copy. Those of 0 and 1 change nothing while empty rows stay at zero.
        stay_zero = rows.feature_means is None
        if weights is None and not (stay_zero and (rows.gram_weight == (self.counts > 0)).all()):
            weights = rows.gram_weight
        gram = dense.gram(rows.factors, weights, self.n_threads)[: self.k, : self.k]
        return check_finite(gram, self.dtype)

    def rotate(self, matrix: np.ndarray, with_factors: bool = True) -> None:
        if with_factors:
            dense.multiply_in_place(self.rows.factors, matrix, self.n_threads)
        if self.ridge and self.rows.feature_means is not None:
            self.ridge.coefficients = rotate_after_bias(self.ridge.coefficients, matrix)
            self.rows.feature_means = rotate_after_bias(self.rows.feature_means, matrix)

    def judge_features(self, units: np.ndarray | None) -> None:
        """Decide how far to trust the features, with errors in each factor measured in `units`."""
        assert self.ridge is not None
        targets = self._bias_and_factors()
        if units is not None:
            targets[:, 1:] *= units.astype(self.dtype)
        self.ridge.choose_strength(targets, LEAST_TRUST if units is None else 0)
        for _ in range(1 if self.ridge.guides_rows else REFITS):
            self.fit_features()

    def fit_features(self) -> np.ndarray | None:
        """Refit what trusted features predict. Return what is left of the rows."""
        if self.ridge is None or self.ridge.strength is None:
            return None
        targets = self._bias_and_factors()
        self.rows.feature_means = self.ridge.refit(targets)
        return targets - self.rows.feature_means

    def fit_pattern(self) -> None:
        """The pattern gets what side features leave, as they must stand alone for a new row."""
        if self.pattern is not None:
            targets, means = self._bias_and_factors(), self.rows.feature_means
            self.pattern.refit(targets if means is None else targets - means)

    def feature_cost(self) -> np.ndarray:
        """The penalty on the regressions' coefficients, for the bias and each factor."""
        costs = (ridge.cost() for ridge in (self.ridge, self.pattern) if ridge is not None)
        return sum(costs, np.zeros(1 + self.k))

    def _bias_and_factors(self) -> np.ndarray:
        return np.column_stack([self.rows.bias, self.rows.factors[:, : self.k]])

    def usual_row(self) -> Rows:
        """What to expect of a row that is yet to be seen.

        If it is new, it will be like the rows of the usual entry. If it is only rare, it will be
        like the prior, which is zero. Nothing tells which, so this is halfway.
        """
        row = self.half_mean_row() + self.usual_shift
        return Rows(row[None, 1:], row[:1])

    def half_mean_row(self) -> np.ndarray:
        """Half the bias and factors of the mean entry's row."""
        shares = self._newcomer_shares()
        return np.append(shares @ self.rows.bias, (shares @ self.rows.factors)[: self.k])

    def _newcomer_shares(self) -> np.ndarray:
        return (self.counts / (2 * self.counts.sum())).astype(self.dtype)

    def result(self, objective: Objective) -> tuple[ALSRows, Prior]:
        """The rows and the prior as they stand. The next sweep may overwrite the rows."""
        rows, prior, seen, length = self.rows, self.prior, self.counts > 0, 0.0
        if objective.noise:
            usual, means = self.usual_row(), rows.feature_means
            explained = 0 if means is None else self._newcomer_shares() @ means
            newcomer = np.append(usual.bias, usual.factors) - explained
            prior = replace(prior, newcomer=newcomer.astype(float))
        if self.ridge is not None:
            if rows.feature_means is None:
                rows = replace(rows, feature_means=np.zeros((len(rows), 1 + self.k), self.dtype))
                if objective.unobserved_weight:  # Features that say nothing leave a typical row.
                    typical = self._bias_and_factors()[seen].mean(axis=0, dtype=float)
                    prior = replace(prior, newcomer=typical)
            elif objective.unobserved_weight:
                squares = np.vecdot(rows.feature_means, rows.feature_means)[seen]
                length = float(np.sqrt(squares.mean(dtype=float)))
            prior = replace(prior, feature_map=self.ridge.feature_map(length))
        return prior.finished(rows, self.counts), prior


Sides = tuple[Side, Side]


def summed_means(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """The sum of two prior means, where None is zero."""
    if first is None or second is None:
        return second if first is None else first
    return first + second


def check_finite(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"The fit overflowed {dtype}: the values, weights or parameters are too extreme. "
            "Rescale them, or pass X as float64."
        )
    return numbers
