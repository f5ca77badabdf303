"""Standard errors against finite differences, statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_oracles import ITEMS, SCORES, Likelihood, people
from numpy.testing import assert_allclose
from scipy import special, stats

import lcmjax as lj

DATA = people(missing=0.1).dropna(subset=SCORES, how="all")
LCA = lj.LCA(ITEMS, 2)
LPA = lj.LPA(SCORES, 2, variances="free", covariances="free")


def oracle_of(fit, data=DATA, **options):
    return Likelihood(fit.parameters()["estimate"], data, fit.classes, **options)


@pytest.fixture(scope="module")
def fit():
    return LCA.fit(DATA, starts=8)


@pytest.fixture(scope="module")
def oracle(fit):
    return oracle_of(fit)


@pytest.fixture(scope="module")
def profiles():
    return LPA.fit(DATA, starts=8)


@pytest.fixture(scope="module")
def boundary():
    data = DATA.assign(a=DATA["a"] * DATA["true"] * (DATA[["b", "c", "d"]].sum(axis=1) >= 2))
    return LCA.fit(data, starts=8), data


def test_the_oracle_has_the_likelihood_of_the_fit(fit, oracle):
    assert oracle.logliks(oracle.theta).sum() == pytest.approx(fit.loglik, abs=1e-8)


def test_the_default_errors_are_the_sandwich(fit, oracle):
    assert_allclose(fit.parameters()["se"], oracle.se(), rtol=1e-4)


def test_observed_errors_invert_the_information(fit, oracle):
    assert_allclose(fit.with_errors("observed").parameters()["se"], oracle.se(covariance=oracle.inverse), rtol=1e-4)


def test_outer_product_errors_invert_the_squared_scores(fit, oracle):
    expected = oracle.se(covariance=np.linalg.inv(oracle.meat()))
    assert_allclose(fit.with_errors("outer_product").parameters()["se"], expected, rtol=1e-4)


def test_with_errors_leaves_the_first_fit_robust(fit):
    before = fit.parameters()
    fit.with_errors("observed").parameters()
    pd.testing.assert_frame_equal(fit.parameters(), before)


def test_an_unknown_kind_of_error_lists_the_kinds(fit):
    with pytest.raises(ValueError, match="outer_product"):
        fit.with_errors("MLF")


def test_the_covariance_matrix_is_the_sandwich(fit, oracle):
    assert_allclose(fit.covariance(), oracle.delta(lambda p: list(p.values()))[1], atol=1e-7)


def test_the_scaling_factor_is_the_mean_eigenvalue(fit, oracle):
    assert fit.scaling_factor == pytest.approx(oracle.trace / len(oracle.free), rel=1e-5)


def test_intervals_of_probabilities_are_symmetric_in_the_logit(fit):
    table = fit.parameters(ci_level=0.9)
    p = table["estimate"].to_numpy()
    expected = special.expit(stats.norm.interval(0.9, special.logit(p), table["se"] / (p * (1 - p))))
    assert_allclose(table[["ci_low", "ci_high"]].T, expected)


def test_a_confidence_level_in_percent_is_refused(fit):
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.parameters(ci_level=95)


def test_thresholds_are_cumulative_logits(fit, oracle):
    def logits(p):
        return [special.logit(sum(p[f"prob[e={n}]#{k}"] for n in range(top))) for top in (1, 2) for k in (1, 2)]

    table = fit.thresholds().query("variable == 'e'")
    assert_allclose(table[["estimate", "se"]].T, [logits(oracle.estimates), oracle.se(logits)], rtol=1e-4)


def test_relabelling_moves_the_errors_with_their_classes(fit):
    swapped = fit.relabel([2, 1]).parameters()["se"]
    assert swapped["prob[a=1]#1"] == pytest.approx(fit.parameters()["se"]["prob[a=1]#2"])


def test_correlated_scores_with_every_pattern_of_gaps(profiles):
    assert_allclose(profiles.parameters()["se"], oracle_of(profiles).se(), rtol=2e-4)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-6), (0, 1e9), (1e9, 1)])
def test_errors_follow_the_units_of_an_item(profiles, shift, scale):
    moved = LPA.fit(DATA.assign(y1=shift + scale * DATA["y1"]), starts=8).parameters()["se"]
    power = moved.index.str.contains("y1") * (1 + moved.index.str.startswith("var"))
    assert_allclose(moved / float(scale) ** power, profiles.parameters()["se"], rtol=1e-4)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-6), (0, 1e9), (1e9, 1)])
def test_tests_do_not_depend_on_the_units_of_an_item(profiles, shift, scale):
    moved = LPA.fit(DATA.assign(y1=shift + scale * DATA["y1"]), starts=8)

    def effect_size(p):
        return (p["mean[y1]#1"] - p["mean[y1]#2"]) / p["var[y1]#1"] ** 0.5

    assert_allclose(moved.derive(d=effect_size)["z"], profiles.derive(d=effect_size)["z"], rtol=1e-4)


def test_errors_under_constraints():
    fit = LCA.constrain({"prob[a=1]#1": 0.2}, [["prob[b=1]#2", "prob[c=1]#2"]]).fit(DATA, starts=8)
    oracle = oracle_of(fit, held=["prob[a=1]#1"], tied={"prob[c=1]#2": "prob[b=1]#2"})
    table = fit.parameters()
    assert table.index[table["note"] == "fixed"].tolist() == ["prob[a=0]#1", "prob[a=1]#1"]
    assert_allclose(table["se"].fillna(0), oracle.se(), rtol=1e-4)


def test_a_boundary_estimate_is_flagged_and_still_counted(boundary):
    fit, table = boundary[0], boundary[0].parameters()
    assert table.index[table["se"].isna()].tolist() == ["prob[a=0]#1", "prob[a=1]#1"]
    assert (table.loc["prob[a=1]#1", "note"], fit.n_params) == ("boundary", 13)


def test_a_boundary_estimate_is_held_for_the_other_errors(boundary):
    oracle = oracle_of(*boundary, held=["prob[a=1]#1"])
    assert_allclose(boundary[0].parameters()["se"].fillna(0), oracle.se(), rtol=1e-4)
    assert boundary[0].scaling_factor == pytest.approx((oracle.trace + 1) / 13, rel=1e-5)


def test_a_threshold_on_the_boundary_is_infinite(boundary):
    assert boundary[0].thresholds().loc[0, ["estimate", "note"]].tolist() == [np.inf, "boundary"]


def test_a_wald_test_of_a_boundary_estimate_is_refused(boundary):
    with pytest.raises(ValueError, match="boundary"):
        boundary[0].wald(equal="prob[a=1]#*")


def test_a_function_that_explodes_on_the_boundary_has_no_error(boundary):
    row = boundary[0].derive(ratio=lambda p: p["prob[a=1]#2"] / (p["prob[a=1]#1"] + 1e-300)).iloc[0]
    assert row["note"] == "boundary"
    assert np.isnan(row["se"])


@pytest.mark.slow
def test_a_singular_information_names_only_the_parameters_involved():
    """Nobody has both y1 and y2, so nothing tells their covariance."""
    half = DATA.index % 2 == 0
    data = DATA.assign(y1=DATA["y1"].where(half), y2=DATA["y2"].where(~half))
    with pytest.warns(lj.FitWarning, match=r"cov\[y1,y2\]"):
        fit = LPA.fit(data, starts=8)
    table = fit.parameters()
    assert table.index[table["se"].isna()].tolist() == ["cov[y1,y2]#1", "cov[y1,y2]#2"]
    assert np.isnan(fit.scaling_factor)


def test_more_parameters_than_cells_give_no_errors():
    with pytest.warns(lj.FitWarning, match="not identified"):
        fit = lj.LCA(["a", "b"], 2).fit(DATA, starts=8)
    assert fit.parameters()["se"].isna().all()


def test_one_class_has_binomial_errors():
    p, n = DATA["a"].mean(), DATA["a"].count()
    se = lj.LCA(ITEMS, 1).fit(DATA, starts=2).parameters()["se"]
    assert se["prob[a=1]#1"] == pytest.approx(np.sqrt(p * (1 - p) / n))


@pytest.mark.parametrize(("item", "response", "peer"), [("y1", "normal", smf.ols), ("a", "binary", smf.logit)])
def test_a_one_class_regression_has_the_robust_errors_of_statsmodels(item, response, peer):
    data, formula = people(), f"{item} ~ x + female"
    table = lj.Mixture(lj.Regression(formula, response=response), 1).fit(data, starts=2).parameters()
    expected = peer(formula, data).fit(cov_type="HC0", disp=False).bse
    assert_allclose(table.query("kind in ('intercept', 'slope')")["se"], expected, rtol=1e-5)


def test_errors_of_many_items_in_one_class_are_the_textbook_ones():
    rng, n = np.random.default_rng(0), 150
    data = pd.DataFrame(rng.normal(size=(n, 170)) * np.logspace(-3, 3, 170)).add_prefix("y")
    table = lj.LPA(data.columns, 1).fit(data, starts=1).with_errors("observed").parameters()
    assert_allclose(table["se"][table["kind"] == "mean"], data.std(ddof=0) / np.sqrt(n), rtol=1e-6)
    assert_allclose(table["se"][table["kind"] == "var"], data.var(ddof=0) * np.sqrt(2 / n), rtol=1e-6)
