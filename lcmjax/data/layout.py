"""Which columns stand for each other across waves, and which rows belong to which known group."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int

from lcmjax.data.columns import first_offender, show
from lcmjax.data.levels import encode_levels, predictor_levels
from lcmjax.errors import DataError


@dataclass(frozen=True)
class Stack:
    """Reads several waves' columns as one long table, wave after wave, under one set of names."""

    names: tuple[Hashable, ...]
    sources: tuple[tuple[Hashable, ...], ...]
    """For each wave, the column that holds each name."""

    def long(self, data: pd.DataFrame) -> pd.DataFrame:
        """With those of the names whose columns `data` has."""
        kept = [n for n, column in enumerate(self.sources[0]) if column in data]
        names = [self.names[n] for n in kept]
        return pd.concat([data[[source[n] for n in kept]].set_axis(names, axis=1) for source in self.sources])


@dataclass(frozen=True, eq=False)
class KnownGroups:
    column: Hashable
    levels: pd.Index

    def codes(self, data: pd.DataFrame) -> Int[np.ndarray, " row"]:
        return encode_levels(data[self.column], self.levels)


def group_levels(column: pd.Series) -> pd.Index:
    if column.nunique() < 2:
        raise DataError(
            f"Column {column.name!r} has the single group {show(column.unique())} in the rows that are used. "
            "Leave out known_groups."
        )
    if column.nunique() > (most := 50):
        raise DataError(f"Column {column.name!r} has {column.nunique():,} groups. For so many, use TwoLevel.")
    return predictor_levels(column, most)


def check_labels(column: pd.Series, what: str) -> None:
    if (missing := (column.isna() | column.isin([-np.inf, np.inf])).to_numpy()).any():
        raise DataError(
            f"Column {column.name!r} should give every row's {what}, but {first_offender(column, missing)}. "
            f"Fill in or drop the {missing.sum():,} such rows."
        )


def varies_within(column: pd.Series, units: Int[np.ndarray, " row"]) -> int | None:
    """A row whose unit has two different values, missing ones aside."""
    varies = (column.reset_index(drop=True).groupby(units).transform("nunique") > 1).to_numpy()
    return int(varies.argmax()) if varies.any() else None
