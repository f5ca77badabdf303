"""Arithmetic shared by the components whose parameters are probabilities."""

from collections.abc import Hashable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from lcmjax.arrays import AnyArray, Module, namespace, take
from lcmjax.components.base import Values

TINY = 1e-30
"""Stands in for a probability of 0 under a logarithm or a division."""


def log(probabilities: Values) -> Values:
    return namespace(probabilities).log(probabilities + TINY)


def standardize(change: Values, probabilities: Values) -> Values:
    """The Fisher metric, in which a probability that is creeping up from 0 has not yet converged."""
    return change / namespace(probabilities).sqrt(probabilities + TINY)


def draw(
    rng: np.random.Generator,
    probabilities: Float[np.ndarray, "option kind"],
    kinds: Int[np.ndarray, " row"] | None = None,
) -> Int[np.ndarray, " row"]:
    """One option for each row, from the column of its kind. By default, each row has its own."""
    bounds = probabilities.cumsum(0)[:-1]
    bounds = bounds if kinds is None else bounds.take(kinds, 1)
    return (rng.random(bounds.shape[1]) > bounds).sum(0)


class Siblings(Module):
    """Sums over the cells that belong together, by gathering: a scatter is slow on CPUs and not repeatable on GPUs."""

    index: Int[AnyArray, "sibling cell"]
    present: Bool[AnyArray, "sibling cell 1"]

    def __init__(self, keys: Sequence[Hashable]) -> None:
        """Consecutive cells with the same key are siblings."""
        first = np.flatnonzero([number == 0 or key != keys[number - 1] for number, key in enumerate(keys)])
        sizes = np.diff(first, append=len(keys))
        offset = np.arange(sizes.max())[:, None]
        self.index = (np.repeat(first, sizes) + offset).astype(np.int32)
        self.present = (offset < np.repeat(sizes, sizes))[..., None]

    def total(self, x: Float[AnyArray, "*start cell cls"]) -> Float[AnyArray, "*start cell cls"]:
        """For each cell, the sum over it and its siblings."""
        return namespace(x).where(self.present, take(x, self.index, axis=-2), 0).sum(-3)
