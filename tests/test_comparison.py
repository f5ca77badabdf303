"""Likelihood-ratio tests: of nested models, of a covariate, and of the number of classes."""

import numpy as np
import pytest
from inference_oracles import ITEMS, Likelihood, expanded, people, survey_meat
from numpy.testing import assert_allclose
from scipy import linalg, stats

import lcmjax as lj

DATA = people(missing=0.1)
MODEL = lj.LCA(ITEMS, 2)
TIED = MODEL.constrain(equal=[["prob[a=1]#1", "prob[b=1]#1"], ["prob[a=1]#2", "prob[b=1]#2"]])
TERMS = "x * female + I(x ** 2)"


def fitted(model, data=DATA, **options):
    return model.fit(data, starts=8, **options)


def oracle_of(fit, **options):
    return Likelihood(fit.parameters()["estimate"], DATA, fit.classes, **options)


@pytest.fixture(scope="module")
def full():
    return fitted(MODEL)


@pytest.fixture(scope="module")
def nested():
    return fitted(TIED)


@pytest.fixture(scope="module")
def single():
    return fitted(lj.LCA(ITEMS, 1))


@pytest.fixture(scope="module")
def oracles(nested, full):
    return oracle_of(nested, tied={f"prob[b=1]#{k}": f"prob[a=1]#{k}" for k in (1, 2)}), oracle_of(full)


@pytest.fixture(scope="module")
def predicted():
    data = DATA.assign(group=DATA["group"].mask(DATA.index < 30))
    return fitted(lj.LCA(ITEMS, 2, covariates=f"{TERMS} + C(group)"), data)


def test_the_plain_test_is_twice_the_difference(nested, full):
    test, statistic = lj.compare(nested, full), 2 * (full.loglik - nested.loglik)
    assert (test.plain_statistic, test.df, test.plain_p) == pytest.approx((statistic, 2, stats.chi2.sf(statistic, 2)))


@pytest.mark.parametrize("cluster", [None, "school"])
def test_the_scaled_test_is_satorra_and_bentlers(oracles, cluster):
    few, many = (np.trace(own.inverse @ own.meat(cluster and DATA[cluster])) for own in oracles)
    test = lj.compare(fitted(TIED, cluster=cluster), fitted(MODEL, cluster=cluster))
    expected = test.plain_statistic / ((many - few) / 2)
    assert (test.statistic, test.p) == pytest.approx((expected, stats.chi2.sf(expected, 2)), rel=1e-3)


def test_without_robust_errors_the_test_is_plain(nested, full):
    test = lj.compare(nested.with_errors("observed"), full.with_errors("observed"))
    assert test.p == test.plain_p


def test_the_plain_test_has_no_p_value_under_a_design():
    test = lj.compare(fitted(TIED, weights="weight"), fitted(MODEL, weights="weight"))
    assert np.isnan(test.plain_p)
    assert "not valid" in repr(test)


def test_the_criteria_are_side_by_side(nested, full):
    expected = [-2 * fit.loglik + size * np.log(400) for fit, size in [(nested, 11), (full, 13)]]
    assert_allclose(lj.compare(nested, full).fits["BIC"], expected)


@pytest.mark.parametrize("data", [DATA[::-1], DATA.astype({"a": "Int64"})], ids=["reversed", "integers"])
def test_how_the_rows_are_stored_does_not_matter(nested, full, data):
    assert lj.compare(nested, fitted(MODEL, data)).p == pytest.approx(lj.compare(nested, full).p, rel=1e-4)


@pytest.mark.parametrize("data", [DATA[1:], people(seed=1, missing=0.1)], ids=["fewer", "as many"])
def test_fits_on_different_rows_are_refused(nested, data):
    with pytest.raises(ValueError, match="different rows"):
        lj.compare(nested, fitted(MODEL, data))


