"""Each pool of a CPU gives every job the outcome that it has alone, however the work is shared out."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lcmjax as lj
from lcmjax import blas
from lcmjax.data.survey import SurveyColumns
from lcmjax.engine import cores, devices, em, lanes, stripes
from lcmjax.engine.devices import Layout
from lcmjax.engine.objective import Objective
from lcmjax.engine.placement import place_data
from lcmjax.engine.pool import Jobs, Outcomes, Source, Workers
from lcmjax.engine.starts import RANDOM, Starts

LAYOUT = Layout(64, 4, 4, True, shared_cost=10**9)
JOBS = 70


@pytest.fixture(scope="module")
def work(survey):
    """Jobs of all lengths on three datasets, and their outcomes from plain lanes that are never refilled."""
    model, rng = lj.LCA(list("abcde"), 3), np.random.default_rng(0)
    bound = [model._bind(survey.iloc[:rows], SurveyColumns(), ()) for rows in (150, 300, len(survey))]
    sources = [Source(model._spec(spec), sample) for spec, sample in bound]
    values = Starts(*sources[0], seed=0).unsplit(np.full(JOBS, RANDOM))
    jobs = Jobs(values, np.full(JOBS, 3), rng.choice([1, 2, 9, 40], JOBS), rng.integers(3, size=JOBS))
    data = place_data(Workers(jax.devices("cpu")[0]), sources, LAYOUT)
    objective, expected = Objective(sources[0].spec.traced(), None, None, np.True_), Outcomes.pending(jobs)
    with jax.enable_x64(True):
        idle = lanes.idle_lanes(em, objective.changed(data=data[0]), JOBS)
        fresh = lanes.Lanes(*jobs.fresh(np.arange(JOBS), idle.gauges.shape[1]), idle.memory)
        for number, own in enumerate(data):
            found = lanes.program(lanes.advance, False)(em, objective.changed(data=own), fresh, np.int32(40))
            expected.record(*(np.asarray(array)[jobs.dataset == number] for array in found[:2]))
    return sources, objective, jobs, expected


def run(work, kind, threads):
    sources, objective, jobs, _ = work
    workers = Workers(jax.devices("cpu")[0])
    workers.count, workers._executor = threads, ThreadPoolExecutor(threads)
    data = place_data(workers, sources, LAYOUT)
    return kind(workers, LAYOUT, data).pool(em, objective, False)(jobs, lambda _: None)


def assert_same(found, expected):
    assert (found.status != lanes.RUNNING).all()
    np.testing.assert_array_equal(found.steps, expected.steps)
    np.testing.assert_allclose(found.loglik, expected.loglik, rtol=1e-9)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-6)


@pytest.mark.parametrize(("threads", "seconds"), [(1, 10.0), (2, 10.0), (5, 0.0)])
def test_each_job_ends_as_it_would_alone(work, monkeypatch, threads, seconds):
    monkeypatch.setattr(cores, "_SECONDS_PER_CALL", seconds)
    assert_same(run(work, cores.Cores, threads), work[-1])


def test_stripes_add_up_to_the_same_bits_on_any_number_of_threads(work, monkeypatch):
    monkeypatch.setattr(stripes, "_MOST_VALUES", 15 * work[2].values[0].size)
    one, five = (run(work, stripes.Stripes, threads) for threads in (1, 5))
    assert_same(one, work[-1])
    np.testing.assert_equal(one, five)


@pytest.mark.parametrize(
    ("options", "shares_search"),
    [({"prior": 1}, True), ({"prior": 1}, False), ({"algorithm": "gradient"}, True)],
    ids=["prior", "only the finish", "gradient"],
)
def test_a_search_in_stripes_finds_the_same_maximum(survey, monkeypatch, options, shares_search):
    model = lj.LCA(list("abcde"), 2)
    plain = model.fit(survey, starts=11, **options)
    small = {"block": 32, "lanes": 2, "shares": (shares_search, True), "shared_cost": 1}
    monkeypatch.setattr(devices, "_for_stripes", lambda layout, *_: layout._replace(**small))
    striped = model.fit(survey, starts=11, **options)
    assert striped.loglik == pytest.approx(plain.loglik, abs=1e-5)
    np.testing.assert_allclose(striped.starts["loglik"], plain.starts["loglik"], atol=0.01)


def threads(_=None):
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


@pytest.mark.parametrize(("side", "expected"), [(60, 1), (2400, 2)])
def test_only_large_matrices_get_the_blas_threads(side, expected):
    with threadpool_limits(2, "blas"):
        with blas.threads_for(side):
            assert threads() == {expected}
        assert threads() == {2}


def test_overlapping_passes_give_back_the_blas_threads():
    with threadpool_limits(2, "blas"), closing(Workers(jax.devices("cpu")[0])) as workers:
        workers.count = 2
        first, second = workers.map(threads, range(8)), workers.map(threads, range(8))
        assert next(first) == next(second) == {1}
        assert len([*first, *second]) == 14
        assert threads() == {2}
