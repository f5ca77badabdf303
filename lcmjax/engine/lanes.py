"""A fixed number of starts, each in a lane, advanced together by a few steps."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from lcmjax.arrays import CPU_OPTIONS, QUICK_TO_COMPILE, AnyArray
from lcmjax.components.base import Values
from lcmjax.engine.objective import Objective
from lcmjax.spec.spec import Spec

RUNNING, CONVERGED, OUT_OF_STEPS, FAILED = range(4)

HEIGHT, LOGLIK, STEPS, STATUS, CLASSES, BUDGET, JOB = range(7)
"""The columns of `Lanes.gauges` that the host reads and writes."""


class Point(NamedTuple):
    """The last point that an algorithm accepted."""

    values: Values
    height: Float[Array, ""]
    loglik: Float[Array, ""]
    status: Int[Array, ""]


class Algorithm(Protocol):
    """A module with these members. Its steps are written for a single start."""

    PACE: int
    """How many of its steps do the work of one step of EM."""

    def plan(self, spec: Spec) -> PyTree:
        """What it works out from the spec beforehand, on the host."""

    def begin(self, objective: Objective, values: Values) -> PyTree:
        """The memory of a fresh lane."""

    def trial(self, objective: Objective, memory: PyTree, active: Bool[Array, " cls"]) -> Values:
        """Where the next step takes the likelihood."""

    def step(
        self, objective: Objective, point: Point, memory: PyTree, active: Bool[Array, " cls"]
    ) -> tuple[Point, PyTree]:
        """Make one step, and set the status if it was the last."""


class Lanes(NamedTuple):
    values: Float[AnyArray, "lane cell cls"]
    gauges: Float[AnyArray, "lane gauge"]
    """Every scalar of a lane. As separate arrays, each would add a kernel to compile and a transfer to every call."""
    memory: list[Float[AnyArray, "lane ..."]]
    """The algorithm's arrays, which stay on the device."""


def _scalars_and_arrays(memory: PyTree) -> tuple[list[Any], list[Any]]:
    leaves = jax.tree.leaves(memory)
    return [leaf for leaf in leaves if not leaf.shape], [leaf for leaf in leaves if leaf.shape]


def _recall(algorithm: Algorithm, objective: Objective, lane: Lanes) -> tuple[PyTree, Bool[Array, " cls"]]:
    """The lane's memory, and which classes are not padding."""
    gauges = jnp.unstack(lane.gauges)
    scalars, arrays = iter(gauges[JOB + 1 :]), iter(lane.memory)

    def recall(fresh: Array) -> Array:
        return jnp.where(gauges[STEPS] == 0, fresh, next(arrays if fresh.shape else scalars).astype(fresh.dtype))

    memory = jax.tree.map(recall, algorithm.begin(objective, lane.values))
    return memory, jnp.arange(objective.spec.classes) < gauges[CLASSES]


def trial_point(algorithm: Algorithm, objective: Objective, lane: Lanes) -> tuple[Values, Bool[Array, " cls"]]:
    """The arguments of the `Objective.measure` that the lane's next step needs."""
    memory, active = _recall(algorithm, objective, lane)
    return algorithm.trial(objective, memory, active), active


def step_lane(algorithm: Algorithm, objective: Objective, lane: Lanes) -> Lanes:
    height, loglik, steps, status, _, budget, *_ = jnp.unstack(lane.gauges)
    memory, active = _recall(algorithm, objective, lane)
    point, memory = algorithm.step(objective, Point(lane.values, height, loglik, status), memory, active)
    new_status = jnp.where((point.status == RUNNING) & (steps + 1 >= budget), OUT_OF_STEPS, point.status)
    scalars, arrays = _scalars_and_arrays(memory)
    gauges, columns = lane.gauges, np.arange(len(lane.gauges))
    changed = {HEIGHT: point.height, LOGLIK: point.loglik, STEPS: steps + 1, STATUS: new_status}
    for column, gauge in (*changed.items(), *enumerate(scalars, JOB + 1)):
        gauges = jnp.where(columns == column, gauge, gauges)  # One kernel, where a stack would make one for each.
    running = status == RUNNING
    return Lanes(jnp.where(running, point.values, lane.values), jnp.where(running, gauges, lane.gauges), arrays)


def repeat(
    step: Callable[[Lanes], Lanes], lanes: Lanes, steps: Int[Array, ""], staying: Int[Array, ""] | int = 0
) -> tuple[Lanes, Int[Array, ""]]:
    """So many steps, or fewer if no more than `staying` lanes are left running. It returns the steps that remain."""
    return jax.lax.while_loop(
        lambda state: (state[1] > 0) & ((state[0].gauges[..., STATUS] == RUNNING).sum(dtype=jnp.int32) > staying),
        lambda state: (step(state[0]), state[1] - 1),
        (lanes, steps),
    )


def advance(algorithm: Algorithm, objective: Objective, lanes: Lanes, steps: Int[Array, ""]) -> Lanes:
    return repeat(jax.vmap(partial(step_lane, algorithm, objective)), lanes, steps)[0]


@cache
def program(function: Callable[..., Any], thorough: bool, has_tiles: bool = False) -> Any:
    """`function(algorithm, ...)` for a CPU, compiled on first use for each shape.

    The `thorough` compiler takes twice as long, and speeds up a step of one class variable by about a twentieth.
    """
    options = CPU_OPTIONS if thorough else QUICK_TO_COMPILE
    # Tiles call no library, so XLA would merge a whole step into one kernel, which takes twice as long to compile.
    apart = {"xla_disable_hlo_passes": "small-while-loop-hoisting"} if has_tiles else {}
    return jax.jit(function, static_argnums=0, compiler_options=options | apart)


def fresh_gauges(classes: AnyArray, budget: AnyArray) -> tuple:
    """Up to `BUDGET`, for a job that begins."""
    return -np.inf, -np.inf, 0, RUNNING, classes, budget


@partial(jax.jit, static_argnums=0)
def _begin(algorithm: Algorithm, objective: Objective, values: Values) -> PyTree:
    return algorithm.begin(objective, values)


def idle_lanes(algorithm: Algorithm, objective: Objective, count: int) -> Lanes:
    """Lanes with nothing to do."""
    values = np.zeros((count, objective.spec.bounds[-1], objective.spec.classes))
    scalars, arrays = _scalars_and_arrays(_begin.eval_shape(algorithm, objective, values[0]))
    gauges = np.zeros((count, JOB + 1 + len(scalars)))
    gauges[:, STATUS], gauges[:, JOB] = OUT_OF_STEPS, -1
    return Lanes(values, gauges, [np.zeros((count, *array.shape), array.dtype) for array in arrays])
