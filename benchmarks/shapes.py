"""Time the public calls on shapes of data that no workload has: python -m benchmarks.shapes [names]

Each shape runs in a new process with default settings. "Cold" is a call's first use there, after the calls before it,
and "warm" its use on a second fit. The names that begin with "scale-" compare a fit with one ten times as large.
"""

import argparse
import json
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

import lcmjax as lj

NOT_REPEATED = 25
"""A call that takes this many CPU seconds is not mostly compilation, so it has no warm run."""
SCALING_LIMIT = 12


class Shape(NamedTuple):
    rows: int = 2000
    items: int = 10
    classes: int = 3
    levels: int = 2
    """0 for continuous items."""
    missing: float = 0.0
    covariances: str = "zero"
    covariates: bool = False
    waves: int = 1
    groups: int = 0
    starts: int | str = "auto"


SHAPES = {
    "50-rows": Shape(rows=50, classes=2),
    "3-items": Shape(items=3, classes=2),
    "300-items": Shape(items=300),
    "300-continuous": Shape(items=300, levels=0),
    "30-classes": Shape(rows=5000, items=30, classes=30),
    "10-categories": Shape(levels=10),
    "missing": Shape(rows=5000, items=12, missing=0.3),
    "missing-continuous": Shape(rows=5000, levels=0, missing=0.3),
    "missing-correlated": Shape(rows=5000, levels=0, missing=0.3, covariances="free"),
    "covariates": Shape(rows=10_000, covariates=True),
    "20-waves": Shape(items=5, waves=20),
    "10000-groups": Shape(rows=100_000, groups=10_000),
    "million-rows": Shape(rows=1_000_000, items=20),
    "million-continuous": Shape(rows=1_000_000, items=5, levels=0),
}
SCALES = {
    "scale-rows": (Shape(rows=20_000, items=30, starts=32), "rows"),
    "scale-items": (Shape(rows=5000, items=30, starts=32), "items"),
    "scale-starts": (Shape(rows=5000, items=30, starts=100), "starts"),
    "scale-waves": (Shape(items=5, waves=3, starts=32), "waves"),
}


def simulate(shape):
    """The items, an outcome `y` and covariates. People keep their class from wave to wave with a chance of 0.8."""
    rng, (rows, items, classes, levels) = np.random.default_rng(0), shape[:4]
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.integers(2, size=rows), "r": rng.integers(5, size=rows)})
    pull = data["x"].to_numpy()
    if shape.groups:
        data["group"] = rng.integers(shape.groups, size=rows)
        pull = 2.0 * (data["group"].to_numpy() % 2) - 1
    member = (np.outer(pull, np.linspace(-1, 1, classes)) + rng.gumbel(size=(rows, classes))).argmax(1)
    data["y"] = member / classes + rng.normal(size=rows)
    means = rng.normal(size=(classes, items))
    bounds = rng.dirichlet(np.full(levels or 2, 0.7), (classes, items)).cumsum(2)[..., :-1] * 0.9 + 0.05
    columns = {}
    for wave in range(shape.waves):
        for item, name in enumerate(item_names(shape, wave)):
            if levels:
                answers = (rng.random((rows, 1)) > bounds[member, item]).sum(1, dtype=np.int8)
            else:
                answers = means[member, item] + rng.normal(size=rows)
            columns[name] = np.where(rng.random(rows) < shape.missing, np.nan, answers) if shape.missing else answers
        member = np.where(rng.random(rows) < 0.8, member, rng.integers(classes, size=rows))
    return data.join(pd.DataFrame(columns))


def item_names(shape, wave=0):
    return [f"u{item}_{wave}" for item in range(shape.items)]


def build(shape):
    def one_wave(wave):
        if not shape.levels:
            return lj.LPA(item_names(shape, wave), shape.classes, variances="free", covariances=shape.covariances)
        return lj.LCA(item_names(shape, wave), shape.classes, covariates="x + z + C(r)" if shape.covariates else None)

    if shape.waves > 1:
        return lj.LTA({wave + 1: one_wave(wave) for wave in range(shape.waves)})
    return lj.TwoLevel(one_wave(0), group="group", group_classes=2) if shape.groups else one_wave(0)


