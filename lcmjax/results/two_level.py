"""A fitted two-level model."""

from typing import Any

import numpy as np
import pandas as pd

from lcmjax.inference import criteria
from lcmjax.report import tables
from lcmjax.report.text import count, number
from lcmjax.results.effects import At, Average
from lcmjax.results.fit import Fit
from lcmjax.results.predictions import modal, with_column
from lcmjax.spec.estimate import sweep
from lcmjax.spec.simulate import Columns

_GROUPS = Average("group prevalences", lambda _, terms: np.exp(terms[0].potential), (), of_groups=True)
_MEMBERS = Average("shares by group class", lambda _, terms: np.exp(terms[1].potential))


class TwoLevelFit(Fit):
    """What other fits have describes the people. Group classes are numbered from 1, largest first."""

    _TABLES = (*Fit._TABLES, "group_classes")

    @property
    def group_classes(self) -> int:
        return int(self.model.group_classes)

    @property
    def n_groups(self) -> int:
        return self._estimate.keep("groups", lambda: int(self._groups.nunique()))

    @property
    def criteria(self) -> pd.Series:
        """As for other fits, with n the people; and `BIC_groups`, with n the groups, for choosing the group classes."""
        by_groups = criteria.penalized(-2 * self.loglik, self.n_params, self.n_groups)["BIC"]
        return pd.concat([super().criteria, pd.Series({"BIC_groups": by_groups})])

    @property
    def group_entropy(self) -> float:
        """Relative entropy of the groups' classes."""
        uncertainty = self._estimate.keep(
            "group entropy",
            lambda: criteria.uncertainty(self.predict_group_proba().to_numpy().T, np.ones(self.n_groups)),
        )
        return criteria.relative_entropy(uncertainty, self.n_groups, self.group_classes)

    def group_prevalences(self, at: At | None = None, ci_level: float = 0.95) -> pd.DataFrame:
        """The share of groups in each group class, with an interval. `at` is as for `class_probabilities`."""
        return self._averaged(_GROUPS, pd.DataFrame({"group_class": self._group_labels}), at, ci_level)

    def shares_by_group_class(self, at: At | None = None, ci_level: float = 0.95) -> pd.DataFrame:
        """P(a person's class | the group's class), with intervals."""
        width, labels = self._estimate.spec.classes, self._labels.index
        rows = {h * width + k: (h + 1, labels[k]) for h in range(self.group_classes) for k in range(self.classes)}
        described = pd.DataFrame(list(rows.values()), list(rows), ["group_class", "latent_class"])
        return self._averaged(_MEMBERS, described, at, ci_level)

    def predict_group_proba(self, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each group's posterior probability of each group class, indexed by the group."""
        spec, sample = self._sample_of(data)
        chunks = sweep(spec, self._estimate.values, sample)
        counts = np.hstack([np.empty((spec.classes, 0)), *(chunk.expected.counts[0][0, 0] for chunk in chunks)])
        groups = sample.selection.frame[self.model.group]
        first = ~groups.duplicated().to_numpy()
        own = counts[: self.group_classes, sample.pattern[first]]
        return pd.DataFrame((own / own.sum(0)).T, pd.Index(groups[first]), self._group_labels)

    def predict_groups(self, data: pd.DataFrame | None = None) -> pd.Series:
        """Each group's most likely group class."""
        table = self.predict_group_proba(data)
        return pd.Series(modal(table) + 1, table.index, name="group_class")

    def table(self, kind: str = "profiles") -> pd.DataFrame:
        """A table of strings: "group_classes", or any of `Fit.table`."""
        if kind != "group_classes":
            return super().table(kind)
        table = tables.crossed(self.shares_by_group_class(), "latent_class")
        table.insert(0, "Share of groups", tables.with_errors(self.group_prevalences(), [True] * self.group_classes))
        return table

    @property
    def _groups(self) -> pd.Series:
        return self._estimate.sample.selection.frame[self.model.group]

    @property
    def _group_labels(self) -> pd.Index:
        return pd.RangeIndex(1, self.group_classes + 1, name="group_class")

    @property
    def _size(self) -> str:
        return f"{count(self.classes, 'class')} and {count(self.group_classes, 'group class')}"

    def _prepare_to_save(self) -> None:
        super()._prepare_to_save()
        _ = self.group_entropy

    def _structure_tables(self) -> list[Any]:
        entropy = f" (entropy {number(self.group_entropy)})" if self.group_classes > 1 else ""
        return [f"Class shares in each group class{entropy}", self.table("group_classes")]

    def _draw_covariates(self, rng: np.random.Generator, n: int) -> pd.DataFrame:
        """Whole groups, under new numbers. The last is cut short."""
        selection = self._estimate.sample.selection
        people = np.repeat(np.arange(len(selection.frame)), selection.survey.frequencies.astype(int))
        members = list(pd.Series(people).groupby(self._groups.to_numpy()[people]).indices.values())
        drawn = rng.integers(len(members), size=n)
        sizes = np.array([len(own) for own in members])[drawn]
        needed = int(np.searchsorted(sizes.cumsum(), n)) + 1
        rows = people[np.concatenate([members[group] for group in drawn[:needed]])[:n]]
        covariates = selection.predictors.iloc[rows].reset_index(drop=True)
        covariates[self.model.group] = np.repeat(np.arange(1, needed + 1), sizes[:needed])[:n]
        return covariates

    def _simulated(self, columns: Columns, index: pd.Index, classes: np.ndarray) -> pd.DataFrame:
        return with_column(super()._simulated(columns, index, classes), "group_class", classes[1] + 1)
