"""Parallel BPR whose result does not depend on the number of threads.

Each epoch deals the users and the items into random groups. A block holds the entries of one user
group and one item group, and draws its unseen items from that item group too. So blocks on one
diagonal of the grid touch no row in common, and can run at once (Gemulla et al. 2011).
"""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from alsrec._kernels import dense
from alsrec._kernels._levels import load_kernel
from alsrec._kernels.threads import BATCH_WORK

if TYPE_CHECKING:
    from alsrec._kernels import _bpr
else:
    _bpr = load_kernel("_bpr")

_BLOCK_ENTRIES = 2000  # Fewer do not pay for starting a thread.
_GROUP_ITEMS = 64  # With fewer, a keen user may have seen a whole group.


def _deal(n: int, n_groups: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each row's group, the rows in order of group, and where each group starts."""
    group = random.integers(n_groups, size=n, dtype=np.uint8)
    bounds = np.append(0, np.bincount(group, minlength=n_groups).cumsum())
    return group, np.argsort(group, kind="stable").astype(np.int32), bounds


def draw_epoch(
    indptr: np.ndarray,
    indices: np.ndarray,
    n_items: int,
    random: np.random.Generator,
    triples: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """Fill `triples` with (user, seen item, unseen item or -1 if there is none) for each entry.

    Return the (start, stop) of their blocks, by round: no two of a round share a user or an item.
    """
    most = min(np.sqrt(len(indices) / _BLOCK_ENTRIES), n_items / _GROUP_ITEMS, 128)
    n_groups = 2 ** int(np.log2(max(most, 1)))
    user_group, users, user_bounds = _deal(len(indptr) - 1, n_groups, random)
    item_group, items, item_bounds = _deal(n_items, n_groups, random)
    item_place = np.empty_like(items)
    item_place[items] = np.arange(n_items) - item_bounds[:-1].repeat(np.diff(item_bounds))
    sizes = np.bincount(user_group, np.diff(indptr), n_groups).astype(np.int64)
    blocks = np.zeros((n_groups, n_groups, 2), np.int64)
    _bpr.draw_triples(
        indptr,
        indices,
        users,
        user_bounds,
        items,
        item_bounds,
        item_group,
        item_place,
        sizes.cumsum() - sizes,
        random.integers(2**64, size=n_groups, dtype=np.uint64),
        triples,
        blocks,
        min(n_threads, n_groups),
    )
    groups = np.arange(n_groups)
    return blocks[groups, (groups + groups[:, None]) % n_groups]


def descend(
    triples: np.ndarray,
    rounds: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    bias: np.ndarray,
    rate: float,
    reg: float,
    n_threads: int,
) -> float:
    """Take a step for each triple, in place, and return the mean of their ranking losses."""
    losses = np.zeros(rounds.shape[1])
    n_threads = min(n_threads, len(losses))
    longest = int(BATCH_WORK / (20 * users.shape[1] + 500) / len(losses)) + 1
    for blocks in rounds:
        for done in range(0, np.diff(blocks).max(), longest):
            parts = np.minimum(blocks[:, :1] + [done, done + longest], blocks[:, 1:])
            _bpr.descend(triples, parts, users, items, bias, rate, reg, losses, n_threads)
    return losses.sum() / len(triples)


def fold_in(
    indptr: np.ndarray,
    indices: np.ndarray,
    n_steps: np.ndarray,
    shares: np.ndarray,
    fixed: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    rate: float,
    reg: float,
    n_threads: int,
    draws: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The factors and biases of some rows, given the other side's factors, biases and counts.

    Without counts, the rows are users. Their factors minimise the BPR loss, and their biases a
    logistic loss of seen against unseen items. With counts, the rows are items. An item's BPR loss
    involves all that its users have seen, so the whole row minimises that logistic loss instead,
    in which a user who has not seen it weighs that user's count. `shares` holds each row's weights
    for the mean over its seen and over its unseen columns. Seen ones are taken from `draws`, which
    is laid out like `indices` and may repeat some columns in the place of others.
    """
    n_rows, k, dtype = len(n_steps), fixed[0].shape[1], fixed[0].dtype
    factors, bias = np.zeros((n_rows, k), dtype), np.zeros(n_rows, dtype)
    scratch = dense.aligned(n_threads, k + 64, dtype)
    batch = n_steps.cumsum() // int(n_threads * BATCH_WORK / (100 * k + 5000))
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, n_rows]):
        rows = slice(start, stop)
        _bpr.fold_in(
            indptr[start : stop + 1],
            indices,
            indices if draws is None else draws,
            n_steps[rows],
            shares[rows],
            *fixed,
            rate,
            reg,
            scratch,
            factors[rows],
            bias[rows],
            max(min(n_threads, stop - start), 1),
        )
    return factors, bias
