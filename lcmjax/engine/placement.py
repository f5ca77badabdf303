"""The data as the cores of one CPU read them: in blocks of rows, in tiles of a table of counts, or in both."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from lcmjax.engine.devices import MANY_ROWS, Layout
from lcmjax.engine.objective import Data
from lcmjax.engine.pool import Source, Workers
from lcmjax_kernels import Blocks, Crosstab, make_blocks, make_tiles

_ROWS_PER_TILE = 250
"""That take as long."""
_WORTH_BOTH = 500_000
"""Rows saved times starts: about a second. Both tiles and blocks take a second or two more to compile."""
_BLOCK_BESIDE_TILES = 192


def place_data(workers: Workers, sources: Sequence[Source], layout: Layout, starts: int = 0) -> list[Data]:
    """They share their arrays, and so one compiled program. With no `starts` to repay them, there are no tiles."""
    fewest, sizes = 64 if layout.is_crowded else 16, [source.sample.weights.sum() for source in sources]
    tiles: Sequence[Any] = [None] * len(sources)
    exact, rounded, block = tiles, tiles, layout.block
    if least := _fewest_in_a_tile(sources[0], layout, starts):
        if least == 1:
            tables, sources = tuple(map(_crosstab, sources)), ()
        else:
            tables, sources = zip(*(_divide(source, least) for source in sources), strict=True)
        tiles, block = _placed(workers, make_tiles(tables, fewest)), _BLOCK_BESIDE_TILES
    if sources:
        exact = _placed(workers, each := make_blocks([source.table for source in sources], block, fewest))
        floats = jax.tree.map(lambda array: array.astype(np.float32) if array.dtype == float else None, each[0][:2])
        rounded = _sharing(each, jax.tree.map(lambda a, b: a if b is None else b, exact[0][:2], workers.place(floats)))
    return [Data(*own) for own in zip(exact, rounded, sizes, tiles, strict=True)]


def _fewest_in_a_tile(source: Source, layout: Layout, starts: int) -> int | None:
    """The rows that earn a tile: 1 if all rows go in tiles, and None if none do."""
    spec, rows = source.spec, len(source.sample.weights)
    # A probability that is fixed at 0 would underflow.
    if not starts or not spec.is_linear or spec.table.constrained or any(layout.shares) or rows > MANY_ROWS:
        return None
    features: Any = spec.features(source.sample.rows, slice(1))[0]
    if not Crosstab.can_hold(features):
        return None
    filled = np.bincount(_crosstab(source).tiles()[1])
    whole, mixed = len(filled) * _ROWS_PER_TILE, np.minimum(filled, _ROWS_PER_TILE).sum()
    may_mix = (rows - mixed) * starts >= _WORTH_BOTH and mixed < 0.75 * min(whole, rows)
    return _ROWS_PER_TILE if may_mix else 1 if whole < 0.75 * rows else None


def _crosstab(source: Source) -> Crosstab:
    features: Any = source.spec.features(source.sample.rows)[0]
    return Crosstab.of(features, source.sample.weights)


def _divide(source: Source, least: int) -> tuple[Crosstab, Source]:
    """The rows of the tiles that have so many, and the rest."""
    table = _crosstab(source)
    tile = table.tiles()[1]
    is_tiled = np.bincount(tile)[tile] >= least
    return table.part(is_tiled), source._replace(sample=source.sample.part(np.flatnonzero(~is_tiled)))


def _placed(workers: Workers, each: list[Blocks]) -> list[Blocks]:
    return _sharing(each, workers.place(each[0][:2]))


def _sharing(each: list[Blocks], arrays: tuple) -> list[Blocks]:
    return [own._replace(arrays=arrays[0], weights=arrays[1]) for own in each]
