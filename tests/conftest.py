"""Simulated data and fits that several files share, since each new model shape costs a compilation."""

import gc
import os
import re
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import lcmjax as lj

matplotlib.use("Agg")
# For the test processes, which fill the cores already. Idle BLAS threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(100_000)  # Tracing makes many objects, and a long run keeps many more.

SLOW = {
    "test_a_case_gives_the_figures_of_mplus": (
        "features/(growth|one_step).*|.*/cfa|.*/m3a?_k.|.*/m4_k[34]|.*/(m[12]|wave[23])_k[56]|lsal_moderation/enum.*"
    ),
    "test_a_fleet_rehearses_on_fewer_blocks_and_reaches_the_same_maximum": "streamed",
    "test_a_loaded_fit_prints_plots_predicts_and_tests_alike": "(factor|regressions)-.*",
    "test_a_one_class_regression_has_the_robust_errors_of_statsmodels": "a-binary.*",
    "test_a_search_in_stripes_finds_the_same_maximum": "gradient",
    "test_a_transition_model_gives_the_figures_of_mplus": "features/.*|lsay_lta/configural",
    "test_constraints_are_in_the_units_of_the_data": "gradient",
    "test_each_structure_maximises_the_full_information_likelihood": "free-(equal-|{).*|equal-free-.*",
    "test_em_and_gradient_agree": "factor|regressions",
    "test_every_method_maximises_its_objective_with_every_outcome": "chain-.*",
    "test_examples_run": "(enumeration|groups|inference|studies|transitions).md",
    "test_reported_estimates_can_be_given_back_as_init": "factor",
    "test_standard_errors_follow_from_refitting_both_steps": "chain-.*",
    "test_the_units_of_an_item_change_nothing_else": ".*-equal-free",
    "test_transition_models_have_the_counts_of_tables_3_and_6": "model[1-4].*",
}
"""Cases that get the `slow` mark, of tests whose other cases run by default."""


def pytest_itemcollected(item):
    if item.originalname in SLOW and re.fullmatch(SLOW[item.originalname], item.callspec.id):
        item.add_marker("slow")


def pytest_sessionstart(session):
    source = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    if stale := [name for name in SLOW if f"def {name}(" not in source]:
        raise pytest.UsageError(f"SLOW names tests that do not exist: {stale}")


def pytest_configure(config):
    """The processes and notebooks of one run share their compiled programs."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ.update(JAX_COMPILATION_CACHE_DIR=folder.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.1")


def _draw(rng, probabilities):
    """One position for each row of probabilities."""
    return (rng.random((len(probabilities), 1)) > np.cumsum(probabilities, 1)[:, :-1]).sum(1)


def _with_gaps(rng, data, columns, share):
    return data.assign(**{name: data[name].mask(rng.random(len(data)) < share) for name in columns})


@pytest.fixture(scope="session")
def survey():
    """Two classes answer three binary items and two with three levels. Class depends on `age` and `region`."""
    rng, n = np.random.default_rng(1), 600
    age, region = rng.normal(size=n), rng.choice(["east", "north", "west"], n)
    second = rng.random(n) < 1 / (1 + np.exp(1 - 0.9 * age - 0.8 * (region == "west")))
    binary = {name: 1 * (rng.random(n) < np.where(second, 0.2, 0.8)) for name in "abc"}
    chances = np.where(second[:, None], [0.15, 0.25, 0.6], [0.6, 0.25, 0.15])
    data = pd.DataFrame({**binary, "d": 1 + _draw(rng, chances), "e": 1 + _draw(rng, chances)})
    return _with_gaps(rng, data, "bcde", 0.08).assign(age=age, region=region, truth=1 + second)


@pytest.fixture(scope="session")
def lca(survey):
    return lj.LCA(list("abcde"), 2).fit(survey, starts=12)


@pytest.fixture(scope="session")
def scores():
    """Two profiles of three correlated scores, with gaps."""
    rng, n = np.random.default_rng(2), 500
    second = rng.random(n) < 0.35
    noise = rng.normal(size=(n, 3)) + 0.6 * rng.normal(size=(n, 1))
    values = np.where(second[:, None], [4, 3, -3] + 1.3 * noise, noise)
    return _with_gaps(rng, pd.DataFrame(values, columns=list("xyz")), "yz", 0.1)


@pytest.fixture(scope="session")
def people():
    """Two classes, with an item of every family."""
    rng, n = np.random.default_rng(3), 500
    x, z = rng.normal(size=(2, n))
    second = 1 * (rng.random(n) < 1 / (1 + np.exp(0.6 - 0.7 * z)))
    shared = rng.normal(size=n)
    factor = 3 * second + (0.8 - 1.2 * second) * x + 0.4 * z + (0.7 + 0.3 * second) * rng.normal(size=n)
    odds = np.exp(np.c_[np.zeros(n), 0.5 - second + 0.6 * x, -0.5 + 1.5 * second - 0.5 * x])
    level, growth = rng.normal(4 * second, 1), rng.normal(1 - 1.5 * second, 0.4)
    data = pd.DataFrame(
        {
            "agree": 1 * (rng.random(n) < 0.2 + 0.6 * second),
            "score": rng.normal(3 * second, 1 + 0.4 * second),
            "visits": rng.poisson(1 + 4 * second),
            "calls": rng.poisson(6 - 3 * second),
            "y1": 3 * second + (1 - 2 * second) * x + 0.5 * z + 0.6 * shared + 0.7 * rng.normal(size=n),
            "y2": -2 * second + 0.5 * x + 0.6 * shared + 0.7 * rng.normal(size=n),
            "passed": 1 * (rng.random(n) < 1 / (1 + np.exp(1 - 2 * second - 0.8 * x))),
            "choice": np.array(["bus", "car", "walk"])[_draw(rng, odds / odds.sum(1, keepdims=True))],
            "events": rng.poisson(np.exp(0.3 + second + (0.4 - 0.6 * second) * x)),
            **{f"f{j}": j + w * factor + 0.6 * rng.normal(size=n) for j, w in enumerate([1, 0.8, -1.2, 0.6], 1)},
            **{f"t{t}": level + t * growth + 0.6 * rng.normal(size=n) for t in range(4)},
        }
    )
    gappy = ["agree", "visits", "y2", "passed", "choice", "events", "f2", "f3"]
    return _with_gaps(rng, data, gappy, 0.07).assign(x=x, z=z)


@pytest.fixture(scope="session")
def mixed(people):
    families = [lj.Categorical(["agree"]), lj.Gaussian(["score"], "free"), lj.Poisson(["visits", "calls"])]
    return lj.Mixture(families, 2).fit(people, starts=8)


@pytest.fixture(scope="session")
def regressions(people):
    families = [
        lj.Regression("y1 + y2 ~ x + z", varying=["x"]),
        lj.Regression("passed ~ x", response="binary"),
        lj.Regression("choice ~ x", response="multinomial"),
        lj.Regression("events ~ x", varying=["x"], response="count"),
    ]
    return lj.Mixture(families, 2, covariates="z").fit(people, starts=8)


@pytest.fixture(scope="session")
def factor(people):
    family = lj.Factor({"f": ["f1", "f2", "f3", "f4"]}, regression="f ~ x + z", varying=["x"])
    return lj.Mixture([family], 2).fit(people, starts=8)
