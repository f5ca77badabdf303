"""The result of a later step."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lcmjax.data.columns import show
from lcmjax.errors import DataError, check_choice
from lcmjax.report import step_tables, tables
from lcmjax.report.text import Text, count, number, sections
from lcmjax.results import notes
from lcmjax.results.moves import PLOTS, Moves
from lcmjax.results.quantities import Quantities
from lcmjax.stepwise import admissible
from lcmjax.stepwise.differences import Differences
from lcmjax.stepwise.methods import METHODS, is_corrected
from lcmjax.stepwise.models import without_evidence
from lcmjax.stepwise.people import People
from lcmjax.stepwise.provenance import Provenance
from lcmjax.stepwise.signed import quantities_of
lazy from lcmjax.report import outcome_plots


class StepFit(Differences):
    """A three-step or two-step analysis. Its classes keep the numbers, names and reference of the first step.

    Under a weighting method `loglik` is a weighted sum, which is no basis for criteria or likelihood-ratio tests.
    """

    _TABLES: ClassVar[tuple[str, ...]] = ("means", "contrasts", "moderation", "covariates", "prevalences", "parameters")
    _PLOTS: ClassVar[tuple[str, ...]] = ("means", "slopes")
    _people: People | None = None

    @property
    def method(self) -> str:
        return self._step.method

    @property
    def first_step(self) -> str:
        """Whether the standard errors take the first step as "estimated" or as "known"."""
        return self._step.first_step

    @property
    def level(self) -> str:
        return self._step.level

    @property
    def cluster(self) -> Hashable:
        """The column whose values are the independent units of the standard errors, or None if the rows are."""
        return self._estimate.sample.account.design.cluster

    @property
    def criteria(self) -> pd.Series:
        """Of this step's own likelihood, so they compare only steps by one method from one first step."""
        if METHODS[self.method].is_weighted:
            raise ValueError(f"method={self.method!r} has no likelihood, and so no criteria. Use wald, or method='ml'.")
        return super().criteria

    def classification(self) -> pd.DataFrame:
        """The first step's error table, P(assigned | true), with the true class in its rows."""

        def stacked(tables: dict[Hashable, pd.DataFrame], name: str) -> pd.DataFrame:
            return tables[None] if None in tables else pd.concat(tables, names=[name])

        def one(errors: np.ndarray) -> pd.DataFrame:
            order, true = self._order[: len(errors)], self._labels.index[: len(errors)]
            return pd.DataFrame(errors[np.ix_(order, order)], true, true.rename("modal_class"))

        by_wave = {
            wave: dict(zip(self._step.groups, map(one, own), strict=True)) for wave, own in self._step.errors.items()
        }
        return stacked({wave: stacked(own, "group") for wave, own in by_wave.items()}, "wave")

    def class_weights(self) -> pd.DataFrame:
        """Each person's weight in each class, such as the BCH weights; at each wave, and NaN where they missed it."""
        if not METHODS[self.method].is_weighted:
            raise ValueError("This step is a likelihood, and has no weights. Use method='bch'.")
        if self._people is None:
            raise DataError("A saved file holds nobody's weights. Run three_step again.")
        found, index = {}, self._people.index
        for first in self._people.lineage.firsts:
            for variable in first.variables:
                codes, order = first.codes(variable, len(index)), self._order[: len(variable.table)]
                weights = variable.table[order].take(np.nan_to_num(codes).astype(int), 1)
                weights = np.where(np.isnan(codes), np.nan, weights)
                found[variable.wave] = pd.DataFrame(weights.T, index, self._labels.index[: len(order)])
        return found[None] if None in found else pd.concat(found, axis=1, names=["wave"])

    def table(self, kind: str | None = None) -> pd.DataFrame:
        """A table of strings: "means", "contrasts", "moderation", "covariates", "prevalences" or "parameters".

        By default it is the means if there is an outcome, and otherwise the covariates or the transitions.
        """
        kind = self._main_table if kind is None else kind
        check_choice("kind", kind, self._TABLES)
        if kind in ("means", "contrasts"):
            return getattr(step_tables, kind)(self._titled(self._with_item_labels(getattr(self, kind)())))
        if kind == "moderation":
            return step_tables.moderation(self._titled(self._moderation()))
        if kind == "prevalences":
            return tables.crossed(self._titled(self.prevalences()), "latent_class")
        return tables.parameter_table(self.parameters()) if kind == "parameters" else self._covariate_table()

    def plot(
        self, kind: str = "means", *, ax: Any = None, predictor: Hashable = None, ci_level: float | None = 0.95
    ) -> Any:
        """Plot the "means" by class, or the simple "slopes" of one `predictor`, and return the axes.

        `ci_level` is that of the intervals, or None for none.
        """
        check_choice("kind", kind, self._PLOTS)
        if kind == "means" and predictor is not None:
            raise TypeError("predictor is only for the plot of slopes.")
        level = 0.95 if ci_level is None else ci_level
        table = self.means(level) if kind == "means" else self.simple_slopes(predictor, None, level)
        table = self._titled(self._with_item_labels(table))
        table = table.assign(ci_low=np.nan, ci_high=np.nan) if ci_level is None else table
        if kind == "means":
            return outcome_plots.means_plot(table, ax)
        label = self._with_item_labels(pd.DataFrame({"variable": [self._moderated(predictor)]}))["variable"][0]
        return outcome_plots.slopes_plot(table, label, ax)

    def summary(self) -> Text:
        """The method, both equations, the rows used, the kind of standard error and the estimates, as text."""
        estimate, constraints = self._estimate, self._model.constraints  # type: ignore[attr-defined]
        anchored, is_weighted = any(cell.anchored for cell in estimate.spec.cells), METHODS[self.method].is_weighted
        return sections(
            [
                f"{METHODS[self.method].title} with {self._size}",
                *self._step.equations,
                *[f"Constraints: {constraints}"] * bool(constraints),
                *[f"Reference class: {self._labels.index[self._labels.reference]}"] * anchored,
                notes.rows_used(estimate.sample),
                *self._step.remarks,
                f"Standard errors: {self._errors_text}",
                *[f"Log-likelihood {number(self.loglik)}, {count(self.n_params, 'parameter')}"] * (not is_weighted),
                *["This method ignores errors of classification, and understates every relation"]
                * METHODS[self.method].is_naive,
            ],
            *self._structure_tables(),
            *(["Covariates of class", self._covariate_table(of_class=True)] if self._has_covariates else []),
            *(["Outcomes by class", self.table("means")] if self._has_outcome else []),
            *(["Tests of the outcomes", self.table("moderation")] if self._has_outcome else []),
            [*notes.on_boundary(self.parameters()), *(f"Warning: {own.message}" for own in self._problems(True))],
        )

    def __repr__(self) -> str:
        return f"<{METHODS[self.method].title}: {self._size}, n = {self.n_obs:,}>"

    @property
    def _step(self) -> Provenance:
        return self._estimate.kept["step"]

    @cached_property
    def _quantities(self) -> Quantities:
        return quantities_of(self.method)(self._analysis, self._labels, self._errors, self._degrees_of_freedom)

    @property
    def _has_outcome(self) -> bool:
        return not all(family.place.is_evidence for family in self._estimate.spec.families)

    @property
    def _has_covariates(self) -> bool:
        return any(prior.is_logit for prior in self._estimate.spec.priors)

    @property
    def _main_table(self) -> str:
        return "means" if self._has_outcome else "covariates" if self._has_covariates else self._TABLES[-1]

    @property
    def _degrees_of_freedom(self) -> float:
        is_student = self.cluster is not None and self.first_step == "estimated"
        return self._estimate.sample.account.degrees_of_freedom if is_student else np.inf

    @property
    def _errors_text(self) -> str:
        units = "robust, with independent rows" if self.cluster is None else f"cluster-robust by {self.cluster}"
        student = f"; t with {self._degrees_of_freedom:,.0f} df" * bool(np.isfinite(self._degrees_of_freedom))
        carried = is_corrected(self.method, self.first_step)
        return f"{units}; " + ("they carry the first step's uncertainty" if carried else "first step known") + student

    def _titled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With group classes called so, unless they have names."""
        if self.level != "groups" or self._labels.names:
            return table
        titles = {k: f"Group class {k}" for k in self._labels.index}
        return table.assign(
            **{name: table[name].map(titles) for name in ("latent_class", "reference_class") if name in table}
        )

    def _structure_tables(self) -> list[Any]:
        return ["Prevalences", self.table("prevalences")]

    def _problems(self, thorough: bool = False) -> list[notes.Problem]:
        # Random starts mostly end with the outcomes in the wrong classes. They are there to beat the first start.
        settled = bool(self._estimate.starts["best"][0])
        problems = [own for own in super()._problems(thorough) if not (settled and own.flag == "not replicated")]
        if np.any(self._estimate.withheld):
            withheld = self._labels.permuted(self._estimate.spec, np.asarray(self._estimate.withheld))
            names = show(admissible.names(self._estimate.spec, withheld), 8)
            message = (
                f"The weights make {names} inadmissible: negative, or a variance of 0. Such a probability is held at "
                f"0, and such a variance is not reported; the means and slopes remain valid. {admissible.WAY_OUT}"
            )
            problems.insert(0, notes.Problem("inadmissible", message, disqualifies=False))
        return problems

    def _prepare_to_save(self) -> None:
        super()._prepare_to_save()
        if self._has_outcome:
            self.means()
        for position in self._outcomes if self._has_outcome else ():
            for name in self._predictor_names(position):
                self._grid(position, name, None)

    def _record(self) -> dict[str, Any]:
        return super()._record() | {"model": without_evidence(self.model)}


class StepTransitionFit(Moves, StepFit):
    _TABLES = (*StepFit._TABLES, "transitions")
    _PLOTS = (*StepFit._PLOTS, *PLOTS)

    def table(self, kind: str | None = None) -> pd.DataFrame:
        """A table of strings: "transitions", or any of `StepFit.table`."""
        return self._transition_table() if (kind or self._main_table) == "transitions" else super().table(kind)

    def plot(self, kind: str | None = None, *, ax: Any = None, **options: Any) -> Any:
        """As `StepFit.plot`; or the transitions as a "flow" (the default without an outcome) or a "heatmap"."""
        kind = kind or ("means" if self._has_outcome else "flow")
        return self._plot_moves(kind, ax, options) if kind in PLOTS else super().plot(kind, ax=ax, **options)

    def _structure_tables(self) -> list[Any]:
        return [*super()._structure_tables(), *self._transition_section()]
