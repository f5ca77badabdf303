"""Collapses identical rows, and says how unusual each is."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from jaxtyping import Float, Int, Shaped

from lcmjax.data import limits


def distinct_rows(
    tables: Sequence[Shaped[np.ndarray, "_column row"]],
) -> tuple[Int[np.ndarray, " pattern"], Int[np.ndarray, " row"]]:
    """One row of each pattern, and each row's pattern.

    Patterns are numbered by their contents, so the order of the rows never affects a fit. Those with the fewest NaNs
    come first, which keeps the rows of a block alike.
    """
    key = np.zeros(tables[0].shape[1], np.int64)
    for table in tables:
        if table.dtype.kind == "f":
            key += np.isnan(table).sum(0)
    span = int(key.max(initial=0)) + 1
    for column in chain.from_iterable(tables):
        rank = np.unique(column, return_inverse=True)[1] if column.dtype.kind == "f" else column + 1
        size = int(rank.max(initial=0)) + 1
        if span * size >= 2**62:
            found, key = np.unique(key, return_inverse=True)
            span = len(found)
            if span == len(key):
                break
        key, span = key * size + rank, span * size
        if size == len(key) and column.dtype.kind == "f":
            break  # This column alone tells all rows apart.
    pattern, found = renumber(key, span)
    example = np.empty(len(found), np.int64)
    example[pattern] = np.arange(len(key))
    return example, pattern


def renumber(keys: Int[np.ndarray, " row"], span: int) -> tuple[Int[np.ndarray, " row"], Int[np.ndarray, " pattern"]]:
    """The rank of each key, and the keys that occur. They are from 0 to below `span`."""
    if span > 8 * len(keys):
        found, ranks = np.unique(keys, return_inverse=True)
        return ranks, found
    occurs = np.bincount(keys, minlength=span) > 0
    return (occurs.cumsum() - 1)[keys], np.flatnonzero(occurs)


def pack_groups(
    example: Int[np.ndarray, " pattern"], pattern: Int[np.ndarray, " row"], group: Int[np.ndarray, " pattern"]
) -> tuple[Int[np.ndarray, " place"], Int[np.ndarray, " row"], int]:
    """The patterns sorted by group, with repeats as filler so that none straddles a block; and the size of a block."""
    sizes = np.bincount(group, minlength=1)
    limits.GROUP_ROWS.check(int(sizes.max()))
    block, end, starts = max(256, 2 ** int(sizes.max() - 1).bit_length()), 0, []
    for size in sizes.tolist():
        starts.append(end + (-end % block if end % block + size > block else 0))
        end = starts[-1] + size
    order, place = np.argsort(group, kind="stable"), np.empty(len(group), int)
    place[order] = np.arange(len(group)) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return example[order][np.searchsorted(place[order], np.arange(end), "right") - 1], place[pattern], block


def rarity(
    tables: Sequence[Shaped[np.ndarray, "_column row"]], shares: Float[np.ndarray, " row"]
) -> Float[np.ndarray, " row"]:
    """Each row's squared distance from the mean: by chi-square in codes, and in standard deviations in numbers."""
    total = np.zeros(len(shares))
    for column in chain.from_iterable(tables):
        if column.dtype.kind == "f":
            seen = ~np.isnan(column)
            mean = (shares * column).sum(where=seen) / (shares.sum(where=seen) + 1e-300)
            squares = np.where(seen, np.square(column - mean), 0)
            total += squares / ((shares * squares).sum() + 1e-20)
        else:
            codes = column.astype(np.intp) + 1
            total += (1 / (np.bincount(codes, shares) + 1e-20) - 1)[codes]
    return total
