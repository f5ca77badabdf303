"""Array code behind lcmjax. Nothing here knows about models, names or DataFrames."""

from lcmjax_kernels.blocks import Blocks, Table, make_blocks, sum_blocks
from lcmjax_kernels.chain import forward_backward, mix
from lcmjax_kernels.linalg import invert, multiply, solve, unbatched
from lcmjax_kernels.mixture import class_posterior, product, weighted_sums

__all__ = [
    "Blocks",
    "Table",
    "class_posterior",
    "forward_backward",
    "invert",
    "make_blocks",
    "mix",
    "multiply",
    "product",
    "solve",
    "sum_blocks",
    "unbatched",
    "weighted_sums",
]
