"""The model of a later step: the first step's evidence, any outcomes, and the structure between them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lcmjax.components.base import Family
from lcmjax.data.waves import at_wave
from lcmjax.models.mixture import Mixture
from lcmjax.models.transition import LTA, Wave
from lcmjax.spec.spec import Spec
from lcmjax.stepwise.evidence import Evidence
from lcmjax.structures.weighted import WeightedChain, WeightedSingle


class StepWaves(LTA):
    """Every wave reads its own copy of a column, so that one outcome can stand at several."""

    def _columns(self, wave: Wave, names: Iterable[Hashable]) -> list[Hashable]:
        return [at_wave(name, wave.label) for name in names]


def later_model(
    classes: Mapping[Hashable, int],
    tables: Sequence[np.ndarray] | None,
    outcomes: Mapping[Hashable, list[Family]],
    options: dict[str, Any],
) -> Mixture | StepWaves:
    """Without `tables` it has every name, but cannot be fitted."""
    width = max(classes.values())
    padded = [np.pad(own, ((0, width - len(own)), (0, 0))) for own in tables or [np.empty((0, 0))] * len(classes)]
    families = {wave: [Evidence(table), *outcomes[wave]] for wave, table in zip(classes, padded, strict=True)}
    if None in classes:
        return Mixture(families[None], width, **options)
    return StepWaves({wave: Mixture(own, classes[wave]) for wave, own in families.items()}, **options)


def weighted(spec: Spec) -> Spec:
    structure = WeightedSingle() if spec.is_single else WeightedChain(spec.structure.slots)
    return spec.changed(components=tuple(own.for_weights() for own in spec.components), structure=structure)


def without_evidence(model: Any) -> Any:
    """For saving, since the evidence may have a column for each pattern of answers."""
    if isinstance(model, StepWaves):
        return model._changed(waves=tuple(w._replace(model=without_evidence(w.model)) for w in model.waves))
    return model._changed(families=(Evidence(np.empty((0, 0))), *model.families[1:]))
