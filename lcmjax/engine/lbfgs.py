"""L-BFGS on the same likelihood, as a machine that makes one pass over the data per step.

optax supplies the direction. The line search is spread over the steps, so no lane waits for another's. It compares
log-likelihoods that differ by very little, and so needs an objective that `never_rounds`.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
lazy import optax

from lcmjax.components.base import Values
from lcmjax.engine.lanes import CONVERGED, FAILED, RUNNING, Point
from lcmjax.engine.objective import Objective
from lcmjax.spec.chart import Chart

PACE = 4
plan = Chart.build

_PATIENCE = 25
_LONGEST = 2.0


class Memory(NamedTuple):
    origin: Values
    direction: Float[Array, " coordinate"]
    """From the accepted point, whose coordinates and gradient are in the optimiser's state, to the next trial."""
    state: Any
    idle: Float[Array, ""]


def _optimizer() -> Any:
    return optax.scale_by_lbfgs(memory_size=20)


def begin(objective: Objective, values: Values) -> Memory:
    zeros = jnp.zeros(objective.plan.axes.shape[1])
    return Memory(values, zeros, _optimizer().init(zeros), jnp.zeros(()))


def _values_at(
    objective: Objective, origin: Values, active: Bool[Array, " cls"], coordinates: Float[Array, " coordinate"]
) -> Values:
    table = objective.spec.table
    return table.move(table.normalize(origin, active), objective.plan.step(coordinates) * active)


def trial(objective: Objective, memory: Memory, active: Bool[Array, " cls"]) -> Values:
    return _values_at(objective, memory.origin, active, memory.state.params + memory.direction)


def step(objective: Objective, point: Point, memory: Memory, active: Bool[Array, " cls"]) -> tuple[Point, Memory]:
    spec, (origin, direction, state, idle) = objective.spec, memory
    trial = state.params + direction
    values, to_coordinates = jax.vjp(partial(_values_at, objective, origin, active), trial)
    expected = objective.expect(values, active)
    to_values = jax.vjp(lambda v: spec.coefficients(v, active), values)[1]
    gradient = -to_coordinates(*to_values(expected.stats))[0] / objective.n

    gain, squared = expected.height - point.height, gradient @ gradient
    accept = (gain >= -1e-4 * objective.n * (state.updates @ direction)) & jnp.isfinite(expected.height + squared)
    idle = jnp.where(accept & (gain > 1e-10 + 1e-14 * jnp.abs(expected.height)), 0, idle + 1)

    # Where the likelihood curves the wrong way, tell the optimiser of a slight curvature instead, so that it speeds up.
    change, length = gradient - state.updates, direction @ direction + 1e-300
    deficit = jnp.where(change @ direction > 0, 0, 0.3 * jnp.sqrt(squared / length) - change @ direction / length)
    uphill, updated = _optimizer().update(gradient, state._replace(updates=state.updates - deficit * direction), trial)
    onward = -uphill / jnp.maximum(1, jnp.abs(uphill).max(initial=0) / _LONGEST)

    started = point.height > -jnp.inf
    stuck = idle >= _PATIENCE
    level = jnp.where(accept, squared, state.updates @ state.updates)
    converged = (accept & (squared * objective.n < 1e-13)) | (stuck & (level < 1e-8))
    status = jnp.where(converged, CONVERGED, jnp.where(stuck | ~(accept | started), FAILED, RUNNING))
    new = Point(values, expected.height, expected.loglik, status), Memory(origin, onward, updated, idle)
    old = point._replace(status=status), Memory(origin, 0.3 * direction, state, idle)
    return jax.tree.map(lambda a, b: jnp.where(accept, a, b), new, old)
