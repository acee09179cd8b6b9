"""Plots in the style of scikit-learn's displays. They need Matplotlib, from the ``plot`` extra.

Each display is made by a class method, keeps the numbers that it drew, and can be drawn again on
other axes with ``plot``.
"""

from collections.abc import Mapping
from datetime import date
from itertools import cycle
from numbers import Real
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from alsrec._data.ids import IdIndex, read_ids
from alsrec._data.tables import as_column
from alsrec.model_selection import Evaluation

__all__ = ["BacktestDisplay", "ItemMapDisplay", "LossCurveDisplay", "SearchDisplay"]

# Users' text stays text: Matplotlib would read "$5 to $10" as a formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class _Display:
    def _use(self, ax: Axes | None) -> Axes:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_


def _model_of(estimator: Any) -> Any:
    """The fitted matrix model: `estimator` itself, or the one inside a Recommender."""
    check_is_fitted(estimator)
    return getattr(estimator, "estimator_", estimator)


class LossCurveDisplay(_Display):
    """The training loss after each iteration.

    Parameters
    ----------
    losses : array-like of shape (n_iter,)
        The values to draw.

    Attributes
    ----------
    line_, ax_, figure_
        The Matplotlib objects.

    Examples
    --------
    >>> from alsrec import ImplicitALS
    >>> from alsrec.datasets import make_interactions
    >>> from alsrec.plot import LossCurveDisplay
    >>> display = LossCurveDisplay.from_estimator(ImplicitALS(8).fit(make_interactions()))
    """

    def __init__(self, losses: ArrayLike) -> None:
        self.losses = np.asarray(losses)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None, **line_kw: Any) -> Self:
        """Draw the ``loss_curve_`` of a fitted model or ``Recommender``."""
        model = _model_of(estimator)
        if not len(getattr(model, "loss_curve_", ())):
            raise ValueError(f"This {type(model).__name__} has no loss_curve_ to draw.")
        return cls(model.loss_curve_).plot(ax, **line_kw)

    def plot(self, ax: Axes | None = None, **line_kw: Any) -> Self:
        """Draw on `ax`, or on a new figure. `line_kw` goes to Matplotlib's ``plot``."""
        ax = self._use(ax)
        iterations = np.arange(1, self.losses.size + 1)
        line_kw = {"marker": "."} | line_kw
        (self.line_,) = ax.plot(iterations, self.losses, **line_kw)
        ax.set(xlabel="Sweep", ylabel="Training loss")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return self


