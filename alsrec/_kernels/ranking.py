"""Exact top-N search, in memory that does not grow with queries x items."""

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from alsrec._kernels._levels import load_kernel
from alsrec._kernels.growing import resized
from alsrec._kernels.sketch import Sketch
from alsrec._kernels.threads import batches, serial_blas

if TYPE_CHECKING:
    from alsrec._kernels import _top
else:
    _top = load_kernel("_top")

#: A sketch is made for factors of so many bytes, once so many lone queries have shown it will pay.
_SKETCH_BYTES, _SKETCH_QUERIES = 2**23, 30
#: For so many queries it pays to sort boosted items into tiles of their own. They are parted at
#: zero and at these quantiles of the boosts.
_RETILE_QUERIES, _BOOST_QUANTILES = 16, (0.5, 0.8, 0.97)


class Catalogue(NamedTuple):
    """Items that score ``scale * (factors @ query) + bias``. All arrays share one dtype."""

    factors: np.ndarray
    bias: np.ndarray | None = None
    scale: np.ndarray | None = None


class Lists(NamedTuple):
    """One ascending list of distinct items for each query, laid out as a CSR matrix."""

    indptr: np.ndarray
    indices: np.ndarray


class Boost(NamedTuple):
    """What is added to the scores of some distinct items."""

    items: np.ndarray
    amounts: np.ndarray


class Groups(NamedTuple):
    """The groups that items are in. There is at least one, which may be empty."""

    #: A list for each item, with int64 offsets and int32 groups.
    of_items: Lists
    #: The group of an item that is in just one, and otherwise -1.
    sole: np.ndarray
    #: For each group, the number of items that are in it alone.
    n_sole: np.ndarray
    #: For each item, a bit for each of the first 32 groups that it is in.
    bits: np.ndarray
    #: Whether any item is in several groups.
    overlap: bool

    @classmethod
    def of(cls, of_items: Lists) -> "Groups":
        starts, members = of_items = _for_kernel(of_items)
        sizes = np.diff(starts)
        sole, is_sole = np.full(len(sizes), -1, np.int32), sizes == 1
        sole[is_sole] = members[starts[:-1][is_sole]]
        n_sole = np.bincount(sole[is_sole], minlength=members.max(initial=0) + 1)
        sums = np.append(0, np.where(members < 32, np.int64(1) << members % 32, 0).cumsum())
        return cls(of_items, sole, n_sole, np.diff(sums[starts]).astype(np.uint32), sizes.max() > 1)

    @property
    def n_groups(self) -> int:
        return len(self.n_sole)


class Caps(NamedTuple):
    """A list may hold at most `most` items of each group."""

    groups: Groups
    most: int

    @property
    def longest(self) -> int:
        """A bound on the length of a list."""
        return len(self.groups.sole) - int(np.maximum(self.groups.n_sole - self.most, 0).sum())


