"""One later step on many small samples, from their first steps to their standard errors in one program.

The score's gradient in the evidence is pulled back to the first step in one piece, where `influence` goes block by
block. A sample on which anything unusual happens is marked as not regular.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int

from lcmjax.arrays import AnyArray, cast_all, take
from lcmjax.components.base import Features, Rows, Values
from lcmjax.data.survey import SurveyColumns
from lcmjax.engine import em, lanes
from lcmjax.engine.objective import Data, Objective
from lcmjax.engine.starts import Starts
from lcmjax.inference.identification import can_vanish
from lcmjax.inference.stacked import Errors, Solution, errors, for_each, invert_information
from lcmjax.results.assignment import assignments, confusion
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.spec import Spec
from lcmjax.stepwise.evidence import COLUMN
from lcmjax.stepwise.methods import METHODS, error_table, evidence_table, is_corrected
from lcmjax.stepwise.passes import judge_block, score_block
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
    is_near = (can_vanish(spec) & np.isnan(spec.table.fixed) & (found.values < _NEAR_BOUND)).any((1, 2))
    is_inside = found.is_regular & ~is_near
    is_regular = [ok and _is_proper(spec, own, rows) for ok, own in zip(is_inside, found.values, strict=True)]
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


class _ThinClassError(Exception):
    """A family asked who is in a class, which only the sample's own step can tell."""


def _is_proper(spec: Spec, values: Values, rows: Sequence[Rows]) -> bool:
    """Whether the values alone show that no family has a defect."""

    def people() -> NoReturn:
        raise _ThinClassError

    with suppress(_ThinClassError):
        return not any(family.defect(own, data, people) for family, own, data in spec.by_family(values, rows))
    return False


def _later_step(plan: _Plan, common: _Common, sample: _Sample) -> Errors:
    first_spec, spec, first = common.first_spec, common.objective.spec, sample.first
    first_scores, first_inverse, is_regular = invert_information(first_spec, first, plan.first_size)

    def evidence_at(step: Float[Array, " free"], weights: Float[Array, " pattern"]) -> tuple[Array, Array]:
        moved = first_spec.table.move(first.values, jnp.tensordot(step, first.directions(len(step)), 1))
        return _evidence(plan.method, first_spec, first._replace(values=moved, weights=weights), sample.pattern)

    evidence, pull_back, is_clear = jax.vjp(evidence_at, jnp.zeros(plan.first_size), first.weights, has_aux=True)
    features = [evidence if own is None else own.astype(float) for own in sample.features]
    values, is_settled = _climb(common, features, sample.in_later)
    later = Solution(values, common.index, features, sample.in_later)
    scores, inverse, is_determined = invert_information(spec, later, plan.size)
    influence = scores * sample.in_later
    if plan.is_corrected:
        _, (by_evidence,) = score_block(spec, values, features, sample.in_later, later.directions(plan.size))
        by_estimates, by_weights = jax.vmap(pull_back)(by_evidence)
        influence += take(by_estimates @ first_inverse @ first_scores + by_weights, sample.pattern, 1)
    return errors(spec, later, inverse @ influence, sample.in_first, is_regular & is_clear & is_settled & is_determined)


def _evidence(
    method: str, spec: Spec, first: Solution, pattern: Int[Array, " person"]
) -> tuple[Float[Array, "cls person"], Bool[Array, ""]]:
    """And whether any error table is far from singular."""
    (chances,), (log_density,) = judge_block("own items", spec, first.values, first.features, first.weights)
    if not METHODS[method].assigns:
        return take(chances if method == "proportional" else log_density, pattern, 1), jnp.array(True)
    table = error_table(confusion(chances, first.weights))
    is_clear = jnp.abs(evidence_table("bch", table)).max() < _LARGEST_WEIGHT
    return evidence_table(method, table) @ take(assignments(chances), pattern, 1), is_clear


def _climb(common: _Common, features: list[Features], weights: Float[Array, " person"]) -> tuple[Values, Array]:
    """Where the first start ends, and whether all have ended and none is higher."""
    terms = common.objective.spec.to_terms(cast_all(features, float))
    blocks = Blocks(jax.tree.map(lambda own: own[None], terms), weights[None], jnp.int32(1))
    objective = common.objective.changed(data=Data(blocks, blocks, weights.sum()), precise=True)
    values, gauges, _ = lanes.advance(em, objective, common.starts, jnp.int32(_STEPS))
    height, status = gauges[:, lanes.HEIGHT], gauges[:, lanes.STATUS]
    is_settled = (status[0] == lanes.CONVERGED) & (status != lanes.OUT_OF_STEPS).all()
    return values[0], is_settled & (height.max() < height[0] + 1e-6)
