"""What ItemKNN and EASE both learn: for each item, what having it adds to some other items."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from alsrec._core import Journal, Profiles, Query, Search, require, saved
from alsrec._data.entries import Entries
from alsrec._models.popular import PopularPredictor


@dataclass(frozen=True)
class CountScaling:
    """How much each entry of a history counts. The numbers are those of the fit."""

    median_count: float = saved("median_count")
    mean_weight: float = saved("mean_weight")

    def sizes(self, counts: np.ndarray) -> np.ndarray:
        """A new array of the counts, on a logarithmic scale on which the median is 1."""
        return np.log1p(counts * ((np.e - 1) / self.median_count))

    def strengths(self, entries: Entries) -> Entries:
        """The size of each count, times its relative weight."""
        values = self.sizes(entries.values)
        if entries.weights is not None:
            values *= entries.weights / self.mean_weight
        return replace(entries, values=values, weights=None)


@dataclass(eq=False)
class ItemItemPredictor(PopularPredictor):
    """A subclass writes `update`."""

    needs_history = True

    #: A list with too few neighbours is padded with a similarity of 0.
    neighbours: np.ndarray = saved("neighbours", "items n", np.int32)
    similarities: np.ndarray = saved("similarities", "items n")
    scaling: CountScaling = saved("scaling")
    #: What each user of an item adds to its score.
    popularity_weight: float = saved("popularity_weight")

    def profiles(self, query: Query, n_threads: int) -> Profiles:
        vectors, offsets, *_ = super().profiles(query, n_threads)
        starts = np.arange(0, self.neighbours.size + 1, self.neighbours.shape[1])
        links = Entries(starts, self.neighbours.ravel(), self.similarities.ravel(), self.n_items)
        history = self.scaling.strengths(query.history)
        return Profiles(vectors * self.popularity_weight, offsets, history, links)

    def contributions(self, history: Entries, item: int, n_threads: int) -> np.ndarray:
        links = self.similarities[history.indices] * (self.neighbours[history.indices] == item)
        return self.scaling.strengths(history).values * links.sum(axis=1)

    def neighbour_search(self, items: np.ndarray, n_threads: int) -> Search:
        index, (vectors, offsets, history, links), _ = super().neighbour_search(items, n_threads)
        assert history is not None
        ones = replace(history, values=np.ones_like(offsets))
        return Search(index, Profiles(0 * vectors, offsets, ones, links), least=0)

    def _write(
        self, items: np.ndarray, neighbours: np.ndarray, similarities: np.ndarray, journal: Journal
    ) -> None:
        journal.write(self, "neighbours", items, neighbours)
        journal.write(self, "similarities", items, similarities)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        numbers = np.full(self.n_items, -1, np.int32)
        numbers[items] = np.arange(len(items))
        neighbours = numbers[self.neighbours[items]]
        return replace(
            super().select(users, items, n_threads),
            neighbours=np.maximum(neighbours, 0),
            similarities=self.similarities[items] * (neighbours >= 0),
        )

    def check(self) -> None:
        require(self.neighbours.view(np.uint32).max() < self.n_items, "a neighbour is no item")
        lowest = min(self.scaling.median_count, self.scaling.mean_weight)
        require(lowest > 0, "a scale is not positive")
