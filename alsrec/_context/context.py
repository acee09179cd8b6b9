"""What a Recommender with context columns keeps beside its model."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from alsrec._context.columns import ContextColumn, Values, codes_of
from alsrec._context.effect import OF_ANY_ITEM, OF_RATINGS, OF_SEEN_ITEMS, PARTS, Effect
from alsrec._context.log import ContextLog
from alsrec._context.sparse_table import keys_of
from alsrec._core import Journal, require
from alsrec._data.entries import USERS
from alsrec._data.feedback import Cells


@dataclass(repr=False)
class Context:
    columns: list[ContextColumn]
    log: ContextLog
    #: One for each column, once learned. They are replaced and never changed, so twins share them.
    effects: list[Effect] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        columns: list[ContextColumn],
        cells: Cells,
        moments: np.ndarray | None,
        values: list[Values],
    ) -> Self:
        """These events alone. The columns are copied, with just the values that they have."""
        columns = [column.select(slice(0)) for column in columns]
        return cls(columns, _logged(columns, cells, moments, values, Journal()))

    def copy(self) -> Self:
        columns = [column.select() for column in self.columns]
        return replace(self, columns=columns, log=self.log.take(np.ones(len(self.log), bool)))

    def append(
        self, cells: Cells, moments: np.ndarray | None, values: list[Values], journal: Journal
    ) -> None:
        self.log.append(_logged(self.columns, cells, moments, values, journal), journal)

    def remove_pairs(self, users: np.ndarray, items: np.ndarray, journal: Journal) -> None:
        keys, log = keys_of(users, items), self.log
        journal.set(self, "log", log.take(~np.isin(keys_of(log.users, log.items), keys)))
        journal.set(self, "effects", [effect.without_pairs(keys) for effect in self.effects])

    def without(self, side: int, removed: np.ndarray) -> Self:
        """A twin with no effects, which lacks some users or items and the values only they had."""
        log = self.log.take(~np.isin((self.log.users, self.log.items)[side], removed))
        ids = log.users if side == USERS else log.items
        ids -= np.searchsorted(removed, ids)
        columns = []
        for column, codes in zip(self.columns, log.codes.T, strict=True):
            is_used = np.bincount(codes + 1, minlength=len(column.index) + 1)[1:] > 0
            codes[:] = np.append(is_used.cumsum() - 1, -1)[codes]
            columns.append(column.select(is_used))
        return type(self)(columns, log)

    @property
    def weights(self) -> np.ndarray:
        """A row for each column, and a column for each of `PARTS`."""
        return np.array([effect.weights for effect in self.effects])

    def blank_effects(self, weights: np.ndarray) -> list[Effect]:
        sizes = (max(len(column.index), 1) for column in self.columns)
        return [Effect(np.zeros(n, bool), own) for n, own in zip(sizes, weights, strict=True)]

    def report(self, are_ratings: bool) -> dict[str | int, dict[str, float]]:
        parts = OF_RATINGS if are_ratings else OF_ANY_ITEM + OF_SEEN_ITEMS
        return {
            column.key: {PARTS[p]: float(effect.weights[p] * effect.has(p)) for p in parts}
            for column, effect in zip(self.columns, self.effects, strict=True)
        }

    def check(self, shape: tuple[int, int], n_columns: int, factors: np.ndarray) -> None:
        """Raise if a file's context does not suit its ids, its table's width and its catalogue."""
        log, columns = self.log, self.columns
        fits = 0 < len(columns) == len(self.effects) == log.codes.shape[1]
        fits &= all(type(c.position) is int and 0 <= c.position < n_columns for c in columns)
        fits &= all(isinstance(column.name, str | None) for column in columns)
        require(fits, "the context columns are wrong")
        sizes = [len(column.index) for column in columns]
        fits = bool(((log.codes >= -1) & (log.codes < sizes)).all() and (log.weights > 0).all())
        for ids, size in zip((log.users, log.items), shape, strict=True):
            fits &= bool(((ids >= 0) & (ids < size)).all())
        require(fits and log.values.dtype == factors.dtype, "the events in context are wrong")
        for effect in self.effects:
            effect.check(shape, factors)


def _logged(
    columns: list[ContextColumn],
    cells: Cells,
    moments: np.ndarray | None,
    values: list[Values],
    journal: Journal,
) -> ContextLog:
    for column, own in zip(columns, values, strict=True):
        column.add(own, journal)
    return ContextLog.of(cells, moments, codes_of(columns, values))
