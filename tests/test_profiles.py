"""Latent profiles: covariance structures, missing cells, units and spurious maxima."""

import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

import lcmjax as lj
from lcmjax.families.normal.collapse import find_collapse

ITEMS = list("xyz")


@pytest.mark.parametrize(
    ("variances", "covariances", "n_params"),
    [
        ("equal", "zero", 10),
        ("free", "zero", 13),
        ("equal", "equal", 13),
        ("free", "equal", 16),
        ("equal", "free", 16),
        ("free", "free", 19),
        ("free", {("x", "y"): "free", ("z", "y"): "equal"}, 16),
    ],
    ids=str,
)
def test_each_structure_maximises_the_full_information_likelihood(scores, variances, covariances, n_params):
    fit = lj.LPA(ITEMS, 2, variances=variances, covariances=covariances).fit(scores, starts=8)
    assert fit.n_params == n_params
    oracles.Mixture(2, oracles.gaussian(scores, ITEMS)).assert_maximum(fit)


def test_the_oracle_integrates_missing_cells_out():
    matrix = np.array([[2, 0.5, 0.3], [0.5, 1, 0.2], [0.3, 0.2, 3]])
    expected = stats.multivariate_normal.logpdf([1, -2], cov=matrix[::2, ::2])
    assert oracles.normal_logpdf(np.array([[1, np.nan, -2]]), matrix)[0] == pytest.approx(expected)


def test_complete_data_agree_with_scikit_learn(scores):
    complete = scores.dropna()
    fit = lj.LPA(ITEMS, 2, variances="free", covariances="free").fit(complete, starts=8)
    peer = GaussianMixture(2, covariance_type="full", tol=1e-12, reg_covar=0, random_state=0).fit(complete)
    assert (fit.loglik, fit.criteria["BIC"]) == pytest.approx(
        (peer.score(complete) * len(complete), peer.bic(complete)), abs=1e-5
    )


@pytest.mark.slow
def test_over_a_hundred_parameters_and_many_missingness_patterns():
    rng, items = np.random.default_rng(0), list("abcdefgh")
    member = rng.choice(3, 450)
    centres, loadings = 3 * rng.normal(size=(3, 8)), 0.7 * rng.choice([-1, 1], (3, 8))
    values = centres[member] + loadings[member] * rng.normal(size=(450, 1)) + rng.normal(size=(450, 8))
    data = pd.DataFrame(values, columns=items).mask(rng.random((450, 8)) < 0.15)
    fit = lj.LPA(items, 3, variances="equal", covariances="free").fit(data, starts=6)
    assert fit.n_params == 2 + 24 + 8 + 84
    oracles.Mixture(3, oracles.gaussian(data, items)).assert_maximum(fit)


@pytest.mark.parametrize(("variances", "covariances"), [("free", "zero"), ("free", "free"), ("equal", "free")])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-6), (0, 1e9), (1e9, 1)])
def test_the_units_of_an_item_change_nothing_else(scores, variances, covariances, shift, scale):
    model = lj.LPA(ITEMS, 2, variances=variances, covariances=covariances)
    plain, moved = (model.fit(data, starts=8) for data in (scores, scores.assign(x=shift + scale * scores["x"])))
    assert moved.loglik + len(scores) * np.log(scale) == pytest.approx(plain.loglik, abs=1e-4)
    np.testing.assert_allclose(moved.predict_proba(), plain.predict_proba(), atol=1e-5)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-6), (0, 1e9), (1e9, 1)])
def test_standard_errors_follow_the_units(scores, shift, scale):
    model, names = lj.LPA(ITEMS, 2, variances="free"), ["mean[x]#2", "var[x]#2", "mean[y]#2"]
    plain, moved = (model.fit(data, starts=8) for data in (scores, scores.assign(x=shift + scale * scores["x"])))
    expected = plain.parameters()["se"][names] * [scale, scale**2, 1]
    np.testing.assert_allclose(moved.parameters()["se"][names], expected, rtol=1e-4)


