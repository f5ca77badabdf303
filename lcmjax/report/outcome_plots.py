"""Plots of outcomes by class, from DataFrames."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from lcmjax.report.axes import (
    VERBATIM,
    add_legend,
    axes_grid,
    dodge,
    label_ticks,
    panels_across,
    squeezed,
    style,
    text_size,
    wrapped,
)
from lcmjax.report.tables import class_title


def means_plot(means: pd.DataFrame, ax: Any) -> Any:
    """Each class's mean or probability with its interval, in a panel for each outcome and wave."""
    classes = means["latent_class"].unique().tolist()
    names = pd.Series([wrapped(class_title(label), 24) for label in classes], classes)
    width, height = text_size(names)
    grid = _grid(means, ax, width + 3, 1.2 + len(classes) * max(0.3, height + 0.08))
    for panel, rows, measure in _panels(means, grid):
        for y, (_, row) in enumerate(rows.iterrows()):
            own = style(classes.index(row["latent_class"]), markersize=7)
            panel.hlines(y, row["ci_low"], row["ci_high"], color=own["color"])
            panel.plot(row["estimate"], y, **own)
        panel.set_yticks(range(len(rows)), [names.loc[label] for label in rows["latent_class"]], **VERBATIM)
        panel.set(ylim=(len(rows) - 0.5, -0.5), xlabel=measure)
        panel.grid(axis="x", color="0.92")
        if measure == "Probability":
            panel.set_xlim(-0.03, 1.03)
    return squeezed(grid)


def slopes_plot(lines: pd.DataFrame, predictor: Hashable, ax: Any) -> Any:
    """Each class's outcome against a predictor: a line with a band or, for categories, points with error bars."""
    classes, values = lines["latent_class"].unique().tolist(), pd.Index(lines["x"].unique().tolist())
    is_continuous = lines["x"].infer_objects().dtype.kind in "iuf" and len(values) > 2
    names = [wrapped(class_title(label), 24) for label in classes]
    legend_width, legend_height = text_size(names)
    grid = _grid(lines, ax, 4.5, max(3.8, 1 + len(names) * (legend_height + 0.08)), legend_width + 0.7)
    for panel, rows, measure in _panels(lines, grid):
        for number, (label, shift) in enumerate(zip(classes, dodge(len(classes)), strict=True)):
            own, colour = rows[rows["latent_class"] == label], style(number)["color"]
            if is_continuous:
                x, y, low, high = own.sort_values("x")[["x", "estimate", "ci_low", "ci_high"]].to_numpy(float).T
                panel.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
                panel.plot(x, y, markevery=[0, -1] if len(x) else None, **style(number))
            else:
                x = values.get_indexer(own["x"].tolist()) + shift
                panel.vlines(x, own["ci_low"], own["ci_high"], color=colour)
                panel.plot(x, own["estimate"], **style(number, linestyle="none"))
        if not is_continuous:
            label_ticks(panel, [f"{value:g}" if isinstance(value, float) else str(value) for value in values])
        panel.set_xlabel(wrapped(str(predictor), 45), **VERBATIM)
        panel.set_ylabel(measure)
    add_legend(grid[0, -1], [Line2D([], [], **style(number)) for number in range(len(classes))], names)
    return squeezed(grid)


def _keys(table: pd.DataFrame) -> list[str]:
    return [key for key in ("variable", "level", "wave") if key in table]


def _grid(table: pd.DataFrame, ax: Any, width: float, height: float, legend: float = 0) -> np.ndarray:
    """Panels in rows of three, or the given axes in their order."""
    n = len(table.drop_duplicates(_keys(table)))
    across = n if ax is not None else panels_across(n)
    down = -(-n // across)
    grid = axes_grid(ax, (down, across), (width * across + legend, height * down))
    for spare in grid.flat[n:]:
        spare.set_visible(False)
    return grid


def _panels(table: pd.DataFrame, grid: np.ndarray) -> Iterator[tuple[Axes, pd.DataFrame, str]]:
    """Each panel, titled, with its rows and the name of what they measure."""
    groups = table.groupby(_keys(table), sort=False, dropna=False).ngroup()
    for panel, number in zip(grid.flat, groups.unique(), strict=False):
        rows = table[groups.to_numpy() == number]
        level, wave = rows["level"].iloc[0], rows["wave"].iloc[0] if "wave" in rows else None
        title = str(rows["variable"].iloc[0])
        if pd.notna(level):
            title += f" = {level:g}" if isinstance(level, float) else f" = {level}"
        panel.set_title(wrapped(title if pd.isna(wave) else f"{title} ({wave})", 32), **VERBATIM)
        yield panel, rows, "Mean" if pd.isna(level) else "Probability"
