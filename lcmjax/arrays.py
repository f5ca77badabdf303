"""Lets one formula run compiled in the engine and on NumPy arrays for one-off results."""

import weakref
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Self, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Int

from lcmjax_kernels import exp_of_gap

type AnyArray = Any
"""A NumPy or a JAX array."""


CPU_OPTIONS: dict[str, Any] = {
    # XLA stops at 256-bit vectors unless asked, which leaves a tenth of the speed of an AVX-512 core unused.
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_multi_thread_eigen": False,
    # Only products go to its library, which is slower than its own code at reducing over a few classes.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}

QUICK_TO_COMPILE = CPU_OPTIONS | {"xla_llvm_disable_expensive_passes": True}
"""Compiler options for programs of many small operations, which take longer to compile than to run."""


class Module(eqx.Module):
    """With plain methods. Equinox makes each a pytree when it is looked up, which took a fifth of a small fit."""

    __getattribute__ = object.__getattribute__

    def changed(self, **fields: Any) -> Self:
        """`dataclasses.replace`, without the checks that make Equinox's constructor slow."""
        new = object.__new__(type(self))
        vars(new).update(vars(self), **fields)
        return new


def remembered[Function: Callable[..., Any]](function: Function) -> Function:
    """Keeps its results for as long as its first argument lives. A `Module` has no room for them, and no hash."""
    results: dict[int, dict[tuple, Any]] = {}

    @wraps(function)
    def recall(owner: Any, *arguments: Any) -> Any:
        if (own := results.get(id(owner))) is None:
            own = results[id(owner)] = {}
            weakref.finalize(owner, results.pop, id(owner), None)
        if arguments not in own:
            own[arguments] = function(owner, *arguments)
        return own[arguments]

    return cast(Function, recall)


def quick_jit(*static: int) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit` for a program that is called a few times, given the positions of its static arguments."""
    return lambda function: jax.jit(function, static_argnums=static, compiler_options=QUICK_TO_COMPILE)


@cache
def pass_jit(function: Callable[..., Any], static: tuple[int, ...], optimised: bool) -> Any:
    """As `quick_jit`. Unless it is `optimised`, it compiles in a quarter of the time and runs five times as long."""
    options = QUICK_TO_COMPILE | ({} if optimised else {"xla_backend_optimization_level": 0})
    return jax.jit(function, static_argnums=static, compiler_options=options)


def namespace(array: AnyArray) -> Any:
    """`numpy` for a NumPy array and `jax.numpy` for anything else."""
    return np if isinstance(array, np.ndarray) else jnp


def take(array: AnyArray, index: AnyArray, axis: int = 0) -> AnyArray:
    """`array[index]` for indices known to be in range, which spares the compiled code its checks."""
    return namespace(array).take(array, index, axis=axis, mode="clip")


def pairs(
    count: int, with_diagonal: bool = True
) -> tuple[Int[np.ndarray, " pair"], Int[np.ndarray, " pair"], Int[np.ndarray, "count count"]]:
    """The rows and columns of a lower triangle, and each cell's place among them in a symmetric matrix."""
    first, second = np.tril_indices(count, 0 if with_diagonal else -1)
    place = np.zeros((count, count), np.int32)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place


def cast_all[State](arrays: State, dtype: DTypeLike) -> State:
    return jax.tree.map(lambda array: array.astype(dtype), arrays)


def while_loop[State](condition: Callable[[State], AnyArray], body: Callable[[State], State], state: State) -> State:
    """`jax.lax.while_loop`, run in Python if the state's first array is NumPy's."""
    if namespace(jax.tree.leaves(state)[0]) is not np:
        return jax.lax.while_loop(condition, body, state)
    while condition(state):
        state = body(state)
    return state


def group_total(x: AnyArray, group: AnyArray) -> AnyArray:
    """For each entry of the trailing axes, the sum over the entries with its number in `group`."""
    flat = x.reshape(-1, group.size).T
    if namespace(x) is np:
        sums = np.zeros(flat.shape)
        np.add.at(sums, group.ravel(), flat)
    else:
        sums = cast(AnyArray, jax.ops.segment_sum(flat, group.ravel(), group.size))
    return take(sums, group.ravel()).T.reshape(x.shape)


def einsum(subscripts: str, *arrays: AnyArray) -> AnyArray:
    """As a matrix product where it is one, and in true float32 on a GPU.

    Give an array of rows before its coefficients. Under `vmap` the rows then stay last in the product, and the kernels
    that read it need no transposition.
    """
    if all(isinstance(array, np.ndarray) for array in arrays):
        return np.einsum(subscripts, *arrays, optimize=max(array.size for array in arrays) > 5000)
    return jnp.einsum(subscripts, *arrays, precision="highest")


def log_softmax(logits: AnyArray, axis: int) -> AnyArray:
    """Complex logits are a complex step, which needs only the first order. That is several times faster."""
    xp = namespace(logits)
    if xp is np and np.iscomplexobj(logits):
        logs = log_softmax(np.ascontiguousarray(logits.real), axis)
        return logs + 1j * (logits.imag - (np.exp(logs) * logits.imag).sum(axis, keepdims=True))
    gaps = _gaps(logits, axis)
    return gaps - xp.log(exp_of_gap(gaps).sum(axis, keepdims=True))


def softmax(logits: AnyArray, axis: int) -> AnyArray:
    """In one program with `log_softmax`, the two share their exponentials."""
    if namespace(logits) is np and np.iscomplexobj(logits):
        logs = log_softmax(logits, axis)
        return np.exp(logs.real) * (1 + 1j * logs.imag)
    odds = exp_of_gap(_gaps(logits, axis))
    return odds * (1 / odds.sum(axis, keepdims=True))


def _gaps(logits: AnyArray, axis: int) -> AnyArray:
    constant = logits if isinstance(logits, np.ndarray) else jax.lax.stop_gradient(logits)
    return logits - constant.max(axis, keepdims=True)
