"""The chances of one class variable: given an origin, a known group and covariates, or none of them."""

import abc
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import equinox as eqx
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from lcmjax.arrays import AnyArray, einsum, log_softmax, namespace, softmax, take
from lcmjax.components import probabilities
from lcmjax.components.base import (
    Cell,
    Centres,
    Coefficients,
    Component,
    Curvature,
    Features,
    Place,
    Rows,
    StartValues,
    Values,
)
from lcmjax.components.predictors import Predictors, multinomial_curvature
from lcmjax.data.layout import KnownGroups, Stack
from lcmjax_kernels import stored

NEVER = -1e30
"""The log chance of a class that is not there. Not -inf, which would turn products with 0 into NaN."""
_SLOPE_SD = 2.5
"""Of the normal prior on a transition's slopes, per standard deviation of the covariate."""

LogChances = Float[AnyArray, "#slot origin cls #row"]


@dataclass(frozen=True)
class Context:
    """What the chances are particular to, by name."""

    waves: tuple[Hashable, ...] = (None,)
    """Each has chances of its own."""
    groups: KnownGroups | None = None
    unit: Hashable = None
    """In a two-level model, the column of the groups, whose number is the last feature."""

    @property
    def group_count(self) -> int:
        return 1 if self.groups is None else len(self.groups.levels)


