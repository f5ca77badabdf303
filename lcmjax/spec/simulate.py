"""Draws data from a spec at given values."""

from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from lcmjax.components.base import Values
from lcmjax.spec.spec import Spec

Columns = dict[Hashable, Any]


def simulate(
    spec: Spec,
    values: Values,
    predictors: pd.DataFrame,
    rng: np.random.Generator,
    missing: Mapping[Hashable, Bool[np.ndarray, " row"]] | None = None,
) -> tuple[Columns, Int[np.ndarray, "slot row"]]:
    """One person for each row of `predictors`, with that person's classes. `missing` says which answers to blank."""
    priors = spec.prior_terms(values, [prior.encode(predictors) for prior in spec.priors])
    classes = spec.structure.draw(rng, priors, len(predictors))
    columns: Columns = {name: column.array for name, column in predictors.items()}
    for family, own, _ in spec.by_family(values):
        data = pd.DataFrame(columns, predictors.index) if family.reads_predictors else predictors
        with jax.enable_x64(True):
            drawn = family.sample(rng, own, family.own_slots(classes), data)
        for name, column in drawn.items():
            columns[name] = column if missing is None else _blank(np.asarray(column), missing[name])
    return columns, classes


def _blank(column: np.ndarray, missing: Bool[np.ndarray, " row"]) -> np.ndarray:
    return np.where(missing, np.nan, column if column.dtype.kind in "iuf" else column.astype(object))
