"""The observed information and the variance of the scores, by automatic differentiation, a block of rows at a time.

A forward derivative of a block's gradient gives a row of the Hessian and, on the way, every row's score in that
direction. The directions are batched as the starts of a search are, so the work is again a few matrix products.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from lcmjax.arrays import cast_all
from lcmjax.components.base import Values
from lcmjax.data.survey import Meat
from lcmjax.engine.devices import arrange
from lcmjax.engine.objective import imaginary_people
from lcmjax.engine.pool import Workers
from lcmjax.inference import louis
from lcmjax.inference.identification import on_boundary
from lcmjax.spec.chart import Chart
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.spec import Spec

_DIRECTIONS = 16


class Derivatives(NamedTuple):
    """In the coordinates of `chart`, which holds the estimates that are on a boundary."""

    chart: Chart
    information: Float[np.ndarray, "free free"]
    meat: Float[np.ndarray, "free free"]
    """The variance of the total score under the survey design."""
    with_previous: Float[np.ndarray, "free previous"] | None
    """Its covariance with the total score of the estimate before it."""


def differentiate(estimates: Sequence[Estimate]) -> list[Derivatives]:
    """The derivatives of one model's fits to one sample, in a single pass."""
    first, sample = estimates[0], estimates[0].sample
    rows = len(sample.weights)
    layout, widths = arrange([estimate.spec for estimate in estimates], [sample], first.device.platform)
    meat, count = sample.survey.meat(sample.pattern), len(estimates)
    pairs = [*((n, n) for n in range(count)), *((b, a) for a, b in pairwise(range(count)))]
    with closing(Workers(first.device)) as workers:
        program = max(estimates, key=lambda estimate: estimate.values.size).compiled(along)
        is_quicker, models = any(map(louis.is_quicker, estimates)), list[Any]()
        for own in estimates:
            chart, width = Chart.build(own.spec, own.values, on_boundary(own)), widths[own.spec.classes]
            models.append(louis.Louis(own, chart, meat) if is_quicker else _Model(own, chart, width, program, workers))
        blocks = [slice(start, start + layout.derivative_block) for start in range(0, rows, layout.derivative_block)]
        sums: Any = None
        squares: dict[tuple[int, int], Any] = dict.fromkeys(pairs, 0)
        groups = [np.zeros((len(meat.factors), len(model.chart.axes))) for model in models]
        work = partial(_block, first, models, meat, pairs)
        for by_model, by_pair, touched, by_group in workers.map(work, blocks):
            sums = by_model if sums is None else jax.tree.map(np.add, sums, by_model)
            squares = {pair: squares[pair] + part for pair, part in zip(pairs, by_pair, strict=True)}
            for total, part in zip(groups, by_group, strict=False):
                total[touched] += part
    between = {(a, b): (groups[a].T * meat.factors) @ groups[b] for a, b in pairs}

    def conclude(n: int) -> Derivatives:
        information, own = models[n].conclude(sums[n], squares[n, n])
        with_previous = squares[n, n - 1] + between[n, n - 1] if n else None
        return Derivatives(models[n].chart, information, own + between[n, n], with_previous)

    return list(map(conclude, range(count)))


class _Model:
    """An estimate, padded with weightless classes so that an enumeration needs one compilation."""

    def __init__(self, estimate: Estimate, chart: Chart, width: int, program: Any, workers: Workers) -> None:
        spec, self._classes, self._along, self.chart = estimate.spec, estimate.spec.classes, program, chart
        active, self._size = np.arange(width) < spec.classes, len(self.chart.axes)
        values = estimate.values[:, np.minimum(np.arange(width), spec.classes - 1)] * (active | ~spec.table.is_share)
        padded = spec if width == spec.classes else spec.with_classes(width)
        directions = self.chart.step(np.eye(max(1, -(-self._size // _DIRECTIONS)) * _DIRECTIONS, self._size))
        directions = np.pad(directions, ((0, 0), (0, 0), (0, width - spec.classes)))
        prior = np.array([estimate.prior, estimate.sample.n], float) if estimate.prior else None
        self._point = padded.traced(), values, active, prior
        self._directions = np.split(directions, len(directions) // _DIRECTIONS)
        if len(estimate.sample.weights) > 5000:  # Placing an array costs as much as passing it to several calls.
            self._point, self._directions = workers.place((self._point, self._directions))

    def derive(self, block: Any) -> tuple[Float[np.ndarray, "free row"], Float[np.ndarray, "free part cell cls"]]:
        scores, hessian = zip(*(self._along(*self._point, *block, some) for some in self._directions), strict=True)
        return np.concatenate(scores)[: self._size], np.concatenate(hessian)[: self._size, ..., : self._classes]

    def conclude(self, hessians: np.ndarray, squares: Float[np.ndarray, "free free"]) -> tuple[np.ndarray, np.ndarray]:
        """The information, and the scores' squares with those of a prior's imaginary people, who are a second part."""
        parts = [-self.chart.gradient(part) for part in hessians.swapaxes(0, 1)]
        for prior in parts[1:]:
            sizes, vectors = np.linalg.eigh(prior)
            squares = squares + vectors * sizes.clip(0) @ vectors.T
        return np.sum([(part + part.T) / 2 for part in parts], 0), squares


def along(
    spec: Spec,
    values: Values,
    active: Bool[Array, " cls"],
    prior_and_n: Float[Array, " 2"] | None,
    features: list[Any],
    weights: Float[Array, " row"],
    directions: Float[Array, "direction cell cls"],
) -> tuple[Float[Array, "direction row"], Float[Array, "direction part cell cls"]]:
    """Each row's score in the directions, and how the gradient of the weighted sum changes along them."""
    features = cast_all(features, jnp.float64)

    def potentials_and_penalty(step: Values) -> tuple[list[Any], Array]:
        coefficients = spec.coefficients(spec.table.move(values, step), active)
        return spec.potentials(spec.to_terms(coefficients), features), jnp.float64(spec.penalty(coefficients, active))

    def logliks_and_gradient(step: Values) -> tuple[Array, Array]:
        (potentials, penalty), pull_back = jax.vjp(potentials_and_penalty, step)
        logliks, counts, _ = spec.expect(potentials, features, weights)
        parts = [(counts, jnp.zeros_like(penalty))]
        if prior_and_n is not None:
            prior, n = prior_and_n
            parts.append((imaginary_people(potentials, prior, n, active, weights), -prior * weights.sum() / n))
        return logliks, jnp.stack([pull_back(part)[0] for part in parts])

    origin = jnp.zeros_like(values)
    return jax.vmap(lambda direction: jax.jvp(logliks_and_gradient, (origin,), (direction,))[1])(directions)


def _block(first: Estimate, models: list[Any], meat: Meat, pairs: list[tuple[int, int]], rows: slice) -> tuple:
    sample, count = first.sample.padded(rows.start, rows.stop - rows.start), len(first.sample.weights[rows])
    block = first.spec.features(sample.rows), sample.weights
    padded, sums = zip(*(model.derive(block) for model in models), strict=True)
    scores = [own[:, :count] for own in padded]
    rooted = [own * np.sqrt(meat.squares[rows]) for own in scores]
    squares = [rooted[a] @ rooted[b].T for a, b in pairs]
    if meat.groups is None:
        return sums, squares, None, ()
    members = meat.groups[:, rows].tocsr()
    touched = np.flatnonzero(np.diff(members.indptr))
    return sums, squares, touched, [members[touched] @ own.T for own in scores]
