"""The training loss."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from alsrec.plot._display import Display, model_of


class LossCurveDisplay(Display):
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
        """Draw the ``loss_curve_`` of a fitted model or ``Recommender``, or of a search's best."""
        model = model_of(estimator)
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
