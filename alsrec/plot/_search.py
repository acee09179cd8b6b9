"""The scores of a parameter search."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from alsrec._data.parameters import check_number
from alsrec.plot._candidates import Candidates, as_text, numbered
from alsrec.plot._display import PLAIN, Display
from alsrec.plot._panels import draw_panels

_MOST_CELLS = 12  # Along a side of a heat map, before its texts run into each other.


class SearchDisplay(Display):
    """The mean test scores of a search, with the best marked in red.

    A grid is drawn as a heat map over two parameters. Any other search gets a panel for each
    parameter, with a point for each candidate and a colour for each round of halving. The
    constructor makes a heat map, and `from_search` either.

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
    image_ : AxesImage or None
        The heat map.
    panels_ : list of Axes
        The panels, which lie within `ax_`. A heat map has none, and with panels `scores` has an
        entry for each row of ``cv_results_``.
    ax_, figure_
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
        self._title = ""

    @classmethod
    def from_search(
        cls,
        search: Any,
        *,
        x: str | None = None,
        y: str | None = None,
        score: str | None = None,
        round: int = 0,
        ax: Axes | None = None,
        **image_kw: Any,
    ) -> "SearchDisplay":
        """Draw a fitted search. A cell of a heat map shows its best over any other parameters.

        Parameters
        ----------
        search : fitted search
            Such as a grid, random or halving search. Its ``cv_results_`` needs only ``params`` and
            ``mean_test_score``.
        x, y : str, default=None
            Two parameters for a heat map, of any search in which they take a grid of values or at
            most 12 each. Otherwise they get a panel each. For a grid, None means ``reg`` and
            ``n_components`` if those were searched. A prefix such as ``estimator__`` may be left
            out.
        score : str, default=None
            Which scorer to show if there were several. None means the one used to refit.
        round : int, default=0
            The one round of a halving search that a heat map shows, as ``iter`` numbers them in
            ``cv_results_``. Only the first has all candidates.
        ax : Axes, default=None
            Where to draw. None makes a figure.
        **image_kw
            Passed to Matplotlib's ``imshow``, or for panels to ``scatter``.

        Returns
        -------
        SearchDisplay
        """
        candidates = Candidates.of(search, score)
        check_number("round", round, 0, int(candidates.rounds.max()), whole=True)
        varied, resource = candidates.varied(), candidates.resource
        is_grid = hasattr(search, "param_grid") or candidates.fill_grid(varied)
        if not (x or y or round) and (resource or not is_grid):
            names = [resource, *varied] if resource else varied
            return _PanelsDisplay(candidates, names).plot(ax, **image_kw)
        names = _two_parameters(candidates, x, y)
        sizes = [len(set(candidates.parameters[name])) for name in names]
        if len(names) < 2 or not (max(sizes) <= _MOST_CELLS or candidates.fill_grid(names)):
            return _PanelsDisplay(candidates, names).plot(ax, **image_kw)
        return cls._of_grid(candidates, names, round).plot(ax, **image_kw)

    @classmethod
    def _of_grid(cls, candidates: Candidates, names: list[str], round: int) -> Self:
        (x_values, columns), (y_values, rows) = (numbered(candidates.parameters[n]) for n in names)
        # With the resource along one side, each round has cells of its own.
        shown = (candidates.rounds == round) | ((resource := candidates.resource) in names)
        scores = np.full((len(y_values), len(x_values)), np.nan)
        np.fmax.at(scores, (rows[shown], columns[shown]), candidates.scores[shown])
        x_name, y_name = map(candidates.short_name, names)
        labels = {"x_name": x_name, "y_name": y_name, "score_name": candidates.score_name}
        self = cls(scores, x_values=x_values, y_values=y_values, **labels)
        if resource and resource not in names:
            amount = candidates.parameters[resource][shown.argmax()]
            self._title = f"Round {round}: {candidates.short_name(resource)}={amount}"
        return self

    def plot(self, ax: Axes | None = None, **image_kw: Any) -> Self:
        """Draw on `ax`, or on a new figure. `image_kw` goes to Matplotlib's ``imshow``."""
        ax = self._use(ax)
        image_kw = {"origin": "lower", "aspect": "auto"} | image_kw
        self.image_, self.panels_ = ax.imshow(self.scores, **image_kw), list[Axes]()
        if self._title:
            ax.set_title(self._title, **PLAIN)
        self.figure_.colorbar(self.image_, ax=ax).set_label(self.score_name, **PLAIN)
        for axis, name, values in (
            (ax.xaxis, self.x_name, self.x_values),
            (ax.yaxis, self.y_name, self.y_values),
        ):
            ticks = range(0, len(values), -(-len(values) // _MOST_CELLS))
            axis.set_ticks(ticks, [as_text(values[tick]) for tick in ticks], **PLAIN)
            axis.set_label_text(name, **PLAIN)
        scored = np.argwhere(np.isfinite(self.scores))
        for row, column in scored if max(self.scores.shape) <= _MOST_CELLS else ():
            score = self.scores[row, column]
            is_light = np.dot(self.image_.to_rgba(score)[:3], [0.3, 0.6, 0.1]) > 0.5
            ink = "black" if is_light else "white"
            ax.text(column, row, f"{score:#.3g}", ha="center", va="center", color=ink)
        if scored.size:
            row, column = np.unravel_index(np.nanargmax(self.scores), self.scores.shape)
            corner = (float(column) - 0.5, float(row) - 0.5)
            ax.add_patch(plt.Rectangle(corner, 1, 1, fill=False, ec="red", lw=2, clip_on=False))
        return self


class _PanelsDisplay(SearchDisplay):
    def __init__(self, candidates: Candidates, names: list[str]) -> None:
        self.scores, self.score_name = candidates.scores, candidates.score_name
        self._candidates, self._names = candidates, names

    def plot(self, ax: Axes | None = None, **scatter_kw: Any) -> Self:
        ax = self._use(ax, (max(2.4 * len(self._names) + 0.8, 5), 4))
        self.image_ = None  # type: ignore[assignment]
        self.panels_ = draw_panels(ax, self._candidates, self._names, scatter_kw)
        return self


def _two_parameters(candidates: Candidates, x: str | None, y: str | None) -> list[str]:
    """Those that were asked for, or else the usual ones, or else the first that vary."""
    asked = [name and candidates.full_name(name) for name in (x, y)]
    usual = [*candidates.matching("reg"), *candidates.matching("n_components")]
    varied = candidates.varied()
    preferred = [name for name in usual if name in varied] + varied + usual
    spare = [name for name in dict.fromkeys(preferred) if name not in asked]
    return [name or spare.pop(0) for name in asked if name or spare]
