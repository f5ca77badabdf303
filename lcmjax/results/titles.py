"""Parameters and contrasts in words, for tables."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

import pandas as pd

from lcmjax.components.base import Cell
from lcmjax.report.tables import class_title, place_title

_WORDS = {"cov": "covariance", "prob": "probability", "var": "variance"}


def parameter_title(cell: Cell, cells: Iterable[Cell], labels: Mapping[Hashable, str]) -> str:
    """Such as "Slope of score on age", for one of the families' `cells`. `labels` are of columns and codes."""

    def labelled(name: Hashable) -> str:
        return labels.get(name) or str(name)

    # The equations of a multinomial regression differ only in the level, which only the label has.
    level = cell.label.removeprefix(str(cell.variable)).removesuffix(f"~{cell.term}")
    what = labelled(cell.variable)
    if cell.kind == "prob" and cell.term is not None:
        what += f" = {labels.get((cell.variable, cell.term), cell.term)}"
    elif level.startswith("="):
        what += f" = {level[1:]}"
    if cell.kind in ("slope", "loading", "cov") and cell.term is not None:
        column = str(cell.term).removeprefix("center(").removesuffix(")")
        term = f"{labelled(column)}, centred" if cell.term == f"center({column})" else labelled(cell.term)
        what += f" {'and' if cell.kind == 'cov' else 'on'} {term}"
    where = "" if cell.wave is None else f" ({place_title('wave', cell.wave)})"
    predicted = {(own.variable, own.wave) for own in cells if own.kind in ("slope", "loading")}
    is_residual = cell.kind in ("var", "cov") and (cell.variable, cell.wave) in predicted
    kind = "residual " * is_residual + _WORDS.get(cell.kind, cell.kind)
    return f"{kind.capitalize()} of {what}{where}"


def contrast_title(contrast: str, compared: Mapping[str, tuple[Cell, int]], classes: pd.Index) -> str:
    """Such as "mean[y]: Low - High" for "mean[y]#1 - mean[y]#2". `compared` has the cell and class of each name."""
    parts = [_split(*own, classes) for own in compared.values()]
    titles = [f"{what} ({where})" if where else what for what, where in parts]
    if len(parts) < 2:
        return "".join(titles) + contrast.removeprefix("".join(compared))
    (what, where), (other, elsewhere) = parts
    return f"{what}: {where} - {elsewhere}" if what == other else " - ".join(titles)


def _split(cell: Cell, k: int, classes: pd.Index) -> tuple[str, str]:
    """A parameter's name without its class, and the title of that class or move. A shared one has no title."""
    if cell.shared:
        return cell.name(k), ""
    title = f"Group class {k + 1}" if cell.level == "group" else class_title(classes[k])
    if cell.origin is not None and cell.level == "class":
        title = f"{class_title(classes[cell.origin])} to {title}"
        cell = replace(cell, origin=None, label=f"class~{cell.term}" if cell.term else "")
    return replace(cell, shared=True).name(k), title
