"""Wald tests and derived quantities."""

import math

import numpy as np
import pytest
from inference_oracles import ITEMS, SCORES, Likelihood, people
from numpy.testing import assert_allclose
from scipy import stats

import lcmjax as lj

DATA = people(classes=3)


@pytest.fixture(scope="module")
def fit():
    return lj.LPA(SCORES, 3, covariates="x + female").fit(DATA, starts=16)


@pytest.fixture(scope="module")
def oracle(fit):
    return Likelihood(fit.parameters()["estimate"], DATA, 3)


def gaps(name):
    return lambda p: [p[f"{name}#1"] - p[f"{name}#{k}"] for k in (2, 3)]


@pytest.mark.slow
def test_equal_in_all_classes_has_one_df_less_than_the_classes(fit, oracle):
    test = fit.wald(equal="mean[y2]#*")
    assert (test.statistic, test.df) == pytest.approx((oracle.wald(gaps("mean[y2]")), 2), rel=1e-4)


def test_the_p_value_is_the_chi_square_tail(fit):
    test = fit.wald(fixed={"slope[class~female]#*": 0})
    assert test.p == pytest.approx(stats.chi2.sf(test.statistic, 2))


def test_pairs_hold_every_contrast(fit, oracle):
    def contrasts(p):
        return [p[f"mean[y2]#{a}"] - p[f"mean[y2]#{b}"] for a, b in [(1, 2), (1, 3), (2, 3)]]

    pairs = fit.wald(equal="mean[y2]#*").pairs
    assert_allclose(pairs[["estimate", "se"]].T, [contrasts(oracle.estimates), oracle.se(contrasts)], rtol=1e-4)


@pytest.mark.parametrize(
    ("given", "label"),
    [
        ({"equal": [["mean[y2]#1", "mean[y2]#3"]]}, "mean[y2]: Low - High"),
        ({"equal": [["mean[y1]#1", "mean[y2]#2"]]}, "mean[y1] (Low) - mean[y2] (Middle)"),
        ({"equal": [["var[y1]", "var[y2]"]]}, "var[y1] - var[y2]"),
        ({"fixed": {"mean[y1]#2": 10}}, "mean[y1] (Middle) - 10"),
    ],
)
def test_contrasts_are_labelled_with_the_names_of_the_classes(fit, given, label):
    test = fit.relabel(names=["Low", "Middle", "High"]).wald(**given)
    assert test.pairs["label"].tolist() == [label]
    assert label in test.summary()


def test_fixed_tests_against_the_given_value(fit):
    row = fit.parameters().loc["mean[y1]#1"]
    assert fit.wald(fixed={"mean[y1]#1": 10}).statistic == pytest.approx(((row["estimate"] - 10) / row["se"]) ** 2)


def test_a_dict_is_a_weighted_sum(fit, oracle):
    weights = {"mean[y1]#1": 1, "mean[y1]#2": -0.5, "mean[y1]#3": -0.5}
    expected = oracle.wald(lambda p: sum(weight * p[name] for name, weight in weights.items()))
    assert fit.wald(weights).statistic == pytest.approx(expected, rel=1e-4)


def test_all_kinds_of_constraint_are_tested_together(fit, oracle):
    def ratio(p):
        return p["var[y1]"] / p["var[y2]"] - 1

    test = fit.wald(ratio, equal=[["mean[y2]#2", "mean[y2]#3"]], fixed={"mean[y1]#1": 10})
    expected = oracle.wald(lambda p: [ratio(p), p["mean[y2]#2"] - p["mean[y2]#3"], p["mean[y1]#1"] - 10])
    assert (test.statistic, test.df) == pytest.approx((expected, 3), rel=1e-4)


def test_a_redundant_constraint_adds_nothing(fit):
    once = fit.wald(equal="mean[y2]#*")
    twice = fit.wald(lambda p: p["mean[y2]#2"] - p["mean[y2]#3"], equal="mean[y2]#*")
    assert (twice.statistic, twice.df) == pytest.approx((once.statistic, 2))


@pytest.mark.parametrize("reference", [1, 2, 3])
@pytest.mark.parametrize("hypothesis", [{"equal": "slope[class~x]#*"}, {"fixed": {"slope[class~x]#*": 0}}])
def test_no_effect_on_class_is_one_test_whatever_the_reference(fit, oracle, reference, hypothesis):
    test = fit.relabel([3, 1, 2], reference=reference).wald(**hypothesis)
    expected = oracle.wald(lambda p: [p["slope[class~x]#2"], p["slope[class~x]#3"]])
    assert (test.statistic, test.df) == pytest.approx((expected, 2), rel=1e-4)


