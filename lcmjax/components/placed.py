"""A family at some waves, or in one known group."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import equinox as eqx
import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from lcmjax.arrays import AnyArray, namespace
from lcmjax.components.base import (
    ByClass,
    Cell,
    Centres,
    Coefficients,
    Curvature,
    Defect,
    Features,
    Identifies,
    Measurement,
    Place,
    Rows,
    StartValues,
    Values,
)
from lcmjax.data.layout import KnownGroups, Stack
from lcmjax_kernels import weighted_sums
from lcmjax_kernels.chain import UNROLLED


@dataclass(frozen=True)
class Scope:
    """The part of the data that a family models."""

    items: tuple[Hashable, ...]
    stack: Stack
    wave: Hashable = None
    groups: KnownGroups | None = None
    group: int = 0

    def members(self, data: pd.DataFrame) -> np.ndarray:
        return np.ones(len(data), bool) if self.groups is None else self.groups.codes(data) == self.group


class Placed(Measurement):
    """The waves that share a family's parameters are laid end to end as more rows, which pools their statistics.

    Its rows are the family's, then whether anything was answered, each repeated for every wave.
    """

    family: Measurement
    scope: Scope
    where: Place = eqx.field(static=True)

    linear = False

    @property
    def closed_form(self) -> bool:
        return self.family.closed_form

    @property
    def is_logit(self) -> bool:
        return self.family.is_logit

    @property
    def identifies(self) -> Identifies:
        return self.family.identifies

    @property
    def place(self) -> Place:
        return self.where

    def limited(self, limit: int | None) -> Self:
        return self.changed(where=self.where._replace(limit=limit))

    def _long(self, wide: Shaped[AnyArray, "column row"]) -> Shaped[AnyArray, "_column _row"]:
        waves = len(self.where.slots) or 1
        return wide.reshape(len(wide) // waves, waves * wide.shape[1])

    def _wide(self, long: Shaped[np.ndarray, "column row"]) -> Shaped[np.ndarray, "_column _row"]:
        waves = len(self.where.slots) or 1
        return long.reshape(len(long) * waves, long.shape[1] // waves)

    def _marked(self, cells: list[Cell]) -> list[Cell]:
        scope = self.scope
        group = None if scope.groups is None else scope.groups.levels.tolist()[scope.group]
        return [replace(cell, wave=scope.wave, group=group, limit=self.where.limit) for cell in cells]

    def cells(self) -> list[Cell]:
        return self._marked(self.family.cells())

    def profile_cells(self) -> list[Cell]:
        return self._marked(self.family.profile_cells())

    def categories(self) -> dict[Hashable, pd.Index] | None:
        levels, stack = self.family.categories(), self.scope.stack
        return levels and {source[stack.names.index(n)]: levels[n] for source in stack.sources for n in levels}

    def encode(self, data: pd.DataFrame) -> Rows:
        long, items = self.scope.stack.long(data), list(self.scope.items)
        if self.scope.groups is not None:
            members = np.tile(self.scope.members(data), len(self.scope.stack.sources))
            for item in items:
                long[item] = long[item].where(members)
        return self._wide(np.vstack([self.family.encode(long), long[items].notna().to_numpy().any(1)]))

    def adapt(self, rows: Rows) -> Self:
        return self.changed(family=self.family.adapt(self._long(rows)[:-1]))

    def for_weights(self) -> Self:
        return self.changed(family=self.family.for_weights())

    def prepare(self, rows: Rows) -> Features:
        return self._wide(self.family.prepare(self._long(rows)[:-1]))

    def cost(self, features: Features) -> int:
        long = self._long(features)
        return long.shape[1] // features.shape[1] * (60 + (len(long) if self.family.linear else self.family.cost(long)))

    def coefficients(self, values: Values) -> Coefficients:
        return self.family.coefficients(values)

    def log_density(self, coefficients: Coefficients, features: Features) -> Float[AnyArray, "*slot cls row"]:
        xp, waves, rows = namespace(coefficients), len(self.where.slots) or 1, features.shape[1]
        if self.family.linear and waves <= UNROLLED:
            # A product for each wave spares the chain a transposition of its posteriors.
            by_wave = features.reshape(-1, waves, rows)
            density = xp.stack([self.family.log_density(coefficients, by_wave[:, wave]) for wave in range(waves)])
        else:
            density = (
                self.family.log_density(coefficients, self._long(features)).reshape(-1, waves, rows).swapaxes(0, 1)
            )
        if self.where.limit is not None:
            density = namespace(density).where(np.arange(density.shape[1])[:, None] < self.where.limit, density, 0)
        return density if self.where.slots else density[0]

    def statistics(self, features: Features, posterior: Float[AnyArray, "*slot cls row"]) -> Coefficients | None:
        waves = len(self.where.slots)
        if not (self.family.linear and 0 < waves <= UNROLLED and self.where.limit is None):
            return None
        by_wave = features.reshape(-1, waves, features.shape[1])
        return sum(weighted_sums(by_wave[:, wave], posterior[wave]) for wave in range(waves))

    def curvature(self, coefficients: Coefficients, features: Features, posterior: ByClass) -> Curvature | None:
        long = posterior.swapaxes(0, 1).reshape(posterior.shape[1], -1) if self.where.slots else posterior
        return self.family.curvature(coefficients, self._long(features), long)

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        return self.family.maximize(stats, values)

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        return self.family.information(stats, curvature, values)

    def standardize(self, change: Values, values: Values) -> Values:
        return self.family.standardize(change, values)

    def rebase(self, values: Float[AnyArray, "*start cell cls"], reference: int) -> Float[AnyArray, "*start cell cls"]:
        return self.family.rebase(values, reference)

    def centres(self, picked: Shaped[np.ndarray, "start column cls"], rows: Rows) -> Centres:
        """Each picked person's first wave with an answer or, if there is none, somebody else's."""
        long = self._long(rows)
        seen = long[:-1, long[-1] > 0] if long[-1].any() else long[:-1]
        by_wave = picked.reshape(len(picked), len(long), -1, picked.shape[2])
        chosen = np.take_along_axis(by_wave, by_wave[:, -1:].argmax(2, keepdims=True), 2)[:, :, 0]
        others = seen[:, np.random.default_rng(len(picked)).integers(seen.shape[1], size=chosen[:, 0].shape)]
        return self.family.centres(np.where(chosen[:, -1:] > 0, chosen[:, :-1], others.swapaxes(0, 1)), seen)

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        return self.family.start(noise, centres)

    def profile(self, values: Values) -> Float[AnyArray, "profile cls"]:
        return self.family.profile(values)

    def response_cells(self) -> list[Cell]:
        return self._marked(self.family.response_cells())

    def response(self, values: Values, x: Float[np.ndarray, "term row"] | None) -> Float[AnyArray, "response cls row"]:
        return self.family.response(values, x)

    def profile_scale(self) -> Float[np.ndarray, " profile"]:
        return self.family.profile_scale()

    def spread(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        return self.family.spread(values)

    def own_slots(self, by_slot: Shaped[np.ndarray, "slot *cls row"]) -> Shaped[np.ndarray, "*cls _row"]:
        return np.concatenate(by_slot[list(self.where.slots or [0])], axis=-1)

    @property
    def can_be_defective(self) -> bool:
        return self.family.can_be_defective

    def defect(self, values: Values, rows: Rows, people: Callable[[], ByClass]) -> Defect | None:
        long, classes = self._long(rows), slice(self.where.limit)
        return self.family.defect(values[:, classes], long[:-1], lambda: people()[classes] * long[-1])

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, Any]:
        stack, members = self.scope.stack, self.scope.members(data)
        drawn = self.family.sample(rng, values[:, : self.where.limit], classes, stack.long(data))
        columns = {}
        for name, long in drawn.items():
            for source, own in zip(stack.sources, np.split(np.asarray(long), len(stack.sources)), strict=True):
                column = source[stack.names.index(name)]
                columns[column] = np.where(members, own, data[column]) if column in data else own
        return columns


def unplaced(family: Measurement) -> Measurement:
    return family.family if isinstance(family, Placed) else family
