"""Puts a replicate's classes in the population's order."""

from dataclasses import replace

import numpy as np

from lcmjax.components.base import Values
from lcmjax.inference.analysis import Analysis
from lcmjax.results.alignment import closest, free_variables, match_variables, renumber_groups
from lcmjax.results.fit import Fit
from lcmjax.results.labels import is_uneven
from lcmjax.spec.spec import mean_over_rows
from lcmjax.studies.population import Population


def align(fit: Fit, population: Population) -> Fit:
    """A constraint moves with its class, so that a name always speaks of the same true class."""
    true, spec = population._fit, fit._estimate.spec
    if not fit._corresponds(true):
        return fit
    if len(free_variables(spec)) > 1 and fit._slot_classes() == true._slot_classes():
        fit = _with_values(fit, match_variables(spec, fit._estimate.values, true._estimate.spec, true._values))
    fit = fit if is_uneven(spec) else fit.align(true)
    is_nested = spec.group_classes and spec.group_classes == true._estimate.spec.group_classes
    return _align_groups(fit, true) if is_nested and fit.classes == true.classes else fit


def _align_groups(fit: Fit, true: Fit) -> Fit:
    spec, ours = fit._estimate.spec, _member_shares(fit)
    order = closest(ours, _member_shares(true), np.ones(len(ours)))
    values = renumber_groups(spec, fit._estimate.values, order)
    is_allowed = not spec.table.constrained or np.allclose(spec.table.impose(values), values)
    return _with_values(fit, values) if is_allowed else fit


def _with_values(fit: Fit, values: Values) -> Fit:
    estimate = replace(fit._estimate, values=values)
    return fit._changed(_estimate=estimate, _analysis=Analysis(estimate))


def _member_shares(fit: Fit) -> np.ndarray:
    """By class and group class."""
    spec, sample = fit._estimate.spec, fit._estimate.sample
    chances = np.exp(spec.prior_terms(fit._values, sample.rows)[1].potential[0, :, : fit.classes])
    return mean_over_rows(chances, sample.weights).T
