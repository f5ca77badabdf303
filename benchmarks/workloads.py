"""Each workload: its data, our call through the public API, and the peer's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import lcmjax as lj
from benchmarks import inputs, peers


class Workload(NamedTuple):
    about: str
    data: Callable
    ours: Callable
    """Takes the data and a seed, and returns the fits, or for a test or a study the numbers to show."""
    peer: Callable = lambda data: None


def _enumeration(data, seed):
    options = {"starts": 100, "finalists": 100, "tests": (), "seed": seed}
    return list(lj.enumerate_classes(lj.LCA(data.columns), data, range(2, 7), **options))


def _classes(data, seed):
    return [lj.LCA(data.columns, 8).fit(data, starts=32, seed=seed)]


def _large_enumeration(data, seed):
    return list(lj.enumerate_classes(lj.LCA(data.columns), data, range(1, 9), starts=16, seed=seed))


def _profiles(classes, starts, variances, covariances):
    def ours(data, seed):
        model = lj.LPA(data.columns, classes, variances=variances, covariances=covariances)
        return [model.fit(data, starts=starts, seed=seed)]

    return ours


def _two_fits():
    data = inputs.attitudes()
    return data, [lj.LCA(data.columns, classes).fit(data) for classes in (3, 4)]


def _bootstrap(prepared, seed):
    fits = prepared[1]
    return [*(fit.loglik for fit in fits), lj.blrt(*fits, draws=99, starts=40, seed=seed).statistics.mean()]


def _transitions(data, seed):
    waves = {wave: lj.LCA(data.columns[10 * n : 10 * n + 10], 4) for n, wave in enumerate(["G7", "G10", "G12"])}
    return [lj.LTA(waves).fit(data, starts=100, seed=seed)]


_REPLICATES, _COMPARED = 1000, 50


def _study(study, seed):
    """The figure is the mean estimate of the last class's mean, on the replicates that the peer has."""
    result = study.run(_REPLICATES, seed=seed, progress=False)
    result.performance()
    return [result.replicates.query(f"parameter == 'mean[y]#3' and replicate <= {_COMPARED}")["estimate"].mean()]


def _stepmix(study):
    """On the first replicates of the cold run."""
    logliks = inputs.study(then=lambda fit: fit.loglik).run(_COMPARED, seed=0).replicates["estimate"]
    print(f"  lcmjax's mean log-likelihood on the peer's replicates: {logliks.mean():.3f}", flush=True)
    samples = [study.data(number, seed=0) for number in range(1, _COMPARED + 1)]
    return peers.stepmix_bch(samples, classes=3, starts=20, replicates=_REPLICATES)


WORKLOADS = {
    "A": Workload(
        "LSAY grade 7, 2 to 6 classes, 100 starts each, all finished",
        inputs.attitudes,
        _enumeration,
        partial(peers.latent_classes, classes=range(2, 7), starts=100),
    ),
    "B": Workload(
        "100,000 rows, 40 binary items, 8 classes, 32 starts",
        inputs.binary,
        _classes,
        partial(peers.latent_classes, classes=[8], starts=32, run=16),
    ),
    "B-million": Workload("B with 1,000,000 rows", partial(inputs.binary, 1_000_000), _classes),
    "tall": Workload(
        "1,000,000 rows, 50 binary items, 1 to 8 classes, 16 starts each, with VLMR",
        partial(inputs.binary, 1_000_000, 50),
        _large_enumeration,
    ),
    "wide": Workload(
        "500,000 rows, 200 binary items, 8 classes, 32 starts", partial(inputs.binary, 500_000, 200), _classes
    ),
    "C": Workload(
        "LSAY scores, complete rows, 4 classes, free covariances, 100 starts",
        inputs.scores,
        _profiles(4, 100, "free", "free"),
        partial(peers.gaussian_mixture, classes=4, starts=100, run=100, tol=1e-9),
    ),
    "D-diagonal": Workload(
        "100,000 rows, 20 continuous items, 8 classes, free variances, 32 starts",
        inputs.continuous,
        _profiles(8, 32, "free", "zero"),
        partial(peers.gaussian_mixture, classes=8, starts=32, run=32, tol=1e-6, covariance_type="diag"),
    ),
    "D-full": Workload(
        "D with free covariances",
        inputs.continuous,
        _profiles(8, 32, "free", "free"),
        partial(peers.gaussian_mixture, classes=8, starts=32, run=8, tol=1e-6),
    ),
    "E": Workload(
        "Bootstrap test of 3 against 4 classes on A's data, 99 draws, 40 starts; the last figure is the mean statistic",
        _two_fits,
        _bootstrap,
        lambda prepared: peers.latent_classes(prepared[0], classes=[3, 4], starts=40, draws=99, run=24),
    ),
    "F": Workload(
        "Transitions, LSAY, 3 waves, 4 classes, 100 starts",
        inputs.three_waves,
        _transitions,
        partial(peers.numpy_transitions, classes=4, waves=3, starts=100, run=100),
    ),
    "G": Workload(
        "1,000 replicates of 1,000 people, 10 items, 3 classes, 20 starts, a BCH outcome with standard errors; our "
        "figure is a class mean whose truth is 1, and the peer's the mean log-likelihood",
        partial(inputs.study, outcome="y", method="bch"),
        _study,
        _stepmix,
    ),
    **{
        f"D-missing-{variances}-{covariances}": Workload(
            f"D with 10% of cells missing, variances {variances}, covariances {covariances}",
            partial(inputs.continuous, 0.1),
            _profiles(8, 32, variances, covariances),
        )
        for variances in ("equal", "free")
        for covariances in ("zero", "equal", "free")
    },
}
