"""Runs the peers. Each returns its seconds, scaled to the starts that were asked for, and its log-likelihoods."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

CORES = os.process_cpu_count()


class Timing(NamedTuple):
    name: str
    seconds: float
    logliks: list

    def scaled(self, run, asked, unit="starts"):
        if run == asked:
            return self
        name = f"{self.name} ({run} {unit}, scaled to {asked:,})"
        return self._replace(name=name, seconds=self.seconds * asked / run)


class Pool(NamedTuple):
    """Single starts, with the CPU seconds of them all."""

    name: str
    cpu: float
    logliks: list
    values: list | None = None
    """Each start's estimates, by lcmjax's names, where they may be spurious."""


def _polca(data, classes, starts, draws):
    """The words of each line that polca.R prints, or None without R or its packages."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "items.csv"
        (data + 1).to_csv(file, index=False)
        arguments = [Path(__file__).with_name("polca.R"), file, CORES, starts, draws, *classes]
        done = subprocess.run(["Rscript", *map(str, arguments)], capture_output=True, text=True, check=True)
    lines = [line.split() for line in done.stdout.splitlines()]
    return None if lines[-1][0] == "none" else lines


def latent_classes(data, classes, starts, draws=0, run=None):
    """poLCAParallel if R has it, otherwise poLCA (about four times slower), otherwise None.

    Only `run` of the draws are run or, without draws, of the starts.
    """
    unit, asked = ("draws", draws) if draws else ("starts", starts)
    run = run or asked
    if not (lines := _polca(data, classes, **{"starts": starts, "draws": draws, unit: run})):
        return None
    name, seconds, *logliks = lines[-1]
    return Timing(name, float(seconds), [float(value) for value in logliks]).scaled(run, asked, unit)


def latent_class_pool(data, classes, starts):
    if not (lines := _polca(data, [classes], starts, 0)):
        return None
    cpu, *logliks = map(float, lines[-2])
    return Pool(lines[-1][0], cpu, logliks)


def gaussian_pool(data, classes, starts, form):
    """scikit-learn from its default k-means starts, on one thread, since idle ones would count as its time."""
    import sklearn
    from sklearn.mixture import GaussianMixture
    from threadpoolctl import threadpool_limits

    y, began = data.to_numpy(), time.process_time()
    options = {"covariance_type": form, "tol": 1e-8, "max_iter": 10_000}
    with threadpool_limits(1):
        fits = [GaussianMixture(classes, random_state=seed, **options).fit(y) for seed in range(starts)]
    cpu, logliks = time.process_time() - began, [fit.score(y) * len(y) for fit in fits]
    return Pool(f"scikit-learn {sklearn.__version__}", cpu, logliks, [_by_name(fit, data.columns) for fit in fits])


def _by_name(fit, items):
    values, form = {}, fit.covariance_type
    for k, (share, means) in enumerate(zip(fit.weights_, fit.means_, strict=True)):
        own, suffix = (fit.covariances_, "") if form == "tied" else (fit.covariances_[k], f"#{k + 1}")
        values[f"share#{k + 1}"] = share
        for a, item in enumerate(items):
            values[f"mean[{item}]#{k + 1}"] = means[a]
            values[f"var[{item}]{suffix}"] = own[a] if form == "diag" else own[a, a]
            values |= {f"cov[{items[b]},{item}]{suffix}": own[a, b] for b in range(a) if form != "diag"}
    return values


def gaussian_mixture(data, classes, starts, run, **options):
    """scikit-learn from its default k-means starts. Only `run` of the starts are run."""
    import sklearn
    from sklearn.mixture import GaussianMixture

    y, began = data.to_numpy(), time.perf_counter()
    fit = GaussianMixture(classes, n_init=run, max_iter=10_000, random_state=0, **options).fit(y)
    seconds = time.perf_counter() - began
    return Timing(f"scikit-learn {sklearn.__version__}", seconds, [fit.score(y) * len(y)]).scaled(run, starts)


def stepmix_bch(samples, classes, starts, replicates):
    """StepMix's three steps on each sample, scaled to `replicates`. None if it is not installed."""
    if not importlib.util.find_spec("stepmix"):
        return None
    from stepmix.stepmix import StepMix

    options = {"n_init": starts, "n_steps": 3, "correction": "BCH", "random_state": 0, "progress_bar": 0}
    items, began = [data.filter(regex="^u").to_numpy() for data in samples], time.perf_counter()
    fits = [StepMix(classes, **options).fit(x, data[["y"]].to_numpy()) for x, data in zip(items, samples, strict=True)]
    seconds = time.perf_counter() - began
    loglik = np.mean([fit.score(x) * len(x) for fit, x in zip(fits, items, strict=True)])
    name = f"StepMix {importlib.metadata.version('stepmix')}"
    return Timing(name, seconds, [loglik]).scaled(len(samples), replicates, "replicates")


def numpy_transitions(data, classes, waves, starts, run):
    """Forward-backward EM for invariant binary items, vectorised over rows, to a gain under 1e-7."""
    y = data.to_numpy().reshape(len(data), waves, -1).swapaxes(0, 1)
    answers = np.concatenate([y == 1, y == 0], axis=2).astype(float)
    rng, best, began = np.random.default_rng(0), -np.inf, time.perf_counter()
    for _ in range(run):
        chance, first = rng.uniform(0.1, 0.9, (y.shape[2], classes)), np.full(classes, 1 / classes)
        moves, loglik, gain = rng.dirichlet(np.full(classes, 5.0), (waves - 1, classes)), -np.inf, np.inf
        while gain > 1e-7:
            density = np.exp(answers @ np.log(np.vstack([chance, 1 - chance]) + 1e-300))
            forward, backward, scale = np.empty_like(density), np.ones_like(density), np.empty((waves, len(data), 1))
            for t in range(waves):
                joint = (forward[t - 1] @ moves[t - 1] if t else first) * density[t]
                scale[t] = joint.sum(1, keepdims=True)
                forward[t] = joint / scale[t]
            for t in range(waves - 1, 0, -1):
                ahead = density[t] * backward[t] / scale[t]
                backward[t - 1], counts = ahead @ moves[t - 1].T, forward[t - 1].T @ ahead * moves[t - 1]
                moves[t - 1] = counts / counts.sum(1, keepdims=True)
            posterior = forward * backward
            yes, no = np.split((answers.mT @ posterior).sum(0), 2)
            chance, first = yes / (yes + no), posterior[0].mean(0)
            gain, loglik = np.log(scale).sum() - loglik, np.log(scale).sum()
        best = max(best, loglik)
    return Timing("NumPy", time.perf_counter() - began, [best]).scaled(run, starts)
