"""Each item's nearest items, and the size of sparse scores, without an items x items matrix."""

from typing import TYPE_CHECKING

import numpy as np

from alsrec._kernels._levels import load_kernel
from alsrec._kernels.ranking import SparseRows, SparseScores
from alsrec._kernels.threads import batches

if TYPE_CHECKING:
    from alsrec._kernels import _neighbours
else:
    _neighbours = load_kernel("_neighbours")


def nearest_items(
    by_item: SparseRows,
    by_user: SparseRows,
    items: np.ndarray,
    norms: np.ndarray,
    shrinkage: float,
    n_neighbours: int,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The other items most similar to each of `items`, in no order, and their similarities.

    Row r of `by_item` holds the users and positive weights of ``items[r]``, and `norms` has a value
    for every item. A similarity is ``sum_u a_ui a_uj / (norms[i] * norms[j] + shrinkage)``. Ties go
    to the lowest index. Places left over, anywhere in a row, hold index 0 and similarity 0.
    """
    dtype, users = by_user.values.dtype, by_item.indices
    neighbours = np.zeros((len(items), n_neighbours), np.int32)
    similarities = np.zeros(neighbours.shape, dtype)
    if not neighbours.size or not len(users):
        return neighbours, similarities
    items, norms = np.ascontiguousarray(items, np.int32), np.ascontiguousarray(norms, dtype)
    # Items differ too much to be counted as equal work, so batches count entries. An entry costs
    # about twenty multiply-adds for each item of its user.
    sample = users[:: len(users) // 1000 + 1]
    work = 20 * np.mean(by_user.indptr[sample + 1] - by_user.indptr[sample])
    for entries in batches(len(users), work, n_threads):
        first, last = np.searchsorted(by_item.indptr, (entries.start, entries.stop))
        arrays = items, norms, shrinkage, neighbours, similarities
        _neighbours.nearest(by_item, by_user, first, last, *arrays, min(n_threads, len(items)))
    return neighbours, similarities


def sparse_squares(sparse: SparseScores, n_items: int, n_threads: int) -> np.ndarray:
    """The sum of the squares of each query's sparse scores, in float64."""
    totals = np.zeros(len(sparse.weights.indptr) - 1)
    sums = np.zeros((min(n_threads, len(totals)), n_items), sparse.weights.values.dtype)
    for rows in batches(len(totals), 20 * n_items, n_threads):
        _neighbours.squares(*sparse, rows.start, rows.stop, sums, totals)
    return totals
