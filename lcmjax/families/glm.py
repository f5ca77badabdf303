"""Regressions of one categorical or count response."""

import abc
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from lcmjax.arrays import AnyArray, einsum, log_softmax, namespace, softmax
from lcmjax.components import probabilities
from lcmjax.components.base import (
    ByClass,
    Cell,
    Centres,
    Coefficients,
    Curvature,
    Features,
    Measurement,
    Rows,
    StartValues,
    Values,
)
from lcmjax.components.predictors import Predictors, linear_curvature, multinomial_curvature
from lcmjax.data.columns import counts
from lcmjax.data.levels import encode_levels
from lcmjax.families.poisson import poisson_logpmf
from lcmjax_kernels import stored

Linear = Float[AnyArray, "cls equation row"]


class Generalized(Measurement):
    """The cells are an intercept and slopes for each equation. The features begin with the predictors."""

    item: Hashable
    predictors: Predictors
    varying: tuple[Any, ...]
    baseline: Float[AnyArray, "equation 1"]
    """The intercepts of a model with one class and no predictors."""

    linear = closed_form = False
    is_logit = True

    @abc.abstractmethod
    def mean(self, linear: Linear) -> Float[AnyArray, "cls profile row"]:
        """The probability of each level, or the rate."""

    def _by_equation(self, matrix: Values) -> Float[AnyArray, "equation term cls"]:
        return matrix.reshape(len(self.baseline), len(self.predictors), -1)

    def _linear(self, coefficients: Coefficients, features: Features) -> Linear:
        coefficients, features = stored((coefficients, features))  # As in `Membership._logits`.
        return einsum("tr,etk->ker", features[: len(self.predictors)], self._by_equation(coefficients))

    def coefficients(self, values: Values) -> Coefficients:
        return self.predictors.standardize(self._by_equation(values)).reshape(values.shape)

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        return self.predictors.pull_back(curvature)

    def standardize(self, change: Values, values: Values) -> Values:
        return self.coefficients(change)

    def _start(
        self, noise: StartValues, shift: Float[np.ndarray, "start equation cls"] | float, width: float
    ) -> StartValues:
        standard = width * (noise - 0.5).reshape(len(noise), len(self.baseline), len(self.predictors), noise.shape[2])
        standard[:, :, 1:] /= len(self.predictors)
        standard[:, :, 0] += self.baseline + shift
        return (np.linalg.inv(self.predictors.basis) @ standard).reshape(noise.shape)

    def profile(self, values: Values) -> Float[AnyArray, "profile cls"]:
        """At the average of the predictors."""
        return self.response(values, None)[..., 0]

    def response(self, values: Values, x: Float[np.ndarray, "term row"] | None) -> Float[AnyArray, "response cls row"]:
        return self.mean(self._linear(self.coefficients(values), self.predictors.or_means(x))).swapaxes(0, 1)

    def _expected(
        self, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> Float[np.ndarray, "profile row"]:
        return self.response(values, self.predictors.encode(data))[:, classes, np.arange(len(data))]


class Multinomial(Generalized):
    """One logit for each level against the first."""

    levels: pd.Index

    def cells(self) -> list[Cell]:
        others = self.levels.tolist()[1:]
        labels = [str(self.item)] if len(others) == 1 else [f"{self.item}={level}" for level in others]
        return [cell for label in labels for cell in self.predictors.cells(label, self.item, self.varying)]

    def profile_cells(self) -> list[Cell]:
        return [Cell("prob", f"{self.item}={level}", self.item, level, "probability") for level in self.levels.tolist()]

    def encode(self, data: pd.DataFrame) -> Rows:
        codes = encode_levels(data[self.item], self.levels)
        return np.vstack([self.predictors.encode(data), codes == np.arange(len(self.levels))[:, None]])

    def _logits(self, linear: Linear) -> Float[AnyArray, "cls level row"]:
        xp = namespace(linear)
        return xp.concat([xp.zeros_like(linear[:, :1]), linear], axis=1)

    def mean(self, linear: Linear) -> Float[AnyArray, "cls profile row"]:
        return softmax(self._logits(linear), 1)

    def log_density(self, coefficients: Coefficients, features: Features) -> ByClass:
        logits = self._logits(self._linear(coefficients, features))
        return (log_softmax(logits, 1) * features[len(self.predictors) :]).sum(1)

    def curvature(self, coefficients: Coefficients, features: Features, posterior: ByClass) -> Curvature:
        x, answer = features[: len(self.predictors)], features[len(self.predictors) :]
        chances = self.mean(self._linear(coefficients, features))
        size = (chances.shape[1] - 1) * len(x)
        return multinomial_curvature(chances, posterior * answer.sum(0), x)[:, 1:, :, 1:].reshape(-1, size, size)

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        if centres is None:
            return self._start(noise, 0.0, 3)
        answer = centres[:, len(self.predictors) :]
        return self._start(noise, answer[:, 1:] - answer[:, :1], 1)

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        return {self.item: self.levels[probabilities.draw(rng, self._expected(values, classes, data))]}


class LogLinear(Generalized):
    """A Poisson count whose log rate is linear. The last features are y, "seen" and the baseline's log-density."""

    def cells(self) -> list[Cell]:
        return self.predictors.cells(str(self.item), self.item, self.varying)

    def profile_cells(self) -> list[Cell]:
        return [Cell("rate", str(self.item), self.item, domain="positive")]

    def profile_scale(self) -> Float[np.ndarray, " profile"]:
        return np.exp(self.baseline[0] / 2)

    def encode(self, data: pd.DataFrame) -> Rows:
        return np.vstack([self.predictors.encode(data), counts(data[self.item])])

    def prepare(self, rows: Rows) -> Features:
        y = rows[-1:]
        return np.vstack([np.nan_to_num(rows), ~np.isnan(y), poisson_logpmf(y, np.exp(self.baseline))])

    def mean(self, linear: Linear) -> Float[AnyArray, "cls profile row"]:
        return namespace(linear).exp(linear)

    def log_density(self, coefficients: Coefficients, features: Features) -> ByClass:
        xp, (y, seen, at_baseline) = namespace(coefficients), features[-3:]
        baseline = self.baseline.astype(coefficients.dtype)
        log_ratio = self._linear(coefficients, features)[:, 0] - baseline
        excess = xp.tanh(log_ratio / 2) * (xp.exp(log_ratio) + 1)  # It is expm1, which XLA does not vectorise.
        return at_baseline + y * log_ratio - seen * xp.exp(baseline) * excess

    def curvature(self, coefficients: Coefficients, features: Features, posterior: ByClass) -> Curvature:
        variance = self.mean(self._linear(coefficients, features))[:, 0] * posterior * features[-2]
        return linear_curvature(variance, features[: len(self.predictors)])

    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        if centres is None:
            return self._start(noise, 0.0, 2)
        return self._start(noise, np.nan_to_num(np.log(0.3 + 0.7 * centres[:, -1:] / np.exp(self.baseline))), 0.5)

    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        return {self.item: rng.poisson(self._expected(values, classes, data)[0])}
