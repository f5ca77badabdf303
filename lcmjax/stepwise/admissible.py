"""Deals with estimates that negative weights make inadmissible."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from lcmjax.components.base import Values
from lcmjax.components.placed import unplaced
from lcmjax.data.columns import show
from lcmjax.engine.driver import maximize
from lcmjax.engine.search import Search
from lcmjax.engine.settings import Settings
from lcmjax.errors import FitError
from lcmjax.families.normal.continuous import Continuous
from lcmjax.families.normal.factors import FactorModel
from lcmjax.inference import separation
from lcmjax.inference.identification import can_vanish
from lcmjax.spec.constraints import Constraints
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.names import entries
from lcmjax.spec.spec import Spec

WAY_OUT = "Use method='ml' or two_step, which stay within bounds, or a first step whose classes are better separated."
_VANISHED = 1e-6
Entries = Bool[np.ndarray, "cell cls"]


def settle(search: Search, found: Estimate | FitError, settings: Settings, signed: bool) -> Estimate:
    """The estimate, given what a search found. `signed` says whether some weights are negative.

    A weighted objective has no maximum once a variance or a probability would be negative. The probability is then
    held at 0, and the variance at its starting value, which leaves the other estimates and the sandwich valid.
    """
    spec, withheld = search.spec, np.zeros(search.spec.table.group.shape, bool)
    if spec.structure.is_likelihood:
        if isinstance(found, FitError):
            raise found
        return found
    while True:
        values = search.ledger.values[0]
        vanished = _vanished(spec, values, signed) & np.isnan(spec.table.fixed) & spec.table.present
        if not vanished.any():
            break
        withheld |= vanished
        assert search.given is not None
        working = np.where(_is_variance(spec), search.given[0], np.where(spec.table.is_bounded, 1e-30, 0))
        spec = Constraints(tuple(zip(names(spec, vanished), _listed(spec, vanished, working), strict=True))).apply(spec)
        search = Search(spec, search.sample, settings)
        (found,) = maximize([search], settings)
    if isinstance(found, FitError) or not found.converged:
        raise FitError(_runaway(spec, values))
    # The variances of a factor model are free to be negative on the way.
    found = replace(found, withheld=withheld | (_is_variance(spec) & (values < 0)))
    if signed and len(found.keep("divergent", lambda: separation.divergent_directions(found))):
        raise FitError(_runaway(spec, values))
    return found


def names(spec: Spec, chosen: Entries) -> list[str]:
    return [name for name, *where in entries(spec.cells, spec.classes) if chosen[*where]]


def _listed(spec: Spec, chosen: Entries, values: Values) -> list[float]:
    return [values[*where] for _, *where in entries(spec.cells, spec.classes) if chosen[*where]]


def _vanished(spec: Spec, values: Values, signed: bool) -> Entries:
    """The entries that have run down to their bound."""
    found = can_vanish(spec) & (values < _VANISHED) & signed
    marks = spec.split(found)[len(spec.priors) :]
    for (placed, own, _), marked in zip(spec.by_family(values), marks, strict=True):
        if not isinstance(family := unplaced(placed), Continuous):
            continue
        cells = family.cells()
        is_joint = any(cell.kind == "cov" for cell in cells)
        for k in range(placed.place.limit or spec.classes):
            covariance = family.expected(own, np.empty((len(cells), 0)), k)[1]
            is_singular = np.linalg.eigvalsh(covariance)[0] < _VANISHED
            if is_singular and isinstance(family, FactorModel):
                # No variance can be held instead, since the loadings that the classes share depend on it.
                raise FitError(
                    f"The weighted step has no admissible solution: in class {k + 1}, the weights give the factor "
                    f"model of {show(family.items)} a negative variance. {WAY_OUT}"
                )
            thin = [item for item, size in zip(family.items, np.diag(covariance), strict=True) if size < _VANISHED]
            if is_joint and is_singular:
                thin = list(family.items)
            marked[:, k] = [cell.kind in ("var", "cov") and cell.variable in thin for cell in cells]
    return np.isin(spec.table.group, spec.table.group[found])


def _is_variance(spec: Spec) -> Bool[np.ndarray, "cell 1"]:
    return np.array([[cell.kind == "var"] for cell in spec.cells])


def _runaway(spec: Spec, values: Values) -> str:
    with np.errstate(all="ignore"):
        size = np.abs(spec.standardize(values, values)) * spec.is_logit * spec.table.present
    if culprits := names(spec, size > max(15, size.max() / 2)):
        cause = f"{show(culprits)} runs to infinity, as the weights give a class, move or answer a negative probability"
    else:
        cause = "the weights imply a negative variance, or a negative number of people with the outcome in a class"
    return f"The weighted step has no admissible solution: {cause}. {WAY_OUT}"