def command(*arguments):
    line = [sys.executable, "-m", "lcmjax", *map(str, arguments), "--no-cache"]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def calls(shape, data, folder, seed):
    """Each call that applies to the shape, by name, in the order of an analysis."""
    model, items, made = build(shape), item_names(shape), SimpleNamespace()
    csv, saved = folder / "data.csv", folder / "fit.lcm"
    single, stepwise, waves = shape.waves == 1 and not shape.groups, not shape.covariates, shape.waves > 1
    options = {"starts": shape.starts, "seed": seed, "progress": False}
    table = single and shape.levels and not shape.covariates
    last_two, outcome = [shape.classes - 1, shape.classes], {shape.waves: "y"} if waves else "y"
    kind = "--items" if shape.levels else "--continuous"
    listed = [
        ("fit", True, lambda: setattr(made, "fit", model.fit(data, **options))),
        ("summary", True, lambda: str(made.fit.summary())),
        ("parameters", True, lambda: made.fit.parameters()),
        ("profiles", True, lambda: made.fit.profiles()),
        ("prevalences", True, lambda: made.fit.prevalences()),
        ("transitions", waves, lambda: made.fit.transitions()),
        ("paths", waves, lambda: made.fit.paths()),
        ("marginal_effects", shape.covariates, lambda: made.fit.marginal_effects()),
        ("classification", True, lambda: made.fit.classification()),
        ("homogeneity", True, lambda: made.fit.homogeneity()),
        ("separation", True, lambda: made.fit.separation()),
        ("predict_proba", True, lambda: made.fit.predict_proba(data)),
        ("simulate", True, lambda: made.fit.simulate(shape.rows, seed=seed)),
        ("plot", True, lambda: made.fit.plot().figure.savefig(folder / "plot.png")),
        ("save", True, lambda: made.fit.save(saved)),
        ("load", True, lambda: lj.load(saved)),
        ("describe", True, lambda: str(lj.describe(data, items).summary())),
        ("read_data", True, lambda: lj.read_data(csv)),
        ("goodness_of_fit", table, lambda: made.fit.goodness_of_fit()),
        ("patterns", table, lambda: made.fit.patterns()),
        ("bivariate_residuals", table, lambda: made.fit.bivariate_residuals()),
        ("residuals", not shape.levels, lambda: made.fit.residuals()),
        ("three_step bch", stepwise, lambda: str(lj.three_step(made.fit, data, outcome).summary())),
        ("three_step ml", stepwise, lambda: str(lj.three_step(made.fit, data, covariates="x + z").summary())),
        ("two_step", stepwise, lambda: str(lj.two_step(made.fit, data, covariates="x + z").summary())),
        ("enumerate_classes", True, lambda: str(lj.enumerate_classes(model, data, last_two, **options))),
        ("lcmjax score", not seed, lambda: command("score", saved, csv, "--csv", folder / "scores.csv")),
        ("lcmjax fit", single and not seed, lambda: command("fit", csv, kind, *items, "--classes", shape.classes)),
    ]
    return {name: call for name, applies, call in listed if applies}


def usage():
    """Wall seconds, CPU seconds and peak gigabytes so far, commands included."""
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    peak = max(part.ru_maxrss for part in used) / (1e9 if sys.platform == "darwin" else 1e6)
    return time.perf_counter(), sum(part.ru_utime + part.ru_stime for part in used), peak