def test_slopes_against_another_reference_are_contrasts(fit, oracle):
    def contrast(p):
        return p["slope[class~x]#2"] - p["slope[class~x]#3"]

    row = fit.relabel(names=["low", "high", "odd"], reference="odd").parameters().loc["slope[class~x]#2"]
    assert (row["estimate"], row["se"]) == pytest.approx((contrast(oracle.estimates), *oracle.se(contrast)), rel=1e-4)


def test_the_test_uses_the_chosen_kind_of_error(fit, oracle):
    gap, covariance = oracle.delta(gaps("mean[y1]"), oracle.inverse)
    statistic = fit.with_errors("observed").wald(equal="mean[y1]#*").statistic
    assert statistic == pytest.approx(gap @ np.linalg.solve(covariance, gap), rel=1e-4)


@pytest.mark.parametrize(
    ("method", "rule"),
    [
        ("bonferroni", lambda p: 3 * p),
        ("holm", lambda p: np.maximum.accumulate([3, 2, 1] * p)),
        ("hochberg", lambda p: np.minimum.accumulate(([3, 2, 1] * p)[::-1])[::-1]),
        ("BH", stats.false_discovery_control),
        ("BY", lambda p: stats.false_discovery_control(p, method="by")),
    ],
)
def test_adjusted_p_values(fit, method, rule):
    pairs = fit.wald(equal="slope[class~female]#*", adjust=method).pairs.sort_values("p")
    assert_allclose(pairs["p_adjusted"], rule(pairs["p"].to_numpy()).clip(max=1))


def test_hommels_adjustment_is_the_closure_of_simes_test(fit):
    pairs = fit.wald(equal="slope[class~female]#*", adjust="hommel").pairs.sort_values("p")
    p = pairs["p"].to_numpy()
    simes = [(len(own) * p[own] / np.arange(1, len(own) + 1)).min() for own in ([0], [0, 1], [0, 2], [0, 1, 2])]
    assert pairs["p_adjusted"].iloc[0] == pytest.approx(max(simes))


def test_derive_is_the_delta_method_for_any_python_function(fit, oracle):
    def effect_size(p):
        return (p["mean[y1]#1"] - p["mean[y1]#2"]) / math.sqrt(p["var[y1]"])

    row = fit.derive(d=effect_size).loc["d"]
    expected = (effect_size(oracle.estimates), *oracle.se(effect_size))
    assert (row["estimate"], row["se"]) == pytest.approx(expected, rel=1e-4)


def test_derive_reads_the_reference_class_as_zero(fit):
    row = fit.derive(gap=lambda p: p["slope[class~x]#2"] - p["slope[class~x]#1"]).loc["gap"]
    assert row["se"] == pytest.approx(fit.parameters().loc["slope[class~x]#2", "se"])


def test_derive_names_a_parameter_that_does_not_exist(fit):
    with pytest.raises((KeyError, ValueError), match=r"mean\[z\]#1"):
        fit.derive(gap=lambda p: p["mean[z]#1"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to test"),
        ({"equal": "mean[z]#*"}, r"mean\[z\]"),
        ({"equal": ["mean[y1]#1", "mean[y1]#2"]}, "on its own"),
        ({"fixed": {"slope[class~x]#1": 0}}, "already imposes"),
        ({"equal": "mean[y1]#*", "fixed": {"mean[y1]#1": 1, "mean[y1]#2": 2}}, "contradict"),
        ({"equal": "mean[y1]#*", "adjust": "tukey"}, "holm"),
    ],
)
def test_a_test_that_makes_no_sense_is_refused(fit, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit.wald(**arguments)


def test_a_constraint_that_the_model_implies_is_not_tested():
    fit = lj.LCA(ITEMS, 2).fit(people(), starts=8)
    with pytest.raises(ValueError, match="already imposes"):
        fit.wald(lambda p: p["prob[e=0]#1"] + p["prob[e=1]#1"] + p["prob[e=2]#1"] - 1)


def test_a_test_prints_its_statistic(fit):
    test = fit.wald(equal="mean[y2]#*")
    assert f"chi-square(2) = {test.statistic:.3f}" in repr(test)
