"""The data of a batch of replicates, and a model bound to each."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from lcmjax.components.placed import unplaced
from lcmjax.data.missing_codes import ALL_REAL
from lcmjax.data.survey import SurveyColumns
from lcmjax.errors import DataError
from lcmjax.models.base import Model
from lcmjax.models.mixture import Mixture
from lcmjax.models.transition import LTA
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax.studies.population import Drawn, Population
from lcmjax.studies.records import attempt_each


class Replicates:
    def __init__(self, population: Population, n: int, seed: int, numbers: Iterable[int]) -> None:
        self._population = population
        self._drawn = [population._draw(np.random.default_rng([seed, number]), n) for number in numbers]

    def __len__(self) -> int:
        return len(self._drawn)

    @property
    def are_wide(self) -> bool:
        return getattr(self._population.model, "id", None) is None

    def frame(self, place: int) -> pd.DataFrame:
        """A new table of one replicate."""
        return self._population._laid_out(self._drawn[place])

    @cached_property
    def pooled(self) -> pd.DataFrame:
        """Wide data one after the other, since pandas takes nearly as long over one as over all."""
        columns, (first, *others), classes = zip(*self._drawn, strict=True)
        joined = {name: _joined([own[name] for own in columns]) for name in columns[0]}
        return self._population._laid_out(Drawn(joined, first.append(others), np.hstack(classes)))

    def template(self) -> dict[tuple, Any]:
        """A new one for a `Codebook`."""
        families = map(unplaced, self._population._fit._estimate.spec.families)
        return {("levels", item): own for family in families for item, own in (family.categories() or {}).items()}

    def bind(self, model: Model, design: SurveyColumns) -> list[Any]:
        """For each, the bound spec and the sample, or the failure. They share their scales."""
        template = self.template()
        found: dict[int, tuple[Spec, Sample]] = {}
        if (
            self.are_wide
            and isinstance(model, Mixture | LTA)
            and not (model._roles.covariates or design.named() or model.grouping.column is not None)
        ):
            with suppress(DataError):
                found = self._bind_together(model, template)

        def bind(number: int) -> tuple[Spec, Sample]:
            return found.get(number) or model._bind(self.frame(number), design, ALL_REAL, template)

        return attempt_each(bind, range(len(self)))

    def _bind_together(self, model: Model, template: dict[tuple, Any]) -> dict[int, tuple[Spec, Sample]]:
        """Those whose own spec would be that of all."""
        spec, sample = model._bind(self.pooled, SurveyColumns(), ALL_REAL, template)
        if spec.book is None or not spec.book.serves_others:
            return {}
        used = sample.selection.used.reshape(len(self), -1)
        ends, answered = used.sum(1).cumsum(), self._are_answered(model)
        return {
            number: (spec, sample.subset(slice(end - used[number].sum(), end), self._drawn[number].rows, used[number]))
            for number, end in enumerate(ends)
            if answered[number]
        }

    def _are_answered(self, model: Model) -> Bool[np.ndarray, " replicate"]:
        """Whether each has two answers to every item."""
        answered = self.pooled[list(model._roles.items)].notna().to_numpy()
        return (answered.reshape(len(self), -1, answered.shape[1]).sum(1) > 1).all(1)


def _joined(parts: list[Any]) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return pd.concat(map(pd.Series, parts)).array
