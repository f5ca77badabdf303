"""Classification, separation and the fit to the data."""

import inference_oracles as slow
import numpy as np
import pandas as pd
import pytest
from inference_oracles import ITEMS, SCORES, people
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import lcmjax as lj

COMPLETE, GAPS = people(), people(1500, missing=0.1)
CELLS = slow.all_cells(COMPLETE, ITEMS)
LCA = lj.LCA(ITEMS, 2)
LPA = lj.LPA(SCORES, 2, variances="free", covariances="free")


def values(fit):
    return dict(fit.parameters()["estimate"])


def implied(fit, rows):
    return slow.joint(values(fit), rows, fit.classes)


@pytest.fixture(scope="module")
def fit():
    return LCA.fit(COMPLETE, starts=8).relabel([2, 1])


@pytest.fixture(scope="module")
def gappy():
    return LCA.fit(GAPS, starts=8)


@pytest.fixture(scope="module")
def saturated():
    return slow.saturated(GAPS, CELLS)


@pytest.fixture(scope="module")
def profiles():
    return LPA.fit(people(missing=0.1).dropna(subset=SCORES, how="all"), starts=8).relabel([2, 1])


@pytest.fixture(scope="module")
def assigned(fit):
    """Posterior probabilities summed by modal class, which is in the rows."""
    posterior = implied(fit, COMPLETE) / implied(fit, COMPLETE).sum(1, keepdims=True)
    return pd.DataFrame(posterior).groupby(posterior.argmax(1)).sum().to_numpy()


def test_average_posteriors_are_by_modal_class(fit, assigned):
    assert_allclose(fit.classification("average_posterior"), assigned / assigned.sum(1, keepdims=True))


def test_classification_probabilities_and_logits_are_by_true_class(fit, assigned):
    expected = (assigned / assigned.sum(0)).T
    assert_allclose(fit.classification("probabilities"), expected)
    assert_allclose(fit.classification("logits"), np.log(expected / expected[:, -1:]))


def test_modal_shares_avepp_and_occ(fit, assigned):
    avepp, shares = np.diag(assigned) / assigned.sum(1), assigned.sum(0) / 400
    expected = [assigned.sum(1) / 400, avepp, np.exp(special.logit(avepp) - special.logit(shares))]
    assert_allclose(fit.classification()[["modal_share", "AvePP", "OCC"]].T, expected, rtol=1e-5)


@pytest.mark.parametrize("table", ["classification", "goodness_of_fit", "patterns", "bivariate_residuals"])
def test_frequencies_count_as_repeated_rows(table):
    fits = LCA.fit(GAPS, starts=8, frequencies="count"), LCA.fit(slow.expanded(GAPS), starts=8)
    assert_allclose(*(pd.DataFrame(getattr(own, table)()).select_dtypes("float") for own in fits), rtol=1e-4, atol=1e-4)


def test_a_categorical_item_is_as_homogeneous_as_its_commonest_answer(fit):
    expected = [max(values(fit)[f"prob[e={level}]#{k}"] for level in range(3)) for k in (1, 2)]
    assert_allclose(fit.homogeneity().query("variable == 'e'")["value"], expected)


@pytest.mark.slow
def test_a_score_is_as_homogeneous_as_its_share_of_the_variance(profiles):
    share, mean, var = (
        np.array([values(profiles)[f"{n}#{k}"] for k in (1, 2)]) for n in ("share", "mean[y1]", "var[y1]")
    )
    total = share @ (var + mean**2) - (share @ mean) ** 2
    assert_allclose(profiles.homogeneity().query("variable == 'y1'")["value"], var / total)


def test_items_separate_classes_by_an_odds_ratio_with_an_interval(fit):
    oracle = slow.Likelihood(values(fit), COMPLETE, 2)
    log, variance = oracle.delta(lambda p: special.logit(p["prob[a=1]#1"]) - special.logit(p["prob[a=1]#2"]))
    row = fit.separation().query("variable == 'a' and level == 1")[["estimate", "ci_low", "ci_high"]]
    assert_allclose(row.iloc[0], np.exp(stats.norm.ppf([0.5, 0.025, 0.975], log, variance[0] ** 0.5)), rtol=1e-4)


def test_scores_separate_classes_by_a_standardised_distance(profiles):
    p = values(profiles)
    pooled = np.sqrt(p["share#1"] * p["var[y1]#1"] + p["share#2"] * p["var[y1]#2"])
    assert profiles.separation()["estimate"][0] == pytest.approx(abs(p["mean[y1]#1"] - p["mean[y1]#2"]) / pooled)


def test_g2_and_pearson_are_those_of_the_whole_table(fit):
    observed, expected = slow.compatible(COMPLETE, CELLS).sum(0), 400 * implied(fit, CELLS).sum(1)
    table, g2 = fit.goodness_of_fit(), 2 * special.xlogy(observed, observed / expected).sum()
    assert_allclose(table[["pearson", "pearson_p"]], stats.chisquare(observed, expected, ddof=13))
    assert_allclose(table[["G2", "df", "G2_p", "G2_BIC"]], [g2, 34, stats.chi2.sf(g2, 34), g2 + 13 * np.log(400)])


