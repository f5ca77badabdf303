"""A softmax's exponential and logarithm. XLA's own cover every argument, and take a third of a small E step."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_LOG_2 = math.log(2)
_BIAS, _MANTISSA = 127, 2**23


def exp_of_gap(gap: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    """`exp` of numbers that are not positive, on JAX or NumPy arrays."""
    if isinstance(gap, np.ndarray):
        return np.exp(gap)
    return _exp_in_float32(gap) if gap.dtype == jnp.float32 else jnp.exp(gap)


@jax.custom_jvp
def _exp_in_float32(gap: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    power = gap * (1 / _LOG_2)
    power = jnp.where(power < -_BIAS, -_BIAS, power)  # Its exponent bits are those of 0.
    whole = jnp.rint(power)
    # Adding 2**23 leaves a whole number in the lowest bits, from where it moves up to the exponent.
    bits = jax.lax.bitcast_convert_type(whole + (_MANTISSA + _BIAS), jnp.int32) * _MANTISSA
    # The Pade approximant of degree 3. XLA does not repeat a division in each kernel that reads it, as it would a sum.
    rest = power - whole
    even, odd = 1 + _LOG_2**2 / 10 * rest**2, rest * (_LOG_2 / 2 + _LOG_2**3 / 120 * rest**2)
    return jax.lax.bitcast_convert_type(bits, jnp.float32) * (even + odd) / (even - odd)


_exp_in_float32.defjvps(lambda change, value, gap: change * value)


def log_of_total(total: Float[Any, "*shape"]) -> Float[Any, "*shape"]:
    """`log` of positive, finite numbers, on JAX or NumPy arrays. In float32 a NaN is lost."""
    if isinstance(total, np.ndarray):
        return np.log(total)
    return _log_in_float32(total) if total.dtype == jnp.float32 else jnp.log(total)


@jax.custom_jvp
def _log_in_float32(total: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    bits = jax.lax.bitcast_convert_type(total, jnp.int32)
    whole = (bits - np.float32(0.5**0.5).view(np.int32)) >> 23
    rest = jax.lax.bitcast_convert_type(bits - whole * _MANTISSA, jnp.float32)  # Within a factor of root 2 of 1.
    tanh = (rest - 1) / (rest + 1)  # Of half its logarithm.
    square = tanh**2
    return whole.astype(jnp.float32) * _LOG_2 + tanh * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


_log_in_float32.defjvps(lambda change, value, total: change / total)
