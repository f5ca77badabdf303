"""Rows cut into equal blocks, and sums over them that never hold more than one block's temporaries."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree, Shaped

Sums = TypeVar("Sums")


class Blocks(NamedTuple):
    """Arrays with rows on the last axis, so that work on a block vectorises over rows."""

    arrays: PyTree[Shaped[Array, "block ... row"]]
    weights: Float[Array, "block row"]
    used: Int[Array, ""]
    """How many blocks hold data. The rest round the shape up and are never visited."""
    first: Int[Array, ""] | None = None
    """Where a sum begins, if the blocks before belong to other data."""


def make_blocks(
    arrays_of: Callable[[slice], PyTree[Shaped[np.ndarray, "... row"]]],
    weights: Float[np.ndarray, " row"],
    size: int,
    fewest: int = 16,
) -> Blocks:
    """Blocks of `size` rows, computed a few at a time. The last is filled with weightless copies of a real row."""
    rows = len(weights)
    used = -(-rows // size)
    # Spare blocks let data of a similar size reuse a compiled program.
    grain = max(fewest, 2 ** (used.bit_length() - 3))
    capacity, together = -(-used // grain) * grain, max(1, 4096 // size)

    def fill(first: int, blocks: np.ndarray, array: np.ndarray) -> None:
        if short := -array.shape[-1] % size:
            array = np.concatenate([array, array[..., -1:].repeat(short, -1)], -1)
        cut = np.moveaxis(array.reshape(*array.shape[:-1], -1, size), -2, 0)
        blocks[first : first + len(cut)] = cut

    arrays = jax.tree.map(lambda a: np.zeros((capacity, *a.shape[:-1], size), a.dtype), arrays_of(slice(1)))
    for first in range(0, used, together):
        jax.tree.map(partial(fill, first), arrays, arrays_of(slice(first * size, (first + together) * size)))
    padded: Any = np.pad(weights, (0, capacity * size - rows)).reshape(capacity, size)
    return Blocks(arrays, padded, cast(Array, np.int32(used)))


def sum_blocks(function: Callable[[Any, Array], Sums], blocks: Blocks) -> Sums:
    """Sum `function(arrays, weights)` over the blocks, in float64 whatever precision the function works in."""
    function = jax.jit(function)  # Traced once, for both the shapes and the loop.

    def add(number: Array, total: Sums) -> Sums:
        block = jax.tree.map(lambda a: jax.lax.dynamic_index_in_dim(a, number, keepdims=False), blocks[:2])
        return jax.tree.map(lambda t, part: t + part.astype(t.dtype), total, function(*block))

    one_block = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), blocks[:2])
    zeros = jax.tree.map(lambda s: jnp.zeros(s.shape, jnp.float64), jax.eval_shape(function, *one_block))
    first = jnp.uint32(0 if blocks.first is None else blocks.first)
    return jax.lax.fori_loop(first, blocks.used.astype(jnp.uint32), add, zeros)
