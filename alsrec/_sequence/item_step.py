"""The items' half-step: the row problem of implicit ALS, with baskets in the place of users."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from alsrec._als.side import check_finite
from alsrec._data.entries import Entries
from alsrec._kernels.rows import RowProblem, Solver, Terms
from alsrec._kernels.windows import Baskets

_BUFFER = 2**23  # The most numbers, give or take a row, in the baskets' vectors at one time.


def solve_items(
    baskets: Baskets,
    by_item: Entries,
    inputs: np.ndarray,
    squares: np.ndarray,
    outputs: np.ndarray,
    reg: float,
    solver: Solver,
    n_threads: int,
) -> float:
    """Improve `outputs` in place. Return the loss, but for the inputs' penalty.

    `by_item` has the baskets of each row of `outputs`, and their weights. The Gram matrix of all
    baskets' vectors is ``diag(squares)``.
    """
    k, dtype, loss = len(squares), inputs.dtype, 0.0
    squares = np.maximum(squares, squares.max() * np.finfo(dtype).eps).astype(dtype)
    most, indptr = max(_BUFFER // inputs.shape[1], 1), by_item.indptr
    bounds = np.unique(np.searchsorted(indptr, np.arange(most, indptr[-1], most)))
    for start, stop in pairwise(np.unique([0, *bounds, by_item.shape[0]])):
        part, ones = _at_most(by_item.rows(slice(start, stop)), most), np.ones(stop - start, dtype)
        used, columns = np.unique(part.indices, return_inverse=True)
        problem = RowProblem(
            fixed=baskets.queries(used if len(used) else np.zeros(1), inputs, n_threads),
            spread=np.concatenate([[1], squares / len(baskets.depth)], dtype=dtype),
            reg=reg * ones,
            precision=np.ones(1 + k, dtype),
            mean=np.zeros(1 + k, dtype),
            weight=ones,
            eigenvalues=squares,
        )
        terms = Terms(part.indptr, columns.astype(np.int32), len(used), part.values, None, shift=1)
        losses = terms.solve(problem, solver, (outputs[start:stop], ones, None), n_threads)
        loss += check_finite(losses, dtype).sum()
    return loss


def _at_most(rows: Entries, most: int) -> Entries:
    """In a row with more baskets, an even sample of them stands for all."""
    if rows.counts.max() <= most:
        return rows
    steps = (-(-rows.counts // most)).repeat(rows.counts)
    weights = ((1 + rows.values) * steps - 1).astype(rows.values.dtype)
    return replace(rows, values=weights).where(np.arange(len(steps)) % steps == 0)
