"""Frequencies, sampling weights, clusters and strata."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from inference_oracles import ITEMS, Likelihood, expanded, people
from numpy.testing import assert_allclose

import lcmjax as lj

DATA = people(missing=0.05)
MODEL = lj.LCA(ITEMS, 2)
COLUMNS = {"weights": "weight", "cluster": "school", "strata": "region"}
DESIGNS = ["weights", "cluster", "strata", "weights strata", "weights cluster strata"]


def fitted(design="", data=DATA, model=MODEL, **options):
    return model.fit(data, starts=8, **{role: COLUMNS[role] for role in design.split()} | options)


def estimates_and_errors(fit):
    return fit.parameters()[["estimate", "se"]]


@pytest.fixture(scope="module")
def weighted():
    fit = fitted("weights")
    return fit, Likelihood(fit.parameters()["estimate"], DATA, 2, DATA["weight"] / DATA["weight"].mean())


@pytest.fixture(scope="module")
def clustered():
    return fitted("cluster")


def test_weights_are_scaled_to_sum_to_n(weighted):
    fit, oracle = weighted
    assert fit.loglik == pytest.approx(oracle.weights @ oracle.logliks(oracle.theta), abs=1e-8)


def test_the_estimates_zero_the_weighted_score(weighted):
    oracle = weighted[1]
    assert_allclose(oracle.inverse @ (oracle.weights @ oracle.scores), 0, atol=1e-5)


@pytest.mark.parametrize("design", DESIGNS)
def test_errors_are_the_survey_sandwich(design):
    fit, weights = fitted(design), DATA["weight"] if "weights" in design else 1
    oracle = Likelihood(fit.parameters()["estimate"], DATA, 2, weights)
    covariance = oracle.sandwich(*(DATA[COLUMNS[role]] if role in design else None for role in ("cluster", "strata")))
    assert_allclose(fit.parameters()["se"], oracle.se(covariance=covariance), rtol=1e-4)


@pytest.mark.parametrize("design", ["", *DESIGNS])
def test_frequencies_are_repeated_rows(design):
    short, long = fitted(design, frequencies="count"), fitted(design, expanded(DATA))
    assert_allclose(estimates_and_errors(short), estimates_and_errors(long), atol=1e-5)
    assert_allclose(short.criteria, long.criteria)


def test_the_unit_of_the_weights_does_not_matter(weighted):
    rescaled = fitted("weights", DATA.assign(weight=1e6 * DATA["weight"]))
    assert_allclose(estimates_and_errors(rescaled), estimates_and_errors(weighted[0]), atol=1e-5)


def test_rows_of_weight_zero_add_nothing():
    data = DATA.assign(weight=DATA["weight"] * (DATA.index >= 60))
    kept = fitted("weights", DATA[60:])
    assert_allclose(estimates_and_errors(fitted("weights", data)), estimates_and_errors(kept), atol=1e-5)


def test_clusters_are_summed_across_many_rows():
    """Copies of a person in the same cluster bring no information."""
    data = DATA.assign(person=DATA.index, count=3)
    copied = fitted(data=expanded(data), cluster="person").parameters()["se"]
    assert_allclose(copied, fitted().parameters()["se"] * np.sqrt(400 / 399), rtol=1e-4)


def test_cluster_labels_may_be_strings_and_rows_in_any_order(clustered):
    data = DATA.assign(school="s" + DATA["school"].astype(str)).sample(frac=1, random_state=0)
    assert_allclose(estimates_and_errors(fitted("cluster", data)), estimates_and_errors(clustered), atol=1e-5)


def test_cluster_labels_may_restart_in_each_stratum():
    restarted = fitted("cluster strata", DATA.assign(school=DATA["school"] // 4))
    assert_allclose(restarted.parameters()["se"], fitted("cluster strata").parameters()["se"])


def test_a_weighted_clustered_regression_matches_statsmodels():
    data = people(2000)
    fit = fitted("weights cluster", data, lj.Mixture(lj.Regression("y1 ~ x + female"), 1))
    options = {"groups": data["school"], "use_correction": False}
    peer = smf.wls("y1 ~ x + female", data, weights=data["weight"]).fit(cov_type="cluster", cov_kwds=options)
    table = fit.parameters().query("kind in ('intercept', 'slope')")
    assert_allclose(table[["estimate", "se"]].T, [peer.params, peer.bse * np.sqrt(40 / 39)], rtol=1e-5)


@pytest.mark.parametrize("role", COLUMNS)
def test_rows_without_a_design_value_are_left_out_and_counted(role):
    fit = fitted(role, DATA.assign(**{COLUMNS[role]: DATA[COLUMNS[role]].mask(DATA.index < 7)}))
    assert (fit.n_obs, sum(fit.left_out.values())) == (393, 7)


@pytest.mark.parametrize(
    ("design", "change", "message"),
    [
        ("weights", {"weight": DATA["weight"] - 1}, "negative"),
        ("weights", {"weight": 0}, "0 in every row"),
        ("weights", {"weight": DATA["weight"].mask(DATA.index == 3, np.inf)}, "weight"),
        ("weights", {"weight": DATA["weight"].mask(DATA.index < 3, 9999)}, "9999.*missing-value code"),
        ("cluster", {"school": DATA["region"]}, "too few clusters"),
        ("cluster strata", {"region": DATA["region"].mask(DATA["school"] == 0, 9)}, "one cluster"),
        ("strata", {"region": DATA["region"].mask(DATA.index == 0, 9)}, "one row"),
    ],
)
def test_an_unusable_design_is_refused(design, change, message):
    with pytest.raises(lj.DataError, match=message):
        fitted(design, DATA.assign(**change))


@pytest.mark.parametrize(("heavy", "real"), [(99, []), (999, [999])])
def test_a_real_weight_may_look_like_a_code(heavy, real):
    assert fitted("weights", DATA.assign(weight=np.where(DATA.index < 300, heavy, 1)), not_missing=real).converged


def test_few_clusters_draw_a_warning():
    with pytest.warns(lj.FitWarning, match="9 degrees of freedom"):
        fitted("cluster", DATA.assign(school=DATA["school"] % 10))


def test_a_wald_test_with_more_constraints_than_clusters_is_refused():
    with pytest.warns(lj.FitWarning, match="degrees of freedom"):
        fit = fitted("cluster", DATA.assign(school=DATA["school"] % 5))
    with pytest.raises(ValueError, match="clusters"):
        fit.wald(equal=[f"prob[{item}=1]#*" for item in ITEMS])


def test_model_based_errors_are_refused(clustered):
    with pytest.raises(ValueError, match="Only robust"):
        clustered.with_errors("observed")


def test_the_chi_square_of_fit_is_refused(clustered):
    with pytest.raises(ValueError, match="not valid"):
        clustered.goodness_of_fit()


def test_the_bootstrap_test_is_refused(clustered):
    with pytest.raises(ValueError, match="not valid"):
        lj.blrt(fitted("cluster", model=lj.LCA(ITEMS, 1)), clustered)


def test_an_enumeration_keeps_only_the_valid_tests():
    table = lj.enumerate_classes(MODEL, DATA, starts=8, cluster="school").fits
    assert table.columns.intersection(["vlmr_p", "G2", "blrt_p"]).tolist() == ["vlmr_p"]


def test_the_summary_states_the_design():
    assert "40 clusters (school), 4 strata (region)" in str(fitted("cluster strata").summary())
