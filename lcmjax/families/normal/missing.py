"""Integrates the missing cells out of a normal density.

With u = (1, x, y), a class's log-density is -u'Mu / 2. Integrating over the missing part m of u replaces M by its
Schur complement and adds -log det(M_mm) / 2. This is done once for each pattern of missingness if there are few, and
for each row if there are many. Either way, the stats yield the expected sums of u u' that the M step needs.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lcmjax.arrays import AnyArray, Module, einsum, namespace, pairs, take
from lcmjax.components.base import ByClass, Coefficients, Features
from lcmjax_kernels import invert, multiply, product, solve, weighted_sums

Quadratic = Float[AnyArray, "u u cls"]
Positions = Int[AnyArray, "missing row"]
ByEntry = Float[AnyArray, "cls u row"]
ByPair = Float[AnyArray, "pair cls row"]

_SIZES = (0, 1, 2, 3, 4, 6, 9, 14, 24, 48)
"""A block's rows are treated as if they missed this many cells, the least that suffices."""
_KEPT = 9
"""The largest size whose moments are kept for the gradient. Every block pays for their room."""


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
        if namespace(coefficients) is np:
            gain = _condition(_most(positions), positions, coefficients, slope).gain
        else:
            gain = _gain(positions, coefficients, slope)
        return features[-1] + 0.5 * (gain - (slope * u).sum(1))


class _Conditional(NamedTuple):
    """With g = M u, which is the `slope`."""

    gain: ByClass
    """g_m' inverse(M_mm) g_m - log det(M_mm)."""
    shift: ByEntry
    """Minus the means of the missing entries, in their places in u."""
    moments: ByPair
    """The expected product of each pair of them, twice if they differ."""


def _most(positions: Positions) -> AnyArray:
    return (positions > 0).sum(0).max()


def _of_pairs(coefficients: Coefficients, positions: Positions) -> ByPair:
    """The lower triangle of each row's M_mm."""
    first, second, _ = pairs(len(positions))
    return take(coefficients, positions[first] * math.isqrt(len(coefficients)) + positions[second]).swapaxes(1, 2)


def _condition(size: int, positions: Positions, coefficients: Coefficients, slope: ByEntry) -> _Conditional:
    """For rows that miss at most `size` entries."""
    xp, (classes, entries, rows) = namespace(slope), slope.shape
    if not size:
        return _Conditional(xp.zeros_like(slope[:, 0]), xp.zeros_like(slope), xp.zeros((0, classes, rows), slope.dtype))
    positions, (first, second, pair) = positions[:size], pairs(size)
    real = positions > 0
    both, identity = (real[:, None] & real)[:, :, None], np.eye(size, dtype=slope.dtype)[..., None, None]
    block = xp.where(both, take(_of_pairs(coefficients, positions), pair), identity)
    g = take(slope.reshape(classes, -1), positions * rows + np.arange(rows), axis=1).swapaxes(0, 1)
    inverse, log_determinant, solution, quadratic = solve(block, g * real[:, None])
    entry = np.arange(entries)[:, None]
    shift = sum(xp.where(at == entry, own[:, None], 0) for at, own in zip(positions, solution, strict=True))
    products = xp.where(both, (solution[:, None] * solution + inverse) * (2 - identity), 0).reshape(-1, classes, rows)
    return _Conditional(quadratic - log_determinant, shift, take(products, first * size + second))


def _by_size(function: Callable[..., Any], positions: Positions, *arrays: Array) -> Any:
    """`function(size, positions, *arrays)`. Rows are sorted by how much they miss, so most blocks have a small size."""
    sizes = [*(size for size in _SIZES if size < len(positions)), len(positions)]
    # Without the checkpoint, the gradient of each branch would allocate the temporaries of all.
    branches = [jax.checkpoint(partial(function, size)) for size in sizes]
    return jax.lax.switch((_most(positions) > np.array(sizes)).sum(), branches, positions, *arrays)


def _condition_padded(size: int, positions: Positions, coefficients: Coefficients, slope: ByEntry) -> _Conditional:
    """With as many moments for every size."""
    gain, shift, moments = _condition(size, positions, coefficients, slope)
    room = math.comb(min(len(positions), _KEPT) + 1, 2)
    return _Conditional(gain, shift, jnp.pad(moments[:room], ((0, max(0, room - len(moments))), (0, 0), (0, 0))))


@jax.custom_jvp
def _gain(positions: Positions, coefficients: Coefficients, slope: ByEntry) -> ByClass:
    return _by_size(_condition_padded, positions, coefficients, slope).gain


@_gain.defjvp
def _gain_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[ByClass, ByClass]:
    """The conditional moments of the missing cells, which spare the gradient a second inversion."""
    (positions, *point), (_, by_coefficients, by_slope) = primals, tangents
    gain, shift, kept = _by_size(_condition_padded, positions, *point)

    def through_block(size: int, positions: Positions, change: Coefficients, kept: ByPair, *point: Array) -> ByClass:
        moments = kept[: math.comb(size + 1, 2)] if size <= _KEPT else _condition(size, positions, *point).moments
        return (moments * _of_pairs(change, positions[:size])).sum(0)

    return gain, 2 * (shift * by_slope).sum(1) - _by_size(through_block, positions, by_coefficients, kept, *point)


def corner(size: int) -> Float[np.ndarray, "u u 1"]:
    """The quadratic form whose value is 1."""
    return np.diag(np.arange(size) == 0).astype(float)[..., None]
