"""A quicker way to the scores and the information of many rows of categorical items (Louis 1982).

Their log-density is a product of features and coefficients, so a row's score in the coefficients is its features times
its posterior. Only the map from the parameters to the coefficients is differentiated, and that never sees a row.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy from scipy import sparse

from lcmjax.components.base import Coefficients, Values
from lcmjax.data.survey import Meat
from lcmjax.spec.chart import Chart
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.spec import Spec
from lcmjax_kernels import class_posterior

_DIRECTIONS = 64
_WORTHWHILE = 10**9
"""Rows times parameters times coefficients, from which differentiating every block takes over half a second."""


class Sums(NamedTuple):
    """Over the rows, weighted."""

    stats: Float[np.ndarray, "cls feature"]
    features: Float[np.ndarray, "cls feature feature"]
    scores: Float[np.ndarray, "free free"] | None
    """None where the meat has the same sum of squares."""


def is_quicker(estimate: Estimate) -> bool:
    """Features that are not counts could lose their digits in the products of pairs."""
    spec, sample = estimate.spec, estimate.sample
    if not spec.is_linear or estimate.prior or estimate.device.platform != "cpu":
        return False
    features: Any = spec.features(sample.rows, slice(1))[0]
    work = len(sample.weights) * spec.table.n_free * len(features) * spec.classes
    return features.dtype.kind in "iu" and work >= _WORTHWHILE


def bend(
    spec: Spec, values: Values, stats: Coefficients, directions: Float[Array, "direction cell cls"]
) -> tuple[Float[Array, "direction feature cls"], Float[Array, "direction cell cls"]]:
    """How the coefficients change along the directions, and how the gradient of their product with `stats` does."""

    def coefficients_and_gradient(step: Values) -> tuple[Array, Array]:
        found, pull_back = jax.vjp(lambda step: _coefficients(spec, spec.table.move(values, step)), step)
        return found, pull_back(stats)[0]

    origin = jnp.zeros_like(values)
    return jax.vmap(lambda direction: jax.jvp(coefficients_and_gradient, (origin,), (direction,))[1])(directions)


def _coefficients(spec: Spec, values: Values) -> Any:
    return spec.to_terms(spec.coefficients(values))[0]


class Louis:
    def __init__(self, estimate: Estimate, chart: Chart, meat: Meat) -> None:
        self._estimate, self.chart = estimate, chart
        self._shares_squares = np.array_equal(meat.squares, estimate.sample.weights)
        self._coefficients = _coefficients(estimate.spec, estimate.values)
        changes = (own.swapaxes(1, 2) for own, _ in self._bend(np.zeros_like(self._coefficients)))
        self._jacobian = sparse.vstack([sparse.csr_array(own.reshape(-1, self._coefficients.size)) for own in changes])

    def _bend(self, stats: Coefficients) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        estimate, size = self._estimate, len(self.chart.axes)
        for first in range(0, max(size, 1), _DIRECTIONS):
            directions = self.chart.step(np.eye(_DIRECTIONS, size, first))
            with jax.enable_x64(True), jax.default_device(estimate.device):
                found = estimate.compiled(bend)(estimate.spec.traced(), estimate.values, stats, directions)
            changes, hessian = (np.asarray(own)[: size - first] for own in found)
            yield changes, hessian

    def derive(self, block: Any) -> tuple[Float[np.ndarray, "free row"], Sums]:
        (features,), weights = block
        features = features.astype(float)
        posterior = class_posterior(self._coefficients.T @ features, np.ones(len(weights)))[1]
        by_coefficient = posterior[:, None] * features
        scores = self._jacobian @ by_coefficient.reshape(-1, len(weights))
        squares = None if self._shares_squares else (rooted := scores * np.sqrt(weights)) @ rooted.T
        return scores, Sums(by_coefficient @ weights, by_coefficient @ (features * weights).T, squares)

    def conclude(self, sums: Sums, squares: Float[np.ndarray, "free free"]) -> tuple[np.ndarray, np.ndarray]:
        """The information of the complete data, less the variance of their score given what was seen."""
        complete = -self.chart.gradient(np.concatenate([hessian for _, hessian in self._bend(sums.stats.T)]))
        by_class = np.split(np.arange(sums.stats.size), len(sums.stats))
        slopes = [self._jacobian[:, columns] for columns in by_class]
        expected = sum(own @ (own @ pairs).T for own, pairs in zip(slopes, sums.features, strict=True))
        information = complete - expected + (squares if sums.scores is None else sums.scores)
        return (information + information.T) / 2, squares
