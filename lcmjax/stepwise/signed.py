"""Intervals for estimates from weights that may be negative."""

from typing import Any

import numpy as np

from lcmjax.inference.uncertainty import intervals
from lcmjax.results.quantities import Doubts, Quantities


class SignedQuantities(Quantities):
    """A BCH variance or probability is a weighted sum whose error does not shrink toward its bound.

    So its interval is symmetric, and cut at the bound. One that is symmetric in the log misses small true values.
    """

    @classmethod
    def report(
        cls,
        estimate: np.ndarray,
        se: np.ndarray,
        constant: Any,
        domain: Any,
        ci_level: float,
        df: float,
        doubts: Doubts,
    ) -> dict[str, np.ndarray]:
        found = super().report(estimate, se, constant, domain, ci_level, df, doubts)
        plain = intervals(found["estimate"], found["se"], np.array("real"), ci_level, df)
        low = np.where(np.isin(domain, "real"), -np.inf, 0)
        high = np.where(np.isin(domain, ("probability", "share")), 1, np.inf)
        return found | {end: plain[end].clip(low, high) for end in ("ci_low", "ci_high")}


def quantities_of(method: str) -> type[Quantities]:
    return SignedQuantities if method == "bch" else Quantities
