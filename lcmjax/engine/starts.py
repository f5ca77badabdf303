"""Starting values. A start depends only on the seed, the number of classes and its own number.

The three kinds take turns, since each reaches maxima that the others miss.
"""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int

from lcmjax.components.base import StartValues
from lcmjax.spec.initial import Solution, initial_values
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec

KINDS = ("random", "rows", "split", "init", "moved")
RANDOM, ROWS, SPLIT, INIT, MOVED = range(5)
_SCOUT, _DEFAULT, _MOVES = 3, 4, 5
"""The other random streams."""

SCOUTS = 4
SPLITS_PER_PARENT = 16
"""The best of `SCOUTS` short fits with one class fewer is the parent of this many splits."""


class Starts:
    """Draws starts in order. Each kind has its own random stream, so a longer search begins like a shorter one."""

    def __init__(self, spec: Spec, sample: Sample, seed: int) -> None:
        self._spec, self._sample = spec, sample
        self._cumulative = np.cumsum(sample.weights) / sample.weights.sum()
        typical = min(len(sample.weights), 250 * spec.classes)
        self._typical_rows = self._pick_rows(np.arange(0.5, typical) / typical)
        self._seed, self._streams = seed, dict[int, np.random.Generator]()
        can_split = spec.classes > 1 and not spec.is_ordered and not any(cell.limit for cell in spec.cells)
        self.kinds = SPLIT + 1 if can_split else SPLIT

    @property
    def for_moves(self) -> np.random.Generator:
        return self._stream(_MOVES)

    def kind(self, numbers: Int[np.ndarray, " start"]) -> Int[np.ndarray, " start"]:
        return numbers % self.kinds

    def unsplit(self, kinds: Int[np.ndarray, " start"]) -> StartValues:
        """The next starts of the given kinds, none of them splits."""
        values = np.empty((len(kinds), len(self._spec.cells), self._spec.classes))
        for kind in set(kinds.tolist()):
            values[kinds == kind] = self._draw(self._spec, kind, (kinds == kind).sum())
        return values

    def given(self, init: Solution | Mapping[str, float]) -> StartValues:
        """The user's values, completed by the mean of many random starts."""
        return initial_values(self._spec, init, self._draw(self._spec, _DEFAULT, 25).mean(0))[None]

    def scouts(self, parents: int) -> StartValues:
        """The starts with one class fewer from which the next parents are chosen."""
        if not parents:
            return np.empty((0, len(self._spec.cells), self._spec.classes - 1))
        return self._draw(self._spec.with_classes(self._spec.classes - 1), _SCOUT, parents * SCOUTS)

    def splits(self, parents: StartValues, numbers: Int[np.ndarray, " start"]) -> StartValues:
        """Copy one class of each parent, taking the classes in turn, and pull the twins toward different rows."""
        count, _, old = parents.shape
        divided = np.arange(old) == (numbers % old)[:, None]
        twins = np.hstack([divided, np.ones((count, 1), bool)])
        values = np.concatenate([parents, parents.transpose(0, 2, 1)[divided][..., None]], axis=2)
        fresh = self._draw(self._spec, SPLIT, count)
        first, second = fresh[..., :1], fresh[..., 1:2]
        toward = np.where(np.arange(old + 1) < old, first, second)
        # Bounded values move part of the way to a valid point. The others move apart around where they are.
        origin = np.where(self._spec.table.is_bounded & (first != second), values, (first + second) / 2)
        is_location = np.array([[cell.kind not in ("var", "cov")] for cell in self._spec.cells])
        values = values + 0.3 * (twins[:, None] & is_location) * (toward - origin)
        for prior, own, new in zip(self._spec.priors, self._spec.split(values), self._spec.split(fresh), strict=False):
            own[:] = prior.halve(own, twins) if prior.origins == 1 else new
        return self._spec.impose(values)

    def _stream(self, stream: int) -> np.random.Generator:
        if stream not in self._streams:
            self._streams[stream] = np.random.default_rng([self._seed, self._spec.classes, stream])
        return self._streams[stream]

    def _draw(self, spec: Spec, stream: int, count: int) -> StartValues:
        noise = self._stream(stream).random((count, len(spec.cells) + 1, spec.classes))
        chosen, typical = self._pick_rows(noise[:, -1]), self._typical_rows
        values = [
            c.start(own, None if stream == RANDOM else c.centres(rows[:, chosen].swapaxes(0, 1), rows.take(typical, 1)))
            for c, own, rows in zip(spec.components, spec.split(noise), self._sample.rows, strict=True)
        ]
        return spec.impose(np.concatenate(values, axis=1))

    def _pick_rows(self, noise: Float[np.ndarray, "*row"]) -> Int[np.ndarray, "*row"]:
        return np.searchsorted(self._cumulative[:-1], noise)
