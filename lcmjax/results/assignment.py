"""Assigns people to their most likely class, on NumPy or JAX arrays."""

from jaxtyping import Float

from lcmjax.arrays import AnyArray, namespace


def assignments(chances: Float[AnyArray, "cls row"]) -> Float[AnyArray, "assigned row"]:
    """1 for each row's most likely class, and 0 for the others."""
    return (chances.argmax(0) == namespace(chances).arange(len(chances))[:, None]).astype(float)


def confusion(chances: Float[AnyArray, "cls row"], people: Float[AnyArray, " row"]) -> Float[AnyArray, "true assigned"]:
    """How many people of each class are expected to be assigned to each."""
    return chances * people @ assignments(chances).T
