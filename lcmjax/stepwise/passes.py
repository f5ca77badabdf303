"""Passes over the rows of either step, a block at a time, and their first derivatives."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from lcmjax.arrays import AnyArray, cast_all, log_softmax, namespace
from lcmjax.components import probabilities
from lcmjax.components.base import Features, Values
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.spec import Spec
from lcmjax.structures.base import BySlot, Term

View = Literal["own items", "posterior", "groups"]
"""A class at each wave from that wave's items and marginal prevalences; or from everything; or the group's class."""


class Judgement(NamedTuple):
    chances: BySlot
    log_density: BySlot


class Block(NamedTuple):
    rows: slice
    features: list[Features]
    """Of each component, padded to a size that is compiled once."""
    weights: Float[np.ndarray, " row"]
    """1 for each pattern, unless the members of a group count toward its class."""

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.rows.stop - self.rows.start


def blocks(estimate: Estimate) -> Iterator[Block]:
    spec, sample = estimate.spec, estimate.sample
    total = len(sample.weights)
    size = max(sample.block or 0, 512 if total <= 2048 else 4096)
    for first in range(0, total, size):
        own = sample.padded(first, size)
        weights = own.weights if sample.block else 1.0 * (np.arange(size) < total - first)
        yield Block(slice(first, min(first + size, total)), spec.prepare(own.rows), weights)


def _terms(spec: Spec, values: Values, features: list[Features]) -> list[Term]:
    """One for each component, with a potential for every row."""
    terms, xp = [], namespace(values)
    for component, coefficients, own in zip(
        spec.components, spec.coefficients(values), cast_all(features, float), strict=True
    ):
        potential = xp.asarray(component.log_density(coefficients, own))
        terms.append(Term(component.place, xp.broadcast_to(potential, (*potential.shape[:-1], own.shape[-1])), own))
    return terms


def judge_block(view: View, spec: Spec, values: Values, features: list[Features], weights: AnyArray) -> Judgement:
    terms, xp = _terms(spec, values, features), namespace(values)
    density = spec.structure.density(terms)
    if view == "own items":
        marginals = spec.structure.marginals(terms[: len(spec.priors)])
        return Judgement(xp.exp(log_softmax(probabilities.log(marginals) + density, 1)), density)
    expected = spec.structure.expect(terms, weights)
    counts = expected.counts[0][0] if view == "groups" else expected.people
    chances = counts / xp.where(weights > 0, counts.sum(1, keepdims=True), 1)
    return Judgement(chances, probabilities.log(chances) - terms[0].potential[0] if view == "groups" else density)


def judge(view: View, estimate: Estimate) -> Judgement:
    """Of every pattern."""
    spec, parts = estimate.spec, []
    function = (
        partial(judge_block, view, spec)
        if view == "own items"
        else partial(estimate.compiled(judge_block, 0), view, spec.traced())
    )
    with jax.enable_x64(True):
        for block in blocks(estimate):
            found = function(estimate.values, block.features, block.weights)
            parts.append([np.asarray(own)[..., : block.count] for own in found])
    return Judgement(*(np.concatenate(own, -1) for own in zip(*parts, strict=True)))


def pull_back(
    view: View,
    part: str,
    spec: Spec,
    values: Values,
    features: list[Features],
    weights: Float[Array, " row"],
    cotangents: Float[Array, "direction slot cls row"],
) -> Float[Array, "direction cell cls"]:
    """The gradients, in a step from the values, of weighted sums of one `part` of the judgement."""

    def judged(step: Values) -> Array:
        return getattr(judge_block(view, spec, spec.table.move(values, step), features, weights), part)

    return jax.vmap(jax.vjp(judged, 0 * values)[1])(cotangents)[0]


def score_block(
    spec: Spec,
    values: Values,
    features: list[Features],
    weights: Float[Array, " row"],
    directions: Float[Array, "direction cell cls"],
) -> tuple[Float[Array, "direction row"], list[Float[Array, "direction cls row"]]]:
    """Each row's score, which in a group is its own part of the group's; and the score's gradient in any evidence."""

    def potentials_and_counts(step: Values) -> tuple[list[Any], list[Any]]:
        terms = _terms(spec, spec.table.move(values, step), features)
        return [term.potential for term in terms], spec.structure.expect(terms, weights).counts

    def along(direction: Values) -> tuple[Array, list[Array]]:
        (_, counts), (changes, count_changes) = jax.jvp(potentials_and_counts, (0 * values,), (direction,))
        score = sum(
            (own * change).reshape(-1, len(weights)).sum(0) for own, change in zip(counts, changes, strict=True)
        )
        evidence = [own for c, own in zip(spec.components, count_changes, strict=True) if c.place.is_evidence]
        return score / jax.numpy.where(weights > 0, weights, 1), [own.reshape(-1, len(weights)) for own in evidence]

    return jax.vmap(along)(directions)
