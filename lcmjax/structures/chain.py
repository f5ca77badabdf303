"""A class at each wave, which depends on the class at the wave before."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import jax
import numpy as np
from jaxtyping import Float, Int

from lcmjax.arrays import AnyArray, namespace
from lcmjax.components.base import Place
from lcmjax.structures.base import BySlot, Expected, Structure, Term, draw_given, scaled, summed_like
from lcmjax.structures.priors import LogChances
from lcmjax_kernels import exp_of_gap, forward_backward, mix
from lcmjax_kernels.chain import UNROLLED


@dataclass(frozen=True)
class Chain(Structure):
    """The cost is linear in the waves. A missed wave has density 1 in every class."""

    def chances(self, terms: Sequence[Term]) -> LogChances:
        """At each wave, from every column as the origin. Those of the first wave are all the same."""
        priors = [term for term in terms if term.place.role != "measurement"]
        xp, classes = namespace(priors[0].potential), priors[0].potential.shape[2]
        rows, by_slot = max(term.potential.shape[3] for term in priors), {}
        for place, potential, _ in priors:
            if potential.shape[1] not in (1, classes):
                potential = xp.pad(potential, ((0, 0), (0, classes - potential.shape[1]), (0, 0), (0, 0)), mode="edge")
            by_slot[place.slots[0]] = xp.broadcast_to(potential, (len(place.slots), classes, classes, rows))
        return xp.concat([by_slot[slot] for slot in sorted(by_slot)])

    def expect(self, terms: Sequence[Term], weights: Float[AnyArray, " row"]) -> Expected:
        chances = self.chances(terms)
        likelihood, top = scaled(self.density(terms), chances)
        logliks, people, moves = forward_backward(exp_of_gap(chances), likelihood, weights)

        def own_counts(place: Place, potential: AnyArray) -> AnyArray:
            slots = slice(place.slots[0], place.slots[-1] + 1)
            if place.role == "measurement":
                return people[slots]
            return summed_like(moves[slots, : potential.shape[1] if place.role == "transition" else None], potential)

        return Expected(logliks + sum(top), [own_counts(place, potential) for place, potential, _ in terms], people)

    def marginals(self, priors: Sequence[Term]) -> BySlot:
        xp = namespace(priors[0].potential)
        chances = xp.exp(self.chances(priors))
        if xp is not np and self.slots > UNROLLED:
            later = jax.lax.scan(lambda before, own: (mix(before, own),) * 2, chances[0, 0], chances[1:])[1]
            return xp.concat([chances[:1, 0], later])
        return xp.stack(list(accumulate(chances[1:], mix, initial=chances[0, 0])))

    def draw(self, rng: np.random.Generator, priors: Sequence[Term], rows: int) -> Int[np.ndarray, "slot row"]:
        classes = [np.zeros(rows, int)]
        for chances in self.chances(priors):
            classes.append(draw_given(rng, chances, classes[-1]))
        return np.stack(classes[1:])

    def likeliest(self, terms: Sequence[Term]) -> Int[np.ndarray, "slot row"]:
        """Each row's most likely path (Viterbi 1967)."""
        chances = self.chances(terms)
        density = np.asarray(self.density(terms))
        best, came_from = chances[0, 0] + density[0], []
        for own, seen in zip(chances[1:], density[1:], strict=True):
            options = best[:, None] + own
            best = options.max(0) + seen
            came_from.append(options.argmax(0))
        path = [best.argmax(0)]
        for origins in reversed(came_from):
            path.append(origins[path[-1], np.arange(origins.shape[1])])
        return np.stack(path[::-1])