def test_with_gaps_the_statistics_are_against_the_saturated_model(gappy, saturated):
    g2 = 2 * (np.log(slow.compatible(GAPS, CELLS) @ saturated).sum() - gappy.loglik)
    pearson = slow.pearson(GAPS, CELLS, implied(gappy, CELLS).sum(1)) - slow.pearson(GAPS, CELLS, saturated)
    assert_allclose(gappy.goodness_of_fit()[["G2", "pearson", "df"]], [g2, pearson, 34], atol=1e-3)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_g2_of_seventy_items_needs_no_table(missing):
    """Every row contradicts every other, so the saturated model gives each a chance of 1 / n."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(200, 70))).mask(rng.random((200, 70)) < missing).add_prefix("q")
    fit = lj.LCA(list(data), 1).fit(data, starts=1)
    assert_allclose(fit.goodness_of_fit()[["G2", "df"]], [2 * (-200 * np.log(200) - fit.loglik), 2.0**70])


def test_an_enumeration_has_the_statistics_as_columns(gappy):
    expected = gappy.goodness_of_fit()
    assert_allclose(lj.enumerate_classes(LCA, GAPS, starts=8).fits[expected.index].iloc[1], expected, rtol=1e-5)


def test_continuous_items_have_no_g2(profiles):
    with pytest.raises(ValueError, match="categorical"):
        profiles.goodness_of_fit()


def test_patterns_are_counted_commonest_first(gappy):
    assert gappy.patterns()["observed"].tolist() == GAPS.value_counts(ITEMS, dropna=False).tolist()


def test_a_pattern_is_expected_among_those_with_the_same_gaps(gappy):
    table = gappy.patterns()
    rows = table[ITEMS].astype(float)
    peers = (rows.isna().to_numpy()[:, None] == GAPS[ITEMS].isna().to_numpy()).all(2).sum(1)
    assert_allclose(table["expected"], peers * implied(gappy, rows).sum(1))


def test_a_pattern_has_the_modal_class_of_its_people(fit):
    table = fit.patterns()
    assert table["latent_class"].tolist() == (implied(fit, table[ITEMS].astype(float)).argmax(1) + 1).tolist()


def test_bivariate_residuals_use_the_margins_of_the_saturated_model(gappy, saturated):
    cells = CELLS.assign(observed=saturated, expected=implied(gappy, CELLS).sum(1))
    observed, expected = 1500 * cells.groupby(["a", "e"])[["observed", "expected"]].sum().to_numpy().T
    pearson, g2 = (stats.power_divergence(observed, expected, lambda_=power).statistic for power in (1, 0))
    row = gappy.bivariate_residuals().set_index(["first", "second"]).loc["a", "e"]
    assert_allclose(row[["pearson", "G2", "df", "BVR"]], [pearson, g2, 2, pearson / 2], atol=1e-3)


def test_a_locally_dependent_pair_is_ranked_first():
    data = GAPS.assign(d=GAPS["c"].where(GAPS.index % 3 == 0, GAPS["d"]))
    assert LCA.fit(data, starts=8).bivariate_residuals().loc[0, ["first", "second"]].tolist() == ["c", "d"]


def test_residuals_of_a_diagonal_model_are_the_covariances_within_class():
    fit = lj.LPA(SCORES, 2).fit(COMPLETE, starts=8).relabel([2, 1])
    weights = implied(fit, COMPLETE)[:, 0] / implied(fit, COMPLETE).sum(1)
    expected = np.cov(COMPLETE[SCORES].T, aweights=weights, ddof=0)[np.triu_indices(3, 1)]
    assert_allclose(fit.residuals().query("kind == 'cov' and latent_class == 1")["residual"], expected)


def test_the_whole_sample_is_expected_to_have_the_moments_of_the_mixture():
    fit = LPA.fit(COMPLETE, starts=8)
    table = fit.residuals().query("latent_class == 'all' and kind == 'cov'")
    expected = COMPLETE[SCORES].cov(ddof=0).to_numpy()[np.triu_indices(3, 1)]
    assert_allclose(table[["observed", "expected"]].T, [expected, expected], rtol=1e-5)


@pytest.mark.slow
def test_the_fit_indices_of_a_factor_analysis():
    rng, n = np.random.default_rng(0), 300
    y = rng.normal(size=(n, 1)) + rng.normal(size=(n, 4)) + rng.normal(size=(n, 1)) * [0, 0, 0.7, 0.7]
    seen = np.cov(y.T, ddof=0)
    model = slow.factor_analysis(seen)
    chi, null = (2 * (slow.normal_loglik(y, seen) - slow.normal_loglik(y, own)) for own in (model, seen * np.eye(4)))
    low, high = (optimize.brentq(lambda x, q=q: stats.ncx2.cdf(chi, 2, x) - q, 1e-9, 200) for q in (0.95, 0.05))
    expected = {
        "chi_square": chi,
        "df": 2,
        "RMSEA": np.sqrt((chi - 2) / (2 * n)),
        "RMSEA_low": np.sqrt(low / (2 * n)),
        "RMSEA_high": np.sqrt(high / (2 * n)),
        "CFI": 1 - (chi - 2) / (null - 6),
        "TLI": (null / 6 - chi / 2) / (null / 6 - 1),
        "SRMR": np.sqrt((np.triu(seen - model) ** 2 / np.outer(np.diag(seen), np.diag(seen))).sum() / 14),
    }
    fit = lj.Mixture(lj.Factor({"f": list("abcd")}), 1).fit(pd.DataFrame(y, columns=list("abcd")), starts=2)
    assert dict(fit.with_errors("observed").goodness_of_fit()[list(expected)]) == pytest.approx(expected, rel=1e-4)
    shown = dict(line.split() for line in repr(fit.goodness_of_fit()).splitlines()[1:])
    assert (shown["df"], shown["CFI"]) == ("2", f"{fit.goodness_of_fit()['CFI']:.3f}")
    assert not any("e" in value for value in shown.values())
