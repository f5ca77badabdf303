"""Array code behind lcmjax. Nothing here knows about models, names or DataFrames."""

from lcmjax_kernels.blocks import Blocks, Table, make_blocks, sum_blocks
from lcmjax_kernels.chain import forward_backward, mix
from lcmjax_kernels.exponential import exp_of_gap
from lcmjax_kernels.linalg import gram_root, invert, invert_definite, multiply, solve, sparse_if_faster, unbatched
from lcmjax_kernels.mixture import class_posterior, product, stored, weighted_sums

__all__ = [
    "Blocks",
    "Table",
    "class_posterior",
    "exp_of_gap",
    "forward_backward",
    "gram_root",
    "invert",
    "invert_definite",
    "make_blocks",
    "mix",
    "multiply",
    "product",
    "solve",
    "sparse_if_faster",
    "stored",
    "sum_blocks",
    "unbatched",
    "weighted_sums",
]
