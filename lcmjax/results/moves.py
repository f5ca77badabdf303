"""Transitions between waves, for one-step and stepwise fits alike."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.data.columns import show
from lcmjax.errors import check_choice
from lcmjax.report import tables
from lcmjax.report.text import count
from lcmjax.results.effects import At, Average, Effects
from lcmjax.structures.base import Term
from lcmjax.structures.chain import Chain
lazy from lcmjax.report import transition_plots

PLOTS = ("flow", "flow_by_origin", "heatmap")


def _conditional(chain: Chain, terms: list[Term]) -> np.ndarray:
    return np.exp(chain.chances(terms)[1:])


def _joint(chain: Chain, terms: list[Term]) -> np.ndarray:
    """The chance of being at each origin and moving to each class."""
    return chain.marginals(terms)[:-1, :, None] * _conditional(chain, terms)


_PLAIN = Average("plain transitions", _conditional, (-2, -1))
_WEIGHTED = Average("transitions", _joint, (-2, -1), conditional=True)
_FLOWS = Average("flows", _joint, (-2, -1))


class Moves(Effects):
    @property
    def waves(self) -> list[Hashable]:
        return [wave.label for wave in self.model.waves]

    def transitions(self, at: At | None = None, ci_level: float = 0.95, *, average: str = "weighted") -> pd.DataFrame:
        """P(`latent_class` at `wave` | `origin` at the wave before), with intervals, in each known group if any.

        Parameters
        ----------
        at
            Covariate values, as for `class_probabilities`.
        average
            Over the other covariates. "weighted" counts people by their chance of being at the origin, which agrees
            with `prevalences` and with Mplus 7. "plain" counts everyone alike, as Mplus 9 does.
        """
        check_choice("average", average, ("weighted", "plain"))
        return self._averaged(_PLAIN if average == "plain" else self._weighted, self._move_rows(), at, ci_level)

    @property
    def _weighted(self) -> Average:
        """Without covariates the two averages agree, and the plain one is defined for an empty origin too."""
        return _WEIGHTED if any(prior.is_logit for prior in self._estimate.spec.priors) else _PLAIN

    def _transition_table(self) -> pd.DataFrame:
        return tables.crossed(self.transitions(), "latent_class")

    def _transition_section(self) -> list[Any]:
        if self.model.transitions == "independent":
            return []
        return ["Transitions, from the class at the wave before", self._transition_table()]

    def _plot_moves(self, kind: str, ax: Any, options: dict[str, Any]) -> Any:
        if options:
            raise TypeError(f"{show(options)} is not for a plot of transitions.")
        moves = self._averaged(self._weighted if kind == "heatmap" else _FLOWS, self._move_rows(), None, None)
        if kind == "heatmap":
            return transition_plots.heat_map(moves, self.waves, ax)
        return transition_plots.flow(self._plain_prevalences(), moves, kind == "flow_by_origin", ax)

    def _prepare_to_save(self) -> None:
        super()._prepare_to_save()
        for average in (_PLAIN, _WEIGHTED, _FLOWS):
            self._averaged(average, self._move_rows(), None, 0.95)

    def _move_rows(self) -> pd.DataFrame:
        labels, counts, size = self._labels.index, self._slot_classes(), self.classes
        rows = {
            (interval * size + j) * size + k: (wave, labels[j], labels[k])
            for interval, wave in enumerate(self.waves[1:])
            for j in range(counts[interval])
            for k in range(counts[interval + 1])
        }
        return pd.DataFrame(list(rows.values()), list(rows), ["wave", "origin", "latent_class"])

    @property
    def _chain(self) -> Chain:
        assert isinstance(self._estimate.spec.structure, Chain)
        return self._estimate.spec.structure

    @property
    def _size(self) -> str:
        counts = self._slot_classes()
        classes = count(self.classes, "class") if len({*counts}) == 1 else f"{', '.join(map(str, counts))} classes"
        return f"{classes} at {len(counts)} waves"

    def _class_rows(self) -> pd.DataFrame:
        counts, labels = self._slot_classes(), self._labels.index
        rows = {s * self.classes + k: (wave, labels[k]) for s, wave in enumerate(self.waves) for k in range(counts[s])}
        return pd.DataFrame(list(rows.values()), list(rows), ["wave", "latent_class"])
