"""Covariance matrices of the estimates, and the delta method."""

import math
from collections.abc import Callable
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
lazy from scipy.special import stdtr, stdtrit

from lcmjax.components.base import Values
from lcmjax.inference.derivatives import Derivatives
from lcmjax.inference.identification import is_above
from lcmjax.spec.estimate import Estimate
from lcmjax_kernels import invert_definite

Kind = Literal["robust", "observed", "outer_product"]
KINDS = {
    "robust": "robust (sandwich, as Mplus's MLR)",
    "observed": "from the observed information",
    "outer_product": "from the outer product of the scores",
}
Jacobian = Float[np.ndarray, "quantity free"]

_FLAT = 1e-7
"""The information, scaled to a unit diagonal, is singular along eigenvectors whose value is below this."""
_STEP = 1e-30


class Linearized(NamedTuple):
    estimate: Float[np.ndarray, " quantity"]
    jacobian: Jacobian
    note: Any = ""
    """Either "boundary" or "inadmissible", for quantities that rest on such an estimate."""

    def take(self, positions: Any) -> Self:
        notes = np.broadcast_to(self.note, self.estimate.shape)
        return type(self)(self.estimate[positions], self.jacobian[positions], notes[positions])


class Uncertainty:
    """What the derivatives say. Directions in which the likelihood is flat, or rises for ever, are left out."""

    def __init__(
        self, estimate: Estimate, derivatives: Derivatives, divergent: Float[np.ndarray, "direction cell cls"]
    ) -> None:
        self._estimate, self.derivatives = estimate, derivatives
        chart, information = derivatives.chart, derivatives.information
        basis = np.eye(len(information))
        if len(divergent):
            entry = np.unique(chart.index, return_index=True)[1][-len(basis) :]
            directions = np.linalg.solve(chart.axes, divergent.reshape(len(divergent), -1)[:, entry].T)
            basis = np.linalg.qr(directions, mode="complete")[0]
        self._divergent, self._basis = np.split(basis, [len(divergent)], axis=1)
        self.inverse, self._scaled, self._flat = self._invert(information)

    def _invert(self, matrix: Float[np.ndarray, "free free"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A generalised inverse, the axes in which the matrix has a unit diagonal, and the flat ones among them."""
        basis, is_reduced = self._basis, bool(self._divergent.shape[1])
        reduced = basis.T @ matrix @ basis if is_reduced else matrix
        is_curved = np.diag(reduced) > 1e-10
        scale = np.where(is_curved, np.diag(reduced), 1) ** -0.5
        unit = reduced * scale * scale[:, None]
        if is_curved.all() and is_above(unit, _FLAT):  # Several times faster than the eigenvectors.
            inverse, flat = invert_definite(unit), unit[:, :0]
        else:
            sizes, vectors = np.linalg.eigh(unit)
            kept, flat = vectors[:, sizes > _FLAT], vectors[:, sizes <= _FLAT]
            inverse = kept / sizes[sizes > _FLAT] @ kept.T
        inverse *= np.outer(scale, scale)
        return basis @ inverse @ basis.T if is_reduced else inverse, basis * scale, flat

    def distrust(self) -> None:
        """Treat every direction as flat. A model that no data can identify may look regular on a boundary."""
        self._flat = np.eye(self._scaled.shape[1])

    @property
    def singular(self) -> bool:
        return bool(self._flat.shape[1])

    def covariance(self, kind: Kind) -> Float[np.ndarray, "free free"]:
        if kind == "outer_product":
            return self._invert(self.derivatives.meat)[0]
        return self.inverse if kind == "observed" else self.inverse @ self.derivatives.meat @ self.inverse

    @property
    def scaling_factor(self) -> float:
        """Mplus's, to which each estimate on a boundary contributes 1."""
        count = self._estimate.spec.table.n_free
        if self.singular or not count:
            return np.nan
        return float(((self.inverse * self.derivatives.meat).sum() + count - self._basis.shape[1]) / count)

    def jacobian(self, function: Callable[[Values], np.ndarray], cells: slice = slice(None)) -> Jacobian:
        """Of an analytic NumPy function of the values that reads only `cells`.

        The complex step (Squire and Trapp 1998) is exact to rounding, and has nothing to compile.
        """
        values, tangents = self._estimate.values, self._tangents
        result = np.zeros((np.size(function(values)), len(tangents)))
        for number in np.flatnonzero(tangents[:, cells].any((1, 2))):
            result[:, number] = np.imag(function(values + 1j * _STEP * tangents[number])).ravel() / _STEP
        return result

    @cached_property
    def _tangents(self) -> Float[np.ndarray, "free cell cls"]:
        """How the values change along each coordinate."""
        chart, table, values = self.derivatives.chart, self._estimate.spec.table, self._estimate.values
        tangents = np.empty((len(chart.axes), *values.shape))
        for first in range(0, len(tangents), 128):
            steps = chart.step(np.eye(min(128, len(tangents) - first), len(tangents), first))
            tangents[first : first + 128] = np.imag(table.move(values, 1j * _STEP * steps)) / _STEP
        return tangents

    def diverges(self, jacobian: Jacobian) -> Bool[np.ndarray, " quantity"]:
        return _share(jacobian, self._divergent) > 1e-2

    def undetermined(self, jacobian: Jacobian) -> Bool[np.ndarray, " quantity"]:
        """The quantities that change along a flat direction."""
        if not self.singular:
            return np.zeros(len(jacobian), bool)
        return _share(jacobian @ self._scaled, self._flat) > 1e-3


def _share(rows: Jacobian, orthonormal: np.ndarray) -> Float[np.ndarray, " quantity"]:
    return np.linalg.norm(rows @ orthonormal, axis=1) / (np.linalg.norm(rows, axis=1) + 1e-300)


def check_level(level: object) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise ValueError(f"ci_level must be between 0 and 1, such as 0.95, not {level!r}.")


def intervals(
    estimate: Float[np.ndarray, " quantity"],
    se: Float[np.ndarray, " quantity"],
    domain: np.ndarray,
    level: float,
    df: float,
) -> dict[str, np.ndarray]:
    """Tests against 0, and intervals that are symmetric in the logit of a probability or the log of a variance.

    With infinite `df` they are normal, and otherwise Student's.
    """
    check_level(level)
    with np.errstate(all="ignore"):
        z = estimate / se
        p, critical = _two_sided(z, level, df)
        reach = np.array([[-1], [1]]) * critical * se
        odds_against = (1 - estimate) / estimate * np.exp(-reach / (estimate * (1 - estimate)))
        low, high = np.select(
            [np.isin(domain, ("probability", "share")), domain == "positive"],
            [np.where(odds_against < 0, np.nan, 1 / (1 + odds_against)), estimate * np.exp(reach / estimate)],
            estimate + reach,
        )
    return {"estimate": estimate, "se": se, "z": z, "p": p, "ci_low": low, "ci_high": high}


def _two_sided(z: Float[np.ndarray, " quantity"], level: float, df: float) -> tuple[np.ndarray, float]:
    """The p-values and the critical value. SciPy is slow to import, so a first summary does without it."""
    if np.isinf(df):
        return np.vectorize(math.erfc, [float])(np.abs(z) / math.sqrt(2)), NormalDist().inv_cdf((1 + level) / 2)
    return 2 * stdtr(df, -np.abs(z)), stdtrit(df, (1 + level) / 2)
