"""What every lane pool has: jobs, their outcomes, and the threads that work on them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from lcmjax import blas
from lcmjax.components.base import StartValues
from lcmjax.engine.lanes import BUDGET, CLASSES, JOB, RUNNING, STATUS, fresh_gauges
from lcmjax.engine.overlap import check_wanted, out_of_turn
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax_kernels import Table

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

    def in_order(self) -> Int[np.ndarray, " start"]:
        """By dataset. Long jobs go first, so that the last ones to finish keep few lanes waiting."""
        return np.lexsort((-self.classes, -self.budget, self.dataset))

    def fresh(self, numbers: Int[np.ndarray, " job"], width: int) -> tuple[StartValues, Float[np.ndarray, "job gauge"]]:
        """The values and gauges with which these jobs enter a lane."""
        gauges = np.zeros((len(numbers), width))
        begun = fresh_gauges(self.classes[numbers], self.budget[numbers])
        gauges[:, : BUDGET + 1] = np.column_stack(np.broadcast_arrays(*begun))
        gauges[:, JOB] = numbers
        return self.values[numbers], gauges


class Outcomes(NamedTuple):
    values: StartValues
    height: Float[np.ndarray, " start"]
    loglik: Float[np.ndarray, " start"]
    steps: Int[np.ndarray, " start"]
    status: Int[np.ndarray, " start"]

    @classmethod
    def pending(cls, jobs: Jobs) -> Outcomes:
        count = len(jobs.values)
        height, loglik = np.full((2, count), -np.inf)
        return cls(jobs.values.copy(), height, loglik, np.zeros(count, int), np.full(count, RUNNING))

    def record(self, values: StartValues, gauges: Float[np.ndarray, "lane gauge"]) -> None:
        """Take in the lanes whose job has stopped."""
        stopped = (gauges[:, STATUS] != RUNNING) & (gauges[:, JOB] >= 0)
        gauges = gauges[stopped]
        numbers = gauges[:, JOB].astype(int)
        for column, found in zip(self, [values[stopped], *gauges.T[:CLASSES]], strict=True):
            column[numbers] = found


Watch = Callable[[Outcomes], None]
"""Sees the outcomes so far."""

Run = Callable[[Jobs, Watch], Outcomes]
"""Advances each job until it converges, fails or spends its budget."""


class Workers:
    """The threads of one fit. The calling thread only waits, so it is always free to take a Ctrl-C."""

    def __init__(self, device: Any) -> None:
        self.device, self.stop = device, threading.Event()
        self.count = (os.process_cpu_count() or 1) if device.platform == "cpu" else 1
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
        with blas.one_thread() if self.count > 1 and len(items) > 1 else nullcontext():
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
