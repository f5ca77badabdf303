"""EM with Nesterov's momentum, restarted when it turns against the step.

It crosses a long plateau in fewer passes than SQUAREM, but is slower on a short climb and stops less exactly. So it
never says that a start has converged, and hands each back to `em` to conclude.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lcmjax.components.base import Values
from lcmjax.engine import em
from lcmjax.engine.lanes import OUT_OF_STEPS, RUNNING, Point
from lcmjax.engine.objective import Objective

PACE, plan = em.PACE, em.plan


class Memory(NamedTuple):
    trial: Values
    before: Values
    """Where the last accepted EM step led."""
    run: Float[Array, ""]
    """Steps since the last restart."""
    record: Float[Array, ""]
    idle: Float[Array, ""]
    """Steps since the log-likelihood last passed the record."""


def begin(objective: Objective, values: Values) -> Memory:
    return Memory(values, values, *jnp.array([0, -jnp.inf, 0]))


def step(objective: Objective, point: Point, memory: Memory, active: Bool[Array, " cls"]) -> tuple[Point, Memory]:
    spec, (trial, before, run, record, idle) = objective.spec, memory
    expected, target = em.em_map(objective, trial, active)
    height, (slack, gain, tolerance) = expected.height, em.tolerances(objective, expected.height)
    change, drift = (spec.standardize(target - origin, trial) for origin in (trial, before))
    residual = jnp.square(change).sum()

    accept = (height >= point.height - slack) & jnp.isfinite(height + residual)
    gained = accept & (height > record + gain)
    idle = jnp.where(gained, 0, idle + 1)
    run = jnp.where(accept & ((change * drift).sum() > 0), run + 1, 0)
    ahead = spec.table.confine(target + run / (run + 1) * (target - before), target, active)

    status = jnp.where((accept & (residual < tolerance)) | (idle >= em.PATIENCE), OUT_OF_STEPS, RUNNING)
    new, old = (trial, height, expected.loglik, ahead, target), (*point[:3], before, before)
    values, height, loglik, trial, before = (jnp.where(accept, *pair) for pair in zip(new, old, strict=True))
    return Point(values, height, loglik, status), Memory(trial, before, run, jnp.where(gained, height, record), idle)
