"""Standard errors of one model's fits to many small samples, with the samples as a leading axis.

Only regular solutions are answered: those whose information is well conditioned, with no logit on its way to infinity.
Any other needs the judgement of an `Analysis`.
"""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from lcmjax.arrays import AnyArray, cast_all, quick_jit
from lcmjax.components.base import Features, Values
from lcmjax.engine.overlap import out_of_turn
from lcmjax.engine.pool import Workers, compiling
from lcmjax.inference.derivatives import along
from lcmjax.inference.identification import on_boundary
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.spec import Spec
from lcmjax_kernels import invert

_MOST_WORK = 4_000_000
"""Rows times parameters times classes and waves. Beyond it, the work dwarfs what surrounds it."""
_CONDITION = 1e5
_LOGIT_VARIANCE = 100
_ON_A_CORE = 10


class Solution(NamedTuple):
    """A maximum with its rows. On the host, each array has the samples in front."""

    values: Values
    index: Int[AnyArray, "cell cls"]
    """Each entry's place among the free parameters, or -1."""
    features: list[Features]
    """Of each component."""
    weights: Float[AnyArray, " row"]

    @classmethod
    def stack(cls, estimates: Sequence[Estimate], orders: Sequence[Any]) -> Self:
        """`orders` index the values, to put their classes in the order in which they are reported."""
        spec, found = estimates[0].spec, []
        size, usual = -(-max(len(own.sample.weights) for own in estimates) // 64) * 64, spec.table.free_index()
        for estimate, order in zip(estimates, orders, strict=True):
            sample, values = estimate.sample.padded(0, size), spec.rebase(estimate.values[order], 0)
            is_near = (spec.table.is_bounded & (values < 1e-3)).any()
            index = spec.table.free_index(values, on_boundary(estimate)[order]) if is_near else usual
            found.append((values, index, sample.weights, *estimate.spec.prepare(sample.rows)))
        values, index, weights, *features = map(np.stack, zip(*found, strict=True))
        return cls(values, index, features, weights)

    def directions(self, size: int) -> Float[Array, "free cell cls"]:
        return (self.index == jnp.arange(size)[:, None, None]).astype(float)


class Errors(NamedTuple):
    values: Values
    se: Values
    constant: Bool[AnyArray, "cell cls"]
    is_regular: Bool[AnyArray, ""]


def is_small(spec: Spec, rows: int) -> bool:
    return 0 < rows * spec.table.n_free * spec.classes * spec.structure.slots <= _MOST_WORK


def standard_errors(estimates: Sequence[Estimate], orders: Sequence[Any]) -> Errors:
    """Robust ones, for simple samples and no prior."""
    spec = estimates[0].spec
    return for_each(_sandwich, spec.table.n_free, spec.traced(), Solution.stack(estimates, orders), estimates[0].device)


def _sandwich(size: int, spec: Spec, solution: Solution) -> Errors:
    scores, inverse, is_regular = invert_information(spec, solution, size)
    return errors(spec, solution, inverse @ scores, solution.weights, is_regular)


def invert_information(
    spec: Spec, solution: Solution, size: int
) -> tuple[Float[Array, "free row"], Float[Array, "free free"], Bool[Array, ""]]:
    """Each row's score, the inverse of the information, and whether the solution is regular."""
    values, _, features, weights = solution
    directions, active = solution.directions(size), jnp.ones(spec.classes, bool)
    scores, changes = along(spec, values, active, None, spec.to_terms(cast_all(features, float)), weights, directions)
    # The scores' own rank is the test of identification for a table of answers.
    matrices = jnp.stack([-jnp.einsum("dck,eck->de", changes[:, 0], directions), scores * weights @ scores.T], -1)
    matrices += jnp.diag(~directions.any((1, 2)))[..., None]
    scale = jnp.diagonal(matrices).T ** -0.5
    inverses, log_determinants = invert(matrices * scale * scale[:, None])
    inverse = (inverses * scale * scale[:, None])[..., 0]
    is_regular = jnp.isfinite(log_determinants).all() & (jnp.trace(inverses).max() < _CONDITION)
    if (is_logit := spec.is_logit).any():
        lengths = jnp.square(jax.vmap(spec.standardize, (0, None))(directions, values) * is_logit).sum((1, 2))
        is_regular &= (lengths * jnp.diag(inverse)).max() < _LOGIT_VARIANCE
    return scores, inverse, is_regular


def errors(
    spec: Spec,
    solution: Solution,
    influence: Float[Array, "free row"],
    weights: Float[Array, " row"],
    is_regular: Array,
) -> Errors:
    """Of the values, by the delta method, given what each row does to the free parameters."""
    values, covariance = solution.values, influence * weights @ influence.T
    jacobian = jax.vmap(jax.linearize(partial(spec.table.move, values), 0 * values)[1])(
        solution.directions(len(influence))
    )
    se = jnp.sqrt((jnp.einsum("de,eck->dck", covariance, jacobian) * jacobian).sum(0).clip(0))
    return Errors(values, se, ~jacobian.any(0), is_regular & jnp.isfinite(se).all())


def for_each(function: Callable[..., Errors], static: Any, common: PyTree, stack: PyTree, device: Any) -> Errors:
    """`function(static, common, own)` for each sample: a few in turn on each core, or all at once on a GPU."""
    count, on_cpu = len(jax.tree.leaves(stack)[0]), device.platform == "cpu"
    size = _ON_A_CORE if on_cpu else count

    def some(first: int) -> Errors:
        own = jax.tree.map(lambda array: array[np.minimum(np.arange(first, first + size), count - 1)], stack)
        with nullcontext() if first else compiling(function, static):
            return jax.device_get(mapped(function, static, on_cpu, common, own))

    with closing(Workers(device)) as workers, out_of_turn():
        common = workers.place(common)
        parts = list(workers.map(some, range(0, count, size)))
    return jax.tree.map(lambda *own: np.concatenate(own)[:count], *parts)


@quick_jit(0, 1, 2)
def mapped(function: Callable[..., Errors], static: Any, in_turn: bool, common: PyTree, stack: PyTree) -> Errors:
    each = partial(function, static, common)
    return jax.lax.map(each, stack) if in_turn else jax.vmap(each)(stack)
