"""One pass over the data for one start: the log-likelihood and its gradient in the coefficients."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PyTree

from lcmjax.arrays import AnyArray, Module, cast_all
from lcmjax.components.base import Coefficients, Curvature, Values
from lcmjax.spec.spec import Spec
from lcmjax.structures.priors import NEVER
from lcmjax_kernels import Blocks, sum_blocks, tile_pass, weighted_sums


class Expectation(NamedTuple):
    height: Float[Array, ""]
    """What is maximised: the log-likelihood plus any log prior."""
    loglik: Float[Array, ""]
    stats: list[Coefficients]
    curvatures: list[Curvature | None]


class Totals(NamedTuple):
    """Sums over the rows, in the order of the terms."""

    loglik: Float[Array, ""]
    log_prior: Float[AnyArray, ""]
    """None without a prior."""
    stats: list[Any]
    curvatures: list[Any]


class Data(NamedTuple):
    """The features in both precisions, since a pass over many rows waits on memory. Integers are held once."""

    exact: Blocks | None
    rounded: Blocks | None
    n: Float[Array, ""]
    tiles: Blocks | None = None
    """Of a table of counts. The rows in them are not in the blocks."""

    @property
    def rows(self) -> int:
        """In the blocks, with their filler."""
        return int(self.exact.used - self.exact.first) * self.exact.weights.shape[1] if self.exact else 0

    @property
    def spans(self) -> list[Any]:
        """Where its blocks begin and end in the arrays that it shares with other data, and then its tiles."""
        return [bound for own in (self.exact, self.tiles) for bound in ((own.first, own.used) if own else (0, 0))]

    def within(self, spans: Sequence[Any]) -> Data:
        """Other data in the same arrays."""
        exact, rounded = (own and own._replace(first=spans[0], used=spans[1]) for own in self[:2])
        return Data(exact, rounded, self.n, self.tiles and self.tiles._replace(first=spans[2], used=spans[3]))


def imaginary_people(
    potentials: list[Any], prior: AnyArray, n: AnyArray, active: Bool[AnyArray, " cls"], weights: Float[Array, " row"]
) -> list[Any]:
    """What the prior adds to the expected counts of a block: so many people from each origin, over the classes."""

    def spread(potential: Array) -> Array:
        there = active[:, None] & (potential[..., :1] > NEVER / 10)
        share = (prior / n * there / there.sum(-2, keepdims=True)).astype(weights.dtype)
        return share * (weights if potential.shape[-1] > 1 else weights.sum())

    return jax.tree.map(spread, potentials)


class Objective(Module):
    spec: Spec
    data: Data
    prior: Float[Array, ""] | None
    """The number of imaginary people, spread evenly over the classes, who resemble the sample as a whole."""
    precise: Bool[Array, ""] | bool
    """Whether the work within a block is in float64. Everything around it always is.

    As an array it is traced, so that the search and the finish share one compilation of everything but that work.
    """
    plan: PyTree = None
    """What the algorithm has worked out from the spec beforehand."""
    measured: Totals | None = None
    """At the algorithm's trial point, if the rows were summed in parts beforehand."""
    never_rounds: bool = eqx.field(static=True, default=False)
    """Whether it works in float64 whatever `precise` says, and so compiles nothing for float32."""

    @property
    def n(self) -> Float[Array, ""]:
        return self.data.n

    def measure(self, values: Values, active: Bool[Array, " cls"]) -> Totals:
        return self._totals(self.spec.to_terms(self.spec.coefficients(values, active)), active)

    def expect(self, values: Values, active: Bool[Array, " cls"]) -> Expectation:
        spec = self.spec
        parts = spec.coefficients(values, active)
        loglik, log_prior, stats, curvatures = self.measured or self._totals(spec.to_terms(parts), active)
        remaining, stats = iter(curvatures), spec.from_terms(stats, parts)
        curvatures = [None if component.linear else next(remaining) for component in spec.components]
        if self.prior is None:
            return Expectation(loglik, loglik, stats, curvatures)
        penalty, slopes = jax.value_and_grad(lambda own: self.prior * spec.penalty(own, active))(parts)
        for number, prior in enumerate(spec.priors):
            if curvatures[number] is not None:
                curvatures[number] += self.prior * prior.ridge(spec.classes)
        return Expectation(loglik + log_prior - penalty, loglik, jax.tree.map(jnp.subtract, stats, slopes), curvatures)

    def _totals(self, terms: list[Any], active: Bool[Array, " cls"]) -> Totals:
        in_float64, in_float32 = (partial(self._sum, dtype, terms, active) for dtype in (jnp.float64, jnp.float32))
        if self.never_rounds or isinstance(self.precise, bool):
            return in_float64() if self.never_rounds or self.precise else in_float32()
        return jax.lax.cond(self.precise, in_float64, in_float32)

    def _sum(self, dtype: DTypeLike, exact: list[Any], active: Bool[Array, " cls"]) -> Totals:
        rounded = cast_all(exact, dtype)
        loglik, log_prior, stats, curvatures = self._sum_blocks(dtype, rounded, active)
        if dtype == jnp.float32:
            # Rounding the coefficients shifts every row alike, so its error grows with n. The gradient undoes it.
            loglik += sum(jax.tree.leaves(jax.tree.map(lambda g, a, b: (g * (a - b)).sum(), stats, exact, rounded)))
        return Totals(loglik, log_prior, stats, curvatures)

    def _sum_blocks(self, dtype: DTypeLike, rounded: list[Any], active: Bool[Array, " cls"]) -> tuple:
        spec = self.spec

        def one_block(features: list[Any], weights: Float[Array, " row"]) -> tuple:
            features, weights = cast_all((features, weights), dtype)
            potentials, pull_back = jax.vjp(lambda rest: spec.potentials([rounded[0], *rest], features), rounded[1:])
            (logliks, counts, _), log_prior = spec.expect(potentials, features, weights), None
            if self.prior is not None:
                imaginary = imaginary_people(potentials, self.prior, self.n, active, weights)
                log_prior = sum(jax.tree.leaves(jax.tree.map(lambda a, b: (a * b).sum(), imaginary, potentials)))
                counts = jax.tree.map(jnp.add, counts, imaginary)
            stats, curvatures = [None if features[0] is None else weighted_sums(features[0], counts[0])], []
            terms = zip(spec.nonlinear, rounded[1:], features[1:], counts[1:], pull_back(counts)[0], strict=True)
            for component, own, rows, people, gradient in terms:
                stats.append(gradient if (quicker := component.statistics(rows, people)) is None else quicker)
                curvatures.append(component.curvature(own, rows, people))
            return (logliks * weights).astype(jnp.float64).sum(), log_prior, stats, curvatures

        def one_tile(patterns: Array, weights: Float[Array, "side side"]) -> tuple:
            loglik, stats = tile_pass(rounded[0], *cast_all((patterns, weights), dtype))
            return loglik, None, [stats], []

        blocks = self.data.rounded if dtype == jnp.float32 else self.data.exact
        sums: Any = blocks and sum_blocks(one_block, blocks)
        return sum_blocks(one_tile, self.data.tiles, sums) if self.data.tiles else sums
