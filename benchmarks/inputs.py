"""The data of the workloads. LSAY is read from the reference folder, which is not part of the project."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import lcmjax as lj

FOLDER = Path(os.environ.get("LCMJAX_REFERENCE", Path(__file__).parents[2] / "shared" / "reference")) / "data"
GRADE_7 = ["AB39A", "AB39H", "AB39I", "AB39K", "AB39L", "AB39M", "AB39T", "AB39U", "AB39W", "AB39X"]


def _read(name):
    if not FOLDER.is_dir():
        raise SystemExit(f"This workload needs the LSAY file {name}. Set LCMJAX_REFERENCE to the reference folder.")
    return pd.read_csv(FOLDER / name, na_values=[9999, -99])


def attitudes():
    return _read("lsay_attitudes.csv")[GRADE_7].dropna(how="all")


def three_waves():
    return _read("lsay_attitudes.csv").iloc[:, 1:31].dropna(how="all")


def scores():
    return _read("lsay_scores.csv").iloc[:, 4:].dropna()


def binary(rows=100_000, items=40):
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.1, 0.9, (8, items)).astype(np.float32)[rng.integers(8, size=rows)]
    return pd.DataFrame((rng.random(chance.shape, np.float32) < chance).astype(np.int8)).add_prefix("u")


def continuous(missing=0.0):
    rng = np.random.default_rng(0)
    y = rng.normal(0, 0.5, (8, 20))[rng.integers(8, size=100_000)] + rng.normal(size=(100_000, 20))
    return pd.DataFrame(y).add_prefix("y").mask(rng.random(y.shape) < missing)


def study(**analysis):
    """Three equal classes answer yes to all ten items, the first five or none, each with a chance of 0.8."""
    items = [f"u{number}" for number in range(10)]
    values = {"prob[*=1]#*": 0.2, "prob[*=1]#1": 0.8} | {f"prob[{item}=1]#2": 0.8 for item in items[:5]}
    means = {"mean[y]#1": 0, "mean[y]#2": 0.5, "mean[y]#3": 1}
    population = lj.Population(lj.Mixture([lj.Categorical(items), lj.Gaussian(["y"], "free")], 3), values | means)
    return lj.Study(population, {"n": 1000}, {"G": lj.Analysis(lj.LCA(items, 3), starts=20, **analysis)})
