import numpy as np

from alsrec._kernels.ranking import SparseRows

def nearest(
    by_item: SparseRows,
    by_user: SparseRows,
    first: int,
    last: int,
    items: np.ndarray,
    norms: np.ndarray,
    shrinkage: float,
    neighbours: np.ndarray,
    similarities: np.ndarray,
    n_threads: int,
) -> None: ...
def squares(
    weights: SparseRows,
    links: SparseRows | None,
    first: int,
    last: int,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None: ...
