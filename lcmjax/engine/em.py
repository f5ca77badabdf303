"""EM accelerated by SQUAREM (Varadhan and Roland 2008), as a machine that makes one pass over the data per step.

A cycle is two EM steps and a leap along the curve through them. A trial point that lowers the likelihood is never
accepted. A leap that does is given a few EM steps to recover, since it magnifies the error in the directions that
converge fast, and then falls back to the EM step. A failed step is halved.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lcmjax.components.base import Values
from lcmjax.engine.lanes import CONVERGED, FAILED, RUNNING, Point
from lcmjax.engine.newton import Information, Newton
from lcmjax.engine.objective import Expectation, Objective

PACE = 1
plan = Newton.plan

_PATIENCE = 12
"""Steps without a gain after which the likelihood is as high as this precision can tell."""
_LEAP, _RECOVERY = 2, 3


class Record(NamedTuple):
    height: Float[Array, ""]
    idle: Float[Array, ""]
    """Steps since the log-likelihood last passed it."""

    @classmethod
    def fresh(cls) -> Record:
        return cls(*jnp.array([-jnp.inf, 0]))


class Verdict(NamedTuple):
    """On a trial point."""

    accept: Bool[Array, ""]
    is_short: Bool[Array, ""]
    """Whether the EM step from it is too short to gain."""
    is_level: Bool[Array, ""]
    point: Point
    """The trial if it is accepted, and otherwise the point before it."""
    record: Record


class Memory(NamedTuple):
    trial: Values
    fallback: Values
    """Where to go if the trial is rejected."""
    phase: Float[Array, ""]
    """The trial's place in the cycle. At `_LEAP` it is the leap, and for `_RECOVERY` more a step from it."""
    reach: Float[Array, ""]
    """The longest leap allowed, in EM steps."""
    record: Record


def begin(objective: Objective, values: Values) -> Memory:
    return Memory(values, values, jnp.zeros(()), jnp.full((), 4.0, float), Record.fresh())


def trial(objective: Objective, memory: Memory, active: Bool[Array, " cls"]) -> Values:
    return memory.trial


def em_map(
    objective: Objective, values: Values, active: Bool[Array, " cls"]
) -> tuple[Expectation, Values, Information]:
    """The likelihood at `values`, where a plain EM step leads, and what its Newton step went by."""
    spec, newton = objective.spec, objective.plan
    expected = objective.expect(values, active)
    members = newton.members if newton else [False] * len(spec.components)
    parts = zip(members, spec.components, expected.stats, spec.split(values), strict=True)
    target = jnp.concat([own if member else component.maximize(stats, own) for member, component, stats, own in parts])
    information: Information = {}
    if newton:
        information = newton.information(spec, expected, values, damping=jnp.where(objective.precise, 1e-10, 1e-3))
        target += newton.step(spec, expected, information, values, active)
    # A count near 0 takes many steps to grow again, so the search keeps it within reach of the data.
    floor = jnp.where(objective.precise, 1e-10, 1e-4)
    target = spec.table.normalize(jnp.where(active & spec.table.present, target, values), active, floor)
    return expected, target, information


