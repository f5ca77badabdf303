"""Later steps beside Mplus's runs, and beside the estimates of a separate implementation on everyone in LSAY."""

import re
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
import step_reference as steps
from scipy.special import expit, softmax

import lcmjax as lj
from lcmjax.stepwise import first, methods

pytestmark = pytest.mark.skipif(not reference.FOLDER.is_dir(), reason="the Mplus reference cases are not installed")

PRINTED = 0.0006
"""Mplus prints three decimals."""
COVARIATES = "MINORITY + FEMALE"
ONE_START = {"init": {}, "starts": 0}
"""The error table anchors the classes, so there is no need to compile a search."""


def expected(name):
    return reference.case(name)["expected"]


@cache
def first_step(name):
    return reference.in_mplus_order(reference.model(name).fit(reference.data(name)), name)


@cache
def manual():
    """What the manual's analysis of LSAY defines, and its code."""
    page = (Path(__file__).parents[1] / "docs" / "stepwise.md").read_text("utf-8")
    (code,) = [block for block in re.findall(r"^```text\n(.*?)^```", page, re.MULTILINE | re.DOTALL) if "lsay" in block]
    with chdir(reference.FOLDER / "data"):
        exec(code, names := {"code": code})
    return names


def lsay():
    return manual()["fit"], manual()["data"]


def check(fit, name, estimate=PRINTED, se=PRINTED, rel=0, skip="^$"):
    table, printed = steps.beside_mplus(fit, name), expected(name)
    table = table[~table.index.str.contains(skip)]
    assert (fit.n_obs, fit.n_params) == (printed["n"], printed["n_parameters"])
    assert table["estimate"].tolist() == pytest.approx(table["est"].tolist(), abs=estimate, rel=rel)
    assert table["se"].tolist() == pytest.approx(table["mplus_se"].tolist(), abs=se, rel=rel)


def check_loglik(fit, name):
    assert fit.loglik == pytest.approx(expected(name)["loglik"], abs=0.002)
    assert fit.scaling_factor == pytest.approx(expected(name)["scaling_factor"], abs=PRINTED)


def check_wald(test, name):
    assert (test.statistic, test.df) == pytest.approx(
        [expected(name)["wald"][key] for key in ("value", "df")], rel=2e-4
    )


def check_transitions(fit, name, tolerance=PRINTED, average="plain"):
    printed = [interval["probabilities"] for interval in expected(name)["transitions"]]
    np.testing.assert_allclose(fit.transitions(average=average)["estimate"], np.ravel(printed), atol=tolerance)


def thresholds(name, wave):
    """Those that Mplus fixed, as our constraints."""
    printed = [p for p in expected(name)["parameters"] if p["kind"] == "threshold" and p["class"].startswith(wave)]
    return {f"prob[{p['of']}=0]#{p['class'][-1]}": expit(p["est"]) for p in printed}


def chain(name, **options):
    waves = {wave: lj.Mixture([family], 4) for wave, family in steps.assigned(name).items()}
    return lj.LTA(waves, **options)


@pytest.mark.slow
def test_moderation_from_a_fresh_first_step():
    name, data = "lsal_moderation/step3", reference.data("lsal_moderation/step1")
    data["ISCIIRT"] /= 10
    outcome = lj.Factor(
        {"issues": ["KA9B", "KA9D", "KA9G", "KA9K"]},
        regression="issues ~ FEMALE + MOTHED + URM + center(ISCIIRT)",
        varying=["center(ISCIIRT)"],
    )
    fit = first_step("lsal_moderation/step1").relabel(reference=2)
    step = lj.three_step(fit, data, outcome, method="ml", first_step="known")
    check(step, name)
    check(step, f"{name}_intercept_test")
    check_wald(step.wald(equal="slope[issues~center(ISCIIRT)]#*"), name)
    check_wald(step.wald(equal=[[f"intercept[issues]#{k}" for k in (1, 3, 4)]]), f"{name}_intercept_test")

    tests = step.moderation().set_index(["parameter", "test"]).sort_index()
    slopes, pairs = "slope[issues~center(ISCIIRT)]", pd.DataFrame(expected(name)["derived"][:6])
    assert tests.loc[slopes, "omnibus"]["statistic"].item() == pytest.approx(11.003, abs=0.002)
    assert tests.loc["intercept[issues]", "omnibus"]["statistic"].item() == pytest.approx(212.277, rel=2e-4)
    differences = tests.loc[slopes, "difference"]
    np.testing.assert_allclose(
        differences[["estimate", "se", "p"]] * [-1, 1, 1], pairs[["est", "se", "p"]], atol=PRINTED
    )


