"""Solve the row problem, which _row.pxd states, for every row of a sparse matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from alsrec._kernels import dense, sparse
from alsrec._kernels._levels import load_kernel
from alsrec._kernels.threads import BATCH_WORK, serial_blas

if TYPE_CHECKING:
    from alsrec._kernels import _rows
else:
    _rows = load_kernel("_rows")

_TASKS_PER_THREAD = 32
_SMALLEST_TASK = 3e5  # multiply-adds
_LONG_ROW = 200_000  # entries


class RowSet(Protocol):
    """The terms of an objective by user or by item, wherever they are held. `Terms` is one."""

    @property
    def counts(self) -> np.ndarray: ...
    def times(self, factor: float) -> "RowSet": ...
    def scaled(self, rows: np.ndarray, columns: np.ndarray) -> "RowSet": ...
    def totals(self, n_threads: int) -> np.ndarray: ...
    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray: ...
    def solve(
        self, problem: "RowProblem", solver: "Solver", unknowns: "Unknowns", n_threads: int
    ) -> np.ndarray: ...


#: The factors, biases and variances of the rows that are solved.
Unknowns: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class Terms:
    """The weighted squares of an objective, as compressed sparse rows.

    An entry's weight is ``shift + scale * confidence``, so that the caller's own array can serve
    without a copy. `confidence` and `targets` are None where they would hold only ones. If there
    are `row_scales` and `column_scales`, an entry's confidence is multiplied by both.
    """

    indptr: np.ndarray
    indices: np.ndarray
    n_columns: int
    confidence: np.ndarray | None
    targets: np.ndarray | None
    shift: float = 0.0
    scale: float = 1.0
    row_scales: np.ndarray | None = None
    column_scales: np.ndarray | None = None

    @property
    def counts(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    def transpose(self, n_threads: int) -> Self:
        indptr, indices, confidence, targets = sparse.transpose(
            self.indptr, self.indices, self.n_columns, self.confidence, self.targets, n_threads
        )
        cells, scales = (indptr, indices, len(self.counts)), (self.column_scales, self.row_scales)
        return type(self)(*cells, confidence, targets, self.shift, self.scale, *scales)

    def times(self, factor: float) -> Self:
        """The same terms, with every confidence multiplied by `factor`."""
        return replace(self, scale=self.scale * factor)

    def scaled(self, rows: np.ndarray, columns: np.ndarray) -> Self:
        return replace(self, row_scales=rows, column_scales=columns)

    def weights(self) -> np.ndarray:
        """Each entry's weight."""
        confidence = np.ones(len(self.indices)) if self.confidence is None else self.confidence
        if self.row_scales is not None and self.column_scales is not None:
            scales = self.row_scales.repeat(self.counts) * self.column_scales[self.indices]
            confidence = confidence * scales
        return self.shift + self.scale * confidence

    def cover(self, column_weight: np.ndarray, n_threads: int) -> np.ndarray:
        """The sum of `column_weight` over each row's entries."""
        return sparse.multiply(self.indptr, self.indices, None, column_weight, n_threads)

    def totals(self, n_threads: int) -> np.ndarray:
        """The sum of each row's weights."""
        if self.row_scales is not None and self.column_scales is not None:
            matrix = self.indptr, self.indices, self.confidence
            sums = self.row_scales * sparse.multiply(*matrix, self.column_scales, n_threads)
        elif self.confidence is not None:
            sums = sparse.sum_rows(self.indptr, self.confidence, n_threads)
        else:
            sums = self.counts
        return self.shift * self.counts + self.scale * sums

    def solve(
        self, problem: "RowProblem", solver: "Solver", unknowns: Unknowns, n_threads: int
    ) -> np.ndarray:
        """Update `unknowns` in place, and return the total (misfit, penalty)."""
        factors, bias, variances = unknowns
        fitted_bias = None if problem.fixed_bias is None else bias
        losses = solve_rows(self, problem, solver, factors, fitted_bias, variances, n_threads)
        return np.array([losses[:, 0].sum(), losses[:, 1].sum()])


