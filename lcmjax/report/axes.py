"""What the plots share: colours, panels, legends and labels that fit. Importing this module imports matplotlib."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from lcmjax.report.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes carry on where they run out.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#8C8C8C")
_MARKERS = "osD^vPX<>"
_DASHES = ("-", "--", ":", "-.")
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def style(number: int, **changes: Any) -> dict[str, Any]:
    colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number // len(_COLOURS) % len(_DASHES)]
    marker = _MARKERS[number % len(_MARKERS)]
    return {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 5} | changes


def dodge(classes: int) -> np.ndarray:
    """Shifts that keep the classes' error bars apart."""
    return min(0.09, 0.6 / classes) * (np.arange(classes) - (classes - 1) / 2)


def axes_grid(ax: Any, shape: tuple[int, int], size: tuple[float, float], **options: Any) -> np.ndarray:
    """The given axes, or those of a new figure."""
    if ax is None:
        ax = pyplot.subplots(*shape, figsize=size, layout="constrained", **options)[1]
    if np.size(ax) != shape[0] * shape[1]:
        raise ValueError(f"This plot has {shape[0]} x {shape[1]} panels, but ax has {np.size(ax)}. Give that many.")
    grid = np.array(ax, object).reshape(shape)
    for panel in grid.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", color="0.92")
        panel.set_axisbelow(True)
    return grid


def panels_across(panels: int, most: int = 3) -> int:
    """As few as need no further row, so that four panels make a square. Up to three always stand in one row."""
    return panels if panels <= 3 else math.ceil(panels / math.ceil(panels / most))


def squeezed(grid: np.ndarray) -> Any:
    return grid.item() if grid.size == 1 else grid.squeeze()


def wrapped(label: str, width: int) -> str:
    return textwrap.fill(printable(label), width)


def text_size(labels: Iterable[str]) -> tuple[float, float]:
    """About how many inches the widest and the tallest label take."""
    lines, em = [label.split("\n") for label in labels], pyplot.rcParams["font.size"] / 72
    return 0.56 * em * max(len(line) for own in lines for line in own), 1.2 * em * max(map(len, lines))


def label_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Name the positions 0, 1, ... of the x axis, at a slant if the names would collide."""
    room = 0.8 * ax.bbox.width / ax.figure.dpi / max(len(labels), 1)
    level = [wrapped(label, 14) for label in labels]
    if not labels or text_size(level)[0] < room:
        ax.set_xticks(range(len(labels)), level, **VERBATIM)
    else:
        slanted = [wrapped(label, 24) for label in labels]
        ax.set_xticks(range(len(labels)), slanted, rotation=45, ha="right", rotation_mode="anchor", **VERBATIM)
    ax.set_xlim(-0.5, max(len(labels), 1) - 0.5)


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    """Labels are set afterwards, since matplotlib hides those that begin with an underscore."""
    legend = ax.legend(handles, [" "] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **VERBATIM)
