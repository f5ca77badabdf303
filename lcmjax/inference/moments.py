"""The fit of continuous items to their means and covariances."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
lazy from scipy.linalg import block_diag
lazy from scipy.special import chdtr, chndtrinc

from lcmjax.components.base import Measurement
from lcmjax.engine.driver import maximize_one
from lcmjax.engine.settings import Settings
from lcmjax.families.normal.continuous import Continuous
from lcmjax.families.normal.covariances import CovarianceCells, CovariancePattern
from lcmjax.families.normal.factors import FactorModel
from lcmjax.families.normal.independent import IndependentNormal
from lcmjax.families.normal.joint import JointNormal
from lcmjax.families.normal.linear import LinearNormal
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.likelihood_ratio import scaled_difference
from lcmjax.inference.wald import chi_square_p
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec
from lcmjax.structures.priors import Shares


def moment_residuals(estimate: Estimate, order: Sequence[int], labels: Sequence[Hashable]) -> pd.DataFrame:
    """Observed and implied moments in each class (weighting by the posteriors) and in the whole sample.

    Both are taken over the people who have the item, or both items of a pair.
    """
    spec, sample = estimate.spec, estimate.sample
    every = spec.by_family(estimate.values, sample.rows)
    parts = [(family, own, rows) for family, own, rows in every if isinstance(family, Continuous)]
    if not parts:
        raise ValueError("Mean and covariance residuals are for normal items, and the model has none.")
    items = np.array([item for family, *_ in parts for item in family.items], object)
    centre = np.concatenate([family.centre[:, 0] for family, *_ in parts])
    scale = np.concatenate([family.scale[:, 0] for family, *_ in parts])
    y = np.concatenate([rows[-len(family.items) :] for family, _, rows in parts])
    seen, sums = ~np.isnan(y), []
    for k in order:
        means, covariances = zip(*(family.expected(own, rows, k) for family, own, rows in parts), strict=True)
        mean = np.concatenate([np.broadcast_to(own, (len(own), y.shape[1])) for own in means]) * seen
        weights = estimate.posteriors[0, k] * sample.weights
        size = seen * weights @ seen.T
        observed, implied = ([size, x * weights @ seen.T, x * weights @ x.T] for x in (np.nan_to_num(y), mean))
        implied[2] = implied[2] + size * block_diag(*covariances)
        sums.append(np.array([observed, implied]))

    tables, (first, second) = [], np.triu_indices(len(items))
    for label, total in zip([*labels, "all"], [*sums, np.sum(sums, 0)], strict=True):
        with np.errstate(all="ignore"):
            count, linear, quadratic = np.unstack(total, axis=1)
            mean, square = linear / count, quadratic / count
            covariance = square - mean * mean.mT
            mean, sd = np.linalg.diagonal(mean), np.sqrt(np.diag(covariance[1])) * scale
        moments = np.c_[centre + scale * mean, (covariance * scale * scale[:, None])[:, first, second]]
        table = {
            "kind": ["mean"] * len(items) + np.where(first == second, "var", "cov").tolist(),
            "variable": np.r_[items, items[first]],
            "other": [None] * len(items) + [None if a == b else items[b] for a, b in zip(first, second, strict=True)],
            "latent_class": label,
            "observed": moments[0],
            "expected": moments[1],
            "residual": moments[0] - moments[1],
            "standardized": (moments[0] - moments[1]) / np.r_[sd, sd[first] * sd[second]],
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def is_factor_analysis(spec: Spec) -> bool:
    return spec.is_plain and spec.classes == 1 and len(spec.families) == 1 and isinstance(spec.families[0], FactorModel)


def factor_fit(analysis: Analysis, robust: bool) -> pd.Series:
    """The chi-square against the saturated normal model, and the indices that follow from it."""
    estimate, n = analysis.estimate, analysis.estimate.sample.n
    (model,) = estimate.spec.families
    assert isinstance(model, FactorModel)
    scales = {"items": model.items, "centre": model.centre, "scale": model.scale}
    free = LinearNormal(
        **scales,
        predictors=model.predictors,
        marginal=model.marginal,
        covariance=CovarianceCells(CovariancePattern.parse(model.items, "free", "free")),
        varying=(),
        correlation=np.eye(len(model.items)),
        pooled=False if len(model.predictors) == 1 else None,
    )
    independent = IndependentNormal(model.items, model.centre, model.scale, equal_variances=False)
    saturated, baseline = (_fit_alone(family, estimate) for family in (free, independent))
    (plain, df, scaling), (null, null_df, null_scaling) = (
        scaled_difference(a, saturated) for a in (analysis, baseline)
    )
    if not robust:
        scaling = null_scaling = 1.0
    statistic, null = max(plain, 0) / scaling if df > 0 else 0.0, null / null_scaling
    excess, per_df = max(statistic - df, 0), 1 / df if df > 0 else np.nan
    rmsea, low, high = np.sqrt(np.array([excess, *_noncentrality(statistic, df)]) * per_df / n)
    return pd.Series(
        {
            "chi_square": statistic,
            "df": df,
            "p": chi_square_p(statistic, df),
            "scaling": scaling,
            "loglik_saturated": saturated.estimate.loglik,
            "RMSEA": rmsea,
            "RMSEA_low": low,
            "RMSEA_high": high,
            "CFI": 1 - excess / max(null - null_df, excess, 1e-300),
            "TLI": np.clip((null / null_df - statistic * per_df) / (null / null_df - 1), 0, 1),
            "SRMR": _srmr(saturated.estimate, estimate),
        }
    )


def _fit_alone(family: Measurement, like: Estimate) -> Analysis:
    components = [Shares.build(), family]
    sample = Sample.collapse(components, like.sample.selection)
    settings = Settings(starts=2, device=like.device, progress=False)
    return Analysis(maximize_one(Spec.build(components).adapt(sample.rows), sample, settings))


def _noncentrality(statistic: float, df: int) -> list[float]:
    """Its 90% interval."""
    return [float(chndtrinc(statistic, df, tail)) if chdtr(df, statistic) > tail else 0.0 for tail in (0.95, 0.05)]


def _srmr(saturated: Estimate, model: Estimate) -> float:
    """Mplus's: over the correlations, the relative errors of the variances and the standardised means."""
    (seen_mean, seen), (mean, implied) = _joint_moments(saturated), _joint_moments(model)
    seen_sd, sd = np.sqrt(np.diag(seen)), np.sqrt(np.diag(implied))
    correlations = (seen / np.outer(seen_sd, seen_sd) - implied / np.outer(sd, sd))[np.triu_indices(len(sd), 1)]
    return float(np.sqrt(np.mean(np.r_[correlations, 1 - (sd / seen_sd) ** 2, seen_mean / seen_sd - mean / sd] ** 2)))


def _joint_moments(estimate: Estimate) -> tuple[Float[np.ndarray, " variable"], Float[np.ndarray, "variable variable"]]:
    """Of the predictors and the items, in units of their overall standard deviations."""
    (family,), rows, weights = estimate.spec.families, estimate.sample.rows[1], estimate.sample.weights
    assert isinstance(family, JointNormal)
    mean, covariance = family.expected(estimate.spec.split(estimate.values)[1], rows, 0)
    stacked = np.vstack([rows[1 : len(family.predictors)], mean + family.centre / family.scale])
    joint = np.atleast_2d(np.cov(stacked, aweights=weights, ddof=0))
    joint[-len(mean) :, -len(mean) :] += covariance
    return np.average(stacked, 1, weights), joint