def child(shape, only, folder, limit):
    """Prints a line as each call begins and another as it ends, so that one which is cut off is known."""
    warnings.simplefilter("ignore")
    data, slow = simulate(shape), set()
    if not only or {"read_data", "lcmjax score", "lcmjax fit"} & set(only):
        data.to_csv(folder / "data.csv", index=False, float_format="%.6g")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(usage()[1]) + limit, resource.getrlimit(resource.RLIMIT_CPU)[1]))
    for seed, run in enumerate(["cold", "warm"]):
        for name, call in calls(shape, data, folder, seed).items():
            if (seed and {name, "fit"} & slow) or (only and name not in ["fit", *only]):
                continue
            print(json.dumps({"call": name, "run": run}), flush=True)
            before, note = usage(), ""
            try:
                call()
            except (ValueError, lj.FitError, subprocess.CalledProcessError) as error:
                note = f"{type(error).__name__}: {str(error)[:60]}"
            wall, cpu, peak = usage()
            figures = {"wall": wall - before[0], "cpu": cpu - before[1], "GB": peak, "note": note}
            print(json.dumps({"call": name, "run": run, **figures}), flush=True)
            if not seed and figures["cpu"] > NOT_REPEATED:
                slow.add(name)


def measure(shape, only, limit):
    """A row for each call and run. One that was cut off has the time that it had taken by then."""
    with tempfile.TemporaryDirectory() as folder:
        job = json.dumps([shape, only, folder, limit])
        before, rows = usage(), {}
        with subprocess.Popen([sys.executable, "-m", __spec__.name, "--child", job], stdout=subprocess.PIPE) as process:
            for row in map(json.loads, process.stdout):
                rows[row["call"], row["run"]], heard = row, usage()
    if not rows:
        raise SystemExit(process.returncode)
    if "cpu" not in row:
        cpu = usage()[1] - before[1] - sum(other.get("cpu", 0) for other in rows.values())
        note = "cut off at the limit" if process.returncode == -signal.SIGXCPU else "crashed"
        row.update(wall=usage()[0] - heard[0], cpu=cpu, GB=np.nan, note=note)
    return pd.DataFrame(rows.values())


def side_by_side(rows):
    cold, warm = (rows[rows["run"] == run].set_index("call") for run in ("cold", "warm"))
    table = cold[["wall", "cpu"]].add_prefix("cold ").join(warm[["wall", "cpu"]].add_prefix("warm "))
    return table.assign(GB=cold["GB"], note=cold["note"].mask(cold["note"] == "", warm["note"]).fillna(""))


def scaling(shape, size, limit):
    """The ratios of warm CPU time and of peak memory when `size` is ten times as large."""
    larger = shape._replace(**{size: 10 * getattr(shape, size)})
    only = ["summary", "predict_proba"]
    small, large = (side_by_side(measure(each, only, limit)) for each in (shape, larger))
    table = pd.DataFrame({"cpu": small["warm cpu"], "larger": large["warm cpu"].fillna(large["cold cpu"])})
    table = table.assign(time=table["larger"] / table["cpu"], memory=large["GB"] / small["GB"])
    within = (table[["time", "memory"]] <= SCALING_LIMIT).all(axis=1)
    return table.assign(note=np.where(within, "", f"over {SCALING_LIMIT} times"))


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.2f}'.format, na_rep='')}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join([*SHAPES, *SCALES])}")
    parser.add_argument("--calls", nargs="+", default=[], help="only these, after the fit")
    parser.add_argument("--limit", type=int, default=150, help="CPU seconds for each shape (default: 150)")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments, tables = parser.parse_args(), {}
    if arguments.child:
        shape, only, folder, limit = json.loads(arguments.child)
        return child(Shape(*shape), only, Path(folder), limit)
    if unknown := set(arguments.names) - {*SHAPES, *SCALES}:
        parser.error(f"no such shape: {', '.join(sorted(unknown))}")
    for name in arguments.names or [*SHAPES, *SCALES]:
        if name in SCALES:
            show(f"{name}: {SCALES[name][0]}", scaling(*SCALES[name], arguments.limit))
        else:
            tables[name] = side_by_side(measure(SHAPES[name], arguments.calls, arguments.limit))
            show(f"{name}: {SHAPES[name]}", tables[name])
    if tables:
        show("The longest waits, in seconds", pd.concat(tables).nlargest(30, "cold cpu"))
    return None


if __name__ == "__main__":
    main()
