"""The weights of some signals under which their sum ranks held-out items best."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from alsrec._kernels.timing import smooth_gains

_DISCOUNTS = np.cumsum(1 / np.log2(np.arange(10) + 2))
_EVALUATIONS = 25
# The penalty on the variance of the scores in a list keeps the measure smooth. The one on the
# weights keeps signals that nearly cancel from fitting noise, and so fades with more lists.
_SMOOTHING, _RIDGE = 1e-4, 0.1
_SURE = 3  # Standard errors of gain. The lists that judge the weights have also chosen them.


@dataclass
class Contest:
    """Lists of candidates, each of which starts with at least one hit."""

    indptr: np.ndarray
    n_hits: np.ndarray
    #: One over each list's best possible DCG.
    worth: np.ndarray
    #: A row for each signal, and a column for each candidate.
    signals: np.ndarray
    n_threads: int

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        are_hits: np.ndarray,
        n_relevant: np.ndarray,
        signals: np.ndarray,
        n_threads: int,
    ) -> Self:
        """From candidates in ascending `rows`, of users with `n_relevant` held-out items."""
        n_hits = np.bincount(rows[are_hits], minlength=len(n_relevant))
        order = np.argsort(2 * rows - are_hits, kind="stable")
        order, kept = order[n_hits[rows] > 0], n_hits > 0
        indptr = np.append(0, np.bincount(rows, minlength=len(kept))[kept].cumsum())
        worth = 1 / _DISCOUNTS[np.minimum(n_relevant[kept], len(_DISCOUNTS)) - 1]
        return cls(indptr, n_hits[kept], worth, signals.take(order, axis=1), n_threads)

    def improve(self, start: np.ndarray) -> np.ndarray | None:
        """The best weights, or None unless they are surely better than those at the `start`."""
        n_lists, lengths = len(self.n_hits), np.diff(self.indptr)
        if n_lists < 10:
            return None
        means = np.add.reduceat(self.signals, self.indptr[:-1], axis=1) / np.float32(lengths)
        self.signals -= means.repeat(lengths, axis=1)
        covariance = (self.signals @ self.signals.T).astype(float) / self.indptr[-1]
        variances = covariance.diagonal() + 1e-6 * covariance.trace() + 1e-30
        penalty = _SMOOTHING * covariance + _RIDGE / n_lists * np.diag(variances)
        # The search runs along axes in which the signals are nearly uncorrelated.
        axes = np.linalg.inv(np.linalg.cholesky(covariance + 0.05 * np.diag(variances))).T
        worth = self.worth.astype(np.float32).repeat(lengths)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            gains, slopes = self._gains(weights := axes @ point)
            total, pull = gains.sum(), penalty @ weights
            slope = 2 * pull - self.signals @ (slopes * worth) / total
            return weights @ pull - np.log(total), slope @ axes

        first = np.linalg.solve(axes, start)
        first *= 3 / (np.linalg.norm(first) + 1e-30)
        options = {"maxfun": _EVALUATIONS, "ftol": 2e-5}
        found = optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=options).x
        # At such a size, the smooth ranks are the true ones.
        gains = self._gains(1e3 * axes @ found)[0] - self._gains(1e3 * axes @ first)[0]
        return axes @ found if gains.mean() > _SURE * gains.std() / np.sqrt(n_lists) else None

    def _gains(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = weights.astype(np.float32) @ self.signals
        gains, slopes = smooth_gains(self.indptr, self.n_hits, scores, self.n_threads)
        return gains * self.worth, slopes