@dataclass(frozen=True)
class RowProblem:
    """What a model supplies, besides its `Terms`, to solve n rows against m fixed ones.

    Arrays are contiguous and of one dtype. In those of width 1 + k, the bias comes first.
    """

    #: (m, k), from `dense.aligned`.
    fixed: np.ndarray
    #: (1 + k,): the typical squares of a fixed row, which precondition CG.
    spread: np.ndarray
    #: (n,), (1 + k,) and (1 + k,): row i pays reg[i] * precision * (x - mean)^2.
    reg: np.ndarray
    precision: np.ndarray
    mean: np.ndarray
    #: (n,), (1 + k,) and (n, 1 + k): row i adds activity[i] * slope and means[i] to that mean.
    activity: np.ndarray | None = None
    slope: np.ndarray | None = None
    means: np.ndarray | None = None
    #: A number and (m,), both taken off the targets.
    offset: float = 0.0
    fixed_bias: np.ndarray | None = None
    #: (n,) and (m,): an empty cell is a target of zero with weight[i] * fixed_weight[j]. The Gram
    #: matrix of `fixed` under `fixed_weight` must be diagonal, with these (k,) eigenvalues.
    weight: np.ndarray | None = None
    fixed_weight: np.ndarray | None = None
    eigenvalues: np.ndarray | None = None
    #: (m, 1 + k): how uncertain the fixed rows are. The solved rows' own variances are then
    #: `noise` over the diagonal of their systems.
    fixed_variances: np.ndarray | None = None
    noise: float = 0.0
    #: (k, k): that Gram matrix in the place of `eigenvalues`, if it is not diagonal.
    gram: np.ndarray | None = None
    #: Whether no factor may be below zero.
    nonnegative: bool = False

    def for_rows(self, rows: slice) -> Self:
        """The same problem for a range of the rows."""
        by_row = {name: getattr(self, name) for name in ("reg", "activity", "means", "weight")}
        return replace(self, **{n: array[rows] for n, array in by_row.items() if array is not None})


class Solver(NamedTuple):
    """How to solve each row. The default is a Cholesky factorisation."""

    #: The most CG steps, or passes of coordinate descent, from the row's present value.
    steps: int = 0
    #: The relative residual at which CG stops.
    tolerance: float = 0.0
    #: How far to go, where 1 is all the way to CG's answer. Below 2, the loss still falls.
    relaxation: float = 1.0
    #: Whether a row that CG leaves above `tolerance` is solved directly.
    exact: bool = True
    #: Whether to solve nothing, and take a step of power iteration: a row's factors become the
    #: fixed ones summed over its weighted targets, and divided by the root of their total size.
    projects: bool = False


def solve_rows(
    terms: Terms,
    problem: RowProblem,
    solver: Solver,
    factors: np.ndarray,
    bias: np.ndarray | None,
    variances: np.ndarray | None,
    n_threads: int,
) -> np.ndarray:
    """Update `factors`, `bias` and `variances` in place. Return each row's (misfit, penalty)."""
    losses, vectors = np.empty((len(factors), 2)), _vectors(problem, bias is not None)
    work = _work(factors.shape[1], solver, problem.nonnegative or problem.gram is not None)
    with serial_blas:
        for ranges in _batches(terms.indptr, *work, n_threads):
            _rows.solve_rows(
                terms, problem, vectors, solver, factors, bias, variances, losses, ranges, n_threads
            )
    return losses


def _vectors(problem: RowProblem, with_bias: bool) -> np.ndarray:
    """The vectors that all rows share, each with its bias at the end of a leading cache line."""
    k, lead = len(problem.precision) - 1, dense.LINE // problem.fixed.itemsize
    vectors = dense.aligned(5, lead + k, problem.fixed.dtype)
    precision, mean, slope, eigenvalues, spread = vectors[:, lead - 1 : lead + k]
    precision[:], mean[:], spread[:] = problem.precision, problem.mean, problem.spread
    if problem.slope is not None:
        slope[:] = problem.slope
    if problem.eigenvalues is not None:
        eigenvalues[1:] = problem.eigenvalues
    if problem.fixed_variances is not None:
        spread[0], spread[1:] = 1, 0  # The kernel works out the true diagonal.
    if not with_bias:
        vectors[:, lead - 1] = 0
    return vectors


def _work(k: int, solver: Solver, is_dense: bool = False) -> tuple[int, int, bool]:
    """The multiply-adds of an entry, the entries that a row costs besides, and whether threads can
    share a row."""
    if is_dense:
        return k * k, k, False
    return k * (k if solver.exact else 10 * solver.steps), 4, solver.steps > 0


def _batches(
    indptr: np.ndarray, per_entry: int, per_row: int, can_share: bool, n_threads: int
) -> Iterator[np.ndarray]:
    """Ranges of rows of about equal work, in batches between which Python can see Ctrl-C."""
    n_rows, n_entries = len(indptr) - 1, int(indptr[-1])
    work = float(n_entries + per_row * n_rows) * per_entry
    n_batches = int(work / (BATCH_WORK * n_threads)) + 1
    n_tasks = int(min(n_batches * n_threads * _TASKS_PER_THREAD, work / _SMALLEST_TASK, n_rows))
    if n_tasks <= 1:
        if n_rows:
            yield np.array([[0, n_rows]])
        return
    bounds = np.union1d(sparse.even_bounds(indptr, n_tasks), np.arange(0, n_rows, 4096))
    sizes = np.diff(indptr[bounds])
    # Long rows go first, so that the other threads have work while they last.
    order = np.argsort(-sizes, kind="stable")
    ranges = np.column_stack([bounds[:-1], bounds[1:]])[order]
    # One that would outlast its batch gets a call of its own, in which CG shares it among threads.
    share = max(n_entries / (n_batches * n_threads), _LONG_ROW)
    n_long = np.count_nonzero(sizes > share) if can_share else 0
    yield from ranges[:n_long, None]
    yield from (batch for batch in np.array_split(ranges[n_long:], n_batches) if len(batch))
