"""The weights of some signals under which their sum ranks held-out items best."""

import numpy as np
from scipy import optimize
from scipy.sparse import csr_array

from alsrec._data.entries import Entries
from alsrec._kernels.ranking import Found
from alsrec._kernels.timing import smooth_gains

_DISCOUNTS = np.cumsum(1 / np.log2(np.arange(10) + 2))
_EVALUATIONS = 25
# The penalty on the variance of the scores in a list keeps the measure smooth. The one on the
# weights keeps signals that nearly cancel from fitting noise, and so fades with more lists.
_SMOOTHING, _RIDGE = 3e-4, 0.05
_SURE = 3  # Standard errors of gain. The lists that judge the weights have also chosen them.


def as_candidates(found: Found, n_items: int) -> csr_array:
    """True where a query's list has an item."""
    n_queries = len(found.indptr) - 1
    rows, _, places = found.listed(np.arange(n_queries))
    return csr_array((np.ones(len(rows), bool), (rows, found.items[places])), (n_queries, n_items))


def hits_first(candidates: Entries, held: Entries) -> Entries:
    """The lists that have a hit, with a value that marks the hits, and those at the front."""
    rows, n_rows = candidates.row_numbers(), candidates.shape[0]
    are_hits = held.find(rows, candidates.indices) >= 0
    has_hits = np.bincount(rows[are_hits], minlength=n_rows) > 0
    order = np.argsort(2 * rows - are_hits, kind="stable")[has_hits[rows]]
    indptr = np.append(0, (candidates.counts * has_hits).cumsum())
    return Entries(indptr, candidates.indices[order], are_hits[order], candidates.n_columns)


class Contest:
    """`signals` has a row for each signal, and a column for each candidate from `hits_first`."""

    def __init__(
        self, candidates: Entries, n_relevant: np.ndarray, signals: np.ndarray, n_threads: int
    ) -> None:
        kept, self.signals, self.n_threads = candidates.counts > 0, signals, n_threads
        self.indptr = np.unique(candidates.indptr)
        self.n_hits = candidates.where(candidates.values).counts[kept]
        #: One over each list's best possible DCG.
        self.worth = 1 / _DISCOUNTS[np.minimum(n_relevant[kept], len(_DISCOUNTS)) - 1]

    def improve(
        self,
        start: np.ndarray,
        n_positive: int,
        guess: np.ndarray | None = None,
        sure: float = _SURE,
    ) -> np.ndarray | None:
        """The best weights, or None unless they are surely better than those at the `start`.

        The first `n_positive` are kept from being much below zero.
        """
        n_lists, lengths = len(self.n_hits), np.diff(self.indptr)
        if n_lists < 10:
            return None
        for signal in self.signals:
            signal -= (np.add.reduceat(signal, self.indptr[:-1]) / lengths).repeat(lengths)
        covariance = (self.signals @ self.signals.T).astype(float) / self.indptr[-1]
        variances = covariance.diagonal() + 1e-6 * covariance.trace() + 1e-30
        penalty = _SMOOTHING * covariance + _RIDGE / n_lists * np.diag(variances)
        # The search runs along axes in which the signals are nearly uncorrelated.
        axes = np.linalg.inv(np.linalg.cholesky(covariance + 0.05 * np.diag(variances))).T
        worth = self.worth.astype(np.float32).repeat(lengths)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            gains, slopes = self._gains(weights := axes @ point)
            total, pull = gains.sum(), penalty @ weights
            pull[:n_positive] += (np.minimum(weights, 0) * variances)[:n_positive]
            slope = 2 * pull - self.signals @ (slopes * worth) / total
            return weights @ pull - np.log(total), slope @ axes

        first = np.linalg.solve(axes, start)
        first *= 3 / (np.linalg.norm(first) + 1e-30)
        options = {"maxfun": _EVALUATIONS, "ftol": 2e-5}
        point = first if guess is None else np.linalg.solve(axes, guess)
        found = optimize.minimize(loss, point, jac=True, method="L-BFGS-B", options=options).x
        # At such a size, the smooth ranks are the true ones.
        gains = self._gains(1e3 * axes @ found)[0] - self._gains(1e3 * axes @ first)[0]
        return axes @ found if gains.mean() > sure * gains.std() / np.sqrt(n_lists) else None

    def _gains(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = weights.astype(np.float32) @ self.signals
        gains, slopes = smooth_gains(self.indptr, self.n_hits, scores, self.n_threads)
        return gains * self.worth, slopes
