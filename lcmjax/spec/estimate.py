"""The plain record of a finished search, and the passes over the data that results need."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from lcmjax.arrays import cast_all, pass_jit, quick_jit
from lcmjax.components.base import Place, Values
from lcmjax.data.columns import show
from lcmjax.errors import DataError
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax.structures.base import Expected, Structure, Term

_SMALL_PASS = 3_000_000
"""In rows x waves x classes x values. Unoptimised, it takes at most about 0.2 s, and optimising it takes a second."""


class Chunk(NamedTuple):
    rows: slice
    terms: list[Term]
    expected: Expected
    """For one person of each pattern. In a two-level model, where a group's members matter, for all of them."""
    weights: Float[np.ndarray, " row"]
    """What takes the expected counts to the sample's."""


def sweep(spec: Spec, values: Values, sample: Sample) -> Iterator[Chunk]:
    """An E step in float64, some rows at a time, for a spec that is adapted to the sample."""
    count, size = len(sample.weights), max(sample.block, 1024) if sample.block else 4096
    with jax.enable_x64(True):
        coefficients = spec.to_terms(spec.coefficients(values))
    for first in range(0, count, size):
        rows = slice(first, min(first + size, count))
        weights, ones = sample.weights[rows], np.ones(rows.stop - first)
        used, rest = (weights, ones) if sample.block else (ones, weights)
        with jax.enable_x64(True), np.errstate(invalid="ignore"):
            features = cast_all(spec.features(sample.rows, rows), float)
            terms = spec.terms(jax.tree.map(np.asarray, spec.potentials(coefficients, features)), features)
            terms = [
                t._replace(potential=np.broadcast_to(t.potential, (*t.potential.shape[:-1], len(ones)))) for t in terms
            ]
            expected = (
                _padded(spec, terms, used, size) if spec.structure.needs_jax else spec.structure.expect(terms, used)
            )
        yield Chunk(rows, terms, expected, rest)


def _padded(spec: Spec, terms: list[Term], weights: np.ndarray, size: int) -> Expected:
    """Compiled for one size of chunk."""
    count = len(weights)

    def pad(array: np.ndarray) -> np.ndarray:
        return array[..., np.minimum(np.arange(size), array.shape[-1] - 1)]

    arrays = [jax.tree.map(pad, term[1:]) for term in terms]
    found = _expect(spec.structure, tuple(term.place for term in terms), arrays, np.pad(weights, (0, size - count)))
    return jax.tree.map(lambda array: np.asarray(array)[..., :count], found)


@quick_jit(0, 1)
def _expect(structure: Structure, places: tuple[Place, ...], arrays: list[Any], weights: Any) -> Expected:
    return structure.expect([Term(place, *own) for place, own in zip(places, arrays, strict=True)], weights)


def posteriors(spec: Spec, values: Values, sample: Sample) -> Float[np.ndarray, "slot cls pattern"]:
    """P(class | row) at each wave."""
    result = np.empty((spec.structure.slots, spec.classes, len(sample.weights)))
    for chunk in sweep(spec, values, sample):
        result[..., chunk.rows] = chunk.expected.people
    return result / np.where(sample.weights > 0, sample.weights, 1) if sample.block else result


def seen_at_waves(spec: Spec, sample: Sample) -> Bool[np.ndarray, "slot pattern"]:
    """Which patterns have an item at each wave."""
    seen = np.full((spec.structure.slots, len(sample.weights)), spec.is_single)
    for family, rows in zip(spec.families, sample.rows[len(spec.priors) :], strict=True):
        if family.place.slots:
            seen[list(family.place.slots)] |= rows[-len(family.place.slots) :] > 0
    return seen


@dataclass(frozen=True)
class Estimate:
    """The best start, with its classes in the order in which the search left them."""

    spec: Spec
    sample: Sample
    values: Values
    loglik: float
    converged: bool
    improper: str | None
    """Why the solution is not admissible, if no start found one that is."""
    prior: float
    starts: dict[str, np.ndarray]
    """The columns of the table of starts."""
    device: Any
    float32_suffices: bool
    """Whether the search had this maximum right before it was finished in float64."""
    withheld: Bool[np.ndarray, "cell cls"] | bool = False
    """Entries whose estimate is not admissible. They hold a working value, which is never reported."""
    is_one_of_many: bool = False
    """Whether it was searched beside fits to other samples, which will use the same compiled programs."""
    kept: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def compiled(self, function: Callable[..., Any], *static: int) -> Any:
        """For a pass over its rows with a direction for each parameter. The choice depends on nothing but the fit."""
        size = max(len(self.sample.weights), 512) * self.spec.structure.slots * self.values.size * self.spec.classes
        is_small = size < _SMALL_PASS and self.device.platform == "cpu" and not self.is_one_of_many
        return pass_jit(function, static, not is_small)

    def keep[Summary](self, name: Hashable, compute: Callable[[], Summary]) -> Summary:
        """A summary of the rows, computed once. It is saved with the fit, so it must not describe any one person."""
        if name not in self.kept:
            self.kept[name] = compute()
        return self.kept[name]

    @cached_property
    def posteriors(self) -> Float[np.ndarray, "slot cls pattern"]:
        return posteriors(self.spec, self.values, self.sample)

    @property
    def shares(self) -> Float[np.ndarray, "slot cls"]:
        shares = self.keep("shares", lambda: self.spec.shares(self.values, self.sample.rows, self.sample.weights))
        return shares[:, : self.spec.measured_classes]

    @property
    def proportions(self) -> Float[np.ndarray, " cls"]:
        return self.shares.mean(0)


def contradiction(estimate: Estimate) -> DataError | None:
    """The error, if probabilities that are fixed at 0 rule out somebody's answers."""
    spec, sample = estimate.spec, estimate.sample
    zeros = spec.table.is_probability & spec.table.present & (spec.table.fixed == 0)
    if not zeros.any():
        return None
    # Only the likelihood of an impossible row depends on how small those probabilities are.
    at_zero, near_zero = (
        np.concatenate([chunk.expected.logliks for chunk in sweep(spec, values, sample)])
        for values in (estimate.values, np.where(zeros, 1e-28, estimate.values))
    )
    impossible = ((near_zero > at_zero + 1) & (sample.weights > 0))[sample.pattern]
    if not impossible.any():
        return None
    return DataError(
        f"The probabilities that are fixed at 0 make the answers of {impossible.sum():,} rows impossible, such as row "
        f"{show(sample.selection.frame.index[impossible], 1)}. Relax the constraints, or drop those rows."
    )
