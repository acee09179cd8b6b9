"""Entries against dense arrays, on random shapes that include empty rows and matrices."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from alsrec._data.entries import Entries

pytestmark = pytest.mark.parametrize("weighted", [False, True])
SEEDS = range(100)


def draw(rng, n_rows, n_columns):
    """Values, with NaN for no entry. Some entries are zero."""
    values = rng.integers(4, size=(n_rows, n_columns)).astype(float)
    return np.where(rng.random(values.shape) < rng.choice([0, 0.3, 0.7, 1]), values, np.nan)


def entries_of(dense, weighted):
    present = ~np.isnan(dense)
    indptr, values = np.append(0, present.sum(axis=1).cumsum()), dense[present]
    columns = present.nonzero()[1].astype(np.int32)
    return Entries(indptr, columns, values, dense.shape[1], 2 * values if weighted else None)


def assert_holds(found, dense, weighted):
    for name, expected in vars(entries_of(dense, weighted)).items():
        assert_array_equal(getattr(found, name), expected, strict=True, err_msg=name)


def test_take_copies_rows_in_any_order_and_absent_ones_are_empty(weighted):
    for rng in map(np.random.default_rng, SEEDS):
        dense = draw(rng, n_rows := rng.integers(6), 4)
        rows = rng.integers(-1, n_rows + 2, rng.integers(8))
        padded = np.vstack([dense, np.full((2, 4), np.nan)])
        assert_holds(entries_of(dense, weighted).take(rows), padded[rows], weighted)


def test_stack_puts_rows_one_after_another(weighted):
    for rng in map(np.random.default_rng, SEEDS):
        parts = [draw(rng, rng.integers(4), 4) for _ in range(rng.integers(1, 4))]
        stacked = Entries.stack([entries_of(part, weighted) for part in parts])
        assert_holds(stacked, np.vstack(parts), weighted)


def test_with_cells_of_adds_zeros_and_finds_the_others_cells(weighted):
    for rng in map(np.random.default_rng, SEEDS):
        shape = rng.integers(6), rng.integers(1, 6)
        own, other = draw(rng, *shape), draw(rng, *shape)
        entries = entries_of(own, weighted)
        joined, places = entries.with_cells_of(entries_of(other, weighted))
        expected = np.where(np.isnan(own), 0 * other, own)
        assert_holds(joined, expected, weighted)
        assert_array_equal(np.argwhere(expected >= 0)[places], np.argwhere(other >= 0))
        assert not np.shares_memory(joined.values, entries.values)
