"""Plots, from DataFrames. This module imports matplotlib, so callers import it lazily."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea, HPacker, TextArea, VPacker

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
from lcmjax.report.tables import class_title, headline_rows

Styles = dict[Hashable, dict[str, Any]]

_AXIS_TITLES = {"prob": "Probability", "mean": "Mean", "rate": "Rate"}
_MOST_ITEMS_ACROSS = 20
_LONGEST_NAME_ACROSS = 24
_MOST_JOINED_POINTS = 150
_SHARES_ACROSS = 4


def profile_plot(fits: Sequence[tuple[str, pd.DataFrame, pd.Series]], ax: Any) -> Any:
    """A column of axes for each title, profiles and proportions; and a row for each kind of item.

    Items run across the page or, if they are many or have long names, down it. If one fit has all the others' classes,
    they share a legend, and each has its shares under its title.
    """
    tables, shares = [headline_rows(profiles) for _, profiles, _ in fits], [own for _, _, own in fits]
    counts = pd.concat([table.drop_duplicates(["kind", "label"])["kind"].value_counts(sort=False) for table in tables])
    counts, labels = counts.groupby(level=0, sort=False).max(), pd.concat(tables)["label"].unique()
    classes, down = max((own.index.tolist() for own in shares), key=len), _runs_down(counts.max(), labels)
    is_shared = len(fits) > 1 and all(own.index.isin(classes).all() for own in shares)
    styles = [_styles(own.index, classes if is_shared else own.index.tolist()) for own in shares]
    legends = [[wrapped(f"{class_title(k)} ({share:.1%})", 28) for k, share in own.items()] for own in shares]
    if is_shared:
        legends = [[wrapped(class_title(k), 28) for k in classes]]
    across = len(fits) if ax is not None else panels_across(len(fits), 3 if is_shared and not down else 2)
    width, heights = _panel_size(counts.to_numpy(), labels, len(classes), down, is_shared)
    legend_width, entry_height = text_size(entry for legend in legends for entry in legend)
    heights[0] = max(heights[0], 1 + len(classes) * (entry_height + 0.08))
    width = width * across + (legend_width + 0.7) * (1 if is_shared else across)
    grid = _wrapped_grid(ax, len(fits), across, width, heights, "x" if down else "y")
    for column, (title, _, proportions), table, own in zip(grid.T, fits, tables, styles, strict=True):
        for panel, kind in zip(column, counts.index, strict=True):
            _draw_profiles(panel, table[table["kind"] == kind], own, down)
            (panel.set_xlabel if down else panel.set_ylabel)(_AXIS_TITLES.get(kind, kind), **VERBATIM)
            if kind == "prob":
                (panel.set_xlim if down else panel.set_ylim)(-0.03, 1.03)
        if is_shared:
            _title_with_shares(column[0], title, proportions, own)
        elif title:
            column[0].set_title(wrapped(title, 40), **VERBATIM)
    places = [(grid[0, across - 1], _styles(classes, classes))] if is_shared else zip(grid[0], styles, strict=True)
    for (panel, own), legend in zip(places, legends, strict=True):
        add_legend(panel, [Line2D([], [], **look) for look in own.values()], legend)
    return squeezed(grid)


def _styles(classes: Iterable[Hashable], known: list[Hashable]) -> Styles:
    """A numbered class has its number's style in every fit, and a named one that of its place among the known."""
    return {k: style(int(k) - 1 if isinstance(k, Integral) else known.index(k)) for k in classes}


def _panel_size(
    items: np.ndarray, labels: Iterable[str], classes: int, down: bool, is_shared: bool
) -> tuple[float, np.ndarray]:
    """In inches: one fit's width without a legend, and the height for each kind's number of items."""
    name_width, name_height = text_size(wrapped(label, 50) for label in labels)
    if down:
        heights = 0.7 + items * max(0.25, name_height + 0.08, 0.055 * classes)
        return name_width + (3 if is_shared else 4.5), heights + 0.5 * is_shared
    width = max(3.2, 1 + 0.3 * items.max()) if is_shared else max(4.5, 1 + 0.45 * items.max())
    return width, np.full(len(items), 3.4 + 0.7 * name_width)


