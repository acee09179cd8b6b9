"""Every event with its context. Unlike the histories, it never merges those of one pair."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from alsrec._core import Journal, saved
from alsrec._data.entries import scramble
from alsrec._data.feedback import Cells

_TEST_SHARE = 0.1


@dataclass
class ContextLog:
    users: np.ndarray = saved("users", "events", np.int32)
    items: np.ndarray = saved("items", "events", np.int32)
    values: np.ndarray = saved("values", "events")
    weights: np.ndarray = saved("weights", "events")
    #: Zeros without a time column.
    moments: np.ndarray = saved("moments", "events", np.float32)
    codes: np.ndarray = saved("codes", "events columns", np.int32)

    @classmethod
    def of(cls, cells: Cells, moments: np.ndarray | None, codes: np.ndarray) -> Self:
        users, items, values, weights = cells
        weights = np.ones_like(values) if weights is None else weights.copy()
        moments = np.zeros(len(values), np.float32) if moments is None else moments
        ids = users.astype(np.int32), items.astype(np.int32)
        return cls(*ids, values.copy(), weights, moments, codes)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def cells(self) -> Cells:
        return Cells(self.users, self.items, self.values, self.weights)

    def take(self, kept: np.ndarray) -> Self:
        return type(self)(*(getattr(self, part.name)[kept] for part in fields(self)))

    def append(self, more: Self, journal: Journal) -> None:
        rows = np.arange(len(self), len(self) + len(more))
        for part in fields(self) if len(more) else ():
            journal.write(self, part.name, rows, getattr(more, part.name))

    def hashes(self) -> np.ndarray:
        """A random number for each event, whatever their order. Equal events get different ones."""
        hashes = np.zeros(len(self), np.uint64)
        bits = (part.astype(np.float32).view(np.int32) for part in (self.values, self.moments))
        for part in (self.users, self.items, *bits, *self.codes.T):
            hashes = scramble(hashes + part.astype(np.uint64) + np.uint64(1))
        order = np.argsort(hashes)
        ordered = hashes[order]
        repeats = np.arange(len(self)) - np.searchsorted(ordered, ordered)
        hashes[order] = scramble(ordered + repeats.astype(np.uint64))
        return hashes

    def split(self) -> tuple[Self, Self]:
        """Most events, and the latest tenth or else a random one. That is in random order."""
        held = self.moments >= np.quantile(self.moments, 1 - _TEST_SHARE)
        if held.mean() > 0.5:  # Times are too alike to cut by.
            held = self.hashes() < np.uint64(_TEST_SHARE * 2**64)
        test = self.take(held)
        return self.take(~held), test.take(np.argsort(test.hashes()))
