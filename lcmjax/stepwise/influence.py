"""Standard errors that carry the first step's uncertainty.

A person moves the later estimates by their own score there, by what they add to the error tables, and by what they do
to the first step's estimates. The variance of the sum of the three replaces the meat of the sandwich.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from lcmjax.data.survey import Survey
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.derivatives import Derivatives
from lcmjax.spec.estimate import Estimate
from lcmjax.stepwise import passes
from lcmjax.stepwise.first import FirstStep

_DIRECTIONS = 8


class Lineage(NamedTuple):
    """What a later step was built from."""

    firsts: Sequence[FirstStep]
    survey: Survey
    """Of everyone in a first step, without weights."""
    people: Int[np.ndarray, " used"]
    """The place among them of each row of the later step."""


class CorrectedAnalysis(Analysis):
    def __init__(self, estimate: Estimate, lineage: Lineage) -> None:
        super().__init__(estimate)
        self._lineage = lineage

    def _differentiate(self) -> Derivatives:
        found, survey = super()._differentiate(), self._lineage.survey
        size = len(found.chart.axes)
        with jax.enable_x64(True), jax.default_device(self.estimate.device):
            parts = [
                self._influence(found.chart.step(np.eye(_DIRECTIONS, size, n))) for n in range(0, size, _DIRECTIONS)
            ]
        if not parts:
            return found
        own, inherited = np.concatenate(parts, axis=1)[:, :size]
        of_prior = found.meat - survey.variance(own) if self.estimate.prior else 0
        return found._replace(meat=survey.variance(own + inherited) + of_prior)

    def _influence(
        self, directions: Float[np.ndarray, "direction cell cls"]
    ) -> Float[np.ndarray, "2 direction person"]:
        """Each person's own score along the directions, and what they add to it through the first step."""
        (firsts, survey, people), estimate = self._lineage, self.estimate
        spec, sample, count = estimate.spec.traced(), estimate.sample, len(survey.weights)
        codes = [rows[0] for c, rows in zip(spec.components, sample.rows, strict=True) if c.place.is_evidence]
        by_tables = [np.zeros((*v.table.shape[::-1], len(directions))) for first in firsts for v in first.variables]
        scores = np.empty((len(directions), len(sample.weights)))
        score_block = estimate.compiled(passes.score_block)
        for block in passes.blocks(estimate):
            found, by_evidence = jax.device_get(score_block(spec, estimate.values, *block[1:], directions))
            scores[:, block.rows] = found[:, : block.count]
            for total, own, code in zip(by_tables, by_evidence, codes, strict=True):
                weights = sample.weights[block.rows] * (code[block.rows] >= 0)
                np.add.at(total, code[block.rows].astype(int), (own[:, : total.shape[1], : block.count] * weights).T)
        influence, remaining = np.zeros((2, len(directions), count)), iter(by_tables)
        influence[0][:, people] = scores[:, sample.pattern] * sample.survey.weights
        for first in firsts:
            influence[1] += first.influence([next(remaining).T for _ in first.variables], count)
        return influence
