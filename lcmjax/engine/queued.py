"""The lane pool of a CPU for many small datasets, such as bootstrap draws or replicates.

Their starts end within microseconds of each other, so the queue is inside the compiled program. One call works through
several datasets in turn, and refills a lane in the step after it stops.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from lcmjax.arrays import AnyArray, take
from lcmjax.engine.lanes import BUDGET, CLASSES, RUNNING, STATUS, Algorithm, Lanes, fresh_gauges, program, step_lane
from lcmjax.engine.objective import Data, Objective
from lcmjax.engine.pool import Jobs, Outcomes, Run, Source, Watch, Workers, collect, place_data, prepare_lanes, queues
from lcmjax.spec.sample import Sample

_PLACES = 256
"""The most jobs in a call."""
_LARGEST_BLOCK, _MOST_ROWS = 640, 5000


class Queue(NamedTuple):
    """The jobs of one call, with those of a dataset together."""

    values: Float[AnyArray, "place cell cls"]
    gauges: Float[AnyArray, "place gauge"]
    datasets: Float[AnyArray, "place 4"]
    """Of each job's dataset: the place after its last job, its first block, the block after its last, and its n."""
    count: Int[AnyArray, ""]


class Queued:
    def __init__(self, workers: Workers, sources: Sequence[Source], starts: int) -> None:
        """`starts` is how many a dataset has at one time."""
        self._workers, self._lanes = workers, 4 if starts <= 32 else 8
        rows = max(len(source.sample.weights) for source in sources)
        block = max(source.sample.block or 0 for source in sources) or _even_block(rows)
        each = place_data(workers, sources, block, fewest=64)
        self._data, self._datasets = each[0], np.array([(own.exact.first, own.exact.used, own.n) for own in each])

    @staticmethod
    def suits(samples: Sequence[Sample]) -> bool:
        """On more rows, a call would be too long to interrupt, and the host's share of the work is small anyway."""
        return max(len(sample.weights) for sample in samples) <= _MOST_ROWS

    def pool(self, algorithm: Algorithm, objective: Objective, finishing: bool) -> Run:
        objective = objective.changed(data=self._data)
        work = program(_work_through, thorough=objective.is_plain)

        def nothing_to_do(idle: Lanes) -> Queue:
            return _filled(idle.values[:0], idle.gauges[:0], np.empty((0, 4)))

        ready = self._workers.submit(
            prepare_lanes, self._workers, work, algorithm, objective, self._lanes, nothing_to_do
        )
        return partial(self._run, partial(work, algorithm), ready)

    def _run(self, work: Any, ready: Future, jobs: Jobs, watch: Watch) -> Outcomes:
        outcomes, threads = Outcomes.pending(jobs), self._workers.count
        order = np.concatenate([*queues(jobs, outcomes).values()])

        def call(numbers: Int[np.ndarray, " job"]) -> None:
            (objective, idle), dataset = ready.result(), jobs.dataset[numbers]
            gauges = np.zeros((len(numbers), idle.gauges.shape[1]))
            gauges[:, : BUDGET + 1] = np.stack(np.broadcast_arrays(*fresh_gauges(jobs.classes, jobs.budget)), 1)[
                numbers
            ]
            datasets = np.c_[np.searchsorted(dataset, dataset, "right"), self._datasets[dataset]]
            values, gauges = map(np.asarray, work(objective, idle, _filled(jobs.values[numbers], gauges, datasets)))
            for column, found in zip(outcomes, [values, *gauges.T[:CLASSES]], strict=True):
                column[numbers] = found[: len(numbers)]

        calls = min(-(-len(order) // (_PLACES * threads)) * threads, len(order))
        return collect([self._workers.submit(call, own) for own in np.array_split(order, calls)], outcomes, watch)


def _even_block(rows: int) -> int:
    """A multiple of 64 that leaves little filler."""
    blocks = -(-rows // _LARGEST_BLOCK)
    return int(-(-rows // (64 * blocks)) * 64)


def _filled(*columns: np.ndarray) -> Queue:
    padded = [np.concatenate([own, np.zeros((_PLACES - len(own), *own.shape[1:]))]) for own in columns]
    return Queue(padded[0], padded[1], padded[2], np.int32(len(columns[0])))


def _work_through(algorithm: Algorithm, objective: Objective, idle: Lanes, queue: Queue) -> tuple[Array, Array]:
    """The last values and gauges of each job."""

    def one_dataset(state: tuple) -> tuple:
        following, results = state
        end, first, used = queue.datasets[following, :3].astype(jnp.int32)
        exact, rounded = (blocks._replace(first=first, used=used) for blocks in objective.data[:2])
        own = objective.changed(data=Data(exact, rounded, queue.datasets[following, 3]))

        def step(state: tuple) -> tuple:
            following, results, job, lanes = state
            free = lanes.gauges[:, STATUS] != RUNNING
            number = following + (free & np.tri(len(free), k=-1, dtype=bool)).sum(1, jnp.int32)
            new = free & (number < end)
            values = jnp.where(new[:, None, None], take(queue.values, number), lanes.values)
            gauges = jnp.where(new[:, None], take(queue.gauges, number), lanes.gauges)
            lanes = jax.vmap(partial(step_lane, algorithm, own))(Lanes(values, gauges, lanes.memory))
            job = jnp.where(new, number, job)
            results = tuple(kept.at[job].set(now, mode="drop") for kept, now in zip(results, lanes[:2], strict=True))
            return following + new.sum(dtype=jnp.int32), results, job, lanes

        def unfinished(state: tuple) -> Array:
            return (state[0] < end) | (state[3].gauges[:, STATUS] == RUNNING).any()

        nobody = jnp.full(len(idle.gauges), _PLACES, jnp.int32)
        return jax.lax.while_loop(unfinished, step, (following, results, nobody, idle))[:2]

    return jax.lax.while_loop(lambda state: state[0] < queue.count, one_dataset, (jnp.int32(0), queue[:2]))[1]
