"""Each user's events in order, as baskets and the windows before them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from alsrec._core import saved
from alsrec._core.dataset import blocks
from alsrec._data.entries import Entries
from alsrec._kernels.timing import MOST_STEPS
from alsrec._kernels.windows import Baskets
from alsrec._time.clock import as_integers

# A sequence opens with a basket of this one item, so that a user with no events has a vector too.
# The model's rows are the items' own, moved up by one.
START = 0


def decay_of(exponent: float) -> np.ndarray:
    """The weight of an item from 1, 2, ... baskets ago."""
    return (np.arange(1.0, MOST_STEPS + 1) ** -exponent).astype(np.float32)


@dataclass(frozen=True)
class Sequences:
    baskets: Baskets
    #: Each event's weight, which is 0 for START.
    weights: np.ndarray
    #: Where each user's baskets begin, and the last one's end.
    bounds: np.ndarray

    @classmethod
    def of(cls, log: Entries, exponent: float, dtype: np.dtype, closed: bool = False) -> Self:
        """If `closed`, each user gets a last, empty basket, whose window foretells the future."""
        parts = zip(*(_in_order(block, dtype, closed) for block in blocks(log)), strict=True)
        items, weights, sizes, lengths = map(np.concatenate, parts)
        bounds, decay = np.append(0, lengths.cumsum()), decay_of(exponent)
        depth = np.arange(len(sizes), dtype=np.int32) - np.int32(bounds[:-1]).repeat(lengths)
        depth = np.minimum(depth, MOST_STEPS, out=depth).astype(np.uint8)
        squares = np.zeros(len(sizes), np.float32)
        for step, weight in enumerate(decay[: depth.max(initial=0)].tolist(), 1):
            squares[step:] += (depth[step:] >= step) * sizes[:-step] * np.float32(weight**2)
        norm = 1 / np.sqrt(np.maximum(squares, np.float32(1e-30)))
        starts = np.append(0, sizes.cumsum(dtype=np.int64))
        return cls(Baskets(starts, items, depth, decay, norm), weights, bounds)

    def next_queries(self, inputs: np.ndarray, n_threads: int) -> np.ndarray:
        """Each user's vector, if the sequences are closed."""
        return self.baskets.queries(self.bounds[1:] - 1, inputs, n_threads)

    def last_window(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the window before the very last basket, and their weights."""
        baskets, depth = self.baskets, int(self.baskets.depth[-1])
        starts = baskets.starts[-depth - 2 : -1]
        weights = baskets.norm[-1] * baskets.decay[:depth][::-1].repeat(np.diff(starts))
        return baskets.items[starts[0] :], weights

    def by_item(self, n_rows: int, n_threads: int) -> Entries:
        """For each of the model's rows, the baskets that hold it, with the events' weights."""
        events = Entries(self.baskets.starts, self.baskets.items, self.weights, n_rows)
        return events.transpose(n_threads)


@dataclass(frozen=True)
class EventWeights:
    """An event's w is its own weight times ``scale * (its item's users) ** -damping``."""

    scale: float = saved("scale")
    damping: float = saved("damping")

    @classmethod
    def fit(cls, sequences: Sequences, counts: np.ndarray, alpha: float, damping: float) -> Self:
        """Turn the events' own weights into their w, in place, at a mean of `alpha`."""
        weights, of_items = sequences.weights, cls(1.0, damping)(counts)
        weights *= np.append(0, of_items).astype(weights.dtype)[sequences.baskets.items]
        scale = float(alpha * np.count_nonzero(weights) / weights.sum(dtype=float))
        weights *= scale
        return cls(scale, float(damping))

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        return self.scale * np.maximum(counts, 1.0) ** -self.damping


def _in_order(log: Entries, dtype: np.dtype, closed: bool) -> tuple[np.ndarray, ...]:
    """The events' rows and weights, the baskets' sizes, and each user's number of baskets."""
    users, n_users = log.row_numbers(), log.shape[0]
    # A stable sort by user and time leaves each basket's items in ascending order.
    keys = (users.astype(np.int64) << 32) + as_integers(log.values)
    order = np.argsort(keys, kind="stable")
    keys, items = keys[order], log.indices[order]
    opens = np.ones(len(keys), bool)
    opens[1:] = keys[1:] != keys[:-1]
    kept = opens.copy()
    kept[1:] |= items[1:] != items[:-1]  # An item counts once in a basket.
    users, opens, n_marks = users[kept], opens[kept], 1 + closed
    lengths = np.bincount(users[opens], minlength=n_users) + n_marks
    sizes = np.bincount(opens.cumsum() + n_marks * users, minlength=lengths.sum()).astype(np.int32)
    sizes[lengths.cumsum() - lengths] = 1
    places = np.arange(1, len(users) + 1) + users
    rows, weights = (
        np.full(len(users) + n_users, START, np.int32),
        np.zeros(len(users) + n_users, dtype),
    )
    rows[places] = items[kept] + 1
    weights[places] = 1 if log.weights is None else log.weights[order][kept]
    return rows, weights, sizes, lengths
