"""Awkward data end in a right answer or a clear error, and models that are too large are refused."""

import numpy as np
import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.data import limits

ITEMS = list("abcde")
CLASSES = lj.LCA(ITEMS, 2)
PROFILES = lj.LPA(["score", "y1"], 2)
REGRESSION = lj.Mixture([lj.Regression("y1 ~ x")], 2)


@pytest.mark.parametrize("model", [PROFILES, REGRESSION])
@pytest.mark.parametrize(
    ("factor", "message"),
    [
        (0, "'y1' has the single value 0"),
        (np.inf, "'y1' should hold finite numbers"),
        (1e200, "'y1' should hold numbers within 1e.50"),
        (1e-200, "'y1' varies by less than 1e-50"),
    ],
)
def test_an_unusable_measurement_is_named(people, model, factor, message):
    with pytest.raises(lj.DataError, match=message):
        model.fit(people.assign(y1=factor * people["y1"].abs()))


def test_a_gross_outlier_is_named(people):
    data = people.copy()
    data.loc[data.index[7], "y1"] = 4321.5
    with pytest.warns(lj.FitWarning, match=r"variance of column 'y1': row .* is 4321\.5"):
        PROFILES.parameter_names(data)


@pytest.mark.parametrize("recode", [{0: 0, 1: 1}, {0: "yes", 1: "no"}])
def test_a_copied_item_is_named(survey, recode):
    with pytest.warns(lj.FitWarning, match="'b' and 'copy' hold the same answers"):
        lj.LCA([*ITEMS, "copy"], 2).parameter_names(survey.assign(copy=survey["b"].map(recode)))


def test_a_copied_item_is_named_in_a_frequency_table(survey):
    table = survey.assign(copy=survey["a"]).value_counts(["a", "b", "c", "copy"]).reset_index()
    with pytest.warns(lj.FitWarning) as caught:
        lj.LCA(["a", "b", "c", "copy"], 1).fit(table, frequencies="count")
    assert "'a' and 'copy' hold the same answers" in str(caught[0].message)


def test_a_rescaled_copy_is_named(scores):
    with pytest.warns(lj.FitWarning, match="'y' and 'copy' hold the same answers"):
        lj.LPA([*"xyz", "copy"], 2).parameter_names(scores.assign(copy=7 - 0.3 * scores["y"]))


@pytest.mark.slow
def test_a_prior_does_not_hide_a_separated_response(people):
    model = lj.Mixture([lj.Regression("passed ~ x", response="binary")], 1)
    with pytest.warns(lj.FitWarning, match=r"no finite estimate of .*slope\[passed~x\]"):
        model.fit(people.assign(passed=1 * (people["x"] > 0)), prior=1)


def test_a_split_ballot_shows_no_false_dependence(survey):
    data = survey.assign(a=survey["a"].mask(survey.index < 300), b=survey["b"].mask(survey.index >= 300))
    cells = CLASSES.fit(data, starts=12).bivariate_residuals(cells=True).set_index(["first", "second"]).sort_index()
    assert ("a", "b") not in cells.index
    counted = pd.crosstab(data["a"], data["c"]).to_numpy().ravel()
    np.testing.assert_allclose(cells.loc[("a", "c")].eval("n * observed"), counted)


@pytest.mark.slow
def test_a_study_keeps_replicates_without_a_rare_answer():
    values = {"prob[*=1]#1": 0.1, "prob[*=1]#2": 0.9, "prob[e=1]#*": 0.01}
    study = lj.Study(lj.Population(CLASSES, values), {"n": 100}, {"own": lj.Analysis(starts=6)})
    result = study.run(replicates=8, seed=1)
    assert any(study.data(number, seed=1)["e"].sum() == 0 for number in range(1, 9))
    assert result.failures.empty