class Found(NamedTuple):
    """Each query's items and scores, best first, laid out as a CSR matrix.

    A list may end in index -1 with a score of minus infinity.
    """

    indptr: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    def padded(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The items and the scores in `n` columns, which must be enough for the longest list."""
        shape = len(self.indptr) - 1, n
        if len(self.items) == math.prod(shape):
            return self.items.reshape(shape), self.scores.reshape(shape)
        items, scores = np.full(shape, -1, np.intp), np.full(shape, -np.inf, self.scores.dtype)
        filled = np.arange(n) < self.lengths[:, None]
        items[filled], scores[filled] = self.items, self.scores
        return items, scores

    def listed(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each item found for each of `queries`: the query, its rank from 0 and its place."""
        if len(queries) == 1 == len(self.indptr) - 1:
            ranks = (self.items >= 0).nonzero()[0]
            return queries.repeat(len(ranks)), ranks, ranks
        lengths = self.lengths[queries]
        owners = queries.repeat(lengths)
        ranks = np.arange(len(owners)) - (lengths.cumsum() - lengths).repeat(lengths)
        places = self.indptr[owners] + ranks
        real = self.items[places] >= 0
        return owners[real], ranks[real], places[real]


class Drafts:
    """Lists that several searches fill in turn. Each stays best first, and within the caps."""

    def __init__(self, room: np.ndarray, caps: Caps | None, catalogue: Catalogue) -> None:
        starts, factors = np.append(0, room.cumsum()), catalogue.factors
        items, scores = np.full(starts[-1], -1), np.full(starts[-1], -np.inf, factors.dtype)
        self.found, self.lengths = Found(starts, items, scores), np.zeros(len(room), np.int64)
        self.caps, self.n_items = caps, len(factors)


class SparseRows(Protocol):
    """A CSR matrix of contiguous arrays: int64 offsets, int32 columns and floating values."""

    @property
    def indptr(self) -> np.ndarray: ...
    @property
    def indices(self) -> np.ndarray: ...
    @property
    def values(self) -> np.ndarray: ...


class SparseScores(NamedTuple):
    """``s = weights @ links``: a row for each query, a column for each item."""

    #: Queries x m, with ascending distinct columns. Values have the catalogue's dtype.
    weights: SparseRows
    #: m x items, or None for the identity. Columns may be in any order, and zeros may pad a row.
    links: SparseRows | None


def _work_per_query(sparse: SparseScores) -> float:
    """Adding at a scattered place costs about as much as twenty multiply-adds."""
    lengths = [len(m.indices) / max(len(m.indptr) - 1, 1) for m in sparse if m is not None]
    return 20 * math.prod(lengths)


def sparse_pair_scores(
    sparse: SparseScores, rows: np.ndarray, columns: np.ndarray, n_items: int, n_threads: int
) -> np.ndarray:
    """``s[rows, columns]``, for pairs that the caller has checked are in range."""
    pairs = np.argsort(rows)  # So that each row of s is summed once.
    queries, counts = np.unique(np.asarray(rows, np.intp), return_counts=True)
    starts, columns = np.append(0, counts.cumsum()), np.ascontiguousarray(columns, np.int32)
    scores = np.empty(len(pairs), sparse.weights.values.dtype)
    for part in batches(len(queries), _work_per_query(sparse), n_threads):
        groups = queries[part], starts[part.start :], pairs
        _top.pair_scores(*sparse, n_items, *groups, columns, scores, min(n_threads, len(queries)))
    return scores


def row_norms(rows: np.ndarray) -> np.ndarray:
    """The length of each row, in float64 so that squares neither overflow nor vanish."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


def _scaled_norms(catalogue: Catalogue, items: np.ndarray | slice) -> np.ndarray:
    norms = row_norms(catalogue.factors[items])
    return norms if catalogue.scale is None else norms * np.abs(catalogue.scale[items])


def _unit_scale(factors: np.ndarray) -> np.ndarray:
    """What makes each row's length 1, or 0 for a row too short to have a direction."""
    norms = row_norms(factors)
    return (1 / np.where(norms > 1e-30, norms, np.inf)).astype(factors.dtype)


class RankingIndex:
    """A catalogue's items in order of falling norm, with a bound on each tile's scores.

    It holds at most a `Sketch` of the catalogue. After changing that in place, call `update`.
    With `by_cosine`, it keeps the catalogue's scale at one over each item's norm.
    """

    def __init__(self, catalogue: Catalogue, by_cosine: bool = False) -> None:
        if by_cosine:
            catalogue = catalogue._replace(scale=_unit_scale(catalogue.factors))
        self.catalogue, self.by_cosine = catalogue, by_cosine
        self._norms = _scaled_norms(catalogue, slice(None))
        # Norms within 2% count as equal, which keeps those items in the order of their memory.
        steps = np.round(-32 * np.log2(np.clip(self._norms, 1e-100, 1e100))).astype(np.int16)
        self._set_order(np.argsort(steps, kind="stable").astype(np.int32))
        self._max_norm, self._max_bias = self._bounds(self._order)
        self._n_updated = self._n_lone_queries = 0
        self._sketch: Sketch | None = None

    def _set_order(self, order: np.ndarray) -> None:
        self._order, self._places = order, np.empty_like(order)
        self._places[order] = np.arange(len(order))

    def _bounds(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = np.arange(0, len(order), _top.TILE)
        max_norm, bias = np.maximum.reduceat(self._norms[order], starts), self.catalogue.bias
        if bias is None:
            return max_norm, np.zeros_like(max_norm)
        return max_norm, np.maximum.reduceat(bias[order], starts).astype(np.float64)

    @property
    def needs_rebuild(self) -> bool:
        """Whether updates have so loosened the bounds that a new index would pay for itself."""
        return self._n_updated > len(self._order) // 8

    def update(self, catalogue: Catalogue, items: np.ndarray) -> None:
        """Follow a change to `items`, which include any appended ones, at a cost of their size."""
        old, new = len(self._order), len(catalogue.factors)
        if self.by_cosine and (scale := self.catalogue.scale) is not None:
            scale = resized(scale, new) if new > old else scale
            scale[items] = _unit_scale(catalogue.factors[items])
            catalogue = catalogue._replace(scale=scale)
        self.catalogue = catalogue
        if new > old:
            self._norms = resized(self._norms, new)
            self._order, self._places = resized(self._order, new), resized(self._places, new)
            self._order[old:] = self._places[old:] = np.arange(old, new)
            n_tiles = -(-new // _top.TILE)
            self._max_norm = resized(self._max_norm, n_tiles)
            self._max_bias = resized(self._max_bias, n_tiles)
        self._norms[items] = _scaled_norms(catalogue, items)
        tiles = self._places[items] // _top.TILE
        np.maximum.at(self._max_norm, tiles, self._norms[items])
        if catalogue.bias is not None:
            np.maximum.at(self._max_bias, tiles, catalogue.bias[items])
        if self._sketch is not None:
            self._sketch.write(self._places[items], items, catalogue.factors, catalogue.scale)
        self._n_updated += len(items)

    def boosted(self, boost: Boost, queries: np.ndarray) -> "RankingIndex":
        """A twin for one request, whose catalogue has `boost` in its bias."""
        self._sketch_for(len(queries))
        return _BoostedIndex(self, boost, queries)

    def _sketch_for(self, n_queries: int) -> Sketch | None:
        factors, _, scale = self.catalogue
        is_suited = factors.nbytes >= _SKETCH_BYTES and factors.dtype == np.float32
        if self._sketch is None and is_suited and n_queries < _top.MIN_GEMM:
            self._n_lone_queries += 1
            if self._n_lone_queries == _SKETCH_QUERIES:
                sketch = Sketch(factors.shape[1], _top.PANEL)
                sketch.write(np.arange(len(factors)), self._order, factors, scale)
                self._sketch = sketch
        return self._sketch

    def unit_rows(self, items: np.ndarray) -> np.ndarray:
        """The factors of `items` at length 1: the queries whose scores are cosines."""
        factors = self.catalogue.factors[items]
        return factors * _unit_scale(factors)[:, None]

    def top(
        self,
        queries: np.ndarray,
        n: int | np.ndarray,
        *,
        sparse: SparseScores | None = None,
        allowed: np.ndarray | None = None,
        banned: np.ndarray | None = None,
        excluded: Lists | None = None,
        candidates: Lists | None = None,
        drafts: Drafts | None = None,
        n_threads: int = 1,
    ) -> Found:
        """The `n` best items of each query and their scores, best first, then lowest index first.

        `n` is at least 1, and may differ by query. `sparse` is added to the catalogue's scores.

        `allowed` and `banned` hold ascending distinct items and apply to every query. `excluded`
        and `candidates` have a list for each query. The caller has checked that all are in range.

        With `drafts`, those get the best items that fit, until they have `n`. What is returned is
        then of no use.
        """
        factors, bias, scale = self.catalogue
        queries = np.ascontiguousarray(queries, factors.dtype)
        starts = np.zeros(len(queries) + 1, np.int64)
        starts[1:] = n
        size = int(starts.cumsum(out=starts)[-1])
        items, scores = np.empty(size, np.intp), np.empty(size, factors.dtype)
        order, bounds = self._order, (self._max_norm, self._max_bias)
        if allowed is not None and candidates is not None:
            kept = np.isin(candidates.indices, allowed)
            candidates = Lists(np.r_[0, kept.cumsum()][candidates.indptr], candidates.indices[kept])
        elif allowed is not None:
            order = order[np.sort(self._places[allowed])]
            bounds = self._bounds(order)
        if not len(order) or not size:
            return Found(starts, np.full_like(items, -1), np.full_like(scores, -np.inf))

        norms = row_norms(queries)
        sketch = self._sketch_for(len(queries)) if order is self._order else None
        weights, links = sparse or (None, None)
        # The order holds only allowed items, but the sparse part may name others.
        allowed = None if allowed is None or sparse is None else allowed.astype(np.int32)
        banned = None if banned is None else np.ascontiguousarray(banned, np.int32)
        excluded, candidates = (each and _for_kernel(each) for each in (excluded, candidates))
        # A place in a heap costs about as much as a thousand multiply-adds.
        work = len(order) * factors.shape[1] / 4 + 1000 * size / len(queries)
        work += 0 if sparse is None else _work_per_query(sparse)
        with serial_blas if len(queries) >= _top.MIN_GEMM else nullcontext():
            for rows in batches(len(queries), work, n_threads, step=_top.MIN_GEMM):
                _top.top(
                    queries[rows],
                    norms[rows],
                    factors,
                    scale,
                    bias,
                    order,
                    *bounds,
                    self._norms,
                    sketch.codes if sketch else None,
                    sketch.terms if sketch else None,
                    weights,
                    links,
                    rows.start,
                    allowed,
                    banned,
                    *_of_rows(excluded, rows),
                    *_of_rows(candidates, rows),
                    drafts,
                    starts[rows.start : rows.stop + 1],
                    items,
                    scores,
                    min(n_threads, rows.stop - rows.start),
                )
        return Found(starts, items, scores)


class _BoostedIndex(RankingIndex):
    """It shares the arrays of the index that it was made from, and never writes to them."""

    def __init__(self, index: RankingIndex, boost: Boost, queries: np.ndarray) -> None:
        vars(self).update(vars(index))
        (factors, bias, scale), (items, amounts) = index.catalogue, boost
        bias = np.zeros(len(factors), factors.dtype) if bias is None else bias.copy()
        bias[items] += amounts
        self.catalogue = Catalogue(factors, bias, scale)
        self._n_lone_queries = _SKETCH_QUERIES  # A twin does not live to gain from its own sketch.
        if len(queries) < _RETILE_QUERIES or not amounts.any():
            self._max_bias = self._max_bias.copy()
            tiles = self._places[items] // _top.TILE
            np.maximum.at(self._max_bias, tiles, bias[items].astype(np.float64))
        else:
            self._retile(boost, queries)

    def _retile(self, boost: Boost, queries: np.ndarray) -> None:
        """Put items of like boosts together, since one would keep its tile from being skipped."""
        items, amounts = boost
        steps = np.unique([0, *np.quantile(amounts, _BOOST_QUANTILES)])
        levels = np.full(len(self._order), -steps.searchsorted(0), np.int8)
        levels[self._places[items]] = -steps.searchsorted(amounts)
        order = self._order[np.argsort(levels, kind="stable")]
        max_norm, max_bias = self._bounds(order)
        # The likeliest tiles go first, so that lists are soon hard to beat. A short one stays last.
        n_whole = len(order) // _top.TILE
        hopes = np.median(row_norms(queries[:256])) * max_norm + max_bias
        tiles = np.append(np.argsort(-hopes[:n_whole]), np.arange(n_whole, len(hopes)))
        whole = order[: n_whole * _top.TILE].reshape(-1, _top.TILE)
        whole[:] = whole[tiles[:n_whole]]
        self._set_order(order)
        self._max_norm, self._max_bias, self._sketch = max_norm[tiles], max_bias[tiles], None


def _for_kernel(lists: Lists) -> Lists:
    return Lists(
        np.ascontiguousarray(lists.indptr, np.int64), np.ascontiguousarray(lists.indices, np.int32)
    )


def _of_rows(lists: Lists | None, rows: slice) -> tuple[np.ndarray | None, np.ndarray | None]:
    if lists is None:
        return None, None
    return lists.indptr[rows.start : rows.stop + 1], lists.indices
