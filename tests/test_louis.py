"""The quicker information of categorical items against automatic differentiation of every block."""

from unittest import mock

import numpy as np
import pytest

import lcmjax as lj
from lcmjax.families import categorical
from lcmjax.inference import louis
from lcmjax.inference.derivatives import differentiate

ITEMS = list("abcde")


def assert_same_derivatives(monkeypatch, *fits):
    estimates = [fit._estimate for fit in fits]
    expected = differentiate(estimates)
    monkeypatch.setattr(louis, "_WORTHWHILE", 0)
    monkeypatch.setattr(louis, "_DIRECTIONS", 8)
    with mock.patch.object(louis, "Louis", wraps=louis.Louis) as used:
        found = differentiate(estimates)
    assert used.call_count == len(fits)
    for own, other in zip(found, expected, strict=True):
        for matrix, reference in zip(own[1:], other[1:], strict=True):
            assert matrix is reference is None or np.allclose(matrix, reference, rtol=1e-9, atol=1e-9)


def test_an_enumeration_with_gaps_weights_and_clusters(survey, monkeypatch):
    data = survey.assign(w=np.exp(0.3 * survey["age"]), school=survey.index // 10)
    fits = [lj.LCA(ITEMS, k).fit(data, starts=12, weights="w", cluster="school") for k in (1, 2)]
    assert_same_derivatives(monkeypatch, *fits)


@pytest.mark.slow
def test_complete_rows_under_constraints(survey, monkeypatch):
    monkeypatch.setattr(categorical, "_FEW_ROWS", 0)  # So that one level of each item is implied.
    model = lj.LCA(ITEMS, 2).constrain(fixed={"prob[a=1]#1": 0.8}, equal=["prob[d=2]#*"])
    assert_same_derivatives(monkeypatch, model.fit(survey.dropna(), starts=12))
