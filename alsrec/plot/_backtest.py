"""A model beside its baselines over time."""

from collections.abc import Mapping
from datetime import date
from itertools import cycle
from numbers import Real
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike

from alsrec.model_selection import Evaluation
from alsrec.plot._display import PLAIN, Display


class BacktestDisplay(Display):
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
            ax.set_xticks(cuts, [str(cut) for cut in self.cuts], **PLAIN)
        self.errorbars_ = {}
        for (name, scores), marker in zip(self.scores.items(), cycle("os^Dv")):
            style: dict[str, Any] = {"marker": marker, "capsize": 3, "label": name} | errorbar_kw
            self.errorbars_[name] = ax.errorbar(cuts, scores, self.standard_errors[name], **style)
        # Named afterwards, since a legend drops a label that begins with an underscore.
        legend = ax.legend(list(self.errorbars_.values()), [""] * len(self.scores))
        for text, name in zip(legend.get_texts(), self.scores, strict=True):
            text.set(text=name, **PLAIN)
        ax.set_xlabel("Start of the test")
        ax.set_ylabel(self.score_name, **PLAIN)
        return self