@pytest.mark.slow
def test_an_answer_that_a_replicate_lacks_is_estimated_as_zero():
    """With one class, each estimate is the replicate's own share."""
    values = {"prob[a=1]#1": 0.5, "prob[e=1]#1": 0.5, "prob[e=2]#1": 0.005}
    population = lj.Population(lj.LCA(["a", "e"], 1), values, levels={"e": [0, 1, 2]})
    study = lj.Study(population, {"n": 100}, {"own": lj.Analysis(starts=2)})
    shares = [(study.data(number, seed=1)["e"] == 2).mean() for number in range(1, 9)]
    assert min(shares) == 0
    found = study.run(replicates=8, seed=1).replicates.query("parameter == 'prob[e=2]#1'")
    np.testing.assert_allclose(found["estimate"], shares, atol=1e-6)


def test_a_value_too_large_to_classify_is_named(mixed, people):
    with pytest.raises(lj.DataError, match=r"'score' should be on the scale of the fit, but row 0 is 1e\+20"):
        mixed.predict(people.head(1).assign(score=1e20))


def test_an_infinite_wave_is_named(survey):
    data = survey.assign(id=survey.index // 2, time=np.where(survey.index % 2, np.inf, 1))
    with pytest.raises(lj.DataError, match="'time' should give every row's wave, but row 1 is inf"):
        lj.LTA(CLASSES, id="id", time="time").fit(data)


def test_too_many_people_are_not_simulated(lca):
    for source in (lca, lj.Population(lca)):
        with pytest.raises(ValueError, match="simulated people are more than the limit"):
            source.simulate(10**13, seed=1)


def test_items_that_differ_in_the_last_row_are_no_copies(survey):
    other = survey["a"].mask(survey.index == survey.index[-1], 1 - survey["a"])
    assert "prob[other=1]#1" in lj.LCA([*ITEMS, "other"], 2).parameter_names(survey.assign(other=other))


def stationary_with(covariates):
    waves = {t: lj.LCA([item], 2) for t, item in enumerate("abcd", 1)}
    return lj.LTA(waves, covariates=covariates, transitions="stationary")


def test_stationary_transitions_refuse_a_covariate_that_changes_its_place():
    with pytest.raises(ValueError, match="'x' is in every formula, at different places"):
        stationary_with({2: "s2 + x", 3: "x + s3", 4: "s4 + x"})
    assert "Covariates pair by position" in repr(stationary_with({2: "s2 + s1", 3: "s3 + s2", 4: "s4 + s3"}))


def test_stationary_transitions_refuse_to_pair_numbers_with_words(survey):
    rng = np.random.default_rng(0)
    numbers = {f"s{t}": rng.normal(size=len(survey)) for t in (2, 3, 4)}
    data = survey.assign(a=survey["b"], c=survey["b"], d=survey["b"], **numbers)
    data = data.assign(**{f"f{t}": rng.choice(["low", "high"], len(survey)) for t in (2, 3, 4)})
    with pytest.raises(lj.DataError, match="'s2' and 'f3' have the same place"):
        stationary_with({2: "s2 + f2", 3: "f3 + s3", 4: "s4 + f4"}).fit(data)


def test_one_row_is_too_few(survey):
    with pytest.raises(lj.DataError, match="Only one row"):
        CLASSES.fit(survey[:1])


@pytest.mark.parametrize(
    ("later", "message"),
    [({"d": np.nan, "e": np.nan}, "Nobody answered an item at wave 'late'"), ({"d": np.inf}, "'d' should hold finite")],
)
def test_the_wave_at_fault_is_named(survey, later, message):
    with pytest.raises(lj.DataError, match=message):
        lj.LTA({"early": lj.LCA(["a", "b"], 2), "late": lj.LCA(["d", "e"], 2)}).fit(survey.assign(**later))


@pytest.mark.slow
@pytest.mark.parametrize("classes_apart", [0, 5])
def test_an_exact_regression_is_no_solution(people, classes_apart):
    with pytest.raises(lj.FitError, match=r"y1 is an exact function|no variance left in y1"):
        REGRESSION.fit(people.assign(y1=people["x"] + classes_apart * (people["z"] > 0)), starts=8)


@pytest.mark.slow
def test_an_empty_class_is_reported(people):
    with pytest.warns(lj.FitWarning, match="not identified"):
        PROFILES.fit(people, starts=0, init={"mean[score]#2": 1e4})


@pytest.mark.slow
def test_a_wild_covariate_is_not_separation(survey):
    model, row = lj.LCA(ITEMS, 2, covariates="age"), survey.index == survey["truth"].idxmax()
    mild = model.fit(survey.assign(age=survey["age"].mask(row, 123.4)), starts=12)
    wild = model.fit(survey.assign(age=survey["age"].mask(row, 234567.8)), starts=0, init=mild)
    pd.testing.assert_frame_equal(*(fit.parameters()[["estimate", "se"]] for fit in (wild, mild)), rtol=1e-3)


def test_negligible_weights_are_as_good_as_none(survey):
    heavy = survey.index % 2 == 0
    weighted = CLASSES.fit(survey.assign(w=np.where(heavy, 1e12, 1e-12)), weights="w", starts=12)
    half = CLASSES.fit(survey[heavy], starts=12)
    pd.testing.assert_frame_equal(*(fit.parameters()[["estimate", "se"]] for fit in (weighted, half)), rtol=1e-3)


def test_a_dominant_weight_is_named(survey):
    with pytest.warns(lj.FitWarning, match="'w' gives one person 25% of all the weight: row 3 is 200"):
        CLASSES.fit(survey.assign(w=np.where(survey.index == 3, 200, 1)), weights="w", starts=12)


@pytest.mark.parametrize(
    ("role", "first", "message"),
    [("weights", 1e12, "'w' gives one person over 99%"), ("frequencies", 1e30, "'w' add up to more than")],
)
def test_an_absurd_weight_is_named(survey, role, first, message):
    with pytest.raises(lj.DataError, match=message):
        CLASSES.fit(survey.assign(w=np.where(survey.index == 0, first, 1)), **{role: "w"})


@pytest.mark.parametrize(
    ("call", "what"),
    [
        (lambda data, fit: lj.LCA(ITEMS, 5000), "classes"),
        (lambda data, fit: lj.TwoLevel(CLASSES, "region", 5000), "classes"),
        (lambda data, fit: lj.enumerate_classes(CLASSES, data, classes=range(1, 10**9)), "classes"),
        (lambda data, fit: lj.LPA(range(1000), 2, covariances="free"), "jointly normal items"),
        (lambda data, fit: CLASSES.fit(data, starts=10**8), "starts"),
        (lambda data, fit: lj.LCA(ITEMS, 158).fit(data, starts=10**6), "starting values"),
        (lambda data, fit: fit.bootstrap(draws=10**9, seed=0), "bootstrap draws"),
    ],
)
def test_what_is_too_large_is_refused(survey, lca, call, what):
    with pytest.raises(ValueError, match=f"{what} .*more than the limit"):
        call(survey, lca)


def test_a_group_may_not_have_too_many_different_rows(survey, monkeypatch):
    monkeypatch.setattr(limits, "GROUP_ROWS", limits.GROUP_ROWS._replace(most=10))
    with pytest.raises(ValueError, match="one two-level group"):
        lj.TwoLevel(CLASSES, "school", 2).fit(survey.assign(school=survey.index % 5))


def test_too_many_parameters_leave_a_fit_without_standard_errors(survey, lca, monkeypatch):
    monkeypatch.setattr(limits, "PARAMETERS", limits.PARAMETERS._replace(most=10))
    with pytest.warns(lj.FitWarning, match="15 free parameters"):
        fit = CLASSES.fit(survey, starts=12)
    assert fit.predict().equals(lca.predict())
    with pytest.raises(ValueError, match="Standard errors"):
        fit.summary()
