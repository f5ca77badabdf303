"""Normal items that are independent within class, for which nothing of size items x items is needed."""

from collections.abc import Callable, Hashable
from typing import Self

import equinox as eqx
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from lcmjax.arrays import namespace
from lcmjax.components.base import (
    ByClass,
    Cell,
    Centres,
    Coefficients,
    Curvature,
    Defect,
    Features,
    Rows,
    StartValues,
    Values,
)
from lcmjax.families.normal.collapse import find_collapse, find_pocket
from lcmjax.families.normal.continuous import Continuous


class IndependentNormal(Continuous):
    """The cells are the means, then the variances. The features are y, y squared, "seen" and the constant."""

    equal_variances: bool = eqx.field(static=True)
    complete: bool = eqx.field(static=True, default=False)
    """With no cell missing, one "seen" feature serves all items."""

    reads_predictors = False

    def cells(self) -> list[Cell]:
        variances = [
            Cell("var", str(item), item, domain="positive", shared=self.equal_variances) for item in self.items
        ]
        return [*self.profile_cells(), *variances]

    def adapt(self, rows: Rows) -> Self:
        return self.changed(complete=not np.isnan(rows).any())

    def prepare(self, rows: Rows) -> Features:
        seen = ~np.isnan(rows[:1] if self.complete else rows)
        y = np.nan_to_num(rows)
        return np.vstack([y, y * y, seen, self.log_constant(rows)])

    def _standard(self, values: Values) -> tuple[Values, Values]:
        mean, variance = namespace(values).split(values, 2)
        return (mean - self.centre) / self.scale, variance / self.scale**2

    def coefficients(self, values: Values) -> Coefficients:
        xp = namespace(values)
        mean, variance = self._standard(values)
        seen = -0.5 * (mean**2 / variance + xp.log(variance))
        seen = seen.sum(0, keepdims=True) if self.complete else seen
        return xp.concat([mean / variance, -0.5 / variance, seen, xp.ones_like(seen[:1])])

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        xp = namespace(stats)
        total, squares, seen = xp.split(stats[:-1], [len(self.scale), 2 * len(self.scale)])
        mean = total / (seen + 1e-300)
        scatter = squares - total * mean
        if self.equal_variances:
            scatter, seen = scatter.sum(1, keepdims=True), seen.sum(1, keepdims=True)
        variance = xp.broadcast_to(scatter / (seen + 1e-300), mean.shape)
        # Negative weights can imply a negative variance. The objective then rises all the way to 0.
        variance = xp.where(variance > 0, self.scale**2 * variance, 0.1 * values[len(mean) :])
        return xp.concat([self.centre + self.scale * mean, variance])

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        xp = namespace(stats)
        seen, variance = stats[2 * len(self.scale) : -1], values[len(self.scale) :]
        return xp.concat([seen / variance, 0.5 * seen / variance**2]).T.reshape(-1, 1, 1)

    def standardize(self, change: Values, values: Values) -> Values:
        xp = namespace(change)
        variance = values[len(self.scale) :]
        return change / xp.concat([xp.broadcast_to(self.scale, variance.shape), variance])

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        for_means, for_variances = np.split(noise, 2, axis=1)
        variance = self.scale**2 * self.start_widths(for_variances[:, :1], centres)
        return np.concatenate([self.centre + self.scale * self.start_means(for_means, centres), variance], axis=1)

    def profile(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        return values[: len(self.scale)]

    def spread(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        return np.sqrt(values[len(self.scale) :])

    def expected(self, values: Values, rows: Rows, cls: int) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self._standard(values)
        return mean[:, [cls]], np.diag(variance[:, cls])

    def defect(self, values: Values, rows: Rows, people: Callable[[], ByClass]) -> Defect | None:
        variances = self._standard(values)[1]
        return find_collapse(self.items, variances, None, rows, people) or find_pocket(variances, people)

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        drawn = rng.normal(self.profile(values)[:, classes], self.spread(values)[:, classes])
        return dict(zip(self.items, drawn, strict=True))