def _wrapped_grid(ax: Any, fits: int, across: int, width: float, heights: np.ndarray, share: str | None) -> np.ndarray:
    """A column of axes for each fit, however they wrap on the page. In a new figure, a row shares its "x" or "y"."""
    lines = -(-fits // across)
    size, ratios = (width, lines * heights.sum()), np.tile(heights, lines)
    grid = np.hstack(np.split(axes_grid(ax, (len(ratios), across), size, height_ratios=ratios), lines))
    for spare in grid[:, fits:].flat:
        spare.remove()
    for first, *others in grid[:, :fits] if ax is None and share else ():
        for panel in others:
            (panel.sharex if share == "x" else panel.sharey)(first)
    return grid[:, :fits]


def _title_with_shares(ax: Axes, title: str, proportions: pd.Series, styles: Styles) -> None:
    """Each share follows its class's marker."""
    lines, lift = -(-len(proportions) // _SHARES_ACROSS), 20 if ax.xaxis.majorTicks[0].label2.get_visible() else 4
    ax.set_title(wrapped(title, 30), y=1, pad=lift + 6 + 12 * lines, **VERBATIM)
    rows = [HPacker(sep=3, align="center", children=[]) for _ in range(lines)]
    for number, (label, share) in enumerate(proportions.items()):
        marker = DrawingArea(8, 8, 4, 4)
        marker.add_artist(Line2D([0], [0], **styles[label]))
        rows[number // _SHARES_ACROSS].get_children().extend([marker, TextArea(f"{share:.1%} ", textprops={"size": 8})])
    place: dict[str, Any] = {"xycoords": "axes fraction", "boxcoords": "offset points", "box_alignment": (0.5, 0)}
    ax.add_artist(AnnotationBbox(VPacker(sep=3, children=[*rows]), (0.5, 1), (0, lift), frameon=False, **place))


def _runs_down(items: int, labels: Iterable[str]) -> bool:
    return items > _MOST_ITEMS_ACROSS or max(map(len, labels)) > _LONGEST_NAME_ACROSS


def _draw_profiles(ax: Axes, rows: pd.DataFrame, styles: Styles, down: bool) -> None:
    """A line for each class through the items. The levels of a polytomous item are joined only to each other."""
    first = rows[rows["latent_class"] == next(iter(styles))]
    variable, several = first["variable"].to_numpy(), first["variable"].duplicated(keep=False).to_numpy()
    breaks = np.flatnonzero((variable[1:] != variable[:-1]) & (several[1:] | several[:-1])) + 1
    bars = ax.hlines if down else ax.vlines
    faint: dict[str, Any] = {"linewidth": 0.3} if len(rows) > _MOST_JOINED_POINTS else {}
    for (label, look), shift in zip(styles.items(), dodge(len(styles)), strict=True):
        own, colour = rows[rows["latent_class"] == label], look["color"]
        place, value = np.arange(len(first)) + shift, own["estimate"].to_numpy()
        if own["sd"].notna().any():
            bars(place, value - own["sd"], value + own["sd"], color=colour, alpha=0.2, linewidth=4 if down else 7)
        bars(place, own["ci_low"], own["ci_high"], color=colour, linewidth=1.2)
        place, value = np.insert(place, breaks, np.nan), np.insert(value, breaks, np.nan)
        ax.plot(*((value, place) if down else (place, value)), **(look | faint))
    if down:
        _label_rows(ax, first["label"].tolist())
    else:
        label_ticks(ax, first["label"].tolist())


def _label_rows(ax: Axes, labels: list[str]) -> None:
    ax.set_yticks(range(len(labels)), [wrapped(label, 50) for label in labels], **VERBATIM)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    for row in range(0, len(labels), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", linewidth=0, zorder=0)
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color="0.88")
    ax.tick_params(axis="x", labeltop=len(labels) > _MOST_ITEMS_ACROSS)


def criteria_plot(fits: pd.DataFrame, usable: pd.Series, lowest: pd.DataFrame, ax: Any, shared: bool) -> Any:
    """Each criterion against the number of classes, with a ring on its lowest value. Flagged models are left out."""
    facets = list(fits.groupby("model", sort=False)) if "model" in fits else [("", fits)]
    # A common axis would flatten models that are far better than another.
    spans = [own[list(lowest)].max(axis=None) - own[list(lowest)].min(axis=None) for _, own in [*facets, ("", fits)]]
    shared = shared and min(spans) > 0.15 * spans[-1]
    across = len(facets) if ax is not None else panels_across(len(facets))
    heights = np.array([4.5 if across == len(facets) else 3.5])
    grid = _wrapped_grid(ax, len(facets), across, max(7, 1.5 + 2.8 * across), heights, "y" if shared else None)
    for panel, (title, own) in zip(grid[0], facets, strict=True):
        classes, ok = own["classes"], usable[own.index]
        for number, name in enumerate(lowest):
            panel.plot(classes, own[name].where(ok), **style(number))
            ring = style(number, marker="o", markersize=13, markerfacecolor="none")
            if (best := lowest.loc[own.index, name]).any():
                panel.plot(classes[best], own[name][best], **ring)
        panel.set_xticks(classes, [str(k) if fine else f"({k})" for k, fine in zip(classes, ok, strict=True)])
        panel.set_xlim(classes.min() - 0.4, classes.max() + 0.4)
        panel.set_xlabel("Number of classes" + ("" if ok.all() else "\n(flagged in parentheses)"))
        panel.yaxis.set_major_formatter("{x:,.0f}")
        if title != "":
            panel.set_title(wrapped(str(title), 24), **VERBATIM)
    for panel in grid[0, ::across]:
        panel.set_ylabel("Criterion (lower is better)")
    add_legend(grid[0, across - 1], [Line2D([], [], **style(number)) for number in range(lowest.shape[1])], lowest)
    return squeezed(grid)
