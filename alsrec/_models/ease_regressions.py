"""Each item's ridge regression on the other items of its block.

With P the inverse of the block's Gram matrix plus the penalties, item i has the weight
``-P[i, j] / P[j, j]`` in the regression of item j.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from alsrec._data.entries import Entries
from alsrec._kernels import _inverse
from alsrec._kernels.neighbours import nearest_items
from alsrec._kernels.threads import serial_blas
from alsrec._models.ease_groups import related_groups

T = TypeVar("T")

#: A block has so many times as many items as the group that it is solved for.
OVERLAP = 4
_VOTES = 100  # The fewest neighbours that each item of a group puts forward for its block.


class Links(NamedTuple):
    """For each of some items, other items and what it adds to their scores."""

    neighbours: np.ndarray
    weights: np.ndarray

    def joined(self, items: np.ndarray, weights: np.ndarray) -> "Links":
        """As many links as before: the strongest of these and of the `weights` for `items`."""
        n = self.weights.shape[1]
        neighbours = np.hstack([self.neighbours, np.broadcast_to(np.int32(items), weights.shape)])
        weights = np.hstack([self.weights, weights])
        places = np.argpartition(np.abs(weights), -n, axis=1)[:, -n:]
        places = places + np.arange(0, weights.size, weights.shape[1])[:, None]
        return Links(neighbours.take(places), weights.take(places))


def block_around(
    group: np.ndarray,
    of_group: Entries,
    by_user: Entries,
    counts: np.ndarray,
    penalties: np.ndarray,
    size: int,
) -> np.ndarray:
    """At most `size` items: those that say most about the `group`, and last the group itself."""
    n_others = min(size, len(counts)) - len(group)
    norms = np.sqrt(counts + penalties)  # About the root of the penalised Gram matrix's diagonal.
    n_votes = max(_VOTES, 2 * n_others // len(group))
    neighbours, cosines = nearest_items(of_group, by_user, group, norms, 0, n_votes, 1)
    votes = np.bincount(neighbours.ravel(), cosines.ravel() ** 2, len(norms))
    votes[group] = -1
    return np.append(np.sort(np.argsort(-votes, kind="stable")[:n_others]), group)


@serial_blas  # OpenBLAS's threaded factorisation can crash on a large matrix.
def regress(by_item: Entries, penalties: np.ndarray, n_targets: int) -> np.ndarray:
    """A row for each item of a block, with its weights in the regressions of the last few."""
    rows = np.zeros((n_targets, len(penalties)), penalties.dtype)
    if not _inverse.last_rows(by_item, by_item.transpose(1), penalties, rows):
        raise ValueError(
            f"reg is too small for {rows.dtype} to tell items with the same users apart. Raise it."
        )
    own = np.arange(n_targets), np.arange(-n_targets, 0)
    rows /= -rows[own][:, None]
    rows[own] = 0
    return rows.T


def blocks_of(
    by_item: Entries, by_user: Entries, penalties: np.ndarray, size: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Each block's items, and how many at its end it is solved for. Unused items are in none."""
    items = np.flatnonzero(counts := by_item.counts)
    if len(items) <= size:
        yield items, len(items)
        return
    for group in related_groups(by_item.to_csr(), items, size // OVERLAP):
        block = block_around(group, by_item.take(group), by_user, counts, penalties, size)
        yield block, len(group)


def in_threads(function: Callable[..., T], tasks: Iterable[tuple], n_threads: int) -> Iterator[T]:
    """The results in order. Only one task a thread is under way, which bounds the memory."""
    pool, running = ThreadPoolExecutor(n_threads), list[Future[T]]()
    try:
        for task in tasks:
            if len(running) == n_threads:
                yield running.pop(0).result()
            running.append(pool.submit(function, *task))
        yield from (task.result() for task in running)
    finally:
        pool.shutdown(wait=False)  # Ctrl-C does not wait for a large block.


def strongest_links(
    by_user: Entries,
    penalties: np.ndarray,
    shaped: Callable[[np.ndarray, np.ndarray], np.ndarray],
    block_size: int,
    n_neighbours: int,
    n_threads: int,
) -> Links:
    """Each item's strongest weights, once they are ``shaped(weights, the items they score)``."""
    by_item, shape = by_user.transpose(n_threads), (len(penalties), n_neighbours)
    links = Links(np.zeros(shape, np.int32), np.zeros(shape, penalties.dtype))

    def solve(block: np.ndarray, n_targets: int) -> tuple[np.ndarray, np.ndarray]:
        weights = regress(by_item.take(block), penalties[block], n_targets)
        return block, shaped(weights, block[-n_targets:])

    blocks = blocks_of(by_item, by_user, penalties, block_size)
    for block, weights in in_threads(solve, blocks, n_threads):
        group = block[-weights.shape[1] :]
        for start in range(0, len(block), 256):  # So that the copies stay in the cache.
            rows, part = block[start : start + 256], weights[start : start + 256]
            old = Links(links.neighbours[rows], links.weights[rows])
            links.neighbours[rows], links.weights[rows] = old.joined(group, part)
    return links