@pytest.mark.slow
def test_automatic_covariate_and_outcome():
    fit, data = first_step("features/auto_r3step"), reference.data("features/auto_r3step")
    printed = expected("features/auto_r3step")["r3step"]
    step = lj.three_step(fit, data, covariates="gpa", first_step="known")
    ours = step.parameters().loc[["slope[class~gpa]#1", "intercept[class]#1"], ["estimate", "se"]]
    assert step.n_obs == printed["n"]
    np.testing.assert_allclose(ours, pd.DataFrame(printed["parameters"])[["est", "se"]], atol=PRINTED)

    step = lj.three_step(fit, data, "gpa", first_step="known")
    np.testing.assert_allclose(step.means()[["estimate", "se"]], [[1.631, 0.185], [2.463, 0.0845]], atol=PRINTED)
    assert step.wald(equal="mean[gpa]#*").statistic == pytest.approx(14.575, abs=0.002)

    printed, shares = expected("features/auto_du3step")["du3step"], {"share#1": fit.proportions.iloc[0]}
    step = lj.three_step(fit, data, "gpa", method="ml", first_step="known", fixed=shares, starts=0)
    np.testing.assert_allclose(step.means()[["estimate", "se"]].T, [printed["means"], printed["se"]], atol=PRINTED)
    assert step.wald(equal="mean[gpa]#*").statistic == pytest.approx(printed["overall"]["value"], rel=2e-4)


@pytest.mark.slow
def test_two_outcomes_by_ml():
    name = "features/distal_ml_step3"
    outcome = lj.Regression("mathirt + mathjob ~ center(female)", covariances="equal")
    fit = lj.Mixture([steps.assigned(name)["c"], outcome], 4, covariates="center(female)").fit(
        steps.data(name), **ONE_START
    )
    check(fit, name)
    check_loglik(fit, name)
    check_wald(fit.wald(equal=["intercept[mathirt]#*", "intercept[mathjob]#*"]), name)


@pytest.mark.slow
def test_two_outcomes_by_bch_with_the_rounded_weights_of_mplus(monkeypatch):
    name, fit = "features/distal_bch_step3", first_step("features/distal_bch_step1")
    data, columns = steps.data(name), ["w1", "w2", "w3", "w4"]
    outcome = lj.Regression("mathirt + mathjob ~ female", varying=["female"], covariances="equal")
    weights = lj.three_step(fit, data, outcome, covariates="female", first_step="known").class_weights()
    np.testing.assert_allclose(weights, data[columns], atol=PRINTED)

    saved = data[columns].groupby(fit.predict(data)).first().to_numpy().T
    monkeypatch.setattr(methods.ClassVariable, "table", saved / saved.sum(0))
    step = lj.three_step(fit, data, outcome, covariates="female", first_step="known")
    check(step, name, rel=1e-5)  # A variance of 168 agrees to six digits.
    check_wald(step.wald(equal=["intercept[mathirt]#*", "intercept[mathjob]#*"]), name)


@pytest.mark.slow
def test_a_binary_outcome():
    name, covariates = "features/binary_distal_step3", "center(female) + center(low_ses)"
    outcome = lj.Regression(f"stem_job ~ {covariates}", response="binary")
    fit = lj.Mixture([steps.assigned(name)["c"], outcome], 4, covariates=covariates).fit(steps.data(name), **ONE_START)
    check(fit, name)
    check_loglik(fit, name)
    check_wald(fit.wald(equal="intercept[stem_job*]#*"), name)


@pytest.mark.slow
def test_joint_occurrence():
    name = "features/joint_step3"
    fit = chain(name).fit(steps.data(name), **ONE_START)
    check(fit, name, skip="sci#2")  # Those logits diverge, and Mplus leaves one out of its scaling factor.
    check_transitions(fit, name)
    assert fit.loglik == pytest.approx(expected(name)["loglik"], abs=0.002)


@pytest.mark.parametrize("wave", [1, 2, 3])
def test_prevalences_under_fixed_thresholds(wave):
    name = f"lsay_lta/ml_step1_wave{wave}"
    fit = reference.model(name).constrain(thresholds(name, f"c{wave}")).fit(reference.data(name), **ONE_START)
    check(fit, name)
    check_loglik(fit, name)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "covariates", "tolerance"), [("3a", None, PRINTED), ("3b", COVARIATES, 0.006)])
def test_transitions_from_saved_modal_classes(name, covariates, tolerance):
    """In 3b Mplus stopped 0.0002 short of the maximum, which moves its intercepts but not its slopes."""
    name = f"lsay_lta/ml_step{name}"
    fit = chain(name, covariates=covariates).fit(steps.data(name), **ONE_START)
    check(fit, name, tolerance, tolerance)
    check(fit, name, skip=r"class_logit|#\d$")
    check_transitions(fit, name, 0.001)
    check_loglik(fit, name)


