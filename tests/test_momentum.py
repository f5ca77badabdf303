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
