"""The Vuong-Lo-Mendell-Rubin test of K - 1 against K classes.

The likelihood ratio is referred to a weighted sum of chi-squares (Vuong 1989). Mplus builds the weights from the
robust covariances where Vuong has the inverse information (Vermunt 2024).
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from lcmjax import blas
from lcmjax.inference.analysis import Analysis
from lcmjax.report.text import Shown, Text, p_value, sections
from lcmjax_kernels import gram_root


@dataclass(frozen=True, repr=False)
class VLMRTest(Shown):
    statistic: float
    """Twice the difference of the log-likelihoods."""
    df: int
    """The difference in the number of parameters."""
    p: float
    """In Mplus's form."""
    mean: float
    sd: float
    """Of the reference distribution."""
    lmr_statistic: float
    lmr_p: float
    """With Lo, Mendell and Rubin's (2001) adjustment."""
    vuong_p: float

    def summary(self) -> Text:
        """The test in its three forms."""
        return sections(
            f"VLMR (Mplus's form): 2 x LL difference = {self.statistic:.3f}, {p_value(self.p, 'p')}; "
            f"adjusted LMR = {self.lmr_statistic:.3f}, {p_value(self.lmr_p, 'p')}; "
            f"Vuong's form: {p_value(self.vuong_p, 'p')}"
        )


def vlmr_test(smaller: Analysis, larger: Analysis, cross: Float[np.ndarray, "larger smaller"]) -> VLMRTest:
    """`cross` is the covariance of the two models' total scores."""
    one, zero = larger.uncertainty, smaller.uncertainty
    with blas.threads_for(sum(cross.shape)):
        root = gram_root(np.block([[one.derivatives.meat, cross], [cross.T, zero.derivatives.meat]]))
        # The symmetric form keeps the weights real, also when the joint covariance is singular.
        upper, lower = np.split(root, [len(cross)])
        of_one, of_zero = upper.T @ one.inverse @ upper, lower.T @ zero.inverse @ lower
        # A model's meat is the square of its part of the root, so its sandwich gives the square of Vuong's matrix.
        mplus, vuong = map(np.linalg.eigvalsh, (of_one @ of_one.T - of_zero @ of_zero.T, of_one - of_zero))
    statistic = 2 * (larger.estimate.loglik - smaller.estimate.loglik)
    df = larger.estimate.spec.table.n_free - smaller.estimate.spec.table.n_free
    adjusted = float(statistic / (1 + 1 / (max(df, 1) * np.log(larger.estimate.sample.n))))
    p, lmr_p = upper_tail(mplus, np.array([statistic, adjusted])).tolist()
    mean, sd = float(mplus.sum()), float(np.sqrt(2 * mplus @ mplus))
    return VLMRTest(statistic, df, p, mean, sd, adjusted, lmr_p, float(upper_tail(vuong, np.array([statistic]))[0]))


def upper_tail(weights: Float[np.ndarray, " weight"], x: Float[np.ndarray, " x"]) -> Float[np.ndarray, " x"]:
    """P(sum of weights * chi2(1) > x), to about 1e-8, by the midpoint rule on the characteristic function."""
    weights, x = weights / np.abs(weights).max(), x / np.abs(weights).max()
    centre, spread = weights.sum(), 10 * np.sqrt(2 * weights @ weights) + 60
    x = x.clip(centre - spread, centre + spread)
    step, total = 2 * np.pi / (np.abs(x).max() + abs(centre) + spread), np.zeros(len(x))
    for first in range(0, 20_000, 500):
        k = np.arange(first, first + 500) + 0.5
        scaled = 2 * step * k[:, None] * weights
        size = np.exp(-0.25 * np.log1p(scaled**2).sum(1)) / k
        total += np.sin(0.5 * np.arctan(scaled).sum(1) - x[:, None] * step * k) @ size
        if size[-1] < 1e-11:
            break
    return (0.5 + total / np.pi).clip(0, 1).round(8)
