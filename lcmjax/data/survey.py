"""How the rows were sampled: frequencies, sampling weights, clusters and strata."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
lazy from scipy import sparse

from lcmjax.data.columns import first_offender, numbers, show
from lcmjax.data.missing_codes import among_measurements
from lcmjax.errors import DataError, warn

MIN_CLUSTERS = 5


class SurveyColumns(NamedTuple):
    frequencies: Hashable = None
    weights: Hashable = None
    cluster: Hashable = None
    strata: Hashable = None

    def named(self) -> dict[str, Hashable]:
        return {role: name for role, name in self._asdict().items() if name is not None}

    @property
    def required(self) -> list[Hashable]:
        """The columns without which a row is left out."""
        return [name for role, name in self.named().items() if role != "frequencies"]

    def check(self, items: Sequence[Hashable]) -> None:
        for role, name in self.named().items():
            if not isinstance(name, Hashable):
                raise TypeError(f"{role} must be the name of a column. Add the values to the data first.")
            if name in items:
                raise DataError(f"Column {name!r} is both an item and the {role}. Drop it from the items.")


class Meat(NamedTuple):
    """The variance of a total score: the sum of `squares * s s'` over patterns and of `factors * z z'` over groups."""

    squares: Float[np.ndarray, " pattern"]
    groups: Any
    """None, or a sparse matrix of groups by patterns, such that z = groups @ s."""
    factors: Float[np.ndarray, " group"]


@dataclass(frozen=True)
class Survey:
    columns: SurveyColumns
    frequencies: Float[np.ndarray, " row"]
    weights: Float[np.ndarray, " row"]
    """Of one person, scaled to a mean of 1."""
    stratum: Int[np.ndarray, " row"]
    cluster: Int[np.ndarray, " row"] | None
    """Numbered across the strata. The same label in two strata is two clusters."""

    @classmethod
    def read(cls, frame: pd.DataFrame, columns: SurveyColumns, frequencies: Float[np.ndarray, " row"]) -> Self:
        weights, stratum, cluster = np.ones(len(frame)), np.zeros(len(frame), int), None
        if not len(frame):
            return cls(columns, frequencies, weights, stratum, cluster)
        if columns.weights is not None:
            weights = _weights(frame[columns.weights], frequencies)
        if columns.strata is not None:
            stratum = pd.factorize(frame[columns.strata])[0]
        if columns.cluster is not None:
            cluster = pd.factorize(stratum * len(frame) + pd.factorize(frame[columns.cluster])[0])[0]
        return cls(columns, frequencies, weights, stratum, cluster)

    @property
    def totals(self) -> Float[np.ndarray, " row"]:
        return self.frequencies * self.weights

    @property
    def is_complex(self) -> bool:
        """Whether the likelihood is only a pseudo-likelihood, on which the classical tests fail."""
        return bool(self.columns.required)

    def units(self) -> tuple[Int[np.ndarray, " unit"], Float[np.ndarray, " unit"]]:
        """The stratum of each cluster (or row, if there are none), and how many sampled units it stands for."""
        if self.cluster is None:
            return self.stratum, self.frequencies
        stratum = self.stratum[np.unique(self.cluster, return_index=True)[1]]
        return stratum, np.ones(len(stratum))

    @property
    def degrees_of_freedom(self) -> int:
        sizes = np.bincount(*self.units())
        return int(sizes.sum()) - len(sizes)

    def meat(self, pattern: Int[np.ndarray, " row"]) -> Meat:
        """Units are drawn with replacement: m of them in a stratum add m / (m - 1) times their centred squares."""
        squares = self.frequencies * self.weights**2
        if self.cluster is None and self.columns.strata is None:
            return Meat(np.bincount(pattern, squares), None, np.empty(0))
        stratum, counts = self.units()
        sizes = np.bincount(stratum, counts)
        inflation, by_stratum = sizes / (sizes - 1), sparse.csc_array((self.totals, (self.stratum, pattern)))
        if self.cluster is None:
            return Meat(np.bincount(pattern, squares * inflation[stratum]), by_stratum, -inflation / sizes)
        groups = sparse.vstack([sparse.csc_array((self.totals, (self.cluster, pattern))), by_stratum], "csc")
        return Meat(np.zeros(groups.shape[1]), groups, np.r_[inflation[stratum], -inflation / sizes])

    def variance(self, scores: Float[np.ndarray, "free row"]) -> Float[np.ndarray, "free free"]:
        """Of their weighted total."""
        squares, groups, factors = self.meat(np.arange(scores.shape[1]))
        sums = np.empty((0, len(scores))) if groups is None else groups @ scores.T
        return scores * squares @ scores.T + sums.T * factors @ sums

    def resample(self, rng: np.random.Generator) -> Float[np.ndarray, " row"]:
        """Bootstrap totals. Under a design, m - 1 units are drawn from m and scaled up (Rao and Wu 1988)."""
        stratum, counts = self.units()
        drawn, fewer = np.empty(len(counts)), self.cluster is not None or self.columns.strata is not None
        for units in np.split(np.argsort(stratum, kind="stable"), np.cumsum(np.bincount(stratum))[:-1]):
            size = int(counts[units].sum())
            drawn[units] = rng.multinomial(size - fewer, counts[units] / size) * size / (size - fewer)
        return drawn * self.weights if self.cluster is None else drawn[self.cluster] * self.totals

    def check_units(self, frame: pd.DataFrame) -> None:
        columns, sizes = self.columns, np.bincount(*self.units())
        if columns.cluster is not None and sizes.sum() < MIN_CLUSTERS:
            raise DataError(
                f"Column {columns.cluster!r} has too few clusters or groups ({sizes.sum():.0f}) for their standard "
                f"errors, which need at least {MIN_CLUSTERS} and are reliable from about 30. Use it as a covariate "
                "instead (in a later step, give cluster=False)."
            )
        if len(frame) > 1 and (heavy := self.weights > 0.99 * self.frequencies.sum()).any():
            raise DataError(
                f"Column {columns.weights!r} gives one person over 99% of all the weight: "
                f"{first_offender(frame[columns.weights], heavy)}. Correct or trim the weights."
            )
        if columns.strata is not None and (sizes < 2).any():
            lonely = frame[columns.strata][sizes[self.stratum] < 2].unique()
            raise DataError(
                f"Column {columns.strata!r} has a stratum with one {'row' if self.cluster is None else 'cluster'} "
                f"({show(lonely)}), which gives no variance. Merge each such stratum with a similar one."
            )

    def check_weights(self, frame: pd.DataFrame, not_missing: Sequence[float]) -> None:
        """Refuse a weight such as 9999. One of 9 or 99 is common where a stratum was oversampled."""
        if (name := self.columns.weights) is None:
            return
        if (code := among_measurements(numbers(frame[name]), not_missing)) is not None and code > 100:
            raise DataError(
                f"Column {name!r} has the weight {code:g}, far above the others, which looks like a missing-value "
                "code. If it is one, replace it with NaN, or leave its cells empty in the file. If it is a real "
                f"weight, give not_missing=[{code:g}] (--not-missing {code:g})."
            )
        # The estimates follow a heavy person, whose score is then near 0, so the sandwich misses their variance.
        if (people := self.frequencies.sum()) >= 50 and (heaviest := self.weights.max()) > 0.2 * people:
            warn(
                f"Column {name!r} gives one person {heaviest / people:.0%} of all the weight: "
                f"{first_offender(frame[name], self.weights == heaviest)}. The estimates hinge on that person, and "
                "their standard errors are too small. Correct or trim the weights."
            )

    def __str__(self) -> str:
        columns, (stratum, _) = self.columns, self.units()
        parts = [
            (columns.weights, f"weights {columns.weights} (scaled to sum to n)"),
            (columns.cluster, f"{len(stratum):,} clusters ({columns.cluster})"),
            (columns.strata, f"{stratum.max() + 1:,} strata ({columns.strata})"),
        ]
        return ", ".join(text for name, text in parts if name is not None)


def _weights(column: pd.Series, frequencies: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    weights = numbers(column)
    if (weights < 0).any():
        raise DataError(
            f"Column {column.name!r} should hold sampling weights, but {first_offender(column, weights < 0)}, which is "
            "negative. If that is a missing-value code, replace it with NaN."
        )
    if not weights.any():
        raise DataError(f"Column {column.name!r} is 0 in every row that is used. Choose other weights.")
    return weights / (frequencies @ weights / frequencies.sum())