class BacktestDisplay(_Display):
    """One measure of a model and its baselines at each cut, with bars of one standard error.

    Parameters
    ----------
    cuts : list of dates, numbers or str
        Where each test begins.
    scores, standard_errors : dict of array-like of shape (len(cuts),)
        The values and their standard errors, by the name of each line.
    score_name : str, default="Score"
        The label of the vertical axis.

    Attributes
    ----------
    errorbars_ : dict
        Matplotlib's ``ErrorbarContainer`` for each line.
    ax_, figure_
        The Matplotlib objects.

    Examples
    --------
    >>> from alsrec import ImplicitALS, Recommender
    >>> from alsrec.datasets import make_orders
    >>> from alsrec.model_selection import TimeSplit, backtest
    >>> from alsrec.plot import BacktestDisplay
    >>> shop, cv = Recommender(ImplicitALS(8), time="time"), TimeSplit(time="time", n_splits=2)
    >>> results = backtest(shop, make_orders(200, 100), cv=cv)
    >>> list(BacktestDisplay.from_results(results).scores)
    ['model', 'popular', 'trending']
    """

    def __init__(
        self,
        cuts: list[Any],
        scores: Mapping[str, ArrayLike],
        standard_errors: Mapping[str, ArrayLike],
        *,
        score_name: str = "Score",
    ) -> None:
        self.cuts, self.score_name = list(cuts), score_name
        self.scores = {name: np.asarray(values, float) for name, values in scores.items()}
        self.standard_errors = {name: np.asarray(standard_errors[name], float) for name in scores}

    @classmethod
    def from_results(
        cls,
        results: Mapping[Any, Evaluation],
        *,
        metric: str | None = None,
        name: str = "model",
        ax: Axes | None = None,
        **errorbar_kw: Any,
    ) -> Self:
        """Draw the results of :func:`~alsrec.model_selection.backtest`.

        Parameters
        ----------
        results : dict
            An ``Evaluation`` for each cut.
        metric : str, default=None
            Such as ``"recall"`` or ``"recall@10"``. None means NDCG, or else the first measure.
        name : str, default="model"
            What the legend calls the model.
        ax : Axes, default=None
            Where to draw. None makes a figure.
        **errorbar_kw
            Passed to Matplotlib's ``errorbar``.

        Returns
        -------
        BacktestDisplay
        """
        tests = list(results.values()) if isinstance(results, Mapping) else []
        if not tests or not all(isinstance(test, Evaluation) for test in tests):
            raise TypeError("results must be a dict of an Evaluation for each cut, from backtest.")
        measured = list(tests[0]["model"])
        keys = [key for key in measured if (metric or "ndcg") in (key, key.partition("@")[0])]
        if metric is not None and not keys:
            raise ValueError(f"metric must be one of {measured}, but is {metric!r}.")
        key = (keys or measured)[0]
        lines = [line for line, found in tests[0].scores.items() if key in found]
        if name != "model" and name in lines:
            raise ValueError(f"name={name!r} is that of a baseline. Choose another.")
        labels = {line: name if line == "model" else line for line in lines}
        scores = {labels[line]: [test.scores[line][key] for test in tests] for line in lines}
        errors = {
            labels[line]: [test.standard_errors[line][key] for test in tests] for line in lines
        }
        return cls(list(results), scores, errors, score_name=key).plot(ax, **errorbar_kw)

    def plot(self, ax: Axes | None = None, **errorbar_kw: Any) -> Self:
        """Draw on `ax`, or on a new figure. `errorbar_kw` goes to Matplotlib's ``errorbar``."""
        ax, cuts = self._use(ax), self.cuts
        if all(isinstance(cut, date | np.datetime64) for cut in cuts):
            ax.xaxis.set_major_locator(locator := AutoDateLocator())
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        elif not all(isinstance(cut, Real) for cut in cuts):
            cuts = list(range(len(cuts)))
            ax.set_xticks(cuts, [str(cut) for cut in self.cuts], **_PLAIN)
        self.errorbars_ = {}
        for (name, scores), marker in zip(self.scores.items(), cycle("os^Dv")):
            style: dict[str, Any] = {"marker": marker, "capsize": 3, "label": name} | errorbar_kw
            self.errorbars_[name] = ax.errorbar(cuts, scores, self.standard_errors[name], **style)
        # Named afterwards, since a legend drops a label that begins with an underscore.
        legend = ax.legend(list(self.errorbars_.values()), [""] * len(self.scores))
        for text, name in zip(legend.get_texts(), self.scores, strict=True):
            text.set(text=name, **_PLAIN)
        ax.set_xlabel("Start of the test")
        ax.set_ylabel(self.score_name, **_PLAIN)
        return self


