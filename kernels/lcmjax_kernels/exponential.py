"""The exponential of a softmax. XLA's own covers every argument, and takes a quarter of a small model's E step."""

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
    return _in_float32(gap) if gap.dtype == jnp.float32 else jnp.exp(gap)


@jax.custom_jvp
def _in_float32(gap: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    power = gap * (1 / _LOG_2)
    power = jnp.where(power < -_BIAS, -_BIAS, power)  # Its exponent bits are those of 0.
    whole = jnp.rint(power)
    # Adding 2**23 leaves a whole number in the lowest bits, from where it moves up to the exponent.
    bits = jax.lax.bitcast_convert_type(whole + (_MANTISSA + _BIAS), jnp.int32) * _MANTISSA
    # The Pade approximant of degree 3. XLA does not repeat a division in each kernel that reads it, as it would a sum.
    rest = power - whole
    even, odd = 1 + _LOG_2**2 / 10 * rest**2, rest * (_LOG_2 / 2 + _LOG_2**3 / 120 * rest**2)
    return jax.lax.bitcast_convert_type(bits, jnp.float32) * (even + odd) / (even - odd)


_in_float32.defjvps(lambda change, value, gap: change * value)
