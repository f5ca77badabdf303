"""Equalities across waves, each against another model that says the same."""

import numpy as np
import pandas as pd
import pytest

import lcmjax as lj

ITEMS = list("abcd")


@pytest.fixture(scope="module")
def long():
    rng = np.random.default_rng(0)
    status = (rng.random((300, 3)) < [0.4, 0.2, 0.2]).cumsum(1).reshape(-1, 1) % 2
    person, wave = np.indices((300, 3)).reshape(2, -1)
    answers = pd.DataFrame(rng.random((900, 4)) < np.where(status, 0.85, 0.2), columns=ITEMS)
    return answers.assign(person=person, wave=wave)


def lta(**options):
    return lj.LTA(lj.LCA(ITEMS, 2), id="person", time="wave", **options)


@pytest.mark.slow
def test_equal_prevalences_of_independent_waves_are_one_class_model(long):
    fit = lta(transitions="independent", prevalences="equal").fit(long, starts=8)
    stacked = lj.LCA(ITEMS, 2).fit(long, starts=8)
    assert (fit.loglik, fit.n_params) == (pytest.approx(stacked.loglik, abs=1e-6), stacked.n_params)


@pytest.mark.slow
def test_equated_transitions_are_stationary(long):
    fit = lta().constrain(equal=["transition[1>2]@*", "transition[2>1]@*"]).fit(long, starts=8)
    stationary = lta(transitions="stationary").fit(long, starts=8)
    assert (fit.loglik, fit.n_params) == (pytest.approx(stationary.loglik, abs=1e-6), stationary.n_params)
