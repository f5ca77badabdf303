"""Matches the classes of two solutions, or of two waves or groups of one."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import product

import numpy as np
from jaxtyping import Int

from lcmjax.components.base import Cell, Values
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.permutation import permutation
from lcmjax.spec.spec import Spec, mean_over_rows


def match_classes(spec: Spec, values: Values, other_spec: Spec, other_values: Values) -> Int[np.ndarray, " cls"]:
    """The order of the first solution's classes that brings their profiles closest to the second's.

    Classes without a partner come last.
    """
    mine, theirs = pair_rows(spec.profile_cells(), other_spec.profile_cells())
    if not mine:
        raise ValueError(
            "These fits cannot be aligned: they have no item in common, and their items do not correspond in number "
            "and levels. Use relabel(order=...) instead."
        )
    return closest(spec.profile(values)[mine], other_spec.profile(other_values)[theirs], spec.profile_scale()[mine])


def pair_rows(mine: Sequence[Cell], theirs: Sequence[Cell]) -> tuple[list[int], list[int]]:
    """Items pair by name or, if they have no name in common, by position."""
    keys = [[(c.kind, c.term, c.variable, c.wave, c.group) for c in cells] for cells in (mine, theirs)]
    for length in (5, 3):
        position = {key[:length]: row for row, key in enumerate(keys[1])}
        if common := [row for row, key in enumerate(keys[0]) if key[:length] in position]:
            return common, [position[keys[0][row][:length]] for row in common]
    by_position = list(range(len(mine))) * ([key[:2] for key in keys[0]] == [key[:2] for key in keys[1]])
    return by_position, by_position


def closest(profile: np.ndarray, target: np.ndarray, scale: np.ndarray) -> Int[np.ndarray, " cls"]:
    from scipy.optimize import linear_sum_assignment

    gaps = (profile[:, None, :] - target[:, :, None]) / scale[:, None, None]
    matched = linear_sum_assignment(np.square(gaps).sum(0))[1]
    return np.array([*matched, *(k for k in range(profile.shape[1]) if k not in matched)])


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
    cells, waves = spec.profile_cells(), [*dict.fromkeys(wave for wave, _ in variables)]
    previous: tuple[list[Cell], np.ndarray] | None = None
    for wave, group in variables:
        slot, rows = waves.index(wave), profile_rows(spec, wave, group)
        own_cells, classes = [cells[row] for row in rows], cells[rows[0]].limit or spec.classes
        profile = spec.profile(values)[rows, :classes]
        mine, theirs = pair_rows(own_cells, previous[0]) if previous else ([], [])
        if previous and mine:
            order = closest(profile[mine], previous[1][theirs], spec.profile_scale()[rows][mine]).tolist()
        else:
            order = np.argsort(-estimate.shares[slot, :classes], kind="stable").tolist()
        values = renumber_variable(spec, values, order, wave, group)
        previous = own_cells, profile[:, order]
    return spec.rebase(values, 0)


def renumber_groups(spec: Spec, values: Values, order: Sequence[int]) -> Values:
    index = permutation(spec, order, lambda cell: cell.level == "group", lambda cell: cell.level == "member")
    return spec.rebase(values[index], 0)


def renumber_variable(spec: Spec, values: Values, order: Sequence[int], wave: Hashable, group: Hashable) -> Values:
    """One of the `free_variables`, whose classes are also the origins of the next wave."""
    waves = [*dict.fromkeys(own for own, _ in free_variables(spec)), object()]
    following = None if wave is None else waves[waves.index(wave) + 1]
    return values[permutation(spec, order, partial(_belongs, wave, group), partial(_belongs, following, group))]


def profile_rows(spec: Spec, wave: Hashable, group: Hashable) -> list[int]:
    return [row for row, cell in enumerate(spec.profile_cells()) if _belongs(wave, group, cell)]


def _belongs(wave: Hashable, group: Hashable, cell: Cell) -> bool:
    return wave in (None, cell.wave) and group in (None, cell.group)
