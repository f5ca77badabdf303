"""Free coordinates around a point, for the gradient algorithm and for standard errors."""

from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from lcmjax.arrays import AnyArray, Module, namespace, remembered, take
from lcmjax.components.base import Values
from lcmjax.data import limits
from lcmjax.spec.spec import Spec
from lcmjax.spec.table import ManyValues
from lcmjax_kernels import sparse_if_faster


class Chart(Module):
    """The coordinates have no bounds, and a step of 1 is about equally large in all of them."""

    index: Int[AnyArray, "cell cls"]
    axes: Float[AnyArray, "free coordinate"]

    @classmethod
    def build(cls, spec: Spec, values: Values | None = None, held: Bool[np.ndarray, "cell cls"] | bool = False) -> Self:
        limits.PARAMETERS.check(spec.table.n_free)
        index = spec.table.free_index(values, held)
        return cls(index, whitening(spec, index, values))

    @remembered
    def _quick_axes(self) -> Any:
        return sparse_if_faster(self.axes)

    def step(self, coordinates: Float[AnyArray, "*start coordinate"]) -> ManyValues:
        """What `ParameterTable.move` takes to reach these coordinates."""
        xp = namespace(coordinates)
        free = coordinates @ (self._quick_axes() if xp is np else self.axes).T
        free = xp.concat([xp.zeros((*free.shape[:-1], 1)), free], axis=-1)
        return take(free, self.index + 1, axis=-1)

    def gradient(self, by_step: Float[np.ndarray, "start cell cls"]) -> Float[np.ndarray, "start coordinate"]:
        """The transpose of `step`."""
        sums = np.zeros((len(self.axes) + 1, len(by_step)))
        np.add.at(sums, self.index.ravel() + 1, by_step.reshape(len(by_step), self.index.size).T)
        return sums[1:].T @ self._quick_axes()


def whitening(
    spec: Spec, index: Int[np.ndarray, "cell cls"], values: Values | None = None
) -> Float[np.ndarray, "free free"]:
    """Axes that undo the scales of the data, and the correlation of intercepts with slopes of uncentred predictors."""
    real = np.flatnonzero(~spec.table.is_bounded[:, 0] & (index >= 0).any(1))
    axes = np.eye(index.max() + 1)
    if not len(real):
        return axes
    standard = spec.metric(real, values)
    is_used, places = standard != 0, index[real]
    # A parameter that is standardised apart from all others needs only a scale.
    mixed = places[is_used[is_used.sum(1) > 1].any(0)]
    squares = np.bincount(places.ravel() + 1, np.square(standard).sum(0).repeat(index.shape[1]))[1:]
    alone, free = np.setdiff1d(places[places >= 0], mixed), np.unique(mixed[mixed >= 0])
    axes[alone, alone] = squares[alone] ** -0.5
    if len(free):
        standard = standard[is_used[:, np.isin(places, free).any(1)].any(1)]
        # A QR decomposition, since the square of this matrix would lose a covariate like the square of the year.
        triangle: AnyArray = np.linalg.qr(np.vstack([standard @ (own[:, None] == free) for own in places.T]), mode="r")
        axes[np.ix_(free, free)] = np.linalg.inv(triangle)
    return axes
