"""What a later step records of how it was made, for its summary and for a saved file."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lcmjax.report.text import number
from lcmjax.results.labels import Labels
from lcmjax.stepwise.models import StepWaves
from lcmjax.stepwise.people import People
from lcmjax.stepwise.request import Request


class Provenance(NamedTuple):
    method: str
    first_step: str
    level: str
    equations: list[str]
    remarks: list[str]
    errors: dict[Hashable, Float[np.ndarray, "group true assigned"]]
    groups: list[Hashable]


def provenance(request: Request, people: People, first_step: str) -> Provenance:
    errors = {variable.wave: variable.errors for first in people.lineage.firsts for variable in first.variables}
    known = request.fit._estimate.spec.known_groups
    groups = [None] if known is None else known.levels.tolist()
    equations = [*_first_lines(request), *_class_lines(people), *_outcome_lines(request)]
    return Provenance(request.method, first_step, request.level, equations, people.remarks, errors, groups)


def shared_labels(request: Request) -> Labels:
    """The first step's order of classes, with its names and reference where all its fits agree."""
    order = tuple(range(max(request.classes.values())))
    if request.level == "groups":
        return Labels(order)
    labels = [fit._labels for fit in request.fits.values()]
    names = labels[0].names if len({own.names for own in labels}) == 1 else None
    return Labels(order, names, labels[0].reference if len({*request.classes.values()}) == 1 else 0)


def _at(wave: Hashable) -> str:
    return "" if wave is None else f" at {wave}"


def _first_lines(request: Request) -> list[str]:
    lines, shared = [], shared_labels(request).names
    for wave, fit in request.fits.items():
        names = f"; classes {', '.join(fit._labels.names)}" if fit._labels.names and not shared and wave else ""
        lines.append(
            f"First step{_at(wave)}: {fit.model.title} with {fit._size}, n = {fit.n_obs:,}, "
            f"log-likelihood {number(fit.loglik)}{names}"
        )
    if len(request.fits) > 1:
        lines.append("Where items correspond, classes are numbered as at the wave before, unless you relabelled them")
    return lines + ["The units are the groups, and the classes their group classes"] * (request.level == "groups")


def _class_lines(people: People) -> list[str]:
    model = people.model
    if not isinstance(model, StepWaves):
        return [f"Class equation: class ~ {model.covariates}", *model.grouping.describe()]  # type: ignore[attr-defined]
    before = [] if model.transitions == "independent" else ["class at the wave before"]
    lines = [f"Transitions {model.transitions}" + "; slopes by origin" * (model.slopes == "by_origin")]
    for slot, wave in enumerate(model.waves):
        terms = " + ".join([*(before if slot else []), *map(str, wave.covariates.terms)]) or "1"
        lines.append(f"Class equation{_at(wave.label)}: class ~ {terms}")
    return lines + model.grouping.describe()


def _outcome_lines(request: Request) -> list[str]:
    lines = [f"Outcome equation{_at(wave)}: {family}" for wave, own in request.outcomes.items() for family in own]
    pooled = ["The waves share the outcomes' parameters, and a person's occasions count as one unit"]
    return [*lines, *pooled * request.is_pooled] or ["Outcome equation: none"]
