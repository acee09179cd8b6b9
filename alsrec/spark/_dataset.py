"""What a model may ask of entries that are cached on executors."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from alsrec._core import Dataset
from alsrec._core.dataset import blocks
from alsrec._data.entries import ITEMS, Entries
from alsrec._data.features import FeaturePair
from alsrec.spark._blocks import Merge
from alsrec.spark._cluster import Resources

T = TypeVar("T")

_DIGIT = 16  # The bits of the median that one job finds.


class SparkDataset(Dataset):
    """A `Dataset` that has no `entries`. A subclass says where the users' factors are held."""

    def __init__(self, resources: Resources, merge: Merge, features: FeaturePair) -> None:
        self.resources, self._merge, self.features = resources, merge, features
        self.shape, self.dtype, self.feedback = merge.shape, merge.dtype, merge.feedback

    def by_user(self, function: Callable[[Entries], T]) -> list[T]:
        """`function` of each cached block of users, in one job."""
        raise NotImplementedError

    def total(self, function: Callable[[Entries], np.ndarray]) -> np.ndarray:
        """The sum of the same, for results that are too large to gather from thousands."""
        return np.sum(self.by_user(function), axis=0)

    def summarize(self, function: Callable[[Entries], T]) -> list[T]:
        found = self.by_user(lambda entries: [*map(function, blocks(entries))])
        return [part for parts in found for part in parts]

    def median(self) -> float:
        """Find the two middle values digit by digit: positive floats sort as their bits do."""
        n_entries = int(self.counts(ITEMS).sum())
        ranks, found = [(n_entries - 1) // 2, n_entries // 2], [0, 0]
        for shift in range(8 * self.dtype.itemsize - _DIGIT, -1, -_DIGIT):
            tallies = self.total(partial(_next_digits, prefixes=found, shift=shift))
            for middle, prefix in enumerate(found):
                below = np.append(0, tallies[middle].cumsum())
                digit = int(np.searchsorted(below, ranks[middle], "right")) - 1
                ranks[middle] -= int(below[digit])
                found[middle] = prefix << _DIGIT | digit
        return float(np.array(found, f"u{self.dtype.itemsize}").view(self.dtype).mean())

    def _refuse_zeros(self) -> None:
        if not self.counts(ITEMS).any():
            raise ValueError("There is nothing to learn from: every count is zero.")


def _next_digits(entries: Entries, prefixes: list[int], shift: int) -> np.ndarray:
    """For each prefix, how often each digit follows it in the absolute values."""
    bits = np.abs(entries.values).view(f"u{entries.values.itemsize}") >> shift
    digits = ((bits[bits >> _DIGIT == prefix] % 2**_DIGIT).astype(int) for prefix in prefixes)
    return np.array([np.bincount(part, minlength=2**_DIGIT) for part in digits])
