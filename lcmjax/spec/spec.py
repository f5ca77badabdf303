"""A model's components and parameter table, and its likelihood."""

from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self, cast

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float

from lcmjax.arrays import AnyArray, Module, namespace, remembered
from lcmjax.components.base import Cell, Coefficients, Component, Features, Measurement, Place, Rows, Values
from lcmjax.data.codebook import Codebook
from lcmjax.data.layout import KnownGroups
from lcmjax.spec.table import ManyValues, ParameterTable
from lcmjax.structures.base import BySlot, Expected, Single, Structure, Term
from lcmjax.structures.priors import Prior
from lcmjax_kernels import product


class Spec(Module):
    """Families times a structure, at a given number of classes."""

    components: tuple[Component, ...]
    """The priors, then the families."""
    table: ParameterTable
    cells: tuple[Cell, ...]
    bounds: tuple[int, ...] = eqx.field(static=True)
    """Where each component's rows begin and end."""
    structure: Structure = eqx.field(static=True)
    known_groups: KnownGroups | None = None
    book: Codebook | None = None

    @classmethod
    def build(
        cls,
        components: Sequence[Component],
        classes: int = 1,
        structure: Structure = Single(),
        groups: KnownGroups | None = None,
        book: Codebook | None = None,
    ) -> Self:
        parts = [component.cells() for component in components]
        cells, bounds = tuple(cell for part in parts for cell in part), (0, *accumulate(map(len, parts)))
        return cls(tuple(components), ParameterTable.build(cells, classes), cells, bounds, structure, groups, book)

    def rebuilt(self, components: Sequence[Component], classes: int, structure: Structure) -> Self:
        return self.build(components, classes, structure, self.known_groups, self.book)

    @remembered
    def with_classes(self, classes: int) -> Self:
        """The same cells with another number of columns, and without the user's constraints."""
        return self.changed(table=ParameterTable.build(self.cells, classes))

    def traced(self) -> Self:
        """What compiled code receives: the arrays and static fields, without any names."""
        return jax.tree.map(lambda leaf: leaf if eqx.is_array(leaf) else None, self.changed(cells=()))

    @remembered
    def fingerprint(self) -> Hashable:
        """Equal for specs that are the same to compiled code."""
        arrays, structure = jax.tree.flatten(self.traced())
        return structure, *((array.shape, array.tobytes()) for array in arrays)

    @property
    def classes(self) -> int:
        return self.table.group.shape[1]

    @property
    @remembered
    def measured_classes(self) -> int:
        """The most classes that any items measure. Only group classes can make the values wider."""
        return max(family.place.limit or self.classes for family in self.families)

    @property
    def is_single(self) -> bool:
        return isinstance(self.structure, Single)

    @property
    def is_linear(self) -> bool:
        """Whether its whole E step is a product, a softmax and a product."""
        return type(self.structure) is Single and not self.nonlinear

    @property
    def is_plain(self) -> bool:
        """Whether it has one class variable and no known groups."""
        return self.is_single and self.known_groups is None

    @property
    def is_ordered(self) -> bool:
        """Whether constraints or an earlier fit speak of these very classes, and so of no other number of them."""
        return self.table.constrained or self.has_evidence

    @property
    def has_evidence(self) -> bool:
        """Whether it is a later step, which reads what a first step says of the classes."""
        return any(component.place.is_evidence for component in self.components)

    @property
    def can_pad(self) -> bool:
        """Whether a program that is compiled for more classes can run it."""
        return self.is_single and not self.is_ordered

    @property
    def is_logit(self) -> Bool[np.ndarray, "cell 1"]:
        """The cells that are logits or log rates."""
        return np.repeat([component.is_logit for component in self.components], np.diff(self.bounds))[:, None]

    @property
    def slot_classes(self) -> list[int]:
        """The number of classes at each wave."""
        limits = {slot: f.place.limit or self.measured_classes for f in self.families for slot in f.place.slots or [0]}
        return [limits[slot] for slot in range(self.structure.slots)]

    @property
    def group_classes(self) -> int | None:
        place = self.priors[0].place
        return place.limit or self.classes if place.role == "group" else None

    @property
    @remembered
    def priors(self) -> tuple[Prior, ...]:
        return tuple(component for component in self.components if isinstance(component, Prior))

    @property
    @remembered
    def families(self) -> tuple[Measurement, ...]:
        return cast(tuple[Measurement, ...], self.components[len(self.priors) :])

    def by_family(self, values: Values, rows: Sequence[Rows] | None = None) -> list[tuple[Measurement, Values, Any]]:
        """Each family, with its own values and rows."""
        every: Sequence[Any] = rows or ((),) * len(self.components)
        parts = zip(self.components, self.split(values), every, strict=True)
        return [(family, own, data) for family, own, data in parts if isinstance(family, Measurement)]

    def split(self, values: ManyValues) -> list[ManyValues]:
        """Each component's rows of `values`."""
        return [values[..., first:last, :] for first, last in pairwise(self.bounds)]

    def standardize(self, change: Values, values: Values) -> Values:
        parts = zip(self.components, self.split(change), self.split(values), strict=True)
        return namespace(change).concat([component.standardize(*own) for component, *own in parts])

    def metric(self, rows: np.ndarray, values: Values | None = None) -> Float[np.ndarray, "cell changed"]:
        """`standardize` as a matrix, for changes of some cells of the first class."""
        # Changes are standardised class by class, so the columns of one call can be the cells.
        unit = (np.arange(len(self.cells))[:, None] == rows).astype(float)
        at = self.table.is_bounded.astype(float) if values is None else values[:, :1]
        return self.standardize(unit, np.broadcast_to(at, unit.shape))

    def rebase(self, values: ManyValues, reference: int) -> ManyValues:
        """The same model with its anchored cells at 0 in class `reference`."""
        parts = zip(self.components, self.split(values), strict=True)
        return namespace(values).concat([component.rebase(own, reference) for component, own in parts], axis=-2)

    def impose(self, values: Float[np.ndarray, "*start cell cls"]) -> Float[np.ndarray, "*start cell cls"]:
        """Values that obey the table and predict nearly what these do.

        Tying or fixing the slope of a covariate that is far from 0 moves the predictions, so the free coefficients of
        each class make up for it.
        """
        table, values = self.table, self.rebase(values, 0)
        imposed = table.impose(values)
        if not self._has_slopes():
            return imposed
        rows = np.flatnonzero([cell.kind in ("intercept", "slope", "mean") for cell in self.cells])
        metric = self.metric(rows)[rows]
        free = np.isnan(table.fixed) & (np.bincount(table.group.ravel())[table.group] == 1)
        free[:, 0] |= np.array([cell.anchored for cell in self.cells]) & (free[:, 1:].any(1) | (self.classes == 1))
        for k, own in enumerate(free[rows].T):
            size = np.linalg.norm(metric[:, own], axis=0)
            remedy = np.linalg.pinv(metric[:, own] / size) @ metric / size[:, None]
            imposed[..., rows[own], k] += (values - imposed)[..., rows, k] @ remedy.T
        return table.impose(self.rebase(imposed, 0))

    @remembered
    def _has_slopes(self) -> bool:
        return any(cell.kind == "slope" for cell in self.cells)

    def prior_terms(self, values: Values, rows: Sequence[Rows]) -> list[Term]:
        """The log chances of the classes, in NumPy. `rows` begin with those of the priors."""
        terms = []
        for prior, own, data in zip(self.priors, self.split(values), rows, strict=False):
            features = prior.prepare(data).astype(float)
            potential = prior.log_density(prior.switch_off(prior.coefficients(own), True), features)
            terms.append(Term(prior.place, potential, features))
        return terms

    def shares(self, values: Values, rows: Sequence[Rows], weights: Float[np.ndarray, " row"]) -> BySlot:
        """The mean chance of each class at each wave."""
        return mean_over_rows(self.structure.marginals(self.prior_terms(values, rows)), weights)

    @remembered
    def profile_cells(self) -> list[Cell]:
        return [cell for family in self.families for cell in family.profile_cells()]

    def profile(self, values: Values) -> Float[AnyArray, "profile cls"]:
        profiles = [family.profile(own) for family, own, _ in self.by_family(values)]
        return namespace(values).concat(profiles)[:, : self.measured_classes]

    def spread(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        spreads = [family.spread(own) for family, own, _ in self.by_family(values)]
        return np.concatenate(spreads)[:, : self.measured_classes]

    @remembered
    def profile_scale(self) -> Float[np.ndarray, " profile"]:
        return np.concatenate([family.profile_scale() for family in self.families])

    def adapt(self, rows: Sequence[Rows]) -> Self:
        return self.changed(components=tuple(c.adapt(own) for c, own in zip(self.components, rows, strict=True)))

    # The likelihood works on terms. The first term is all the linear components together; each other is a term alone.

    @property
    def nonlinear(self) -> list[Component]:
        return [component for component in self.components if not component.linear]

    def to_terms(self, parts: Sequence[AnyArray]) -> list[AnyArray | None]:
        """Regroup the components' features or coefficients."""
        linear = [part for c, part in zip(self.components, parts, strict=True) if c.linear]
        others = [part for c, part in zip(self.components, parts, strict=True) if not c.linear]
        return [namespace(linear[0]).concat(linear) if linear else None, *others]

    def from_terms(self, terms: Sequence[AnyArray], like: Sequence[AnyArray]) -> list[AnyArray]:
        """Undo `to_terms(like)`."""
        others, first, parts = iter(terms[1:]), 0, []
        for component, part in zip(self.components, like, strict=True):
            parts.append(terms[0][first : first + len(part)] if component.linear else next(others))
            first += len(part) * component.linear
        return parts

    def prepare(self, rows: Sequence[Rows]) -> list[Features]:
        return [component.prepare(own) for component, own in zip(self.components, rows, strict=True)]

    def features(self, rows: Sequence[Rows], chosen: slice = slice(None)) -> list[Features | None]:
        return self.to_terms(self.prepare([own[:, chosen] for own in rows]))

    def cost(self, features: Sequence[Any]) -> int:
        """Roughly the work for one row and class, in features of a matrix product."""
        linear = 0 if features[0] is None else len(features[0])
        return linear + sum(component.cost(own) for component, own in zip(self.nonlinear, features[1:], strict=True))

    def coefficients(self, values: Values, active: Bool[AnyArray, " cls"] | bool = True) -> list[Coefficients]:
        parts = [c.coefficients(own) for c, own in zip(self.components, self.split(values), strict=True)]
        return [
            *(prior.switch_off(own, active) for prior, own in zip(self.priors, parts, strict=False)),
            *parts[len(self.priors) :],
        ]

    def potentials(self, coefficients: Sequence[Any], features: Sequence[Any]) -> list[AnyArray | None]:
        """Of each term, on a block."""
        linear = None if features[0] is None else product(coefficients[0].T, features[0].T)
        return [
            linear,
            *(c.log_density(*own) for c, *own in zip(self.nonlinear, coefficients[1:], features[1:], strict=True)),
        ]

    def terms(self, potentials: Sequence[AnyArray | None], features: Sequence[Any]) -> list[Term]:
        places = [Place(), *(component.place for component in self.nonlinear)]
        return [Term(*own) for own in zip(places, potentials, features, strict=True) if own[1] is not None]

    def expect(self, potentials: Sequence[AnyArray | None], features: Sequence[Any], weights: AnyArray) -> Expected:
        expected = self.structure.expect(self.terms(potentials, features), weights)
        return expected._replace(counts=[None] * (potentials[0] is None) + expected.counts)

    def penalty(self, coefficients: Sequence[Coefficients], active: Bool[AnyArray, " cls"]) -> AnyArray:
        return sum(prior.penalty(own, active) for prior, own in zip(self.priors, coefficients, strict=False))


def mean_over_rows(x: Float[np.ndarray, "... #row"], weights: Float[np.ndarray, " row"]) -> Float[np.ndarray, "..."]:
    return x[..., 0] if x.shape[-1] == 1 else x @ weights / weights.sum()