class SearchDisplay(_Display):
    """A heat map of a search's mean test score over two parameters, with the best cell outlined.

    Parameters
    ----------
    scores : array-like of shape (len(y_values), len(x_values))
        The scores, with NaN where there is none.
    x_values, y_values : list
        The parameters' values.
    x_name, y_name, score_name : str
        The labels of the axes and of the colour bar.

    Attributes
    ----------
    image_, ax_, figure_
        The Matplotlib objects.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from alsrec import ExplicitALS
    >>> from alsrec.datasets import make_ratings
    >>> from alsrec.plot import SearchDisplay
    >>> search = GridSearchCV(ExplicitALS(), {"n_components": [2, 5], "reg": [1, 10]}, cv=2)
    >>> SearchDisplay.from_search(search.fit(make_ratings())).scores.shape
    (2, 2)
    """

    def __init__(
        self,
        scores: ArrayLike,
        *,
        x_values: list[Any],
        y_values: list[Any],
        x_name: str,
        y_name: str,
        score_name: str = "Mean test score",
    ) -> None:
        self.scores, self.score_name = np.asarray(scores, dtype=float), score_name
        self.x_values, self.y_values, self.x_name, self.y_name = x_values, y_values, x_name, y_name

    @classmethod
    def from_search(
        cls,
        search: Any,
        *,
        x: str = "reg",
        y: str = "n_components",
        score: str | None = None,
        ax: Axes | None = None,
        **image_kw: Any,
    ) -> Self:
        """Draw a fitted search. Each cell shows its best score over any other parameters.

        Parameters
        ----------
        search : GridSearchCV or RandomizedSearchCV
            A fitted search.
        x, y : str, default="reg", "n_components"
            The parameters. A prefix such as ``estimator__`` may be left out.
        score : str, default=None
            Which scorer to show if there were several. None means the one used to refit.
        ax : Axes, default=None
            Where to draw. None makes a figure.
        **image_kw
            Passed to Matplotlib's ``imshow``.

        Returns
        -------
        SearchDisplay
        """
        check_is_fitted(search, "cv_results_")
        results = search.cv_results_
        scorers = [key[len("mean_test_") :] for key in results if key.startswith("mean_test_")]
        score = score or (scorers[0] if len(scorers) == 1 else search.refit)
        if score not in scorers:
            raise ValueError(f"score must be one of {scorers}, but is {score!r}.")
        (x_values, columns), (y_values, rows) = (_axis(results["params"], name) for name in (x, y))
        scores = np.full((len(y_values), len(x_values)), np.nan)
        np.fmax.at(scores, (rows, columns), results[f"mean_test_{score}"])
        name = f"Mean test {score}"
        display = cls(
            scores, x_values=x_values, y_values=y_values, x_name=x, y_name=y, score_name=name
        )
        return display.plot(ax, **image_kw)

    def plot(self, ax: Axes | None = None, **image_kw: Any) -> Self:
        """Draw on `ax`, or on a new figure. `image_kw` goes to Matplotlib's ``imshow``."""
        ax = self._use(ax)
        image_kw = {"origin": "lower", "aspect": "auto"} | image_kw
        self.image_ = ax.imshow(self.scores, **image_kw)
        self.figure_.colorbar(self.image_, ax=ax).set_label(self.score_name, **_PLAIN)
        for axis, name, values in (
            (ax.xaxis, self.x_name, self.x_values),
            (ax.yaxis, self.y_name, self.y_values),
        ):
            ticks = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in values]
            axis.set_ticks(range(len(values)), ticks, **_PLAIN)
            axis.set_label_text(name, **_PLAIN)
        scored = np.argwhere(np.isfinite(self.scores))
        for row, column in scored:
            score = self.scores[row, column]
            is_light = np.dot(self.image_.to_rgba(score)[:3], [0.3, 0.6, 0.1]) > 0.5
            ink = "black" if is_light else "white"
            ax.text(column, row, f"{score:#.3g}", ha="center", va="center", color=ink)
        if scored.size:
            row, column = np.unravel_index(np.nanargmax(self.scores), self.scores.shape)
            corner = (float(column) - 0.5, float(row) - 0.5)
            ax.add_patch(plt.Rectangle(corner, 1, 1, fill=False, ec="red", lw=2, clip_on=False))
        return self


def _axis(candidates: list[dict[str, Any]], name: str) -> tuple[list[Any], list[int]]:
    """A parameter's distinct values, numbers first, and each candidate's index among them."""
    searched = sorted({key for candidate in candidates for key in candidate})
    keys = [name] if name in searched else [key for key in searched if key.endswith(f"__{name}")]
    if len(keys) != 1:
        raise ValueError(f"{name!r} must name one of the searched parameters: {searched}.")
    taken = [candidate.get(keys[0], "not set") for candidate in candidates]
    taken = [value if isinstance(value, Real) else str(value) for value in taken]
    values = sorted(set(taken), key=lambda value: (isinstance(value, str), value))
    return values, [values.index(value) for value in taken]


class ItemMapDisplay(_Display):
    """A map on which items with similar factors lie close together.

    Parameters
    ----------
    coordinates : array-like of shape (n_items, 2)
        Where the items lie.
    labels : array-like of shape (n_items,), default=None
        A text to write beside each item.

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
        estimator : model or Recommender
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
        factors = _model_of(estimator).item_factors_
        if items is not None:
            known = getattr(estimator, "item_ids_", np.arange(len(factors)))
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
        ax = self._use(ax)
        scatter_kw = {"s": 12} | scatter_kw
        self.scatter_ = ax.scatter(*self.coordinates.T, **scatter_kw)
        for label, point in zip(self.labels or (), self.coordinates, strict=False):
            ax.annotate(str(label), point, (3, 3), textcoords="offset points", size=8, **_PLAIN)
        ax.set(xlabel="First principal component", ylabel="Second principal component")
        return self
