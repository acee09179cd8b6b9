import numpy as np

MOST_STEPS: int

def summarize(
    indptr: np.ndarray,
    columns: np.ndarray,
    times: np.ndarray,
    pair_indptr: np.ndarray,
    half_life: float,
    last: np.ndarray | None,
    steps: np.ndarray | None,
    counts: np.ndarray | None,
    faded: np.ndarray | None,
    n_threads: int,
) -> None: ...
def add_rows(
    indptr: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
    n_threads: int,
) -> None: ...
def dot_rows(
    indptr: np.ndarray,
    columns: np.ndarray,
    vectors: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
    n_threads: int,
) -> None: ...
def smooth_gains(
    indptr: np.ndarray,
    n_hits: np.ndarray,
    scores: np.ndarray,
    gains: np.ndarray,
    slopes: np.ndarray,
    scratch: np.ndarray,
    n_threads: int,
) -> None: ...
