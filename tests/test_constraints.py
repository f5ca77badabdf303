"""Fixing and equating parameters by name."""

import numpy as np
import oracles
import pytest

import lcmjax as lj

ITEMS = list("abcde")
LCA = lj.LCA(ITEMS, 2)
LPA = lj.LPA(list("xyz"), 2, variances="free")


def test_parameter_names_are_those_that_a_fit_reports(lca, survey):
    assert LCA.parameter_names(survey) == lca.parameters().index.tolist()


def test_constrain_leaves_the_original_model_alone(lca, survey):
    LCA.constrain(fixed={"prob[a=1]#1": 0.5})
    assert LCA.fit(survey, starts=4).n_params == lca.n_params


@pytest.mark.parametrize("value", [0.9, 0])
def test_a_fixed_probability_is_held_and_the_rest_are_maximised(survey, value):
    fit = LCA.constrain(fixed={"prob[a=1]#2": value}).fit(survey, starts=24)
    assert (fit.n_params, oracles.estimates(fit)["prob[a=1]#2"]) == (14, pytest.approx(value, abs=1e-12))
    oracles.Mixture(2, oracles.categorical(survey, ITEMS)).assert_maximum(fit, held=["prob[a=0]#2", "prob[a=1]#2"])


def test_a_class_specific_constraint_keeps_its_class_even_if_it_is_smaller(survey):
    fit = LCA.constrain(fixed={"prob[a=1]#1": 0.2}).fit(survey, starts=24)
    assert oracles.estimates(fit)["prob[a=1]#1"] == pytest.approx(0.2)
    assert fit.proportions[1] < fit.proportions[2]


def test_an_item_that_is_equal_across_classes_has_its_overall_share(survey):
    fit = LCA.constrain(equal="prob[a=1]#*").fit(survey, starts=8)
    p = oracles.estimates(fit)
    assert (p["prob[a=1]#1"], p["prob[a=1]#2"], fit.n_params) == pytest.approx((survey["a"].mean(),) * 2 + (14,))


def test_two_items_can_share_their_probabilities(survey):
    tied = [[f"prob[d={level}]#{k}", f"prob[e={level}]#{k}"] for level in (1, 2, 3) for k in (1, 2)]
    fit = LCA.constrain(equal=tied).fit(survey, starts=8)
    p = oracles.estimates(fit)
    assert (fit.n_params, p["prob[d=3]#2"]) == (11, pytest.approx(p["prob[e=3]#2"], abs=1e-12))
    oracles.Mixture(2, oracles.categorical(survey, ITEMS)).assert_maximum(fit, tied=tied)


def test_one_level_of_three_can_be_equal_across_classes(survey):
    fit = LCA.constrain(equal="prob[d=2]#*").fit(survey, starts=8)
    p, oracle = oracles.estimates(fit), oracles.Mixture(2, oracles.categorical(survey, ITEMS))
    assert (fit.n_params, p["prob[d=2]#1"]) == (14, pytest.approx(p["prob[d=2]#2"], abs=1e-12))
    assert p["prob[d=2]#1"] == pytest.approx(survey["d"].dropna().eq(2).mean(), abs=1e-6)
    assert fit.loglik == pytest.approx(oracle.loglik(p), abs=1e-6)


@pytest.mark.slow
def test_equating_variances_gives_the_equal_variance_model(scores):
    fit = LPA.constrain(equal=[f"var[{item}]#*" for item in "xyz"]).fit(scores, starts=8)
    same = lj.LPA(list("xyz"), 2).fit(scores, starts=8)
    assert (fit.loglik, fit.n_params) == pytest.approx((same.loglik, same.n_params), abs=1e-6)


@pytest.mark.parametrize("algorithm", ["em", "gradient"])
def test_constraints_are_in_the_units_of_the_data(scores, algorithm):
    data = scores.assign(y=2 * scores["y"], z=10 + scores["z"])
    fixed, tied = {"mean[z]#1": 10.2, "var[z]#2": 2, "share#2": 0.3}, [["mean[x]#1", "mean[y]#1"]]
    fit = LPA.constrain(fixed, tied).fit(data, starts=24, algorithm=algorithm)
    p = oracles.estimates(fit)
    assert {name: p[name] for name in fixed} == pytest.approx(fixed)
    assert (fit.n_params, p["mean[x]#1"]) == (9, pytest.approx(p["mean[y]#1"]))
    oracles.Mixture(2, oracles.gaussian(data, list("xyz"))).assert_maximum(fit, [*fixed, "share#1"], tied)


@pytest.mark.slow
def test_slopes_fixed_at_zero_remove_a_covariate(lca, survey):
    fit = lj.LCA(ITEMS, 2, covariates="age").constrain(fixed={"slope[class~age]#*": 0}).fit(survey, starts=8)
    assert (fit.loglik, fit.n_params) == pytest.approx((lca.loglik, lca.n_params), abs=1e-6)
    np.testing.assert_allclose(fit.proportions, lca.proportions, atol=1e-5)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"fixed": {"prob[q=1]#*": 0.5}}, r"No parameter matches 'prob\[q=1\]#\*'"),
        ({"fixed": {"prob[a=1]#3": 0.5}}, "No parameter matches"),
        ({"fixed": {"prob[a=1]#1": 1.5}}, r"prob\[a=1\]#1 cannot be fixed at 1.5"),
        ({"fixed": {"prob[d=*]#1": 0.5}}, "must add up to 1"),
        ({"fixed": {"prob[a=1]#1": 0.2, "prob[a=1]#2": 0.3}, "equal": "prob[a=1]#*"}, "both"),
        ({"equal": ["prob[a=1]#1", "prob[b=1]#1"]}, "on its own"),
    ],
)
def test_impossible_constraints_are_explained(survey, constraints, message):
    with pytest.raises(ValueError, match=message):
        LCA.constrain(**constraints).fit(survey)


def test_constraints_that_rule_out_observed_answers_are_refused(survey):
    with pytest.raises((ValueError, lj.FitError)):
        LCA.constrain(fixed={"prob[a=1]#*": 0}).fit(survey, starts=8)


def test_a_variance_cannot_be_fixed_at_zero(scores):
    with pytest.raises(ValueError, match=r"var\[x\]#1 cannot be fixed at 0"):
        LPA.constrain(fixed={"var[x]#1": 0}).fit(scores)