@pytest.mark.parametrize(
    "options",
    [{}, {"strata": "school"}, {"cluster": "school", "data": DATA.assign(school=DATA.index // 10)}],
    ids=["none", "another role", "other clusters"],
)
def test_fits_with_different_designs_are_refused(options):
    nested, full = fitted(TIED, **options), fitted(MODEL, cluster="school")
    with pytest.raises(ValueError, match="different"):
        lj.compare(nested, full)


def test_a_chi_square_between_numbers_of_classes_is_refused(single, full):
    with pytest.raises(ValueError, match="not chi-square"):
        lj.compare(single, full)


def test_the_nested_fit_comes_first(nested, full):
    with pytest.raises(ValueError, match="must come first"):
        lj.compare(full, nested)


@pytest.mark.slow
def test_a_covariate_is_tested_on_the_rows_that_have_it(predicted):
    expected = lj.compare(fitted(lj.LCA(ITEMS, 2, covariates=TERMS), DATA[30:]), predicted)
    test = predicted.lrt("C(group)")
    assert (test.statistic, test.df) == pytest.approx((expected.statistic, 2), rel=1e-4)


@pytest.mark.slow
def test_dropping_every_term_leaves_the_model_without_covariates(predicted):
    test = predicted.relabel([2, 1]).lrt(["x", "female", "x:female", "I(x**2)", "C(group)"])
    assert (test.fits["loglik"]["nested"], test.df) == pytest.approx((fitted(MODEL, DATA[30:]).loglik, 6), abs=1e-5)


def test_an_unknown_term_lists_the_terms(predicted):
    with pytest.raises(ValueError, match="female"):
        predicted.lrt("age")


@pytest.mark.parametrize("cluster", [None, "school"])
def test_vlmr_refers_to_the_weighted_sum_of_chi_squares(single, oracles, cluster):
    one, zero, units = oracles[1], oracle_of(single), cluster and DATA[cluster]
    meat = survey_meat(np.c_[one.scores, zero.scores], units)
    weights = np.linalg.eigvals(linalg.block_diag(one.sandwich(units), -zero.sandwich(units)) @ meat).real
    test = lj.vlmr(fitted(single.model, cluster=cluster), fitted(MODEL, cluster=cluster))
    assert (test.mean, test.sd) == pytest.approx((weights.sum(), np.sqrt(2 * weights @ weights)), rel=1e-3)


def test_vlmr_p_values_match_simulated_sums(oracles, full):
    larger = lj.LCA(ITEMS, 3).fit(DATA, starts=64)
    table = larger.parameters()
    one, zero = oracle_of(larger, held=table.index[table["note"] == "boundary"]), oracles[1]
    meat, test = survey_meat(np.c_[one.scores, zero.scores]), lj.vlmr(full, larger)
    squares = np.random.default_rng(0).chisquare(1, (100_000, len(meat)))
    mplus, vuong = (
        squares @ np.linalg.eigvals(linalg.block_diag(a, -b) @ meat).real
        for a, b in [(one.sandwich(), zero.sandwich()), (one.inverse, zero.inverse)]
    )
    adjusted = test.statistic / (1 + 1 / (7 * np.log(400)))
    expected = [(mplus > test.statistic).mean(), (mplus > adjusted).mean(), (vuong > test.statistic).mean()]
    assert_allclose([test.p, test.lmr_p, test.vuong_p], expected, atol=0.005)


def test_vlmr_with_frequencies_is_that_of_repeated_rows(single):
    short = lj.vlmr(*(fitted(model, frequencies="count") for model in (single.model, MODEL)))
    long = lj.vlmr(*(fitted(model, expanded(DATA)) for model in (single.model, MODEL)))
    assert vars(short) == pytest.approx(vars(long), rel=1e-4, abs=1e-8)


def test_vlmr_needs_one_class_more(single, full):
    with pytest.raises(ValueError, match="one class more"):
        lj.vlmr(full, single)


def test_an_enumeration_has_vlmr_by_default():
    search = lj.enumerate_classes(lj.LCA(ITEMS), DATA, [2, 3], starts=64)
    assert search.fits["vlmr_p"].iloc[1] == pytest.approx(lj.vlmr(search[2], search[3]).p)


def test_an_enumeration_can_skip_the_tests():
    columns = lj.enumerate_classes(MODEL, DATA, starts=8, tests=()).fits.columns
    assert columns.intersection(["vlmr_p", "blrt_p", "G2"]).empty


def test_an_enumeration_tests_against_one_class_fewer_even_if_that_is_not_listed(full):
    search = lj.enumerate_classes(MODEL, DATA, [1, 3], starts=64)
    assert search.fits["vlmr_p"].iloc[1] == pytest.approx(lj.vlmr(full, search[3]).p, rel=1e-4)


def test_an_unknown_test_lists_the_tests():
    with pytest.raises(ValueError, match="blrt"):
        lj.enumerate_classes(MODEL, DATA, tests="lrt")
