"""Covariates that predict class, and the prior that tames boundaries."""

import numpy as np
import oracles
import pandas as pd
import pytest

import lcmjax as lj

ITEMS = list("abcde")
MODEL = lj.LCA(ITEMS, 2, covariates="age * C(region)")


def oracle(data):
    terms = {f"C(region)[T.{level}]": 1.0 * (data["region"] == level) for level in ("north", "west")}
    terms |= {f"age:{name}": data["age"] * dummy for name, dummy in terms.items()}
    return oracles.Mixture(2, oracles.categorical(data, ITEMS), covariates=pd.DataFrame({"age": data["age"], **terms}))


@pytest.fixture(scope="module")
def fit(survey):
    return MODEL.fit(survey, starts=8)


@pytest.fixture(scope="module")
def separated(survey):
    """In the north, everyone gives the answers that are most typical of the first class."""
    data = survey.copy()
    data.loc[data["region"] == "north", ITEMS] = 1
    return data


def test_categorical_terms_and_interactions_maximise_the_likelihood(fit, survey):
    assert fit.n_params == 14 + 6
    oracle(survey).assert_maximum(fit)


def test_the_true_slope_is_recovered(fit):
    slope = fit.parameters().loc["slope[class~age]#2"]
    assert slope["ci_low"] < 0.9 < slope["ci_high"]


def test_shares_are_the_mean_posteriors(fit):
    np.testing.assert_allclose(fit.proportions, fit.predict_proba().mean(), atol=1e-6)


def test_another_reference_class_negates_the_logits(fit):
    moved = oracles.estimates(fit.relabel(reference=2))
    assert moved["slope[class~age]#1"] == pytest.approx(-oracles.estimates(fit)["slope[class~age]#2"])


def test_prediction_remembers_levels_that_the_new_rows_lack(fit, survey):
    west = survey.query("region == 'west'").head(5)
    expected = oracle(survey).posterior(oracles.estimates(fit))[west.index]
    np.testing.assert_allclose(fit.predict_proba(west), expected, atol=1e-9)


def test_prediction_refuses_a_new_level(fit, survey):
    with pytest.raises(lj.DataError, match=r"'region'.*'south'"):
        fit.predict(survey.assign(region="south"))


def test_simulated_classes_follow_the_given_covariates(fit):
    drawn, p = fit.simulate(seed=0, covariates=pd.DataFrame({"age": [2.0] * 5000, "region": "east"})), fit.parameters()
    logit = p.loc["intercept[class]#2", "estimate"] + 2 * p.loc["slope[class~age]#2", "estimate"]
    assert drawn["latent_class"].eq(2).mean() == pytest.approx(1 / (1 + np.exp(-logit)), abs=0.025)


def test_rows_without_a_covariate_are_left_out_counted_and_shown(survey):
    fit = MODEL.fit(survey.assign(age=survey["age"].mask(survey.index < 25)), starts=8)
    assert (fit.n_obs, fit.left_out) == (575, {"age missing": 25})
    assert "25 with age missing" in str(fit.summary())
    assert fit.predict().isna().tolist() == [True] * 25 + [False] * 575
    assert fit.loglik == pytest.approx(oracle(survey[25:]).loglik(oracles.estimates(fit)), abs=1e-6)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-6), (0, 1e9), (2020, 1)])
def test_the_units_of_a_covariate_change_only_its_slopes(fit, survey, shift, scale):
    moved = MODEL.fit(survey.assign(age=shift + scale * survey["age"]), starts=8)
    assert moved.loglik == pytest.approx(fit.loglik, abs=1e-6)
    slopes = [one.parameters().loc["slope[class~age]#2", ["estimate", "se"]].astype(float) for one in (moved, fit)]
    np.testing.assert_allclose(scale * slopes[0], slopes[1], rtol=1e-4)


def test_a_covariate_whose_spread_is_lost_in_its_size_must_be_centred(survey):
    with pytest.raises(lj.DataError, match=r"'age'.*centre it"):
        MODEL.fit(survey.assign(age=survey["age"] + 1e9))


def test_collinear_terms_are_named(survey):
    with pytest.raises(lj.DataError, match="'months' is collinear with 'age'"):
        lj.LCA(ITEMS, 2, covariates="age + region + months").fit(survey.assign(months=12 * survey["age"] + 6))


@pytest.mark.parametrize("formula", ["age + income", "age + one", "np.log(age)"])
def test_an_unusable_covariate_is_named(survey, formula):
    with pytest.raises(lj.DataError, match=r"income|'one'|log\(age\)"):
        lj.LCA(ITEMS, 2, covariates=formula).fit(survey.assign(one=1))


def test_separation_is_reported_and_not_estimated(separated):
    with pytest.warns(lj.FitWarning, match=r"north.*separation"):
        p = MODEL.fit(separated, starts=8).parameters()["estimate"]
    assert np.isnan(p["slope[class~C(region)[T.north]]#2"])
    assert np.isfinite(p["slope[class~age]#2"])


@pytest.mark.slow
def test_a_prior_gives_finite_estimates_and_is_left_out_of_the_likelihood(separated):
    fit = MODEL.fit(separated, starts=8, prior=1)
    assert fit.loglik == pytest.approx(oracle(separated).loglik(oracles.estimates(fit)), abs=1e-6)


def test_a_prior_keeps_probabilities_off_the_boundary(survey):
    data = survey.assign(a=survey["truth"] - 1)
    data.loc[data["truth"] == 1, ["b", "c"]] = 1
    plain, weak = (MODEL.fit(data, starts=8, prior=prior) for prior in (0, 1))
    smallest = [min(v for name, v in oracles.estimates(one).items() if "prob" in name) for one in (plain, weak)]
    assert smallest[0] < 1e-6
    assert smallest[1] > 1e-4
    assert plain.loglik - 2 < weak.loglik < plain.loglik


def test_frequencies_count_in_centres():
    table = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0.0, 2, 1, 4], "n": [20, 1, 1, 1]})
    fit = lj.Mixture([lj.Regression("y ~ center(x)")], 1).fit(table, frequencies="n")
    mean = np.average(table["y"], weights=table["n"])
    assert fit._values[1, 0] == pytest.approx(mean)


@pytest.mark.slow
def test_the_table_of_covariates_names_both_classes(regressions):
    table = regressions.relabel(names=["Many", "Few"], items={"z": "Zeal"}).table("covariates")
    assert table.loc["Zeal", "Effect on"] == "Few vs Many"
    assert {"passed", "choice=car", "events in Few"} <= {*table.loc["x", "Effect on"]}


def test_categories_of_a_measurement_are_refused(survey):
    with pytest.raises(lj.DataError, match=r"'age' has 600 different values"):
        lj.LCA(list("abc"), 2, covariates="C(age)").fit(survey)