class Prior(Component):
    """Its features begin with an indicator of each known group, which is a row of ones if there are none."""

    context: Context
    where: Place = eqx.field(static=True)
    origins: int = eqx.field(static=True)
    groups: int = eqx.field(static=True)

    @property
    def place(self) -> Place:
        return self.where

    @property
    def is_slope(self) -> Bool[np.ndarray, "#cell 1"]:
        return np.zeros((1, 1), bool)

    @abc.abstractmethod
    def log_chances(self, coefficients: Coefficients, features: Features) -> LogChances: ...

    @abc.abstractmethod
    def from_shares(self, shares: Float[np.ndarray, " cls"]) -> Values:
        """The values that give everyone these chances."""

    @abc.abstractmethod
    def halve(self, values: StartValues, twins: Bool[np.ndarray, "start cls"]) -> StartValues:
        """Make two copies of one class share the weight that each now has in full."""

    def sized(self, origins: int, limit: int | None, by_origin: bool = False) -> Self:
        """For other numbers of classes."""
        return self.changed(origins=origins, where=self.where._replace(limit=limit))

    def log_density(self, coefficients: Coefficients, features: Features) -> Any:
        chances = self.log_chances(coefficients, features)
        return chances[0, 0] if self.where.role == "single" else chances

    def switch_off(self, coefficients: Coefficients, active: Bool[AnyArray, " cls"] | bool) -> Coefficients:
        """Give no weight to the columns that only pad the model to a compiled size, or to another variable's."""
        columns = coefficients.shape[1]
        present = np.arange(columns) < (self.where.limit or columns)
        return namespace(coefficients).where((active & present) | self.is_slope, coefficients, NEVER)

    def penalty(self, coefficients: Coefficients, active: Bool[AnyArray, " cls"]) -> AnyArray:
        """Minus the log of a prior beyond the imaginary people's."""
        return 0.0

    def ridge(self, classes: int) -> Float[np.ndarray, "size size"] | float:
        """A bound on the curvature of the penalty."""
        return 0.0

    def _conditional(self, cell: Cell, wave: Hashable) -> list[Cell]:
        """A copy of a cell for each known group and origin."""
        groups = [None] if self.context.groups is None else self.context.groups.levels.tolist()
        return [replace(own, group=group) for group, own in product(groups, self._by_origin(cell, wave))]

    def _by_origin(self, cell: Cell, wave: Hashable) -> list[Cell]:
        has_origins = self.where.role in ("transition", "member")
        return [replace(self._marked(cell, wave), origin=j) for j in (range(self.origins) if has_origins else [None])]

    def _marked(self, cell: Cell, wave: Hashable) -> Cell:
        level: Any = self.where.role if self.where.role in ("group", "member") else "class"
        return replace(cell, wave=wave, limit=self.where.limit, level=level)

    def _indicators(self, data: pd.DataFrame) -> Rows:
        if self.context.groups is None:
            return np.ones((1, len(data)), np.uint8)
        return (self.context.groups.codes(data) == np.arange(self.groups)[:, None]).view(np.uint8)

    def _with_unit(self, rows: Rows, data: pd.DataFrame) -> Rows:
        if self.context.unit is None:
            return rows
        return np.vstack([rows, pd.factorize(data[self.context.unit].astype(str), sort=True)[0]]).astype(float)

    def _start_chances(self, noise: StartValues) -> StartValues:
        """Even, except that origins must differ for EM to tell them apart. People tend to stay in their class."""
        if self.where.role == "member":
            return 0.1 + noise**2
        if self.where.role == "transition":
            return 0.5 + noise + np.tile(np.eye(self.origins, noise.shape[2]), (noise.shape[1] // self.origins, 1))
        return np.ones_like(noise)


class Shares(Prior):
    """A probability for each class."""

    @classmethod
    def build(cls, where: Place = Place("single"), context: Context = Context()) -> Self:
        return cls(context, where, 1, context.group_count)

    @property
    def linear(self) -> bool:
        return self.where.role == "single"

    def cells(self) -> list[Cell]:
        kind = {"transition": "transition", "group": "group_share"}.get(self.where.role, "share")
        return [cell for wave in self.context.waves for cell in self._conditional(Cell(kind, domain="share"), wave)]

    def encode(self, data: pd.DataFrame) -> Rows:
        return self._with_unit(self._indicators(data), data)

    def cost(self, features: Features) -> int:
        return 20 * self.origins * len(self.where.slots)

    def coefficients(self, values: Values) -> Coefficients:
        return probabilities.log(values)

    def log_chances(self, coefficients: Coefficients, features: Features) -> LogChances:
        by_wave = coefficients.reshape(-1, self.groups, self.origins, coefficients.shape[1])
        if self.groups == 1:
            return by_wave[:, 0, :, :, None]
        return einsum("sgjk,gr->sjkr", by_wave, features[: self.groups])

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        return stats

    def standardize(self, change: Values, values: Values) -> Values:
        return probabilities.standardize(change, values)

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        return self._start_chances(noise)

    def from_shares(self, shares: Float[np.ndarray, " cls"]) -> Values:
        return np.tile(shares, (len(self.context.waves) * self.groups * self.origins, 1))

    def halve(self, values: StartValues, twins: Bool[np.ndarray, "start cls"]) -> StartValues:
        return values / (1 + twins[:, None])


class Membership(Prior):
    """A multinomial logit, or one for each of several waves, whose cells then follow one another.

    The cells of a logit are an intercept for each known group and origin, then the slopes.
    """

    predictors: tuple[Predictors, ...]
    stacks: tuple[Stack, ...]
    """One of each for every logit."""
    basis: Float[AnyArray, "logit own own"]
    """Takes a logit's own values to the coefficients of the standardised covariates."""
    index: Int[AnyArray, "origin feature"]
    """Which of a logit's cells multiplies each feature."""

    linear = closed_form = False
    is_logit = True

    @classmethod
    def build(cls, predictors: Predictors, stack: Stack, where: Place, context: Context) -> Self:
        return cls(context, where, 1, context.group_count, (predictors,), (stack,), None, None).sized(1, where.limit)

    def can_precede(self, later: Membership) -> bool:
        """Whether the two have arrays of one shape, if their waves have the same number of classes."""
        return self.where.role == later.where.role and len(self.predictors[0]) == len(later.predictors[0])

    def followed_by(self, later: Membership) -> Self:
        """One component for the waves of both."""
        return self.changed(
            context=replace(self.context, waves=self.context.waves + later.context.waves),
            where=self.where._replace(slots=self.where.slots + later.where.slots),
            predictors=self.predictors + later.predictors,
            stacks=self.stacks + later.stacks,
            basis=np.concatenate([self.basis, later.basis]),
        )

    def sized(self, origins: int, limit: int | None, by_origin: bool = False) -> Self:
        standard = np.stack([own.basis for own in self.predictors])
        terms, intercepts = standard.shape[1] - 1, np.arange(self.groups * origins).reshape(-1, origins).T
        slopes = intercepts.size + np.arange(terms) + terms * by_origin * np.arange(origins)[:, None]
        basis = np.tile(np.eye(slopes.max() + 1), (len(standard), 1, 1))
        basis[:, slopes[:, :, None], slopes[:, None]] = standard[:, None, 1:, 1:]
        basis[:, intercepts[:, :, None], slopes[:, None]] = standard[:, None, :1, 1:]
        return replace(super().sized(origins, limit), basis=basis, index=np.c_[intercepts, slopes])

    @property
    def runs(self) -> int:
        return len(self.basis)

    @property
    def is_slope(self) -> Bool[np.ndarray, "cell 1"]:
        return np.tile(np.arange(self.basis.shape[1]) >= self.groups * self.origins, self.runs)[:, None]

    def cells(self) -> list[Cell]:
        name, cells = "group_class" if self.where.role == "group" else "class", []
        for wave, predictors in zip(self.context.waves, self.predictors, strict=True):
            intercept, *slopes = predictors.cells(name, name, anchored=True)
            if self.groups * self.origins + len(slopes) == self.basis.shape[1]:
                slopes = [self._marked(cell, wave) for cell in slopes]
            else:
                by_origin = zip(*(self._by_origin(cell, wave) for cell in slopes), strict=True)
                slopes = [cell for own in by_origin for cell in own]
            cells += self._conditional(intercept, wave) + slopes
        return cells

    def encode(self, data: pd.DataFrame) -> Rows:
        waves = len(self.where.slots) or 1
        x = [own.encode(stack.long(data))[1:] for own, stack in zip(self.predictors, self.stacks, strict=True)]
        long = np.vstack([np.tile(self._indicators(data), waves), np.hstack(x)])
        return self._with_unit(long.reshape(len(long) * waves, len(data)), data)

    def cost(self, features: Features) -> int:
        return 40 * len(features) * self.origins

    def _by_logit(self, values: Values) -> Float[AnyArray, "logit own cls"]:
        return values.reshape(self.runs, -1, values.shape[1])

    def coefficients(self, values: Values) -> Coefficients:
        return einsum("wcd,wdk->wck", self.basis, self._by_logit(values)).reshape(values.shape)

    def _x(self, features: Features) -> Float[AnyArray, "logit feature slot row"]:
        """With the waves that each logit serves."""
        terms, waves = self.index.shape[1], len(self.where.slots) or 1
        return features[: terms * waves].reshape(terms, self.runs, waves // self.runs, features.shape[1]).swapaxes(0, 1)

    def _logits(self, coefficients: Coefficients, features: Features) -> Float[AnyArray, "slot origin cls row"]:
        # Kept inside the loop over blocks, so that XLA sees that the density and the curvature need the same logits.
        coefficients, features = stored((coefficients, features))
        logits = einsum("wtsr,wjtk->wsjkr", self._x(features), take(self._by_logit(coefficients), self.index, 1))
        return logits.reshape(len(self.where.slots) or 1, *logits.shape[2:])

    def log_chances(self, coefficients: Coefficients, features: Features) -> LogChances:
        return log_softmax(self._logits(coefficients, features), 2)

    def curvature(self, coefficients: Coefficients, features: Features, posterior: AnyArray) -> Curvature:
        xp, chances, x = namespace(posterior), softmax(self._logits(coefficients, features), 2), self._x(features)

        def by_logit(array: AnyArray) -> AnyArray:
            """With the rows of its waves one after the other."""
            array = xp.moveaxis(array.reshape(self.runs, -1, *array.shape[1:]), 1, -2)
            return array.reshape(*array.shape[:-2], -1)

        people, size = posterior.reshape(chances.shape).sum(2), chances.shape[2] * x.shape[1]
        found = multinomial_curvature(by_logit(chances), by_logit(people), x.reshape(*x.shape[:2], -1))
        return found.reshape(-1, size, size)

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        assert curvature is not None
        basis, (origins, terms), classes = take(self.basis, self.index, 1), self.index.shape, values.shape[1]
        half = einsum("wjtc,wjktls->wjkcls", basis, curvature.reshape(-1, origins, classes, terms, classes, terms))
        return einsum("wjkcls,wjsd->wkcld", half, basis).reshape(self.runs, values.size // self.runs, -1)

    def penalty(self, coefficients: Coefficients, active: Bool[AnyArray, " cls"]) -> AnyArray:
        """Slopes are centred over the destinations, so that the reference class does not matter."""
        if self.where.role != "transition":
            return 0.0
        slopes = self._by_logit(coefficients)[:, self.groups * self.origins :]
        active = active & (np.arange(len(active)) < (self.where.limit or len(active)))
        return ((slopes - (slopes * active).sum(2, keepdims=True) / active.sum()) ** 2 * active).sum() / (
            2 * _SLOPE_SD**2
        )

    def ridge(self, classes: int) -> Float[np.ndarray, "size size"] | float:
        if self.where.role != "transition":
            return 0.0
        is_slope = np.arange(self.index.shape[1]) >= self.groups
        share = (self.basis.shape[1] - self.groups * self.origins) / (self.origins * is_slope.sum())
        return np.kron(np.eye(classes) - 1 / classes, np.diag(is_slope)) * share / _SLOPE_SD**2

    def standardize(self, change: Values, values: Values) -> Values:
        return self.coefficients(change)

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        values, intercepts = np.zeros(noise.shape), ~self.is_slope[:, 0]
        values[:, intercepts] = np.log(self._start_chances(noise[:, intercepts]))
        return values

    def rebase(self, values: Float[AnyArray, "*start cell cls"], reference: int) -> Float[AnyArray, "*start cell cls"]:
        return values - values[..., 0 if self.where.role == "group" else reference, None]

    def from_shares(self, shares: Float[np.ndarray, " cls"]) -> Values:
        return ~self.is_slope * np.log(shares / shares[0])

    def halve(self, values: StartValues, twins: Bool[np.ndarray, "start cls"]) -> StartValues:
        return values - np.log(2) * (twins[:, None] & ~self.is_slope)
