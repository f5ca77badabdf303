"""The E step on a table of counts, which crosses the patterns of the first half of the features with the second's.

Within a class the halves are independent, so only a pattern needs exponentials, and a cell just multiplies them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from lcmjax_kernels.blocks import Blocks, empty_blocks
from lcmjax_kernels.exponential import exp_of_gap, log_of_total
from lcmjax_kernels.mixture import stored

_SIDE = 32
"""Of a tile. XLA sums up to so many products without storing them."""


class Crosstab(NamedTuple):
    patterns: list[UInt8[np.ndarray, "half _pattern"]]
    """Of each half. Those of the most rows come first, so that the rows gather in a few tiles."""
    cells: Int[np.ndarray, "2 row"]
    """Each row's pattern in each half."""
    weights: Float[np.ndarray, " row"]

    @staticmethod
    def can_hold(features: np.ndarray) -> bool:
        """Whether they are indicators, and few enough."""
        return features.dtype == np.uint8 and len(features) <= 2 * _SIDE

    @classmethod
    def of(cls, features: UInt8[np.ndarray, "feature row"], weights: Float[np.ndarray, " row"]) -> Self:
        patterns, cells = [], []
        for half in _halves(features):
            keys = 2 ** np.arange(len(half)) @ half
            _, example, cell, rows = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
            order = np.argsort(-rows, kind="stable")
            patterns.append(half[:, example[order]])
            cells.append(order.argsort()[cell])
        return cls(patterns, np.stack(cells), weights)

    def tiles(self) -> tuple[Int[np.ndarray, "2 tile"], Int[np.ndarray, " row"]]:
        """The first cell of each tile that has rows, and each row's tile."""
        corners = self.cells // _SIDE * _SIDE
        _, example, tile = np.unique(corners[0] << 32 | corners[1], return_index=True, return_inverse=True)
        return corners[:, example], tile

    def part(self, chosen: Bool[np.ndarray, " row"]) -> Self:
        return self._replace(cells=self.cells[:, chosen], weights=self.weights[chosen])


def make_tiles(tables: Sequence[Crosstab], fewest: int = 16) -> list[Blocks]:
    """As `make_blocks`, with a tile for a block: its patterns down and across, and its square of weights."""
    found = [table.tiles() for table in tables]
    like = np.zeros((2, len(tables[0].patterns[0]), _SIDE), np.uint8)
    each = empty_blocks(like, (_SIDE, _SIDE), [corners.shape[1] for corners, _ in found], fewest)
    for table, (corners, tile), (patterns, weights, end, first) in zip(tables, found, each, strict=True):
        np.add.at(weights, (first + tile, *table.cells % _SIDE), table.weights)
        for half, own in enumerate(corners[..., None] + np.arange(_SIDE)):
            patterns[first:end, half] = table.patterns[half].take(own, 1, mode="clip").swapaxes(0, 1)
    return each


def tile_pass(
    coefficients: Float[Array, "feature cls"], patterns: Float[Array, "2 half side"], weights: Float[Array, "side side"]
) -> tuple[Float[Array, ""], Float[Array, "feature cls"]]:
    """The log-likelihood of a tile and its gradient, which is not finite if the probability of a row underflows."""
    half = patterns.shape[1]
    by_pattern = jnp.pad(patterns.mT, ((0, 0), (0, 0), (0, -half % 8)))  # Whole vectors.
    patterns, by_pattern, weights = stored((patterns, by_pattern, weights))
    logs = stored(_small_product(_halves(coefficients).mT, patterns))
    # A class's constant may be in either half. With the second half at most 1, no factor is less than the product.
    logs += np.array([1, -1], np.float32)[:, None, None] * logs[1].max(1, keepdims=True)
    top = logs.max(1)
    down, across = odds = stored(exp_of_gap(logs - top[:, None]))
    mixed = stored(jnp.where(weights != 0, sum(a[:, None] * b for a, b in zip(down, across, strict=True)), 1))
    ratio = stored(weights / mixed)
    people = stored(odds * jnp.stack(stored([(across[:, None] * ratio).sum(2), _small_product(down, ratio)])))
    stats = stored(_small_product(people, by_pattern))[..., :half].mT.reshape(2 * half, -1)
    logliks = stored(weights * (log_of_total(mixed) + top[0, :, None] + top[1]))
    return logliks.sum(0).astype(jnp.float64).sum(), stats[: len(coefficients)]


def _small_product(a: Float[Array, "*batch i n"], b: Float[Array, "*batch n j"]) -> Float[Array, "*batch i j"]:
    """XLA's own is several times slower at these sizes."""
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def _halves(array: Any) -> Any:
    xp = array.__array_namespace__()
    return xp.concat([array, xp.zeros_like(array[: len(array) % 2])]).reshape(2, (len(array) + 1) // 2, -1)
