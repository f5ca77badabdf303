"""The latest outcome of every start of a search, and their ranking."""

from collections import Counter
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int

from lcmjax.components.base import Defect, Measurement
from lcmjax.engine.lanes import CONVERGED, FAILED
from lcmjax.engine.pool import Outcomes
from lcmjax.engine.starts import KINDS
from lcmjax.errors import FitError
from lcmjax.spec.estimate import Estimate, posteriors
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec

_SOUND, _IMPROPER, _COLLAPSED = range(3)
_GRADES = {"improper": _IMPROPER, "collapsed": _COLLAPSED}


def float32_tie(height: float) -> float:
    """Heights this close may be those of one maximum."""
    return max(0.05, 2e-7 * abs(height))


def _tie(height: float) -> float:
    return max(0.01, 1e-8 * abs(height))


class Ledger:
    """Starts are examined for defects only as they come to lead, since that can take a pass over the data."""

    def __init__(self, spec: Spec, sample: Sample) -> None:
        self._spec, self._sample = spec, sample
        self.values = np.empty((0, len(spec.cells), spec.classes))
        self.height, self.loglik = np.empty((2, 0))
        self.steps, self.status, self._kind, self._grade = np.empty((4, 0), int)
        self.finalist, self.precise, self.polished, self._examined, self._is_copy = np.empty((5, 0), bool)
        self._reason = np.empty(0, object)
        self.float32_suffices = True
        self._is_safe = not (spec.structure.is_likelihood and any(family.can_be_defective for family in spec.families))
        self._verdicts: dict[float, Defect | None] = {}

    def __len__(self) -> int:
        return len(self.values)

    def add(self, kinds: Int[np.ndarray, " start"], outcomes: Outcomes, copies: Any = False) -> None:
        """`copies` of another start take their places among the finalists, but count for nothing else."""
        numbers = len(self) + np.arange(len(kinds))
        for name, column in vars(self).items():
            if isinstance(column, np.ndarray):
                setattr(self, name, np.concatenate([column, np.zeros((len(kinds), *column.shape[1:]), column.dtype)]))
        self._kind[numbers], self._is_copy[numbers] = kinds, copies
        self.update(numbers, outcomes, precise=False)

    def update(self, numbers: Int[np.ndarray, " start"], outcomes: Outcomes, precise: bool) -> None:
        self.values[numbers], self.height[numbers], self.loglik[numbers] = (
            outcomes.values,
            outcomes.height,
            outcomes.loglik,
        )
        self.steps[numbers] += outcomes.steps
        self.status[numbers], self.precise[numbers] = outcomes.status, precise
        self._examined[numbers], self._grade[numbers], self._reason[numbers] = self._is_safe, _SOUND, ""

    def in_the_running(self) -> Bool[np.ndarray, " start"]:
        """A start that fails in float32 gets a second chance in float64."""
        is_out = (self.precise & (self.status == FAILED)) | self._is_copy
        return np.isfinite(self.height) & ~is_out & (self._grade < _COLLAPSED)

    def best(self) -> int | None:
        """The highest sound start or, failing that, the highest improper one."""
        while (candidates := np.flatnonzero(self.in_the_running())).size:
            number = int(candidates[np.lexsort((-self.height[candidates], self._grade[candidates]))[0]])
            if self._examined[number]:
                return number
            self._examine(number)
        return None

    def best_loglik(self) -> float:
        best = self.best()
        return -np.inf if best is None else self.loglik[best]

    def is_beaten_by(self, other: Ledger, margin: float = 1) -> bool:
        """Whether the other's best is sound, and passes every sound start here by `margin` times a tie."""
        own, rival = self.best(), other.best()
        if rival is None or other._grade[rival] != _SOUND:
            return False
        if own is None or self._grade[own] != _SOUND:
            return True
        return bool(other.height[rival] > self.height[own] + margin * _tie(self.height[own]))

    def outcome(self, number: int) -> Outcomes:
        return Outcomes(*(own[[number]] for own in (self.values, self.height, self.loglik, self.steps, self.status)))

    def leaders(self, numbers: Int[np.ndarray, " start"], count: int) -> Int[np.ndarray, " start"]:
        """The best `count` starts, taking the kinds in turn so that none is crowded out by one that climbs faster."""
        while True:
            ranked = numbers[np.lexsort((-self.height[numbers], self._grade[numbers]))]
            kinds = self._kind[ranked]
            place = (kinds[:, None] == np.arange(len(KINDS))).cumsum(0)[np.arange(len(ranked)), kinds]
            chosen = ranked[np.lexsort((place, self._grade[ranked]))[:count]]
            if count == len(numbers) or self._examined[chosen].all():
                return chosen[self._grade[chosen] < _COLLAPSED]
            self.uncollapsed(chosen)

    def uncollapsed(self, numbers: Int[np.ndarray, " start"]) -> Int[np.ndarray, " start"]:
        for number in numbers[~self._examined[numbers]]:
            self._examine(number)
        return numbers[self._grade[numbers] < _COLLAPSED]

    def replicated(self) -> Bool[np.ndarray, " start"]:
        best = self.best()
        if best is None:
            return np.zeros(len(self), bool)
        close = np.abs(self.height - self.height[best]) <= _tie(self.height[best])
        return close & (self.status == CONVERGED) & (self._grade <= self._grade[best]) & ~self._is_copy

    def runners_up(self) -> Int[np.ndarray, " start"]:
        """The starts that converged in float32 just below the best and above any other finished one, highest first."""
        if (best := self.best()) is None:
            return np.empty(0, int)
        others = (self.status == CONVERGED) & self.in_the_running() & ~self.replicated()
        others &= self.height < self.height[best]
        floor = self.height[others & self.polished].max(initial=self.height[best] - 4 * float32_tie(self.height[best]))
        numbers = np.flatnonzero(others & (self.height > floor))
        return numbers[np.argsort(-self.height[numbers], kind="stable")]

    def _examine(self, number: int) -> None:
        self._examined[number] = True
        if not np.isfinite(self.height[number]):
            return
        spec, sample, values = self._spec, self._sample, self.values[number]
        by_slot = cache(lambda: posteriors(spec, values, sample) * sample.weights)

        def people(family: Measurement) -> np.ndarray:
            return family.own_slots(by_slot())

        if (key := round(self.height[number], 3)) not in self._verdicts:
            with jax.enable_x64(True):
                found = [
                    f.defect(own, rows, partial(people, f)) for f, own, rows in spec.by_family(values, sample.rows)
                ]
            defects = [defect for defect in found if defect]
            self._verdicts[key] = max(defects, key=lambda defect: _GRADES[defect.kind], default=None)
        if defect := self._verdicts[key]:
            self._grade[number], self._reason[number] = _GRADES[defect.kind], defect.reason

    def conclude(self, device: Any, prior: float, is_one_of_many: bool) -> Estimate | FitError:
        for number in np.flatnonzero((self.status == FAILED) & ~self._examined).tolist():
            self._examine(number)
        best = self.best()
        if best is None:
            reasons = Counter(reason or "the likelihood could not be computed" for reason in self._reason)
            return FitError(
                f"None of the {len(self):,} starts with {self._spec.classes} classes gave a usable solution. Most "
                f"often, {reasons.most_common(1)[0][0]}. Try fewer classes, equal variances or "
                f"{'a larger prior' if prior else 'prior=1'}, and check any constraints."
            )
        set_aside = self._grade > self._grade[best]
        starts = {
            "kind": np.array(KINDS)[self._kind],
            "loglik": np.where(np.isfinite(self.loglik), self.loglik, np.nan),
            "steps": self.steps,
            "status": np.select(
                [self._is_copy, set_aside, self.status == CONVERGED, self.status == FAILED, self.finalist],
                ["merged", "set aside", "converged", "failed", "not converged"],
                "screened out",
            ),
            "best": self.replicated(),
            "reason": self._reason,
        }
        converged = bool(self.status[best] == CONVERGED)
        values, loglik = self.values[best].copy(), float(self.loglik[best])
        improper, rough = self._reason[best] or None, bool(self.float32_suffices)
        found = values, loglik, converged, improper, prior, starts, device, rough
        return Estimate(self._spec, self._sample, *found, is_one_of_many=is_one_of_many)
