"""The table that picks the model."""

import re

import numpy as np
import pytest

import lcmjax as lj

ITEMS = list("abcde")


@pytest.fixture(scope="module")
def search(survey):
    return lj.enumerate_classes(lj.LCA(ITEMS), survey, range(1, 4), tests=())


@pytest.fixture(scope="module")
def grouped(scores):
    models = {
        "equal": lj.LPA(list("xyz")),
        "free": lj.LPA(list("xyz"), variances="free"),
        "other items": lj.LPA(list("xyw")),
    }
    classes = {"equal": [1, 2, 3], "free": [1, 2], "other items": [1, 2]}
    return lj.enumerate_classes(models, scores.assign(w=10 * scores["z"]), classes, starts=24, tests=())


def chances(bic):
    odds = np.exp((bic.min() - bic) / 2)
    return odds / odds.sum()


def test_a_row_equals_the_separate_fit(search, lca):
    row = search.fits.set_index("classes").loc[2]
    expected = {
        **lca.criteria,
        "loglik": lca.loglik,
        "n_params": 15,
        "entropy": lca.entropy,
        "smallest_n": round(600 * lca.proportions.min()),
        "smallest_pct": 100 * lca.proportions.min(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-3)


def test_the_true_number_of_classes_is_best(search):
    assert search.best() is search[2]


def test_the_table_stars_the_lowest_bic(search):
    assert search.table()["BIC"].str.contains("*", regex=False).tolist() == [False, True, False]


def test_the_table_and_its_columns_are_shown_without_row_numbers(search):
    table = search.table()[["Classes", "Par"]]
    cells = ["Classes", "Par", *table.to_numpy().ravel()]
    assert repr(table).split() == cells
    assert re.findall(r"<t[hd] [^>]*>(.*?)<", table._repr_html_()) == cells


def test_bayes_factors_compare_each_model_with_the_next(search):
    np.testing.assert_allclose(search.fits["BF"], [*np.exp(np.diff(search.fits["BIC"]) / 2), np.nan])


def test_model_probabilities_follow_from_bic(search):
    np.testing.assert_allclose(search.fits["cmPk"], chances(search.fits["BIC"]))


def test_the_replication_rate_counts_converged_starts(search):
    converged = search[3].starts.query("status == 'converged'")["loglik"]
    assert search.fits["pct_replicated"].iloc[2] == pytest.approx(100 * (converged > search[3].loglik - 0.01).mean())


def test_an_absent_fit_lists_those_that_exist(search):
    with pytest.raises(KeyError, match=r"\[1, 2, 3\]"):
        search[4]


def test_a_model_that_is_not_identified_is_flagged_and_never_best():
    table = lj.datasets.role_conflict()
    with pytest.warns(lj.FitWarning, match="3 classes.*not identified"):
        search = lj.enumerate_classes(lj.LCA(list("ABCD")), table, [1, 3], frequencies="count", tests=())
    assert search.fits["flag"].tolist() == ["", "not identified"]
    assert search.fits["BIC"].idxmin() == 1
    assert search.best().classes == 1


def test_a_failed_candidate_does_not_lose_the_table():
    table = lj.datasets.role_conflict()
    with pytest.warns(lj.FitWarning, match="17 classes"):
        search = lj.enumerate_classes(lj.LCA(list("ABCD")), table, [2, 17], frequencies="count", tests=())
    assert search.fits["flag"].tolist() == ["", "failed"]
    assert search.fits["loglik"][0] == pytest.approx(-504.468, abs=5e-4)
    assert "too few for 17 classes" in str(search.summary())


def test_each_named_model_has_its_own_range(grouped):
    assert grouped.fits.groupby("model", sort=False)["classes"].max().tolist() == [3, 2, 2]
    assert grouped["free", 2].n_params == 13


def test_probabilities_are_pooled_only_over_the_same_items(grouped):
    bic = grouped.fits["BIC"]
    np.testing.assert_allclose(grouped.fits["cmPk"], [*chances(bic[:5]), *chances(bic[5:])])


def test_bayes_factors_stay_within_a_model(grouped):
    assert grouped.fits["BF"].isna().tolist() == [False, False, True, False, True, False, True]


def test_models_of_different_items_have_no_common_best(grouped):
    with pytest.raises(ValueError, match="model="):
        grouped.best()
    assert grouped.best(model="free") is grouped["free", 2]


def test_ranges_must_name_the_models(scores):
    with pytest.raises(ValueError, match="'M2'"):
        lj.enumerate_classes({"M1": lj.LPA(["x"])}, scores, {"M2": [1]})
