"""The bootstrap likelihood-ratio test and the nonparametric bootstrap."""

import numpy as np
import pandas as pd
import pytest
from inference_oracles import ITEMS, expanded, people
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lcmjax as lj

DATA = people(missing=0.1)
NULL = people(classes=1)


def pair(data, covariates=None, **options):
    return [lj.LCA(ITEMS, k, covariates=covariates).fit(data, starts=32, **options) for k in (1, 2)]


@pytest.fixture(scope="module")
def fits():
    return pair(DATA)


@pytest.fixture(scope="module")
def null_test():
    return lj.blrt(*pair(NULL), 19, starts=4)


@pytest.fixture(scope="module")
def bootstrap(fits):
    return fits[1].bootstrap(100, starts=2)


def test_a_real_class_has_the_smallest_p_that_the_draws_allow(fits):
    test = lj.blrt(*fits, 9, starts=4)
    assert (test.statistic, test.p) == pytest.approx((2 * (fits[1].loglik - fits[0].loglik), 0.1))


def test_the_p_value_counts_the_data_among_the_draws(null_test):
    assert null_test.p == (1 + (null_test.statistics >= null_test.statistic).sum()) / 20


def test_the_interval_of_the_p_value_is_clopper_and_pearsons(null_test):
    assert null_test.p_interval == pytest.approx(stats.binomtest(null_test.exceedances, 19).proportion_ci())


def test_a_draw_depends_only_on_the_seed_and_its_number(null_test):
    assert_array_equal(lj.blrt(*pair(NULL), 5, starts=4).statistics, null_test.statistics[:5])


def test_another_seed_gives_other_draws(null_test):
    assert not np.isin(lj.blrt(*pair(NULL), 5, starts=4, seed=1).statistics, null_test.statistics).any()


def test_string_levels_give_the_draws_of_their_codes(fits):
    words = DATA[ITEMS].map({0: "disagree", 1: "neutral", 2: "sure"}.get)
    assert_allclose(*(lj.blrt(*own, 4, starts=4).statistics for own in (pair(words), fits)), atol=1e-3)


def test_frequencies_give_the_draws_of_repeated_rows():
    short, long = pair(DATA, frequencies="count"), pair(expanded(DATA))
    assert_allclose(*(lj.blrt(*own, 4, starts=4).statistics for own in (short, long)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:The model is not identified")
def test_the_draws_have_the_gaps_of_the_data():
    """With one answer from each person, a second class can gain nothing."""
    data = people(1000)[ITEMS].where(np.arange(1000)[:, None] % 5 == np.arange(5))
    assert_allclose(lj.blrt(*pair(data), 4, starts=4).statistics, 0, atol=1e-3)


@pytest.mark.slow
def test_a_model_with_covariates_can_be_tested():
    test = lj.blrt(*pair(DATA, "x * female + I(x ** 2) + C(group)"), 3, starts=4)
    assert (test.draws, test.p) == (3, 0.25)


def test_an_enumeration_reports_the_same_test(null_test):
    search = lj.enumerate_classes(lj.LCA(ITEMS, 2), NULL, starts=32, tests="blrt", blrt_draws=19, blrt_starts=4)
    assert search.fits[["blrt_p", "blrt_draws"]].iloc[1].tolist() == [null_test.p, 19]


def test_bootstrap_errors_are_near_the_sandwich(fits, bootstrap):
    # An SD from 100 draws has a relative error of 7%, so this is four of them.
    assert_allclose(bootstrap.parameters()["se"], fits[1].parameters()["se"], rtol=0.28)


def test_bootstrap_intervals_are_percentiles(bootstrap):
    assert_allclose(bootstrap.parameters(0.9)[["ci_low", "ci_high"]].T, np.quantile(bootstrap.draws, [0.05, 0.95], 0))


def test_classes_of_equal_size_do_not_swap_between_draws():
    data = DATA.groupby("true").head(180)
    draws = pair(data)[1].bootstrap(20, starts=4).draws
    assert (draws["share#1"] < 0.5).any()
    assert (draws["prob[b=1]#1"] > draws["prob[b=1]#2"]).nunique() == 1


def test_draws_follow_a_relabelled_fit(fits, bootstrap):
    swapped = fits[1].relabel([2, 1]).bootstrap(3, starts=2).draws
    assert_allclose(swapped["prob[a=1]#1"], bootstrap.draws["prob[a=1]#2"][:3], atol=1e-5)


@pytest.mark.slow
def test_bootstrap_slopes_are_against_the_chosen_reference():
    fit = pair(DATA, "x * female + I(x ** 2) + C(group)")[1]
    first, second = (own.bootstrap(3, starts=1).draws for own in (fit, fit.relabel(reference=2)))
    assert_allclose(first["slope[class~x]#2"], -second["slope[class~x]#1"])


def test_whole_clusters_are_resampled():
    """Everyone in a school gives one answer, so a draw's proportion is a whole number of its 39 schools."""
    fit = lj.LCA(ITEMS, 1).fit(NULL.assign(a=NULL["school"] % 2), starts=1, cluster="school")
    schools = 39 * fit.bootstrap(20, starts=1).draws["prob[a=1]#1"]
    assert schools.std() > 1
    assert_allclose(schools, schools.round(), atol=1e-4)


def test_resampling_keeps_the_sizes_of_the_strata():
    fit = lj.LCA(ITEMS, 1).fit(NULL.assign(a=NULL["region"] == 0), starts=1, cluster="school", strata="region")
    assert_allclose(fit.bootstrap(5, starts=1).draws["prob[a=True]#1"], 0.25, atol=1e-6)


def test_people_are_resampled_rather_than_rows_of_frequencies():
    table = NULL.value_counts(ITEMS).reset_index()
    se = lj.LCA(ITEMS, 1).fit(table, starts=1, frequencies="count").bootstrap(100, starts=1).parameters()["se"]
    assert se["prob[a=1]#1"] == pytest.approx(stats.sem(NULL["a"]), rel=0.28)


def test_the_same_seed_gives_the_same_bootstrap(fits):
    pd.testing.assert_frame_equal(*(fits[1].bootstrap(3, seed=5, starts=2).draws for _ in range(2)))


def test_no_draws_are_refused(fits):
    with pytest.raises(ValueError, match="draws"):
        lj.blrt(*fits, 0)
