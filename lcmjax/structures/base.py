"""How the class variables of a model hang together.

Each component supplies potentials: log-densities, or log chances. A structure turns them into each row's
log-likelihood, whose gradient in a potential is the expected count of whatever that potential is the log of.
"""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from lcmjax.arrays import AnyArray, namespace
from lcmjax.components import probabilities
from lcmjax.components.base import Features, Place
from lcmjax.structures.priors import NEVER, LogChances
from lcmjax_kernels import class_posterior, exp_of_gap

BySlot = Float[AnyArray, "slot cls #row"]


class Term(NamedTuple):
    place: Place
    potential: AnyArray
    features: Features


class Expected(NamedTuple):
    logliks: Float[AnyArray, " row"]
    counts: list[AnyArray]
    """The gradient of the weighted log-likelihood in each term's potential."""
    people: BySlot
    """The posterior of each class at each wave, times the row's weight."""


@dataclass(frozen=True)
class Structure(abc.ABC):
    slots: int = 1

    needs_jax: ClassVar[bool] = False
    """Whether `expect` cannot take NumPy arrays."""
    is_likelihood: ClassVar[bool] = True

    @abc.abstractmethod
    def expect(self, terms: Sequence[Term], weights: Float[AnyArray, " row"]) -> Expected: ...

    @abc.abstractmethod
    def marginals(self, priors: Sequence[Term]) -> BySlot:
        """Each class's chance at each wave before any item is seen."""

    @abc.abstractmethod
    def draw(self, rng: np.random.Generator, priors: Sequence[Term], rows: int) -> Int[np.ndarray, "slot row"]: ...

    def density(self, terms: Sequence[Term]) -> BySlot:
        """The log-density of each wave's items."""
        measured = [term for term in terms if term.place.role == "measurement"]
        whole = [term.potential for term in measured if len(term.place.slots) == self.slots]
        if parts := [term for term in measured if len(term.place.slots) < self.slots]:
            by_slot = [sum(t.potential[0] for t in parts if t.place.slots == (slot,)) for slot in range(self.slots)]
            xp = namespace(parts[0].potential)
            whole.append(xp.stack(xp.broadcast_arrays(*by_slot)))
        return sum(whole[1:], whole[0])


def scaled(density: BySlot, chances: LogChances) -> tuple[BySlot, Float[AnyArray, "slot row"]]:
    """The densities over their largest, among the classes that are there, and the log of that largest."""
    xp = namespace(density)
    density = xp.where(chances[:, 0, :, :1] > NEVER / 10, density, NEVER)
    top = (density if xp is np else jax.lax.stop_gradient(density)).max(1)
    return exp_of_gap(density - top[:, None]), top


def summed_like(counts: AnyArray, potential: AnyArray) -> AnyArray:
    """Over the axes along which the potential was broadcast."""
    return counts.sum(tuple(axis for axis, size in enumerate(potential.shape) if size == 1), keepdims=True)


@dataclass(frozen=True)
class Single(Structure):
    """Rows are independent, and each belongs to one class."""

    def expect(self, terms: Sequence[Term], weights: Float[AnyArray, " row"]) -> Expected:
        logliks, posterior = class_posterior(sum((term.potential for term in terms[1:]), terms[0].potential), weights)
        return Expected(logliks, [posterior] * len(terms), posterior[None])

    def marginals(self, priors: Sequence[Term]) -> BySlot:
        return namespace(priors[0].potential).exp(priors[0].potential)[None]

    def density(self, terms: Sequence[Term]) -> BySlot:
        first, *others = (term.potential for term in terms if term.place.role == "measurement")
        return sum(others, first)[None]

    def draw(self, rng: np.random.Generator, priors: Sequence[Term], rows: int) -> Int[np.ndarray, "slot row"]:
        chances = self.marginals(priors)[0]
        return probabilities.draw(rng, np.broadcast_to(chances, (len(chances), rows)))[None]


def draw_given(
    rng: np.random.Generator, chances: LogChances, origins: Int[np.ndarray, " row"]
) -> Int[np.ndarray, " row"]:
    """A class for each row, from one slot's log chances."""
    rows = np.arange(len(origins))
    return probabilities.draw(rng, np.exp(chances[origins % len(chances), :, rows % chances.shape[-1]]).T)
