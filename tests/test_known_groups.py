"""Models fitted jointly in observed groups."""

import chain_oracles
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import estimates

import lcmjax as lj
from lcmjax.data.layout import group_levels

ITEMS = list("abcde")


@pytest.fixture(scope="module")
def pupils():
    """The larger class differs between the sexes, and so does item `e`. `y1` and `y2` are a score at two waves."""
    rng, boy = np.random.default_rng(21), np.arange(1000) >= 500
    first = rng.random(1000) < np.where(boy, 0.7, 0.25)
    second = first ^ (rng.random(1000) < np.where(boy, 0.35, 0.1))
    chances = np.where(first[:, None], 0.85, 0.15) + np.outer(boy & ~first, [0, 0, 0, 0, 0.4])
    data = pd.DataFrame(1 * (rng.random((1000, 5)) < chances), columns=ITEMS)
    return data.assign(sex=np.where(boy, "m", "f"), y1=rng.normal(3 * first), y2=rng.normal(3 * second))


@pytest.fixture(scope="module")
def ladder(pupils):
    return lj.invariance(lj.LCA(ITEMS, 2, known_groups="sex"), pupils, starts=12)


@pytest.fixture(scope="module")
def oracle(pupils):
    groups = pupils.groupby("sex")
    return chain_oracles.KnownGroups({sex: oracles.Mixture(2, oracles.categorical(own, ITEMS)) for sex, own in groups})


@pytest.mark.parametrize("rung", ["free", "measurement", "prevalences"])
def test_estimate_is_a_maximum(ladder, oracle, rung):
    oracle.assert_maximum(ladder[rung])


def test_posteriors_use_each_groups_own_parameters(ladder, oracle):
    assert_allclose(ladder["free"].predict_proba(), oracle.posterior(estimates(ladder["free"])), atol=1e-9)


def test_everything_free_is_the_sum_of_separate_fits(pupils, ladder):
    separate = [lj.LCA(ITEMS, 2).fit(own, starts=12).loglik for _, own in pupils.groupby("sex")]
    assert ladder["free"].loglik == pytest.approx(sum(separate), abs=1e-5)


def test_free_measurement_is_aligned_across_groups(ladder):
    p = estimates(ladder["free"])
    assert_allclose([p[f"prob[a=1]#{k}|f"] for k in (1, 2)], [p[f"prob[a=1]#{k}|m"] for k in (1, 2)], atol=0.15)


def test_each_rung_drops_its_own_parameters(ladder):
    assert [fit.n_params for fit in ladder] == [22, 12, 11]


def test_ladder_finds_the_item_that_differs(ladder):
    assert ladder.items.index[ladder.items["breaks"]].tolist() == ["e"]


def test_degrees_of_freedom_count_a_table_for_each_group(ladder):
    assert ladder["measurement"].goodness_of_fit()["df"] == 2 * (2**5 - 1) - 12


@pytest.mark.slow
def test_transitions_by_group_are_a_maximum_of_the_sum_over_paths(pupils):
    def chain(own):
        scores = {t: [oracles.gaussian(own[[f"y{t}"]].set_axis(["y1"], axis=1), ["y1"])] for t in (1, 2)}
        return chain_oracles.Chain({1: 2, 2: 2}, scores)

    fit = lj.LTA({t: lj.LPA([f"y{t}"], 2) for t in (1, 2)}, known_groups="sex").fit(pupils, starts=12)
    chain_oracles.KnownGroups({sex: chain(own) for sex, own in pupils.groupby("sex")}).assert_maximum(fit)
    assert fit.n_params == 2 * 3 + 3


def test_a_missing_group_label_is_refused(pupils):
    with pytest.raises(lj.DataError, match="'sex' should give every row's group"):
        lj.LCA(ITEMS, 2, known_groups="sex").fit(pupils.assign(sex=pupils["sex"].mask(pupils.index == 7)))


def test_a_single_group_is_refused(pupils):
    with pytest.raises(lj.DataError, match="'sex' has the single group 'f'"):
        lj.LCA(ITEMS, 2, known_groups="sex").fit(pupils.query("sex == 'f'"))


def test_invariance_needs_waves_or_groups(pupils):
    with pytest.raises(TypeError, match="an LTA, or a model with known_groups"):
        lj.invariance(lj.LCA(ITEMS, 2), pupils)


def test_fifty_groups_are_taken_and_more_are_refused():
    column = pd.Series(np.arange(102) % 51, name="state")
    assert group_levels(column[column > 0]).tolist() == list(range(1, 51))
    with pytest.raises(lj.DataError, match="'state' has 51 groups"):
        group_levels(column)
