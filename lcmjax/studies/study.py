"""Simulation studies: conditions, replicates and analyses."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import closing
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.data.columns import show
from lcmjax.engine.checkpoint import Checkpoint
from lcmjax.engine.devices import Devices, find_device
from lcmjax.engine.overlap import overlapped
from lcmjax.engine.progress import Progress
from lcmjax.errors import check_count, warn
from lcmjax.inference.uncertainty import check_level
from lcmjax.studies.analysis import Analysis
from lcmjax.studies.batch import Batch
from lcmjax.studies.population import OPTIONS, Population
from lcmjax.studies.records import NUMBERS, Record
from lcmjax.studies.replicates import Replicates
from lcmjax.studies.result import COLUMNS, StudyResult

_BATCH = 100
_BATCH_ROWS = 500_000
"""A batch holds up to so many replicates and people. Its size depends on nothing else, so neither do the results."""


class Study:
    """Draws replicates under every combination of conditions, and runs each analysis on them.

    Parameters
    ----------
    population
        A `Population`, or a function that makes one from the conditions other than `n`, which it takes by name.
    grid
        ``{name: values}``. It has `n`, the number of people. For a `Population` the other names are its arguments
        (missing, dropout, group_size, covariates) or its parameters, such as ``"mean[y]#2"``. Give a dict in place of
        the values to label them.
    analyses
        By name: a model to fit, an `Analysis`, or a function of the fit of the population's own model. By default,
        that fit.

    Examples
    --------
    >>> study = Study(population, {"n": [500, 1000]}, {"BCH": Analysis(LCA(items, classes=3), outcome="y")})
    >>> study.run(replicates=1000, seed=1).performance()
    """

    def __init__(
        self,
        population: Population | Callable[..., Population],
        grid: Mapping[str, Any],
        analyses: Mapping[Hashable, Any] | None = None,
    ) -> None:
        if not isinstance(grid, Mapping) or "n" not in grid:
            raise ValueError("grid must be a dict that has the numbers of people, as in {'n': [500, 1000]}.")
        if not isinstance(analyses, Mapping | None) or analyses == {}:
            raise TypeError("analyses must be a dict from names to models, Analysis objects or functions of a fit.")
        if not any(all(isinstance(name, kind) for name in analyses or ()) for kind in (str, Real)):
            raise TypeError("The names of the analyses must be all strings or all numbers.")
        if taken := [name for name in grid if name in COLUMNS]:
            raise ValueError(f"A condition cannot be called {taken[0]!r}, which is a column of the results. Rename it.")
        self._analyses = {name: Analysis.of(given) for name, given in (analyses or {"fit": Analysis()}).items()}
        levels = [_labelled(name, values) for name, values in grid.items()]
        self.conditions = pd.DataFrame(list(product(*levels)), columns=list(grid))
        settings = [dict(zip(grid, own, strict=True)) for own in product(*(level.values() for level in levels))]
        self._sizes = [check_count("n", own.pop("n"), 2) for own in settings]
        self._populations = [_population(population, own) for own in settings]

    def run(
        self,
        replicates: int,
        *,
        seed: int,
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Executor | None = None,
        ci_level: float = 0.95,
        device: Any = None,
        progress: bool | None = None,
    ) -> StudyResult:
        """Run so many replicates of each condition. A replicate's data depend only on `seed` and its number.

        Parameters
        ----------
        checkpoint
            A folder in which finished batches are kept. After a kill, or to add replicates, call `run` again with it.
        executor
            Any `concurrent.futures` executor, such as Dask's ``client.get_executor()``, to run the batches on.
        ci_level
            Of the intervals whose coverage is counted. Power is that of the test at 1 - `ci_level`.
        device, progress
            As for `Mixture.fit`.
        """
        replicates, seed = check_count("replicates", replicates), check_count("seed", seed, 0)
        check_level(ci_level)
        if executor is None:
            here = find_device(device)
            device = device if isinstance(device, Devices) else here
        elif not isinstance(executor, Executor):
            raise TypeError("executor must be a concurrent.futures executor. For Dask, use client.get_executor().")
        batches = {
            (place, numbers): Batch(self._populations[place], n, self._analyses, seed, numbers, ci_level, device)
            for place, n in enumerate(self._sizes)
            for numbers in _cut(replicates, int(np.clip(_BATCH_ROWS // n, 1, _BATCH)))
        }
        folder = None if checkpoint is None else Checkpoint(checkpoint, self._identity(seed, ci_level))
        keys = {job: f"{job[0]}-{job[1].start}-{job[1].stop}" for job in batches}
        done = {job: found for job, key in keys.items() if folder and (found := folder.read(key))}
        with closing(Progress(progress, "replicates")) as bar:
            for job, found in _execute({job: own for job, own in batches.items() if job not in done}, executor):
                done[job] = found
                if folder:
                    folder.write(keys[job], found)
                bar.show(sum(len(numbers) for _, numbers in done), replicates * len(self._sizes))
        table = self._tidy({job: done[job] for job in batches})
        self._warn(table, replicates)
        return StudyResult(table, self.conditions, replicates, ci_level)

    def data(self, replicate: int, *, seed: int, condition: int = 0) -> pd.DataFrame:
        """One replicate's data, numbered from 1. `condition` is its row of `conditions`."""
        if check_count("condition", condition, 0) >= len(self._sizes):
            raise ValueError(f"There are {len(self._sizes)} conditions, numbered from 0. See conditions.")
        number, seed = check_count("replicate", replicate), check_count("seed", seed, 0)
        return Replicates(self._populations[condition], self._sizes[condition], seed, [number]).frame(0)

    def _warn(self, table: pd.DataFrame, replicates: int) -> None:
        if len(reasons := table["failure"][table["failure"] != ""]):
            total = replicates * len(self._sizes) * len(self._analyses)
            warn(
                f"{len(reasons):,} of the {total:,} analyses failed, and are left out of the rates. The result's "
                f"failures lists them. The first: {reasons.iloc[0]}"
            )
        for name, analysis in self._analyses.items():
            found = {*table["parameter"][table["analysis"].isin([name])].unique()} - {""}
            if found and (unused := [own for own in analysis.truth if own not in found]):
                warn(f"truth names {show(unused)}, which {name!r} does not estimate. It has {show(sorted(found))}.")

    def _identity(self, seed: int, ci_level: float) -> dict[str, Any]:
        populations = [
            (own.model, own.values, [getattr(own, name) for name in OPTIONS], own.simulate(100, seed=0))
            for own in self._populations
        ]
        conditions = {"conditions": (self.conditions, self._sizes), "populations": populations}
        return conditions | {"analyses": self._analyses, "seed": seed, "ci_level": ci_level}

    def _tidy(self, done: Mapping[tuple[int, range], Record]) -> pd.DataFrame:
        columns = ("analysis", "replicate", "parameter", *NUMBERS, "note", "failure")
        table = pd.DataFrame({name: np.concatenate([own[name] for own in done.values()]) for name in columns})
        table.insert(
            0, "condition", np.repeat([place for place, _ in done], [len(own["note"]) for own in done.values()])
        )
        table = table.sort_values(["condition", "analysis", "replicate"], kind="stable", ignore_index=True)
        return table.assign(analysis=pd.Series(list(self._analyses)).to_numpy()[table["analysis"]])


