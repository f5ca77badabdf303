"""The pool of one CPU for steps that are long enough for the cores to share.

The starts step together. Those still running are dealt into teams, and each team's pass is cut into stripes of rows, so
neither a lane nor a core idles while the last starts end. The cuts never depend on the number of cores.
"""

from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from itertools import batched, pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lcmjax.arrays import AnyArray
from lcmjax.engine.cores import is_thorough
from lcmjax.engine.devices import Layout, power_of_two
from lcmjax.engine.lanes import (
    OUT_OF_STEPS,
    RUNNING,
    STATUS,
    Algorithm,
    Lanes,
    idle_lanes,
    program,
    step_lane,
    trial_point,
)
from lcmjax.engine.objective import Data, Objective, Totals
from lcmjax.engine.pool import Jobs, Outcomes, Run, Watch, Workers, collect, compiling

_MOST_VALUES = 2**19
"""Of the starts that step together."""
_CALL = 3e7
"""What a stripe costs the thread that hands it out, in the units of `Layout.shared_cost` times classes."""

Team = Int[np.ndarray, " member"]


class Trials(NamedTuple):
    values: Float[AnyArray, "lane cell cls"]
    active: Bool[AnyArray, "lane cls"]


def measure(precise: bool, objective: Objective, span: Int[Array, " 2"], trials: Trials) -> Totals:
    """Over the blocks in `span`."""
    data = objective.data.within(jax.numpy.unstack(span))
    return jax.vmap(objective.changed(data=data, precise=precise).measure)(*trials)


def conclude(algorithm: Algorithm, objective: Objective, lanes: Lanes, totals: Totals) -> tuple[Lanes, Trials]:
    """The step of each running lane, given the totals at its trial point; and its next trial point."""

    def one(own: tuple[Lanes, Totals]) -> tuple[Lanes, Trials]:
        lane, step = own[0], partial(step_lane, algorithm, objective.changed(measured=own[1]))
        lane = jax.lax.cond(lane.gauges[STATUS] == RUNNING, step, lambda lane: lane, lane)
        return lane, Trials(*trial_point(algorithm, objective, lane))

    return jax.lax.map(one, (lanes, totals))


class Stripes:
    def __init__(self, workers: Workers, layout: Layout, data: list[Data]) -> None:
        self._workers, self._layout, self._data = workers, layout, data

    def pool(self, algorithm: Algorithm, objective: Objective, finishing: bool) -> Run:
        return _Pool(self._workers, self._layout, algorithm, objective, self._data).run


