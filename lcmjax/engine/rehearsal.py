"""A part of many rows shows a start its way nearly as well as all of them, and shows which starts will end alike."""

import numpy as np
from jaxtyping import Bool

from lcmjax.engine.devices import needs_fleet
from lcmjax.engine.lanes import CONVERGED, FAILED
from lcmjax.engine.ledger import float32_tie
from lcmjax.engine.pool import Outcomes
from lcmjax.engine.settings import REPLICATIONS, Settings
from lcmjax.spec.sample import THINNING, Sample
from lcmjax.spec.spec import Spec

STEPS = 48
SAVED_STEPS = 24
"""What a rehearsal replaces of a start's steps on all the rows."""
SAVED_IF_BEATEN = 44
"""The few steps that are left rank the start on all the rows."""
_FAR_BEHIND = 50
"""In log-likelihood on the part."""
_FEWEST_ROWS = 8000
_ROWS_PER_PARAMETER = 5
_TO_AGREE = 30
"""Rows or groups for each parameter. With fewer, the maxima of the part are mostly its own."""
_FRESH = 8
"""One start in so many goes on from its own beginning all the same, since the part can lack a tiny class."""


def is_worthwhile(spec: Spec, sample: Sample, settings: Settings) -> bool:
    rows = len(sample.weights) // THINNING
    # A fleet compiles programs for the part, which only a longer search repays.
    fewest = _FEWEST_ROWS * (THINNING if needs_fleet(settings.device) else 1)
    if rows < fewest or settings.per_round(spec.classes) < 2 * REPLICATIONS:
        return False
    if sample.block:  # Only the groups tell about their classes, and about the members' shares in each.
        groups, of_groups = (sample.group.max() + 1) // THINNING, spec.bounds[len(spec.priors)] * spec.classes
        if groups < _TO_AGREE * of_groups or rows < _TO_AGREE * spec.table.n_free:
            return False
    return rows >= _ROWS_PER_PARAMETER * spec.table.n_free


def divide(tried: Outcomes, keeps_rare_rows: bool) -> Bool[np.ndarray, "3 start"]:
    """The starts that go on as one, those that begin afresh, and those so far behind the first as to be only ranked.

    None go on as one unless a quarter of all converged to the highest point. A part that may lack the rare rows
    can lead into a trap, so all others then begin afresh.
    """
    top = tried.height.max()
    agree = (tried.status == CONVERGED) & (tried.height >= top - float32_tie(top))
    fresh = tried.status == FAILED
    fresh[np.argsort(~agree, kind="stable")[::_FRESH]] = True
    merged = agree & ~fresh & (agree.sum() >= max(REPLICATIONS, len(agree) / 4))
    fresh = fresh if keeps_rare_rows else ~merged
    return np.stack([merged, fresh, merged.any() & ~fresh & (tried.height < top - _FAR_BEHIND)])


def is_confirmed(found: Outcomes, merged: Bool[np.ndarray, " start"]) -> bool:
    """Whether, on all the rows, the merged start converged, another reached the same height, and none passed it."""
    height, status = found.height[merged.argmax()], found.status[merged.argmax()]
    others = found.height[~merged & (found.status != FAILED)].max(initial=-np.inf)
    return bool(status == CONVERGED and abs(others - height) <= float32_tie(height))
