"""Finds the true value of each parameter."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lcmjax.components.base import Cell, Values
from lcmjax.components.placed import unplaced
from lcmjax.components.predictors import Predictors
from lcmjax.errors import DataError
from lcmjax.families.glm import Multinomial
from lcmjax.models.transition import LTA
from lcmjax.spec.spec import Spec
from lcmjax.structures.priors import Membership
from lcmjax.studies.population import Population


def true_values(spec: Spec, population: Population, of_groups: bool = False) -> Values:
    """NaN where the population has no such parameter, or several different ones."""
    true, values = population._fit._estimate.spec, np.full(spec.table.group.shape, np.nan)
    sizes, true_sizes = spec.slot_classes, [true.group_classes] if of_groups else true.slot_classes
    if sizes != true_sizes and len({*sizes, *true_sizes}) > 1:
        return values
    _check_references(spec, true)
    known, items = defaultdict(list), _wide_items(population.model)
    for (cell, meaning), own in zip(_meanings(true, items), population._fit._values, strict=True):
        if cell.level == "group" or not of_groups:
            known[_as_people(cell) if of_groups else meaning].append((cell, np.resize(own, spec.classes)))
    waves = [wave.label for wave in getattr(population.model, "waves", ())] or [None]
    read = {items[cell.variable][0] for cell in spec.cells if cell.variable in items}
    only_wave = read.pop() if len(sizes) == len(read) == 1 else None
    for row, (named, meaning) in enumerate(_meanings(spec, items)):
        cell = named if only_wave is None else replace(named, wave=only_wave)
        if row < spec.bounds[len(spec.priors)] and cell.wave is None and len(sizes) != len(true_sizes):
            continue
        if cell.level != "class" and spec.group_classes != true.group_classes:
            continue
        found = np.array([own for other, own in known[meaning] if _overlap(cell, other)])[..., : cell.limit]
        is_marginal = cell.kind == "share" and (cell.origin, cell.group) == (None, None) and cell.wave in waves
        if len(found) and not np.ptp(found, axis=None if cell.shared else 0).any():
            values[row] = np.resize(found[0], spec.classes)
        elif is_marginal and not of_groups:
            values[row] = np.resize(population._shares[waves.index(cell.wave)], spec.classes)
    return values


def _check_references(spec: Spec, true: Spec) -> None:
    """Against another reference level, a coefficient of the same name would be another parameter."""
    found = _contrasted_levels(spec)
    for name, (reference, *_) in _contrasted_levels(true).items():
        if reference not in found.get(name, [reference]):
            raise DataError(f"Nobody has the level {reference!r} of {name}, which the true coefficients are against.")


def _contrasted_levels(spec: Spec) -> dict[Hashable, list[Any]]:
    """Of each categorical predictor, and each response of a logit."""
    levels: dict[Hashable, list[Any]] = {}
    for component in (*spec.priors, *map(unplaced, spec.families)):
        every = component.predictors if isinstance(component, Membership) else [getattr(component, "predictors", None)]
        for design in (own.design for own in every if isinstance(own, Predictors)):
            levels |= {name: list(own) for name, own in design.factor_levels.items()}
        if isinstance(component, Multinomial):
            levels[component.item] = component.levels.tolist()
    return levels


def _wide_items(model: Any) -> dict[Hashable, tuple[Hashable, int]]:
    """The wave and the position of each item, where the waves have their own columns."""
    waves = model.waves if isinstance(model, LTA) and model.id is None else ()
    return {item: (wave.label, place) for wave in waves for place, item in enumerate(wave.model._roles.items)}


def _meanings(spec: Spec, items: dict[Hashable, tuple[Hashable, int]]) -> Iterator[tuple[Cell, tuple]]:
    """What each cell is of, and what it is conditional on: `var[y]` is a residual variance where y has predictors."""
    for component, first, last in zip(spec.components, spec.bounds, spec.bounds[1:], strict=False):
        cells, role = spec.cells[first:last], component.place.role
        kinds = {(cell.kind, cell.variable) for cell in cells}
        for cell in cells:
            paired = tuple(items[name][1] if name in items else name for name in (cell.variable, cell.term))
            given = [kind for kind in ("slope", "loading") if role == "measurement" and (kind, cell.variable) in kinds]
            label = paired if cell.variable in items else cell.label
            yield cell, (cell.kind, label, *given, *{role} & {"transition", "member"})


def _as_people(cell: Cell) -> tuple[Hashable, ...]:
    """The meaning of a group-level cell in a later step whose units are the groups."""
    return cell.kind.removeprefix("group_"), cell.label.removeprefix("group_")


def _overlap(cell: Cell, other: Cell) -> bool:
    """What one of them shares over waves, known groups or origins serves each."""
    pairs = (cell.wave, other.wave), (cell.group, other.group), (cell.origin, other.origin)
    return all(mine is None or theirs is None or mine == theirs for mine, theirs in pairs)
