"""Several devices, several processes and little memory, all of which must give the answer of one device."""

import os
import pickle
import socket
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lcmjax as lj
from lcmjax.engine import cache, sharded
from lcmjax.engine.batch import Batch, Demand
from lcmjax.engine.devices import Layout
from lcmjax.engine.settings import Settings

MODEL = lj.LCA(list("abcde"), 2)
ONE_DEVICE = lj.Devices(jax.local_devices()[:1])
MILLION_ROWS = Demand(10**6, 1, 4500, smallest_block=32, row_bytes=60, lane_row_bytes=480, lane_bytes=650_000)

SHARDED = """
import pickle, sys, jax
rank, processes, address, path = int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]
jax.config.update("jax_num_cpu_devices", 3 if processes == 1 else 2)
if processes > 1:
    options = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
    jax.distributed.initialize(address, processes, rank, **options)
import lcmjax as lj, pandas as pd
model, data = lj.LCA(list("abcde"), 2), pd.read_pickle(path)
fits = {shard: model.fit(data, starts=12, device=lj.Devices(shard=shard)) for shard in ("starts", "rows")}
found = {name: (fit.starts, fit.predict_proba(), fit.bootstrap(4, seed=1).draws) for name, fit in fits.items()}
pd.to_pickle(found, f"{path}.{rank}")
"""

CACHED = """
import sys, jax, lcmjax as lj, pandas as pd
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.rpartition("/")[2]))
lj.enable_cache(sys.argv[1])
fit = lj.LCA(list("abc"), 2, covariates="age").fit(pd.read_pickle(sys.argv[2]), starts=3)  # It takes a Cholesky factor.
print(events.count("cache_hits"), events.count("cache_misses"), fit.loglik)
"""


def run_together(script, *arguments):
    """One fresh CPU process for each list of arguments, and what each printed."""
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name} | {"JAX_PLATFORMS": "cpu"}
    commands = [[sys.executable, "-c", script, *map(str, own)] for own in arguments]
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        printed = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return printed


def assert_same(starts, posterior, fit):
    assert starts["status"].tolist() == fit.starts["status"].tolist()
    assert starts["loglik"].max() == pytest.approx(fit.loglik, abs=1e-8)
    assert_allclose(starts["loglik"], fit.starts["loglik"], rtol=0, atol=1e-3)  # The rest end in float32.
    assert_allclose(posterior, fit.predict_proba(), atol=1e-5)


@pytest.fixture
def path(survey, tmp_path):
    survey.to_pickle(tmp_path / "survey")
    return tmp_path / "survey"


