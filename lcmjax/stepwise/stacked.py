"""One later step on many small samples, from their first steps to their standard errors in one program.

Differentiating the step's score in the first step's estimates and weights gives the terms that `influence` sums block
by block. A sample on which anything unusual happens is marked as not regular.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int

from lcmjax.arrays import AnyArray, cast_all, take
from lcmjax.components.base import Features, Rows, Values
from lcmjax.components.probabilities import TINY
from lcmjax.data.survey import SurveyColumns
from lcmjax.engine import em, lanes
from lcmjax.engine.objective import Data, Objective
from lcmjax.engine.starts import Starts
from lcmjax.inference.stacked import Errors, Solution, errors, for_each, invert_information
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.spec import Spec
from lcmjax.stepwise.evidence import COLUMN
from lcmjax.stepwise.methods import METHODS, evidence_table, is_corrected
from lcmjax.stepwise.passes import judge_block
from lcmjax.stepwise.people import without_outcome
from lcmjax.stepwise.run import Prepared
from lcmjax_kernels import Blocks

_STEPS = 100
_NEAR_BOUND = 1e-4
_LARGEST_WEIGHT = 1e3


class _Plan(NamedTuple):
    method: str
    is_corrected: bool
    first_size: int
    size: int


class _Common(NamedTuple):
    first_spec: Spec
    objective: Objective
    starts: lanes.Lanes
    index: Int[AnyArray, "cell cls"]


class _Sample(NamedTuple):
    first: Solution
    pattern: Int[AnyArray, " person"]
    in_first: Float[AnyArray, " person"]
    in_later: Float[AnyArray, " person"]
    features: list[Features | None]
    """None for the evidence."""


def later_steps(
    example: Prepared, firsts: Sequence[Estimate], orders: Sequence[Any], pooled: pd.DataFrame, places: Sequence[int]
) -> Errors:
    """The step of `example` for each first step. `pooled` holds equally many rows of each sample, at its place."""
    in_first = np.array([first.sample.selection.used for first in firsts])
    people = np.arange(len(pooled)).reshape(-1, in_first.shape[1])[list(places)]
    spec, in_later, rows = _encode(example, pooled)
    features = [
        None if component.place.is_evidence else component.prepare(own)[:, people].swapaxes(0, 1)
        for component, own in zip(spec.components, rows, strict=True)
    ]
    pattern = np.zeros(in_first.shape, np.int32)
    pattern[in_first] = np.concatenate([first.sample.pattern for first in firsts])
    stack = _Sample(
        Solution.stack(firsts, orders), pattern, 1.0 * in_first, 1.0 * in_first * in_later[people], features
    )

    method, first_spec = example.request.method, firsts[0].spec
    plan = _Plan(method, is_corrected(method, example.first_step), first_spec.table.n_free, spec.table.n_free)
    objective = Objective(spec.traced(), None, None, True, em.plan(spec))  # type: ignore[arg-type]
    common = _Common(first_spec.traced(), objective, _starts(example, objective), spec.table.free_index())
    found = for_each(_later_step, plan, common, stack, firsts[0].device)
    is_regular = [ok and _is_inside(spec, own, rows) for ok, own in zip(found.is_regular, found.values, strict=True)]
    return found._replace(is_regular=np.array(is_regular))


def _encode(example: Prepared, pooled: pd.DataFrame) -> tuple[Spec, Bool[np.ndarray, " person"], list[Rows]]:
    """Those who are left out get another person's rows."""
    model, spec, table = example.people.model, example.search.spec, pooled.assign(**{COLUMN: 0.0})
    selection = model._select(table, SurveyColumns())
    rows = [component.encode(selection.frame) for component in spec.components]
    used = selection.used & without_outcome(model, table, example.request.columns[0])[1]
    return spec.adapt(rows), used, [own.take(selection.used.cumsum() - 1, 1) for own in rows]


def _starts(example: Prepared, objective: Objective) -> lanes.Lanes:
    """The first leaves the classes to the first step."""
    search, settings = example.search, example.settings
    assert search.given is not None
    random = Starts(search.spec, search.sample, settings.seed)
    values = np.concatenate([search.given, random.unsplit(random.kind(np.arange(settings.per_round(2))))])
    with jax.enable_x64(True):
        starts = lanes.idle_lanes(em, objective, len(values))
    starts.gauges[:, : lanes.BUDGET + 1] = lanes.fresh_gauges(search.spec.classes, _STEPS)
    return starts._replace(values=values)


