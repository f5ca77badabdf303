"""The neighbours that an automatic search tries when variances are free, and the chance clusters that it refuses."""

import warnings
from unittest import mock

import numpy as np
import oracles
import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.engine.search import Search
from lcmjax.engine.settings import ROUND

ITEMS = list("wxyz")
MODEL = lj.LPA(ITEMS, 4, variances="free")
MOVED = "came from moving the classes"
ONE_ROUND = mock.patch("lcmjax.engine.search.MAX_STARTS", ROUND)
"""With more, a fresh start may happen on the maximum that only a neighbour is meant to reach."""


def three_classes(seed, rows, spread):
    rng = np.random.default_rng(seed)
    means = rng.normal(0, spread, (3, len(ITEMS)))
    return pd.DataFrame(means[rng.integers(3, size=rows)] + rng.normal(size=(rows, len(ITEMS))), columns=ITEMS)


@pytest.fixture(scope="module")
def rough():
    """A fourth class has nothing to fit but chance."""
    return three_classes(1, 300, 1.5)


@pytest.fixture(scope="module")
def moved(rough):
    with ONE_ROUND, pytest.warns(lj.ConvergenceWarning, match=MOVED):
        return MODEL.fit(rough)


def test_a_neighbour_passes_a_maximum_that_fresh_starts_replicate(rough, moved):
    fresh = MODEL.fit(rough, starts=ROUND)
    assert fresh.starts["best"].sum() >= 5
    assert len(fresh.starts) == ROUND
    assert moved.loglik > fresh.loglik + 0.1
    oracles.Mixture(4, oracles.gaussian(rough, ITEMS)).assert_maximum(moved)


@pytest.mark.filterwarnings("ignore::lcmjax.ConvergenceWarning")
def test_five_replications_do_not_end_a_search_with_many_maxima(rough):
    assert 5 <= MODEL.fit(rough, starts=ROUND).starts["best"].sum() < 12
    assert len(MODEL.fit(rough).starts) >= 2 * ROUND


def test_neighbours_do_not_count_as_replications(moved):
    assert moved.starts.query("best")["kind"].tolist() == ["moved"]


@ONE_ROUND
def test_another_seed_is_moved_to_the_same_maximum(rough, moved):
    with pytest.warns(lj.ConvergenceWarning, match=MOVED):
        assert MODEL.fit(rough, seed=1).loglik == pytest.approx(moved.loglik, abs=1e-6)


@pytest.mark.filterwarnings("ignore::lcmjax.FitWarning", "ignore::lcmjax.ConvergenceWarning")
@ONE_ROUND
def test_an_enumeration_moves_as_a_fit_does_and_replays_it_from_a_checkpoint(rough, moved, tmp_path):
    files = []
    for _ in range(2):
        fit = lj.enumerate_classes(MODEL, rough, [2, 3, 4], tests=[], checkpoint=tmp_path)[4]
        pd.testing.assert_frame_equal(fit.starts, moved.starts)
        files.append(set(tmp_path.iterdir()))
    assert files[0] == files[1]


def test_neighbours_that_gain_nothing_leave_no_trace():
    data = three_classes(3, 300, 1.5)
    pd.testing.assert_frame_equal(MODEL.fit(data).starts, MODEL.fit(data, starts=ROUND).starts)


@pytest.mark.filterwarnings("ignore::lcmjax.ConvergenceWarning")
@pytest.mark.slow
def test_a_constrained_model_is_not_moved(rough):
    assert "moved" not in set(MODEL.constrain(equal=[["var[w]#1", "var[w]#2"]]).fit(rough).starts["kind"])


@pytest.mark.slow
def test_neighbours_are_valid_starts_with_gaps_weights_covariates_and_other_items(rough, monkeypatch):
    rng, seen, attempt = np.random.default_rng(0), [], Search._try
    data = rough.mask(rng.random(rough.shape) < 0.05)
    data = data.assign(u=rng.integers(2, size=300), age=rng.normal(50, 10, 300), weight=rng.uniform(0.5, 2, 300))
    monkeypatch.setattr(Search, "_try", lambda self, starts: seen.append(starts) or attempt(self, starts))
    model = lj.Mixture([lj.Categorical(["u"]), lj.Gaussian(ITEMS, variances="free")], 4, covariates="age")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lj.ConvergenceWarning)
        fit = model.fit(data, weights="weight")
    starts, table = np.concatenate(seen), fit._estimate.spec.table
    assert len(starts) > ROUND
    np.testing.assert_allclose(table.impose(starts), starts, atol=1e-9, equal_nan=False)


def with_six_more(centre):
    """Their SD is a fifth of the others'. The fit begins with them as a class."""
    rng = np.random.default_rng(0)
    six = rng.normal(size=(6, len(ITEMS)))
    data = pd.DataFrame(np.r_[rng.normal(size=(300, len(ITEMS))), centre + 0.2 * (six - six.mean(0)) / six.std(0)])
    init = {"share#2": 0.02, "mean[*]#1": 0, "var[*]#1": 1, "mean[*]#2": centre, "var[*]#2": 0.04}
    return lj.LPA(ITEMS, 2, variances="free"), data.set_axis(ITEMS, axis=1), init


@pytest.mark.filterwarnings("ignore::lcmjax.ConvergenceWarning")
def test_a_few_close_people_inside_a_class_are_set_aside():
    model, data, init = with_six_more(0.8)
    given = model.fit(data, init=init, starts=24).starts.iloc[0]
    assert given["status"] == "set aside"
    assert "chance cluster" in given["reason"]


def test_a_chance_cluster_is_reported_with_a_warning_if_there_is_nothing_else():
    model, data, init = with_six_more(0.8)
    with pytest.warns(lj.FitWarning, match="chance cluster"):
        model.fit(data, init=init, starts=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::lcmjax.ConvergenceWarning")
@pytest.mark.parametrize(("centre", "status"), [(0, "set aside"), (4, "converged")])
def test_a_thin_class_of_more_people_must_earn_its_parameters_too(centre, status):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(625, len(ITEMS))), columns=ITEMS)
    data.loc[600:, "w"] = centre + 0.02 * rng.normal(size=25)
    init = {"share#2": 0.04, "mean[*]#*": 0, "var[*]#*": 1, "mean[w]#2": centre, "var[w]#2": 4e-4}
    assert lj.LPA(ITEMS, 2, variances="free").fit(data, init=init, starts=24).starts["status"].iloc[0] == status


def test_as_few_people_apart_from_the_rest_are_a_class():
    model, data, _ = with_six_more(3)
    fit = model.fit(data)
    assert fit.proportions.min() * fit.n_obs == pytest.approx(6, abs=0.01)
