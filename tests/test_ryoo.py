"""The framework of Ryoo, Wang, Swearer, Hull and Shi (2018), on data simulated from their tables 4 and 5.

Longitudinal model building using latent transition analysis: an example using school bullying data.
Frontiers in Psychology 9:675. The counts and degrees of freedom are those of their tables 2, 3 and 6.
"""

import functools

import chain_oracles
import numpy as np
import pandas as pd
import pytest
from oracles import estimates
from scipy import optimize

import lcmjax as lj
from lcmjax.datasets.panels import BULLYING_CONCERNS, BULLYING_MOVES, BULLYING_SHARES

N, WAVES = 1180, (1, 2, 3)
SLOPE = -0.3
"""Not theirs: the effect of a standard deviation of grade on the logit of each concerned status."""

# Sparse tables have rival maxima, and these few starts need not reach the best one twice.
pytestmark = pytest.mark.filterwarnings("ignore:Only .* starts reached:lcmjax.ConvergenceWarning")


def items(wave):
    return [f"{item}{wave}" for item in BULLYING_CONCERNS]


def lta(classes, **options):
    return lj.LTA({t: lj.LCA(items(t), classes) for t in WAVES}, **options)


@functools.cache
def students():
    """As in their study, 1172, 1112 and 994 answer at the three waves."""
    rng = np.random.default_rng(2018)
    grade = (rng.integers(5, 10, N) - 7) / np.sqrt(2)
    state, data = chain_oracles.draw(rng, np.tile(BULLYING_SHARES, (N, 1))), pd.DataFrame({"grade": grade})
    for t in WAVES:
        if t > 1:
            state = chain_oracles.draw(
                rng, np.array(BULLYING_MOVES[t - 2])[state] * np.exp(np.outer(grade, [0, *[SLOPE] * 3]))
            )
        data[items(t)] = 1.0 * (rng.random((N, 6)) < np.array([*BULLYING_CONCERNS.values()]).T[state])
    data.loc[:7, items(1)] = data.loc[1112:, items(2)] = data.loc[994:, items(3)] = np.nan
    return data


@functools.cache
def fitted(classes, measurement, transitions):
    return lta(classes, measurement=measurement, transitions=transitions).fit(students(), starts=16)


def by_grade(**options):
    return lta(4, covariates={2: "grade", 3: "grade"}, slopes="by_origin").fit(students(), starts=16, **options)


def in_their_order(fit):
    p = estimates(fit)
    yes = np.array([[p[f"prob[{item}=1]#{k}"] for k in range(1, 5)] for item in items(1)])
    distances = ((np.array([*BULLYING_CONCERNS.values()])[:, :, None] - yes[:, None]) ** 2).sum(0)
    return fit.relabel((1 + optimize.linear_sum_assignment(distances)[1]).tolist(), reference=1)


@pytest.fixture(scope="module")
def slopes():
    table = in_their_order(by_grade(prior=1)).parameters(ci_level=0.99)
    return table[table["kind"] == "slope"]


@pytest.mark.parametrize(("wave", "n"), [(1, 1172), (2, 1112), (3, 994)])
def test_classes_at_each_wave_have_the_counts_of_table_2(wave, n):
    data = students()[items(wave)].set_axis(list(BULLYING_CONCERNS), axis=1)
    fit = lj.LCA(list(BULLYING_CONCERNS), 3).fit(data, starts=16)
    assert (fit.n_obs, fit.n_params, fit.goodness_of_fit()["df"]) == (n, 20, 43)


@pytest.mark.parametrize(
    ("model", "n_params", "df"),
    [
        ((3, "invariant", "free"), 32, 262111),
        ((3, "free", "free"), 68, 262075),
        ((4, "invariant", "free"), 51, 262092),
        ((4, "free", "free"), 99, 262044),
        ((4, "invariant", "stationary"), 39, 262104),
    ],
)
def test_transition_models_have_the_counts_of_tables_3_and_6(model, n_params, df):
    fit = fitted(*model)
    assert (fit.n_obs, fit.n_params, fit.goodness_of_fit()["df"]) == (N, n_params, df)


def test_a_difference_in_g2_is_the_likelihood_ratio():
    free, stationary = fitted(4, "invariant", "free"), fitted(4, "invariant", "stationary")
    difference = stationary.goodness_of_fit()["G2"] - free.goodness_of_fit()["G2"]
    assert difference == pytest.approx(2 * (free.loglik - stationary.loglik), abs=1e-5)


@pytest.mark.slow
def test_grade_by_origin_warns_of_separation_and_points_to_the_prior():
    with pytest.warns(lj.FitWarning, match=r"separation.*prior=1"):
        by_grade().parameters()


@pytest.mark.slow
def test_the_prior_makes_every_slope_finite(slopes):
    assert len(slopes) == 2 * 4 * 3
    assert np.isfinite(slopes[["estimate", "se"]]).all(axis=None)


@pytest.mark.slow
def test_slopes_of_well_populated_moves_cover_the_truth(slopes):
    """At 99%, so that all eight together are covered about nine times in ten."""
    table = slopes.loc[[f"slope[{move}~grade]@{t}" for move in ("1>2", "1>4", "2>2", "4>4") for t in (2, 3)]]
    assert ((table["ci_low"] < SLOPE) & (table["ci_high"] > SLOPE)).all(), table