class _Pool:
    """Its programs begin to compile as soon as it is made."""

    def __init__(
        self, workers: Workers, layout: Layout, algorithm: Algorithm, objective: Objective, data: list[Data]
    ) -> None:
        self._workers, self._layout, self._algorithm, self._data = workers, layout, algorithm, data
        self._objective = workers.place(objective).changed(data=data[0])
        self._is_precise = bool(objective.precise) or objective.never_rounds
        # Wider products are faster, but the finish is mostly of one start, and would not repay their programs.
        self._widths = [1] if objective.precise else sorted({1, 2, layout.lanes})
        nothing = [workers.submit(self._measure_nothing, width) for width in self._widths]
        self._ready = [*nothing, workers.submit(self._conclude_nothing, nothing[0])]

    def _measure_nothing(self, width: int) -> Totals:
        shape = self._objective.spec.table.group.shape
        trials = Trials(np.ones((width, *shape)), np.ones((width, shape[1]), bool))
        with compiling(measure, self._is_precise, width, shape):
            return self._measure(self._data[0], (0, 0), trials)

    def _conclude_nothing(self, nothing: Future) -> tuple[Lanes, Totals]:
        idle = idle_lanes(self._algorithm, self._objective, self._layout.lanes)
        totals = _take(nothing.result(), np.zeros(self._layout.lanes, int))
        with compiling(conclude, id(self._algorithm), idle.values.shape):
            program(conclude, False)(self._algorithm, self._objective, idle, totals)
        return idle, totals

    def run(self, jobs: Jobs, watch: Watch) -> Outcomes:
        outcomes, together = Outcomes.pending(jobs), max(self._layout.lanes, _MOST_VALUES // jobs.values[0].size)
        collect(self._ready, outcomes, watch)
        idle = self._ready[-1].result()[0]
        for dataset in np.unique(jobs.dataset):
            for numbers in map(np.array, batched(np.flatnonzero(jobs.dataset == dataset), together, strict=False)):
                lanes = Lanes(*jobs.fresh(numbers, idle.gauges.shape[1]), _take(idle.memory, 0 * numbers))
                for futures in self._steps(self._data[dataset], lanes):
                    collect(futures, outcomes, watch).record(*lanes[:2])
                    watch(outcomes)
        return outcomes

    def _steps(self, data: Data, lanes: Lanes) -> Iterator[list[Future]]:
        """The work of each step, which changes `lanes` and must end before the next is asked for."""
        size, (count, _, classes) = self._layout.lanes, lanes.values.shape
        trials = Trials(np.empty_like(lanes.values), np.empty((count, classes), bool))
        submit = partial(self._workers.submit, self._conclude, data, lanes, trials)
        yield [submit(team, []) for team in np.split(np.arange(count), range(size, count, size))]
        while len(running := np.flatnonzero(lanes.gauges[:, STATUS] == RUNNING)):
            teams = np.split(running, range(size, len(running), size))
            passes = [list(self._stripes(data, _take(trials, team), len(running))) for team in teams]
            yield list(map(submit, teams, passes, strict=True))

    def _stripes(self, data: Data, trials: Trials, running: int) -> Iterator[list[Future]]:
        """For each part of a team that shares a product."""
        first, end = map(int, data.spans[:2])
        blocks = end - first
        cost = self._layout.shared_cost * blocks / int(self._data[0].spans[1])
        # More stripes keep more cores busy, but one thread at a time hands them out.
        calls = np.sqrt(running * self._objective.spec.classes * cost / _CALL)
        while count := len(trials.values):
            width = max(width for width in self._widths if width <= count)
            part, trials = _take(trials, slice(width)), _take(trials, slice(width, None))
            stripes = min(blocks, power_of_two(max(2, round(calls * width / running))))
            spans = pairwise(first + blocks * np.arange(stripes + 1) // stripes)
            yield [self._workers.submit(self._measure, data, span, part) for span in spans]

    def _measure(self, data: Data, span: tuple[int, int], trials: Trials) -> Totals:
        run, objective = program(measure, is_thorough(self._objective)), self._objective.changed(data=data, plan=None)
        return jax.tree.map(np.asarray, run(self._is_precise, objective, np.array(span, np.int32), trials))

    def _conclude(self, data: Data, lanes: Lanes, trials: Trials, team: Team, parts: list[list[Future]]) -> None:
        """Writes the team's step into `lanes` and `trials`. Without `parts`, it only finds their first trial points."""
        idle, totals = self._ready[-1].result()
        places, stepping = np.arange(len(idle.values)) % len(team), len(team) if parts else 0
        own = _take(lanes, team[places])
        own.gauges[stepping:, STATUS] = OUT_OF_STEPS
        if parts:
            sums = [jax.tree.map(lambda *each: sum(each), *(stripe.result() for stripe in part)) for part in parts]
            totals = jax.tree.map(lambda *each: np.concatenate(each)[places], *sums)
        stepped, ahead = program(conclude, False)(self._algorithm, self._objective.changed(data=data), own, totals)
        _put(lanes, team[:stepping], stepped)
        _put(trials, team, ahead)


def _put[Arrays](arrays: Arrays, places: Team, new: Arrays) -> None:
    for array, own in zip(jax.tree.leaves(arrays), jax.tree.leaves(new), strict=True):
        array[places] = np.asarray(own)[: len(places)]


def _take[Arrays](arrays: Arrays, places: Any) -> Arrays:
    return jax.tree.map(lambda array: array[places], arrays)