@pytest.mark.slow
def test_slopes_by_origin():
    name = "features/lta_covariate_by_origin"
    covariates = {f"c{n}": f"Minority + Female + MathG{grade}" for n, grade in enumerate((7, 10, 12), 1)}
    shared = [
        f"slope[*>{k}~{term}]@{wave}"
        for wave, score in (("c2", "MathG10"), ("c3", "MathG12"))
        for term in ("Minority", score)
        for k in (2, 3, 4)
    ]
    fit = (
        chain(name, covariates=covariates, slopes="by_origin")
        .constrain(equal=shared)
        .fit(steps.data(name), **ONE_START)
    )
    # The likelihood is nearly flat along these two, whose standard errors are above 4.
    check(fit, name, skip="c3#2 c2#3|c2#3 class_regression c3#2")
    check(fit, name, rel=0.002)
    check_loglik(fit, name)
    check_transitions(fit, name, average="weighted")  # The run is by Mplus 7.


@pytest.mark.parametrize(("name", "covariates", "loglik"), [("3a", None, -6867.778), ("3b", COVARIATES, -6486.383)])
@pytest.mark.slow
def test_bch_transitions_under_the_rule_of_mplus_for_missed_waves(name, covariates, loglik, monkeypatch):
    """From the first step as Mplus left it, with a class assigned at missed waves too.

    The tolerances of the later step are the effect of Mplus's rounding the weights.
    """
    name, (fit, data) = f"lsay_lta/bch_step{name}", lsay()
    logits = np.reshape([p["est"] for p in expected("lsay_lta/bch_step1")["parameters"] if not p.get("fixed")], (3, 3))
    shares = softmax(np.pad(logits, ((0, 0), (0, 1))), 1)
    fixed = {f"share#{k + 1}@{fit.waves[wave]}": share for (wave, k), share in np.ndenumerate(shares[:, :3])}
    fit = fit.model.constrain(fixed | thresholds("lsay_lta/bch_step1", "c1")).fit(data, **ONE_START)
    monkeypatch.setattr(first, "seen_at_waves", lambda spec, sample: np.ones((3, len(sample.weights)), bool))
    step = lj.three_step(fit, data, transitions="free", covariates=covariates, method="bch", first_step="known")
    paths = np.einsum("ia,ib,ic->iabc", *(step.class_weights()[wave] for wave in step.waves)).reshape(-1, 64)
    np.testing.assert_allclose(paths, steps.data(name)[reference.case(name)["model"]["bch_weights"]], atol=PRINTED)
    assert step.loglik == pytest.approx(loglik, abs=0.01)
    check(step, name, 0.0175, 0.0085)
    check_transitions(step, name, 0.0025)


def later_step(method, **options):
    if method == "two":
        return lj.two_step(*lsay(), transitions="free", first_step="known", **options)
    return lj.three_step(*lsay(), transitions="free", method=method, first_step="known", **options)


@pytest.mark.parametrize(("method", "loglik"), [("ml", -5611.122), ("bch", -5494.372), ("two", -22503.336)])
@pytest.mark.slow
def test_covariates_on_everyone(method, loglik):
    step = later_step(method, covariates=COVARIATES)
    ours = step.parameters().loc[steps.LSAY_SLOPES.index, ["estimate", "se"]]
    assert (step.n_obs, step.loglik) == pytest.approx((1822, loglik), abs=0.01)
    np.testing.assert_allclose(ours, steps.LSAY_SLOPES[[method, f"{method}_se"]], atol=PRINTED)


@pytest.mark.parametrize(("method", "tolerance"), [("ml", 0.0015), ("bch", PRINTED)])
@pytest.mark.slow
def test_transitions_on_everyone(method, tolerance):
    """The figures for ML rest on Mplus's rounded error tables, which moves them by up to 0.001."""
    ours = later_step(method).transitions().query("wave == 'G12'")["estimate"]
    np.testing.assert_allclose(ours, np.ravel(steps.LSAY_LAST_TRANSITIONS[method]) / 1000, atol=tolerance)


@pytest.mark.slow
def test_the_analysis_in_the_manual_is_short_and_uses_everyone():
    assert len(manual()["code"].splitlines()) <= 15
    for method, effect in (("ml", -0.667), ("bch", -0.656)):
        step = manual()[method]
        assert (step.n_obs, step.first_step) == (1822, "estimated")
        assert step.parameters().at["slope[class~FEMALE]#1@G7", "estimate"] == pytest.approx(effect, abs=PRINTED)
