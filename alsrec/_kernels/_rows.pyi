import numpy as np

from alsrec._kernels.rows import RowProblem, Solver, Terms

def solve_rows(
    terms: Terms,
    source: RowProblem,
    vectors: np.ndarray,
    solver: Solver,
    factors: np.ndarray,
    bias: np.ndarray | None,
    variances: np.ndarray | None,
    losses: np.ndarray,
    ranges: np.ndarray,
    n_threads: int,
) -> None: ...