def _is_inside(spec: Spec, values: Values, rows: Sequence[Rows]) -> bool:
    """Whether no probability or rate is near 0, and no class is thin enough for a family to ask who is in it."""

    def people() -> Any:
        raise LookupError

    can_vanish = spec.table.is_probability | [[cell.kind == "rate"] for cell in spec.cells]
    if (can_vanish & np.isnan(spec.table.fixed) & (values < _NEAR_BOUND)).any():
        return False
    try:
        return not any(family.defect(own, data, people) for family, own, data in spec.by_family(values, rows))
    except LookupError:
        return False


def _later_step(plan: _Plan, common: _Common, sample: _Sample) -> Errors:
    first_spec, spec, first = common.first_spec, common.objective.spec, sample.first
    first_scores, first_inverse, is_regular = invert_information(first_spec, first, plan.first_size)

    def features_at(step: Float[Array, " free"], weights: Float[Array, " pattern"]) -> list[Features]:
        moved = first_spec.table.move(first.values, jnp.tensordot(step, first.directions(len(step)), 1))
        evidence = _evidence(plan.method, first_spec, first._replace(values=moved, weights=weights), sample.pattern)
        return [evidence if own is None else own.astype(float) for own in sample.features]

    origin = jnp.zeros(plan.first_size), first.weights
    features = features_at(*origin)
    values, is_settled = _climb(common, features, sample.in_later)
    later = Solution(values, common.index, features, sample.in_later)
    scores, inverse, is_determined = invert_information(spec, later, plan.size)
    influence = scores * sample.in_later

    def total_score(*first_step: Array) -> Float[Array, " free"]:
        terms = spec.to_terms(features_at(*first_step))

        def loglik(step: Values) -> Array:
            potentials = spec.potentials(spec.to_terms(spec.coefficients(spec.table.move(values, step))), terms)
            return spec.expect(potentials, terms, sample.in_later).logliks @ sample.in_later

        return jnp.tensordot(later.directions(plan.size), jax.grad(loglik)(0 * values))

    if plan.is_corrected:
        by_estimates, by_weights = jax.jacrev(total_score, (0, 1))(*origin)
        influence += take(by_estimates @ first_inverse @ first_scores + by_weights, sample.pattern, 1)
    if METHODS[plan.method].assigns:
        weights = _evidence("bch", first_spec, first, sample.pattern)
        is_regular &= jnp.abs(weights).max() < _LARGEST_WEIGHT
    return errors(spec, later, inverse @ influence, sample.in_first, is_regular & is_settled & is_determined)


def _evidence(method: str, spec: Spec, first: Solution, pattern: Int[Array, " person"]) -> Float[Array, "cls person"]:
    (chances,), (log_density,) = judge_block("own items", spec, first.values, first.features, first.weights)
    if not METHODS[method].assigns:
        return take(chances if method == "proportional" else log_density, pattern, 1)
    assigned = (chances.argmax(0) == jnp.arange(len(chances))[:, None]).astype(float)
    confusion = chances * first.weights @ assigned.T + TINY
    return evidence_table(method, confusion / confusion.sum(1, keepdims=True)) @ take(assigned, pattern, 1)


def _climb(common: _Common, features: list[Features], weights: Float[Array, " person"]) -> tuple[Values, Array]:
    """Where the first start ends, and whether all have ended and none is higher."""
    terms = common.objective.spec.to_terms(cast_all(features, float))
    blocks = Blocks(jax.tree.map(lambda own: own[None], terms), weights[None], jnp.int32(1))
    objective = common.objective.changed(data=Data(blocks, blocks, weights.sum()), precise=True)
    values, gauges, _ = lanes.advance(em, objective, common.starts, jnp.int32(_STEPS))
    height, status = gauges[:, lanes.HEIGHT], gauges[:, lanes.STATUS]
    is_settled = (status[0] == lanes.CONVERGED) & (status != lanes.OUT_OF_STEPS).all()
    return values[0], is_settled & (height.max() < height[0] + 1e-6)
