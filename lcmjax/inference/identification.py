"""Whether a model of categorical items is identified, by the rank of its Jacobian (Goodman 1974).

These checks are NumPy's work, so that an enumeration has nothing more to compile.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from jaxtyping import Bool, Float, Int

from lcmjax import blas
from lcmjax.components.base import Measurement, Values
from lcmjax.components.placed import unplaced
from lcmjax.data.levels import one_hot
from lcmjax.families.categorical import CategoricalItems
from lcmjax.spec.estimate import Estimate, posteriors, seen_at_waves
from lcmjax.spec.spec import Spec
from lcmjax.structures.priors import Shares

SINGULAR = 1e-9
"""An information matrix scaled to a unit diagonal is singular if it has an eigenvalue below this."""
SINGULAR_REASON = "its information matrix is singular, so other estimates fit these data equally well"
_MOST_GENERIC = 2500
"""With more parameters, the rank at a random point takes gigabytes, and only that at the solution is checked."""


def level_counts(spec: Spec) -> tuple[int, ...] | None:
    """How many levels each item has, if the model is one for a contingency table and nothing else."""
    items = [family for family in spec.families if isinstance(family, CategoricalItems)]
    if len(items) < len(spec.families) or not spec.is_plain or not isinstance(spec.priors[0], Shares):
        return None
    return tuple(len(levels) for family in items for levels in family.levels)


def can_vanish(spec: Spec) -> Bool[np.ndarray, "cell 1"]:
    """The probabilities, and the rates of counts. The rate of a user's own distribution has a term."""
    return spec.table.is_probability | [[cell.kind == "rate" and cell.term is None] for cell in spec.cells]


def on_boundary(estimate: Estimate) -> Bool[np.ndarray, "cell cls"]:
    """The estimated probabilities and rates that are 0, in that they account for under a thousandth of a person."""
    table = estimate.spec.table
    people = estimate.sample.n * np.where(table.is_share, 1, np.resize(estimate.proportions, table.group.shape[1]))
    is_free = table.present & np.isnan(table.fixed)
    return can_vanish(estimate.spec) & is_free & (estimate.values < np.minimum(1e-3 / (people + 1e-9), 1e-5))


def needs_information(estimate: Estimate) -> bool:
    """Whether only the information matrix can tell if the model is identified."""
    spec = estimate.spec
    if level_counts(spec) is not None:
        return bool(spec.table.linked.any())
    if spec.known_groups is not None or estimate.sample.block or any(f.identifies == "nothing" for f in spec.families):
        return True
    if on_boundary(estimate)[[cell.kind == "share" for cell in spec.cells]].any():  # A class is empty.
        return True
    if not spec.is_single:
        seen = seen_at_waves(spec, estimate.sample)
        if not (seen[1:] & seen[:-1]).any(1).all():
            return True
    slots = [[f for f in spec.families if slot in (f.place.slots or [0])] for slot in range(spec.structure.slots)]
    return not all(_measures_classes(families, spec.classes) for families in slots)


def _measures_classes(families: list[Measurement], classes: int) -> bool:
    """Whether the items of one wave identify its classes for certain."""
    if classes == 1 or any(family.identifies == "classes" for family in families):
        return True
    items = [unplaced(family).categories() for family in families]
    return _kruskal([len(levels) for own in items for levels in (own or {}).values()], classes)


def _kruskal(sizes: Sequence[int], classes: int) -> bool:
    """A condition on three groups of items that is enough (Allman, Matias and Rhodes 2009)."""
    groups = [1, 1, 1]
    for size in sorted(sizes, reverse=True):
        groups[groups.index(min(groups))] *= size
    return sum(min(classes, group) for group in groups) >= 2 * classes + 2


def design_problem(spec: Spec) -> str | None:
    """Why no data could identify the model, if that is so."""
    sizes = level_counts(spec)
    if sizes is None:
        return None
    n_params, proportions = spec.table.n_free, math.prod(sizes) - 1
    if n_params > proportions:
        return f"it has {n_params} parameters, but the table of answers has only {proportions} free proportions"
    if not spec.table.constrained and n_params <= _MOST_GENERIC and not _generically_identified(sizes, spec.classes):
        return f"these items cannot identify {spec.classes} classes, whatever the data"
    return None


def solution_problem(estimate: Estimate) -> str | None:
    """Why these data do not identify a model of categorical items at its solution, if they do not."""
    spec, values, weights = estimate.spec, estimate.values, estimate.sample.weights
    sizes = level_counts(spec)
    if sizes is None or needs_information(estimate):
        return None
    index = spec.table.free_index(values, on_boundary(estimate))
    information = np.zeros((index.max() + 1,) * 2)
    # More rows never lower the rank, so a large table is usually settled by its first slice.
    slices = -(-len(weights) // max(1024, 2 * len(information)))
    for first in range(slices):
        part = estimate.sample.part(np.arange(first, len(estimate.sample.weights), slices))
        scores = _scores(values, index, sizes, np.concatenate(part.rows[1:]), posteriors(spec, values, part)[0])
        scores *= np.sqrt(part.weights)
        with blas.threads_for(len(information)):
            information += scores @ scores.T
            if (first & (first + 1) == 0 or first == slices - 1) and is_above(information, SINGULAR):
                return None
    return SINGULAR_REASON


def _scores(
    values: Values,
    index: Int[np.ndarray, "cell cls"],
    sizes: tuple[int, ...],
    codes: Int[np.ndarray, "item row"],
    posterior: Float[np.ndarray, "cls row"],
) -> Float[np.ndarray, "free row"]:
    """Derivatives of each row's log-likelihood in the free logits. The first cell is the shares."""
    chosen, answered = one_hot(codes, sizes), np.repeat(codes >= 0, sizes, axis=0)
    cell, cls = np.nonzero(index[1:] >= 0)
    items = posterior[cls] * (chosen[cell] - answered[cell] * values[1:][cell, cls, None])
    scores = np.concatenate([(posterior - values[0][:, None])[index[0] >= 0], items])
    place = index[index >= 0]
    order = np.argsort(place, kind="stable")
    ties = len(place) > index.max() + 1
    return np.add.reduceat(scores[order], np.unique(place[order], return_index=True)[1]) if ties else scores


def is_above(matrix: Float[np.ndarray, "free free"], least: float) -> bool:
    """Whether its eigenvalues are, once it is scaled to a unit diagonal."""
    try:
        np.linalg.cholesky(matrix - least * np.diag(np.diag(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


@cache
def _generically_identified(sizes: tuple[int, ...], classes: int) -> bool:
    if classes == 1 or _kruskal(sizes, classes):
        return True
    # Otherwise take the rank at a random point, which is the rank almost everywhere.
    rng = np.random.default_rng(0)
    items = [rng.dirichlet(np.full(size, 2.0), classes).T for size in sizes]
    values = np.vstack([np.full(classes, 1 / classes), *items])
    free = np.ones(values.shape, bool)
    free[0, 0] = free[np.cumsum(sizes)] = False
    codes = rng.integers(sizes, size=(20 * free.sum(), len(sizes))).T
    joint = np.prod([item[answers].T for item, answers in zip(items, codes, strict=True)], axis=0)
    index = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
    return np.linalg.matrix_rank(_scores(values, index, sizes, codes, joint / joint.sum(0))) == free.sum()
