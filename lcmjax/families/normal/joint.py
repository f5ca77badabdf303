"""Jointly normal items, given predictors. A subclass says how its cells make the means and the covariance matrix."""

import abc
from collections.abc import Callable, Hashable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from lcmjax.arrays import AnyArray, einsum, namespace
from lcmjax.components.base import ByClass, Coefficients, Curvature, Defect, Features, Rows, Values
from lcmjax.components.predictors import Predictors
from lcmjax.data import limits
from lcmjax.families.normal.collapse import find_collapse, find_exact_fit
from lcmjax.families.normal.continuous import Continuous
from lcmjax.families.normal.missing import ByPattern, ByRow, Quadratic, corner, marginal_for
from lcmjax_kernels import invert, multiply

Moments = tuple[Float[AnyArray, "item term cls"], Float[AnyArray, "item item cls"]]


class JointNormal(Continuous):
    predictors: Predictors
    marginal: ByPattern | ByRow

    @abc.abstractmethod
    def moments(self, values: Values) -> Moments:
        """The regression coefficients and the residual covariances of the items, in the user's units."""

    linear = False

    def encode(self, data: pd.DataFrame) -> Rows:
        return np.vstack([self.predictors.encode(data), super().encode(data)])

    def adapt(self, rows: Rows) -> Self:
        limits.JOINT_ITEMS.check(len(self.items))
        return self.changed(marginal=marginal_for(np.isnan(rows)))

    def prepare(self, rows: Rows) -> Features:
        return self.marginal.prepare(rows, self.log_constant(rows[len(self.predictors) :]))

    def cost(self, features: Features) -> int:
        return self.marginal.cost(len(self.predictors) + len(self.scale))

    def standard_moments(self, values: Values) -> Moments:
        slopes, covariance = self.moments(values)
        is_intercept = np.arange(len(self.predictors)) == 0
        slopes = self.predictors.standardize(slopes) - (self.centre * is_intercept)[..., None]
        return slopes / self.scale[..., None], covariance / (self.scale * self.scale.T)[..., None]

    def quadratic(self, values: Values) -> Quadratic:
        """M, such that a complete row's log-density is -u'Mu / 2 plus the constant."""
        xp, (slopes, covariance) = namespace(values), self.standard_moments(values)
        precision, log_determinant = invert(covariance)
        lower = xp.concat([-multiply(precision, slopes), precision], axis=1)
        return xp.concat([-multiply(slopes.swapaxes(0, 1), lower), lower]) + log_determinant * corner(lower.shape[1])

    def coefficients(self, values: Values) -> Coefficients:
        return self.marginal.coefficients(self.quadratic(values))

    def log_density(self, coefficients: Coefficients, features: Features) -> ByClass:
        return self.marginal.log_density(coefficients, features)

    def statistics(self, features: Features, posterior: ByClass) -> Coefficients | None:
        return self.marginal.statistics(features, posterior) if isinstance(self.marginal, ByPattern) else None

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        """Fisher's, which is positive definite far from the maximum too."""
        terms = len(self.predictors)
        xx = self.marginal.moments(stats, self.quadratic(values))[:terms, :terms]
        (_, covariance), differentiate = jax.linearize(self.standard_moments, values)
        # A class's moments depend only on its own values, so one tangent serves a cell in all classes.
        by_slope, by_covariance = jax.vmap(differentiate)(jnp.eye(len(values))[..., None] * jnp.ones_like(values))
        precision = invert(covariance)[0]
        relative = einsum("ijk,cjlk->kcil", precision, by_covariance)
        means = einsum("citk,ijk,tsk,djsk->kcd", by_slope, precision, xx, by_slope)
        return means + 0.5 * xx[0, 0, :, None, None] * einsum("kcim,kdmi->kcd", relative, relative)

    def profile(self, values: Values) -> Float[AnyArray, "profile cls"]:
        """The items' means at the average of the predictors."""
        return self.predictors.standardize(self.moments(values)[0])[:, 0]

    def response(self, values: Values, x: Float[np.ndarray, "term row"] | None) -> Float[AnyArray, "response cls row"]:
        slopes = self.predictors.standardize(self._response_slopes(values))
        return einsum("itk,tr->ikr", slopes, self.predictors.or_means(x))

    def _response_slopes(self, values: Values) -> Float[AnyArray, "response term cls"]:
        return self.moments(values)[0]

    def spread(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        return np.sqrt(np.diagonal(self.moments(values)[1]).T)

    def expected(self, values: Values, rows: Rows, cls: int) -> tuple[np.ndarray, np.ndarray]:
        slopes, covariance = self.standard_moments(values)
        return slopes[..., cls] @ rows[: len(self.predictors)], covariance[..., cls]

    def defect(self, values: Values, rows: Rows, people: Callable[[], ByClass]) -> Defect | None:
        covariance, terms = self.standard_moments(values)[1].T, len(self.predictors)
        variances, (x, y) = np.linalg.diagonal(covariance).T, np.split(rows, [terms])
        collapse = find_collapse(self.items, variances, covariance, y, people, terms - 1)
        return collapse or find_exact_fit(self.items, variances, x, y, people)

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        x, drawn = self.predictors.encode(data), rng.standard_normal((len(self.items), len(data)))
        slopes, covariances = self.standard_moments(values)
        for k, root in enumerate(np.linalg.cholesky(covariances.T)):
            members = classes == k
            drawn[:, members] = slopes[..., k] @ x[:, members] + root @ drawn[:, members]
        return dict(zip(self.items, self.centre + self.scale * drawn, strict=True))
