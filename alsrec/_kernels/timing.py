"""Loops over logs of events, which are sparse rows of times that may repeat a column."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from alsrec._kernels._levels import load_kernel
from alsrec._kernels.ranking import SparseRows

if TYPE_CHECKING:
    from alsrec._kernels import _time
else:
    _time = load_kernel("_time")

MOST_STEPS = int(_time.MOST_STEPS)
_ENTRIES_PER_THREAD = 5000

Array = np.ndarray | None


class Pairs(NamedTuple):
    """A value for each distinct row and column of a log, in the order of a sparse matrix."""

    #: The time of its latest event.
    last: Array = None
    #: How many distinct later times its row has, up to MOST_STEPS.
    steps: Array = None
    #: Its events, and the same with each halved for every half-life before the row's latest.
    counts: Array = None
    faded: Array = None


def _threads_for(rows: SparseRows, n_threads: int) -> int:
    return min(n_threads, len(rows.indices) // _ENTRIES_PER_THREAD + 1)


def summarize(
    log: SparseRows, pairs: SparseRows, *wanted: str, half_life: float = 1.0, n_threads: int = 1
) -> Pairs:
    """The `wanted` fields, for the matrix `pairs`, which has just the cells of `log`."""
    size = len(pairs.indices)
    found = Pairs(**{name: np.empty(size, "i4" if name == "steps" else "f4") for name in wanted})
    events = log.indptr, log.indices, log.values
    _time.summarize(*events, pairs.indptr, half_life, *found, _threads_for(log, n_threads))
    return found


def add_rows(
    cells: SparseRows, weights: np.ndarray, rows: np.ndarray, n_threads: int
) -> np.ndarray:
    """The product of `rows` with the sparse matrix that has `weights` in these cells."""
    sums = np.zeros((len(cells.indptr) - 1, rows.shape[1]), rows.dtype)
    _time.add_rows(cells.indptr, cells.indices, weights, rows, sums, _threads_for(cells, n_threads))
    return sums


def dot_rows(
    cells: SparseRows, vectors: np.ndarray, rows: np.ndarray, n_threads: int
) -> np.ndarray:
    """``vectors @ rows.T`` in these cells."""
    products, n_threads = np.empty(len(cells.indices), rows.dtype), _threads_for(cells, n_threads)
    _time.dot_rows(cells.indptr, cells.indices, vectors, rows, products, n_threads)
    return products


def smooth_gains(
    indptr: np.ndarray, n_hits: np.ndarray, scores: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each list's smooth DCG, and its derivative by each float32 score. Hits come first."""
    gains, slopes = np.empty(len(n_hits)), np.zeros_like(scores)
    _time.smooth_gains(indptr, n_hits, scores, gains, slopes, np.empty_like(scores), n_threads)
    return gains, slopes
