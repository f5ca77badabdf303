"""Linear algebra that is safe to batch.

On a CPU, jaxlib spreads a batched LAPACK call over XLA's threads and blocks until they are done. If every thread is
inside such a call, as when each core runs its own lanes, none ever returns. So small matrices are inverted without
LAPACK, which is also faster, and large ones go to it one at a time.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy from scipy import sparse
lazy from scipy.linalg import cholesky, lapack


class Solved(NamedTuple):
    inverse: Float[Any, "n n *batch"]
    log_determinant: Float[Any, "*batch"]
    solution: Float[Any, "n *batch"]
    quadratic: Float[Any, "*batch"]
    """The vector times the solution."""


def solve(matrix: Float[Any, "n n *batch"], vector: Float[Any, "n *batch"]) -> Solved:
    """For positive definite matrices, with the batch last so that it vectorises. Others get a NaN determinant."""
    return _sweep(matrix, vector) if isinstance(matrix, np.ndarray) else _differentiable_sweep(matrix, vector)


def invert(matrix: Float[Any, "n n *batch"]) -> tuple[Float[Any, "n n *batch"], Float[Any, "*batch"]]:
    """The inverse and the log-determinant."""
    return solve(matrix, matrix.__array_namespace__().zeros_like(matrix[0]))[:2]


def multiply(a: Float[Any, "i n *batch"], b: Float[Any, "n j *batch"]) -> Float[Any, "i j *batch"]:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.einsum("in...,nj...->ij...", a, b)
    return jnp.einsum("in...,nj...->ij...", a, b, precision="highest")


def _sweep(matrix: Any, vector: Any) -> Solved:
    """The sweep operator (Goodnight 1979). It is a loop because, unrolled, its gradient takes gigabytes to compile."""
    xp, size, batch = matrix.__array_namespace__(), len(matrix), matrix.shape[2:]
    others = 1 - xp.eye(size, dtype=matrix.dtype)[..., None]

    def pivot(swept: Any, right: Any, k: Any) -> tuple[Any, Any, Any]:
        return swept[k] * others[k] + (others[k] - 1), right[k], 1 / swept[k, k]

    def eliminate(k: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
        # The pivot row is carried, since reading it from the matrix that is being written stops vectorisation.
        swept, log_determinant, right, quadratic, row, entry, reciprocal = state
        swept = swept * (others[k][:, None] * others[k]) - row[:, None] * (row * reciprocal)
        right = right * others[k] - row * (entry * reciprocal)
        done = swept, log_determinant - xp.log(reciprocal), right, quadratic + entry**2 * reciprocal
        return *done, *pivot(swept, right, (k + 1) % size)

    swept, right = matrix.reshape(size, size, -1), vector.reshape(size, -1)
    state = (swept, xp.zeros_like(right[0]), right, xp.zeros_like(right[0]), *pivot(swept, right, 0))
    if xp is np:
        state = reduce(lambda state, k: eliminate(k, state), range(size), state)
    else:
        state = jax.lax.fori_loop(jnp.uint32(0), jnp.uint32(size), eliminate, state)
    return Solved(*(part.reshape(part.shape[:-1] + batch) for part in (-state[0], *state[1:4])))


_differentiable_sweep = jax.custom_jvp(_sweep)


@_differentiable_sweep.defjvp
def _sweep_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Solved, Solved]:
    solved, (by_matrix, by_vector) = _differentiable_sweep(*primals), tangents
    inverse, _, solution, _ = solved
    residual = by_vector - (by_matrix * solution).sum(1)
    return solved, Solved(
        -multiply(multiply(inverse, by_matrix), inverse),
        (inverse * by_matrix).sum((0, 1)),
        (inverse * residual).sum(1),
        (solution * (by_vector + residual)).sum(0),
    )


def sparse_if_faster(matrix: Float[np.ndarray, "row column"]) -> Any:
    """The same matrix, for products with dense ones."""
    if matrix.size < 100_000 or np.count_nonzero(nonzero := matrix != 0) > 0.01 * matrix.size:
        return matrix
    rows, columns = np.divmod(np.flatnonzero(nonzero), matrix.shape[1])
    return sparse.csr_array((matrix[rows, columns], (rows, columns)), matrix.shape)


def gram_root(matrix: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n rank"]:
    """R such that R R' is this positive semidefinite matrix, by Cholesky's method with pivots."""
    triangle, pivots, rank, _ = lapack.dpstrf(matrix.T, lower=True)
    return np.tril(triangle[:, :rank])[np.argsort(pivots)]


def invert_definite(matrix: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n n"]:
    """Of one positive definite matrix. A large one repays the import of a method with a third of the work."""
    if len(matrix) < 300:
        return np.linalg.inv(matrix)
    lower = lapack.dpotri(cholesky(matrix.T, lower=True), lower=True, overwrite_c=True)[0]
    return lower.T + np.tril(lower, -1)


def unbatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, which on a CPU loops when it is under `vmap`. It cannot be differentiated."""
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda *arrays: jax.lax.platform_dependent(*arrays, cpu=looped, default=function)
