"""Product, softmax and second product as one Mosaic GPU kernel, so that posteriors never reach device memory.

Tensor cores have no float32 product. A float32 number is exactly the sum of three bfloat16 pieces, so the kernel
multiplies the pieces and adds them up in float32. It needs a Hopper GPU, and runs in an interpreter on a CPU.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array, Float, Shaped

from lcmjax_kernels.blocks import Blocks, sum_blocks

_TILE = 64
"""Rows, and features, in one tensor-core product."""
_LANES = 16
"""Starts that share a thread block. Its columns are class-major, so a softmax is elementwise across slices."""
_MOST_TILES = 32
"""Tiles of rows that a thread block sums in float32."""
_PROCESSORS = 128
"""About as many thread blocks as an H100 runs at once."""
_PIECES, _STAGES = 3, 2
_SHARED_BYTES = 226 * 1024


def can_fuse(features: int, classes: int, dtype: np.dtype) -> bool:
    """Whether the columns fit one instruction, and the buffers fit shared memory."""
    scratch = _scratch(_pieces_of(dtype), _round_up(features, _TILE), classes * _LANES)
    size = sum(np.prod(ref.shape) * np.dtype(ref.dtype).itemsize for ref in scratch)
    return classes * _LANES <= 256 and size <= _SHARED_BYTES


def fused_pass(
    coefficients: Float[Array, "feature cls"], blocks: Blocks, interpret: bool = False
) -> tuple[Float[Array, ""], Float[Array, "feature cls"]]:
    """The weighted log-likelihood and its gradient, for one start. Under `vmap`, the starts share each launch."""

    def all_starts(coefficients: Array, blocks: Blocks) -> tuple[Array, Array]:
        return sum_blocks(partial(_launch, coefficients, interpret=interpret), blocks)

    @jax.custom_batching.custom_vmap
    def one_start(coefficients: Array, blocks: Blocks) -> tuple[Array, Array]:
        logliks, stats = all_starts(coefficients[None], blocks)
        return logliks[0], stats[0]

    @one_start.def_vmap
    def batch(size: int, batched: Sequence[Any], coefficients: Array, blocks: Blocks) -> tuple:
        if any(batched[1]):
            raise ValueError("The starts of a fused pass must share their blocks.")
        return all_starts(coefficients, blocks), (True, True)

    return one_start(coefficients, blocks)


def _launch(
    coefficients: Float[Array, "start feature cls"],
    features: Shaped[Array, "feature row"],
    weights: Float[Array, " row"],
    *,
    interpret: bool,
) -> tuple[Float[Array, " start"], Float[Array, "start feature cls"]]:
    (starts, count, classes), rows = coefficients.shape, len(weights)
    depth, teams, columns = _round_up(count, _TILE), -(-starts // _LANES), classes * _LANES
    tiles = min(max(4, rows * teams // (_TILE * _PROCESSORS)), _MOST_TILES, -(-rows // _TILE))
    parts = -(-rows // (tiles * _TILE))
    spare = parts * tiles * _TILE - rows
    w = jnp.pad(coefficients, ((0, teams * _LANES - starts), (0, depth - count), (0, 0)))
    w = w.reshape(teams, _LANES, depth, classes).transpose(0, 2, 3, 1).reshape(teams, depth, columns)
    x = _split(jnp.pad(features, ((0, depth - count), (0, spare))), _pieces_of(features.dtype))
    weights = jnp.broadcast_to(jnp.pad(weights.astype(jnp.float32), (0, spare))[:, None], (rows + spare, _LANES))
    grid = (parts, teams, depth // _TILE)
    kernel = plgpu.kernel(
        partial(_kernel, tiles),
        out_type=[jax.ShapeDtypeStruct((*grid, _TILE, size), jnp.float32) for size in (_LANES, columns)],
        scratch_types=[
            *_scratch(len(x), depth, columns),
            plgpu.Barrier(num_arrivals=_PIECES),
            plgpu.Barrier(num_arrivals=2 * len(x) + 1, num_barriers=_STAGES),
        ],
        grid=grid,
        grid_names=("part", "team", "band"),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
        interpret=plgpu.InterpretGPUParams() if interpret else None,
    )
    pieces = _split(w, _PIECES)
    with jax.enable_x64(False):
        logliks, stats = kernel(pieces, x.swapaxes(1, 2), x, weights)  # The interpreter cannot transpose.
    stats = stats.sum(0, dtype=float).reshape(teams, depth, classes, _LANES).transpose(0, 3, 1, 2)
    return logliks[:, :, 0].sum((0, 2), dtype=float).ravel()[:starts], stats.reshape(-1, depth, classes)[
        :starts, :count
    ]


def _kernel(tiles: int, *refs: Any) -> None:
    """One thread block: a part of the rows, a team of starts, and a band of the features of the second product."""
    all_w, all_xt, all_x, all_weights, logliks_out, stats_out = refs[:6]
    w, xt, x, weights, posteriors, w_ready, rows_ready = refs[6:]
    part, team, band = (jax.lax.axis_index(name) for name in ("part", "team", "band"))
    pieces, columns = x.shape[1], w.shape[-1]
    classes = [slice(first, first + _LANES) for first in range(0, columns, _LANES)]

    def fetch(tile: Any, stage: Any) -> None:
        rows, ready = pl.ds((part * tiles + tile) * _TILE, _TILE), rows_ready.at[stage]
        for piece in range(pieces):
            plgpu.copy_gmem_to_smem(all_xt.at[piece, rows], xt.at[stage, piece], ready)
            plgpu.copy_gmem_to_smem(all_x.at[piece, pl.ds(band * _TILE, _TILE), rows], x.at[stage, piece], ready)
        plgpu.copy_gmem_to_smem(all_weights.at[rows], weights.at[stage], ready)

    def add(tile: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        stage = jax.lax.rem(tile, _STAGES)
        plgpu.barrier_wait(rows_ready.at[stage])
        log_joint = _product([xt.at[stage, piece] for piece in range(pieces)], w)
        top = reduce(jnp.maximum, [log_joint[:, own] for own in classes])
        odds = [jnp.exp(log_joint[:, own] - top) for own in classes]
        total, weight = reduce(jnp.add, odds), weights[stage]
        scale = weight / total
        for own, chance in zip(classes, odds, strict=True):
            rest = chance * scale
            for piece in range(_PIECES):
                posteriors[piece, :, own] = (leading := _leading(rest)).astype(jnp.bfloat16)
                rest -= leading
        plgpu.commit_smem()
        stats = _product([x.at[stage, piece] for piece in range(pieces)], posteriors)
        pl.when(tile + _STAGES < tiles)(lambda: fetch(tile + _STAGES, stage))
        return totals[0] + weight * (top + jnp.log(total)), totals[1] + stats

    for piece in range(_PIECES):
        plgpu.copy_gmem_to_smem(all_w.at[piece, team], w.at[piece], w_ready)
    for tile in range(min(_STAGES, tiles)):
        fetch(tile, tile)
    plgpu.barrier_wait(w_ready)
    zeros = tuple(_zeros(size) for size in (_LANES, columns))
    logliks_out[part, team, band], stats_out[part, team, band] = jax.lax.fori_loop(0, tiles, add, zeros)


def _product(left: Sequence[Any], right: Any) -> Float[Array, "tile column"]:
    """Of two matrices in pieces. Tensor cores truncate their sums, so each begins at 0 with the smallest terms."""

    def multiply(total: Any) -> Array:
        for order in reversed(range(_PIECES)):
            for number, piece in enumerate(left[: order + 1]):
                plgpu.wgmma(total, piece, right.at[order - number])
        return total[...]

    return pl.run_scoped(multiply, plgpu.ACC((_TILE, right.shape[-1]), jnp.float32))


def _zeros(columns: int) -> Float[Array, "tile column"]:
    """In the registers' layout for a product."""
    return pl.run_scoped(lambda total: total[...], plgpu.ACC((_TILE, columns), jnp.float32))