@pytest.fixture(scope="module")
def draws(lca):
    return lca.bootstrap(4, seed=1).draws


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.slow
def test_sharded_starts_and_rows_give_the_answer_of_one_device(lca, draws, path, processes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    run_together(SHARDED, *([rank, processes, address, path] for rank in range(processes)))
    for rank in range(processes):
        for starts, posterior, own_draws in pd.read_pickle(f"{path}.{rank}").values():
            assert_same(starts, posterior, lca)
            assert_allclose(own_draws, draws, atol=1e-5)


def spy(monkeypatch, name, before):
    """Show `before` the arguments of every call of a sharded program."""
    program = getattr(sharded, name)
    monkeypatch.setattr(sharded, name, lambda *arguments: before(*arguments) or program(*arguments))


def test_the_layout_of_a_gpu_runs_draws_side_by_side(lca, draws, monkeypatch):
    choose, crews = Layout.choose, set()
    monkeypatch.setattr(Layout, "choose", lambda platform, *sizes: choose("gpu", *sizes))
    spy(monkeypatch, "advance", lambda program, objective, piece, *_: crews.add(len(piece.n)))
    fit = lj.Fit(lca.model, lca._estimate, Settings(device=ONE_DEVICE))
    assert_allclose(fit.bootstrap(4, seed=1).draws, draws, atol=1e-5)
    assert crews == {4}


def test_rows_that_do_not_fit_are_streamed(lca, survey, monkeypatch):
    rows = []
    spy(monkeypatch, "add_piece", lambda program, objective, piece, *_: rows.append(piece.weights.size))
    fit = MODEL.fit(survey, starts=12, device=lj.Devices(ONE_DEVICE.devices, memory=50_000))
    assert 0 < max(rows) < len(survey[list("abcde")].drop_duplicates())
    assert_same(fit.starts, fit.predict_proba(), lca)


def test_running_out_of_memory_shrinks_the_batch_and_goes_on(lca, survey, monkeypatch):
    sizes = []

    def fail_once(program, objective, piece, lanes, steps):
        sizes.append(lanes.gauges.shape[1] * piece.weights.shape[-1])
        if len(sizes) == 3:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    spy(monkeypatch, "advance", fail_once)
    fit = MODEL.fit(survey, starts=12, device=ONE_DEVICE)
    assert sizes[3] < sizes[2]
    assert_same(fit.starts, fit.predict_proba(), lca)


@pytest.mark.parametrize(
    ("status", "error"), [("RESOURCE_EXHAUSTED", MemoryError), ("INTERNAL", jax.errors.JaxRuntimeError)]
)
def test_a_failure_that_shrinking_cannot_cure_is_raised(survey, monkeypatch, status, error):
    def fail(*_):
        raise jax.errors.JaxRuntimeError(status)

    for name in ("advance", "add_piece"):
        spy(monkeypatch, name, fail)
    with pytest.raises(error):
        MODEL.fit(survey, starts=12, device=ONE_DEVICE)


@pytest.mark.parametrize(("memory", "streamed"), [(6e10, False), (1e9, False), (1e8, False), (4e7, True), (2e6, True)])
def test_a_batch_fits_its_memory_and_streams_only_if_it_must(memory, streamed):
    batch = Batch.plan(MILLION_ROWS, Layout.choose("gpu", 10**6, 52), memory, one_crew=False)
    assert min(memory / 4, 1e9) < batch.data_bytes + batch.work_bytes <= memory
    assert (batch.pieces > 1) == streamed


def test_too_little_memory_for_one_start_is_an_error(survey):
    with pytest.raises(MemoryError, match="Raise memory="):
        MODEL.fit(survey, device=lj.Devices(memory=1e4))


@pytest.mark.parametrize(
    ("name", "value"),
    [("shard", "classes"), ("fused", "yes"), ("memory", 8), ("memory", "8GB"), ("devices", []), ("devices", "tpu")],
)
def test_a_bad_choice_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        lj.Devices(**{name: value})


def test_devices_is_a_value():
    assert {lj.Devices(jax.local_devices()[:1])} == {ONE_DEVICE}
    assert pickle.loads(pickle.dumps(lj.Devices("cpu", "rows"))) == lj.Devices("cpu", "rows")


def test_a_gpu_gives_the_answer_of_the_cpu_or_says_what_to_install(lca, survey):
    if jax.default_backend() == "gpu":
        fit = MODEL.fit(survey, starts=12, device="cpu")
        assert_same(fit.starts, fit.predict_proba(), lca)
        assert_allclose(fit.parameters()["se"], lca.parameters()["se"], atol=1e-5)
    else:
        with pytest.raises(ValueError, match="pip install"):
            MODEL.fit(survey, device=lj.Devices("gpu"))


@pytest.mark.slow
def test_a_second_process_finds_its_programs_in_a_private_cache(path, tmp_path):
    (first,), (second,) = (run_together(CACHED, [tmp_path / "cache", path]) for _ in range(2))
    hits, misses, loglik = first.split()
    assert (hits, second.split()) == ("0", [misses, "0", loglik])
    assert int(misses) > 0
    assert [folder.stat().st_mode & 0o777 for folder in (tmp_path / "cache").iterdir()] == [0o700]


def test_the_cache_defers_to_an_existing_one(tmp_path):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        assert lj.enable_cache() == tmp_path
        with pytest.raises(ValueError, match="already keeps"):
            lj.enable_cache(tmp_path / "other")
    finally:
        jax.config.update("jax_compilation_cache_dir", before)


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 250)
    for name, used in {"a-cache": 3, "b-cache": 1, "c-cache": 2, "notes": 0}.items():
        (tmp_path / name).write_bytes(np.zeros(100, np.uint8))
        os.utime(tmp_path / name, (used, 0))
    cache._trim(tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a-cache", "c-cache", "notes"]
