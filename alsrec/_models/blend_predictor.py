"""The weighted sum of several models' scores, as one score of the usual form.

The members' factors stand side by side and their links one above another, so one search serves all.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from alsrec._core import BaseModel, Predictor, Profiles, Query, Search, Update, require, saved
from alsrec._data.entries import ITEMS, Entries
from alsrec._kernels import dense
from alsrec._kernels.neighbours import sparse_squares
from alsrec._kernels.ranking import Catalogue, row_norms
from alsrec._kernels.threads import serial_blas


def _columns(catalogue: Catalogue, items: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Some items' factors and last their bias, which each query may scale differently."""
    factors = catalogue.factors[items]
    bias = np.zeros_like(factors[:, 0]) if catalogue.bias is None else catalogue.bias[items]
    return np.column_stack([factors, bias])


@dataclass(eq=False)
class WeightedSum(Predictor):
    """It scores, explains and finds neighbours, but follows no update."""

    weights: np.ndarray = saved("weights", "members", np.float64)
    #: Each member's `_columns` over its unit, which makes the longest row 1. Else the member with
    #: the largest factors would loosen the bounds of the search.
    table: np.ndarray = saved("table", "items width")
    units: np.ndarray = saved("units", "members", np.float64)
    #: Of the table's columns. None for ratings, which are on one scale already.
    covariance: np.ndarray | None = saved("covariance", "width width", np.float64)
    parts: Sequence[Predictor] = field(default=(), repr=False)
    #: The stacked links of several members, once a query has needed them.
    _links: Entries | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, parts: Sequence[Predictor], weights: Any, standardise: bool, **rest: Any) -> Self:
        blocks = [_columns(part.catalogue()) for part in parts]
        units = np.array([row_norms(block).max() or 1.0 for block in blocks])
        table = np.hstack(
            [block / unit for block, unit in zip(blocks, units.tolist(), strict=True)]
        )
        covariance = None
        if standardise:
            covariance = dense.gram(table - table.mean(axis=0), None, 1) / len(table)
        return cls(np.array(weights, float), table, units, covariance, parts, **rest)

    def catalogue(self) -> Catalogue:
        return Catalogue(self.table)

    def item_factors(self) -> np.ndarray | None:
        """Those of the heaviest member that has any."""
        heaviest = np.argsort(-self.weights, kind="stable")[: np.count_nonzero(self.weights)]
        found = (self.parts[member].item_factors() for member in heaviest)
        return next((factors for factors in found if factors is not None), None)

    def unknown_item(self) -> Catalogue:
        rows = self._rows([part.unknown_item() for part in self.parts])
        return Catalogue(rows, np.zeros(1, self.dtype))

    def _rows(self, catalogues: list[Catalogue], items: Any = slice(None)) -> np.ndarray:
        pairs = zip(catalogues, self.units.tolist(), strict=True)
        return np.hstack([_columns(catalogue, items) / unit for catalogue, unit in pairs])

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        return self._summed([part.profiles(query, n_threads) for part in self.parts], n_threads)

    @serial_blas
    def scales(self, profiles: list[Profiles], n_threads: int) -> np.ndarray:
        """Members x queries: the weight over the spread of the query's scores for all items."""
        spreads = np.ones((len(profiles), len(profiles[0].vectors)))
        if self.covariance is not None:
            ends = np.cumsum([0, *(own.vectors.shape[1] + 1 for own in profiles)])
            for member, (own, (start, stop)) in enumerate(
                zip(profiles, pairwise(ends), strict=True)
            ):
                vectors = np.column_stack([own.vectors, np.ones(len(own.vectors))])
                vectors *= self.units[member]
                squares = np.vecdot(vectors @ self.covariance[start:stop, start:stop], vectors)
                if own.sparse is not None:
                    squares += sparse_squares(own.sparse, self.n_items, n_threads) / self.n_items
                # A member that scores all items alike has no say.
                spreads[member] = np.sqrt(np.where(squares > 1e-30, squares, np.inf))
        return self.weights[:, None] / spreads

    def _summed(self, profiles: list[Profiles], n_threads: int, bias: float = 1) -> Profiles:
        scales = self.scales(profiles, n_threads).astype(self.dtype)
        blocks, offsets, amounts, links = [], np.zeros_like(scales[0]), [], []
        for own, scale, unit in zip(profiles, scales, self.units.tolist(), strict=True):
            blocks += [own.vectors * (unit * scale)[:, None], (bias * unit * scale)[:, None]]
            offsets += scale * own.offsets
            if own.amounts is not None:
                assert own.links is not None
                values = own.amounts.values * scale.repeat(own.amounts.counts)
                amounts.append(replace(own.amounts, values=values))
                links.append(own.links)
        if len(amounts) < 2:
            return Profiles(np.hstack(blocks), offsets, *amounts, *links)
        if self._links is None:
            self._links = Entries.stack(links)
        joined = sparse.hstack([part.to_csr() for part in amounts], format="csr")
        return Profiles(np.hstack(blocks), offsets, Entries.from_csr(joined), self._links)

    def explain(
        self, query: Query, item: int, n_threads: int
    ) -> tuple[np.ndarray, dict[str, float]]:
        scales = self.scales([part.profiles(query, 1) for part in self.parts], 1)[:, 0]
        shares, named = np.zeros(len(query.history.values)), defaultdict[str, float](float)
        for part, scale in zip(self.parts, scales.tolist(), strict=True):
            own_shares, own_named = part.explain(query, item, n_threads)
            shares += scale * own_shares
            for name, value in own_named.items():
                named[name] += scale * value
        return shares, dict(named)

    def neighbour_search(self, items: np.ndarray, n_threads: int) -> Search:
        """The blend of the members' own searches. A mean rating goes with no item in particular."""
        found = [part.neighbour_search(items, n_threads).profiles for part in self.parts]
        found = [own._replace(offsets=np.zeros(len(items), self.dtype)) for own in found]
        bias = self.covariance is not None
        return Search(self.index(), self._summed(found, n_threads, bias), least=0)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_links": None}