def step(objective: Objective, point: Point, memory: Memory, active: Bool[Array, " cls"]) -> tuple[Point, Memory]:
    spec, (trial, fallback, phase, reach, record) = objective.spec, memory
    expected, target, information = em_map(objective, trial, active)

    first, second = trial - point.values, target - trial
    squared_length = partial(_squared_length, objective, trial)

    def best_length(metric: Information) -> Float[Array, ""]:
        return jnp.sqrt(squared_length(first, metric) / (squared_length(second - first, metric) + 1e-300))

    residual, length = squared_length(second, {}), best_length({})
    # A logit that drifts toward infinity calls for a leap that is too long for the rest, but it has little information.
    if of_logits := {number: own for number, own in information.items() if spec.components[number].is_logit}:
        length = jnp.minimum(length, best_length(of_logits))
    stride = jnp.clip(length, 1, reach)
    leap = spec.table.confine(point.values + 2 * stride * first + stride**2 * (second - first), target, active)

    accept, is_short, is_level, reached, record = judge(objective, point, record, trial, expected, residual)
    recover = ~accept & jnp.isfinite(expected.height + residual) & (phase >= _LEAP) & (phase < _LEAP + _RECOVERY)
    if not spec.structure.is_likelihood:
        # Negative weights can stall the steps far from a solution, or shorten them as a variance runs down to 0.
        is_short, is_level = residual < 1e-20, is_level & (residual < 1e-6)
    converged = accept & (is_short | is_level)
    failed = ~accept & ((point.height == -jnp.inf) | (record.idle >= 3 * _PATIENCE))

    leaps = accept & (phase == _LEAP - 1)
    next_trial = jnp.where(accept | recover, jnp.where(leaps, leap, target), fallback)
    memory = Memory(
        trial=next_trial,
        fallback=jnp.where(recover, fallback, jnp.where(leaps, target, (reached.values + next_trial) / 2)),
        phase=jnp.where(recover | (accept & (phase < _LEAP)), phase + 1, accept & (phase > _LEAP)),
        reach=jnp.where(
            accept | recover, jnp.where(leaps & (length > reach), 4 * reach, reach), jnp.maximum(reach / 4, 2)
        ),
        record=record,
    )
    return reached._replace(status=jnp.where(converged, CONVERGED, jnp.where(failed, FAILED, RUNNING))), memory


def _squared_length(objective: Objective, values: Values, change: Values, metric: Information) -> Float[Array, ""]:
    """By the information per person for the components in `metric`, and standardised for the others."""
    spec = objective.spec
    squares = jnp.square(spec.standardize(change, values))
    if not metric:
        return squares.sum()
    parts = [own.sum() for own in spec.split(squares)]
    for number, blocks in metric.items():
        own = spec.components[number].to_blocks(spec.split(change)[number], len(blocks))
        parts[number] = jnp.abs((own[:, :, None] * blocks * own[:, None]).sum()) / objective.n
    return jnp.stack(parts).sum()


def judge(
    objective: Objective, point: Point, record: Record, trial: Values, expected: Expectation, residual: Float[Array, ""]
) -> Verdict:
    """`residual` is the squared length of the EM step from the trial."""
    height, (slack, gain, tolerance) = expected.height, _tolerances(objective, expected.height)
    accept = (height >= point.height - slack) & jnp.isfinite(height + residual)
    gained = accept & (height > record.height + gain)
    record = Record(jnp.where(gained, height, record.height), jnp.where(gained, 0, record.idle + 1))
    pairs = zip((trial, height, expected.loglik), point[:3], strict=True)
    values, height, loglik = (jnp.where(accept, new, old) for new, old in pairs)
    point = Point(values, height, loglik, point.status)
    return Verdict(accept, residual < tolerance, record.idle >= _PATIENCE, point, record)


def _tolerances(objective: Objective, height: Float[Array, ""]) -> tuple[Array, Array, Array]:
    """The drop that is taken for rounding, the smallest gain that counts, and the squared length of a last step.

    An EM step is the gradient scaled by the complete-data information, so its squared length times n is about the
    log-likelihood that it gains.
    """
    size, precise = jnp.abs(height), objective.precise
    slack = jnp.where(precise, 1e-7 + 1e-12 * size, jnp.maximum(0.02, 2e-7 * size))
    gain = jnp.where(precise, 1e-10 + 1e-14 * size, jnp.maximum(1e-4, 3e-9 * size))
    last_gain = jnp.where(precise, 1e-11 + 1e-14 * jnp.maximum(size - 1e5, 0), 1e-5 + 3e-9 * jnp.maximum(size - 1e5, 0))
    return slack, gain, jnp.maximum(last_gain / objective.n, jnp.where(precise, 1e-20, 1e-11))
