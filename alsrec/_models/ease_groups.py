"""Groups of items that share many users."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

_STEPS = 12
_SHARPENING = 0.7  # This power draws values away from the cut, so that whole clusters take sides.


def related_groups(by_item: csr_array, items: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Cut `items` in two, again and again, until no group has more than `size`."""
    n_groups = -(-len(items) // size)
    if n_groups <= 1:
        yield items
        return
    order = items[np.argsort(_positions(by_item[items]), kind="stable")]
    for half in np.split(order, [len(items) * (n_groups // 2) // n_groups]):
        yield from related_groups(by_item, np.sort(half), size)


def _positions(by_item: csr_array) -> np.ndarray:
    """A number for each item, from noise that is averaged over users and back many times."""
    of_users, of_items = (by_item.sum(axis=axis) + 1e-20 for axis in (0, 1))
    positions = np.random.default_rng(0).standard_normal(len(of_items), by_item.dtype)
    for _ in range(_STEPS):
        positions = by_item @ (by_item.T @ positions / of_users) / of_items
        positions -= np.median(positions)
        positions = np.sign(positions) * np.abs(positions) ** _SHARPENING
    return positions
