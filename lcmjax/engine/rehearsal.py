"""On many rows, most starts climb to one maximum. A rehearsal on a part of the rows finds them cheaply."""

import numpy as np
from jaxtyping import Bool

from lcmjax.engine.devices import needs_fleet
from lcmjax.engine.lanes import CONVERGED, FAILED
from lcmjax.engine.ledger import float32_tie
from lcmjax.engine.pool import Outcomes
from lcmjax.engine.settings import REPLICATIONS, Settings
from lcmjax.spec.sample import THINNING, Sample
from lcmjax.spec.spec import Spec

STEPS = 72
_FEWEST_ROWS = 8000
_ROWS_PER_PARAMETER = 30
"""With fewer, the maxima of the part are mostly its own."""
_CHECKED = 8
"""One in so many of the starts that agree goes on from its own beginning all the same."""


def is_worthwhile(spec: Spec, sample: Sample, settings: Settings) -> bool:
    """A fleet pads every dataset to the largest, and so would save nothing."""
    rows = len(sample.weights) // THINNING
    if rows < _FEWEST_ROWS or settings.per_round(spec.classes) < 2 * REPLICATIONS:
        return False
    if sample.block:  # Only the groups tell about their classes, and about the members' shares in each.
        groups = (sample.group.max() + 1) // THINNING
        if groups < _ROWS_PER_PARAMETER * spec.bounds[len(spec.priors)] * spec.classes:
            return False
    return rows >= _ROWS_PER_PARAMETER * spec.table.n_free and not needs_fleet(settings.device)


def agreeing(tried: Outcomes) -> Bool[np.ndarray, " start"]:
    """Those that can go on as one: none, unless a quarter of all converged to the highest point."""
    top = tried.height.max()
    agree = (tried.status == CONVERGED) & (tried.height >= top - float32_tie(top))
    return agree & (agree.cumsum() % _CHECKED != 1) & (agree.sum() >= max(REPLICATIONS, len(agree) / 4))


def is_confirmed(found: Outcomes, merged: Bool[np.ndarray, " start"]) -> bool:
    """Whether, on all the rows, the merged start converged, another reached the same height, and none passed it."""
    height, status = found.height[merged.argmax()], found.status[merged.argmax()]
    others = found.height[~merged & (found.status != FAILED)].max(initial=-np.inf)
    return bool(status == CONVERGED and abs(others - height) <= float32_tie(height))
