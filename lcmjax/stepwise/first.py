"""The first step: its class variables, and how each of its rows moves the later estimates."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from lcmjax.errors import FitError
from lcmjax.results.fit import Fit
from lcmjax.results.transition import TransitionFit
from lcmjax.results.two_level import TwoLevelFit
from lcmjax.spec.estimate import seen_at_waves
from lcmjax.stepwise import passes
from lcmjax.stepwise.methods import METHODS, ClassVariable


def first_fits(given: Any, method: str, level: str) -> dict[Hashable, Fit]:
    """The fits by wave, or one under None, if they can be a first step."""
    fits = dict(given) if isinstance(given, Mapping) else {None: given}
    if not all(isinstance(fit, Fit) for fit in fits.values()) or (isinstance(given, Mapping) and len(fits) < 2):
        raise TypeError("The first step must be a fit, such as model.fit(data), or {wave: fit} for two or more waves.")
    for wave, fit in fits.items():
        spec = fit._estimate.spec
        if wave is not None and not spec.is_plain:
            raise ValueError(f"The fit of {wave!r} must be of one occasion, level and group. Or give one LTA fit.")
        if level == "groups" and not isinstance(fit, TwoLevelFit):
            raise ValueError("level='groups' is for the group classes of a TwoLevel fit.")
        if any(prior.is_logit for prior in spec.priors):
            raise ValueError("The first step has covariates of class. Refit it without them, and give them here.")
        if method != "two-step" and any(cell.source is not None for cell in spec.cells):
            raise ValueError(
                "The first step has covariates of its items, so no one error table fits everybody. Use two_step."
            )
        if (fit.group_classes if isinstance(fit, TwoLevelFit) and level == "groups" else fit.classes) < 2:
            raise ValueError(f"The first step has one class of {level}, so there is nothing to compare. Fit more.")
        if reason := fit._analysis.unidentified():
            raise FitError(f"The first step is not identified: {reason}. Fit a simpler model.")
    return fits


def aligned(fits: dict[Hashable, Fit]) -> dict[Hashable, Fit]:
    """Separate fits, with the same class under the same number, unless the user has numbered them."""
    waves, result = list(fits), dict(fits)
    for before, wave in pairwise(waves):
        fit, previous = result[wave], result[before]
        if fit._labels.names and {*fit._labels.names} == {*(previous._labels.names or ())}:
            result[wave] = fit.relabel(previous._labels.names)
        elif not fit._labels.chosen and fit._corresponds(previous):
            result[wave] = fit.align(previous)
    return result


class FirstStep:
    def __init__(self, fit: Fit, wave: Hashable, method: str, level: str, people: Int[np.ndarray, " used"]) -> None:
        """`people` is the place of each of the fit's rows among the people, or groups, of the later step."""
        self.fit, self.people, self._method, self._of_groups = fit, people, method, level == "groups"
        spec, sample = fit._estimate.spec, fit._estimate.sample
        # The rest of a group says something of a member's class, but it is also related to their covariates.
        is_naive = isinstance(fit, TwoLevelFit) and METHODS[method].is_naive
        self._view: passes.View = "groups" if self._of_groups else "posterior" if is_naive else "own items"
        if isinstance(fit, TwoLevelFit) and self._of_groups:
            self._orders, self._mass = [list(range(fit.group_classes))], sample.per_group()
        else:
            self._orders, self._mass = [fit._order[:count] for count in fit._slot_classes()], sample.weights
        group = np.zeros(len(sample.weights), int)
        if spec.known_groups is not None:
            group[sample.pattern] = spec.known_groups.codes(sample.selection.frame)
        judged, waves = passes.judge(self._view, fit._estimate), fit.waves if isinstance(fit, TransitionFit) else [wave]
        self.variables = [
            ClassVariable(method, label, chances[order], density[order], seen, self._mass, group)
            for label, order, seen, chances, density in zip(
                waves, self._orders, seen_at_waves(spec, sample), *judged, strict=True
            )
        ]

    def codes(self, variable: ClassVariable, count: int) -> Float[np.ndarray, " person"]:
        codes = np.full(count, -1)
        codes[self.people] = variable.codes[self.fit._estimate.sample.pattern]
        return np.where(codes < 0, np.nan, codes)

    def influence(
        self, by_tables: Sequence[Float[np.ndarray, "direction cls code"]], count: int
    ) -> Float[np.ndarray, "direction person"]:
        """What each person adds to the later step's score, through the estimates and error tables of this one."""
        estimate, uncertainty = self.fit._estimate, self.fit._analysis.uncertainty
        spec, sample, chart = estimate.spec.traced(), estimate.sample, uncertainty.derivatives.chart
        part, size = "log_density" if self._method == "two-step" else "chances", len(by_tables[0])
        by_step, direct, scores = np.zeros((size, *estimate.values.shape)), *np.zeros((2, size, len(sample.weights)))
        pull_back = estimate.compiled(passes.pull_back, 0, 1)
        for block in passes.blocks(estimate):
            cotangents = np.zeros((size, len(self.variables), spec.classes, len(block.weights)))
            for slot, (variable, by_table) in enumerate(zip(self.variables, by_tables, strict=True)):
                cotangents[:, slot, self._orders[slot], : block.count], own = variable.pull_back(by_table, block.rows)
                direct[:, block.rows] += own
            by_step += np.asarray(pull_back(self._view, part, spec, estimate.values, *block[1:], cotangents))
        directions = chart.step(chart.gradient(by_step) @ uncertainty.inverse)
        for block in passes.blocks(estimate):
            found = estimate.compiled(passes.score_block)(spec, estimate.values, *block[1:], directions)[0]
            scores[:, block.rows] = np.asarray(found)[:, : block.count]
        by_pattern = scores + direct * self._mass / sample.weights.clip(1e-300)
        by_row = by_pattern[:, sample.pattern] * (sample.survey.totals if self._of_groups else sample.survey.weights)
        return np.array([np.bincount(self.people, own, count) for own in by_row])
