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

PACE, plan, trial = em.PACE, em.plan, em.trial


class Memory(NamedTuple):
    trial: Values
    before: Values
    """Where the last accepted EM step led."""
    run: Float[Array, ""]
    """Steps since the last restart."""
    record: em.Record


def begin(objective: Objective, values: Values) -> Memory:
    return Memory(values, values, jnp.zeros(()), em.Record.fresh())


def step(objective: Objective, point: Point, memory: Memory, active: Bool[Array, " cls"]) -> tuple[Point, Memory]:
    spec, (trial, before, run, record) = objective.spec, memory
    expected, target, _ = em.em_map(objective, trial, active)
    change, drift = (spec.standardize(target - origin, trial) for origin in (trial, before))
    residual = jnp.square(change).sum()
    accept, is_short, is_level, point, record = em.judge(objective, point, record, trial, expected, residual)

    run = jnp.where(accept & ((change * drift).sum() > 0), run + 1, 0)
    ahead = spec.table.confine(target + run / (run + 1) * (target - before), target, active)
    memory = Memory(jnp.where(accept, ahead, before), jnp.where(accept, target, before), run, record)
    return point._replace(status=jnp.where((accept & is_short) | is_level, OUT_OF_STEPS, RUNNING)), memory
