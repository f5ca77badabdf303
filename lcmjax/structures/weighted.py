"""Complete-data log-likelihoods, in which each row counts toward every class with a given weight.

The weights are the potentials of the evidence. A row's add up to 1, or to 0 at a wave that it missed. BCH weights
(Bolck, Croon and Hagenaars 2004) may be negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lcmjax.arrays import AnyArray
from lcmjax.components.probabilities import log
from lcmjax.structures.base import BySlot, Expected, Single, Term
from lcmjax.structures.chain import Chain
from lcmjax_kernels import mix


@dataclass(frozen=True)
class WeightedSingle(Single):
    is_likelihood = False

    def expect(self, terms: Sequence[Term], weights: Float[AnyArray, " row"]) -> Expected:
        (shares,) = (term.potential for term in terms if term.place.is_evidence)
        joint, people = sum(term.potential for term in terms if not term.place.is_evidence), shares * weights
        counts = [joint * weights if term.place.is_evidence else people for term in terms]
        return Expected((shares * joint).sum(0), counts, people[None])


@dataclass(frozen=True)
class WeightedChain(Chain):
    """Only the waves at which a person was seen are weighted. Those between are summed out of the chain."""

    is_likelihood = False
    needs_jax = True

    def expect(self, terms: Sequence[Term], weights: Float[Array, " row"]) -> Expected:
        logliks, pull_back = jax.vjp(
            lambda potentials: self._logliks([t._replace(potential=p) for t, p in zip(terms, potentials, strict=True)]),
            [term.potential for term in terms],
        )
        return Expected(logliks, pull_back(weights)[0], self._shares(terms) * weights)

    def _shares(self, terms: Sequence[Term]) -> BySlot:
        return self.density([term for term in terms if term.place.is_evidence])

    def _logliks(self, terms: Sequence[Term]) -> Float[Array, " row"]:
        shares, chances = self._shares(terms), jnp.exp(self.chances(terms))
        outcomes = [term for term in terms if term.place.role == "measurement" and not term.place.is_evidence]
        stay = jnp.eye(shares.shape[1], dtype=shares.dtype)[..., None] * jnp.ones_like(shares[0])

        def advance(since_seen: tuple[Array, Array], wave: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            (before, moves), (now, chance) = since_seen, wave
            moves, seen = mix(moves.swapaxes(0, 1)[:, :, None], chance), now.sum(0) > 0.5
            carried = jnp.where(seen, now, before), jnp.where(seen, stay, moves)
            return carried, (before[:, None] * log(moves) * now).sum((0, 1))

        logliks = jax.lax.scan(advance, (stay[0], stay), (shares, chances))[1].sum(0)
        return logliks + (shares * self.density(outcomes)).sum((0, 1)) if outcomes else logliks
