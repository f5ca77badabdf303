"""The time of one EM step on one core: python -m benchmarks.steps"""

import os
import time
from functools import partial

import jax
import numpy as np
import pandas as pd

import lcmjax as lj
from benchmarks import inputs
from lcmjax.data.survey import SurveyColumns
from lcmjax.engine import em, lanes
from lcmjax.engine.cores import is_thorough
from lcmjax.engine.devices import arrange
from lcmjax.engine.objective import Objective
from lcmjax.engine.placement import place_data
from lcmjax.engine.pool import Source, Workers
from lcmjax.engine.starts import RANDOM, Starts

STEPS = 6


def fastest(function, repeats=7):
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        jax.block_until_ready(function())
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def step_seconds(model, data):
    """For one start, in float32, in the program and layout that a fit uses; and the features of its product."""
    model = model._for(data)
    bound, sample = model._bind(data, SurveyColumns(), ())
    spec = model._sized(bound)
    layout = arrange([spec], [sample], "cpu", starts=32)[0]
    (data,) = place_data(Workers(jax.devices("cpu")[0]), [Source(spec, sample)], layout)
    objective = jax.device_put(Objective(spec.traced(), data, None, np.bool_(False), em.plan(spec)))
    state = lanes.idle_lanes(em, objective, layout.lanes)
    state.values[:] = Starts(spec, sample, 0).unsplit(np.full(layout.lanes, RANDOM))
    state.gauges[:, : lanes.BUDGET + 1] = lanes.fresh_gauges(spec.classes, 1000)
    advance = partial(lanes.program(lanes.advance, is_thorough(objective)), em, objective, state, np.int32(STEPS))
    assert (advance().gauges[:, lanes.STEPS] == STEPS).all()
    return fastest(advance) / (STEPS * layout.lanes), spec.cost(spec.features(sample.rows, slice(1)))


def panel(waves, people=2000):
    rng = np.random.default_rng(0)
    status = (rng.integers(4, size=(people, 1)) + (rng.random((people, waves)) < 0.2).cumsum(1)) % 4
    answers = rng.random((people * waves, 10)) < rng.uniform(0.1, 0.9, (4, 10))[status.ravel()]
    person, wave = np.indices((people, waves)).reshape(2, -1)
    return pd.DataFrame(answers).add_prefix("u").assign(person=person, wave=wave)


def main():
    square = jax.numpy.ones((2048, 2048), np.float32)
    peak = 2 * 2048**3 / fastest(partial(jax.jit(jax.numpy.matmul), square, square))
    print(f"float32 matrix product: {peak / 1e9:.0f} GFLOP/s")
    for rows in (100_000, 1_000_000):
        data = inputs.binary(rows)
        seconds, features = step_seconds(lj.LCA(data.columns, 8), data)
        each, rate = seconds / (rows * 8), 4 * features * rows * 8 / seconds
        print(
            f"B, {rows:,} rows: {1e3 * seconds:.2f} ms a step, {1e9 * each:.2f} ns a row and class, {rate / peak:.0%}"
        )
    for waves in (3, 30):
        data = panel(waves)
        seconds, _ = step_seconds(lj.LTA(lj.LCA(data.columns[:10], 4), id="person", time="wave"), data)
        print(f"Transitions, {waves} waves: {1e3 * seconds:.3f} ms a step")


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with jax.enable_x64(True):
        main()