def test_a_class_on_a_ceiling_is_set_aside(scores):
    capped = scores.assign(x=scores["x"].clip(upper=scores["x"].quantile(0.9)))
    fit = lj.LPA(ITEMS, 3, variances="free").fit(capped, starts=96)
    aside = fit.starts.query("status == 'set aside'")
    assert aside["loglik"].max() > fit.loglik
    assert aside["reason"].str.contains(r"\bx\b").any()
    assert min(oracles.estimates(fit)[f"var[x]#{k}"] for k in (1, 2, 3)) > 0.01
    assert "Set aside" in str(fit.summary())


def test_a_few_close_points_do_not_become_a_class(scores):
    trio = pd.DataFrame(np.random.default_rng(0).normal([2, 1.5, -1.5], 1e-3, (3, 3)), columns=ITEMS)
    fit = lj.LPA(ITEMS, 3, variances="free").fit(
        pd.concat([scores, trio]),
        starts=24,
        init={"share#3": 0.01, "var[*]#3": 1e-4, "mean[x]#3": 2, "mean[y]#3": 1.5, "mean[z]#3": -1.5},
    )
    assert fit.starts.query("kind == 'init'")["status"].tolist() == ["set aside"]
    assert fit.proportions.min() * fit.n_obs > 10


@pytest.mark.parametrize("covariances", ["zero", "free"])
def test_a_truly_tight_class_is_found(scores, covariances):
    tight = pd.DataFrame(np.random.default_rng(0).normal([1, 1, 0], 1 / 30, (60, 3)), columns=ITEMS)
    fit = lj.LPA(ITEMS, 3, variances="free", covariances=covariances).fit(pd.concat([scores, tight]), starts=24)
    assert fit.proportions[3] * fit.n_obs == pytest.approx(60, abs=2)
    assert oracles.estimates(fit)["var[x]#3"] == pytest.approx(tight["x"].var(ddof=0), rel=0.1)


def test_predictions_for_a_new_missingness_pattern_follow_bayes_rule(scores):
    fit = lj.LPA(ITEMS, 2, variances="free", covariances="free").fit(scores, starts=8)
    new = scores.dropna().head(20).assign(x=np.nan)
    expected = oracles.Mixture(2, oracles.gaussian(new, ITEMS)).posterior(oracles.estimates(fit))
    np.testing.assert_allclose(fit.predict_proba(new), expected, atol=1e-9)


def test_a_missing_value_code_in_new_rows_draws_a_warning(scores):
    coded = scores.fillna({"y": -99})
    with pytest.warns(lj.FitWarning, match="'y' holds -99"):
        lj.LPA(ITEMS, 2).fit(scores, starts=8).predict(coded)
    lj.LPA(ITEMS, 1).fit(coded, not_missing=[-99]).predict(coded)


def test_simulated_scores_have_the_fitted_covariances(scores):
    fit = lj.LPA(ITEMS, 2, variances="free", covariances="free").fit(scores, starts=8)
    drawn = fit.simulate(20_000, seed=0).query("latent_class == 2")
    np.testing.assert_allclose(drawn[ITEMS].cov(), oracles.covariance(oracles.estimates(fit), ITEMS, 2), atol=0.15)


@pytest.mark.parametrize(("complete", "flat", "is_spurious"), [(8, True, True), (80, True, False), (8, False, False)])
def test_a_flat_class_rests_only_on_the_people_who_have_all_its_items(complete, flat, is_spurious):
    """The second class is flat across the three items, or tight in each. A row with a gap shows only the latter."""
    y = np.random.default_rng(0).normal(size=(3, 400))
    y[np.arange(200 - complete) % 3, np.arange(200 + complete, 400)] = np.nan
    covariances = np.array([np.eye(3), np.eye(3) - (1 - 1e-6) / 3 if flat else 1e-3 * np.eye(3)])
    people = np.eye(2).repeat(200, 1)
    found = find_collapse(ITEMS, np.linalg.diagonal(covariances).T, covariances, y, lambda: people)
    assert (found is not None) == is_spurious
