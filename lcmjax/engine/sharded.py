"""The lanes' programs on a mesh, whose devices divide either the crews of lanes or the blocks of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PyTree, Shaped

from lcmjax.engine.lanes import Algorithm, Lanes, repeat, step_lane, trial_point
from lcmjax.engine.objective import Data, Objective, Totals
from lcmjax_kernels import Blocks
lazy from lcmjax_kernels.fused import fused_pass

AXES = "starts", "rows"
EVERYWHERE, BY_CREW, BY_BLOCK = P(), P("starts"), P(*AXES)


class Piece(NamedTuple):
    """Some or all of the rows of each crew's dataset."""

    features: PyTree[Shaped[Array, "crew block ... row"]]
    weights: Float[Array, "crew block row"]
    n: Float[Array, " crew"]


PIECE = Piece(BY_BLOCK, BY_BLOCK, BY_CREW)  # type: ignore[arg-type]
_RESULT = Lanes(EVERYWHERE, EVERYWHERE, BY_CREW)  # type: ignore[arg-type]


class Program(NamedTuple):
    """What a compilation depends on, besides the shapes."""

    mesh: Mesh
    algorithm: Algorithm
    fused: bool
    interpret: bool
    """Whether the fused kernel runs in the interpreter."""


@partial(jax.jit, static_argnums=0)
def advance(program: Program, objective: Objective, piece: Piece, lanes: Lanes, steps: Int[Array, ""]) -> Lanes:
    """Some steps, on data that are all in one piece."""

    def on_device(objective: Objective, piece: Piece, lanes: Lanes, steps: Array) -> Lanes:
        step = _each_lane(partial(_step, program, objective), piece)
        return _gather(repeat(lambda lanes: _agree(program, step(lanes)), lanes, steps)[0])

    return _spread(program, on_device, _RESULT, EVERYWHERE)(objective, piece, lanes, steps)


@partial(jax.jit, static_argnums=0)
def add_piece(program: Program, objective: Objective, piece: Piece, lanes: Lanes, before: PyTree) -> PyTree:
    """The first half of a streamed step: the totals at each lane's trial point, added to those `before`, if any."""

    def measure(objective: Objective, data: Data, lane: Lanes) -> Totals:
        shard = _shard(program, objective, data)
        return shard.measure(*trial_point(program.algorithm, shard, lane))

    def on_device(objective: Objective, piece: Piece, lanes: Lanes, before: PyTree) -> PyTree:
        totals = _each_lane(partial(measure, objective), piece)(lanes)
        return totals if before is None else jax.tree.map(jnp.add, before, totals)

    return _spread(program, on_device, BY_CREW, BY_CREW)(objective, piece, lanes, before)


@partial(jax.jit, static_argnums=0)
def conclude(program: Program, objective: Objective, piece: Piece, lanes: Lanes, totals: PyTree) -> Lanes:
    """The second half: the step, given the totals of all the pieces."""

    def on_device(objective: Objective, piece: Piece, lanes: Lanes, totals: PyTree) -> Lanes:
        return _gather(_agree(program, _each_lane(partial(_step, program, objective), piece)(lanes, totals)))

    return _spread(program, on_device, _RESULT, BY_CREW)(objective, piece, lanes, totals)


class _Shard(Objective):
    """The objective on a device that may hold only some of the rows."""

    program: Program = eqx.field(static=True, kw_only=True)

    def _totals(self, terms: list[Any], active: Bool[Array, " cls"]) -> Totals:
        own = self._sum(jnp.float32, terms, active) if self.program.fused else super()._totals(terms, active)
        return jax.lax.psum(own, "rows")

    def _sum_blocks(self, dtype: DTypeLike, rounded: list[Any], active: Bool[Array, " cls"]) -> tuple:
        if not self.program.fused:
            return super()._sum_blocks(dtype, rounded, active)
        blocks: Any = self.data.rounded
        loglik, stats = fused_pass(rounded[0], blocks._replace(arrays=blocks.arrays[0]), self.program.interpret)
        return loglik, None, [stats], []


def _shard(program: Program, objective: Objective, data: Data, **changes: Any) -> _Shard:
    return _Shard(**vars(objective.changed(data=data, **changes)), program=program)


def _step(program: Program, objective: Objective, data: Data, lane: Lanes, totals: Totals | None = None) -> Lanes:
    return step_lane(program.algorithm, _shard(program, objective, data, measured=totals), lane)


def _each_lane(function: Callable[..., PyTree], piece: Piece) -> Callable[..., PyTree]:
    """Maps `function(data, *arrays)` over the crews and their lanes."""

    def crew(own: Piece, *arrays: PyTree) -> PyTree:
        blocks = Blocks(own.features, own.weights, jnp.int32(len(own.weights)))
        return jax.vmap(partial(function, Data(blocks, blocks, own.n)))(*arrays)

    def only_crew(*arrays: PyTree) -> PyTree:
        """Its products are not batched, which is faster."""
        return jax.tree.map(lambda array: array[None], crew(*jax.tree.map(lambda array: array[0], arrays)))

    return partial(only_crew if len(piece.n) == 1 else jax.vmap(crew), piece)


def _agree(program: Program, lanes: Lanes) -> Lanes:
    """Devices that divide the rows repeat each other's steps. If rounding let one stop early, the rest would hang."""
    if program.mesh.shape["rows"] == 1:
        return lanes
    return jax.tree.map(lambda array: jax.lax.all_gather(array, "rows")[0], lanes)


def _gather(lanes: Lanes) -> Lanes:
    """Every process sees every lane, so that all decide alike."""
    values, gauges = jax.lax.all_gather(lanes[:2], "starts", tiled=True)
    return Lanes(values, gauges, lanes.memory)


def _spread(program: Program, function: Callable[..., PyTree], result: PyTree, last: P) -> Callable[..., Any]:
    arguments = EVERYWHERE, PIECE, BY_CREW, last
    return jax.shard_map(function, mesh=program.mesh, in_specs=arguments, out_specs=result, check_vma=False)
