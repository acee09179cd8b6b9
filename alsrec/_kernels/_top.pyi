import numpy as np

from alsrec._kernels.ranking import Drafts, SparseRows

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
    norms: np.ndarray,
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
    drafts: Drafts | None,
    best_starts: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
    n_threads: int,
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
