"""The parameter table: which entries of the `values` matrix are free, fixed, equal, or bound to sum to 1."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int

from lcmjax.arrays import AnyArray, Module, group_total, namespace, while_loop
from lcmjax.components.base import Cell, Values
from lcmjax.components.probabilities import TINY, Siblings
from lcmjax.data import limits

ManyValues = Float[AnyArray, "*start cell cls"]


class ParameterTable(Module):
    """Its arrays are traced, so models that differ only in what is fixed or equal share a compiled program.

    The probabilities that add up to 1 form a simplex: an item's levels in one class, or the shares of all classes.
    """

    group: Int[AnyArray, "cell cls"]
    """Entries with the same number are one parameter."""
    fixed: Float[AnyArray, "cell cls"]
    """NaN where the entry is estimated."""
    linked: Bool[AnyArray, "cell cls"]
    """Probabilities that are tied to one in a simplex that otherwise differs. Their siblings share what they leave."""
    present: Bool[AnyArray, "cell cls"]
    """False in the columns beyond a cell's own classes, which hold any valid value and have no effect."""
    is_probability: Bool[AnyArray, "cell 1"]
    """True for shares too."""
    is_share: Bool[AnyArray, "cell 1"]
    is_bounded: Bool[AnyArray, "cell 1"]
    siblings: Siblings
    constrained: bool = eqx.field(static=True)
    """Whether anything is fixed or tied in a way that may tell the classes apart."""

    @classmethod
    def build(cls, cells: Sequence[Cell], classes: int) -> Self:
        limits.ENTRIES.check(len(cells) * limits.CLASSES.check(classes))
        domain = np.array([cell.domain for cell in cells])[:, None]
        shared = np.array([cell.shared for cell in cells])[:, None]
        fixed = np.full((len(cells), classes), np.nan)
        for row, cell in enumerate(cells):
            if cell.fixed is not None:
                fixed[row] = np.resize(cell.fixed, classes)
        fixed[[cell.anchored for cell in cells], 0] = 0
        entry = np.arange(fixed.size).reshape(fixed.shape)
        present = np.arange(classes) < np.array([cell.limit or classes for cell in cells])[:, None]
        fixed[~present & (domain == "share")] = 0
        keys = [(c.variable, c.wave, c.group) if c.domain == "probability" else n for n, c in enumerate(cells)]
        return cls(
            group=np.where(shared, entry[:, :1], entry),
            fixed=fixed,
            linked=np.zeros(fixed.shape, bool),
            present=present,
            is_probability=(domain == "probability") | (domain == "share"),
            is_share=domain == "share",
            is_bounded=domain != "real",
            siblings=Siblings(keys),
            constrained=any(isinstance(cell.fixed, tuple) for cell in cells),
        )

    def simplex(self) -> Int[np.ndarray, "cell cls"]:
        """A number for each entry's simplex. It means nothing outside the probabilities."""
        classes = self.group.shape[1]
        return self.siblings.index[0][:, None] * classes + np.where(self.is_share, 0, np.arange(classes))

    def total(self, x: ManyValues) -> ManyValues:
        """For each probability, the sum over its simplex."""
        return namespace(x).where(self.is_share, x.sum(-1, keepdims=True), self.siblings.total(x))

    def free_index(
        self, values: Values | None = None, held: Bool[np.ndarray, "cell cls"] | bool = False
    ) -> Int[np.ndarray, "cell cls"]:
        """Each entry's place in the vector of free parameters, or -1.

        One probability of each simplex follows from the others: the largest of `values`, or else the first.
        """
        free = np.isnan(self.fixed) & self.present & ~np.asarray(held)
        own = free & self.is_probability & ~self.linked
        size = np.zeros(own.sum()) if values is None else values[own]
        simplex, group = self.simplex()[own], self.group[own]
        order = np.lexsort((group, -size, simplex))
        free &= ~np.isin(self.group, group[order][np.unique(simplex[order], return_index=True)[1]])
        index = np.full(free.shape, -1)
        index[free] = np.unique(self.group[free], return_inverse=True)[1]
        return index

    @property
    def n_free(self) -> int:
        return int(self.free_index().max()) + 1

    @property
    def is_too_large(self) -> bool:
        """For a matrix with a row and a column for each free parameter."""
        return self.group.size > limits.PARAMETERS.most and self.n_free > limits.PARAMETERS.most

    def move(self, values: Values, step: ManyValues) -> ManyValues:
        """The values at `step` from these, on scales without bounds: logits, logarithms or the values themselves."""
        xp = namespace(step)
        scaled = values * xp.exp(xp.where(self.is_bounded, step, 0))
        counts = xp.where(self.is_probability, scaled, 1)
        linked = counts / xp.where(self.linked, 1 - values + counts, 1)
        return xp.where(
            self.is_probability, self._share_out(counts, linked), xp.where(self.is_bounded, scaled, values + step)
        )

    def normalize(self, values: ManyValues, active: Bool[AnyArray, " cls"] = True, floor: AnyArray = 0.0) -> ManyValues:
        """Turn the counts among the values, raised to `floor`, into the allowed probabilities that fit them best."""
        xp = namespace(values)
        counts = xp.where(
            self.is_probability, xp.where((active & self.present) | ~self.is_share, xp.maximum(values, floor), 0), 1
        )
        if not self.constrained:
            return xp.where(self.is_probability, counts / self.total(counts), values)
        counts = self._group_mean(counts) + TINY
        return xp.where(self.is_probability, self._share_out(counts, self._best_linked(counts)), values)

    def confine(self, leap: Values, safe: Values, active: Bool[AnyArray, " cls"]) -> Values:
        """Bring an extrapolation back in bounds. No bounded value may fall below a tenth of the `safe` one."""
        xp = namespace(leap)
        return self.normalize(xp.where(self.is_bounded & (safe > 0), xp.maximum(leap, 0.1 * safe), leap), active)

    def impose(self, values: Float[np.ndarray, "*start cell cls"]) -> Float[np.ndarray, "*start cell cls"]:
        """Values near the given ones that obey the table."""
        if np.bincount(self.group.ravel()).max() > 1:
            values = self._group_mean(values)
        return self.normalize(np.where(np.isnan(self.fixed), values, self.fixed))

    def _group_mean(self, x: ManyValues) -> ManyValues:
        return group_total(x, self.group) / group_total(namespace(x).ones(self.group.shape), self.group)

    def _share_out(self, counts: ManyValues, linked: ManyValues) -> ManyValues:
        """Divide what the fixed and linked probabilities leave among the rest, in proportion to their counts."""
        xp = namespace(counts)
        estimated = xp.isnan(self.fixed)
        given = xp.where(self.linked, linked, xp.where(estimated, 0, self.fixed))
        own = xp.where(estimated & ~self.linked, counts, 0)
        total = self.total(own)
        return given + (1 - self.total(given)) * own / xp.where(total > 0, total, 1)

    def _best_linked(self, counts: ManyValues) -> ManyValues:
        """Tying single probabilities has no closed form: iterate on each simplex's Lagrange multiplier."""
        xp = namespace(counts)
        estimated = xp.isnan(self.fixed) & self.is_probability
        counts = xp.where(estimated, counts, 0)
        room = xp.where(estimated, 1 - self.total(xp.where(estimated, 0, xp.nan_to_num(self.fixed))), 1)

        def probabilities(multiplier: ManyValues) -> ManyValues:
            return counts / (self._group_mean(multiplier) + TINY)

        def update(state: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
            multiplier, _, rounds = state
            excess = self.total(probabilities(multiplier)) / room
            return multiplier * excess, xp.where(self.linked, abs(excess - 1), 0).max(initial=0), rounds + 1

        start: tuple[AnyArray, ...] = (self.total(counts) / room, xp.where(self.linked.any(), 1.0, 0.0), 0)
        return probabilities(while_loop(lambda state: (state[1] > 1e-13) & (state[2] < 1000), update, start)[0])
