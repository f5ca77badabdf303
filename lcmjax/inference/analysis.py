"""What is worked out from an estimate on first use. All relabelled views of a fit share it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float

from lcmjax.components.base import Values
from lcmjax.data import limits
from lcmjax.inference import identification, separation
from lcmjax.inference.derivatives import Derivatives, differentiate
from lcmjax.inference.uncertainty import Linearized, Uncertainty
from lcmjax.spec.chart import Chart
from lcmjax.spec.estimate import Estimate


class Analysis:
    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate

    @staticmethod
    def together(analyses: Sequence[Analysis]) -> list[Derivatives]:
        """Differentiate several fits to one sample in one pass."""
        found = differentiate([analysis.estimate for analysis in analyses])
        for analysis, derivatives in zip(analyses, found, strict=True):
            analysis.estimate.kept["derivatives"] = _plain(derivatives)
        return found

    @property
    def has_derivatives(self) -> bool:
        return "derivatives" in self.estimate.kept

    def _differentiate(self) -> Derivatives:
        return differentiate([self.estimate])[0]

    @property
    def divergent(self) -> Float[np.ndarray, "direction cell cls"]:
        return self.estimate.keep("divergent", lambda: separation.divergent_directions(self.estimate))

    @cached_property
    def uncertainty(self) -> Uncertainty:
        index, axes, information, meat = self.estimate.keep("derivatives", lambda: _plain(self._differentiate()))
        derivatives = Derivatives(Chart(index, axes), information, meat, None)
        uncertainty = Uncertainty(self.estimate, derivatives, self.divergent)
        if self._rank_problem and not uncertainty.singular:
            uncertainty.distrust()
        return uncertainty

    @property
    def _rank_problem(self) -> str | None:
        estimate = self.estimate
        limits.PARAMETERS.check(estimate.spec.table.n_free)
        return estimate.keep(
            "rank problem",
            lambda: identification.design_problem(estimate.spec) or identification.solution_problem(estimate),
        )

    def unidentified(self, thorough: bool = False) -> str | None:
        """Why the model is not identified. Unless `thorough`, only models at risk are differentiated."""
        if self._rank_problem or not (thorough or self.has_derivatives or self._at_risk()):
            return self._rank_problem
        return identification.SINGULAR_REASON if self.uncertainty.singular else None

    def _at_risk(self) -> bool:
        return identification.needs_information(self.estimate)

    def linearize(self, function: Callable[[Values], np.ndarray], cells: slice = slice(None)) -> Linearized:
        """`function` takes the values in the search's order of classes, and reads only `cells`."""
        values, table, withheld = self.estimate.values, self.estimate.spec.table, self.estimate.withheld
        result = Linearized(np.ravel(function(values)), self.uncertainty.jacobian(function, cells))
        if not np.any(withheld):
            return result
        moved = values + 0.1 * withheld * np.where(table.is_probability, 1, abs(values) + 1)
        moved = moved / np.where(table.is_probability, table.total(moved), 1)
        changes = ~np.isclose(np.ravel(function(moved)), result.estimate, rtol=1e-9, atol=1e-12)
        unusable = (np.abs(result.jacobian).max(1, initial=0) < 1e-12) | (result.estimate < 0)
        return result._replace(note=np.where(changes & unusable, "inadmissible", ""))


def _plain(derivatives: Derivatives) -> tuple[np.ndarray, ...]:
    return derivatives.chart.index, derivatives.chart.axes, derivatives.information, derivatives.meat
