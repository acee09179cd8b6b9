from collections.abc import Callable, Mapping

import numpy as np

def is_canonical(indptr: np.ndarray, indices: np.ndarray, n_threads: int) -> bool: ...
def count_columns(
    indptr: np.ndarray, indices: np.ndarray, bounds: np.ndarray, counts: np.ndarray, n_threads: int
) -> None: ...
def sum_rows(
    indptr: np.ndarray, values: np.ndarray, totals: np.ndarray, n_threads: int
) -> None: ...

# Indexed by C type, since both arrays of values may be None.
scatter: Mapping[str, Callable[..., None]]

def multiply(
    indptr: np.ndarray,
    indices: np.ndarray,
    vector: np.ndarray,
    values: np.ndarray | None,
    totals: np.ndarray,
    n_threads: int,
) -> None: ...
