"""The ladder of nested models that tests what is equal across waves or known groups."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.errors import check_choice
from lcmjax.inference.likelihood_ratio import summary_row
from lcmjax.inference.uncertainty import Linearized
from lcmjax.inference.wald import chi_square_p, quadratic_form, with_adjusted
from lcmjax.models.base import Model
from lcmjax.models.transition import LTA
from lcmjax.report import tables
from lcmjax.report.text import Shown, Text, sections
from lcmjax.results.comparison import compare
from lcmjax.results.fit import Fit

_ACROSS_WAVES = {"measurement": "invariant", "transitions": "stationary", "prevalences": "equal"}


@dataclass(frozen=True, repr=False)
class Invariance(Shown):
    """``ladder["free"]`` is the first fit, and ``ladder["measurement"]`` the one that adds equal measurement."""

    across: str
    fits: pd.DataFrame
    """A row for each model, with its criteria and its scaled and plain tests against the row above."""
    items: pd.DataFrame
    """A Wald test of each item's equality in the free model, worst first, with Holm's adjustment."""
    _fits: dict[str, Fit]

    def __getitem__(self, rung: str) -> Fit:
        for name, fit in self._fits.items():
            if rung in (name, tables.rung_title(name)):
                return fit
        raise KeyError(f"There is no model {rung!r}. Choose from {list(self._fits)}.")

    def __iter__(self) -> Iterator[Fit]:
        return iter(self._fits.values())

    def table(self) -> pd.DataFrame:
        """The journal-style table."""
        return tables.invariance_table(self.fits)

    def summary(self) -> Text:
        """The ladder, and the test of each item."""
        heading = f"Invariance across {self.across}. Each model adds an equality, and is tested against the one above."
        items = ["Items, worst first", tables.with_p_values(self.items).round(3)] if len(self.items) else []
        notes = [f"{tables.rung_title(rung)}: {note}" for rung, note in self.fits["note"].items() if note]
        return sections([heading], self.table(), notes, *items)


def invariance(
    model: Model,
    data: pd.DataFrame,
    test: Iterable[str] | str | None = None,
    *,
    across: str | None = None,
    **options: Any,
) -> Invariance:
    """Fit a model with some parts free, then make them equal one after another, and test each step.

    Parameters
    ----------
    model
        An `LTA`, or a model with `known_groups`. The parts that are not tested stay as it has them.
    test
        In order, any of "measurement", "transitions" and "prevalences". By default, all that apply.
    across
        "waves" or "groups". By default the known groups, if the model has them.
    options
        Those of `fit`.
    """
    if not isinstance(model, Model) or not (isinstance(model, LTA) or model.grouping.column is not None):
        raise TypeError("invariance needs an LTA, or a model with known_groups=.")
    across = across or ("waves" if model.grouping.column is None else "groups")
    check_choice(
        "across", across, ("waves",) * isinstance(model, LTA) + ("groups",) * (model.grouping.column is not None)
    )
    model = model._for(data)
    possible = model.grouping.parts if across == "groups" else _wave_parts(model)
    parts = list(dict.fromkeys(possible if test is None else [test] if isinstance(test, str) else test))
    for part in parts or [""]:
        check_choice(f"What can be tested across these {across}", part, possible)

    models = {rung: _rung(model, across, parts, parts[:n]) for n, rung in enumerate(["free", *parts])}
    fits: dict[str, Fit] = {}
    rows, above = [], None
    for rung, own in models.items():
        fits[rung] = fit = own.fit(data, **options)
        rows.append(summary_row(fit._analysis) | _step(fit, above))
        above = fit
    items = _items(fits["free"], across, "measurement" in parts)
    return Invariance(across, pd.DataFrame(rows, pd.Index(list(fits), name="model")), items, fits)


def _wave_parts(model: Any) -> tuple[str, ...]:
    if model.transitions == "independent":
        return "measurement", "prevalences"
    return ("measurement", "transitions")[: len(model.waves) - 1]


def _rung(model: Any, across: str, tested: list[str], equal: list[str]) -> Model:
    if across == "groups":
        kept = [part for part in model.grouping.equal if part not in tested]
        return model._changed(grouping=replace(model.grouping, equal=(*kept, *equal)))
    fields: dict[str, Any] = {part: _ACROSS_WAVES[part] if part in equal else "free" for part in tested}
    rung = model._changed(**fields, **({"free_items": ()} if fields.get("measurement") == "free" else {}))
    rung._check()
    return rung


def _step(fit: Fit, above: Fit | None) -> dict[str, Any]:
    names = ("statistic", "df", "p", "plain_statistic", "plain_p", "note")
    blank = dict.fromkeys(names, np.nan) | {"note": ""}
    try:
        return blank if above is None else dict(zip(names, attrgetter(*names)(compare(fit, above)), strict=True))
    except ValueError as error:
        return blank | {"note": str(error)}


def _items(fit: Fit, across: str, tested: bool) -> pd.DataFrame:
    """Estimates on a boundary count as known."""
    spec, rows = fit._estimate.spec, {}
    cells, key, other = spec.profile_cells(), *(("wave", "group") if across == "waves" else ("group", "wave"))
    # Each wave or group lists the same items in the same order, so a cell's position there says which it is.
    copies: dict[tuple, list[int]] = defaultdict(list)
    items: dict[tuple, dict[Hashable, int]] = defaultdict(dict)
    for row, cell in enumerate(cells):
        if tested and getattr(cell, key) is not None:
            known = items[cell.wave, cell.group]
            copies[getattr(cell, other), known.setdefault(cell.variable, len(known)), cell.kind, cell.term].append(row)
    pairs: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for first, *others in copies.values():
        pairs[cells[first].variable] += [(first, row) for row in others]
    estimate, jacobian, _ = fit._quantities.linearize(spec.profile) if pairs else Linearized(np.empty(0), np.empty(0))
    for item, own in pairs.items():
        a, b = (np.array(own).T[..., None] * fit.classes + np.arange(fit.classes)).reshape(2, -1)
        covariance = fit._quantities.covariance(jacobian[a] - jacobian[b])
        varies = np.diag(covariance) > 1e-14 * np.diag(covariance).max()
        statistic, df = quadratic_form(
            (estimate[a] - estimate[b])[varies], covariance[np.ix_(varies, varies)], strict=False
        )
        rows[item] = (statistic, df, chi_square_p(statistic, df)) if fit.identified else (np.nan, df, np.nan)
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="item"), ["statistic", "df", "p"])
    table = with_adjusted(table, "holm").sort_values(["p", "statistic"], ascending=[True, False])
    return table.assign(breaks=table["p_adjusted"] < 0.05)
