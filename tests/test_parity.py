"""Refits Mplus's runs with default settings. LCMJAX_SEEDS=10 repeats each on ten seeds."""

import os
import warnings
from functools import cache

import numpy as np
import pytest
import reference

import lcmjax as lj

pytestmark = pytest.mark.skipif(not reference.FOLDER.is_dir(), reason="the Mplus reference cases are not installed")

SEEDS = range(int(os.environ.get("LCMJAX_SEEDS", "1")))
CASES = [
    *(f"lsay_lta/wave{wave}_k{k}" for wave in (1, 2, 3) for k in range(1, 7)),
    *(f"lsal_moderation/enum_k{k}" for k in range(1, 5)),
    *(f"lsay_lpa/m{model}_k{k}" for model in ("1", "2") for k in range(1, 7)),
    *(f"lsay_lpa/m{model}_k{k}" for model in ("3", "3a", "4") for k in range(1, 5)),
    "lsal_moderation/cfa",
    "features/ordinal_lca",
    "features/mixed_indicators",
    "features/one_step_covariates",
    "features/growth_mixture_k1",
    "features/growth_mixture_k3",
    "features/weights_k1",
    "features/weights_k4",
    "features/auto_r3step",
    *(f"features/{name}_step1" for name in ("binary_distal", "distal_bch", "distal_ml")),
    *(f"features/joint_step1_{subject}" for subject in ("math", "science")),
]
# Mplus stopped 0.03 short along a nearly flat direction, which moves these two standard errors by 5% and 1.2%.
UNCONVERGED_IN_MPLUS = {"features/mixed_indicators": ["threshold[scaredm,1]#4", "intercept[class]#1"]}


@cache
def refit(name, fewer=0, seed=0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lj.ConvergenceWarning)
        return reference.model(name, fewer).fit(reference.data(name), seed=seed, **reference.design(name))


def expected(name):
    return reference.case(name)["expected"]


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_the_figures_of_mplus(name):
    for seed in SEEDS:
        check_maximum(refit(name, seed=seed), expected(name))
    check_standard_errors(name)
    check_classification(name)
    if "vlmr" in expected(name):
        test, printed = lj.vlmr(refit(name, fewer=1), refit(name, seed=0)), expected(name)["vlmr"]
        assert (test.statistic, test.df) == (pytest.approx(printed["two_diff"], abs=0.02), printed["df"])
        assert (test.p, test.lmr_p) == pytest.approx((printed["p"], printed["lmr_p"]), abs=0.002)


def check_maximum(fit, printed):
    assert fit.converged
    assert (fit.n_obs, fit.n_params) == (printed["n"], printed["n_parameters"])
    assert fit.loglik == pytest.approx(printed["loglik"], abs=0.01)
    criteria = [printed["aic"], printed["bic"], printed["abic"]]
    assert fit.criteria[["AIC", "BIC", "aBIC"]].tolist() == pytest.approx(criteria, abs=0.02)
    if fit.classes > 1:
        assert fit.entropy == pytest.approx(printed["entropy"], abs=0.001)


def check_standard_errors(name):
    fit = refit(name, seed=0)
    table = reference.beside_mplus(fit, name).drop(UNCONVERGED_IN_MPLUS.get(name, []))
    assert table["se"].tolist() == pytest.approx(table["mplus_se"].tolist(), rel=0.01, abs=0.002)
    assert table["estimate"].tolist() == pytest.approx(table["est"].tolist(), abs=0.005)
    assert fit.scaling_factor == pytest.approx(expected(name)["scaling_factor"], abs=0.002)


def check_classification(name):
    fit = reference.in_mplus_order(refit(name, seed=0), name)
    for printed in expected(name).get("classes", {}).values() if fit.classes > 1 else ():
        np.testing.assert_allclose(fit.proportions, printed["proportions"], atol=0.001)
        np.testing.assert_allclose(fit.classification("average_posterior"), printed["average_posterior"], atol=0.003)
        np.testing.assert_allclose(
            fit.classification("probabilities"), printed["classification_probabilities"], atol=0.003
        )


def test_classification_logits_are_floored_as_in_mplus():
    name = "lsal_moderation/enum_k4"
    logits = reference.in_mplus_order(refit(name, seed=0), name).classification("logits")
    np.testing.assert_allclose(logits, expected(name)["classes"]["c"]["classification_logits"], atol=0.002)


@pytest.mark.parametrize("name", ["lsal_moderation/enum_k3", "lsal_moderation/enum_k4", "features/ordinal_lca"])
def test_chi_squares_where_mplus_deletes_and_caps_no_cell(name):
    ours, printed = refit(name, seed=0).goodness_of_fit(), expected(name)["chi_square"]
    assert ours[["G2", "pearson"]].tolist() == pytest.approx(
        [printed["g2"]["value"], printed["pearson"]["value"]], abs=0.02
    )
    assert ours["df"] == printed["g2"]["df"]


@pytest.mark.slow
def test_fit_indices_of_the_factor_model():
    ours, printed = refit("lsal_moderation/cfa", seed=0).goodness_of_fit(), expected("lsal_moderation/cfa")["sem_fit"]
    assert ours["chi_square"] == pytest.approx(printed["chi_square"]["value"], abs=0.002)
    for index in ("RMSEA", "CFI", "TLI", "SRMR"):
        assert ours[index] == pytest.approx(printed[index.lower()], abs=0.0005)


@pytest.mark.slow
def test_more_parameters_than_cells_is_not_identified():
    name = "lsal_moderation/enum_k6"
    with pytest.warns(lj.FitWarning, match="not identified"):
        fit = refit(name)
    assert fit.loglik >= expected(name)["loglik"]
    assert fit.parameters()["se"].isna().all()


@cache
def refit_waves(name):
    return reference.transition_model(name).fit(reference.data(name))


@pytest.mark.parametrize(
    "name", ["lsay_lta/configural", "lsay_lta/invariant", "features/lta_three_waves", "features/lta_covariates"]
)
def test_a_transition_model_gives_the_figures_of_mplus(name):
    fit, printed = refit_waves(name), expected(name)
    check_maximum(fit, printed)
    assert fit.scaling_factor == pytest.approx(printed["scaling_factor"], abs=0.002)
    table, orders = reference.waves_beside_mplus(fit, name)
    assert table["se"].tolist() == pytest.approx(table["mplus_se"].tolist(), rel=0.01, abs=0.002)
    assert table["estimate"].tolist() == pytest.approx(table["est"].tolist(), abs=0.01)
    moves = fit.transitions().set_index(["wave", "origin", "latent_class"])["estimate"]
    for matrix in printed["transitions"]:
        ours = moves[matrix["to"]].unstack().loc[orders[matrix["from"]], orders[matrix["to"]]]
        np.testing.assert_allclose(ours, matrix["probabilities"], atol=0.001)


@pytest.mark.slow
def test_the_scaled_test_of_invariance():
    test = lj.compare(refit_waves("lsay_lta/invariant"), refit_waves("lsay_lta/configural"))
    assert (test.statistic, test.df) == (pytest.approx(378.75, abs=1), 80)
