"""The compiled program of a CPU: lanes that take a waiting job in the step after their own has stopped.

Small starts end within microseconds of each other, so a return to the host for each would cost more than their steps.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lcmjax.arrays import AnyArray
from lcmjax.engine.lanes import RUNNING, STATUS, Algorithm, Lanes, repeat, step_lane
from lcmjax.engine.objective import Objective


class Places(NamedTuple):
    """Jobs that are not in a lane."""

    values: Float[AnyArray, "place cell cls"]
    gauges: Float[AnyArray, "place gauge"]


class Timetable(NamedTuple):
    legs: Int[AnyArray, "place 5"]
    """Before each place is taken: how many lanes may still run, and their data's `spans`."""
    n: Float[AnyArray, " place"]
    """The people in those data."""
    count: Int[AnyArray, ""]
    """The places that hold a job. The call ends where it would take the next."""
    steps: Int[AnyArray, ""]
    """The most in this call."""


def work_through(
    algorithm: Algorithm, objective: Objective, lanes: Lanes, waiting: Places, timetable: Timetable
) -> tuple[Lanes, Places, Int[Array, " 2"]]:
    """The lanes, what each waiting job displaced from its lane, and how many jobs were taken and steps are left."""

    def leg(state: tuple) -> tuple:
        lanes, retired, place, steps, _ = state

        def here(array: Array) -> Array:
            return jax.lax.dynamic_index_in_dim(array, place, keepdims=False)

        staying, *spans = jnp.unstack(here(timetable.legs))
        own = objective.changed(data=objective.data.within(spans)._replace(n=here(timetable.n)))
        lanes, steps = repeat(jax.vmap(partial(step_lane, algorithm, own)), lanes, steps, staying)

        numbers, takes = jnp.arange(len(lanes.gauges), dtype=jnp.uint32), (steps > 0) & (place < timetable.count)
        free = jnp.where(lanes.gauges[:, STATUS] != RUNNING, numbers, 0).max()
        retired = Places(
            *(
                jax.lax.dynamic_update_index_in_dim(kept, jax.lax.dynamic_index_in_dim(now, free), place, 0)
                for kept, now in zip(retired, lanes, strict=False)
            )
        )
        chosen = takes & (numbers == free)
        values = jnp.where(chosen[:, None, None], here(waiting.values), lanes.values)
        gauges = jnp.where(chosen[:, None], here(waiting.gauges), lanes.gauges)
        return Lanes(values, gauges, lanes.memory), retired, place + takes, steps, takes

    start = lanes, waiting, jnp.uint32(0), timetable.steps, jnp.bool_(True)
    lanes, retired, taken, steps, _ = jax.lax.while_loop(lambda state: state[-1], leg, start)
    return lanes, retired, jnp.stack([taken.astype(steps.dtype), steps])