@dataclass(eq=False)
class BlendPredictor(WeightedSum):
    #: The names and the fitted models whose predictors are the `parts`.
    members: list[tuple[str, BaseModel]] = saved("members", default_factory=list, repr=False)
    _for_lists: Predictor | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self.parts = [model.predictor_ for _, model in self.members]

    @property
    def needs_history(self) -> bool:  # type: ignore[override]
        return any(part.needs_history for part in self.parts)

    @property
    def n_users(self) -> int | None:
        return next((part.n_users for part in self.parts if part.n_users is not None), None)

    def n_features(self, side: int) -> int:
        return max(part.n_features(side) for part in self.parts)

    def for_lists(self) -> Predictor:
        parts = [part.for_lists() for part in self.parts]
        if all(part is own for part, own in zip(parts, self.parts, strict=True)):
            return self
        if self._for_lists is None:
            # A context shifts the first columns, so those stay this blend's own, with no weight.
            weights = [*0 * self.weights, *self.weights]
            standardise = self.covariance is not None
            self._for_lists = WeightedSum.of([*self.parts, *parts], weights, standardise)
        return self._for_lists

    def cosine_search(self, side: int, rows: np.ndarray) -> Search:
        raise ValueError(
            "A Blend has no factors of its own, so it has no similar users and no cosines. Ask one "
            "of its named_estimators_."
        )

    def update(self, update: Update) -> None:
        for part in self.parts:
            features = [
                f if part.n_features(side) else None for side, f in enumerate(update.features)
            ]
            part.update(update._replace(features=(features[0], features[1])))
        if len(items := update.touched[ITEMS]):
            rows = self._rows([part.catalogue() for part in self.parts], items)
            update.journal.write(self, "table", items, rows)
            self._reindex(None, self.catalogue(), items, update.journal)
            for name in ("_links", "_for_lists"):
                update.journal.set(self, name, None)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        members = [
            (name, copy.copy(model).set_predictor(model.predictor_.select(users, items, n_threads)))
            for name, model in self.members
        ]
        return replace(self, table=self.table[items], members=members)

    def check(self) -> None:
        shapes = np.array([part.catalogue().factors.shape for part in self.parts])
        fits = len(shapes) == len(self.weights) and (shapes[:, 0] == self.n_items).all()
        fits &= (shapes[:, 1] + 1).sum() == self.table.shape[1] and self.units.min() > 0
        for part in self.parts:
            fits &= part.dtype == self.dtype and part.n_users in (None, self.n_users)
        require(fits, "the members do not match the blend")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_for_lists": None}
