"""What all displays share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

# Users' text stays text: Matplotlib would read "$5 to $10" as a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class Display:
    def _use(self, ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
        """`size` is that of a new figure, in inches."""
        self.ax_ = plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_


def best_of(estimator: Any) -> Any:
    """The fitted model or Recommender: `estimator` itself, or the one that a search chose."""
    check_is_fitted(estimator)
    if not getattr(estimator, "refit", True):
        raise ValueError("This search kept no model to draw. Fit it with refit=True.")
    return getattr(estimator, "best_estimator_", estimator)


def model_of(estimator: Any) -> Any:
    """The same, but of a Recommender the matrix model inside it."""
    best = best_of(estimator)
    return best_of(best.estimator_) if hasattr(best, "estimator_") else best
