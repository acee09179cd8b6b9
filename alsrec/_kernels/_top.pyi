import numpy as np

from alsrec._kernels.ranking import Caps, SparseRows

TILE: int
BLOCK: int
MIN_GEMM: int
PANEL: int

def top(
    queries: np.ndarray,
    query_norms: np.ndarray,
    factors: np.ndarray,
    scale: np.ndarray | None,
    bias: np.ndarray | None,
    order: np.ndarray,
    max_norm: np.ndarray,
    max_bias: np.ndarray,
    sketch: np.ndarray | None,
    sketch_terms: np.ndarray | None,
    weights: SparseRows | None,
    links: SparseRows | None,
    first_query: int,
    allowed: np.ndarray | None,
    banned: np.ndarray | None,
    excluded_starts: np.ndarray | None,
    excluded: np.ndarray | None,
    candidate_starts: np.ndarray | None,
    candidates: np.ndarray | None,
    caps: Caps | None,
    full: np.ndarray | None,
    best_starts: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
    n_threads: int,
) -> None: ...
def extend_lists(
    rows: np.ndarray,
    offered_starts: np.ndarray,
    offered: np.ndarray,
    offered_scores: np.ndarray,
    caps: Caps | None,
    n_items: int,
    starts: np.ndarray,
    limits: np.ndarray,
    lengths: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> None: ...
def mark_full(
    rows: np.ndarray,
    caps: Caps,
    starts: np.ndarray,
    lengths: np.ndarray,
    items: np.ndarray,
    full: np.ndarray,
) -> None: ...
def pair_scores(
    weights: SparseRows,
    links: SparseRows | None,
    n_items: int,
    rows: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    columns: np.ndarray,
    scores: np.ndarray,
    n_threads: int,
) -> None: ...
