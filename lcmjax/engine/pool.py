"""The lane pool: threads that retire finished starts and refill their lanes from a queue."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from lcmjax.components.base import StartValues
from lcmjax.engine.devices import MANY_ROWS, Layout, cores
from lcmjax.engine.lanes import (
    BUDGET,
    CLASSES,
    RUNNING,
    STATUS,
    Algorithm,
    Lanes,
    advance,
    fresh_gauges,
    idle_lanes,
    program,
)
from lcmjax.engine.objective import Data, Objective
from lcmjax.engine.overlap import check_wanted, out_of_turn
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax_kernels import Table, make_blocks

_thread = threading.local()


class Source(NamedTuple):
    """A dataset, with the spec that turns its rows into features."""

    spec: Spec
    sample: Sample

    @property
    def table(self) -> Table:
        return Table(partial(self.spec.features, self.sample.rows), self.sample.weights)


class Jobs(NamedTuple):
    """Starts to advance, padded to the pool's number of classes."""

    values: StartValues
    classes: Int[np.ndarray, " start"]
    budget: Int[np.ndarray, " start"]
    dataset: Int[np.ndarray, " start"]


class Outcomes(NamedTuple):
    values: StartValues
    height: Float[np.ndarray, " start"]
    loglik: Float[np.ndarray, " start"]
    steps: Int[np.ndarray, " start"]
    status: Int[np.ndarray, " start"]

    @classmethod
    def pending(cls, jobs: Jobs) -> "Outcomes":
        count = len(jobs.values)
        height, loglik = np.full((2, count), -np.inf)
        return cls(jobs.values.copy(), height, loglik, np.zeros(count, int), np.full(count, RUNNING))


Watch = Callable[[Outcomes], None]
"""Sees the outcomes so far."""

Run = Callable[[Jobs, Watch], Outcomes]
"""Advances each job until it converges, fails or spends its budget."""


