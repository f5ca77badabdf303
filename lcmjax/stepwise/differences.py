"""Tests of how the outcomes of a later step differ by class."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from lcmjax.components.base import Cell
from lcmjax.inference.uncertainty import Linearized
from lcmjax.inference.wald import chi_square_p, quadratic_form, with_adjusted
from lcmjax.results.titles import parameter_title
from lcmjax.stepwise.responses import Responses, described, levels_of

_TESTS = ["estimate", "se", "statistic", "df", "p", "ci_low", "ci_high", "note"]


class Differences(Responses):
    def contrasts(self, ci_level: float = 0.95, *, adjust: str | None = "BH") -> pd.DataFrame:
        """The mean of `latent_class` less that of `reference_class`, for every pair of classes and row of `means`.

        `adjust` allows for the pairs of one outcome: "BH", "holm", "hochberg", "hommel", "bonferroni", "BY" or None.
        """
        rows, found = self._at_means()
        about, tables = described(rows).drop(columns="latent_class"), []
        for _, own in rows.groupby("cell", sort=False):
            pairs = self._pairs(found.take(own.index), own["latent_class"].tolist(), ci_level, adjust)
            tables.append(about.loc[own.index[[0] * len(pairs)]].reset_index(drop=True).join(pairs.drop(columns="df")))
        return pd.concat(tables, ignore_index=True)

    def moderation(self, ci_level: float = 0.95, *, adjust: str | None = None) -> pd.DataFrame:
        """Every test of the outcomes' parameters, in one table.

        For each that differs by class, `test` is "omnibus" (Wald's chi-square that all classes are equal), "within"
        (against 0 in one class) or "difference" (between two). One that the classes share has a "shared" row. An
        outcome with three or more levels also has an omnibus test of them all.
        `adjust` allows for the differences in one parameter.
        """
        return self._moderation(ci_level, adjust).drop(columns="title")

    def _moderation(self, ci_level: float = 0.95, adjust: str | None = None) -> pd.DataFrame:
        """With each parameter's `title`."""
        spec, tables = self._estimate.spec, list[pd.DataFrame]()
        first = spec.bounds[len(spec.priors) + self._outcomes[0]]
        cells = spec.cells[first:]
        found = {cell: self._by_class(row) for row, cell in enumerate(cells, first)}

        def add(cell: Cell, **parts: pd.DataFrame) -> None:
            name = replace(cell, shared=True).name(0)
            about = {"parameter": name, "kind": cell.kind, "variable": cell.variable, "term": cell.term}
            title = parameter_title(cell, cells, self._item_labels)
            tables.extend(part.assign(**about, title=title, test=test) for test, part in parts.items())

        # What differs by class comes first, and the measurement of a factor last.
        for cell, own in sorted(
            found.items(), key=lambda pair: (pair[0].shared, pair[0].shared and pair[0].kind != "slope")
        ):
            if cell.fixed is not None or self._is_implied(cell, cells):
                continue
            if len(levels := levels_of(cell, cells)) > 2 and cell == levels[0]:
                whole = replace(cell, label=str(cell.variable), term=None)
                add(whole, omnibus=self._omnibus([found[level] for level in levels]))
            within = self._tested(own, cell.domain, ci_level)
            if cell.shared:
                add(cell, shared=within)
                continue
            classes = self._labels.index[: len(within)].tolist()
            within["latent_class"] = pd.Series(classes, dtype=object)
            add(
                cell,
                omnibus=self._omnibus([own]),
                within=within,
                difference=self._pairs(own, classes, ci_level, adjust),
            )
        columns = ["parameter", "kind", "variable", "term", "test", "latent_class", "reference_class", *_TESTS]
        if _adjusts(adjust):
            columns.insert(columns.index("p") + 1, "p_adjusted")
        return pd.concat(tables, ignore_index=True).reindex(columns=[*columns, "title"])

    def _by_class(self, row: int) -> Linearized:
        quantities = self._quantities
        return quantities.parameters.take([n for n, entry in enumerate(quantities.entries) if entry.row == row])

    def _tested(self, found: Linearized, domain: str, ci_level: float) -> pd.DataFrame:
        """Where the standard error is 0, there is no test."""
        table = self._quantities.table(found, domain, ci_level).rename(columns={"z": "statistic"}).assign(df=np.nan)
        untested = (table["se"] <= 1e-10 * table["estimate"].abs().max()) | (domain != "real")
        return table.assign(statistic=table["statistic"].mask(untested), p=table["p"].mask(untested))[_TESTS]

    def _gaps(self, found: Linearized) -> Linearized:
        """For every pair of classes, the later less the earlier. Those with the first class come first."""
        first, second = np.triu_indices(len(found.estimate), 1)
        inadmissible = (self._quantities.table(found, "real", 0.95)["note"] == "inadmissible").to_numpy()
        note = np.where(inadmissible[first] | inadmissible[second], "inadmissible", "")
        estimate, jacobian, _ = found
        return Linearized(estimate[second] - estimate[first], jacobian[second] - jacobian[first], note)

    def _pairs(self, found: Linearized, classes: list[Hashable], ci_level: float, adjust: str | None) -> pd.DataFrame:
        table = with_adjusted(self._tested(self._gaps(found), "real", ci_level), adjust if _adjusts(adjust) else None)
        named = pd.DataFrame(list(combinations(classes, 2)), columns=["reference_class", "latent_class"], dtype=object)
        return named[["latent_class", "reference_class"]].join(table)

    def _omnibus(self, parameters: list[Linearized]) -> pd.DataFrame:
        """The test that each of the parameters is the same in all classes."""
        parts = [self._gaps(own).take(slice(len(own.estimate) - 1)) for own in parameters]
        gaps = Linearized(*map(np.concatenate, zip(*parts, strict=True)))
        notes = set(self._quantities.table(gaps, "real", 0.95)["note"])
        covariance, statistic, df = self._quantities.covariance(gaps.jacobian), np.nan, np.nan
        varies = np.diag(covariance) > 1e-20 * max((own.estimate**2).max() for own in parameters)
        if varies.any() and notes <= {"", "fixed"}:
            statistic, df = quadratic_form(gaps.estimate[varies], covariance[np.ix_(varies, varies)], strict=False)
        note = "" if df > 0 else max(notes - {"", "fixed"}, default="fixed")
        return pd.DataFrame({"statistic": [statistic], "df": [df], "p": [chi_square_p(statistic, df)], "note": [note]})


def _adjusts(adjust: str | None) -> bool:
    return str(adjust).lower() != "none"