def _labelled(name: str, values: Any) -> dict[Hashable, Any]:
    if isinstance(values, Mapping) and values:
        return dict(values)
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not listed or not all(map(pd.api.types.is_scalar, listed)) or len({*listed}) < len(listed):
        raise ValueError(f"The grid's {name!r} must list different numbers or names, or be a dict of labelled values.")
    return dict(zip(listed, listed, strict=True))


def _population(given: Any, condition: dict[str, Any]) -> Population:
    if isinstance(given, Population):
        return given._changed(condition) if condition else given
    if not callable(given) or not isinstance(made := given(**condition), Population):
        raise TypeError("Study takes a Population, or a function of the conditions that returns one.")
    return made


def _cut(replicates: int, size: int) -> list[range]:
    return [range(first, min(first + size, replicates + 1)) for first in range(1, replicates + 1, size)]


def _execute(batches: Mapping[Any, Batch], executor: Executor | None) -> Iterator[tuple[Any, Record]]:
    """In the order in which they finish."""
    if executor is None:
        yield from zip(batches, _run_here(list(batches.values())), strict=True)
        return
    futures = {executor.submit(Batch.run, batch): job for job, batch in batches.items()}
    try:
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        for future in futures:
            future.cancel()


def _run_here(batches: list[Batch]) -> Iterator[Record]:
    """The user's functions, which draw and conclude, stay in the calling thread."""
    if any(isinstance(batch.device, Devices) for batch in batches):  # Every host must make its calls in one order.
        yield from map(Batch.run, batches)
        return
    drawn = ((batch, batch.draw()) for batch in batches)
    with closing(overlapped(lambda pair: (*pair, pair[0].estimate(pair[1])), drawn)) as estimated:
        yield from (batch.conclude(data, found) for batch, data, found in estimated)