def _scratch(pieces: int, depth: int, columns: int) -> list[Any]:
    """Shared memory for the coefficients, the features of each product, the weights and the posteriors."""

    def tiled(*shape: int, dtype: Any = jnp.bfloat16) -> Any:
        swizzle = _LANES * np.dtype(dtype).itemsize
        layout = plgpu.TilingTransform((8, _LANES)), plgpu.SwizzleTransform(swizzle)  # type: ignore[abstract]
        return plgpu.SMEM(shape, dtype, transforms=layout)

    return [
        tiled(_PIECES, depth, columns),
        tiled(_STAGES, pieces, _TILE, depth),
        tiled(_STAGES, pieces, _TILE, _TILE),
        tiled(_STAGES, _TILE, _LANES, dtype=jnp.float32),
        tiled(_PIECES, _TILE, columns),
    ]


def _split(array: Shaped[Array, "*shape"], count: int) -> Float[Array, "piece *shape"]:
    rest, pieces = array.astype(jnp.float32), []
    for _ in range(count):
        # XLA would remove a conversion to bfloat16 and back.
        pieces.append(jax.lax.reduce_precision(rest, exponent_bits=8, mantissa_bits=7))
        rest -= pieces[-1]
    return jnp.stack(pieces).astype(jnp.bfloat16)


def _leading(array: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The bits that a bfloat16 holds. Rounding to them takes a slow instruction, on the unit that `exp` needs."""
    return jax.lax.bitcast_convert_type(jax.lax.bitcast_convert_type(array, jnp.int32) & -(2**16), jnp.float32)


def _pieces_of(dtype: np.dtype) -> int:
    """One piece holds a byte, such as a one-hot code, exactly."""
    return 1 if dtype.itemsize == 1 else _PIECES


def _round_up(count: int, size: int) -> int:
    return -(-count // size) * size
