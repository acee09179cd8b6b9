"""Item-item nearest neighbours."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from alsrec._core import BaseModel, Dataset, Journal, Settings, Update
from alsrec._core.state import require, saved
from alsrec._data.entries import ITEMS, USERS, Entries
from alsrec._data.parameters import check_memory, check_number, check_option
from alsrec._kernels.neighbours import nearest_items
from alsrec._kernels.sparse import sum_rows
from alsrec._models.item_item import CountScaling, ItemItemPredictor
from alsrec._models.popular import count_users

_K1, _B = 1.2, 0.75  # The usual constants of BM25.


@dataclass(frozen=True)
class KNNScaling(CountScaling):
    """How counts become the vectors that are compared."""

    similarity: str = saved("similarity")
    mean_length: float = saved("mean_length")

    def vectors(self, by_user: Entries) -> Entries:
        by_user = self.strengths(by_user)
        if self.similarity == "cosine":
            return by_user
        # A user is the document. BM25's factor for a rare item would cancel in the cosine.
        lengths = by_user.counts.astype(by_user.values.dtype) / self.mean_length
        halves = (_K1 * (1 - _B + _B * lengths)).repeat(by_user.counts)
        values = by_user.values * (_K1 + 1) / (by_user.values + halves)
        return replace(by_user, values=values)


@dataclass(eq=False)
class KNNPredictor(ItemItemPredictor):
    scaling: KNNScaling = saved("scaling")
    norms: np.ndarray = saved("norms", "items")
    shrinkage: float = saved("shrinkage")

    def update(self, update: Update) -> None:
        """Find the neighbours of the touched items again, and enter those items in their lists."""
        super().update(update)
        if not len(items := update.touched[ITEMS]):
            return
        users = np.unique(update.history(ITEMS, items).indices)
        by_user = self.scaling.vectors(update.history(USERS, users))
        by_item = by_user.transpose(update.n_threads).take(items)
        update.journal.write(self, "norms", items, _norms(by_item))
        n, n_threads = self.neighbours.shape[1], update.n_threads
        found = nearest_items(by_item, by_user, items, self.norms, self.shrinkage, n, n_threads)
        self._write(items, *found, update.journal)
        for item, others, similarities in zip(items, *found, strict=True):
            kept = (similarities > 0) & ~np.isin(others, items)
            if kept.any():
                self._enter(item, others[kept], similarities[kept], update.journal)

    def _enter(
        self, item: int, others: np.ndarray, similarities: np.ndarray, journal: Journal
    ) -> None:
        """In each of the lists of `others`, `item` keeps its place or takes a weaker one's."""
        neighbours, old = self.neighbours[others], self.similarities[others]
        claims = np.where((neighbours == item) & (old > 0), -1, old)
        wins = claims.min(axis=1) < similarities
        places = np.flatnonzero(wins), claims.argmin(axis=1)[wins]
        neighbours[places], old[places] = item, similarities[wins]
        self._write(others, neighbours, old, journal)

    def select(self, users: np.ndarray, items: np.ndarray, n_threads: int) -> Self:
        return replace(super().select(users, items, n_threads), norms=self.norms[items])

    def check(self) -> None:
        super().check()
        require(self.scaling.mean_length > 0, "a scale is not positive")


@np.errstate(over="ignore")
def _norms(by_item: Entries) -> np.ndarray:
    squares = sum_rows(by_item.indptr, by_item.values**2, 1).astype(by_item.values.dtype)
    if not np.isfinite(squares).all():
        raise ValueError(f"The counts or weights are too large for {squares.dtype}. Rescale them.")
    return np.sqrt(squares)


@dataclass(eq=False, repr=False)
class ItemKNN(BaseModel):
    """Recommend the items that are most often had together with a user's own.

    An item is a vector over the users, and keeps only its nearest neighbours. A user's score for an
    item is the sum, over the user's history, of each count times its item's similarity to that one.
    Counts go in on a logarithmic scale on which the median is 1. The share of all users who have
    the item is added, so that popularity decides where the history says little.

    Parameters
    ----------
    n_neighbors : int, default=100
        The most neighbours that an item keeps. The model's memory is in proportion to it.
    similarity : {"bm25", "cosine"}, default="bm25"
        Both are ``a.b / (|a| |b| + shrinkage)``. "bm25" first caps large counts and weighs down the
        users who have many items, as BM25 does repeated words and long texts.
    shrinkage : float, default=10
        Lowers the similarity of items that have few users.
    n_threads : int, default=None
        None uses every core that OpenMP allows. The result does not depend on it.

    Attributes
    ----------
    n_features_in_ : int
        The number of items.

    Examples
    --------
    >>> from alsrec import ItemKNN
    >>> baskets = [[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 1, 1]]
    >>> ItemKNN(similarity="cosine", shrinkage=0).fit(baskets).similar_items(0, n=2)[0]
    array([[1, 2]])
    """

    predictor_class = KNNPredictor

    n_neighbors: int = 100
    _: KW_ONLY
    similarity: str = "bm25"
    shrinkage: float = 10

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("n_neighbors", self.n_neighbors, 1, whole=True)
        check_option("similarity", self.similarity, "bm25", "cosine")
        check_number("shrinkage", self.shrinkage, 0)

    def learn(self, data: Dataset, settings: Settings, start: None = None) -> KNNPredictor:
        (n_users, n_items), n_threads = data.shape, settings.n_threads
        n, shrinkage = int(settings.n_neighbors), float(settings.shrinkage)
        check_memory(
            n_items * n * 12, f"Keeping n_neighbors={n:,} for {n_items:,} items", "Lower it."
        )
        mean_length = len(data.entries.values) / int(np.count_nonzero(data.counts(USERS)))
        scaling = KNNScaling(data.median(), data.mean_weight(), settings.similarity, mean_length)
        by_user = scaling.vectors(data.entries)
        by_item = by_user.transpose(n_threads)
        norms = _norms(by_item)
        found = nearest_items(by_item, by_user, np.arange(n_items), norms, shrinkage, n, n_threads)
        share = 1 / (n_users * scaling.mean_weight)
        return KNNPredictor(count_users(data), *found, scaling, share, norms, shrinkage)
