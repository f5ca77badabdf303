"""What a study found, with Monte Carlo errors (Morris, White and Crowther 2019)."""

from typing import Any

import numpy as np
import pandas as pd

from lcmjax.errors import check_choice
from lcmjax.report import study_tables
from lcmjax.report.text import Shown, Text, count, sections
from lcmjax.spec.names import matching
from lcmjax.studies.records import NUMBERS, PICKED, TEXT
lazy from lcmjax.report import study_plots

_MEASURES = ("bias", "rmse", "se_ratio", "coverage", "power")
COLUMNS = (
    *(name + suffix for name in (*_MEASURES, "rate") for suffix in ("", "_mcse")),
    *(*NUMBERS, *TEXT, "condition", "analysis", "replicate", "reason", "mean", "sd", "criterion", "classes", "count"),
    *("n_estimates", "n_intervals", "n_replicates", "failed"),
)


class StudyResult(Shown):
    """Every table begins with the conditions and the analysis."""

    def __init__(self, table: pd.DataFrame, conditions: pd.DataFrame, replicates: int, ci_level: float) -> None:
        self._table, self._conditions, self._replicates, self._ci_level = table, conditions, replicates, ci_level

    @property
    def replicates(self) -> pd.DataFrame:
        """A row for each replicate and parameter: its `truth`, `estimate`, `se`, interval, `p` and `note`.

        For an enumeration, `parameter` is a criterion and `estimate` the number of classes that it picks.
        """
        return self._described(self._table[self._table["failure"] == ""].drop(columns="failure"))

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each replicate that an analysis failed on, with the `reason`."""
        failed = self._table.loc[self._table["failure"] != "", ["condition", "analysis", "replicate", "failure"]]
        return self._described(failed.rename(columns={"failure": "reason"}))

    def performance(self, parameters: str | list[str] | None = None) -> pd.DataFrame:
        """Bias, RMSE, the mean standard error over the estimates' SD, coverage and power, each with its `_mcse`.

        `n_estimates` is the denominator of the first two, `n_intervals` that of the others. The rest of the replicates
        either `failed`, or had no estimate or standard error of this parameter, such as on a boundary. `parameters`
        are names or patterns to keep.
        """
        table = self._table[(self._table["failure"] == "") & (self._table["note"] != PICKED)]
        if parameters is not None:
            names, patterns = (
                table["parameter"].unique().tolist(),
                [parameters] if isinstance(parameters, str) else parameters,
            )
            table = table[table["parameter"].isin([names[n] for own in patterns for n in matching(own, names)])]
        error, has_truth = table["estimate"] - table["truth"], table["truth"].notna()
        covers = (table["ci_low"] <= table["truth"]) & (table["truth"] <= table["ci_high"])
        groups = table.assign(
            error=error,
            square=error**2,
            variance=table["se"] ** 2,
            covers=(1.0 * covers).where(table["ci_low"].notna() & has_truth),
            rejects=(1.0 * (table["p"] < 1 - self._ci_level)).where(table["p"].notna()),
        ).groupby(["condition", "analysis", "parameter"], sort=False)
        columns = ["truth", "estimate", "error", "square", "variance", "covers", "rejects"]
        mean, sd, n = groups[columns].mean(), groups[columns].std(), groups[columns].count()
        mcse, rmse, se = sd / np.sqrt(n), np.sqrt(mean["square"]), np.sqrt(mean["variance"])
        ratio = se / sd["estimate"]
        found = {
            "truth": mean["truth"],
            "mean": mean["estimate"],
            "sd": sd["estimate"],
            "bias": mean["error"],
            "bias_mcse": mcse["error"],
            "rmse": rmse,
            "rmse_mcse": mcse["square"] / (2 * rmse),
            "se_ratio": ratio,
            "se_ratio_mcse": ratio * np.sqrt((mcse["variance"] / (2 * se**2)) ** 2 + 1 / (2 * (n["estimate"] - 1))),
            "coverage": mean["covers"],
            "coverage_mcse": _rate_error(mean["covers"], n["covers"]),
            "power": mean["rejects"],
            "power_mcse": _rate_error(mean["rejects"], n["rejects"]),
            "n_estimates": n["estimate"],
            "n_intervals": groups["ci_low"].count(),
        }
        return self._described(self._with_failed(pd.DataFrame(found).reset_index()))

    def selection(self) -> pd.DataFrame:
        """How often each `criterion` picks each number of `classes`: the `rate`, out of `n_replicates`."""
        table = self._table[self._table["note"] == PICKED].rename(columns={"parameter": "criterion"})
        keys = ["condition", "analysis", "criterion"]
        picks = pd.get_dummies(table["estimate"].astype(int), dtype=int).rename_axis(columns="classes")
        counts = picks.groupby([table[key] for key in keys], sort=False).sum()
        found = (
            counts.stack().rename("count").reset_index()
            if len(table)
            else pd.DataFrame(columns=[*keys, "classes", "count"])
        )
        found["n_replicates"] = found.groupby(keys)["count"].transform("sum")
        rate = (found["count"] / found["n_replicates"]).astype(float)
        found = found.assign(rate=rate, rate_mcse=_rate_error(rate, found["n_replicates"].astype(float)))
        return self._described(self._with_failed(found))

    def table(self, kind: str = "performance", parameters: str | list[str] | None = None) -> pd.DataFrame:
        """A table of strings, "performance" or "selection", with Monte Carlo errors in brackets."""
        check_choice("kind", kind, ("performance", "selection"))
        if kind == "performance":
            return study_tables.performance(self.performance(parameters))
        if parameters is not None:
            raise ValueError("parameters is for the table of performance.")
        return study_tables.selection(self.selection())

    def plot(self, kind: str = "bias", parameters: str | list[str] | None = None, *, ax: Any = None) -> Any:
        """Plot "bias", "rmse", "se_ratio", "coverage", "power" or "selection", with two Monte Carlo errors each way."""
        check_choice("kind", kind, (*_MEASURES, "selection"))
        if kind == "selection" and parameters is not None:
            raise ValueError("parameters is not for the plot of selection.")
        table = self.selection() if kind == "selection" else self.performance(parameters).dropna(subset=kind)
        if table.empty:
            raise ValueError(f"No analysis of this study has a {kind}. It needs an enumeration, or true values.")
        if kind == "selection":
            return study_plots.selection(table, list(self._conditions), ax)
        ideal = {"bias": 0, "se_ratio": 1, "coverage": self._ci_level}.get(kind)
        return study_plots.performance(table, list(self._conditions), kind, ideal, ax)

    def summary(self) -> Text:
        """The tables of performance and selection, and why replicates failed."""
        heading = (
            f"Simulation study: {count(self._replicates, 'replicate')} of {count(len(self._conditions), 'condition')}"
        )
        failures = self.failures
        reasons = failures["reason"].str.replace(r"\d[\d,.]*", "#", regex=True)
        lines = [
            f"{count(len(own), 'failure')} of {name}: {own['reason'].iloc[0]}"
            for (name, _), own in failures.groupby([failures["analysis"], reasons], sort=False)
        ]
        return sections(
            [heading, "Monte Carlo errors are in brackets. Estimates and Intervals are the denominators."],
            self.table("performance"),
            self.table("selection"),
            lines or ["No replicate failed."],
        )

    def _with_failed(self, table: pd.DataFrame) -> pd.DataFrame:
        failed = (self._table["failure"] != "").groupby([self._table["condition"], self._table["analysis"]]).sum()
        return table.assign(failed=[failed[key] for key in zip(table["condition"], table["analysis"], strict=True)])

    def _described(self, table: pd.DataFrame) -> pd.DataFrame:
        conditions = self._conditions.iloc[table["condition"].to_numpy(int)].reset_index(drop=True)
        return pd.concat([conditions, table.drop(columns="condition").reset_index(drop=True)], axis=1)


def _rate_error(rate: pd.Series, n: pd.Series) -> pd.Series:
    return np.sqrt(rate * (1 - rate) / n)
