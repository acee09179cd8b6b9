"""Items placed by their factors."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from alsrec._data.ids import IdIndex, read_ids
from alsrec._data.tables import as_column
from alsrec.plot._display import Display, best_of, model_of
from alsrec.plot._labels import Labels


class ItemMapDisplay(Display):
    """A map on which items with similar factors lie close together.

    Parameters
    ----------
    coordinates : array-like of shape (n_items, 2)
        Where the items lie.
    labels : array-like of shape (n_items,), default=None
        A text to write beside each item. Labels move aside so that none overlap, and long ones are
        cut to two lines. Where the axes have no room for all, the earlier ones are shown.

    Attributes
    ----------
    scatter_, ax_, figure_
        The Matplotlib objects.

    Examples
    --------
    >>> from alsrec import ImplicitALS
    >>> from alsrec.datasets import make_interactions
    >>> from alsrec.plot import ItemMapDisplay
    >>> counts, truth = make_interactions(n_components=4, return_truth=True)
    >>> display = ItemMapDisplay.from_estimator(ImplicitALS(8).fit(counts), c=truth.topic)
    """

    def __init__(self, coordinates: ArrayLike, *, labels: Any = None) -> None:
        self.coordinates = np.asarray(coordinates)
        self.labels = None if labels is None else list(as_column(labels, "labels"))
        if self.labels is not None and len(self.labels) != len(self.coordinates):
            raise ValueError(
                f"labels has {len(self.labels)} texts for {len(self.coordinates)} items. "
                "Give one for each item on the map."
            )

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        items: Any = None,
        labels: Any = None,
        ax: Axes | None = None,
        **scatter_kw: Any,
    ) -> Self:
        """Draw the first two principal components of the item factors, scaled to unit length.

        Parameters
        ----------
        estimator : model, Recommender or search
            A fitted estimator with at least two components.
        items : array-like, default=None
            The items to draw: ids for a ``Recommender``, column indices for a model. None means
            all, in the order of the item factors.
        labels : array-like, default=None
            A text to write beside each of those items.
        ax : Axes, default=None
            Where to draw. None makes a figure.
        **scatter_kw
            Passed to Matplotlib's ``scatter``, such as ``c`` for colours.

        Returns
        -------
        ItemMapDisplay
        """
        factors = model_of(estimator).item_factors_
        if items is not None:
            known = getattr(best_of(estimator), "item_ids_", np.arange(len(factors)))
            rows = IdIndex.in_order(known, "items").locate(asked := read_ids(items, "items"))
            if (rows < 0).any():
                unknown = asked.distinct.item(asked.codes[rows.argmin()])
                raise ValueError(f"items holds {unknown!r}, which the estimator does not know.")
            factors = factors[rows]
        if min(factors.shape) < 2:
            raise ValueError(
                f"A map needs two items and two components, but the factors are {factors.shape}."
            )
        coordinates = PCA(2, random_state=0).fit_transform(normalize(factors))
        return cls(coordinates, labels=labels).plot(ax, **scatter_kw)

    def plot(self, ax: Axes | None = None, **scatter_kw: Any) -> Self:
        """Draw on `ax`, or on a new figure. `scatter_kw` goes to Matplotlib's ``scatter``."""
        ax = self._use(ax, (10, 7.5) if len(self.labels or ()) > 15 else None)
        scatter_kw = {"s": 12} | scatter_kw
        self.scatter_ = ax.scatter(*self.coordinates.T, **scatter_kw)
        if self.labels:
            ax.margins(0.12)
            ax.add_artist(Labels(ax, self.coordinates, self.labels))
        ax.set(xlabel="First principal component", ylabel="Second principal component")
        return self
