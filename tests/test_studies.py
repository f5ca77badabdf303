"""Studies against the plain public calls and hand formulas. They share few shapes, since each one compiles."""

from concurrent.futures import ThreadPoolExecutor

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import lcmjax as lj

ITEMS, REPLICATES = list("abcde"), 24
LCA = lj.LCA(ITEMS, 2)
MODEL = lj.Mixture([lj.Categorical(ITEMS), lj.Gaussian(["y"], "free")], 2)
# The first class is the smaller, so that a fit's own order is the wrong one.
ANSWERS = {"share#1": 0.4, "prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75}
POPULATION = lj.Population(MODEL, ANSWERS | {"mean[y]#1": 0, "mean[y]#2": 1})


def analysis(model=LCA, **options):
    return lj.Analysis(model, starts=6, **options)


def run(analyses, replicates=3, population=POPULATION):
    return lj.Study(population, {"n": 600}, analyses).run(replicates, seed=1)


def truths(result, name):
    return result.performance().query("analysis == @name").set_index("parameter")["truth"]


@pytest.fixture(scope="module")
def study():
    steps = {method: analysis(outcome="y", method=method) for method in ("modal", "proportional", "bch", "ml")}
    return lj.Study(POPULATION, {"n": [600]}, {"first": analysis(), **steps})


@pytest.fixture(scope="module")
def result(study):
    return study.run(REPLICATES, seed=1)


@pytest.mark.slow
def test_modal_and_proportional_assignment_attenuate_while_bch_and_ml_do_not(result):
    means = result.replicates.pivot(index=["analysis", "replicate"], columns="parameter", values="estimate")
    gaps = (means["mean[y]#2"] - means["mean[y]#1"]).groupby("analysis").agg(["mean", "sem"])
    z = (gaps["mean"] - 1) / gaps["sem"]
    assert gaps.loc["proportional", "mean"] < gaps.loc["modal", "mean"] < 0.85
    assert z[["modal", "proportional"]].max() < -6
    assert z[["bch", "ml"]].abs().max() < 2.5


def test_a_replicate_is_the_plain_calls_on_its_data(study, result):
    data = study.data(5, seed=1)
    fit = LCA.fit(data, starts=6).relabel([2, 1])
    for name, plain in {"first": fit, "bch": lj.three_step(fit, data, "y")}.items():
        found = result.replicates.query(f"replicate == 5 and analysis == {name!r}").set_index("parameter")
        columns = ["estimate", "se", "ci_low", "ci_high"]
        np.testing.assert_allclose(found[columns], plain.parameters().loc[found.index, columns], atol=1e-5)
        assert found.loc["share#1", "truth"] == pytest.approx(0.4)


def test_performance_follows_the_formulas(result):
    own = result.replicates.query("analysis == 'modal' and parameter == 'mean[y]#1'")
    estimate, variance, n = own["estimate"].to_numpy(), own["se"].to_numpy() ** 2, REPLICATES
    sd, mse, ratio = estimate.std(ddof=1), np.mean(estimate**2), np.sqrt(variance.mean() / estimate.var(ddof=1))
    coverage = np.mean(np.abs(estimate) < 1.959964 * np.sqrt(variance))
    expected = {
        "bias": estimate.mean(),
        "bias_mcse": sd / np.sqrt(n),
        "rmse": np.sqrt(mse),
        "rmse_mcse": np.sqrt(np.sum((estimate**2 - mse) ** 2) / (n * (n - 1)) / (4 * mse)),
        "se_ratio": ratio,
        "se_ratio_mcse": ratio * np.sqrt(variance.var(ddof=1) / (4 * n * variance.mean() ** 2) + 0.5 / (n - 1)),
        "coverage": coverage,
        "coverage_mcse": np.sqrt(coverage * (1 - coverage) / n),
        "power": 1 - coverage,
        "n_intervals": n,
    }
    found = result.performance("mean[y]#1").set_index("analysis").loc["modal"]
    assert 0 < coverage < 1
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    assert result.table(parameters="mean*").loc[(600, "modal", "mean[y]#1"), "Bias"].endswith(f"({sd / n**0.5:.3f})")
    (drawn, *_), *_ = np.ravel(result.plot("coverage", "mean[y]#1"))[0].containers
    assert drawn.get_xdata() == pytest.approx([coverage])
    plt.close("all")


def test_data_depend_only_on_the_seed_and_the_number(study):
    other = lj.Study(POPULATION, {"n": [50, 600], "mean[y]#2": [3, 1]})
    assert other.data(7, seed=1, condition=3).equals(study.data(7, seed=1))
    assert not any(study.data(7, seed=1).equals(study.data(number, seed=seed)) for number, seed in ((8, 1), (1, 7)))
    shifted = other.data(7, seed=1, condition=2)
    np.testing.assert_allclose(
        shifted["y"] - study.data(7, seed=1)["y"], 2 * (shifted["latent_class"] == 2).astype(int)
    )


def test_a_function_makes_the_population_of_each_condition():
    def population(gap):
        return lj.Population(MODEL, ANSWERS | {"mean[y]#1": 0, "mean[y]#2": gap})

    study = lj.Study(population, {"n": 600, "gap": {"small": 0.2, "large": 2}}, {"bch": analysis(outcome="y")})
    found = study.run(2, seed=1).performance("mean[y]#2")
    assert found[["gap", "truth"]].to_numpy().tolist() == [["small", 0.2], ["large", 2]]
    assert (found["bias"].abs() < 0.2).all()


@pytest.mark.slow
def test_new_replicates_compile_nothing_even_with_gaps():
    study, compiled = lj.Study(POPULATION, {"n": 600, "missing": 0.1}, {"bch": analysis(outcome="y")}), []
    study.run(3, seed=1)

    def listen(event, duration, **_):
        compiled.append(event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        study.run(7, seed=2)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not any(compiled)


@pytest.mark.slow
def test_constrained_fits_and_those_that_a_function_returns_are_aligned():
    tied = LCA.constrain(equal=[["prob[a=1]#1", "prob[b=1]#1"]])
    analyses = {"tied": analysis(tied), "own": analysis(then=lambda fit, data: LCA.fit(data, starts=6))}
    found = run(analyses, 6).replicates.query("parameter == 'prob[c=1]#1'")
    assert len(found) == 12
    assert (found["estimate"] < 0.4).all()


def test_the_truth_is_of_what_the_analysis_estimates():
    """Its shares are marginal over the covariate, and its variance is not the population's residual one."""
    model = lj.Mixture([lj.Categorical(ITEMS), lj.Regression("y ~ x")], 2, covariates="z")
    values = {"prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75, "intercept[y]#*": 0, "slope[y~x]": 1, "slope[class~z]#2": 2}
    population = lj.Population(model, values, covariates={"z": lambda rng, n: np.arange(n) % 2})
    truth = truths(run({"bch": analysis(outcome="y")}, 1, population), "bch")
    assert truth["share#1"] == pytest.approx((0.5 + 1 / (1 + np.exp(2))) / 2)
    assert truth[["mean[y]#1", "var[y]#1"]].isna().all()


@pytest.mark.slow
def test_waves_with_their_own_measurement_are_each_aligned():
    waves = {wave: lj.LCA([item + wave for item in ITEMS], 2) for wave in "12"}
    answers = {"prob[*=1]#*": 0.85, "prob[*=1]#1@1": 0.15, "prob[*=1]#2@2": 0.15}
    moves = {"share#1@1": 0.4, "transition[1>1]@2": 0.8, "transition[2>2]@2": 0.7}
    population = lj.Population(lj.LTA(waves, measurement="free"), answers | moves)
    result = run({"both": analysis(None), "second": analysis(waves["2"])}, 2, population)
    assert (result.performance()["bias"].abs() < 0.1).all()
    assert truths(result, "second")[["share#1", "prob[a2=1]#1"]].tolist() == pytest.approx([0.5, 0.85])


@pytest.mark.slow
def test_selection_counts_the_choices_of_plain_enumerations():
    study = lj.Study(POPULATION, {"n": 600}, {"K": analysis(lj.LCA(ITEMS), classes=[1, 2, 3])})
    result = study.run(5, seed=1)
    fits = [lj.LCA(ITEMS, k).fit(study.data(1, seed=1), starts=6) for k in (1, 2)]
    picks = result.replicates.pivot(index="replicate", columns="parameter", values="estimate")
    assert picks.loc[1, "AWE"] == 1 + np.argmin([fit.criteria["AWE"] for fit in fits])
    assert (picks["BIC"] == 2).all()
    for row in result.selection().itertuples():
        rate = (picks[row.criterion] == row.classes).mean()
        assert (row.rate, row.rate_mcse, row.n_replicates) == pytest.approx((rate, np.sqrt(rate * (1 - rate) / 5), 5))
    assert result.table("selection").loc[(600, "K", "BIC"), "K = 2"] == "1.000 (0.000)"
    assert sum(bar.get_width() for bar in np.ravel(result.plot("selection"))[0].patches) == pytest.approx(6)
    plt.close("all")


def test_failures_are_counted_and_left_out_of_the_denominators(study):
    def fussy(fit, data):
        return {"ratio": 1 / int(data["a"].iloc[0])}

    failing = [number for number in range(1, 9) if study.data(number, seed=1)["a"].iloc[0] == 0]
    with pytest.warns(lj.FitWarning, match=f"{len(failing) + 8} of the 16"):
        result = run({"some": analysis(then=fussy, truth={"ratio": 3}), "all": analysis(outcome="z")}, 8)
    assert result.failures.query("analysis == 'some'")["replicate"].tolist() == failing
    row = result.performance().squeeze()
    assert row[["bias", "n_estimates", "n_intervals", "failed"]].tolist() == [-2, 8 - len(failing), 0, len(failing)]
    assert "8 failures of all: DataError: Column 'z'" in str(result.summary())


@pytest.mark.slow
def test_a_replicate_without_the_reference_level_fails():
    model = lj.LCA(ITEMS, 2, covariates="g")
    values = {"prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75, "slope[class~g[T.c]]#2": 1}
    levels = {"g": lambda rng, n: rng.choice(list("abc"), n, p=[0.0005, 0.5, 0.4995])}
    study = lj.Study(lj.Population(model, values, covariates=levels), {"n": 600}, {"ml": analysis(covariates="g")})
    lacking = [number for number in range(1, 4) if "a" not in set(study.data(number, seed=1)["g"])]
    with pytest.warns(lj.FitWarning, match="Nobody has the level 'a' of g"):
        assert study.run(3, seed=1).failures["replicate"].tolist() == lacking


def test_a_truth_that_nothing_estimates_is_pointed_out():
    with pytest.warns(lj.FitWarning, match="truth names 'gap'"):
        run({"entropy": analysis(then=lambda fit: fit.entropy, truth={"gap": 1})}, 1)


@pytest.mark.slow
def test_batches_that_overlap_give_the_results_of_one_after_the_other(monkeypatch):
    """With known groups, each first step's information matrix is needed, while other batches are under way."""
    monkeypatch.setattr("lcmjax.studies.study._BATCH", 2)
    grouped = lj.LCA(ITEMS[1:], 2, known_groups="a")
    study = lj.Study(
        POPULATION, {"n": 600}, {"bch": analysis(outcome="y"), "groups": analysis(grouped, outcome="y", method="modal")}
    )
    with ThreadPoolExecutor(1) as one_thread:
        overlapped, plain = (study.run(8, seed=1, executor=executor) for executor in (None, one_thread))
    pd.testing.assert_frame_equal(overlapped.replicates, plain.replicates)


def test_threads_and_dask_give_the_results_of_one_process():
    analyses = {"bch": analysis(outcome="y"), "entropy": analysis(then=lambda fit: fit.entropy)}
    study = lj.Study(POPULATION, {"n": 600, "mean[y]#2": [1, 2]}, analyses)
    expected = study.run(3, seed=1).replicates
    # Over TCP every batch is pickled, while a worker in this process need not compile again.
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        ThreadPoolExecutor(2) as threads,
        Client(processes=False, threads_per_worker=2, scheduler_kwargs={"dashboard": False}, **loopback) as client,
    ):
        for executor in (threads, client.get_executor()):
            pd.testing.assert_frame_equal(study.run(3, seed=1, executor=executor).replicates, expected)
        with pytest.raises(TypeError, match="get_executor"):
            study.run(3, seed=1, executor=client)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lj.Study(LCA, {"n": 100}), "takes a Population"),
        (lambda: lj.Study(POPULATION, {"missing": [0.1]}), "numbers of people"),
        (lambda: lj.Study(POPULATION, {"n": [100, 100]}), "different numbers"),
        (lambda: lj.Study(POPULATION, {"n": 100, "mean[z]#1": 1}), "No parameter matches"),
        (lambda: lj.Study(lambda sd: POPULATION, {"n": 100, "sd": 1}), "column of the results"),
        (lambda: lj.Study(POPULATION, {"n": 100}, {"a": "bch"}), "Each analysis"),
        (lambda: lj.Study(POPULATION, {"n": 100}, {"a": LCA, 2: LCA}), "all strings"),
        (lambda: lj.Study(POPULATION, {"n": 100}).data(1, seed=1, condition=1), "numbered from 0"),
        (lambda: lj.Analysis(LCA, outcomes="y"), "no argument"),
        (lambda: lj.Analysis(LCA, tests="vlmr"), "An enumeration"),
        (lambda: lj.Analysis(LCA, truth={"gap": "1"}), "dict of numbers"),
        (lambda: run({"a": lj.LCA(ITEMS)}), "no number of classes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
