"""Which items a search may return, from indices that a user gave."""

from collections.abc import Callable, Set
from typing import Any, NamedTuple, overload

import numpy as np
from scipy import sparse

from alsrec._data.entries import Entries
from alsrec._data.sparse_input import check_structure
from alsrec._kernels.ranking import Boost, Caps, Lists

#: Takes lists of items. What it returns takes a place in each list, and says how like the item
#: there each item of that list is, up to 1.
Similarity = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]


class Rules(NamedTuple):
    """What shapes a list besides the model's scores. The rules are the same for every query."""

    boost: Boost | None = None
    caps: Caps | None = None
    reserved: np.ndarray | None = None
    reserved_share: float = 0.0
    diversity: float = 0.0
    similarity: Similarity | None = None


class Filters(NamedTuple):
    """The filters of `RankingIndex.top`, in range and in order, and the rules for the rest."""

    allowed: np.ndarray | None = None
    banned: np.ndarray | None = None
    candidates: Lists | None = None
    excluded: Lists | None = None
    rules: Rules = Rules()

    def without(self, seen: Entries) -> "Filters":
        """These filters, with `seen` excluded too."""
        if self.excluded is None:
            return self._replace(excluded=Lists(seen.indptr, seen.indices))
        parts = seen, self.excluded
        queries = [np.arange(seen.shape[0]).repeat(np.diff(part.indptr)) for part in parts]
        items = np.concatenate([part.indices for part in parts])
        return self._replace(excluded=pair_lists(np.concatenate(queries), items, seen.shape))

    def for_queries(self, queries: np.ndarray, n_items: int) -> "Filters":
        """These filters for some of their queries, which may repeat."""

        def take(lists: Lists | None) -> Lists | None:
            if lists is None:
                return None
            rows = Entries(lists.indptr, lists.indices, lists.indices, n_items).take(queries)
            return Lists(rows.indptr, rows.indices)

        return self._replace(candidates=take(self.candidates), excluded=take(self.excluded))


def pair_lists(queries: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> Lists:
    """Lists from pairs in any order. A pair that holds -1 is left out."""
    kept = (queries >= 0) & (items >= 0)
    matrix = sparse.csr_array((kept[kept], (queries[kept], items[kept])), shape=shape)
    return Lists(matrix.indptr, matrix.indices)


@overload
def read_indices(values: None, name: str, size: int, *, as_set: bool = True) -> None: ...
@overload
def read_indices(values: Any, name: str, size: int, *, as_set: bool = True) -> np.ndarray: ...
def read_indices(values: Any, name: str, size: int, *, as_set: bool = True) -> np.ndarray | None:
    """Indices below `size`, given as such or as a mask. With `as_set`, sorted and distinct."""
    if values is None:
        return None
    indices = _as_array(values)
    if indices.dtype == bool and indices.shape == (size,):
        return np.flatnonzero(indices)
    if indices.ndim > 1:
        raise ValueError(f"{name} must be one list of indices, but has shape {indices.shape}.")
    indices = _in_range(indices, name, 0, size)
    if as_set:
        _refuse_numeric_mask(indices, name, size)
    return np.unique(indices) if as_set else indices


def read_index_lists(values: Any, name: str, shape: tuple[int, int]) -> Lists | None:
    """A list of indices for each user, or a matrix that is non-zero there. Skips index -1."""
    if values is None:
        return None
    if sparse.issparse(values):
        check_structure(values, name)
        rows, matrix = None, values
    else:
        rows = [
            _as_array(row) for row in (values.to_numpy() if hasattr(values, "columns") else values)
        ]
        if len(rows) != shape[0]:
            raise ValueError(f"{name} has {len(rows)} lists, but X has {shape[0]} users.")
        if all(row.dtype == bool for row in rows):
            rows, matrix = None, np.array(rows)
    if rows is None:
        if matrix.shape != shape:
            raise ValueError(f"{name} has shape {matrix.shape}, but X has shape {shape}.")
        cells = matrix.nonzero()
        return pair_lists(cells[0], cells[1], shape)
    for row in rows:
        _refuse_numeric_mask(row, name, shape[1])
    items = _in_range(
        np.concatenate([row if row.size else np.empty(0, int) for row in rows]), name, -1, shape[1]
    )
    return pair_lists(np.arange(shape[0]).repeat([*map(len, rows)]), items, shape)


def _as_array(values: Any) -> np.ndarray:
    return np.atleast_1d(list(values) if isinstance(values, Set) else values)


def _in_range(indices: np.ndarray, name: str, lowest: int, size: int) -> np.ndarray:
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(
            f"{name} must hold integer indices, but holds {indices.item(0)!r}. "
            "To use raw ids, wrap the model in a Recommender."
        )
    if (outside := (indices < lowest) | (indices >= size)).any():
        raise ValueError(
            f"{name} holds {indices[outside][0]}, but indices go from 0 to {size - 1}."
        )
    return indices.astype(np.intp)


def _refuse_numeric_mask(indices: np.ndarray, name: str, size: int) -> None:
    if len(indices) == size > 2 and np.isin(indices, (0, 1)).all():
        raise ValueError(
            f"{name} looks like a mask of 0 and 1. Pass it as booleans, or as indices."
        )
