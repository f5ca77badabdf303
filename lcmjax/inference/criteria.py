"""Information criteria and entropy, as Mplus defines them."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.spec.estimate import Estimate, sweep

NAMES = ("AIC", "BIC", "aBIC", "CAIC", "AWE", "ICL")
_ROWS = 4096
"""At one time, so that the temporaries stay in the cache."""


def uncertainty(posterior: Float[np.ndarray, "cls row"], weights: Float[np.ndarray, " row"]) -> float:
    """Minus the sum of t ln t over people and classes."""
    parts = (slice(first, first + _ROWS) for first in range(0, len(weights), _ROWS))
    return -float(sum((posterior[:, own] * np.log(posterior[:, own] + 1e-300) @ weights[own]).sum() for own in parts))


def classification_entropy(estimate: Estimate) -> float:
    """Of all class variables together: the log-likelihood less its expected value if they were known."""
    return estimate.keep("classification entropy", lambda: _joint_uncertainty(estimate))


def _joint_uncertainty(estimate: Estimate) -> float:
    if estimate.spec.is_single:
        return uncertainty(estimate.posteriors[0], estimate.sample.weights)
    complete = 0.0
    for _, terms, expected, weights in sweep(estimate.spec, estimate.values, estimate.sample):
        complete += sum(
            (term.potential * own * weights).sum() for term, own in zip(terms, expected.counts, strict=True)
        )
    return float(estimate.loglik - complete)


def relative_entropy(entropy: float, n: float, outcomes: float) -> float:
    """1 when everyone's class is certain and 0 when nobody's is. It is undefined for one class."""
    return 1 - entropy / (n * float(np.log(outcomes))) if outcomes > 1 else np.nan


def penalized(deviance: float, n_params: int, n: int) -> dict[str, float]:
    log_n = np.log(n)
    penalties = {"AIC": 2, "BIC": log_n, "aBIC": np.log((n + 2) / 24), "CAIC": log_n + 1, "AWE": 2 * (log_n + 1.5)}
    return {name: deviance + n_params * penalty for name, penalty in penalties.items()}


def criteria(estimate: Estimate, n_params: int) -> pd.Series:
    values = penalized(-2 * estimate.loglik, n_params, estimate.sample.n)
    return pd.Series({**values, "ICL": values["BIC"] + 2 * classification_entropy(estimate)})


def model_probabilities(bic: Float[np.ndarray, " model"]) -> Float[np.ndarray, " model"]:
    """cmPk: the approximate probability that each model is the correct one among them. NaNs take no part."""
    if np.isnan(bic).all():
        return bic
    odds = np.exp((np.nanmin(bic) - bic) / 2)
    return odds / np.nansum(odds)