class Workers:
    """The threads of one fit. The calling thread only waits, so it is always free to take a Ctrl-C."""

    def __init__(self, device: Any) -> None:
        self.device, self.stop = device, threading.Event()
        self.count = cores() if device.platform == "cpu" else 1
        self._executor = ThreadPoolExecutor(max(self.count, 2), "lcmjax")

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        def task() -> Any:
            _thread.is_worker = True
            # Both settings are local to the thread, which leaves the user's own untouched.
            with jax.enable_x64(True), jax.default_device(self.device):
                return function(*args)

        return self._executor.submit(task)

    def map(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """The results in order, with few held at once. The first runs alone, so that only one thread compiles."""
        if getattr(_thread, "is_worker", False):  # Every core is in use already.
            yield from map(work, items)
            return
        running: deque[Future] = deque()
        for number, item in enumerate(items):
            running.append(self.submit(work, item))
            if not number or len(running) > self.count:
                yield running.popleft().result()
                check_wanted()
        yield from (future.result() for future in running)

    def place(self, arrays: PyTree) -> PyTree:
        with jax.enable_x64(True):
            return jax.device_put(arrays, self.device)

    def close(self) -> None:
        self.stop.set()
        self._executor.shutdown(wait=False, cancel_futures=True)


class Cores:
    """Makes the pools of one CPU device, on which each core has a thread and lanes of its own."""

    def __init__(self, workers: Workers, layout: Layout, sources: Sequence[Source]) -> None:
        self._workers, self._layout = workers, layout
        self.datasets = workers.place(place_data(workers, sources, layout.block))

    def pool(self, algorithm: Algorithm, objective: Objective, finishing: bool) -> Run:
        lanes = self._layout.finishing_lanes if finishing else self._layout.lanes
        lanes = (self._layout.polishing_lanes or lanes) if objective.precise else lanes
        return Pool(self._workers, algorithm, objective, self.datasets, lanes, self._layout.steps_per_call).run


def place_data(workers: Workers, sources: Sequence[Source], block: int, fewest: int = 16) -> list[Data]:
    """They share their arrays, and so one compiled program."""
    each = make_blocks([source.table for source in sources], block, fewest)
    exact = {"arrays": each[0].arrays, "weights": each[0].weights}
    rounded = jax.tree.map(lambda array: array.astype(np.float32) if array.dtype == float else None, exact)
    exact, rounded = workers.place((exact, rounded))
    rounded = jax.tree.map(lambda a, b: a if b is None else b, exact, rounded)
    return [
        Data(own._replace(**exact), own._replace(**rounded), source.sample.weights.sum())
        for own, source in zip(each, sources, strict=True)
    ]


def prepare_lanes(
    workers: Workers, work: Any, algorithm: Algorithm, objective: Objective, count: int, last: Callable[[Lanes], Any]
) -> tuple[Objective, Lanes]:
    """Compiles `work` by running it on idle lanes, from which `last` makes its last argument."""
    values, gauges, memory = idle_lanes(algorithm, objective, count)
    objective, memory = workers.place((objective, memory))
    lanes = Lanes(values, gauges, memory)
    with compiling(id(algorithm), count, objective.spec.classes):
        work(algorithm, objective, lanes, last(lanes))
    return objective, lanes


class Pool:
    """Runs any number of starts through one compiled program, which begins to compile as soon as the pool is made."""

    def __init__(
        self, workers: Workers, algorithm: Algorithm, objective: Objective, data: list[Data], lanes: int, steps: int
    ) -> None:
        self._datasets = data
        self._workers, self._algorithm, self._lanes, self._steps = workers, algorithm, lanes, np.int32(steps)
        objective = objective.changed(data=data[0])
        self._advance = program(advance, thorough=_repays_compiling(objective))
        self._ready = workers.submit(
            prepare_lanes, workers, self._advance, algorithm, objective, lanes, lambda _: self._steps
        )

    def run(self, jobs: Jobs, watch: Watch) -> Outcomes:
        outcomes, futures = Outcomes.pending(jobs), []
        # Threads join in on one queue only if there are few.
        for dataset, queue in (waiting := queues(jobs, outcomes)).items():
            data = self._datasets[dataset]
            threads = min(-(-self._workers.count // len(waiting)), -(-len(queue) // self._lanes))
            futures += [self._workers.submit(self._drain, queue, data, jobs, outcomes) for _ in range(threads)]
        return collect(futures, outcomes, watch)

    def _drain(self, queue: deque[int], data: Data, jobs: Jobs, outcomes: Outcomes) -> None:
        objective, lanes = self._ready.result()
        objective, job = objective.changed(data=data), np.full(self._lanes, -1)
        while not self._workers.stop.is_set():
            values, gauges = np.array(lanes.values), np.array(lanes.gauges)
            exchange(values, gauges, job, queue, jobs, outcomes)
            if job.max() < 0:
                return
            lanes = self._advance(self._algorithm, objective, Lanes(values, gauges, lanes.memory), self._steps)


def _repays_compiling(objective: Objective) -> bool:
    """Whether the thorough compiler saves more time than it takes."""
    blocks, size = int(objective.data.exact.used), objective.data.exact.weights.shape[1]
    return objective.spec.is_single if blocks * size > MANY_ROWS else objective.is_plain and blocks > 1


def queues(jobs: Jobs, outcomes: Outcomes) -> dict[int, deque[int]]:
    """The unfinished jobs of each dataset, since lanes that share a product share their data."""
    # Long jobs go first, so that the last ones to finish keep few lanes waiting.
    order = np.lexsort((-jobs.classes, -jobs.budget, jobs.dataset))
    order = order[outcomes.status[order] == RUNNING]
    groups = np.split(order, np.flatnonzero(np.diff(jobs.dataset[order])) + 1)
    return {int(jobs.dataset[group[0]]): deque(group.tolist()) for group in groups if len(group)}


def exchange(
    values: StartValues,
    gauges: Float[np.ndarray, "lane gauge"],
    job: Int[np.ndarray, " lane"],
    queue: deque[int],
    jobs: Jobs,
    outcomes: Outcomes,
) -> None:
    """Record the lanes that have stopped, and refill them in place. An empty lane's `job` is -1."""
    for lane in np.flatnonzero(gauges[:, STATUS] != RUNNING).tolist():
        if (number := job[lane]) >= 0:
            outcomes.values[number] = values[lane]
            for column, gauge in zip(outcomes[1:], gauges[lane, :CLASSES].tolist(), strict=True):
                column[number] = gauge
        job[lane] = number = _next(queue)
        if number >= 0:
            values[lane] = jobs.values[number]
            gauges[lane, : BUDGET + 1] = fresh_gauges(jobs.classes[number], jobs.budget[number])


def collect(futures: list[Future], outcomes: Outcomes, watch: Watch) -> Outcomes:
    """Wait for the threads that fill in the outcomes."""
    while True:
        with out_of_turn():
            if not wait(futures, timeout=0.1).not_done:
                break
        watch(outcomes)
    for future in futures:
        future.result()
    return outcomes


@cache
def compiling(*program_key: Hashable) -> threading.Lock:
    """JAX would compile a program once for each thread that asks for it in the meantime."""
    return threading.Lock()


def _next(queue: deque[int]) -> int:
    try:
        return queue.popleft()
    except IndexError:  # Testing for emptiness first would race with the other threads.
        return -1
