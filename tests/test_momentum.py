"""Finalists that cross a plateau with momentum, as they do on many rows."""

from unittest import mock

import numpy as np
import pytest

import lcmjax as lj
from lcmjax.engine import driver, search


@pytest.mark.filterwarnings("ignore::lcmjax.ConvergenceWarning")
def test_momentum_reaches_the_same_maximum_in_fewer_steps(monkeypatch):
    data = lj.datasets.simulated_attitudes(1000)
    model, options = lj.LCA(data.columns, 7), {"starts": 192, "seed": 1}
    plain = model.fit(data, **options)
    monkeypatch.setattr(search, "MANY_ROWS", 0)
    with mock.patch.object(driver.momentum, "step", wraps=driver.momentum.step) as step:
        coasted = model.fit(data, **options)
    assert step.called
    assert coasted.loglik == pytest.approx(plain.loglik, abs=1e-6)
    np.testing.assert_allclose(coasted.proportions, plain.proportions, atol=1e-4)
    assert coasted.starts["steps"].sum() < plain.starts["steps"].sum()
    assert "not converged" not in set(coasted.starts["status"])


def test_a_long_finish_goes_on_with_momentum_in_float64(monkeypatch):
    data = lj.datasets.simulated_attitudes(1000)
    model = lj.LCA(data.columns, 7)
    plain = model.fit(data, starts=192, seed=1)
    monkeypatch.setattr(search, "MANY_ROWS", 0)
    monkeypatch.setattr(search, "PRECISE_COASTING_AFTER", 3)
    with mock.patch.object(search, "_advance", wraps=search._advance) as advance:
        coasted = model.fit(data, starts=192, seed=1)
    stages = [call.args[1].name for call in advance.call_args_list]
    assert stages[-3:] == ["FINISH", "PRECISE_COAST", "FINISH"]
    assert coasted.converged
    assert coasted.loglik == pytest.approx(plain.loglik, abs=1e-6)
    np.testing.assert_allclose(coasted.proportions, plain.proportions, atol=1e-4)
