"""Labels that keep clear of each other."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text

from alsrec.plot._display import PLAIN

_LINE_LENGTH = 26
_FONT_SIZES = 6, 8  # For crowded axes, and for those with room.
#: Lengths in points: the room around a label, and how far it may lie from what it names.
_MARGIN, _DISTANCES = 2.0, np.geomspace(4, 250, 20)
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MOST_POINTS_AVOIDED = 200  # More would leave no room between them.
_MOST_FAILURES = 30  # Once so many labels have found no place, the axes count as full.


class Labels(Artist):
    """A text for each point. It places them at each drawing, when the axes' size is known."""

    zorder = -1  # So that it is drawn before its texts.

    def __init__(self, ax: Axes, points: np.ndarray, labels: Sequence[Any]) -> None:
        super().__init__()
        self._ax, self._points = ax, points
        style: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False} | PLAIN
        style["bbox"] = {
            "boxstyle": "round,pad=0.12",
            "fc": (1, 1, 1, 0.85),
            "ec": "0.8",
            "lw": 0.5,
        }
        self._texts = [
            ax.annotate(_wrapped(label), point, (0, 0), textcoords="offset points", **style)
            for label, point in zip(labels, points, strict=True)
        ]
        (self._leaders,) = ax.plot([], [], color="0.45", linewidth=0.6, zorder=0.5)

    def draw(self, renderer: RendererBase) -> None:
        pixels = np.asarray(renderer.points_to_pixels(1.0))
        points = self._ax.transData.transform(self._points) / pixels
        frame = self._ax.bbox.get_points() / pixels
        shown = np.flatnonzero(((frame[0] <= points) & (points <= frame[1])).all(axis=1))
        # Each box that is taken has a centre, and half its width and height.
        taken = [(*point, 2, 2) for point in points[shown[:_MOST_POINTS_AVOIDED]]]
        room = np.sqrt(np.prod(frame[1] - frame[0]) / max(len(shown), 1))
        size, leaders, n_failures = np.clip(room / 8, *_FONT_SIZES), [], 0
        for text in self._texts:
            text.set_visible(False)
        for text, point in ((self._texts[i], points[i]) for i in shown):
            text.set(visible=True, fontsize=size)
            half = Text.get_window_extent(text, renderer).size / pixels / 2 + _MARGIN
            if (centre := _nearest_place(point, half, np.array(taken), frame)) is None:
                text.set_visible(False)
                if (n_failures := n_failures + 1) == _MOST_FAILURES:
                    break
                continue
            text.xyann = tuple(centre - point)
            taken.append((*centre, *half))
            leaders += [
                point,
                point.clip(centre - half + _MARGIN, centre + half - _MARGIN),
                [np.nan, np.nan],
            ]
        ends = self._ax.transData.inverted().transform(np.reshape(leaders, (-1, 2)) * pixels)
        self._leaders.set_data(*ends.T)


def _wrapped(label: Any) -> str:
    return textwrap.fill(str(label), _LINE_LENGTH, max_lines=2, placeholder="…")


def _nearest_place(
    point: np.ndarray, half: np.ndarray, taken: np.ndarray, frame: np.ndarray
) -> np.ndarray | None:
    """The centre of a box near `point` that lies within the frame and overlaps no taken one."""
    touching = half * _DIRECTIONS / np.abs(_DIRECTIONS).max(axis=1, keepdims=True)
    centres = (point + touching + _DISTANCES[:, None, None] * _DIRECTIONS).reshape(-1, 2)
    centres = centres[((frame[0] <= centres - half) & (centres + half <= frame[1])).all(axis=1)]
    overlaps = (np.abs(centres[:, None] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2)
    return next(iter(centres[~overlaps.any(axis=1)]), None)
