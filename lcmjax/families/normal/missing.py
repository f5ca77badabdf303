"""Integrates the missing cells out of a normal density.

With u = (1, x, y), a class's log-density is -u'Mu / 2. Integrating over the missing part m of u replaces M by its
Schur complement and adds -log det(M_mm) / 2. This is done once for each pattern of missingness if there are few, and
for each row if there are many. Either way, the stats yield the expected sums of u u' that the M step needs.
"""

import operator
from functools import partial, reduce
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lcmjax.arrays import AnyArray, Module, einsum, namespace, take
from lcmjax.components.base import ByClass, Coefficients, Features
from lcmjax_kernels import invert, multiply, product, solve, weighted_sums

Quadratic = Float[AnyArray, "u u cls"]
Block = Float[AnyArray, "m m cls row"]

_SIZES = (0, 1, 2, 3, 4, 6, 9, 14, 24, 48)
"""A block's rows are treated as if they missed this many cells, the least that suffices."""


def marginal_for(missing: Bool[np.ndarray, "u row"]) -> "ByPattern | ByRow":
    """The faster of the two ways for these rows."""
    gaps = missing[:, missing.any(0)]
    patterns = np.unique(np.packbits(gaps, axis=0), axis=1)
    patterns = np.c_[np.zeros(len(missing), bool), np.unpackbits(patterns, axis=0, count=len(missing)).astype(bool)]
    seen, count, rows = (~patterns).sum(0), patterns.shape[1], max(missing.shape[1], 1)
    # In nanoseconds for a row and class, as measured on a CPU.
    by_pattern = 0.03 * (seen * (seen + 1) // 2).sum() + count * (2000 + 3 * len(missing) ** 3) / rows
    if count == 1 or by_pattern < 60 + 0.1 * len(missing) ** 2:
        return ByPattern.build(patterns)
    return ByRow(int(missing.sum(0).max()))


class ByPattern(Module):
    """The features are the products of two observed entries of u, apart for each pattern, and then the constant."""

    missing: Bool[AnyArray, "u pattern"]
    """The first pattern is the complete one."""
    triples: Int[AnyArray, "3 product"]
    """Each product's two entries and its pattern."""
    factors: Int[AnyArray, "factor feature"]
    """The prepared rows that are multiplied to make each feature."""
    feature: Int[AnyArray, "u u pattern"]

    @classmethod
    def build(cls, missing: Bool[np.ndarray, "u pattern"]) -> Self:
        size, count = missing.shape
        kept = ~missing[:, None] & ~missing & np.tri(size, dtype=bool)[..., None]
        feature = np.where(kept, kept.cumsum().reshape(kept.shape) - 1, 0)
        triples = np.array(np.nonzero(kept))
        factors = np.c_[triples + np.array([[0], [0], [size + 1]]), [size, 0, 0]][: 2 + (count > 1)]
        return cls(missing, triples, factors, np.maximum(feature, feature.swapaxes(0, 1)))

    def cost(self, size: int) -> int:
        return self.factors.shape[1]

    def prepare(self, u: Float[np.ndarray, "u row"], constant: Float[np.ndarray, "1 row"]) -> Features:
        patterns = [(np.isnan(u) == pattern[:, None]).all(0) for pattern in self.missing.T]
        return np.vstack([np.nan_to_num(u), constant, *patterns])

    def _products(self, prepared: Features) -> Features:
        return reduce(operator.mul, (take(prepared, rows) for rows in self.factors))

    def log_density(self, coefficients: Coefficients, prepared: Features) -> ByClass:
        return product(coefficients.T, self._products(prepared).T)

    def statistics(self, prepared: Features, posterior: ByClass) -> Coefficients:
        return weighted_sums(self._products(prepared), posterior)

    def _conditional(self, form: Quadratic) -> tuple[AnyArray, AnyArray, AnyArray]:
        """By class and pattern: the covariance of what is missing, the map that fills it in, and log det(M_mm)."""
        xp, identity = namespace(form), np.eye(len(form))[..., None, None]
        both = (self.missing[:, None] & self.missing)[:, :, None]
        inverse, log_determinant = invert(xp.where(both, form[..., None], identity))
        covariance = xp.where(both, inverse, 0)
        return covariance, identity - multiply(covariance, form[..., None]), log_determinant

    def coefficients(self, form: Quadratic) -> Coefficients:
        xp, (size, count), classes = namespace(form), self.missing.shape, form.shape[2]
        forms = form[..., None]
        if count > 1:
            _, fill, log_determinant = self._conditional(form)
            forms = multiply(forms, fill) + log_determinant * corner(size)[..., None]
        first, second, pattern = self.triples
        picked = take(forms.swapaxes(2, 3).reshape(-1, classes), (first * size + second) * count + pattern)
        return xp.concat([xp.where((first == second)[:, None], -0.5, -1.0) * picked, xp.ones((1, classes))])

    def moments(self, stats: Coefficients, form: Quadratic) -> Quadratic:
        sums = take(stats, self.feature).swapaxes(2, 3)
        if self.missing.shape[1] == 1:
            return sums[..., 0]
        covariance, fill, _ = self._conditional(form)
        fill = fill * ~self.missing[:, None]
        return (multiply(multiply(fill, sums), fill.swapaxes(0, 1)) + sums[0, 0] * covariance).sum(-1)


class ByRow(Module):
    """The coefficients are M itself. The features are u, the positions of its missing entries, and the constant."""

    most_missing: int = eqx.field(static=True)

    def cost(self, size: int) -> int:
        return 2000 + 3 * size**2

    def prepare(self, u: Float[np.ndarray, "u row"], constant: Float[np.ndarray, "1 row"]) -> Features:
        missing = np.isnan(u)
        positions = np.argsort(~missing, axis=0, kind="stable")[: self.most_missing]
        # Entry 0 of u is never missing, so 0 can stand for "no more".
        return np.vstack([np.nan_to_num(u), positions * np.take_along_axis(missing, positions, 0), constant])

    def coefficients(self, form: Quadratic) -> Coefficients:
        return form.reshape(-1, form.shape[2])

    def moments(self, stats: Coefficients, form: Quadratic) -> Quadratic:
        gradient = stats.reshape(form.shape)
        return -(gradient + gradient.swapaxes(0, 1))

    def log_density(self, coefficients: Coefficients, features: Features) -> ByClass:
        u, positions = features[: -self.most_missing - 1], features[-self.most_missing - 1 : -1].astype(np.int32)
        slope = einsum("kab,br->kar", coefficients.T.reshape(-1, len(u), len(u)), u)
        needed = (positions > 0).sum(0).max()
        if namespace(coefficients) is np:
            gain = _gain(needed, coefficients, slope, positions)
        else:
            # Rows are sorted by how much they miss, so most blocks take a cheap branch. Without the checkpoint, the
            # gradient of each branch would allocate the temporaries of all.
            sizes = [*(size for size in _SIZES if size < self.most_missing), self.most_missing]
            branches = [jax.checkpoint(partial(_gain, size)) for size in sizes]
            gain = jax.lax.switch((needed > np.array(sizes)).sum(), branches, coefficients, slope, positions)
        return features[-1] + 0.5 * (gain - (slope * u).sum(1))


def _gain(
    size: int, coefficients: Coefficients, slope: Float[AnyArray, "cls u row"], positions: Int[AnyArray, "missing row"]
) -> ByClass:
    """g_m' inverse(M_mm) g_m - log det(M_mm), where g = M u, for rows that miss at most `size` entries."""
    xp = namespace(slope)
    if not size:
        return xp.zeros_like(slope[:, 0])
    positions = positions[:size]
    real = positions > 0
    block = take(coefficients, positions[:, None] * slope.shape[1] + positions).swapaxes(2, 3)
    block = xp.where((real[:, None] & real)[:, :, None], block, np.eye(size, dtype=slope.dtype)[..., None, None])
    return _solve(block, slope, positions)[0] if xp is np else _integral(block, slope, positions)


def _solve(block: Block, slope: AnyArray, positions: AnyArray) -> tuple[ByClass, Float[AnyArray, "m cls row"], Block]:
    classes, _, rows = slope.shape
    g = take(slope.reshape(classes, -1), positions * rows + np.arange(rows), axis=1).swapaxes(0, 1)
    inverse, log_determinant, solution, quadratic = solve(block, g * (positions > 0)[:, None])
    return quadratic - log_determinant, solution, inverse


@jax.custom_jvp
def _integral(block: Block, slope: Float[Array, "cls u row"], positions: Int[Array, "m row"]) -> ByClass:
    return _solve(block, slope, positions)[0]


@_integral.defjvp
def _integral_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[ByClass, ByClass]:
    """The conditional moments of the missing cells, which spare the gradient a scatter and two matrix products."""
    (gain, solution, inverse), (by_block, by_slope, _) = _solve(*primals), tangents
    entry = np.arange(by_slope.shape[1])[:, None]
    spread = sum(jnp.where(at == entry, own[:, None], 0) for at, own in zip(primals[2], solution, strict=True))
    return gain, 2 * (spread * by_slope).sum(1) - ((solution[:, None] * solution + inverse) * by_block).sum((0, 1))


def corner(size: int) -> Float[np.ndarray, "u u 1"]:
    """The quadratic form whose value is 1."""
    return np.diag(np.arange(size) == 0).astype(float)[..., None]
