"""Limits of size, far above what people bring. Each is checked before the memory that it guards is allocated."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    what: str
    remedy: str

    def check(self, count: int) -> int:
        if count > self.most:
            raise ValueError(f"{count:,} {self.what} are more than the limit of {self.most:,}. {self.remedy}")
        return count


CLASSES = Limit(1_000, "classes", "Fit fewer.")
STARTS = Limit(1_000_000, "starts", "Run fewer.")
DRAWS = Limit(1_000_000, "bootstrap draws", "Take fewer.")
SIMULATED = Limit(100_000_000, "simulated people", "Draw fewer at a time.")
JOINT_ITEMS = Limit(500, "jointly normal items", "Split them among several families, or leave out the covariances.")
GROUP_ROWS = Limit(1_000_000, "different rows in one two-level group", "Sample its members, or use smaller groups.")
ENTRIES = Limit(20_000_000, "parameters, counted once in every class,", "Use fewer classes, items or waves.")
PARAMETERS = Limit(
    20_000,
    "free parameters",
    "Standard errors, tests, summaries, saving and algorithm='gradient' need a smaller model.",
)
_NUMBERS = 2_000_000_000
START_VALUES = Limit(_NUMBERS, "starting values (starts times parameters)", "Run fewer starts, or a smaller model.")
POSTERIORS = Limit(_NUMBERS, "posterior probabilities (rows times classes times waves)", "Fit a sample of the rows.")
CURVATURES = Limit(
    _NUMBERS, "second derivatives in one M step", "Use fewer classes, predictors, covariances or constraints."
)

MAX_WAVES = 200
PREDICTOR_LEVELS = 5_000
MAX_PEOPLE = 10**15
"""Floats count exactly up to here."""
MAX_MAGNITUDE = 1e50
"""The sampling variance of a variance is a fourth power of the data's scale, which must neither overflow nor vanish."""
MAX_DEVIATIONS = 1e6
"""Further from the mean, the square of a standardised value begins to swamp what tells the classes apart."""
