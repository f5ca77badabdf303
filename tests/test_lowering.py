"""The programs that a GPU would run lower for CUDA, with true float32 products.

With the cuda extra they are compiled for an H100 too, which takes no GPU.
"""

import re
from importlib.util import find_spec
from unittest import mock

import jax
import numpy as np
import pytest
from jax.experimental import topologies

import lcmjax as lj
from lcmjax.components.base import Place
from lcmjax.engine import cores, momentum, refill, sharded
from lcmjax.engine.devices import Layout
from lcmjax.engine.lanes import idle_lanes
from lcmjax.families import custom
from lcmjax.inference import stacked
from lcmjax.inference.derivatives import along
from lcmjax.spec import estimate
from lcmjax.stepwise import passes
from lcmjax.structures.weighted import WeightedChain

ITEMS = list("abcde")
MODELS = {
    "classes": lj.LCA(ITEMS, 2),
    "correlated with gaps": lj.LPA(list("xyz"), 2, variances="free", covariances="free"),
    "covariates": lj.LCA(ITEMS, 2, covariates="age"),
    "chain": lj.LTA({1: lj.LCA(list("abd"), 2), 2: lj.LCA(list("cfe"), 2)}),
    "two levels": lj.TwoLevel(lj.LCA(ITEMS, 2), "school", 2),
}

H100 = """
platform_name: "CUDA" device_description_str: "H100" runtime_version {major: 13} dnn_version_info {major: 9}
gpu_device_info {
  cuda_compute_capability {major: 9} core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
}
"""


class Caught(Exception):
    pass


def arguments_of(module, name, action):
    """Those of the first call that `action` makes to a function, which is not run."""

    def catch(*arguments):
        raise Caught(*arguments)

    with mock.patch.object(module, name, catch), pytest.raises(Caught) as caught:
        action()
    return caught.value.args


@pytest.fixture
def first_call(survey, scores, monkeypatch):
    """The arguments with which a fit on a GPU would first call its program."""
    data = survey.join(scores).assign(f=survey["a"][::-1].to_numpy(), school=survey.index // 20)
    choose = Layout.choose
    monkeypatch.setattr(Layout, "choose", lambda platform, *sizes: choose("gpu", *sizes))

    def call(model, fused=False, **options):
        device = lj.Devices(jax.devices("cpu")[:1], fused=fused)
        program, *rest = arguments_of(sharded, "advance", lambda: model.fit(data, starts=2, device=device, **options))
        return program._replace(interpret=False), *rest

    return call


def compile_for_h100(exported):
    (device,) = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1").devices
    sharding = jax.sharding.make_single_device_sharding(device)
    shapes = [jax.ShapeDtypeStruct(own.shape, own.dtype, sharding=sharding) for own in exported.in_avals]
    arguments, options = exported.in_tree.unflatten(shapes)
    jax.jit(exported.call).lower(*arguments, **options).compile()


def lower(function, *arguments):
    with jax.enable_x64(True):
        exported = jax.export.export(function, platforms=["cuda"])(*arguments)
        if find_spec("jax_cuda13_plugin"):
            compile_for_h100(exported)
    text = exported.mlir_module()
    assert not [line for line in re.findall(r"dot_general .*f32> loc", text) if "HIGHEST" not in line]
    assert "lapack" not in text
    return text


@pytest.mark.parametrize("name", MODELS)
def test_em_and_derivatives_lower(first_call, name):
    _, objective, piece, lanes, _ = arguments = first_call(MODELS[name])
    lower(sharded.advance, *arguments)
    features, weights, values = jax.tree.map(lambda a: np.asarray(a)[0, 0], (*piece[:2], lanes.values))
    lower(
        jax.jit(along),
        objective.spec,
        values,
        np.ones(values.shape[1], bool),
        None,
        features,
        weights,
        values[None],
    )


def test_the_program_of_a_cpu_lowers_too(survey):
    with mock.patch.object(cores, "program", side_effect=lambda function, *_: function):
        arguments = arguments_of(cores, "work_through", lambda: MODELS["classes"].fit(survey, starts=2))
    lower(jax.jit(refill.work_through, static_argnums=0), *arguments)


def test_lbfgs_lowers(first_call):
    lower(sharded.advance, *first_call(MODELS["classes"], algorithm="gradient"))


def test_momentum_lowers(first_call):
    program, objective, piece, lanes, steps = first_call(MODELS["classes"])
    with jax.enable_x64(True):
        idle = idle_lanes(momentum, objective, lanes.gauges.shape[1])
    lower(
        sharded.advance,
        program._replace(algorithm=momentum),
        objective,
        piece,
        jax.tree.map(lambda a: a[None], idle),
        steps,
    )


def test_a_streamed_step_lowers(first_call):
    *arguments, _ = first_call(MODELS["classes"])
    lower(sharded.add_piece, *arguments, None)
    with jax.enable_x64(True):
        lower(sharded.conclude, *arguments, sharded.add_piece.eval_shape(*arguments, None))


@pytest.mark.parametrize("model", [lj.LCA(ITEMS, 10), lj.LPA(list("xyz"), 2)], ids=["codes", "scores"])
def test_the_fused_search_lowers(first_call, model):
    assert "mosaic_gpu" in lower(sharded.advance, *first_call(model, fused=True))


def test_the_passes_of_later_steps_lower(lca):
    first = lca._estimate
    (block,), spec, values = passes.blocks(first), first.spec.traced(), first.values
    point, cotangents = (spec, values, block.features, block.weights), np.ones((1, 1, 2, len(block.weights)))
    lower(jax.jit(passes.score_block), *point, values[None])
    lower(jax.jit(passes.pull_back, static_argnums=(0, 1)), "own items", "chances", *point, cotangents)
    lower(jax.jit(passes.judge_block, static_argnums=0), "posterior", *point)


@pytest.mark.slow
@pytest.mark.parametrize("step", [{}, {"outcome": "y"}], ids=["fit", "step"])
def test_the_standard_errors_of_a_study_lower(step):
    model = lj.Mixture([lj.Categorical(ITEMS), lj.Gaussian(["y"], "free")], 2)
    population = lj.Population(model, {"prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75, "mean[y]#*": 0})
    study = lj.Study(population, {"n": 600}, {"a": lj.Analysis(MODELS["classes"], starts=6, **step)})
    function, static, _, *arrays = arguments_of(stacked, "mapped", lambda: study.run(2, seed=1))
    lower(jax.jit(stacked.mapped.__wrapped__, static_argnums=(0, 1, 2)), function, static, False, *arrays)


class Exponential(lj.Distribution):
    parameters = {"rate": "positive"}  # noqa: RUF012

    def log_density(self, y, rate):
        return jax.numpy.log(rate) - rate * y

    def guess(self, y):
        return {"rate": 1 / y.mean()}

    def sample(self, rng, rate):
        return rng.exponential(1 / rate)


def test_the_probe_of_a_new_family_lowers(survey):
    arguments = arguments_of(custom, "_probe", lambda: lj.Mixture([Exponential(["d"])], 2).fit(survey))
    lower(jax.jit(custom._probe.__wrapped__), *arguments)


def test_the_counts_of_a_weighted_chain_lower():
    places = Place("first", (0,)), Place("transition", (1,)), Place("measurement", (0, 1), is_evidence=True)
    arrays = [(np.ones(shape), None) for shape in [(1, 1, 2, 8), (1, 2, 2, 8), (2, 2, 8)]]
    lower(jax.jit(estimate._expect.__wrapped__, static_argnums=(0, 1)), WeightedChain(2), places, arrays, np.ones(8))
