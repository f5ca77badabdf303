"""Array code behind lcmjax. Nothing here knows about models, names or DataFrames."""

from lcmjax_kernels.blocks import Blocks, Table, make_blocks, sum_blocks
from lcmjax_kernels.chain import forward_backward, mix
from lcmjax_kernels.exponential import exp_of_gap, log_of_total
from lcmjax_kernels.linalg import gram_root, invert, invert_definite, multiply, solve, sparse_if_faster, unbatched
from lcmjax_kernels.mixture import class_posterior, product, stored, weighted_sums
from lcmjax_kernels.tiles import Crosstab, make_tiles, tile_pass

__all__ = [
    "Blocks",
    "Crosstab",
    "Table",
    "class_posterior",
    "exp_of_gap",
    "forward_backward",
    "gram_root",
    "invert",
    "invert_definite",
    "log_of_total",
    "make_blocks",
    "make_tiles",
    "mix",
    "multiply",
    "product",
    "solve",
    "sparse_if_faster",
    "stored",
    "sum_blocks",
    "tile_pass",
    "unbatched",
    "weighted_sums",
]
