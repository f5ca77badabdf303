"""A fitted model: what refits it, and what shows it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lcmjax.data import limits
from lcmjax.data.formula import Terms
from lcmjax.engine.driver import maximize_one
from lcmjax.engine.settings import Settings
from lcmjax.errors import FitError, check_choice, check_count, warn
from lcmjax.inference import resampling
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.likelihood_ratio import Comparison, likelihood_ratio_test
from lcmjax.inference.uncertainty import KINDS
from lcmjax.report import tables
from lcmjax.report.text import Text, count, number, sections
from lcmjax.results import notes
from lcmjax.results.alignment import free_variables, match_classes
from lcmjax.results.bootstrap import Bootstrap
from lcmjax.results.diagnostics import Diagnostics
from lcmjax.spec.constraints import Constraints
from lcmjax.spec.initial import Solution
from lcmjax.spec.names import entries
lazy from lcmjax.report import plots


class Fit(Diagnostics):
    """The best solution of a model. Classes are numbered from 1, largest first, until you `relabel` them.

    Standard errors are robust (Mplus's MLR), and are computed when they are first needed.
    """

    _TABLES: ClassVar[tuple[str, ...]] = ("profiles", "prevalences", "parameters", "covariates", "classification")

    def lrt(self, term: str | Iterable[str], *, variable: Any = None) -> Comparison:
        """Test a covariate, or several, by refitting the same rows with their slopes at 0.

        Parameters
        ----------
        term
            As in the formula, such as "age" or "C(race)". Interactions that contain it stay, unless they are listed.
        variable
            The equation to drop it from: "class", a response or a factor. By default, all that have it.
        """
        estimate, spec = self._estimate, self._estimate.spec
        slopes = [cell.source is not None and variable in (None, cell.variable) for cell in spec.cells]
        if not any(slopes):
            raise ValueError(f"The model has no covariates{'' if variable is None else f' of {variable!r}'} to test.")
        terms = Terms(tuple(dict.fromkeys(c.source for c, own in zip(spec.cells, slopes, strict=True) if own)))
        chosen = terms.find(term, "term")
        names = [
            e.name for e in entries(spec.cells, spec.classes) if slopes[e.row] and spec.cells[e.row].source in chosen
        ]
        reduced = Constraints().extended(dict.fromkeys(names, 0), None).apply(spec)
        settings = replace(self._settings, init=Solution(spec.cells, estimate.values, estimate.proportions))
        nested = maximize_one(reduced, estimate.sample, settings)
        for problem in notes.search_problems(nested, settings.starts == "auto"):
            warn(f"Without {Terms(tuple(chosen))}: {problem.message}", problem.category)
        return likelihood_ratio_test(Analysis(nested), self._analysis, self._errors == "robust")

    def bootstrap(
        self, draws: int = 999, *, seed: int = 0, starts: int | None = None, progress: bool | None = None
    ) -> Bootstrap:
        """Refit resampled people, or clusters within strata if the fit has them, and align the classes to this fit's.

        The first of each draw's `starts` is this fit's solution. There are 8 by default, and just that one where waves
        or groups have their own measurement, which keeps their classes in step.
        """
        spec, is_loose = self._estimate.spec, len(free_variables(self._estimate.spec)) > 1
        if self._estimate.sample.block:
            raise ValueError("A two-level fit has no bootstrap. Its standard errors already treat groups as the units.")
        if is_loose and starts not in (None, 1):
            raise ValueError("With free measurement, other starts could renumber one wave or group. Leave out starts.")
        settings = self._draw_settings((1 if is_loose else 8) if starts is None else starts, seed, progress)
        found = resampling.resampled_values(
            self._estimate, limits.DRAWS.check(check_count("draws", draws, 2)), settings
        )
        if len(found) < 2:
            raise FitError(f"Only {len(found)} of the {draws} bootstrap draws converged. Fit a simpler model.")
        where, labels = tuple(np.array([entry[1:] for entry in self._entries]).T), self._labels
        orders = [labels.order if is_loose else match_classes(spec, own, spec, self._values) for own in found]
        aligned = [
            replace(labels, order=tuple(o)).viewer(spec)(values) for o, values in zip(orders, found, strict=True)
        ]
        names = pd.Index([entry.name for entry in self._entries], name="name")
        estimates = pd.Series(np.where(self._divergent(), np.nan, self._values)[where], names)
        return Bootstrap(estimates, pd.DataFrame([own[where] for own in aligned], columns=names), draws - len(found))

    def table(self, kind: str = "profiles") -> pd.DataFrame:
        """A table of strings: "profiles", "prevalences", "parameters", "covariates" or "classification"."""
        check_choice("kind", kind, self._TABLES)
        if kind == "prevalences":
            return tables.crossed(self.prevalences(), "latent_class")
        if kind == "profiles":
            return tables.profile_table(self._with_item_labels(self.profiles()), self._shares())
        if kind == "classification":
            return tables.classification_table(self.classification())
        return tables.parameter_table(self.parameters()) if kind == "parameters" else self._covariate_table()

    def plot(
        self, kind: str = "profiles", *, ax: Any = None, ci_level: float | None = 0.95, spread: bool = True
    ) -> Any:
        """Plot each class's profile, and return the axes: one, or an array if the items are of several kinds.

        Parameters
        ----------
        ax
            One axes for each of probabilities, means and rates that the fit has. By default, a new figure.
        ci_level
            The level of the error bars, or None for none.
        spread
            Whether to shade one standard deviation within the class around each mean.
        """
        check_choice("kind", kind, ("profiles",))
        return plots.profile_plot(self._panels("", ci_level, spread), ax)

    def summary(self) -> Text:
        """The model and its assumptions, the rows used, the search, the fit statistics and the estimates, as text."""
        estimate, parameters = self._estimate, self.parameters()
        shown = {(cell.kind, cell.label) for cell in estimate.spec.profile_cells()} | {
            (kind, "") for kind in ("share", "transition", "group_share")
        }
        cells = [estimate.spec.cells[entry.row] for entry in self._entries]
        others = parameters[[(cell.kind, cell.label) not in shown and cell.fixed is None for cell in cells]]
        anchored = any(cell.anchored for cell in cells)
        statistics = {"scaling factor": number(self.scaling_factor, 4), "entropy": number(self.entropy)}
        return sections(
            [
                f"{self._model.title} with {self._size}",
                *self._model._assumptions(),
                *([f"Reference class: {self._labels.index[self._labels.reference]}"] if anchored else []),
                notes.rows_used(estimate.sample),
                *notes.starts_used(estimate),
                f"Standard errors: {KINDS[self._errors]}",
            ],
            [
                f"Log-likelihood {number(self.loglik)}, {count(self.n_params, 'parameter')}"
                + "".join(f", {name} {value}" for name, value in statistics.items() if value),
                ", ".join(f"{name} {number(value, 2)}" for name, value in self.criteria.items()),
            ],
            self.table(),
            *self._structure_tables(),
            tables.parameter_table(others),
            [*notes.on_boundary(parameters), *(f"Warning: {problem.message}" for problem in self._problems(True))],
        )

    def __repr__(self) -> str:
        size = f"{self._size}, n = {self.n_obs:,}"
        return f"<{self._model.title}: {size}, log-likelihood {number(self.loglik)}>"

    def _prepare_to_save(self) -> None:
        super()._prepare_to_save()
        _ = self.classification(), self._habits

    def _structure_tables(self) -> list[Any]:
        """What a summary says of how the classes are distributed."""
        return [] if self._estimate.spec.is_plain else ["Prevalences", self.table("prevalences")]

    def _panels(self, title: str, ci_level: float | None, spread: bool) -> list[tuple[str, pd.DataFrame, pd.Series]]:
        """Titles, profiles and shares: one of each for every wave and known group that has its own measurement."""
        profiles = self._with_item_labels(self._all_profiles(ci_level)[self._present()].reset_index(drop=True))
        if not spread:
            profiles["sd"] = np.nan
        keys = [key for key in ("wave", "group") if key in profiles]
        if not keys:
            return [(title, profiles, self.proportions)]
        panels = []
        for place, shares in self._plain_prevalences().groupby(keys, sort=False):
            own = profiles[(profiles[keys].isna() | (profiles[keys] == list(place))).all(axis=1)]
            heading = ", ".join(map(str, [title, *place][not title :]))
            panels.append((heading, own, shares.groupby("latent_class", sort=False)["estimate"].mean()))
        return panels

    def _draw_settings(self, starts: int, seed: int, progress: bool | None) -> Settings:
        check_count("starts", starts)
        return replace(self._settings, starts=starts, finalists=None, seed=seed, init=None, progress=progress)
