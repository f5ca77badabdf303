"""A fit's parameters, with their standard errors, and tests of them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from lcmjax.components.base import Values
from lcmjax.errors import warn
from lcmjax.inference import separation
from lcmjax.inference.uncertainty import Linearized
from lcmjax.inference.wald import WaldTest, with_adjusted
from lcmjax.results import notes
from lcmjax.results.fitted import Fitted
from lcmjax.results.quantities import Function
from lcmjax.results.titles import contrast_title
from lcmjax.spec.constraints import Constraints
from lcmjax.spec.names import Entry, entries


class Estimates(Fitted):
    """`note` says why a row has no standard error, such as "fixed", "boundary", "diverges" or "not identified"."""

    def parameters(self, ci_level: float = 0.95, *, adjust: str | None = None) -> pd.DataFrame:
        """Every parameter by name, with its standard error, a z test against 0 and an interval.

        Intervals of probabilities stay inside 0 to 1, and those of variances and rates above 0. `adjust` adds p-values
        that allow for all the rows' tests: "holm", "hochberg", "hommel", "bonferroni", "BH" or "BY".
        """
        cells, labels, rows = self._estimate.spec.cells, self._labels.index, {}
        for name, row, k in self._entries:
            cell = cells[row]
            own = None if cell.shared else k + 1 if cell.level == "group" else labels[k]
            origins = labels if cell.level == "class" else range(1, self._estimate.spec.classes + 1)
            origin = None if cell.origin is None else origins[cell.origin]
            rows[name] = (cell.kind, cell.variable, cell.term, own, cell.wave, origin, cell.group)
        columns = ["kind", "variable", "term", "latent_class", "wave", "origin", "group"]
        described = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="name"), columns, dtype=object)
        described = _without_empty(described, "origin", "group")
        return with_adjusted(described.join(self._quantities.parameter_table(ci_level)), adjust)

    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of `parameters`. It is 0 for those that are held, and NaN for those undetermined."""
        quantities, noted = self._quantities, self.parameters()["note"]
        jacobian = quantities.parameters.jacobian[pd.Index(quantities.names).get_indexer(noted.index)]
        jacobian[noted.isin(["diverges", "not identified", "inadmissible"])] = np.nan
        return pd.DataFrame(quantities.covariance(jacobian), noted.index, noted.index)

    def profiles(self, ci_level: float = 0.95) -> pd.DataFrame:
        """Each class's item probabilities, means and rates. `sd` is the spread of a continuous or count item in it.

        There is a row for each `variable`, `level` and `latent_class`, with its `estimate`, `se` and interval. Items
        that are regressed on covariates are taken at the covariates' means.
        """
        return self._all_profiles(ci_level)[self._present()].reset_index(drop=True)

    def _all_profiles(self, ci_level: float | None = 0.95) -> pd.DataFrame:
        """With every class for every cell, also those that its wave lacks. Without a level, there are no errors."""
        spec = self._estimate.spec
        cells = [(cell, label) for cell in spec.profile_cells() for label in self._labels.index]
        rows = [(cell.kind, cell.variable, cell.term, label, cell.wave, cell.group) for cell, label in cells]
        described = pd.DataFrame(
            rows, columns=["kind", "variable", "level", "latent_class", "wave", "group"], dtype=object
        )
        described, sd = _without_empty(described, "wave", "group"), spec.spread(self._values).ravel()
        if ci_level is None:
            return described.assign(estimate=spec.profile(self._values).ravel(), ci_low=np.nan, ci_high=np.nan, sd=sd)
        domains = np.array([cell.domain for cell, _ in cells])
        table = self._quantities.table(self._quantities.linearize(spec.profile), domains, ci_level)
        table.insert(len(table.columns) - 1, "sd", sd)
        return described.join(table.drop(columns=["z", "p"]))

    def _present(self) -> np.ndarray:
        limits = [[cell.limit or self.classes] for cell in self._estimate.spec.profile_cells()]
        return (np.arange(self.classes) < limits).ravel()

    def thresholds(self, ci_level: float = 0.95) -> pd.DataFrame:
        """Categorical items on Mplus's scale: the logit of P(answer <= level). It is infinite on a boundary."""
        spec, profiles = self._estimate.spec, self._all_profiles()
        cells = spec.profile_cells()
        item = pd.Series([(cell.variable, cell.wave, cell.group) for cell in cells]).factorize()[0]
        kept = np.array([cell.kind == "prob" for cell in cells]) & np.append(item[1:] == item[:-1], False)
        if not kept.any():
            raise ValueError("Only categorical items have thresholds, and the model has none.")
        same, after = item[kept, None] == item, np.flatnonzero(kept)[:, None] < np.arange(len(item))

        def logits(values: Values) -> np.ndarray:
            profile = spec.profile(values)
            return np.log((same & ~after) @ profile + 1e-300) - np.log((same & after) @ profile + 1e-300)

        estimate, jacobian, _ = self._quantities.linearize(logits)
        estimated = (profiles["note"].ne("boundary") & profiles["estimate"].gt(0)).to_numpy().reshape(len(cells), -1)
        at_bound = ~((same & after) @ estimated & (same & ~after) @ estimated).ravel()
        quantities = Linearized(
            np.where(at_bound, np.copysign(np.inf, estimate), estimate), jacobian, np.where(at_bound, "boundary", "")
        )
        rows = kept.repeat(self.classes)
        described = profiles.loc[rows, "variable":"estimate"].iloc[:, :-1].reset_index(drop=True)
        table = described.join(self._quantities.table(quantities, "real", ci_level))
        return table[self._present()[rows]].reset_index(drop=True)

    def derive(self, ci_level: float = 0.95, **functions: Function) -> pd.DataFrame:
        """Any functions of the parameters, with delta-method standard errors.

        Examples
        --------
        >>> fit.derive(gap=lambda p: p["mean[y]#1"] - p["mean[y]#2"])
        """
        if not functions or not all(map(callable, functions.values())):
            raise TypeError("derive takes named functions, as in derive(gap=lambda p: p['share#1'] - p['share#2']).")
        table = self._quantities.table(self._quantities.derive(functions.values()), "real", ci_level)
        return table.set_axis(pd.Index(list(functions), name="name"))

    def wald(
        self,
        *constraints: Function | Mapping[str, float],
        equal: Iterable[str | Iterable[str]] | str | None = None,
        fixed: Mapping[str, float] | None = None,
        adjust: str | None = None,
    ) -> WaldTest:
        """One Wald test of all the given constraints: `statistic`, `df`, `p`, and each contrast in `pairs`.

        Parameters
        ----------
        constraints
            Each is 0 under the hypothesis: a function of the parameters as for `derive`, or a weighted sum of them,
            such as ``{"mean[y]#1": 1, "mean[y]#2": -0.5, "mean[y]#3": -0.5}``.
        equal, fixed
            As for `Mixture.constrain`. ``equal="mean[y]#*"`` tests that a mean is the same in all classes.
        adjust
            Adds adjusted p-values to `pairs`, as for `parameters`.
        """
        if not all(callable(given) or isinstance(given, Mapping) for given in constraints):
            raise TypeError("A constraint is a function or a dict of weights. Give patterns as equal= or fixed=.")
        named = Constraints().extended(fixed, equal)
        test = self._quantities.wald(constraints, named.equal, named.fixed, adjust)
        cells = {name: (self._estimate.spec.cells[row], k) for name, row, k in self._quantities.entries}
        labels = [
            contrast_title(contrast, {name: cells[name] for name in names if name}, self._labels.index)
            for contrast, *names in test.pairs[["first", "second"]].fillna("").itertuples()
        ]
        test.pairs.insert(0, "label", labels)
        return test

    def _divergent(self) -> np.ndarray:
        spec = self._estimate.spec
        return separation.involved(spec, self._labels.viewer(spec)(self._analysis.divergent))

    def _problems(self, thorough: bool = False) -> list[notes.Problem]:
        automatic = self._settings.starts == "auto"
        others = [*notes.search_problems(self._estimate, automatic), *notes.design_problems(self._estimate)]
        if self._estimate.spec.table.is_too_large:
            return [notes.too_large(self.n_params), *others]
        problems = []
        if reason := self._analysis.unidentified(thorough):
            table = self._quantities.parameter_table() if thorough or self._analysis.has_derivatives else None
            names = [] if table is None else table.index[table["note"] == "not identified"].tolist()
            problems.append(notes.not_identified(reason, names))
        if len(self._analysis.divergent):
            divergent = self._divergent()
            problems.append(notes.separated([name for name, *where in self._entries if divergent[*where]]))
        return [*problems, *others]

    def _warn(self) -> None:
        for problem in self._problems():
            warn(problem.message, problem.category)

    @property
    def _entries(self) -> list[Entry]:
        return entries(self._estimate.spec.cells, self._estimate.spec.classes, self._labels.reference)


def _without_empty(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table.drop(columns=[name for name in columns if table[name].isna().all()])
