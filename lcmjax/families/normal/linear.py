"""Normal items with their own regression coefficients and covariances: Gaussian, and normal Regression."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import equinox as eqx
import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.arrays import AnyArray, namespace
from lcmjax.components.base import Cell, Centres, Coefficients, Identifies, Measurement, StartValues, Values
from lcmjax.components.predictors import Predictors
from lcmjax.data.codebook import Codebook
from lcmjax.data.copies import in_any_units
from lcmjax.data.formula import Terms, check_independent, first_collinear
from lcmjax.families.normal.continuous import FEW_ITEMS
from lcmjax.families.normal.covariances import CovarianceCells, CovariancePattern
from lcmjax.families.normal.independent import IndependentNormal
from lcmjax.families.normal.joint import JointNormal, Moments
from lcmjax.families.normal.missing import ByRow


def bind_normal(pattern: CovariancePattern, terms: Terms, varying: Sequence[Any], book: Codebook) -> Measurement:
    items: tuple[Hashable, ...] = pattern.names
    scales = JointNormal.measure(items, book)
    if not pattern.pairs and not terms.terms:
        book.check_copies(items, in_any_units)
        return IndependentNormal(**scales, equal_variances=pattern.variances == "equal")
    predictors = Predictors.learn(terms, book, items)
    closed = pattern.is_uniform and not terms.terms
    component = LinearNormal(
        **scales,
        predictors=predictors,
        marginal=ByRow(len(items)),
        covariance=CovarianceCells(pattern),
        varying=tuple(varying),
        pooled=pattern.variances == "equal" if closed else None,
        correlation=np.eye(len(items)),
    )
    covered, correlation = book.learn_scale(("correlation", items), partial(_survey_pairs, component))
    book.check_copies(items, in_any_units)  # Last, so that collinear items are refused without a warning.
    return replace(component, covered=covered, correlation=correlation)


def _survey_pairs(component: LinearNormal, data: pd.DataFrame) -> tuple[bool, Float[np.ndarray, "item item"]]:
    """Its `covered` and `correlation`. Refuses collinear items."""
    y, pattern = component.encode(data)[len(component.predictors) :], component.covariance.pattern
    together = ~np.isnan(y) @ (~np.isnan(y)).T.astype(float)
    covered = all(together[a, b] for a, b, _ in pattern.pairs)
    if not pattern.is_full:
        return covered, component.correlation
    _check_collinear(y, component.items)
    return covered, np.atleast_2d(np.corrcoef(np.nan_to_num(y)))


def _check_collinear(y: Float[np.ndarray, "item row"], items: Sequence[Hashable]) -> None:
    """The complete rows name suspects, which are refused if they are collinear in all the rows that have them."""
    complete = y[:, ~np.isnan(y).any(0)]
    if complete.shape[1] <= max(len(y), min(y.shape[1] // 2, len(y) + 20)):  # Few can be collinear by chance.
        return
    varied = np.flatnonzero(np.ptp(complete, axis=1))
    if len(suspects := varied[first_collinear(complete[varied])]):
        own = y[suspects]
        check_independent(own[:, ~np.isnan(own).any(0)], [items[number] for number in suspects], "item")


class LinearNormal(JointNormal):
    """The cells are each item's intercept and slopes, then the variances and covariances."""

    covariance: CovarianceCells
    varying: tuple[Any, ...]
    correlation: Float[AnyArray, "item item"]
    """What starts are built on."""
    pooled: bool | None = eqx.field(static=True)
    """Whether the closed form pools the classes' covariance matrices. None if there is no closed form."""

    covered: bool = True
    """Whether somebody has both items of every covariance."""

    @property
    def identifies(self) -> Identifies:
        return "classes" if self.covered else "nothing"

    @property
    def closed_form(self) -> bool:
        return self.pooled is not None

    def for_weights(self) -> Self:
        return self.changed(pooled=None)

    def cells(self) -> list[Cell]:
        if len(self.predictors) == 1:
            location = self.profile_cells()
        else:
            location = [cell for item in self.items for cell in self.predictors.cells(str(item), item, self.varying)]
        return [*location, *self.covariance.pattern.cells("positive")]

    def moments(self, values: Values) -> Moments:
        slopes, covariances = namespace(values).split(values, [len(values) - len(self.covariance)])
        return slopes.reshape(len(self.scale), -1, values.shape[1]), self.covariance.matrix(covariances)

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        xp = namespace(stats)
        sums = self.marginal.moments(stats, self.quadratic(values))
        size, total = sums[0, 0] + 1e-300, sums[0, 1:]
        scatter = sums[1:, 1:] - total[:, None] * total / size
        covariance = scatter.sum(2, keepdims=True) / size.sum() * xp.ones_like(size) if self.pooled else scatter / size
        covariances = self.covariance.from_matrix(covariance * (self.scale * self.scale.T)[..., None])
        return xp.concat([self.centre + self.scale * total / size, covariances])

    def standardize(self, change: Values, values: Values) -> Values:
        xp = namespace(change)
        slopes = self.predictors.standardize(self.moments(change)[0]) / self.scale[..., None]
        units = self.covariance.from_matrix((self.scale * self.scale.T)[..., None])
        return xp.concat([slopes.reshape(-1, change.shape[1]), change[-len(units) :] / units])

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        count, items, terms = len(noise), len(self.items), len(self.predictors)
        location = noise[:, : items * terms].reshape(count, items, terms, noise.shape[2])
        standard = (location - 0.5) / np.sqrt(terms)
        standard[:, :, 0] = self.start_means(location[:, :, 0], centres)
        slopes = np.linalg.inv(self.predictors.basis) @ (standard * self.scale[..., None])
        slopes[:, :, 0] += self.centre
        # The total correlations include those that the classes cause, and would blur centres that are already good.
        weight = 0.0 if centres is not None and items > FEW_ITEMS else 0.9
        shape = (weight * self.correlation + (1 - weight) * np.eye(items)) * self.scale * self.scale.T
        pattern = self.covariance.pattern
        mixed = any(how != pattern.variances for *_, how in pattern.pairs)
        # If only part of the matrix is shared, classes of different widths might not stay positive definite.
        widths = self.start_widths(np.full_like(noise[:, -1:], 0.5) if mixed else noise[:, -1:], centres)
        covariances = self.covariance.from_matrix(shape[..., None]) * widths
        return np.concatenate([slopes.reshape(count, items * terms, noise.shape[2]), covariances], axis=1)
