"""People within groups, against a sum over the group classes."""

import chain_oracles
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import estimates

import lcmjax as lj
from lcmjax.engine import rehearsal
from lcmjax.engine.settings import Settings

SCORES, ITEMS = ["y", "z"], list("abcd")


def simulate(sizes, seed):
    """Shuffled, so that a school's rows are not together."""
    rng, school = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    n, kind = len(school), 1 * (np.arange(len(sizes)) % 3 == 0)
    wealth, x = rng.normal(kind), rng.normal(size=n)
    second = rng.random(n) < 1 / (1 + np.exp(1.6 - 3 * kind[school] - 0.6 * x))
    answers = {item: 1 * (rng.random(n) < 0.2 + 0.6 * second) for item in ITEMS}
    scores = {"y": rng.normal(2.5 * second), "z": np.where(rng.random(n) < 0.1, np.nan, rng.normal(-2 * second))}
    about = {"school": [f"s{s}" for s in school], "wealth": wealth[school], "kind": 1 + kind[school], "x": x}
    return pd.DataFrame(answers | scores | about).sample(frac=1, random_state=seed)


@pytest.fixture(scope="module")
def schools():
    return simulate(1 + np.arange(60) * 7 % 23, 31)


@pytest.fixture(scope="module")
def predicted(schools):
    model = lj.TwoLevel(lj.LPA(SCORES, 2), "school", 2, covariates="x", group_covariates="wealth")
    people = oracles.Mixture(2, oracles.gaussian(schools, SCORES), covariates=schools[["x"]])
    return model.fit(schools, starts=12), chain_oracles.TwoLevel(2, people, schools["school"], schools[["wealth"]])


def _answers(data):
    fit = lj.TwoLevel(lj.LCA(ITEMS, 2), "school", 2).fit(data, starts=12)
    return fit, chain_oracles.TwoLevel(2, oracles.Mixture(2, oracles.categorical(data, ITEMS)), data["school"])


@pytest.fixture(scope="module")
def plain(schools):
    return _answers(schools)


@pytest.fixture(scope="module")
def huge():
    """Three groups of 5,000 among small ones."""
    return _answers(simulate([5000] * 3 + [20] * 27, 32))


@pytest.fixture(scope="module", params=["plain", "predicted", "huge"])
def case(request):
    return request.getfixturevalue(request.param)


def test_estimate_is_a_maximum_of_the_sum_over_group_classes(case):
    fit, oracle = case
    oracle.assert_maximum(fit)


def test_posteriors_of_groups(case):
    fit, oracle = case
    assert_allclose(fit.predict_group_proba().loc[oracle.labels], oracle.posterior(estimates(fit)), atol=1e-9)


def test_posteriors_of_people(case):
    fit, oracle = case
    assert_allclose(fit.predict_proba(), oracle.member_posterior(estimates(fit)), atol=1e-9)


def test_standard_errors_are_the_sandwich_over_groups(predicted):
    fit, oracle = predicted
    expected = oracle.robust_errors(estimates(fit))
    assert_allclose(fit.parameters()["se"][expected.index], expected, rtol=1e-4)


def test_intervals_cover_the_truth(predicted):
    truth = pd.Series({"slope[class~x]#2": 0.6, "intercept[class]#2|G1": -1.6, "intercept[class]#2|G2": 1.4})
    table = predicted[0].parameters(ci_level=0.99).loc[truth.index]
    assert truth.between(table["ci_low"], table["ci_high"]).all()


def test_group_prevalences_count_each_group_once(predicted):
    fit, oracle = predicted
    second = 1 / (1 + np.exp(-oracles.linear(estimates(fit), "group_class", 2, oracle.covariates)))
    assert_allclose(fit.group_prevalences()["estimate"], [1 - second.mean(), second.mean()], atol=1e-9)


def test_relabelled_logits_give_the_same_likelihood(predicted):
    fit, oracle = predicted
    assert oracle.loglik(estimates(fit.relabel([2, 1], reference=2))) == pytest.approx(fit.loglik, abs=1e-6)


def test_bic_is_given_on_both_counts(schools, plain):
    expected = -2 * plain[0].loglik + (1 + 2 + 8) * np.log([len(schools), 60])
    assert_allclose(plain[0].criteria[["BIC", "BIC_groups"]], expected)


@pytest.mark.slow
def test_one_group_class_is_the_single_level_fit(schools):
    single = lj.LCA(ITEMS, 2).fit(schools, starts=12)
    nested = lj.TwoLevel(lj.LCA(ITEMS, 2), "school", 1).fit(schools, starts=12)
    assert (nested.loglik, nested.n_params) == (pytest.approx(single.loglik, abs=1e-5), single.n_params)


def test_a_rehearsal_takes_whole_groups_and_needs_many(monkeypatch, huge):
    monkeypatch.setattr(rehearsal, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(rehearsal, "_TO_AGREE", 2)
    monkeypatch.setattr(rehearsal, "_ROWS_PER_PARAMETER", 2)
    spec, sample = huge[0]._estimate.spec, huge[0]._estimate.sample
    whole, part = (pd.Series(own.weights).groupby(own.rows[0][-1]).sum() for own in (sample, sample.thinned))
    assert 0 < len(part) < len(whole)
    assert part.equals(whole[part.index])
    assert len(sample.weights) // 8 > 2 * spec.table.n_free
    assert not rehearsal.is_worthwhile(spec, sample, Settings(starts=32))


@pytest.mark.slow
def test_a_rehearsed_search_ends_at_the_maximum(monkeypatch):
    monkeypatch.setattr(rehearsal, "_FEWEST_ROWS", 100)
    fit, oracle = _answers(simulate([8] * 1600, 33))
    assert (fit.starts["status"] == "merged").any()
    oracle.assert_maximum(fit)


def test_a_missing_group_label_is_refused(schools):
    with pytest.raises(lj.DataError, match="'school' should give every row's group"):
        _answers(schools.assign(school=schools["school"].mask(schools.index == 7)))


@pytest.mark.parametrize(("groups", "group_classes"), [(1, 2), (2, 3)])
def test_too_few_groups_are_refused(schools, groups, group_classes):
    data = schools.assign(school=np.arange(len(schools)) % groups)
    with pytest.raises(lj.DataError, match="'school'"):
        lj.TwoLevel(lj.LCA(ITEMS, 2), "school", group_classes).fit(data, starts=4)


def test_groups_of_one_row_each_are_refused(schools):
    with pytest.raises(lj.DataError, match="forms no groups"):
        _answers(schools.assign(school=schools.index))


def test_a_group_covariate_must_not_vary_within_a_group(schools):
    with pytest.raises(lj.DataError, match="'x' varies within school = 's"):
        lj.TwoLevel(lj.LCA(ITEMS, 2), "school", 2, group_covariates="x").fit(schools)
