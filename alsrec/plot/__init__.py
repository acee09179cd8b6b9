"""Plots in the style of scikit-learn's displays. They need Matplotlib, from the ``plot`` extra.

Each display is made by a class method, keeps the numbers that it drew, and can be drawn again on
other axes with ``plot``.
"""

from alsrec.plot._backtest import BacktestDisplay
from alsrec.plot._item_map import ItemMapDisplay
from alsrec.plot._loss_curve import LossCurveDisplay
from alsrec.plot._search import SearchDisplay

__all__ = ["BacktestDisplay", "ItemMapDisplay", "LossCurveDisplay", "SearchDisplay"]
