"""Blanks simulated answers: at random, given the data, or by dropout."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.models.transition import LTA
from lcmjax.spec.simulate import Columns

type Chance = float | Callable[..., Any]


def check(model: Any, missing: Chance | Mapping[Hashable, Chance], dropout: Chance) -> None:
    if dropout and not isinstance(model, LTA):
        raise ValueError("dropout is for a model with waves. Use missing= instead.")
    for name in missing if isinstance(missing, Mapping) else ():
        if not _columns(model, name):
            raise ValueError(f"missing names {name!r}, which is not one of the model's items.")
    for chance in (*(missing.values() if isinstance(missing, Mapping) else [missing]), dropout):
        if not callable(chance) and not (isinstance(chance, int | float | np.number) and 0 <= chance < 1):
            raise ValueError(f"missing and dropout take a chance from 0 to below 1, or a function, not {chance!r}.")


def blank(
    data: pd.DataFrame,
    model: Any,
    missing: Chance | Mapping[Hashable, Chance],
    dropout: Chance,
    rng: np.random.Generator,
) -> Columns:
    """`data` has a row for each person. Functions see it before anything is blanked."""

    def happens(chance: Chance, *arguments: Any) -> np.ndarray:
        chances = np.asarray(chance(data, *arguments) if callable(chance) else chance, float)
        if chances.shape not in ((), (len(data),)) or not ((chances >= 0) & (chances <= 1)).all():
            raise ValueError("A function for missing or dropout must give each person a chance from 0 to 1.")
        return rng.random(len(data)) < chances

    by_item = missing if isinstance(missing, Mapping) else dict.fromkeys(model._roles.items if missing else (), missing)
    gaps = {column: happens(chance) for name, chance in by_item.items() for column in _columns(model, name)}
    gone = np.zeros(len(data), bool)
    for wave in model.waves[1:] if dropout else ():
        gone = gone | happens(dropout, wave.label)
        gaps |= {column: gaps.get(column, False) | gone for column in model._columns(wave, wave.model._roles.items)}
    return {name: (own.mask(gaps[name]) if name in gaps else own).array for name, own in data.items()}


def _columns(model: Any, name: Hashable) -> list[Hashable]:
    """An item of long data has one at each wave."""
    copies = [column for wave in getattr(model, "waves", ()) for column in model._columns(wave, [name])]
    return [column for column in dict.fromkeys([name, *copies]) if column in model._roles.items]
