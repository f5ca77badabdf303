"""Counts, regressions, factors and their mixtures."""

import numpy as np
import oracles
import pytest
import statsmodels.api as sm

import lcmjax as lj

WAVES = ["t0", "t1", "t2", "t3"]


def mixed_oracle(data):
    return oracles.Mixture(
        2,
        oracles.categorical(data, ["agree"]),
        oracles.gaussian(data, ["score"]),
        oracles.poisson(data, ["visits", "calls"]),
    )


def regressions_oracle(data):
    return oracles.Mixture(
        2,
        oracles.normal_regression(data, ["y1", "y2"], ["x", "z"]),
        oracles.logit_regression(data, "passed", ["x"]),
        oracles.logit_regression(data, "choice", ["x"]),
        oracles.count_regression(data, "events", ["x"]),
        covariates=data[["z"]],
    )


def factor_oracle(data):
    return oracles.Mixture(2, oracles.factor(data, ["f1", "f2", "f3", "f4"], ["f"], ["x", "z"]))


ORACLES = {"mixed": mixed_oracle, "regressions": regressions_oracle, "factor": factor_oracle}


@pytest.mark.parametrize("name", ORACLES)
def test_the_fit_maximises_an_independent_likelihood(request, people, name):
    ORACLES[name](people).assert_maximum(request.getfixturevalue(name))


@pytest.mark.parametrize("name", ORACLES)
def test_predictions_follow_bayes_rule(request, people, name):
    fit, new = request.getfixturevalue(name), people.tail(40)
    np.testing.assert_allclose(fit.predict_proba(new), ORACLES[name](new).posterior(oracles.estimates(fit)), atol=1e-9)


@pytest.mark.parametrize("name", ORACLES)
def test_relabelling_keeps_the_likelihood(request, people, name):
    fit = request.getfixturevalue(name)
    swapped = oracles.estimates(fit.relabel(order=[2, 1]))
    assert ORACLES[name](people).loglik(swapped) == pytest.approx(fit.loglik, abs=1e-6)


@pytest.mark.parametrize("name", ORACLES)
def test_the_estimates_are_the_truth_of_simulated_data(request, name):
    """At the truth, twice the gain from freeing one parameter is chi-squared on one degree of freedom."""
    fit = request.getfixturevalue(name)
    assert 2 * ORACLES[name](fit.simulate(2000, seed=0)).gains(oracles.estimates(fit)).max() < 14


def test_the_oracles_read_the_estimates_that_a_fit_reports(factor):
    for fit in (factor, factor.relabel(order=[2, 1]), factor.relabel(reference=2)):
        assert oracles.estimates(fit) == pytest.approx(fit.parameters()["estimate"].to_dict(), abs=1e-12)


@pytest.mark.parametrize(("name", "count"), [("mixed", 11), ("regressions", 2 + 16 + 3 + 6 + 4), ("factor", 18)])
def test_parameters_are_counted_once_if_shared(request, name, count):
    assert request.getfixturevalue(name).n_params == count


def test_one_class_of_counts_has_their_means(mixed, people):
    p = oracles.estimates(lj.Mixture(mixed.model.families, 1).fit(people, starts=2))
    assert (p["rate[visits]#1"], p["rate[calls]#1"]) == pytest.approx(people[["visits", "calls"]].mean().tolist())


def test_one_class_of_regressions_agrees_with_statsmodels(regressions, people):
    fit = lj.Mixture(regressions.model.families, 1, covariates="z").fit(people, starts=2)
    x = sm.add_constant(people[["x", "z"]])
    # With y1 always seen, the joint normal likelihood factors into those of y1 and of y2 given y1.
    first = sm.OLS(people["y1"], x).fit()
    second = sm.OLS(people["y2"], x.assign(y1=people["y1"]), missing="drop").fit()
    binary = sm.Logit(people["passed"], x[["const", "x"]], missing="drop").fit(disp=False)
    choice = people["choice"].dropna().map({"bus": 0, "car": 1, "walk": 2})
    nominal = sm.MNLogit(choice, x.loc[choice.index, ["const", "x"]]).fit(disp=False)
    count = sm.Poisson(people["events"], x[["const", "x"]], missing="drop").fit(disp=False)
    expected = {
        "slope[y1~x]#1": first.params["x"],
        "slope[y1~z]": first.params["z"],
        "var[y1]#1": first.ssr / first.nobs,
        "slope[passed~x]": binary.params["x"],
        "slope[choice=walk~x]": nominal.params.loc["x", 1],
        "intercept[events]#1": count.params["const"],
        "slope[events~x]#1": count.params["x"],
    }
    assert fit.loglik == pytest.approx(sum(peer.llf for peer in (first, second, binary, nominal, count)), abs=1e-6)
    assert {name: oracles.estimates(fit)[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_a_factor_regression_recovers_the_truth(factor):
    truth = {"loading[f3~f]": -1.2, "intercept[f]#2": 3, "slope[f~x]#1": 0.8, "slope[f~x]#2": -0.4, "var[f1]": 0.36}
    found = factor.parameters().loc[list(truth)]
    assert ((found["estimate"] - list(truth.values())).abs() < 3.5 * found["se"]).all()


@pytest.mark.slow
def test_fixed_loadings_give_a_growth_mixture(people):
    loadings = {"level": dict.fromkeys(WAVES, 1), "growth": dict(zip(WAVES, range(4), strict=True))}
    fit = lj.Mixture([lj.Factor(loadings, variances="equal")], 2).fit(people, starts=8)
    held = [name for name in oracles.estimates(fit) if name.startswith(("loading", "intercept"))]
    assert fit.n_params == 1 + 4 + 3 + 4
    oracles.Mixture(2, oracles.factor(people, WAVES, ["level", "growth"])).assert_maximum(fit, held)


@pytest.mark.parametrize(("name", "item"), [("regressions", "y1"), ("factor", "f1")])
@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_the_units_of_responses_and_predictors_do_not_matter(request, people, name, item, scale):
    fit = request.getfixturevalue(name)
    data = people.assign(**{item: scale * people[item]}, x=people["x"] / scale)
    assert fit.model.fit(data, starts=8).loglik + len(data) * np.log(scale) == pytest.approx(fit.loglik, abs=1e-5)


@pytest.mark.parametrize("name", ["regressions", "factor"])
@pytest.mark.parametrize("predictor", ["x", "z"])
def test_a_predictor_that_is_a_calendar_year_is_no_harder_to_fit(request, people, name, predictor):
    fit = request.getfixturevalue(name)
    shifted = fit.model.fit(people.assign(**{predictor: people[predictor] + 2020}), starts=8)
    assert shifted.loglik == pytest.approx(fit.loglik, abs=1e-5)
    assert shifted.starts["best"].sum() == fit.starts["best"].sum()


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: lj.Regression("y ~ x", varying=["w"]), "'w'"),
        (lambda: lj.Regression("y ~ x", response="logit"), "'logit'"),
        (lambda: lj.Regression("x + z"), "left"),
        (lambda: lj.Factor({"f": ["a", "b"]}, regression="g ~ x"), "'g'"),
        (lambda: lj.Factor({"f": {"a": None, "b": None}}), "'f'"),
        (lambda: lj.Gaussian(["a", "b"], covariances={("a", "c"): "free"}), "'c'"),
        (lambda: lj.Mixture([lj.Gaussian(["a"]), lj.Poisson(["a"])]), "'a'"),
        (lambda: lj.LCA(["a", "b"], covariates="a + x"), "'a'"),
    ],
)
def test_an_impossible_model_is_refused_by_name(build, named):
    with pytest.raises(ValueError, match=named):
        build()
