"""The search over starts: its record, its repeatability and its manners."""

import io
import json
import os
import subprocess
import sys
import types

import jax
import numpy as np
import oracles
import pandas as pd
import pytest

import lcmjax as lj

ITEMS = list("abcde")
MODEL = lj.LCA(ITEMS, 2)

FRESH_PROCESS = """
import json, os, sys
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jax
settings, environment = dict(jax.config.values), dict(os.environ)
import lcmjax as lj
data = lj.datasets.simulated_attitudes(500)
fit = lj.LCA(data.columns, 4).fit(data, starts=48, seed=3)
changed = [name for name, value in settings.items() if jax.config.values[name] != value]
changed += [name for name, value in os.environ.items() if name.startswith(("JAX", "XLA")) and name not in environment]
result = {"loglik": fit.loglik, "shares": fit.proportions.tolist(), "starts": fit.starts["loglik"].tolist()}
print(json.dumps({**result, "changed": changed, "dtype": str(jax.numpy.ones(1).dtype)}))
"""


def in_a_fresh_process(cores):
    command = [sys.executable, "-c", FRESH_PROCESS, str(cores)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(scope="module")
def on_two_cores():
    return in_a_fresh_process(2)


def test_one_core_and_two_give_the_same_answer(on_two_cores):
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores, and a way to use only one")
    on_one = in_a_fresh_process(1)
    for key in ("loglik", "shares", "starts"):
        np.testing.assert_allclose(on_one[key], on_two_cores[key], rtol=0, atol=1e-6)


def test_importing_and_fitting_leave_jax_settings_alone(on_two_cores):
    assert (on_two_cores["changed"], on_two_cores["dtype"]) == ([], "float32")


def test_a_second_fit_of_the_same_shape_compiles_nothing(lca, survey):
    compiled = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        lj.LCA(list("ABCDE"), 3).fit(survey.head(550).rename(columns=str.upper), seed=7)
        during_fit = len(compiled)
        jax.jit(lambda x: x + 1)(np.float32(1))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert (during_fit, len(compiled)) == (0, 1)


@pytest.mark.parametrize("starts", [1, 7, 50])
def test_an_explicit_number_of_starts_is_exact(survey, starts):
    assert len(MODEL.fit(survey, starts=starts).starts) == starts


def test_the_default_search_replicates_its_best_from_varied_starts(survey):
    best = MODEL.fit(survey).starts.query("best")
    assert len(best) >= 5
    assert set(best["kind"]) == {"random", "rows", "split"}


def test_everything_reported_belongs_to_the_best_start(survey):
    fit = lj.LCA(ITEMS, 3).fit(survey)
    assert fit.starts["loglik"].min() < fit.loglik - 0.1
    assert fit.loglik == pytest.approx(fit.starts["loglik"].max(), abs=1e-3)
    oracles.Mixture(3, oracles.categorical(survey, ITEMS)).assert_maximum(fit)


def test_the_same_seed_gives_the_same_starts(lca, survey):
    pd.testing.assert_frame_equal(MODEL.fit(survey, starts=12).starts, lca.starts)


def test_another_seed_takes_other_paths_to_the_same_classes(lca, survey):
    other = MODEL.fit(survey, starts=12, seed=1)
    assert other.starts["steps"].tolist() != lca.starts["steps"].tolist()
    np.testing.assert_allclose(other.predict_proba(), lca.predict_proba(), atol=1e-5)


def test_an_unreplicated_best_is_a_warning(survey):
    with pytest.warns(lj.ConvergenceWarning, match="Only 1 of 192 starts"):
        lj.LCA(ITEMS, 3).fit(survey, starts=192, finalists=1)


def test_starts_that_stop_short_of_a_flat_maximum_in_float32_still_replicate_it():
    rng = np.random.default_rng(3)
    chance = rng.uniform(0.25, 0.75, (5, 12))[rng.choice(5, 30_000, p=rng.dirichlet(np.full(5, 2)))]
    data = pd.DataFrame(1 * (rng.random(chance.shape) < chance)).add_prefix("u")
    starts = lj.LCA(data.columns, 5).fit(data).starts
    assert len(starts) == 192
    assert starts["best"].sum() >= 12
    assert np.ptp(starts["loglik"][starts["best"]]) <= 0.01


def test_a_model_that_is_not_identified_is_a_warning():
    """Goodman's (1974) example: three classes of four binary items have a degree of freedom left, yet are not."""
    with pytest.warns(lj.FitWarning, match="not identified"):
        fit = lj.LCA(list("ABCD"), 3).fit(lj.datasets.role_conflict(), frequencies="count")
    assert not fit.identified


def test_no_starts_continues_only_from_a_fit(lca, survey):
    fit = MODEL.fit(survey, init=lca.relabel(order=[2, 1]), starts=0)
    assert fit.starts["kind"].tolist() == ["init"]
    assert fit.starts["steps"].item() < lca.starts["steps"].min()
    assert fit.loglik == pytest.approx(lca.loglik, abs=1e-8)


def test_a_few_values_by_name_are_enough_for_a_start(lca, survey):
    fit = MODEL.fit(survey, init={"prob[a=1]#1": 0.9, "prob[a=1]#2": 0.1}, starts=0)
    assert fit.loglik == pytest.approx(lca.loglik, abs=1e-6)


def test_init_is_one_more_start(lca, survey):
    assert len(MODEL.fit(survey, init=lca, starts=4).starts) == 5


@pytest.mark.parametrize("name", ["mixed", "regressions", "factor"])
def test_reported_estimates_can_be_given_back_as_init(request, people, name):
    fit = request.getfixturevalue(name)
    again = fit.model.fit(people, init=oracles.estimates(fit), starts=0)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-8)
    assert again.starts["steps"].item() < 10


def test_a_failed_start_is_recorded_and_the_rest_go_on(scores):
    model = lj.LPA(list("xyz"), 2, variances="free", covariances="free")
    fit = model.fit(scores, init={"var[*]#*": 1, "cov[x,y]#*": 5}, starts=8)
    assert fit.starts["status"].iloc[0] in ("failed", "set aside")
    assert fit.loglik == pytest.approx(model.fit(scores, starts=8).loglik, abs=1e-6)


@pytest.mark.parametrize("init", [{"prob[q=1]#1": 0.5}, {"prob[a=1]#1": 1.5}, {"prob[d=*]#1": 0.5}], ids=str)
def test_impossible_starting_values_are_named(survey, init):
    with pytest.raises(ValueError, match=r"prob\["):
        MODEL.fit(survey, init=init)


def test_init_with_another_number_of_classes(lca, survey):
    with pytest.raises(ValueError, match="init has 2 classes"):
        lj.LCA(ITEMS, 3).fit(survey, init=lca)


def test_the_progress_bar_shows_the_best_likelihood(lca, survey, capsys):
    MODEL.fit(survey, starts=12, progress=True)
    assert str(int(lca.loglik)) in capsys.readouterr().err.replace(",", "")


def test_the_progress_bar_says_that_it_is_compiling_before_it_counts(survey, capsys):
    MODEL.fit(survey, starts=12, progress=True)
    first, *_, last = capsys.readouterr().err.strip().split("\r")
    assert first.startswith("Compiling")
    assert "12/12" in last


def test_in_a_notebook_the_progress_bar_avoids_the_error_stream(survey, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stdout", cell)
    MODEL.fit(survey, starts=12, progress=True)
    assert "12/12" in cell.getvalue()
    assert not capsys.readouterr().err
