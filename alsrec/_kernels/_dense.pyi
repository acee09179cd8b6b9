import numpy as np

def fill_at_random(
    rows: np.ndarray, k: int, seed: int, deviations: np.ndarray, n_threads: int
) -> None: ...
def add_grams(
    rows: np.ndarray, weights: np.ndarray | None, chunk: int, totals: np.ndarray, n_threads: int
) -> None: ...
def multiply_in_place(rows: np.ndarray, matrix: np.ndarray, n_threads: int) -> None: ...
def add_moments(
    factors: np.ndarray,
    bias: np.ndarray,
    variances: np.ndarray,
    means: np.ndarray | None,
    weight: np.ndarray,
    totals: np.ndarray,
    n_threads: int,
) -> None: ...
