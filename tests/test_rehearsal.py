"""A rehearsal on a part of the rows, on data that are small enough to search quickly without one."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.data.survey import SurveyColumns
from lcmjax.engine import fleet, rehearsal, search
from lcmjax.engine.lanes import CONVERGED, FAILED, OUT_OF_STEPS
from lcmjax.engine.pool import Outcomes


@pytest.mark.parametrize("shares", [[0.5, 0.3, 0.2], [0.7, 0.297, 0.003]], ids=["even", "one tiny class"])
def test_the_maximum_is_that_of_a_plain_search(monkeypatch, shares):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(np.array([[0, 0], [3, 1], [0, 5]])[rng.choice(3, 4000, p=shares)] + rng.normal(size=(4000, 2)))
    model = lj.LPA([0, 1], 3)
    plain = model.fit(data, starts=32)
    monkeypatch.setattr(rehearsal, "_FEWEST_ROWS", 100)
    rehearsed = model.fit(data, starts=32)
    assert rehearsed.loglik == pytest.approx(plain.loglik, abs=1e-6)
    merged = rehearsed.starts.query("status == 'merged'")
    assert len(merged) or min(shares) < 0.01
    assert not merged["best"].any()


@pytest.mark.parametrize("memory", [None, 120_000], ids=["whole", "streamed"])
def test_a_fleet_rehearses_on_fewer_blocks_and_reaches_the_same_maximum(monkeypatch, memory):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(np.array([[0, 0], [3, 1], [0, 5]])[rng.integers(3, size=4000)] + rng.normal(size=(4000, 2)))
    model, sizes, piece = lj.LPA([0, 1], 3), set(), fleet._Store.piece
    plain = model.fit(data, starts=12)

    def counted(store, datasets, number):
        found = piece(store, datasets, number)
        sizes.add((*datasets, store.pieces(datasets) * found.weights.size))
        return found

    monkeypatch.setattr(rehearsal, "_FEWEST_ROWS", 10)
    monkeypatch.setattr(fleet._Store, "piece", counted)
    rehearsed = model.fit(data, starts=12, device=lj.Devices("cpu", memory=memory))
    assert rehearsed.loglik == pytest.approx(plain.loglik, abs=1e-6)
    assert (rehearsed.starts["status"] == "merged").any()
    (_, whole), (_, part) = sorted(sizes)
    assert 500 <= part < whole / 3


@pytest.mark.parametrize(("rival", "calls"), [(-5.0, [12, 3]), (-1.0, [12, 3, 10]), (-9.0, [12, 3, 10])])
def test_merged_starts_are_run_after_all_unless_the_others_bear_them_out(rival, calls):
    """All agree in the rehearsal, which ends at -1. Two of the twelve go on from their own values."""
    requests = _requests(lambda own: np.where(own.is_thinned | (own.values.ravel() == -1), -5.0, rival), CONVERGED)
    assert [len(request.values) for request in requests] == calls


@pytest.mark.parametrize(("keeps_rare_rows", "fresh"), [(True, [0, 5, 8]), (False, range(12))])
def test_starts_that_disagree_go_on_from_the_rehearsal_unless_they_failed_or_it_may_mislead(keeps_rare_rows, fresh):
    status = np.where(np.arange(12) == 5, FAILED, OUT_OF_STEPS)
    _, request = _requests(lambda _: -np.arange(12.0), status, keeps_rare_rows)
    is_fresh = np.isin(np.arange(12), fresh)
    assert request.values.ravel().tolist() == np.where(is_fresh, np.arange(12), -1).tolist()
    assert request.budget.tolist() == np.where(is_fresh, 48, 24).tolist()


@pytest.mark.parametrize(("rival", "again"), [(0.0, []), (9.0, [[1, 2, 3, 4, 5, 6, 7, 10, 11]])])
def test_starts_far_behind_an_agreed_maximum_are_only_ranked_unless_it_is_not_borne_out(rival, again):
    """Start 9 is close behind in the rehearsal, and 10 and 11 are far. Starts 0 and 8 begin afresh."""

    def heights(request):
        if request.is_thinned:
            return np.r_[np.zeros(9), -10, -100, -100]
        return np.where(request.values.ravel() == 0, rival, 0.0)

    _, second, *later = _requests(heights, CONVERGED)
    assert second.budget.tolist() == [48, 48, 48, 24, 4, 4]
    assert [request.values.ravel().tolist() for request in later] == again


def _requests(heights, status, keeps_rare_rows=True):
    """Those of twelve starts with the values 0 to 11, which all end at -1."""
    steps, requests, found = search._rehearsed(np.arange(12.0).reshape(12, 1, 1), 48, keeps_rare_rows), [], None
    with suppress(StopIteration):
        while True:
            requests.append(steps.send(found))
            count = len(height := heights(requests[-1]))
            found = Outcomes(np.full((count, 1, 1), -1.0), height, height, np.ones(count), np.full(count, status))
    return requests


def test_the_part_keeps_outliers_and_rare_answers_and_stands_for_the_whole():
    rng, n = np.random.default_rng(0), 40_000
    data = pd.DataFrame({"y": rng.normal(size=n), "z": rng.normal(size=n), "u": rng.choice([0, 2], n, p=[0.3, 0.7])})
    data.loc[:9, "y"], data.loc[10:29, "u"] = 30 + np.arange(10), 1
    data["z"] = data["z"].mask(rng.random(n) < 0.2)
    model = lj.Mixture([lj.Gaussian(["y", "z"]), lj.Categorical(["u"])], 2)._for(data)
    part = model._bind(data, SurveyColumns(), ())[1].thinned
    (y, z), (u,), people = *part.rows[1:], 8 * part.weights
    assert len(people) <= n / 8
    assert people[y > 10] == pytest.approx(np.ones(10), rel=0.1)
    assert people[u == 1] == pytest.approx(np.ones(20), rel=0.1)
    means = [people @ own / n for own in (y**2, np.isnan(z), u == 0)]
    assert means == pytest.approx([1, 0.2, 0.3], abs=0.025)
