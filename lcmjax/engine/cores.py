"""The lane pool of one CPU. Each core has a thread and lanes of its own, which it feeds from a shared queue."""

import threading
import time
from functools import partial

import numpy as np
from jaxtyping import Int

from lcmjax.engine.devices import MANY_ROWS, Layout
from lcmjax.engine.lanes import RUNNING, STATUS, Algorithm, Lanes, idle_lanes, program
from lcmjax.engine.objective import Data, Objective
from lcmjax.engine.pool import Jobs, Outcomes, Run, Watch, Workers, collect, compiling
from lcmjax.engine.refill import Places, Timetable, work_through

_SECONDS_PER_CALL = 0.05
"""A call cannot be interrupted. Where it ends has no effect on any start."""
_MOST_WAITING_VALUES = 2**16

Numbers = Int[np.ndarray, " job"]


class Cores:
    def __init__(self, workers: Workers, layout: Layout, data: list[Data]) -> None:
        self._workers, self._layout, self._data = workers, layout, data

    def pool(self, algorithm: Algorithm, objective: Objective, finishing: bool) -> Run:
        layout = self._layout
        lanes = layout.lanes_for(finishing, bool(objective.precise))
        # Large jobs repay a return to the host, and one that waits for a busy thread may leave another idle.
        waiting = 255 if layout.is_crowded else 47 if layout.pad_classes else lanes
        places = 1 + min(waiting, max(1, _MOST_WAITING_VALUES // objective.spec.table.group.size))
        objective = objective.changed(data=self._data[0])
        return _Pool(self._workers, algorithm, objective, self._data, lanes, places).run


def is_thorough(objective: Objective) -> bool:
    """Whether the slower compiler saves more time than it takes."""
    return objective.spec.is_single and objective.data.rows > MANY_ROWS


class _Queue:
    """Hands out the jobs in shares that shrink toward the end, so that the threads finish together."""

    def __init__(self, jobs: Jobs, threads: int) -> None:
        self._order, self._threads, self._lock = jobs.in_order(), threads, threading.Lock()
        datasets, self._taken = jobs.dataset[self._order], 0
        self._ends = np.searchsorted(datasets, datasets, "right")
        self.datasets = len(np.unique(self._ends))

    def __len__(self) -> int:
        return len(self._order) - self._taken

    def take(self, fewest: int, most: int) -> Numbers:
        with self._lock:
            first = self._taken
            end = first + min(max(fewest, len(self) // (2 * self._threads)), most, len(self))
            # Lanes idle while the last jobs of a dataset end, so threads share one only if there are few.
            if self.datasets > self._threads and end > first and self._ends[end - 1] <= first + most:
                end = self._ends[end - 1]
            self._taken = end
        return self._order[first:end]


class _Pool:
    """Runs any number of starts through one compiled program, which begins to compile as soon as the pool is made."""

    def __init__(
        self, workers: Workers, algorithm: Algorithm, objective: Objective, data: list[Data], lanes: int, places: int
    ) -> None:
        self._workers, self._lanes, self._places = workers, lanes, places
        self._spans = np.array([own.spans for own in data], np.int32)
        self._n = np.array([own.n for own in data], float)
        self._work = partial(program(work_through, is_thorough(objective), bool(objective.data.tiles)), algorithm)
        self._steps = 16 if data[0].rows * lanes < 2**15 else 2
        self._ready = workers.submit(self._prepare, algorithm, objective)

    def _prepare(self, algorithm: Algorithm, objective: Objective) -> tuple[Objective, Lanes]:
        """Compiles the program by running it on idle lanes."""
        objective, idle = self._workers.place((objective, idle_lanes(algorithm, objective, self._lanes)))
        nobody = Places(*(np.zeros((self._places, *own.shape[1:])) for own in idle[:2]))
        with compiling(id(algorithm), self._lanes, objective.spec.classes):
            return objective, self._work(objective, idle, nobody, self._timetable(np.zeros(1, int), False, 0))[0]

    def run(self, jobs: Jobs, watch: Watch) -> Outcomes:
        outcomes, queue = Outcomes.pending(jobs), _Queue(jobs, self._workers.count)
        threads = min(self._workers.count, max(queue.datasets, -(-len(queue) // self._lanes)))
        futures = [self._workers.submit(self._drain, queue, jobs, outcomes) for _ in range(threads)]
        return collect(futures, outcomes, watch)

    def _drain(self, queue: _Queue, jobs: Jobs, outcomes: Outcomes) -> None:
        (objective, lanes), mine = self._ready.result(), np.empty(0, int)
        dataset, running = 0, 0
        while not self._workers.stop.is_set():
            mine = mine if len(mine) else queue.take(max(1, self._lanes - running), self._places - 1)
            if not (len(mine) or running):
                return
            datasets, steps = np.append(dataset, jobs.dataset[mine]), self._steps
            waiting = Places(*map(self._filled, jobs.fresh(mine, lanes.gauges.shape[1])))
            timetable, began = self._timetable(datasets, bool(queue), steps), time.perf_counter()
            lanes, retired, counts = self._work(objective, lanes, waiting, timetable)
            taken, left = np.asarray(counts).tolist()
            if left < steps:
                self._steps = int(np.clip((steps - left) * _SECONDS_PER_CALL / (time.perf_counter() - began), 2, 2**14))
            values, gauges = map(np.asarray, lanes[:2])
            outcomes.record(*(np.asarray(own)[:taken] for own in retired))
            outcomes.record(values, gauges)
            mine, dataset, running = mine[taken:], datasets[taken], int((gauges[:, STATUS] == RUNNING).sum())

    def _timetable(self, datasets: Int[np.ndarray, " leg"], more: bool, steps: int) -> Timetable:
        """For the dataset in the lanes, then that of each waiting job. Lanes share a product, and so their data."""
        staying = np.append(np.diff(datasets) == 0, more) * (self._lanes - 1)
        legs = np.column_stack([staying.astype(np.int32), self._spans[datasets]])
        return Timetable(self._filled(legs), self._filled(self._n[datasets]), np.uint32(len(legs) - 1), np.int32(steps))

    def _filled(self, array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.zeros((self._places - len(array), *array.shape[1:]), array.dtype)])
