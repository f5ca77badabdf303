"""The result of an enumeration."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.enumeration.candidates import TEST_COLUMNS, Candidate
from lcmjax.errors import FitError, check_choice
from lcmjax.inference import criteria
from lcmjax.inference.likelihood_ratio import same_rows
from lcmjax.report import tables
from lcmjax.report.text import Shown, Text, sections
from lcmjax.results import notes
from lcmjax.results.fit import Fit
from lcmjax.storage import archive
lazy from lcmjax.report import plots

_KEY = (
    "* Lowest value. % Conv: finished starts that converged. % Repl: converged starts that reached the best LL.",
    "BF: Bayes factor of K against K + 1 classes. cmPk: approximate probability of being the correct model.",
)
_TEST_KEY = {
    "vlmr": "VLMR: p-value of K - 1 against K classes, in Mplus's form.",
    "blrt": "BLRT: bootstrap p-value of K - 1 against K classes.",
}


class Enumeration(Shown):
    """Fits with different numbers of classes. ``search[4]`` has four; with named models it is ``search["M1", 4]``."""

    def __init__(
        self,
        titles: Mapping[Hashable, str],
        candidates: Sequence[Candidate],
        tests: Sequence[str],
        pools: Sequence[int] | None = None,
    ) -> None:
        self._titles, self._candidates, self._tests = titles, tuple(candidates), tests
        self._named = None not in titles
        self._usable = pd.Series([candidate.usable for candidate in candidates])
        self._pool = pd.Series(pools or _pools(candidates))
        """Criteria can be compared only within a pool: the models of the same items and rows."""

        nested = any("group_classes" in candidate.row for candidate in candidates)
        self._criteria = (*criteria.NAMES, *["BIC_groups"] * nested)
        columns = [
            *["model"] * self._named,
            *["group_classes"] * nested,
            *("classes", "n_params", "loglik", "pct_converged", "pct_replicated", *self._criteria, "BF", "cmPk"),
            *(column for test in tests for column in TEST_COLUMNS[test]),
            *("entropy", *["group_entropy"] * nested, "smallest_n", "smallest_pct", "flag"),
        ]
        rows = [
            {"model": c.model, "classes": c.classes, "flag": ", ".join(p.flag for p in c.problems), **c.row}
            for c in candidates
        ]
        fits = pd.DataFrame(rows, columns=columns)
        bic = fits["BIC"].where(self._usable)
        followed = [(a.model, a.classes + 1) == (b.model, b.classes) for a, b in pairwise(candidates)]
        with np.errstate(over="ignore"):
            fits["BF"] = np.exp((bic.shift(-1) - bic) / 2).where([*followed, False])
        fits["cmPk"] = bic.groupby(self._pool).transform(lambda own: criteria.model_probabilities(own.to_numpy()))
        self._fits = fits

    @property
    def fits(self) -> pd.DataFrame:
        """A row for each candidate, unrounded."""
        return self._fits.copy()

    def __getitem__(self, key: int | tuple[Hashable, int]) -> Fit:
        outcomes = {(c.model, c.classes) if self._named else c.classes: c.outcome for c in self._candidates}
        if key not in outcomes:
            raise KeyError(f"There is no fit {key!r}. Choose from {list(outcomes)}.")
        outcome = outcomes[key]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def __iter__(self) -> Iterator[Fit]:
        """The candidates that have a solution."""
        return (candidate.outcome for candidate in self._candidates if isinstance(candidate.outcome, Fit))

    def best(self, criterion: str = "BIC", *, model: Hashable = None) -> Fit:
        """The fit with the lowest value of a criterion, among those (of one `model`) that are not disqualified."""
        check_choice("criterion", criterion, self._criteria)
        if model is not None and model not in self._titles:
            raise KeyError(f"There is no model {model!r}. Choose from {[n for n in self._titles if n is not None]}.")
        if model is None and self._pool.nunique() > 1:
            raise ValueError(
                "These models have different items or rows, so their criteria do not compare. Give model=."
            )
        values = self._fits[criterion][[c.usable and model in (None, c.model) for c in self._candidates]]
        if values.empty:
            raise FitError("Every candidate is flagged, so none is best. See the table's flags.")
        best = self._candidates[values.idxmin()]
        return self[(best.model, best.classes) if self._named else best.classes]

    def table(self) -> pd.DataFrame:
        """The journal-style table, with a star on each criterion's best value."""
        return tables.enumeration_table(self._fits, self._lowest())

    def plot(self, criteria: Sequence[str] = ("BIC", "aBIC", "CAIC", "AWE"), *, ax: Any = None) -> Any:
        """Plot information criteria against the number of classes. Named models get one axes each, in an array."""
        lowest, names = self._lowest(), [criteria] if isinstance(criteria, str) else list(criteria)
        for name in names:
            check_choice("Each criterion", name, tuple(lowest))
        return plots.criteria_plot(self._fits, self._usable, lowest[names], ax, shared=self._pool.nunique() == 1)

    def summary(self) -> Text:
        """The table as text, with the rows used and the reason for each flag."""
        about = {c.model: f"{self._titles[c.model]}, {notes.rows_used(c.sample)}" for c in self._candidates}
        same = len({*about.values()}) == 1
        heading = [*{*about.values()}] if same else [f"{name}: {text}" for name, text in about.items()]
        key = [*_KEY, " ".join(_TEST_KEY[test] for test in self._tests if test in _TEST_KEY)]
        if self._pool.nunique() > 1:
            key.append("Stars and cmPk compare only the models that have the same items and rows.")
        flags = [f"{c.title}: {problem.message}" for c in self._candidates for problem in c.problems]
        return sections(heading, self.table(), filter(None, key), flags)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table and every fit, without anybody's answers, to a file that `load` reads."""
        record = {"titles": self._titles, "tests": self._tests, "pools": self._pool.tolist()}
        archive.write(path, "enumeration", record | {"candidates": [own.record() for own in self._candidates]})

    def _with_rows(self, data: pd.DataFrame) -> Enumeration:
        candidates = [
            replace(own, outcome=own.outcome._with_rows(data)) if isinstance(own.outcome, Fit) else own
            for own in self._candidates
        ]
        return Enumeration(self._titles, candidates, self._tests, self._pool.tolist())

    def _lowest(self) -> pd.DataFrame:
        """For each candidate and criterion, whether it is the best of its pool."""
        values = self._fits[list(self._criteria)].where(self._usable, axis=0)
        return values.groupby(self._pool).rank(method="first") == 1


def _pools(candidates: Sequence[Candidate]) -> list[int]:
    selections = {candidate.model: candidate.sample.selection for candidate in candidates}
    pool = {name: [same_rows(own, o) for o in selections.values()].index(True) for name, own in selections.items()}
    return [pool[candidate.model] for candidate in candidates]
