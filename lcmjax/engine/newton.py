"""The M step of the components that have no closed form: one Newton or scoring step, taken jointly.

It needs no line search of its own, since the EM machine halves any step that lowers the likelihood.
"""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lcmjax.arrays import AnyArray, Module, take
from lcmjax.components.base import Curvature, Values
from lcmjax.data import limits
from lcmjax.engine.objective import Expectation
from lcmjax.spec.spec import Spec
from lcmjax_kernels import unbatched

_LONGEST = 4.0
"""The longest step in any standardised parameter."""
_DENSE = 100
"""With more parameters, those that belong to one class are eliminated before the rest are solved for."""

type Information = dict[int, Curvature]
"""Of each component that takes the step, by its number."""


class Newton(Module):
    members: tuple[bool, ...] = eqx.field(static=True)
    """Which components take the step."""
    size: int = eqx.field(static=True)
    index: Int[Array, "cell cls"]
    """Each entry's place among the parameters that are solved for together, or `size`."""
    eliminated: Bool[Array, "cell cls"] | None

    @classmethod
    def plan(cls, spec: Spec) -> Self | None:
        if not spec.table.constrained and all(component.closed_form for component in spec.components):
            return None
        table, usual = spec.table, spec.with_classes(spec.classes).table
        tied = np.bincount(table.group.ravel())[table.group] != np.bincount(usual.group.ravel())[usual.group]
        changed = (tied | (np.isnan(table.fixed) != np.isnan(usual.fixed))) & ~table.is_probability
        members = tuple(
            not c.closed_form or bool(own.any()) for c, own in zip(spec.components, spec.split(changed), strict=True)
        )
        if not any(members):
            return None
        held, eliminated = ~np.repeat(members, np.diff(spec.bounds))[:, None], None
        index: AnyArray = table.free_index(held=held)
        if index.max() >= _DENSE:
            eliminated = (index >= 0) & (np.bincount(index.ravel() + 1)[index + 1] == 1)
            index = table.free_index(held=held | eliminated)
        size = int(index.max()) + 1
        cells = np.diff(spec.bounds) // [component.runs for component in spec.components]
        limits.CURVATURES.check(max(size**2, int(cells[list(members)].max()) ** 2 * spec.classes))
        return cls(members, size, np.where(index < 0, size, index), eliminated)

    def information(self, spec: Spec, expected: Expectation, values: Values, damping: Array) -> Information:
        """`damping` keeps a coefficient that the data barely determine from running away."""
        found = {}
        for number in np.flatnonzero(self.members).tolist():
            stats, curvature = expected.stats[number], expected.curvatures[number]
            damped = None if curvature is None else curvature + damping * jnp.eye(curvature.shape[-1])
            found[number] = spec.components[number].information(stats, damped, spec.split(values)[number])
        return found

    def step(
        self, spec: Spec, expected: Expectation, information: Information, values: Values, active: Bool[Array, " cls"]
    ) -> Values:
        """The change in the values."""
        gradient, matrix = jnp.zeros(self.size + 1), jnp.zeros((self.size + 1, self.size + 1))
        substitutions = {}
        for number, blocks in information.items():
            component, own, stats = spec.components[number], spec.split(values)[number], expected.stats[number]
            slope = component.to_blocks(jax.vjp(component.coefficients, own)[1](stats)[0], len(blocks))
            if self.eliminated is not None:
                eliminated = component.to_blocks(spec.split(self.eliminated)[number], len(blocks))
                blocks, slope, substitutions[number] = _eliminate(blocks, slope, eliminated)
            index = component.to_blocks(spec.split(self.index)[number], len(blocks))
            gradient = gradient.at[index].add(slope)
            matrix = matrix.at[index[:, :, None], index[:, None, :]].add(blocks)
        solution = _solve(matrix[:-1, :-1], gradient[:-1, None]) if self.size else jnp.zeros(0)
        parts = spec.split(take(jnp.append(solution, 0.0), self.index))
        for number, substitute in substitutions.items():
            component = spec.components[number]
            parts[number] = component.from_blocks(substitute(component.to_blocks(parts[number], 1)), spec.classes)
        change = jnp.where(active, jnp.concat(parts), 0)
        shrinkage = jnp.where(spec.table.is_bounded & (change < 0), -change / (0.9 * values), 0).max()
        length = jnp.where(spec.table.is_bounded, 0, jnp.abs(spec.standardize(change, values))).max() / _LONGEST
        return change / jnp.maximum(1, jnp.maximum(shrinkage, length))


def _eliminate(
    blocks: Curvature, slope: Float[Array, "block size"], chosen: Bool[Array, "block size"]
) -> tuple[Curvature, Float[Array, "block size"], Callable[[Array], Array]]:
    """The system that is left for the other entries, and what completes their solution with the chosen ones."""
    right = jnp.concat([blocks, slope[..., None]], axis=2)
    solved = jax.vmap(_solve)(blocks * (chosen[:, :, None] & chosen[:, None]), right)
    left = right - blocks @ solved

    def substitute(others: Array) -> Array:
        step = solved[..., -1] - (solved[..., :-1] @ others.reshape(*slope.shape, 1))[..., 0]
        return others + step.reshape(others.shape)

    return left[..., :-1], left[..., -1], substitute


def _solve(matrix: Float[Array, "free free"], right: Float[Array, "free column"]) -> Float[Array, "free column"]:
    """A parameter about which there is no information stays where it is."""
    diagonal = jnp.diag(matrix)[:, None]
    scale = jnp.where(diagonal > 0, diagonal, jnp.inf) ** -0.5
    scaled = scale * matrix * scale.T + 1e-12 * jnp.eye(len(matrix))
    return scale * (scale * right / scaled if len(matrix) == 1 else _cholesky_solve(scaled, scale * right))


@unbatched
def _cholesky_solve(matrix: Float[Array, "n n"], right: Float[Array, "n column"]) -> Float[Array, "n column"]:
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), right)
