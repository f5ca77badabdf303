"""The pieces of an E step: product, softmax, product.

They are written for one start. Under `vmap` the data stay unbatched, so each product becomes a single matrix product
for all starts. They take NumPy arrays too, for one-off work that is not worth a compilation.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from lcmjax_kernels.exponential import exp_of_gap, log_of_total


def product(a: Float[Any, "i n"], b: Float[Any, "j n"]) -> Float[Any, "i j"]:
    """`a @ b.T`, in true float32 on GPUs, whose default would drop to ten bits."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b.T
    if len(a) == 1:  # XLA would transpose b for it.
        return (a * b).sum(1)[None]
    return jax.lax.dot_general(a, b, (((1,), (1,)), ((), ())), precision="highest")


def stored[Arrays](arrays: Arrays) -> Arrays:
    """The same arrays, computed here and once. XLA would repeat their work inside each kernel that reads them."""
    is_numpy = all(isinstance(array, np.ndarray) for array in jax.tree.leaves(arrays))
    return arrays if is_numpy else jax.lax.optimization_barrier(arrays)


def class_posterior(
    log_joint: Float[Any, "cls row"], weights: Float[Any, " row"]
) -> tuple[Float[Any, " row"], Float[Any, "cls row"]]:
    """Each row's log-likelihood, and the gradient of their weighted sum: the posteriors times the weights."""
    top = log_joint.max(0)
    odds = exp_of_gap(log_joint - top)
    total = odds.sum(0)
    return top + log_of_total(total), odds * (weights / total)


def weighted_sums(features: Float[Any, "feature row"], people: Float[Any, "cls row"]) -> Float[Any, "feature cls"]:
    """XLA transposes the second operand of a product, which for many starts is cheaper for a few features.

    A single feature needs no product.
    """
    return product(people, features).T if 1 < len(features) <= 32 else product(features, people)
