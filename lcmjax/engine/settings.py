"""What the user decides about a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lcmjax.data import limits
from lcmjax.engine.checkpoint import Checkpoint
from lcmjax.errors import check_choice, check_count
from lcmjax.spec.initial import Solution

ROUND = 192
MAX_STARTS = 5 * ROUND
REPLICATIONS = 5
"""An automatic search adds rounds of starts, up to `MAX_STARTS`. At least this many must reach the best."""
MAX_PASSES = 16
PASSES_IN_VAIN = 4
"""It then tries neighbours of the best, up to `MAX_PASSES` times, until this many passes in a row gain nothing."""


@dataclass(frozen=True)
class Settings:
    starts: int | Literal["auto"] = "auto"
    finalists: int | None = None
    seed: int = 0
    algorithm: str = "em"
    init: Solution | Mapping[str, float] | None = None
    prior: float = 0.0
    device: Any = None
    progress: bool | None = None
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        check_choice("algorithm", self.algorithm, ("em", "gradient"))
        if self.starts == 0 and self.init is None:
            raise ValueError("starts=0 runs only the values in init=, and there are none. Give init=, or some starts.")
        if self.starts != "auto":
            limits.STARTS.check(check_count("starts (unless it is 'auto')", self.starts, 0))
        if self.finalists is not None and check_count("finalists", self.finalists) > self.per_round(2):
            raise ValueError(f"finalists={self.finalists} is more than the {self.per_round(2)} starts. Raise starts.")
        if not isinstance(self.prior, int | float | np.number) or not 0 <= self.prior < np.inf:
            raise ValueError(f"prior must be a number of imaginary people, such as 1, not {self.prior!r}.")
        if not isinstance(self.progress, bool | None):
            raise ValueError(f"progress must be True, False or None, not {self.progress!r}.")

    def per_round(self, classes: int) -> int:
        return self.starts if self.starts != "auto" else ROUND if classes > 1 else 2 * REPLICATIONS
