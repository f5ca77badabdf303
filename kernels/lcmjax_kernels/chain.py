"""The E step of a hidden Markov chain (Baum and others 1970), for one start, on JAX or NumPy arrays."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from lcmjax_kernels.mixture import product, stored

UNROLLED = 5
"""Up to this many waves are faster without a compiled loop."""
_STRETCH = 32


def mix(weights: Float[Any, "origin #row"], chances: Float[Any, "origin cls #row"]) -> Float[Any, "cls row"]:
    """The sum over origins. Written out, it fuses with what is around it."""
    return sum(weights[j] * chances[j] for j in range(len(chances)))


def forward_backward(
    chances: Float[Any, "wave origin cls #row"], likelihood: Float[Any, "wave cls row"], weights: Float[Any, " row"]
) -> tuple[Float[Any, " row"], Float[Any, "wave cls row"], Float[Any, "wave origin cls #row"]]:
    """Each row's log-likelihood, and the gradients of their weighted sum in the logs of both arrays.

    Those are the weighted posteriors and the expected moves. The first wave begins from all origins evenly.
    """
    xp = likelihood.__array_namespace__()
    by_row, even = chances.shape[-1] > 1, xp.ones_like(likelihood[0])

    def forward(before: Any, chance: Any, seen: Any) -> tuple[Any, tuple[Any, ...]]:
        joint = mix(before, chance) * seen
        total = sum(joint)
        return stored(joint * (1 / total)), (before, total)

    def backward(after: Any, chance: Any, seen: Any, before: Any, total: Any) -> tuple[Any, tuple[Any, ...]]:
        ahead = stored(seen * after * (1 / total))
        moves = chance * (before[:, None] * ahead if by_row else _pair_sums(before, ahead)[..., None])
        earlier = mix(ahead, chance.swapaxes(0, 1)) if by_row else product(chance[..., 0], ahead.T)
        return earlier, (mix(before, chance) * ahead, moves)

    before, totals = _scan(forward, even / len(even), (chances, likelihood))
    people, moves = _scan(backward, even * weights, (chances, likelihood, before, totals), reverse=True)
    if isinstance(totals, tuple):
        return sum(map(xp.log, totals)), xp.stack(people), xp.stack(moves)
    return xp.log(totals).sum(0), people, moves


def _pair_sums(a: Float[Any, "i row"], b: Float[Any, "j row"]) -> Float[Any, "i j"]:
    """`product`, which for a CPU's block and so few columns is quicker as one fused sum over stretches of rows."""
    rows = a.shape[1]
    if isinstance(a, np.ndarray) or rows % _STRETCH or rows > 20 * _STRETCH:
        return product(a, b)
    stretches = (a[:, None] * b).reshape(len(a), len(b), -1, _STRETCH)
    return reduce(operator.add, jnp.unstack(stretches, axis=2)).sum(-1)


def _scan(step: Callable[..., Any], state: Any, arrays: tuple[Any, ...], reverse: bool = False) -> tuple[Any, ...]:
    """The outputs of `jax.lax.scan`. For few waves or on NumPy it loops in Python, and leaves each as a tuple."""
    waves = range(len(arrays[0]))
    if len(waves) > UNROLLED and not isinstance(state, np.ndarray):
        return jax.lax.scan(lambda state, own: step(state, *own), state, arrays, reverse=reverse)[1]
    outputs = {}
    for wave in reversed(waves) if reverse else waves:
        state, outputs[wave] = step(state, *(array[wave] for array in arrays))
    return tuple(zip(*(outputs[wave] for wave in waves), strict=True))
