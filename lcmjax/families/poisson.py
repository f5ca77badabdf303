"""Counts."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
lazy from scipy.special import gammaln

from lcmjax.arrays import AnyArray, namespace
from lcmjax.components.base import (
    Cell,
    Centres,
    Coefficients,
    Curvature,
    Family,
    Features,
    Measurement,
    Rows,
    StartValues,
    Values,
)
from lcmjax.data.codebook import Codebook
from lcmjax.data.columns import column_names, counts


@dataclass(frozen=True, init=False)
class Poisson(Family):
    """Counts, independent within class, each with its own rate in every class."""

    items: tuple[Hashable, ...] = ()

    def __init__(self, items: Iterable[Hashable]) -> None:
        vars(self).update(items=column_names(items))

    def bind(self, book: Codebook) -> list[Measurement]:
        return [PoissonItems(self.items, np.array([[book.mean_count(item)] for item in self.items]))]

    def only(self, items: Sequence[Hashable]) -> Family:
        return Poisson(items)

    def __str__(self) -> str:
        return f"Counts (Poisson): {', '.join(map(str, self.items))}"


def poisson_logpmf(y: Float[np.ndarray, "item row"], rate: Float[np.ndarray, "..."]) -> Float[np.ndarray, "1 row"]:
    """Summed over the items that were seen."""
    return np.nansum(y * np.log(rate) - rate - gammaln(y + 1), axis=0, keepdims=True)


class PoissonItems(Measurement):
    """The density is taken relative to that at the overall mean, which keeps large counts accurate in float32."""

    items: tuple[Hashable, ...]
    mean: Float[AnyArray, "item 1"]

    identifies = "classes"

    def cells(self) -> list[Cell]:
        return [Cell("rate", str(item), item, domain="positive") for item in self.items]

    def encode(self, data: pd.DataFrame) -> Rows:
        return np.stack([counts(data[item]) for item in self.items])

    def prepare(self, rows: Rows) -> Features:
        return np.vstack([np.nan_to_num(rows - self.mean), ~np.isnan(rows), poisson_logpmf(rows, self.mean)])

    def coefficients(self, values: Values) -> Coefficients:
        xp = namespace(values)
        log_ratio = xp.log(values / self.mean)
        return xp.concat([log_ratio, self.mean * (log_ratio + 1) - values, xp.ones_like(values[:1])])

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        xp = namespace(stats)
        excess, seen = xp.split(stats[:-1], 2)
        # The floors keep an empty class, or one with only zeros, from producing 0/0 or log(0).
        return xp.maximum(self.mean + excess / (seen + 1e-300), xp.maximum(1e-3 * values, 1e-13))

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        return (stats[len(values) : -1] / values).T.reshape(-1, 1, 1)

    def standardize(self, change: Values, values: Values) -> Values:
        return change / namespace(values).sqrt(values)

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        if centres is None:
            return self.mean * np.exp(2 * (noise - 0.5) / np.maximum(1, self.mean**0.25))
        return 0.7 * np.where(np.isnan(centres), self.mean, centres) + self.mean * (0.25 + 0.1 * noise)

    def profile_scale(self) -> Float[np.ndarray, " profile"]:
        return np.sqrt(self.mean[:, 0])

    def spread(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        return np.sqrt(values)

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        return dict(zip(self.items, rng.poisson(values[:, classes]), strict=True))
