"""How the waves of a transition model correspond to each other."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcmjax.components.base import Family
from lcmjax.data.formula import Terms
from lcmjax.errors import DataError
from lcmjax.models.mixture import Mixture


class Wave(NamedTuple):
    label: Hashable
    model: Mixture
    covariates: Terms


def check_free_items(waves: Sequence[Wave], free_items: Sequence[Hashable], measurement: str) -> None:
    if free_items and measurement == "free":
        raise ValueError("free_items is for measurement='invariant'. With 'free', all items are free already.")
    if unknown := [item for item in free_items if not any(item in wave.model._roles.items for wave in waves)]:
        raise ValueError(f"free_items names {unknown[0]!r}, which is not one of the items.")


def check_same_covariates(waves: Sequence[Wave]) -> None:
    if len({_shape(str(wave.covariates), wave.covariates.columns) for wave in waves}) > 1:
        raise ValueError("Waves with the same transitions or prevalences need matching covariates, in the same order.")
    every = [wave.covariates.columns for wave in waves]
    for column in every[0] if every else ():
        if all(column in own for own in every) and len({own.index(column) for own in every}) > 1:
            raise ValueError(
                f"Waves with the same transitions or prevalences pair their covariates by position, but {column!r} is "
                "in every formula, at different places. Put it at one place in all. If it really changes its role, as "
                "a lagged value does, copy it to a column of another name."
            )


def check_same_kinds(rows: pd.DataFrame, sources: Sequence[Sequence[Hashable]]) -> None:
    """`sources` are the covariates of waves that share their slopes."""
    for columns in zip(*sources, strict=True):
        numeric = [name for name in columns if rows[name].dtype.kind in "iuf"]
        words = [name for name in columns if name not in numeric and _is_words(rows[name])]
        if numeric and words:
            raise DataError(
                f"Columns {numeric[0]!r} and {words[0]!r} have the same place in their waves' formulas, so they would "
                "share a slope, but only the first holds numbers. Give the covariates in the same order at every wave."
            )


def _is_words(column: pd.Series) -> bool:
    return bool(pd.to_numeric(pd.Series(column.dropna().unique().tolist()), errors="coerce").isna().all())


def check_same_families(waves: Sequence[Wave]) -> None:
    first, *others = waves
    for wave in others:
        shapes = [[_shape(str(f), (*f.items, *f.predictors)) for f in own.model.families] for own in (first, wave)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"The items of waves {first.label!r} and {wave.label!r} do not correspond, as invariance "
                f"needs: {'; '.join(first.model._equations())} against {'; '.join(wave.model._equations())}. Give "
                "them the same families with items in the same order, or use measurement='free'."
            )


def split_families(
    waves: Sequence[Wave], free_items: Sequence[Hashable], measurement: str
) -> tuple[list[list[Family]], list[list[Family]]]:
    """Each invariant family at every wave, and each wave's free families."""
    if measurement == "free":
        return [], [list(wave.model.families) for wave in waves]
    invariant: list[list[Family]] = []
    free: list[list[Family]] = [[] for _ in waves]
    for copies in zip(*(wave.model.families for wave in waves), strict=True):
        loose: Any = np.any([[item in free_items or family.by_wave for item in family.items] for family in copies], 0)
        if not loose.all():
            invariant.append([_part(family, ~loose) for family in copies])
        if loose.any():
            for own, family in zip(free, copies, strict=True):
                own.append(_part(family, loose))
    return invariant, free


def _part(family: Family, chosen: np.ndarray) -> Family:
    return family if chosen.all() else family.only([family.items[n] for n in np.flatnonzero(chosen)])


def _shape(description: str, names: Sequence[Hashable]) -> str:
    """A description with each column's name replaced by its position."""
    if not names:
        return description
    positions = {str(name): f"<{number}>" for number, name in enumerate(names)}
    pattern = "|".join(map(re.escape, sorted(positions, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda match: positions[match[1]], description)
