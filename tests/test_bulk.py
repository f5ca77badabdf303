"""A study works out its regular replicates together. Each must get what it would get on its own."""

import pandas as pd
import pytest

import lcmjax as lj
from lcmjax.studies import bulk

ITEMS = list("abcde")
LCA = lj.LCA(ITEMS, 2)
MODEL = lj.Mixture([lj.Categorical([*ITEMS, "w"]), lj.Gaussian(["y"], "free")], 2, covariates="z")
VALUES = {"prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75, "mean[y]#1": 0, "mean[y]#2": 1, "slope[class~z]#2": 0.7}
GAPS = lj.Population(MODEL, VALUES, missing=dict.fromkeys([*ITEMS, "y"], 0.3))


def compare(monkeypatch, population, analysis, replicates=6):
    """The table, and how many of its replicates were worked out together."""
    study, together = lj.Study(population, {"n": 600}, {"a": analysis}), []
    records = bulk.Bulk._records
    monkeypatch.setattr(bulk.Bulk, "_records", lambda *own: together.append(records(*own)) or together[-1])
    found = study.run(replicates, seed=1).replicates
    monkeypatch.setattr(bulk, "_is_simple", lambda estimate: False)
    pd.testing.assert_frame_equal(found, study.run(replicates, seed=1).replicates, atol=2e-5, rtol=1e-4)
    return found, sum(map(len, together))


@pytest.mark.parametrize(
    "step",
    [
        {"outcome": "y", "method": "bch"},
        {"outcome": "w", "method": "proportional"},
        {"covariates": "z", "method": "ml"},
        {"outcome": "y", "method": "two-step"},
    ],
    ids=lambda step: step["method"],
)
@pytest.mark.slow
def test_later_steps_with_gaps(monkeypatch, step):
    assert compare(monkeypatch, GAPS, lj.Analysis(LCA, starts=6, **step))[1] >= 4


@pytest.mark.slow
def test_fits_with_estimates_on_a_boundary(monkeypatch):
    population = lj.Population(MODEL, VALUES | {"prob[a=1]#2": 0.995})
    found, together = compare(monkeypatch, population, lj.Analysis(LCA, starts=6))
    assert together == 6
    assert 0 < found.query("note == 'boundary'")["replicate"].nunique() < 6


@pytest.mark.slow
def test_a_centre_is_each_replicates_own(monkeypatch):
    assert compare(monkeypatch, GAPS, lj.Analysis(LCA, starts=6, covariates="center(z)"), 2)[1] == 0


def test_a_replicate_has_its_own_rows_and_the_levels_of_the_population():
    chances = {"prob[*=1]#1": 0.25, "prob[*=1]#2": 0.75, "prob[a=2]#*": 0.002}
    population = lj.Population(LCA, chances, levels={"a": [0, 1, 2]}, missing=0.4)

    def facts(fit, data):
        assert fit.predict_proba().isna()[1].equals(data[ITEMS].isna().all(axis=1))
        return {"parameters": fit.n_params, "left out": sum(fit.left_out.values())}

    study = lj.Study(population, {"n": 600}, {"a": lj.Analysis(LCA, starts=6, then=facts)})
    found = study.run(6, seed=1).replicates.pivot(index="replicate", columns="parameter", values="estimate")
    samples = [study.data(number, seed=1)[ITEMS] for number in found.index]
    assert found["parameters"].tolist() == [13] * 6
    assert found["left out"].tolist() == [data.isna().all(axis=1).sum() for data in samples]
    assert {data["a"].nunique() for data in samples} == {2, 3}
