"""Recognises missing-value codes that were left among real values."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

# 7 to 9, 66, 77, 88, 95 to 99 and their longer forms: the codes of SPSS, Mplus and the large surveys.
_CUSTOMARY = re.compile(r"[789]|([678])\1+|9+[5-9]|9+\.9+")
_NO_ANSWER = re.compile(
    r"(missing( data| values?)?|refus(ed|al)( to answer)?|skipped|no (answer|response)|(don.?t|do not) know|dk|n/?a"
    r"|not (applicable|answered|asked|ascertained|stated)|inapplicable|prefer not to (say|answer))\s*($|[/,;:(])",
    re.IGNORECASE,
)

ALL_REAL = (np.inf,)
"""As `not_missing`, it says that the data are simulated, so that no value is a code."""

REMEDY = "replace it with NaN, or read the file with missing=[{code:g}] (--missing {code:g} on the command line)"


def _is_customary(value: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(f"{abs(value):.12g}"))


def is_blatant(value: float) -> bool:
    """Whether a number is a missing-value code when the other answers are words."""
    return value < 0 or (value > 9 and _is_customary(value))


def is_no_answer(label: str) -> bool:
    """Whether a value or its label says that it is not a point of the scale."""
    return bool(_NO_ANSWER.match(label))


def among_levels(levels: Float[np.ndarray, " level"]) -> float | None:
    """The level of a categorical item that looks like a missing-value code. `levels` are sorted."""
    gaps = np.diff(levels)
    evenly_spaced = np.allclose(gaps, gaps[0]) and (len(levels) > 2 or gaps[0] == 1)
    if evenly_spaced or np.array_equal(levels, -levels[::-1]):
        return None
    suspect = np.array([value < 0 or _is_customary(value) for value in levels])
    core = levels[~suspect] if not suspect.all() else levels[[np.argmin(np.abs(levels))]]
    # Suspects that continue the scale are answers, like the 7 and 8 of 1 to 8.
    run = np.cumsum(np.r_[0, gaps > np.diff(core).min(initial=np.inf if len(core) > 1 else 1)])
    detached = ~np.isin(run, run[np.isin(levels, core)]) & ((levels < core[0]) | (levels > core[-1]))
    # A seven-point scale on which nobody chose 6 is more common than 7 as the code of a five-point scale.
    detached &= ~((levels == 7) & (core[-1] == 5))
    if detached.any():
        return float(max(levels[detached], key=abs))
    if len(levels) > 2:
        for end, gap in ((-1, gaps[-1]), (0, gaps[0])):
            if gap > 10 * (gaps.sum() - gap):
                return float(max(levels[end], levels[-1 - end], key=abs))
    return None


def among_measurements(values: Float[np.ndarray, " row"], genuine: Sequence[float]) -> float | None:
    """A customary code that lies far outside a numeric column's other values, which have no NaN."""
    if not len(values) or tuple(genuine) == ALL_REAL:
        return None
    if not any(_is_customary(end) or end in range(-6, 0) for end in (values.min(), values.max())):
        return None
    distinct, counts = np.unique(values, return_counts=True)
    for end in (1, -1):
        # Several codes may stand together at one end, like 97, 98 and 99.
        for depth in range(1, min(7, len(distinct))):
            outer, nearest = distinct[::end][:depth], distinct[::end][depth]
            if not (_is_customary(outer[-1]) or outer[-1] in range(-6, 0)) or outer[-1] in genuine:
                break
            rest, gap = values[end * values >= end * nearest], abs(nearest - outer[-1])
            repeated, is_digit = counts[::end][:depth].sum() >= 3, abs(outer[0]) < 10
            far = gap > 3 * rest.std() and _is_customary(outer[0]) and (repeated or not is_digit)
            # A code that is repeated need not be far: it is enough that it stands apart from a real scale.
            apart = (outer[-1] < 0 <= nearest) or (gap > rest.std() and not is_digit)
            off_scale = len(distinct) > depth + 3 and gap != abs(distinct[::end][depth + 1] - nearest)
            if gap > 1 and (far or (repeated and apart and off_scale)):
                return float(outer[0])
    return None
