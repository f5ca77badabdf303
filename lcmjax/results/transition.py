"""A fitted latent transition model."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.data.columns import show
from lcmjax.data.waves import at_wave
from lcmjax.errors import check_choice
from lcmjax.inference import criteria
from lcmjax.report.text import number
from lcmjax.results.fit import Fit
from lcmjax.results.moves import PLOTS, Moves
from lcmjax.results.predictions import modal, with_column
from lcmjax.spec.estimate import sweep
from lcmjax.spec.simulate import Columns


class TransitionFit(Moves, Fit):
    """Classes are numbered by their mean share over the waves, which is what `proportions` holds.

    With long data, results for people are indexed by their id.
    """

    _TABLES = (*Fit._TABLES, "transitions")

    @property
    def entropy(self) -> float:
        """Relative entropy of whole paths, as Mplus reports it."""
        uncertainty = criteria.classification_entropy(self._estimate)
        return criteria.relative_entropy(uncertainty, self.n_obs, float(math.prod(self._slot_classes())))

    @property
    def entropies(self) -> pd.Series:
        """Relative entropy at each wave, among the people who were seen at it."""
        values = [self._entropy(slot) for slot in range(len(self.waves))]
        return pd.Series(values, pd.Index(self.waves, name="wave"), name="entropy")

    def predict_proba(self, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each person's posterior probability of each class at each wave, given all their waves.

        The columns are pairs of a wave and a class, so ``fit.predict_proba()["G7"]`` is one wave's.
        """
        (sample, chances), rows = self._posteriors(data), self._class_rows()
        return sample.by_row(np.concatenate(chances)[rows.index], pd.MultiIndex.from_frame(rows))

    def predict(self, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each person's most likely class, wave by wave."""
        table = self.predict_proba(data)
        return self._by_wave([modal(table[wave]) for wave in self.waves], table.index)

    def paths(self, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each person's most likely whole path. Unlike `predict`, it never makes a move that is impossible."""
        spec, sample = self._sample_of(data)
        paths = [self._chain.likeliest(chunk.terms) for chunk in sweep(spec, self._values, sample)]
        table = sample.by_row(np.hstack([np.empty((len(self.waves), 0)), *paths]), pd.RangeIndex(len(self.waves)))
        return self._by_wave(table.fillna(-1).to_numpy(int).T, table.index)

    def classification(self, kind: str = "classes", ci_level: float = 0.95, *, wave: Hashable = None) -> pd.DataFrame:
        """As for other fits, among the people seen at one `wave`; or for all waves, stacked."""
        if wave is not None and wave not in self.waves:
            raise ValueError(f"There is no wave {wave!r}. The waves are {show(self.waves, 12)}.")
        slots = {label: slot for slot, label in enumerate(self.waves) if wave in (None, label)}
        found = {label: self._classification(kind, ci_level, slot) for label, slot in slots.items()}
        return pd.concat(found, names=["wave"]) if wave is None else found[wave]

    def table(self, kind: str = "profiles") -> pd.DataFrame:
        """A table of strings: "transitions", or any of `Fit.table`."""
        return self._transition_table() if kind == "transitions" else super().table(kind)

    def plot(self, kind: str = "profiles", *, ax: Any = None, **options: Any) -> Any:
        """Plot the "profiles" (see `Fit.plot`), or the transitions, and return the axes.

        "flow" draws everyone's moves, "flow_by_origin" has a panel for each origin, and "heatmap" one for each
        interval. Known groups each get a row of panels.
        """
        check_choice("kind", kind, ("profiles", *PLOTS))
        return self._plot_moves(kind, ax, options) if kind in PLOTS else super().plot(kind, ax=ax, **options)

    def _structure_tables(self) -> list[Any]:
        entropies = ", ".join(f"{wave} {number(value)}" for wave, value in self.entropies.dropna().items())
        return [*super()._structure_tables(), *self._transition_section(), entropies and f"Entropy: {entropies}"]

    def _by_wave(self, positions: Any, index: pd.Index) -> pd.DataFrame:
        columns = {wave: self._class_column(own) for wave, own in zip(self.waves, positions, strict=True)}
        return pd.DataFrame(columns, index).rename_axis(columns="wave")

    def _simulated(self, columns: Columns, index: pd.Index, classes: np.ndarray) -> pd.DataFrame:
        """In the layout of the data. Wide, the true classes are `latent_class@wave`."""
        model, waves, data = self.model, [], pd.DataFrame(columns, index)
        for wave, own in zip(self.waves, classes, strict=True):
            if model.id is None:
                data = with_column(data, at_wave("latent_class", wave), self._class_column(own))
                continue
            names = {at_wave(name, wave): name for name in model._long_columns()}
            shown = [column for column in data if column in names or column == model.grouping.column]
            long = with_column(data[shown].rename(columns=names), "latent_class", self._class_column(own))
            waves.append(pd.concat([pd.DataFrame({model.id: data.index, model.time: wave}, data.index), long], axis=1))
        return pd.concat(waves).sort_index(kind="stable").reset_index(drop=True) if waves else data
