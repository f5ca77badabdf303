"""Rows cut into equal blocks, and sums over them that never hold more than one block's temporaries."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree, Shaped


class Blocks(NamedTuple):
    """Arrays with rows on the last axis, so that work on a block vectorises over rows."""

    arrays: PyTree[Shaped[Array, "block ... row"]]
    weights: Float[Array, "block row"]
    used: Int[Array, ""]
    """Where a sum ends. Later blocks belong to other data, or round the shape up."""
    first: Int[Array, ""] | int = 0
    """Where a sum begins, if the blocks before belong to other data."""


class Table(NamedTuple):
    arrays_of: Callable[[slice], PyTree[Shaped[np.ndarray, "feature row"]]]
    weights: Float[np.ndarray, " row"]


def make_blocks(tables: Sequence[Table], size: int, fewest: int = 16) -> list[Blocks]:
    """Blocks of `size` rows, computed a few at a time. The tables share their arrays, each with its own stretch.

    A table's last block is filled with weightless copies of a real row.
    """
    like = jax.tree.map(lambda row: np.zeros((len(row), size), row.dtype), tables[0].arrays_of(slice(1)))
    each = empty_blocks(like, (size,), [-(-len(table.weights) // size) for table in tables], fewest)
    together = max(1, 4096 // size)

    def fill(first: int, blocks: np.ndarray, array: np.ndarray) -> None:
        whole, rest = divmod(array.shape[-1], size)
        blocks[first : first + whole] = array[:, : whole * size].reshape(len(array), whole, size).swapaxes(0, 1)
        if rest:
            blocks[first + whole, :, :rest], blocks[first + whole, :, rest:] = array[:, -rest:], array[:, -1:]

    for table, (arrays, weights, end, first) in zip(tables, each, strict=True):
        weights.ravel()[first * size :][: len(table.weights)] = table.weights
        for own in range(0, end - first, together):
            jax.tree.map(
                partial(fill, first + own), arrays, table.arrays_of(slice(own * size, (own + together) * size))
            )
    return each


def empty_blocks(like: PyTree, shape: tuple[int, ...], counts: Sequence[int], fewest: int) -> list[Any]:
    """`Blocks` of so many blocks each, on shared NumPy arrays. A block is `like` this, with weights of this `shape`."""
    ends = list(accumulate(counts))
    # Spare blocks let data of a similar size reuse a compiled program.
    grain = max(fewest, 2 ** (ends[-1].bit_length() - 3))
    capacity = -(-ends[-1] // grain) * grain
    arrays = jax.tree.map(lambda a: np.zeros((capacity, *a.shape), a.dtype), like)
    weights: Any = np.zeros((capacity, *shape))
    spans: list[Any] = list(pairwise(np.array([0, *ends], np.int32)))
    return [Blocks(arrays, weights, end, first) for first, end in spans]


def sum_blocks[Sums](function: Callable[[Any, Array], Sums], blocks: Blocks, start: Sums | None = None) -> Sums:
    """Sum `function(arrays, weights)` over the blocks onto `start`, in float64 whatever its own precision."""
    function = jax.jit(function)  # Traced once, for both the shapes and the loop.

    def add(number: Array, total: Sums) -> Sums:
        block = jax.tree.map(lambda a: jax.lax.dynamic_index_in_dim(a, number, keepdims=False), blocks[:2])
        return jax.tree.map(lambda t, part: t + part.astype(t.dtype), total, function(*block))

    one_block = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), blocks[:2])
    zeros = jax.tree.map(lambda s: jnp.zeros(s.shape, jnp.float64), jax.eval_shape(function, *one_block))
    first = jnp.uint32(blocks.first)
    return jax.lax.fori_loop(first, blocks.used.astype(jnp.uint32), add, zeros if start is None else start)
