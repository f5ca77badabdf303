"""Runs every analysis on some replicates of one condition. Their starts share the lane pool."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.arrays import remembered
from lcmjax.data.missing_codes import ALL_REAL
from lcmjax.engine.devices import find_device
from lcmjax.engine.driver import maximize_any
from lcmjax.engine.pool import Workers
from lcmjax.engine.search import Search
from lcmjax.engine.settings import Settings
from lcmjax.enumeration.candidates import Series
from lcmjax.enumeration.run import valid_tests
from lcmjax.inference.criteria import NAMES
from lcmjax.models.base import Model
from lcmjax.results.comparison import BLRT_DRAWS, BLRT_STARTS
from lcmjax.results.fit import Fit
from lcmjax.stepwise.run import Prepared, prepare
from lcmjax.studies import records
from lcmjax.studies.alignment import align
from lcmjax.studies.analysis import Analysis
from lcmjax.studies.bulk import Bulk
from lcmjax.studies.population import Population
from lcmjax.studies.records import attempt_each
from lcmjax.studies.replicates import Replicates


@dataclass(frozen=True)
class Batch:
    population: Population
    n: int
    analyses: Mapping[Hashable, Analysis]
    seed: int
    numbers: range
    ci_level: float
    device: Any

    def run(self) -> records.Record:
        """The columns of the table, with each row's `replicate` and the position of its `analysis`."""
        data = self.draw()
        return self.conclude(data, self.estimate(data))

    def draw(self) -> Replicates:
        _ = self.population._shares  # They take the user's covariates too.
        return Replicates(self.population, self.n, self.seed, self.numbers)

    def estimate(self, data: Replicates) -> list[list[Any]]:
        """For each analysis and replicate, the record or what `then` takes. It calls none of the user's functions."""
        first_steps: list[tuple[tuple, list[Any]]] = []
        found = []
        with closing(Workers(find_device(self.device))) as workers:
            for analysis in self.analyses.values():
                model = (analysis.model or self.population.model)._for(data.frame(0))
                key = model, analysis.settings, analysis.design
                if analysis.classes is not None:
                    found.append(self._enumerate(model, analysis, data, workers))
                    continue
                if not any(key == other for other, _ in first_steps):
                    first_steps.append((key, self._fit(model, analysis, data)))
                fits = next(own for other, own in first_steps if key == other)
                if analysis.then is None:
                    found.append(self._record(analysis, fits, data, workers))
                else:
                    found.append(self._last_steps(analysis, fits, data, range(len(data))))
        return found

    def conclude(self, data: Replicates, estimated: list[list[Any]]) -> records.Record:
        found = []
        for position, (analysis, outcomes) in enumerate(zip(self.analyses.values(), estimated, strict=True)):
            outcomes = outcomes if analysis.then is None else self._apply(analysis.then, outcomes, data)
            for number, own in zip(self.numbers, outcomes, strict=True):
                own = records.of_failure(own) if isinstance(own, Exception) else _with_truth(own, analysis.truth)
                size = len(own["parameter"])
                found.append(own | {"analysis": np.full(size, position), "replicate": np.full(size, number)})
        return {name: np.concatenate([own[name] for own in found]) for name in found[0]}

    def _settings(self, analysis: Analysis, number: int) -> Settings:
        seed = int(np.random.SeedSequence([self.seed, number, 1]).generate_state(1)[0])
        return replace(analysis.settings, seed=seed, device=self.device)

    def _search(self, model: Model, analysis: Analysis, bound: list[Any]) -> list[Any]:
        settings, sized = [self._settings(analysis, number) for number in self.numbers], remembered(model._spec)
        searches = attempt_each(lambda pair, own: Search(sized(pair[0]), pair[1], own), bound, settings)
        found = iter(maximize_any([own for own in searches if isinstance(own, Search)], settings[0]))
        return attempt_each(lambda _, own: model._conclude(next(found), own), searches, settings)

    def _fit(self, model: Model, analysis: Analysis, data: Replicates) -> list[Any]:
        model._required_classes()
        fits = self._search(model, analysis, data.bind(model, analysis.design))
        return attempt_each(partial(align, population=self.population), fits)

    def _record(self, analysis: Analysis, fits: list[Any], data: Replicates, workers: Workers) -> list[Any]:
        """In bulk where that is possible, and otherwise one by one."""
        bulk, found = Bulk(fits, self.population, self.ci_level), dict[int, Any]()
        with suppress(*records.FAILURES):  # One by one, it shows which replicates are at fault.
            if not analysis.step:
                found = bulk.of_fits()
            elif bulk.fits:
                number, fit = next(iter(bulk.fits.items()))
                found = bulk.of_steps(self._prepare(analysis, data.template(), data, fit, number), data)
        rest = [number for number in range(len(fits)) if number not in found]
        results = self._last_steps(analysis, [fits[n] for n in rest], data, rest)
        slow = attempt_each(lambda own: records.of_fit(own, self.population, self.ci_level), results, workers=workers)
        found |= zip(rest, slow, strict=True)
        return [found[number] for number in range(len(fits))]

    def _apply(self, then: Callable[..., Any], results: list[Any], data: Replicates) -> list[Any]:
        takes_data = _positional_arguments(then) > 1

        def apply(result: Any, place: int) -> records.Record:
            records.check_usable(result, thorough=False)
            return records.of_returned(
                then(result, data.frame(place)) if takes_data else then(result), self.population, self.ci_level
            )

        return attempt_each(apply, results, range(len(data)), failures=Exception)

    def _prepare(
        self, analysis: Analysis, template: dict[tuple, Any], data: Replicates, fit: Fit, place: int
    ) -> Prepared:
        records.check_usable(fit, thorough=False)
        options: dict[str, Any] = {"outcome": None, "covariates": None} | analysis.step
        return prepare(
            template, fit, data.frame(place), **options, not_missing=ALL_REAL, device=self.device, progress=False
        )

    def _last_steps(self, analysis: Analysis, fits: list[Any], data: Replicates, places: Sequence[int]) -> list[Any]:
        if not analysis.step:
            return fits
        steps = attempt_each(partial(self._prepare, analysis, data.template(), data), fits, places)
        sound = [own for own in steps if isinstance(own, Prepared)]
        found = iter(maximize_any([own.search for own in sound], sound[0].settings) if sound else ())
        return attempt_each(lambda own: own.finish(next(found)), steps)

    def _enumerate(self, model: Model, analysis: Analysis, data: Replicates, workers: Workers) -> list[Any]:
        assert analysis.classes is not None
        model, classes = model._with_classes(analysis.classes[-1]), analysis.classes

        def series(pair: Any) -> Series:
            tests = valid_tests(list(analysis.tests), pair[0], pair[1], analysis.settings.prior)
            return Series(None, model, model._sized(pair[0]), pair[1], classes, tests)

        bound = data.bind(model, analysis.design)
        each = attempt_each(series, bound)
        counts = next((own.counts for own in each if isinstance(own, Series)), ())
        fits = {k: self._search(model._with_classes(k), analysis, bound) for k in counts}

        def choose(own: Series, place: int) -> records.Record:
            draws = {"draws": BLRT_DRAWS, "starts": BLRT_STARTS}
            found = own.judge({k: fits[k][place] for k in counts}, self._settings(analysis, self.numbers[place]), draws)
            columns = ["classes", *NAMES, *(f"{test}_p" for test in analysis.tests)]
            table = pd.DataFrame([{"classes": c.classes, **c.row} for c in found if c.usable], columns=columns)
            return records.of_choices(table, NAMES, analysis.tests)

        return attempt_each(choose, each, range(len(bound)), workers=None if "blrt" in analysis.tests else workers)


def _with_truth(record: records.Record, given: Mapping[str, float]) -> records.Record:
    pairs = zip(record["parameter"], record["truth"], strict=True)
    return record | {"truth": np.array([given.get(name, value) for name, value in pairs], float)} if given else record


def _positional_arguments(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(own.default is own.empty and own.kind < own.VAR_POSITIONAL for own in parameters)
