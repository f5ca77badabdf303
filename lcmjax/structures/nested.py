"""People in groups. Each group has a class, which sets the class shares of its members."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from lcmjax.arrays import AnyArray, group_total, namespace
from lcmjax.structures.base import BySlot, Expected, Structure, Term, draw_given, scaled, summed_like
from lcmjax_kernels import class_posterior, mix


@dataclass(frozen=True)
class Nested(Structure):
    """Blocks hold whole groups in ascending order, so one pass serves both levels.

    A group's log-likelihood is spread evenly over its members. It is summed in logs and in float64, at any size.
    """

    def expect(self, terms: Sequence[Term], weights: Float[AnyArray, " row"]) -> Expected:
        (groups, members, *measured), xp = terms, namespace(terms[0].potential)
        (likelihood,), (top,) = scaled(self.density(terms), members.potential)
        chances = xp.exp(members.potential[0])
        by_group_class = mix(likelihood, chances.swapaxes(0, 1))

        group = (groups.features[-1] - groups.features[-1, 0]).astype(np.int32)
        size = group_total(weights.astype(float), group)
        share = 1 / xp.where(size > 0, size, 1)
        joint = group_total((xp.log(by_group_class) * weights).astype(float), group)
        joint += groups.potential[0, 0, : len(chances)]
        highest = joint.max(0)
        rest, posterior = class_posterior((joint - highest).astype(top.dtype), weights)

        ratio = posterior / by_group_class
        people = (mix(ratio, chances) * likelihood)[None]
        of_groups = xp.pad(posterior * share.astype(top.dtype), ((0, len(likelihood) - len(chances)), (0, 0)))
        counts = [
            summed_like(of_groups[None, None], groups.potential),
            summed_like((ratio[:, None] * chances * likelihood)[None], members.potential),
        ]
        logliks = top + ((highest + rest) * share).astype(top.dtype)
        return Expected(logliks, counts + [people] * len(measured), people)

    def marginals(self, priors: Sequence[Term]) -> BySlot:
        groups, members = (namespace(term.potential).exp(term.potential[0]) for term in priors)
        return mix(groups[0], members)[None]

    def draw(self, rng: np.random.Generator, priors: Sequence[Term], rows: int) -> Int[np.ndarray, "slot row"]:
        """The members' classes, and then their groups'."""
        groups, members = priors
        _, first, group = np.unique(groups.features[-1], return_index=True, return_inverse=True)
        group_class = draw_given(rng, groups.potential[0], np.zeros(rows, int))[first][group]
        return np.stack([draw_given(rng, members.potential[0], group_class), group_class])
