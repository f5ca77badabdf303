"""The records of all the replicates of a batch on which an analysis is regular, worked out together."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from lcmjax.inference import identification
from lcmjax.inference.stacked import Errors, is_small, standard_errors
from lcmjax.results.fit import Fit
from lcmjax.results.quantities import Doubts, Quantities
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.names import entries
from lcmjax.spec.permutation import permutation
from lcmjax.spec.spec import Spec
from lcmjax.stepwise.run import Prepared
from lcmjax.stepwise.signed import quantities_of
from lcmjax.stepwise.stacked import later_steps
from lcmjax.studies.population import Population
from lcmjax.studies.records import Record, of_parameters, record
from lcmjax.studies.replicates import Replicates
from lcmjax.studies.truth import true_values


class Bulk:
    """The most fits that have the same spec, are small and simple, and came to a sound maximum."""

    def __init__(self, fits: Sequence[Any], population: Population, ci_level: float) -> None:
        self._population, self._ci_level = population, ci_level
        alike: dict[Hashable, dict[int, Fit]] = defaultdict(dict)
        for number, fit in enumerate(fits):
            if isinstance(fit, Fit) and _is_sound(fit):
                alike[fit._estimate.spec.fingerprint(), fit._estimate.spec.cells][number] = fit
        self.fits = max(alike.values(), key=len, default={})
        if self.fits and not _is_simple(self._estimates[0]):
            self.fits = {}

    def of_fits(self) -> dict[int, Record]:
        if not self.fits:
            return {}
        return self._records(self._estimates[0].spec, standard_errors(self._estimates, self._orders), Quantities)

    def of_steps(self, example: Prepared, data: Replicates) -> dict[int, Record]:
        """`example` is the step of one of the fits."""
        spec, request = example.search.spec, example.request
        is_plain = data.are_wide and self._estimates[0].spec.is_plain and spec.book and spec.book.serves_others
        if example.settings.prior or request.design.named() or not (is_plain and is_small(spec, len(request.data))):
            return {}
        found = later_steps(example, self._estimates, self._orders, data.pooled, list(self.fits))
        return self._records(spec, found, quantities_of(request.method))

    @property
    def _estimates(self) -> list[Estimate]:
        return [fit._estimate for fit in self.fits.values()]

    @property
    def _orders(self) -> list[Any]:
        spec, orders = self._estimates[0].spec, [fit._labels.order for fit in self.fits.values()]
        return list(map({order: permutation(spec, order) for order in {*orders}}.get, orders))

    def _records(self, spec: Spec, found: Errors, kind: type[Quantities]) -> dict[int, Record]:
        names, rows, classes = zip(*entries(spec.cells, spec.classes, reference=-1), strict=True)
        numbers = np.array(list(self.fits))[found.is_regular].tolist()
        estimate, se, constant = (own[found.is_regular][:, rows, classes].ravel() for own in found[:3])
        domain = np.tile([spec.cells[row].domain for row in rows], len(numbers))
        columns = kind.report(estimate, se, constant, domain, self._ci_level, np.inf, Doubts())
        truth = np.tile(true_values(spec, self._population)[rows, classes], len(numbers))
        every = record(names * len(numbers), truth=truth, **columns)
        return {
            number: of_parameters({name: own[first : first + len(names)] for name, own in every.items()})
            for number, first in zip(numbers, range(0, len(truth), len(names)), strict=True)
        }


def _is_sound(fit: Fit) -> bool:
    return fit.converged and not fit._estimate.improper and not fit._labels.reference


def _is_simple(estimate: Estimate) -> bool:
    spec, sample = estimate.spec, estimate.sample
    is_special = estimate.prior or sample.survey.columns.named() or spec.table.constrained
    return not is_special and is_small(spec, len(sample.weights)) and not identification.design_problem(spec)
