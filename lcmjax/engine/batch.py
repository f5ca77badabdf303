"""How much work a device takes on at once, from an estimate of the memory that it needs."""

from typing import NamedTuple, Self

import jax

from lcmjax.engine.devices import Layout, power_of_two
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec

_SMALLEST_BLOCK = 32
_ROW_TEMPORARIES, _CELL_TEMPORARIES = 6, 80
"""Arrays of a lane that are held at once, for each class. L-BFGS, which remembers its steps, sets the second."""


class Demand(NamedTuple):
    """The work that falls to one device."""

    rows: int
    datasets: int
    starts: int
    """Of one dataset, at one time."""
    smallest_block: int
    row_bytes: int
    lane_row_bytes: int
    lane_bytes: int

    @classmethod
    def of(cls, spec: Spec, samples: list[Sample], starts: int, shape: tuple[int, int]) -> Self:
        """`shape` is the number of devices that divide the starts, and the number that divide the rows."""
        features = spec.features(samples[0].rows, slice(1))
        nonlinear = spec.cost([None, *features[1:]]) // 4  # Most of that work leaves no array behind.
        return cls(
            rows=-(-max(len(sample.weights) for sample in samples) // shape[1]),
            datasets=-(-len(samples) // shape[0]),
            starts=-(-starts * min(len(samples), shape[0]) // shape[0]),
            smallest_block=max(sample.block or _SMALLEST_BLOCK for sample in samples),
            row_bytes=8 + sum(array.nbytes for array in jax.tree.leaves(features)),
            lane_row_bytes=8 * spec.classes * (_ROW_TEMPORARIES + nonlinear),
            lane_bytes=8 * spec.classes * _CELL_TEMPORARIES * len(spec.cells),
        )


class Batch(NamedTuple):
    """The shape of one device's part of a call."""

    demand: Demand
    crews: int
    """Sets of lanes, each with a dataset of its own."""
    lanes: int
    block: int
    pieces: int = 1
    """With more than one, the rows are streamed from the host at every step."""

    @classmethod
    def plan(cls, demand: Demand, layout: Layout, memory: float, one_crew: bool) -> Batch:
        """The largest batch that is of any use and fits in `memory` bytes."""
        lanes, block = min(layout.lanes, max(16, power_of_two(demand.starts))), layout.block
        # A large block must be one of several, since the last is mostly filler.
        while 2 * block <= min(layout.largest_block, max(8192, demand.rows // 4)):
            block *= 2
        while block // 2 >= max(demand.rows, demand.smallest_block):
            block //= 2
        batch = cls(demand, 1 if one_crew else min(power_of_two(demand.datasets), layout.lanes // lanes), lanes, block)
        while (needed := batch.data_bytes + batch.work_bytes) > memory:
            if (smaller := batch.smaller()) is None:
                raise MemoryError(
                    f"One start needs about {needed:,} bytes on a device, and has {memory:,.0f}. Raise memory=, or "
                    "fit on the CPU."
                )
            batch = smaller
        return batch

    @property
    def blocks(self) -> int:
        """In a piece."""
        return -(-self.demand.rows // (self.block * self.pieces))

    @property
    def data_bytes(self) -> int:
        """A streamed piece arrives while the one before it is in use."""
        return self.crews * min(self.pieces, 2) * self.blocks * self.block * self.demand.row_bytes

    @property
    def work_bytes(self) -> int:
        each = self.lanes * (self.block * self.demand.lane_row_bytes + self.demand.lane_bytes)
        return self.crews * (each + 8 * self.block * self.demand.row_bytes)  # A byte of features becomes a float64.

    def smaller(self) -> Batch | None:
        """The next batch down. Streaming is slow, so it waits until the data take most of the memory."""
        if self.crews > 1:
            return self._replace(crews=self.crews // 2)
        less_work = None
        if self.block // 2 >= self.demand.smallest_block and (self.block > 16 * self.lanes or self.lanes == 1):
            less_work = self._replace(block=self.block // 2)
        elif self.lanes > 1:
            less_work = self._replace(lanes=self.lanes // 2)
        if self.blocks > 1 and (less_work is None or self.data_bytes > 4 * self.work_bytes):
            return self._replace(pieces=max(4, 2 * self.pieces))
        return less_work
