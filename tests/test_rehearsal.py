"""A rehearsal on a part of the rows, on data that are small enough to search quickly without one."""

import numpy as np
import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.engine import rehearsal, search
from lcmjax.engine.lanes import CONVERGED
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


@pytest.mark.parametrize(("rival", "calls"), [(-5.0, [12, 3]), (-1.0, [12, 3, 10]), (-9.0, [12, 3, 10])])
def test_merged_starts_are_run_after_all_unless_the_others_bear_them_out(rival, calls):
    """All agree in the rehearsal, which ends at -1. Two of the twelve go on from their own values."""
    steps, sizes, found = search._rehearsed(np.arange(12.0).reshape(12, 1, 1), 48), [], None
    with pytest.raises(StopIteration):  # noqa: PT012
        while True:
            request = steps.send(found)
            sizes.append(count := len(request.values))
            height = np.where(request.is_thinned | (request.values.ravel() == -1), -5.0, rival)
            found = Outcomes(np.full((count, 1, 1), -1.0), height, height, np.ones(count), np.full(count, CONVERGED))
    assert sizes == calls
