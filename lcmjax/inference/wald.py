"""Wald tests, and adjustment for multiple tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
lazy from scipy.special import chdtrc
lazy from statsmodels.stats.multitest import multipletests

from lcmjax.errors import check_choice
from lcmjax.report import tables
from lcmjax.report.text import Shown, Text, p_value, sections

_METHODS = {
    "holm": "holm",
    "hochberg": "simes-hochberg",
    "hommel": "hommel",
    "bonferroni": "bonferroni",
    "bh": "fdr_bh",
    "by": "fdr_by",
}


@dataclass(frozen=True, repr=False)
class WaldTest(Shown):
    statistic: float
    df: int
    p: float
    pairs: pd.DataFrame
    """Each constraint on its own or, for parameters that are tested as equal, each pair of them.

    The index has the parameters' names, and `label` the same with the names of the classes.
    """

    def summary(self) -> Text:
        """The joint test, then each of its parts."""
        pairs = tables.contrast_table(self.pairs)
        return sections([f"Wald chi-square({self.df}) = {self.statistic:.3f}, {p_value(self.p, 'p')}"], pairs)


def chi_square_p(statistic: float, df: float) -> float:
    return float(chdtrc(float(df), max(statistic, 0))) if df > 0 else np.nan


def quadratic_form(
    gaps: Float[np.ndarray, " gap"], covariance: Float[np.ndarray, "gap gap"], strict: bool = True
) -> tuple[float, int]:
    """The Wald statistic, and its degrees of freedom: the number of constraints that the others do not imply."""
    scale = np.sqrt(np.diag(covariance))
    sizes, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    rotated, kept = vectors.T @ (gaps / scale), sizes > 1e-10
    if strict and np.abs(rotated[~kept]).max(initial=0) > 1e-4 * (1 + np.abs(rotated).max()):
        raise ValueError(
            "These constraints cannot be tested together: they contradict each other or the model, or there are more "
            "of them than the survey design has clusters. Test fewer."
        )
    return float((rotated[kept] ** 2 / sizes[kept]).sum()), int(kept.sum())


def with_adjusted(table: pd.DataFrame, method: str | None) -> pd.DataFrame:
    """The table with `p_adjusted` after `p`. Rows without a p-value do not count as tests."""
    if method is None:
        return table
    check_choice("adjust", str(method).lower(), tuple(_METHODS))
    table, adjusted, tested = table.copy(), np.full(len(table), np.nan), table["p"].notna().to_numpy()
    if tested.any():
        adjusted[tested] = multipletests(table["p"].to_numpy()[tested], method=_METHODS[method.lower()])[1]
    table.insert(table.columns.get_loc("p") + 1, "p_adjusted", adjusted)
    return table
