"""What one analysis of one replicate adds to a study's table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.engine.pool import Workers
from lcmjax.errors import DataError, FitError
from lcmjax.inference.uncertainty import intervals
from lcmjax.results.fit import Fit
from lcmjax.results.fitted import Fitted
from lcmjax.studies.alignment import align
from lcmjax.studies.population import Population
from lcmjax.studies.truth import true_values

NUMBERS = ("truth", "estimate", "se", "ci_low", "ci_high", "p")
TEXT = ("parameter", "note", "failure")
PICKED = "classes picked"
Record = dict[str, np.ndarray]

FAILURES = (DataError, FitError, np.linalg.LinAlgError)
"""What one replicate's data can cause. Anything else is a mistake in the study, and stops it."""


def attempt_each(
    function: Callable[..., Any], *columns: Sequence[Any], failures: Any = FAILURES, workers: Workers | None = None
) -> list[Any]:
    """For each replicate, the result or the failure. One that has failed already stays so."""

    def attempt(arguments: tuple) -> Any:
        try:
            return arguments[0] if isinstance(arguments[0], Exception) else function(*arguments)
        except failures as error:
            return error

    return list((map if workers is None else workers.map)(attempt, list(zip(*columns, strict=True))))


def record(parameters: Any, **columns: Any) -> Record:
    blank = {**dict.fromkeys(NUMBERS, np.nan), **dict.fromkeys(TEXT, ""), "parameter": list(map(str, parameters))}
    filled = blank | {name: column for name, column in columns.items() if name in blank}
    return {
        name: np.broadcast_to(np.asarray(column, float if name in NUMBERS else str), len(parameters))
        for name, column in filled.items()
    }


def of_failure(error: Exception) -> Record:
    return record([""], failure=f"{type(error).__name__}: {error}")


def check_usable(result: Any, thorough: bool = True) -> None:
    """What would disqualify a fit from an enumeration fails a replicate."""
    for problem in result._problems(thorough):
        if problem.disqualifies:
            raise FitError(problem.message)


def of_fit(result: Fitted, population: Population, ci_level: float) -> Record:
    """Its estimated parameters."""
    check_usable(result)
    quantities = result._quantities
    columns = quantities.parameter_columns(ci_level)
    rows, classes = np.array([entry[1:] for entry in quantities.entries]).T
    truth = true_values(result._estimate.spec, population, getattr(result, "level", "") == "groups")
    return of_parameters(record(quantities.names, truth=truth[rows, classes], **columns))


def of_parameters(every: Record) -> Record:
    """Without those that are fixed."""
    kept = every["note"] != "fixed"
    return {name: column[kept] for name, column in every.items()}


def of_returned(value: Any, population: Population, ci_level: float) -> Record:
    """Of whatever a user's function returns."""
    if isinstance(value, Fitted):
        return of_fit(align(value, population) if isinstance(value, Fit) else value, population, ci_level)
    if isinstance(value, pd.DataFrame) and "estimate" in value:
        labels = value.loc[:, :"estimate"].iloc[:, :-1] if isinstance(value.index, pd.RangeIndex) else value[[]]
        names = [" ".join(str(part) for part in row if part is not None) for row in labels.to_numpy()]
        estimate, se = (np.asarray(value.get(name, np.nan), float) for name in ("estimate", "se"))
        normal = intervals(estimate, se, np.array("real"), ci_level, np.inf)
        return record(names if labels.shape[1] else value.index, **(normal | dict(value.items())))
    if isinstance(value, Mapping | pd.Series):
        return record(list(dict(value)), estimate=list(dict(value).values()))
    if isinstance(value, int | float | np.number | np.bool_):
        return record(["value"], estimate=value)
    raise TypeError(
        f"The function returned a {type(value).__name__}. Return a number, a dict of numbers, a table with the columns "
        "estimate and se, or a fit."
    )


def of_choices(fits: pd.DataFrame, criteria: Any, tests: Any) -> Record:
    """The number of classes that each criterion and test picks, among the usable candidates."""
    if fits.empty:
        raise FitError("No number of classes gave a usable solution.")
    picks = {name: fits["classes"][fits[name].idxmin()] for name in criteria}
    for test in tests:
        tested = fits.dropna(subset=f"{test}_p")
        accepted = tested["classes"][tested[f"{test}_p"] > 0.05] - 1
        picks[test.upper()] = accepted.min() if len(accepted) else fits["classes"].max()
    return record(list(picks), estimate=list(picks.values()), note=PICKED)
