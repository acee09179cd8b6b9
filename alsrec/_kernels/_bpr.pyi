import numpy as np

def draw_triples(
    indptr: np.ndarray,
    indices: np.ndarray,
    users: np.ndarray,
    user_bounds: np.ndarray,
    items: np.ndarray,
    item_bounds: np.ndarray,
    item_group: np.ndarray,
    item_place: np.ndarray,
    offsets: np.ndarray,
    seeds: np.ndarray,
    out: np.ndarray,
    blocks: np.ndarray,
    n_threads: int,
) -> None: ...
def descend(
    triples: np.ndarray,
    blocks: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    bias: np.ndarray,
    rate: float,
    reg: float,
    losses: np.ndarray,
    n_threads: int,
) -> None: ...
def fold_in(
    indptr: np.ndarray,
    indices: np.ndarray,
    draws: np.ndarray,
    n_steps: np.ndarray,
    shares: np.ndarray,
    fixed_factors: np.ndarray,
    fixed_bias: np.ndarray,
    counts: np.ndarray | None,
    rate: float,
    reg: float,
    scratch: np.ndarray,
    factors: np.ndarray,
    bias: np.ndarray,
    n_threads: int,
) -> None: ...
