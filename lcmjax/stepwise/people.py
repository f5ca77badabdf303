"""The table of a later step: a row for each person or group of the first, with their evidence."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcmjax.data.columns import file_labels, select
from lcmjax.data.layout import check_labels
from lcmjax.data.survey import Survey
from lcmjax.data.waves import at_wave, widen
from lcmjax.errors import DataError
from lcmjax.models.base import Model
from lcmjax.report.text import count
from lcmjax.spec.sample import Selection
from lcmjax.stepwise import rows
from lcmjax.stepwise.evidence import COLUMN
from lcmjax.stepwise.first import FirstStep
from lcmjax.stepwise.influence import Lineage
from lcmjax.stepwise.methods import METHODS
from lcmjax.stepwise.models import StepWaves
from lcmjax.stepwise.request import Request


class People(NamedTuple):
    model: Model
    selection: Selection
    lineage: Lineage
    index: pd.Index
    """Of everyone in a first step."""
    remarks: list[str]


def gather(request: Request) -> People:
    source, firsts, unmatched = _match(request)
    design, variables = request.design, [(first, variable) for first in firsts for variable in first.variables]
    model = request.model([variable.table for _, variable in variables])
    codes = {variable.wave: first.codes(variable, len(source)) for first, variable in variables}
    table, outcomes = _lay_out(request, model, source, codes)

    for role in ("cluster", "strata"):
        if (name := getattr(design, role)) is not None:
            check_labels(table[name], "cluster" if role == "cluster" else "stratum")
    frequencies = np.ones(len(table)) if design.frequencies is None else table[design.frequencies].to_numpy(float)
    survey = Survey.read(table, design._replace(weights=None), frequencies)

    lacking, kept = without_outcome(model, table, outcomes)
    if lacking.all():
        raise DataError(
            f"Everybody in the first step has {_no_outcome(request)}. Check the outcome's column and codes."
        )
    selection = model._select(table if kept.all() else table[kept], design)
    reasons = {"no class in the first step": unmatched, _no_outcome(request): int(frequencies[~kept].sum())}
    left_out = {reason: n for reason, n in reasons.items() if n} | selection.left_out
    selection = replace(selection, left_out=left_out, labels=file_labels(request.data))
    _check(request, selection, outcomes)
    used = np.flatnonzero(kept)[selection.used]
    staying = int(frequencies[used] @ lacking[used])
    remarks = [f"{staying:,} of them have {_no_outcome(request)}, and count toward the rest"] * bool(staying)
    return People(model, selection, Lineage(firsts, survey, used), source.index, remarks)


def without_outcome(model: Model, table: pd.DataFrame, outcomes: list[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    """Who has none, and who is kept. As in Mplus, they stay in if the step estimates anything else from them."""
    lacking = table[outcomes].isna().to_numpy().all(1) & bool(outcomes)
    has_more = model._roles.predictors or getattr(model, "transitions", "independent") != "independent"
    return lacking, ~lacking | bool(has_more)


def _match(request: Request) -> tuple[pd.DataFrame, list[FirstStep], int]:
    """The people or groups of the first step, that step, and how many others the data hold."""
    first: Any = request.fit.model
    table, design = request.data, request.design
    items, predictors = request.columns
    labels = [name for name in (first.grouping.column, getattr(first, "group", None)) if name is not None]
    if request.is_long:
        personal = [*design.named().values(), *request.fit._estimate.sample.account.design.named().values(), *labels]
        measured = [*first.waves[0].model._roles.items, *items]
        table = widen(table, first.id, first.time, first._labels, measured, predictors, [*dict.fromkeys(personal)])
    places = [rows.locate(fit._estimate.sample.selection, table, labels) for fit in request.fits.values()]
    matched = np.zeros(len(table), bool)
    matched[np.concatenate(places)] = True
    position, source = matched.cumsum() - 1, table if matched.all() else table[matched]
    unmatched = int((~matched).sum() if design.frequencies is None else table[design.frequencies][~matched].sum())
    if request.level == "groups":
        source, group = rows.of_groups(source, first.group, [*items, *predictors, *design.named().values()])
        position, unmatched = group[position], table[first.group].nunique() - len(source)
    firsts = [
        FirstStep(fit, wave, request.method, request.level, position[own])
        for (wave, fit), own in zip(request.fits.items(), places, strict=True)
    ]
    return source, firsts, unmatched


def _lay_out(
    request: Request, model: Model, source: pd.DataFrame, codes: dict[Hashable, np.ndarray]
) -> tuple[pd.DataFrame, list[Hashable]]:
    """The columns under the names that the model reads, and those of the outcomes."""
    personal = [*request.design.named().values(), *{model.grouping.column} - {None}]
    if not isinstance(model, StepWaves):
        outcomes, predictors = request.columns
        return select(source, [*outcomes, *predictors, *personal]).assign(**{COLUMN: codes[None]}), outcomes
    columns, outcomes = {name: column.array for name, column in select(source, personal).items()}, []
    # Only a likelihood with transitions can tell anything of a person's class at a wave that they missed.
    needs_items = METHODS[request.method].is_weighted or model.transitions == "independent"
    for wave in model.waves:
        own, seen = [item for f in request.outcomes[wave.label] for item in f.items], ~np.isnan(codes[wave.label])
        for name in dict.fromkeys([*own, *model._predictors(wave)]):
            given = at_wave(name, wave.label) if request.is_long else name
            column = select(source, [given])[given]
            columns[at_wave(name, wave.label)] = (column.where(seen) if needs_items and name in own else column).array
        columns |= {at_wave(name, wave.label): np.nan for name in wave.model._roles.items if name not in own}
        columns[at_wave(COLUMN, wave.label)] = codes[wave.label]
        outcomes += model._columns(wave, own)
    return pd.DataFrame(columns, source.index), outcomes


def _no_outcome(request: Request) -> str:
    names = request.columns[0]
    if request.has_waves:
        return "no outcome at a wave that they were seen at"
    return f"{names[0]} missing" if len(names) == 1 else "every outcome missing"


def _check(request: Request, selection: Selection, outcomes: list[Hashable]) -> None:
    # A pooled outcome need not be measured at every wave.
    measured = [name for name in outcomes if not request.is_pooled or selection.frame[name].notna().any()]
    replace(selection, roles=selection.roles._replace(items=tuple(measured or outcomes))).check_usable()
    survey, classes = selection.survey, max(request.classes.values())
    if survey.cluster is not None and survey.degrees_of_freedom < classes:
        raise DataError(
            f"Column {survey.columns.cluster!r} has too few clusters ({survey.cluster.max() + 1}) to compare "
            f"{count(classes, 'class')}. If the rows are independent, say so with cluster=False."
        )
