"""The lane pool of a GPU or of several devices. One thread drives them in step, so every process makes the same calls.

Lanes come in crews. A crew works on one dataset until its queue is empty, and then moves to another.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, PyTree

from lcmjax.components.base import StartValues
from lcmjax.engine import sharded
from lcmjax.engine.batch import Batch, Demand
from lcmjax.engine.devices import Devices, Layout
from lcmjax.engine.lanes import RUNNING, STATUS, Algorithm, Lanes, idle_lanes
from lcmjax.engine.objective import Objective
from lcmjax.engine.pool import Jobs, Outcomes, Run, Source, Watch, Workers, collect
from lcmjax.engine.settings import Settings
from lcmjax.engine.sharded import AXES, BY_BLOCK, BY_CREW, EVERYWHERE, Piece, Program
from lcmjax.spec.sample import THINNING, Sample
from lcmjax.spec.spec import Spec
from lcmjax_kernels import make_blocks
lazy from lcmjax_kernels.fused import can_fuse


class Fleet:
    def __init__(
        self,
        workers: Workers,
        layout: Layout,
        spec: Spec,
        sources: list[Source],
        samples: list[Sample],
        settings: Settings,
        starts: int,
    ) -> None:
        """`spec` has the most classes, and `starts` is how many each of the `samples` has at one time.

        The `sources` also have the parts for their rehearsals.
        """
        choice = settings.device if isinstance(settings.device, Devices) else Devices([workers.device])
        devices = choice.find()
        if choice.fused:
            _check_fusable(spec, samples[0], settings, devices)
        shape = (len(devices), 1) if choice.shard == "starts" else (1, len(devices))
        self._workers, self._layout, self._fused = workers, layout, choice.fused
        self._mesh = Mesh(np.array(devices).reshape(shape), AXES)
        memory = choice.memory or _least_memory(self._mesh)
        self._batch = Batch.plan(Demand.of(spec, samples, starts, shape), layout, memory, one_crew=choice.fused)
        self._new_store = partial(_Store, self._mesh, sources)
        self._store = self._new_store(self._batch)

    def pool(self, algorithm: Algorithm, objective: Objective, finishing: bool) -> Run:
        fused = self._fused and not objective.precise
        program = Program(self._mesh, algorithm, fused, interpret=self._workers.device.platform == "cpu")

        def run(jobs: Jobs, watch: Watch) -> Outcomes:
            outcomes = Outcomes.pending(jobs)
            drain = partial(self._drain, program, objective, finishing, jobs, outcomes)
            return collect([self._workers.submit(self._persist, drain)], outcomes, watch)

        return run

    def _persist(self, drain: Callable[[], None]) -> None:
        """When memory runs out, the unfinished jobs begin again in a smaller batch."""
        while True:
            try:
                return drain()
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                # The other processes cannot be told, since they are waiting inside the call.
                if self._mesh.is_multi_process:
                    raise MemoryError("A device ran out of memory. Give Devices a lower memory=.") from error
                if (smaller := self._batch.smaller()) is None:
                    raise MemoryError("The device has no memory for even one start. Use device='cpu'.") from error
            self._batch, self._store = smaller, self._new_store(smaller)

    def _drain(self, program: Program, objective: Objective, finishing: bool, jobs: Jobs, outcomes: Outcomes) -> None:
        batch, layout, place = self._batch, self._layout, partial(_place, self._mesh)
        crews = batch.crews * self._mesh.shape["starts"]
        count = min(batch.lanes, layout.lanes_for(finishing, bool(objective.precise)))
        idle = idle_lanes(program.algorithm, objective, crews * count)
        lanes = jax.tree.map(lambda array: array.reshape(crews, count, *array.shape[1:]), idle)
        lanes = lanes._replace(memory=place(BY_CREW, lanes.memory))
        objective, steps = place(EVERYWHERE, (objective, np.int32(layout.steps_per_call)))
        waiting: dict[int, deque[int]] = defaultdict(deque)
        for number in jobs.in_order().tolist():
            if outcomes.status[number] == RUNNING:
                waiting[int(jobs.dataset[number])].append(number)
        turns, datasets, busy = deque(waiting), [min(waiting)] * crews, set[int]()
        while not self._workers.stop.is_set():
            values, gauges = map(np.array, jax.device_get(lanes[:2]))
            for crew, own in enumerate(zip(values, gauges, strict=True)):
                outcomes.record(*own)
                if crew in busy:
                    _refill(*own, waiting[datasets[crew]], jobs)
                while not (gauges[crew, :, STATUS] == RUNNING).any() and turns:
                    if waiting[dataset := turns.popleft()]:
                        datasets[crew] = dataset
                        turns.append(dataset)
                        _refill(*own, waiting[dataset], jobs)
            if not (busy := set(np.nonzero(gauges[..., STATUS] == RUNNING)[0].tolist())):
                return
            lanes = Lanes(place(BY_CREW, values), place(BY_CREW, gauges), lanes.memory)
            if batch.pieces == 1:
                lanes = sharded.advance(program, objective, self._store.whole(datasets), lanes, steps)
            else:
                lanes = self._streamed_step(program, objective, datasets, lanes)

    def _streamed_step(self, program: Program, objective: Objective, datasets: list[int], lanes: Lanes) -> Lanes:
        totals = None
        for number in range(self._store.pieces(datasets)):
            piece = self._store.piece(datasets, number)
            # Waiting here lets a transfer overlap the work on the piece before it, but no more pieces pile up.
            totals = sharded.add_piece(program, objective, piece, lanes, jax.block_until_ready(totals))
        return sharded.conclude(program, objective, piece, lanes, totals)


def _refill(values: StartValues, gauges: Float[np.ndarray, "lane gauge"], queue: deque[int], jobs: Jobs) -> None:
    """Put waiting jobs in the lanes that have stopped."""
    free = np.flatnonzero(gauges[:, STATUS] != RUNNING)[: len(queue)]
    values[free], gauges[free] = jobs.fresh(np.array([queue.popleft() for _ in free], int), gauges.shape[1])


class _Store:
    """Every dataset's blocks on the host, from which each device is sent those that its crews need."""

    def __init__(self, mesh: Mesh, sources: list[Source], batch: Batch) -> None:
        self._mesh, self._size = mesh, batch.blocks * mesh.shape["rows"]
        self._shorter = [-(-batch.blocks // times) * mesh.shape["rows"] for times in (THINNING, THINNING // 2)]
        self._blocks = [make_blocks([source.table], batch.block)[0] for source in sources]
        self._n = np.array([source.sample.weights.sum() for source in sources])
        self._held: dict[tuple[int, ...], Piece] = {}

    def pieces(self, datasets: list[int]) -> int:
        return -(-max(int(self._blocks[dataset].used) for dataset in datasets) // self._size)

    def whole(self, datasets: list[int]) -> Piece:
        """It stays on the devices until a crew moves."""
        if (key := tuple(datasets)) not in self._held:
            self._held.clear()
            self._held[key] = self.piece(datasets, 0)
        return self._held[key]

    def piece(self, datasets: list[int], number: int) -> Piece:
        """Weightless copies of a dataset's last block fill it up. A much smaller dataset gets a shorter one."""
        chosen = [self._blocks[dataset] for dataset in datasets]
        used = np.array([[blocks.used] for blocks in chosen])
        size = next((size for size in self._shorter if size >= used.max()), self._size)
        numbers = number * size + np.arange(size)
        taken = np.minimum(numbers, used - 1)

        def send(*arrays: np.ndarray) -> jax.Array:
            def shard(index: Any) -> np.ndarray:
                parts = [array[own] for array, own in zip(arrays[index[0]], taken[index[:2]], strict=True)]
                return np.stack(parts) if len(parts) > 1 else parts[0][None]

            shape = *taken.shape, *arrays[0].shape[1:]
            return jax.make_array_from_callback(shape, NamedSharding(self._mesh, BY_BLOCK), shard)

        weights = np.stack([blocks.weights[own] for blocks, own in zip(chosen, taken, strict=True)])
        return Piece(
            jax.tree.map(send, *(blocks.arrays for blocks in chosen)),
            _place(self._mesh, BY_BLOCK, weights * (numbers < used)[..., None]),
            _place(self._mesh, BY_CREW, self._n[datasets]),
        )


def _place(mesh: Mesh, partition: PartitionSpec, arrays: PyTree) -> PyTree:
    """Each process has the whole arrays, and sends its own devices their parts."""
    sharding = NamedSharding(mesh, partition)
    return jax.tree.map(lambda a: jax.make_array_from_callback(a.shape, sharding, np.asarray(a).__getitem__), arrays)


def _least_memory(mesh: Mesh) -> float:
    """The bytes to plan for on each device. What is in use is ignored, so that a rerun plans alike."""
    limits = [(device.memory_stats() or {}).get("bytes_limit", np.inf) for device in mesh.local_devices]
    everyone, least = NamedSharding(mesh, PartitionSpec(AXES)), np.array([min(limits)], np.float32)
    if mesh.is_multi_process:
        least = jax.make_array_from_callback((mesh.size,), everyone, lambda _: least)  # type: ignore[assignment]
    return 0.8 * float(least.min())


def _check_fusable(spec: Spec, sample: Sample, settings: Settings, devices: Sequence[Any]) -> None:
    def refuse(reason: str) -> None:
        raise ValueError(f"The fused kernel {reason}. Use fused=False.")

    features: Any = spec.features(sample.rows, slice(1))[0]
    if not spec.is_linear:
        refuse("needs one class variable, no covariates, and a log-density that is linear in features of the items")
    if settings.algorithm != "em" or settings.prior:
        refuse("runs only algorithm='em', with no prior")
    if not can_fuse(len(features), spec.classes, features.dtype):
        refuse(f"has no room in shared memory for {len(features)} features of {spec.classes} classes")
    if devices[0].platform == "cpu":
        if len(devices) > 1:
            refuse("is interpreted on a CPU, on one device only")
    elif any(getattr(device, "compute_capability", None) != "9.0" for device in devices):
        refuse(f"needs a Hopper GPU such as the H100, not {devices[0].device_kind}")
