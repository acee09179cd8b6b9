"""Solve, block by block, rows that the driver holds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from alsrec._kernels import dense
from alsrec._kernels.rows import RowProblem, Solver, Terms, Unknowns
from alsrec.spark._cluster import task_threads

#: A block's new rows, and their (misfit, penalty).
Solved = tuple[Unknowns, np.ndarray]


@dataclass
class HalfStep:
    """What a half-step broadcasts."""

    problem: RowProblem
    solver: Solver
    factors: np.ndarray | None
    bias: np.ndarray
    has_variances: bool

    @classmethod
    def of(cls, problem: RowProblem, solver: Solver, unknowns: Unknowns) -> Self:
        factors, bias, variances = unknowns
        is_cg = solver.steps and not solver.projects  # Only CG starts from the present factors.
        start = factors if is_cg and factors.any() else None
        return cls(problem, solver, start, bias, variances is not None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickle loses the alignment. A worker unpickles once, however many blocks it solves.
        vars(self).update(state)
        self.problem = replace(self.problem, fixed=dense.aligned_copy(self.problem.fixed))

    def solve(self, span: slice, terms: Terms, **changes: Any) -> Solved:
        """Solve a range of the rows, in a task, after any `changes` to the problem."""
        n_rows, dtype = span.stop - span.start, self.bias.dtype
        problem = replace(self.problem.for_rows(span), **changes)
        factors = dense.aligned(n_rows, problem.fixed.shape[1], dtype)
        if self.factors is not None:
            factors[:] = self.factors[span]
        variances = np.zeros((n_rows, len(problem.mean)), dtype) if self.has_variances else None
        solved = factors, self.bias[span].copy(), variances
        return solved, terms.solve(problem, self.solver, solved, task_threads())


def put_together(unknowns: Unknowns, spans: list[slice], parts: list[Solved]) -> np.ndarray:
    """Write each block's rows into `unknowns`, and return the total (misfit, penalty)."""
    total = np.zeros(2)
    for span, (solved, losses) in zip(spans, parts, strict=True):
        for array, part in zip(unknowns, solved, strict=True):
            if array is not None:
                array[span] = part
        total += losses
    return total
