import numpy as np

from alsrec._kernels.windows import Baskets

TILE: int

def queries(
    baskets: Baskets, wanted: np.ndarray, inputs: np.ndarray, found: np.ndarray, n_threads: int
) -> None: ...
def scores(
    baskets: Baskets,
    first: int,
    last: int,
    inputs: np.ndarray,
    outputs: np.ndarray,
    found: np.ndarray,
    n_threads: int,
) -> None: ...
def spread(
    baskets: Baskets,
    first: int,
    last: int,
    inputs: np.ndarray,
    outputs: np.ndarray,
    diagonal: np.ndarray,
    pulls: np.ndarray | None,
    totals: np.ndarray,
    n_threads: int,
) -> None: ...
