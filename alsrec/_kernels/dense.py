"""Factor matrices as the kernels want them, and parallel products of those."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from alsrec._kernels._levels import load_kernel
from alsrec._kernels.threads import BATCH_WORK, batches, serial_blas

if TYPE_CHECKING:
    from alsrec._kernels import _dense
else:
    _dense = load_kernel("_dense")

LINE = 64  # bytes
_BLOCK = 512  # rows to a BLAS call


def aligned(n_rows: int, k: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros for `k` factors a row, each row padded to whole cache lines and starting on one."""
    row_bytes = -(-k * np.dtype(dtype).itemsize // LINE) * LINE
    buffer = np.zeros(n_rows * row_bytes + LINE, np.uint8)
    start = -buffer.ctypes.data % LINE
    return buffer[start : start + n_rows * row_bytes].reshape(n_rows, row_bytes).view(dtype)


def aligned_copy(factors: np.ndarray) -> np.ndarray:
    padded = aligned(len(factors), factors.shape[1], factors.dtype)
    padded[:, : factors.shape[1]] = factors
    return padded


def fill_at_random(
    rows: np.ndarray,
    k: int,
    random: np.random.Generator,
    deviation: float | np.ndarray,
    n_threads: int,
) -> None:
    """Fill the first `k` columns with uniform noise about zero. `deviation` may be one a row."""
    deviations = np.broadcast_to(np.asarray(deviation, float), len(rows))
    n_threads = min(n_threads, len(rows) // _BLOCK + 1)
    _dense.fill_at_random(rows, k, int(random.integers(2**63)), deviations, n_threads)


def gram(rows: np.ndarray, weights: np.ndarray | None, n_threads: int) -> np.ndarray:
    """``rows' diag(weights) rows`` in float64, summed in an order that no thread count changes."""
    n_rows, width = rows.shape
    # Adding up the chunks is serial, so they are large. A power of two shares them out evenly.
    n_chunks = 2 ** (n_rows // (8 * _BLOCK)).bit_length() if n_rows > 8 * _BLOCK else 2
    n_chunks = max(min(n_chunks, n_rows // _BLOCK, 2**23 // width**2, 64), 1)
    chunk = max(min(-(-n_rows // n_chunks), int(BATCH_WORK / width**2)), _BLOCK)
    totals = np.zeros((n_chunks, width, width))
    with serial_blas:
        for start in range(0, n_rows, chunk * n_chunks):
            batch = slice(start, start + chunk * n_chunks)
            part = None if weights is None else weights[batch]
            _dense.add_grams(rows[batch], part, chunk, totals, min(n_threads, n_chunks))
    upper = totals.sum(axis=0)
    whole = upper + upper.T
    whole.flat[:: width + 1] = upper.diagonal()
    return whole


def multiply_in_place(rows: np.ndarray, matrix: np.ndarray, n_threads: int) -> None:
    """``rows[:, :k] @= matrix``, for a k x k matrix and rows from `aligned`."""
    n_rows, width = rows.shape
    padded = aligned(width, width, rows.dtype)
    padded[: len(matrix), : len(matrix)] = matrix
    n_threads = min(n_threads, n_rows // _BLOCK + 1)
    with serial_blas:
        for batch in batches(n_rows, width**2 / 4, n_threads, _BLOCK):
            _dense.multiply_in_place(rows[batch], padded, n_threads)


def moments(
    factors: np.ndarray,
    bias: np.ndarray,
    variances: np.ndarray,
    means: np.ndarray | None,
    weight: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """Column sums of z^2, the variances and their logarithms, as (3, 1 + k).

    z is ``[bias, factors] - means``, and only rows with a non-zero `weight` count.
    """
    totals = np.zeros((min(len(bias) // _BLOCK + 1, 64), 3, variances.shape[1]))
    n_threads = min(n_threads, len(totals))
    _dense.add_moments(factors, bias, variances, means, weight, totals, n_threads)
    return totals.sum(axis=0)
