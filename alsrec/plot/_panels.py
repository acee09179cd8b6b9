"""A search's scores against each parameter in turn."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from alsrec.plot._candidates import Candidates, as_text, numbered
from alsrec.plot._display import PLAIN

_MOST_TICKS = 6
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right"}
_LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "ncols": 5,
    "frameon": False,
    "handletextpad": 0,
    "columnspacing": 1,
}


def draw_panels(
    ax: Axes, candidates: Candidates, names: list[str], scatter_kw: dict[str, Any]
) -> list[Axes]:
    """Fill `ax` with a panel for each of `names`, all on one scale of scores."""
    scores, rounds, best = candidates.scores, candidates.rounds, candidates.best()
    colours = colormaps["viridis_r"](np.linspace(0.1, 0.9, rounds.max() + 1))
    panels: list[Axes] = []
    ax.set_axis_off()
    for place, name in enumerate(names):
        bounds = place / len(names), 0, 0.94 / len(names), 1
        panels.append(panel := ax.inset_axes(bounds, sharey=panels[0] if panels else None))
        along = _positions(panel, candidates.parameters[name])
        if name == candidates.resource:
            lines = [np.c_[along[places], scores[places]] for places in _places_of_each(candidates)]
            panel.add_collection(LineCollection(lines, colors="0.8", linewidths=0.7, zorder=0.5))
        for number, colour in enumerate(colours):
            style: dict[str, Any] = {"s": 20, "color": colour if candidates.resource else "C0"}
            panel.scatter(along[rounds == number], scores[rounds == number], **style | scatter_kw)
        label = candidates.short_name(name)
        if best is not None:
            panel.scatter(along[best], scores[best], s=130, fc="none", ec="red", linewidths=1.5)
            label += f"\nbest: {as_text(candidates.parameters[name][best])}"
        panel.set_xlabel(label, **PLAIN)
        panel.margins(x=0.12, y=0.06)
        panel.tick_params(labelleft=not place)
        panel.grid(axis="y", color="0.92")
        panel.set_axisbelow(True)
    panels[0].set_ylabel(candidates.score_name, **PLAIN)
    if candidates.resource:
        keys = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in colours]
        titles = [f"round {number}" for number in range(len(colours))]
        ax.legend(keys, titles, **_LEGEND_ABOVE)
    return panels


def _places_of_each(candidates: Candidates) -> list[list[int]]:
    """Where each candidate is among the scores, round after round."""
    columns = (
        values for name, values in candidates.parameters.items() if name != candidates.resource
    )
    places = defaultdict(list)
    for place, candidate in enumerate(zip(*columns, strict=True)):
        places[candidate].append(place)
    return list(places.values())


def _positions(panel: Axes, values: list[Any]) -> np.ndarray:
    """Set up the horizontal axis, and return where on it each value lies."""
    distinct, places = numbered(values)
    if len(distinct) <= _MOST_TICKS or isinstance(distinct[-1], str):
        step = 1 if isinstance(distinct[0], str) else -(-len(distinct) // _MOST_TICKS)
        ticks = range(len(distinct))[::-step]
        texts = [as_text(distinct[tick]) for tick in ticks]
        slant = _SLANTED if len("".join(texts)) > 16 else {}
        panel.set_xticks(ticks, texts, **slant, **PLAIN)
        return places
    if 0 < 10 * distinct[0] <= distinct[-1]:
        panel.set_xscale("log")
        steps = (1, 3) if distinct[-1] < 300 * distinct[0] else (1,)
        panel.xaxis.set(major_locator=LogLocator(subs=steps, numticks=_MOST_TICKS))
        panel.xaxis.set_minor_locator(NullLocator())
        panel.xaxis.set_major_formatter("{x:g}")
    else:
        panel.xaxis.set_major_locator(MaxNLocator(4))
    return np.array(values, float)
