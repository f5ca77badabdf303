"""How often default settings find the best known maximum: python -m benchmarks.maxima [names]

The best known is the highest proper solution of Mplus, any seed and the peer. The peer is given the CPU time of one of
our warm fits, as whole starts and at least one. Its rate is estimated from one pool of single starts.
"""

import argparse
import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import lcmjax as lj
from benchmarks import inputs, peers
from tests import reference

TOLERANCE = 0.01
POOL = 64
REFERENCE = [
    *(f"lsay_lta/wave{wave}_k{k}" for wave in (1, 2, 3) for k in (4, 5, 6)),
    *(f"lsal_moderation/enum_k{k}" for k in (4, 5, 6)),
    *(f"lsay_lpa/m{model}_k{k}" for model in ("1", "2") for k in (4, 5, 6)),
    *(f"lsay_lpa/m{model}_k{k}" for model in ("3", "3a", "4") for k in (3, 4)),
    *(f"features/{name}" for name in ("ordinal_lca", "mixed_indicators", "one_step_covariates", "weights_k4")),
    "features/lta_three_waves",
    *(f"lsay_lta/{name}" for name in ("configural", "invariant")),
]


class Case(NamedTuple):
    model: object
    data: pd.DataFrame
    pool: object = None
    """Returns the peer's `Pool`."""
    design: dict | None = None
    mplus: float = -np.inf


def from_mplus(name):
    recorded, data, design = reference.case(name), reference.data(name), reference.design(name)
    described, loglik = recorded["model"], recorded["expected"]["loglik"]
    if len(described["class_variables"]) > 1:
        return Case(reference.transition_model(name), data, mplus=loglik)
    (variable,), pool = described["class_variables"], None
    kinds = variable["indicators"]
    if not ("continuous" in kinds.values() or any(design.values()) or described.get("class_regressions")):
        codes = data[list(kinds)].dropna(how="all").rank(method="dense") - 1
        pool = partial(peers.latent_class_pool, codes, variable["classes"], POOL)
    return Case(reference.model(name), data, pool, design, loglik)


def profiles(data, classes, variances, covariances):
    form = {("free", "zero"): "diag", ("equal", "equal"): "tied", ("free", "free"): "full"}[variances, covariances]
    model = lj.LPA(data.columns, classes, variances=variances, covariances=covariances)
    return Case(model, data, partial(peers.gaussian_pool, data, classes, POOL, form))


def scores(*model):
    return profiles(inputs.scores(), *model)


def members(rng, rows, shares):
    return rng.choice(len(shares), rows, p=np.divide(shares, sum(shares)))


def binary(rows, items, shares, gap):
    """Each class answers yes to each item with a chance of 0.5, give or take `gap`."""
    rng = np.random.default_rng(0)
    chance = 0.5 + gap * rng.choice([-1, 1], (len(shares), items))
    data = pd.DataFrame(rng.random((rows, items)) < chance[members(rng, rows, shares)], dtype=int).add_prefix("u")
    return Case(lj.LCA(data.columns, len(shares)), data, partial(peers.latent_class_pool, data, len(shares), POOL))


def normal(rows, items, shares, spread):
    """The classes' means have an SD of `spread`, in units of the SD within a class."""
    rng = np.random.default_rng(0)
    y = rng.normal(0, spread, (len(shares), items))[members(rng, rows, shares)] + rng.normal(size=(rows, items))
    return profiles(pd.DataFrame(y).add_prefix("y"), len(shares), "free", "zero")


CASES = {
    **{name: partial(from_mplus, name) for name in REFERENCE},
    "complete-scores/diagonal": partial(scores, 6, "free", "zero"),
    "complete-scores/equal": partial(scores, 4, "equal", "equal"),
    "complete-scores/free": partial(scores, 4, "free", "free"),
    "binary/small-classes": partial(binary, 2000, 12, [50, 30, 14, 3, 2, 1], 0.3),
    "binary/weak": partial(binary, 1000, 12, [1] * 4, 0.15),
    "binary/many-classes": partial(binary, 2000, 20, range(3, 18), 0.25),
    "normal/small-classes": partial(normal, 2000, 6, [50, 30, 14, 3, 2, 1], 1.5),
    "normal/weak": partial(normal, 1000, 6, [1] * 4, 0.6),
    "normal/many-classes": partial(normal, 2000, 8, range(3, 18), 1.5),
}


def search(case, seed):
    began = time.process_time()
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        fit = case.model.fit(case.data, seed=seed, progress=False, **case.design or {})
    return {
        "loglik": fit.loglik if is_proper(fit) else -np.inf,
        "cpu": time.process_time() - began,
        "starts": len(fit.starts),
        "replicated": fit.starts["best"].sum(),
        "warned": any(issubclass(warning.category, lj.ConvergenceWarning) for warning in raised),
    }


def is_proper(fit):
    return not any(fit.starts.loc[fit.starts["best"], "reason"])


def proper_logliks(case, pool, ours):
    """The pool's log-likelihoods, without those above ours that our rules set aside as spurious."""
    logliks = np.array(pool.logliks)
    for number in np.flatnonzero(logliks > ours + TOLERANCE) if pool.values else ():
        try:
            logliks[number] = case.model.fit(case.data, init=pool.values[number], starts=0).loglik
        except lj.FitError:
            logliks[number] = -np.inf
    return logliks


def measure(case, seeds, with_peer):
    runs = pd.DataFrame([search(case, seed) for seed in range(seeds)])
    cpu, pool = runs["cpu"][min(1, seeds - 1) :].median(), case.pool() if with_peer and case.pool else None
    theirs = proper_logliks(case, pool, runs["loglik"].max()) if pool else []
    best = max(case.mplus, *runs["loglik"], *theirs)
    found = runs["loglik"] >= best - TOLERANCE
    line = (
        f"{best:12.3f}{found.mean():7.0%}{(~found & ~runs['warned']).sum():8}{best - runs['loglik'].min():7.2f}"
        f"{runs['starts'].median():8.0f}{runs['replicated'].median():12.0f}{cpu:7.2f}"
    )
    if pool:
        starts, single = max(1, int(cpu / pool.cpu * len(theirs))), np.mean(theirs >= best - TOLERANCE)
        line += f"{1 - (1 - single) ** starts:7.0%}  {pool.name}: {starts} starts, each {single:.0%}"
    return line


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.maxima", description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="the beginnings of cases' names (default: all)")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    chosen = [name for name in CASES if name.startswith(tuple(arguments.names))]
    if not chosen or arguments.seeds < 1:
        parser.error(f"give at least one seed, and cases among {', '.join(CASES)}")
    warnings.simplefilter("ignore")
    print("Silent misses had no warning, and worst is the largest shortfall. Starts, replicated and CPU s are medians.")
    print(f"{'':30}  best known  found  silent  worst  starts  replicated  CPU s   peer")
    for name in chosen:
        if reference.FOLDER.is_dir() or name.startswith(("binary", "normal")):
            print(f"{name:30}{measure(CASES[name](), arguments.seeds, not arguments.no_peers)}", flush=True)
        else:
            print(f"{name:30}  needs the reference folder: set LCMJAX_REFERENCE")


if __name__ == "__main__":
    main()
