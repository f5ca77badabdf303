"""Binary, ordinal and nominal items, independent within class."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from lcmjax.arrays import AnyArray, Module, namespace, take
from lcmjax.components import probabilities
from lcmjax.components.base import Cell, Centres, Coefficients, Family, Features, Measurement, Rows, StartValues, Values
from lcmjax.data.codebook import Codebook
from lcmjax.data.columns import column_names
from lcmjax.data.copies import in_any_codes
from lcmjax.data.levels import declared_levels, encode_levels, every_level, one_hot

Levels = Iterable[Hashable] | Mapping[Hashable, Iterable[Hashable]] | None

_FEW_ROWS = 5000
"""Up to this many patterns the plain features are kept, so that data with and without gaps share a program."""


@dataclass(frozen=True, init=False)
class Categorical(Family):
    """Items with two or more levels, each with its own probabilities in every class.

    Parameters
    ----------
    items
        Column names. The columns may hold numbers, strings, booleans or pandas categoricals.
    levels
        The possible answers in order: one list for all items, or ``{item: list}`` for some. By default they are the
        values that occur, and a column that looks continuous or seems to hold a missing-value code is refused.
    """

    items: tuple[Hashable, ...] = ()
    levels: tuple[tuple[Hashable, ...] | None, ...] = ()

    def __init__(self, items: Iterable[Hashable], levels: Levels = None) -> None:
        items = column_names(items)
        if not isinstance(levels, Mapping):
            levels = {} if levels is None else dict.fromkeys(items, tuple(declared_levels("the items", levels)))
        if unknown := [item for item in levels if item not in items]:
            raise ValueError(f"levels names {unknown[0]!r}, which is not one of the items.")
        declared = {item: tuple(declared_levels(item, listed)) for item, listed in levels.items()}
        vars(self).update(items=items, levels=tuple(map(declared.get, items)))

    def bind(self, book: Codebook) -> list[Measurement]:
        levels = tuple(
            book.item_levels(item) if declared is None else declared_levels(item, declared)
            for item, declared in zip(self.items, self.levels, strict=True)
        )
        book.check_copies(self.items, in_any_codes)
        return [CategoricalItems(self.items, levels, None)]

    def only(self, items: Sequence[Hashable]) -> Family:
        return Categorical(
            items, {i: own for i, own in zip(self.items, self.levels, strict=True) if own and i in items}
        )

    def __str__(self) -> str:
        return f"Categorical items: {', '.join(map(str, self.items))}"


class _Contrasts(Module):
    """With no missing cell, one level of each item is implied by the rest. Leaving it out halves a binary product."""

    implied: Int[AnyArray, " item"]
    kept: Int[AnyArray, " kept"]
    implied_of_kept: Int[AnyArray, " kept"]
    feature: Int[AnyArray, " cell"]
    """Each cell's feature. Implied cells point to the first, which is the constant 1."""
    is_implied: Shaped[AnyArray, "cell 1"]
    siblings: probabilities.Siblings

    def coefficients(self, log_p: Values) -> Coefficients:
        constant = take(log_p, self.implied).sum(0, keepdims=True)
        return namespace(log_p).concat([constant, take(log_p, self.kept) - take(log_p, self.implied_of_kept)])

    def counts(self, stats: Coefficients) -> Values:
        xp = namespace(stats)
        counts = take(stats, self.feature)
        return xp.where(self.is_implied, 2 * counts - self.siblings.total(counts), counts)


class CategoricalItems(Measurement):
    items: tuple[Hashable, ...]
    levels: tuple[pd.Index, ...]
    contrasts: _Contrasts | None

    reads_predictors = False

    def cells(self) -> list[Cell]:
        return [
            Cell("prob", f"{item}={level}", item, level, "probability")
            for item, levels in zip(self.items, self.levels, strict=True)
            for level in levels.tolist()
        ]

    def categories(self) -> dict[Hashable, pd.Index]:
        return dict(zip(self.items, self.levels, strict=True))

    @property
    def _sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    def encode(self, data: pd.DataFrame) -> Rows:
        return np.stack(
            [encode_levels(data[item], levels) for item, levels in zip(self.items, self.levels, strict=True)]
        )

    def adapt(self, rows: Rows) -> Self:
        if rows.shape[1] <= _FEW_ROWS or (rows < 0).any():
            return self.changed(contrasts=None)
        item, code = every_level(self._sizes)
        # An implied count is a difference, which is accurate only when it is large: take the commonest level.
        is_implied = code == np.array([np.bincount(codes).argmax() for codes in rows])[item]
        implied, kept = np.flatnonzero(is_implied), np.flatnonzero(~is_implied)
        feature = np.where(is_implied, 0, np.cumsum(~is_implied))
        siblings = probabilities.Siblings(item.tolist())
        return self.changed(
            contrasts=_Contrasts(implied, kept, implied[item[kept]], feature, is_implied[:, None], siblings)
        )

    def prepare(self, rows: Rows) -> Features:
        if self.contrasts is None:
            return one_hot(rows, self._sizes).view(np.uint8)
        chosen = one_hot(rows, self._sizes, self.contrasts.kept)
        return np.vstack([np.ones((1, rows.shape[1]), bool), chosen]).view(np.uint8)

    def coefficients(self, values: Values) -> Coefficients:
        log_p = probabilities.log(values)
        return log_p if self.contrasts is None else self.contrasts.coefficients(log_p)

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        return stats if self.contrasts is None else self.contrasts.counts(stats)

    def standardize(self, change: Values, values: Values) -> Values:
        return probabilities.standardize(change, values)

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        if centres is None:
            return 0.05 - np.log1p(-noise)
        item, code = every_level(self._sizes)
        return 0.5 + noise + 2.0 * (centres[:, item] == code[:, None])

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        ends, drawn = np.cumsum(self._sizes), {}
        for name, levels, own in zip(self.items, self.levels, np.split(values, ends[:-1]), strict=True):
            codes = probabilities.draw(rng, own, classes)
            drawn[name] = levels.to_numpy()[codes] if levels.dtype.kind in "biuf" else levels[codes]
        return drawn
