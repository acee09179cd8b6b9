"""What the values of one column add to a score: a weighted sum of `PARTS`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from alsrec._context.sparse_table import SparseTable, keys_of, places_of
from alsrec._core import require, saved

PARTS = "offset", "user_bias", "shift", "item_bias", "seen_item_bias", "habit"
OFFSET, USER_BIAS, SHIFT, ITEM_BIAS, SEEN_ITEM_BIAS, HABIT = range(len(PARTS))
OF_RATINGS = OFFSET, USER_BIAS, SHIFT, ITEM_BIAS
#: Of counts. The second two are only for items that the user has had.
OF_ANY_ITEM, OF_SEEN_ITEMS = (SHIFT, ITEM_BIAS), (SEEN_ITEM_BIAS, HABIT)

_BLOCK = 4096


class Pairs(NamedTuple):
    """Users and items to score, with -1 for an unknown one."""

    users: np.ndarray
    items: np.ndarray
    #: A column for each column of context.
    codes: np.ndarray
    are_seen: np.ndarray | bool = False


@dataclass(frozen=True)
class Effect:
    """A part that is None adds nothing.

    A table of biases has a row for each value, after one that all known values share.
    """

    #: Which values had events. Any other, like a later one, is no context.
    known: np.ndarray = saved("known", "values", np.bool_)
    weights: np.ndarray = saved("weights", "parts", np.float64)
    offsets: np.ndarray | None = saved("offsets", "values", default=None)
    #: What each value adds to the query's vector and, in a last column, to its offset.
    shifts: np.ndarray | None = saved("shifts", "values width", default=None)
    user_biases: SparseTable | None = saved("user_biases", default=None)
    item_biases: SparseTable | None = saved("item_biases", default=None)
    #: The biases of pairs of a user and an item, with a column for each key in `pairs`.
    habits: SparseTable | None = saved("habits", default=None)
    pairs: np.ndarray | None = saved("pairs", "pairs", np.int64, default=None)

    def codes(self, codes: np.ndarray) -> np.ndarray:
        """The codes, with -1 for those that are not known."""
        is_known = (codes < len(self.known)) & self.known.take(codes, mode="clip")
        return np.where(is_known, codes, -1)

    def has(self, part: int) -> bool:
        biases = self.item_biases
        held = self.offsets, self.user_biases, self.shifts, biases, biases, self.habits
        return bool(self.weights[part]) and held[part] is not None

    def part(self, part: int, pairs: Pairs, column: int, factors: np.ndarray) -> np.ndarray:
        """One of `PARTS` for each pair, before its weight. This effect is that of `column`."""
        users, items, codes = pairs.users, pairs.items, self.codes(pairs.codes[:, column])
        found = np.zeros(len(codes), factors.dtype)
        if part == OFFSET and self.offsets is not None:
            found = self.offsets[codes]
        elif part == SHIFT and self.shifts is not None:
            for start in range(0, len(codes), _BLOCK):
                block = slice(start, start + _BLOCK)
                shifts = self.shifts[codes[block]]
                found[block] = np.vecdot(shifts[:, :-1], factors[items[block]]) + shifts[:, -1]
            found *= items >= 0
        elif part == USER_BIAS and self.user_biases:
            found = _biases(self.user_biases, codes, users)
        elif part in (ITEM_BIAS, SEEN_ITEM_BIAS) and self.item_biases:
            found = _biases(self.item_biases, codes, items)
        elif part == HABIT and self.habits and self.pairs is not None:
            found = _biases(self.habits, codes, places_of(self.pairs, keys_of(users, items)))
        return found * ((codes >= 0) & (pairs.are_seen if part in OF_SEEN_ITEMS else True))

    def without_pairs(self, keys: np.ndarray) -> Self:
        """The same, less the habits of some pairs."""
        if self.habits is None or self.pairs is None:
            return self
        if not (kept := ~np.isin(self.pairs, keys)).any():
            return replace(self, habits=None, pairs=None)
        return replace(self, habits=self.habits.with_columns(kept), pairs=self.pairs[kept])

    def check(self, shape: tuple[int, int], factors: np.ndarray) -> None:
        """Raise unless this suits a model with such users, items and catalogue."""
        fits = len(self.weights) == len(PARTS) and (self.habits is None) == (self.pairs is None)
        fits &= self.shifts is None or self.shifts.shape[1] == factors.shape[1] + 1
        sizes = *shape, 0 if self.pairs is None else len(self.pairs)
        arrays = [self.offsets, self.shifts]
        for table, size in zip(
            (self.user_biases, self.item_biases, self.habits), sizes, strict=True
        ):
            if table is not None:
                table.check(size)
                arrays.append(table.values)
        fits &= all(array is None or array.dtype == factors.dtype for array in arrays)
        require(fits, "the effect of a context does not match the model")


def _biases(table: SparseTable, codes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return table.at(codes + 1, columns) + table.at(0 * codes, columns)


def added_scores(
    effects: list[Effect], pairs: Pairs, factors: np.ndarray, parts: Iterable[int]
) -> np.ndarray:
    """The weighted sum of some parts of all columns' effects."""
    total = np.zeros(len(pairs.users), factors.dtype)
    for part in parts:
        for column, effect in enumerate(effects):
            if effect.has(part):
                total += effect.weights[part].item() * effect.part(part, pairs, column, factors)
    return total
