"""Chains of more waves than are unrolled, whose later waves share one component, against a list of every path."""

import chain_oracles
import jax
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import estimates

import lcmjax as lj
from lcmjax.engine import newton
from lcmjax_kernels.chain import UNROLLED

WAVES = range(1, UNROLLED + 2)


@pytest.fixture(scope="module")
def panel():
    """The chance of moving differs by wave and by group."""
    rng, n = np.random.default_rng(5), 400
    columns, second = {"sex": np.repeat(["f", "m"], n // 2)}, rng.random(n) < 0.4
    for t in WAVES:
        columns[f"y{t}"] = rng.normal(3.0 * second)
        second = second ^ (rng.random(n) < 0.15 + 0.04 * t + 0.1 * (columns["sex"] == "m"))
    return pd.DataFrame(columns)


def lta(**options):
    return lj.LTA({t: lj.LPA([f"y{t}"], 2) for t in WAVES}, **options)


def brute_force(data, covariates=None):
    densities = {t: [oracles.gaussian(data[[f"y{t}"]].set_axis(["y1"], axis=1), ["y1"])] for t in WAVES}
    return chain_oracles.Chain(dict.fromkeys(WAVES, 2), densities, covariates)


@pytest.fixture(scope="module")
def fit(panel):
    return lta().fit(panel, starts=8)


def test_each_interval_has_its_own_transitions(panel, fit):
    assert fit.n_params == 3 + 1 + 2 * (len(WAVES) - 1)
    brute_force(panel).assert_maximum(fit)


@pytest.mark.slow
def test_each_independent_wave_has_its_own_shares_in_each_group(panel):
    fit = lta(transitions="independent", known_groups="sex").fit(panel, starts=8)
    assert fit.n_params == 3 + 2 * len(WAVES)
    chain_oracles.KnownGroups({sex: brute_force(own) for sex, own in panel.groupby("sex")}).assert_maximum(fit)


def test_a_saved_fit_gives_the_sums_over_paths(panel, fit, tmp_path):
    fit.save(tmp_path / "fit.lcm")
    expected = brute_force(panel).posterior(estimates(fit))
    assert_allclose(lj.load(tmp_path / "fit.lcm").predict_proba(panel), expected, atol=1e-9)


def test_the_compiled_loop_gives_the_prevalences(fit):
    spec, values, rows = fit._estimate.spec, fit._estimate.values, fit._estimate.sample.rows
    terms = spec.prior_terms(values, rows)
    with jax.enable_x64(True):
        found = spec.structure.marginals([term._replace(potential=jax.device_put(term.potential)) for term in terms])
    assert_allclose(found, spec.structure.marginals(terms), atol=1e-12)


@pytest.mark.slow
def test_each_interval_has_its_own_logit(panel, monkeypatch):
    """The covariates differ in scale, one wave has two, and a slope is tied across waves."""
    monkeypatch.setattr(newton, "_DENSE", 0)
    rng = np.random.default_rng(6)
    data = panel.assign(male=1.0 * (panel["sex"] == "m"), **{f"x{t}": rng.normal(t, t, len(panel)) for t in WAVES})
    covariates = {t: [f"x{t}", *["male"] * (t == 2)] for t in WAVES}
    tied = [["slope[class~x3]#2@3", "slope[class~x5]#2@5"]]
    fit = lta(covariates=covariates).constrain(equal=tied).fit(data, starts=8)
    assert [prior.place.slots for prior in fit._estimate.spec.priors] == [(0,), (1,), (2, 3, 4, 5)]
    oracle = brute_force(data, {t: data[names] for t, names in covariates.items()})
    oracle.assert_maximum(fit, tied=tied)


@pytest.mark.slow
def test_a_later_step_converges_though_some_moves_run_to_zero():
    """The items are weak, so EM takes those logits toward infinity slowly, and each at its own pace."""
    rng, n, waves = np.random.default_rng(6), 2000, range(4)
    data, member = pd.DataFrame({"x": rng.normal(size=n), "z": rng.integers(2, size=n)}), rng.integers(3, size=n)
    chances = rng.uniform(0.15, 0.85, (3, 5))
    for t in waves:
        data[[f"{item}{t}" for item in "abcde"]] = 1 * (rng.random((n, 5)) < chances[member])
        member = np.where(rng.random(n) < 0.85, member, rng.integers(3, size=n))
    first = lj.LTA({t: lj.LCA([f"{item}{t}" for item in "abcde"], 3) for t in waves}).fit(data, starts=16)
    with pytest.warns(lj.FitWarning, match="no finite estimate"):
        step = lj.three_step(first, data, covariates="x + z")
    assert step.converged
