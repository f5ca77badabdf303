"""Matches the classes of two solutions, or of two waves or groups of one."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
lazy from scipy.optimize import linear_sum_assignment

from lcmjax.arrays import remembered
from lcmjax.components.base import Cell, Values
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.permutation import permutation
from lcmjax.spec.spec import Spec, mean_over_rows


class _Profile(NamedTuple):
    cells: list[Cell]
    values: Float[np.ndarray, "profile cls"]
    scale: Float[np.ndarray, " profile"]

    @classmethod
    def of(cls, spec: Spec, values: Values, wave: Hashable = None, group: Hashable = None) -> Self:
        """Of one wave or known group, or else of all."""
        cells = spec.profile_cells()
        rows = [row for row, cell in enumerate(cells) if _belongs(wave, group, cell)]
        limit = None if wave is None else cells[rows[0]].limit
        return cls([cells[row] for row in rows], spec.profile(values)[rows, :limit], spec.profile_scale()[rows])

    @property
    def classes(self) -> int:
        return self.values.shape[1]

    def order_like(self, other: "_Profile") -> list[int] | None:
        """None if no items pair up."""
        mine, theirs = pair_rows(self.cells, other.cells)
        return closest(self.values[mine], other.values[theirs], self.scale[mine]) if mine else None


def match_classes(spec: Spec, values: Values, other_spec: Spec, other_values: Values) -> list[int]:
    """The order of the first solution's classes that brings their profiles closest to the second's.

    Classes without a partner come last.
    """
    if not (order := _Profile.of(spec, values).order_like(_Profile.of(other_spec, other_values))):
        raise ValueError(
            "These fits cannot be aligned: they have no item in common, and their items do not correspond in number "
            "and levels. Use relabel(order=...) instead."
        )
    return order


def pair_rows(mine: Sequence[Cell], theirs: Sequence[Cell]) -> tuple[list[int], list[int]]:
    """Items pair by name or, if they have no name in common, by position."""
    keys = [[(c.kind, c.term, c.variable, c.wave, c.group) for c in cells] for cells in (mine, theirs)]
    for length in (5, 3):
        position = {key[:length]: row for row, key in enumerate(keys[1])}
        if common := [row for row, key in enumerate(keys[0]) if key[:length] in position]:
            return common, [position[keys[0][row][:length]] for row in common]
    by_position = list(range(len(mine))) * ([key[:2] for key in keys[0]] == [key[:2] for key in keys[1]])
    return by_position, by_position


def closest(profile: np.ndarray, target: np.ndarray, scale: np.ndarray) -> list[int]:
    gaps = (profile[:, None, :] - target[:, :, None]) / scale[:, None, None]
    matched = linear_sum_assignment(np.square(gaps).sum(0))[1].tolist()
    return [*matched, *(k for k in range(profile.shape[1]) if k not in matched)]


@remembered
def free_variables(spec: Spec) -> list[tuple[Hashable, Hashable]]:
    """The wave and known group of each class variable whose classes can be renumbered on their own.

    There is one, (None, None), unless nothing ties the waves or the groups to each other.
    """
    waves, groups = ([*dict.fromkeys(getattr(cell, key) for cell in spec.cells)] for key in ("wave", "group"))
    if spec.is_ordered:
        return [(None, None)]
    return list(product([None] if None in waves else waves, [None] if None in groups else groups))


def align_variables(estimate: Estimate) -> Values:
    """The same solution with each wave's and group's classes numbered like the first's, and group classes by size."""
    spec, values, sample = estimate.spec, estimate.values, estimate.sample
    if spec.priors[0].place.role == "group" and not spec.table.constrained:
        chances = np.exp(spec.prior_terms(values, sample.rows)[0].potential[0, 0, : spec.priors[0].place.limit])
        order = np.argsort(-mean_over_rows(chances, sample.per_group()), kind="stable").tolist()
        return renumber_groups(spec, values, order)
    variables = free_variables(spec)
    if len(variables) == 1:
        return values
    waves, before = [*dict.fromkeys(wave for wave, _ in variables)], None
    for wave, group in variables:
        own = _Profile.of(spec, values, wave, group)
        by_size = np.argsort(-estimate.shares[waves.index(wave), : own.classes], kind="stable").tolist()
        order = (before and own.order_like(before)) or by_size
        values = _renumber_variable(spec, values, order, wave, group)
        before = own._replace(values=own.values[:, order])
    return spec.rebase(values, 0)


def match_variables(spec: Spec, values: Values, other_spec: Spec, other_values: Values) -> Values:
    """The first solution with each of its `free_variables` numbered like the second, which has as many classes."""
    target = _Profile.of(other_spec, other_values)
    for wave, group in free_variables(spec):
        own = _Profile.of(spec, values, wave, group)
        if order := own.order_like(target._replace(values=target.values[:, : own.classes])):
            values = _renumber_variable(spec, values, order, wave, group)
    return spec.rebase(values, 0)


def renumber_groups(spec: Spec, values: Values, order: Sequence[int]) -> Values:
    index = permutation(spec, order, lambda cell: cell.level == "group", lambda cell: cell.level == "member")
    return spec.rebase(values[index], 0)


def _renumber_variable(spec: Spec, values: Values, order: Sequence[int], wave: Hashable, group: Hashable) -> Values:
    """One of the `free_variables`, whose classes are also the origins of the next wave."""
    waves = [*dict.fromkeys(own for own, _ in free_variables(spec)), object()]
    following = None if wave is None else waves[waves.index(wave) + 1]
    return values[permutation(spec, order, partial(_belongs, wave, group), partial(_belongs, following, group))]


def _belongs(wave: Hashable, group: Hashable, cell: Cell) -> bool:
    return wave in (None, cell.wave) and group in (None, cell.group)
