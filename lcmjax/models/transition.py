"""Latent transition analysis."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lcmjax.components.base import Component, Place
from lcmjax.components.placed import Placed
from lcmjax.data import waves as panel
from lcmjax.data.codebook import Codebook
from lcmjax.data.columns import column_names, listed, numbers, select, show
from lcmjax.data.formula import Terms
from lcmjax.data.layout import KnownGroups
from lcmjax.data.survey import SurveyColumns
from lcmjax.data.waves import Habits
from lcmjax.errors import DataError, check_choice
from lcmjax.families.categorical import Categorical
from lcmjax.models.base import Model
from lcmjax.models.mixture import Mixture, check_roles
from lcmjax.models.parts import Grouping, bind_placed, bind_prior
from lcmjax.models.waves import (
    Wave,
    check_free_items,
    check_same_covariates,
    check_same_families,
    check_same_kinds,
    split_families,
)
from lcmjax.results.transition import TransitionFit
from lcmjax.spec.constraints import Constraints
from lcmjax.spec.sample import Roles
from lcmjax.spec.spec import Spec
from lcmjax.structures.chain import Chain
from lcmjax.structures.priors import Context, Membership, Prior
from lcmjax_kernels.chain import UNROLLED

Formula = str | Iterable[str] | None


@dataclass(frozen=True, init=False, repr=False)
class LTA(Model[TransitionFit]):
    """Latent transition analysis: a class (or status) at each wave, which depends on the one before.

    Parameters
    ----------
    waves
        For wide data, ``{wave: model}`` in order of time. For long data, the one model of every wave.
    id, time
        For long data, the columns of the person and the wave.
    measurement
        "invariant", with items paired by position; or "free", when waves may differ in items and in classes.
    free_items
        Items that are not invariant, by their name at any wave.
    transitions
        "free" at each interval, "stationary" (the same at all), or "independent" (none).
    prevalences
        With independent waves, "free" or "equal" at all of them.
    covariates
        A formula that acts on the first class and on every transition, or ``{wave: formula}``.
    slopes
        On a transition: "shared" by all origins, or "by_origin".
    known_groups, group_equal
        A column of observed groups, and which of "measurement" (the default), "prevalences" and "transitions" are
        equal across them.

    Examples
    --------
    >>> LTA({"G7": LCA(grade_7, classes=4), "G10": LCA(grade_10, classes=4)}).fit(data)
    >>> LTA(LCA(items, classes=3), id="student", time="term", covariates="female").fit(long_data)
    """

    title: ClassVar[str] = "Latent transition analysis"
    _result = TransitionFit

    waves: tuple[Wave, ...]
    """With long data and before it is seen, one wave that stands for all."""
    id: Hashable
    time: Hashable
    covariates: Any
    measurement: str
    free_items: tuple[Hashable, ...]
    transitions: str
    prevalences: str
    slopes: str

    def __init__(
        self,
        waves: Mapping[Hashable, Mixture] | Mixture,
        *,
        id: Hashable = None,
        time: Hashable = None,
        measurement: str = "invariant",
        free_items: Iterable[Hashable] | None = None,
        transitions: str = "free",
        prevalences: str = "free",
        covariates: Formula | Mapping[Hashable, Formula] = None,
        slopes: str = "shared",
        known_groups: Hashable = None,
        group_equal: Iterable[str] | str | None = None,
    ) -> None:
        is_long = isinstance(waves, Mixture)
        models: Any = {None: waves} if isinstance(waves, Mixture) else waves
        if not isinstance(models, Mapping) or not all(isinstance(model, Mixture) for model in models.values()):
            raise TypeError("LTA takes {wave: model} for wide data, or one model with id= and time= for long data.")
        if (id is not None, time is not None) != (is_long, is_long) or not (is_long or len(models) > 1):
            raise ValueError("Give two or more waves as {wave: model}; or one model, with both id= and time=.")
        check_choice("measurement", measurement, ("invariant", "free"))
        check_choice("transitions", transitions, ("free", "stationary", "independent"))
        check_choice("prevalences", prevalences, ("free", "equal"))
        check_choice("slopes", slopes, ("shared", "by_origin"))
        parts = ("measurement", "prevalences", *["transitions"] * (transitions != "independent"))
        vars(self).update(
            id=id,
            time=time,
            covariates=_parse(covariates),
            measurement=measurement,
            free_items=() if free_items is None else tuple(listed(free_items)),
            transitions=transitions,
            prevalences=prevalences,
            slopes=slopes,
            constraints=Constraints(),
            grouping=Grouping.parse(known_groups, group_equal, parts),
        )
        counts = {model.classes for model in models.values()}
        if None in counts and len(counts) > 1:
            raise ValueError("Only some waves have a number of classes. Give classes= to all, or to none.")
        vars(self).update(waves=self._waves(models), classes=max(counts, key=lambda count: count or 0))
        self._check()

    def _waves(self, models: Mapping[Hashable, Mixture]) -> tuple[Wave, ...]:
        by_wave = self.covariates if isinstance(self.covariates, Mapping) else dict.fromkeys(models, self.covariates)
        if None not in models and (unknown := [wave for wave in by_wave if wave not in models]):
            raise ValueError(f"covariates names the wave {unknown[0]!r}, but the waves are {show(models, 12)}.")
        for label, model in models.items():
            model._check_plain("LTA", "Give them to the LTA.")
            if model.covariates.terms and self.covariates is not None:
                raise ValueError("Both the LTA and a wave's model have covariates. Give them in one place.")
            check_roles(model.families, by_wave.get(label) or Terms())
        return tuple(Wave(label, model, by_wave.get(label) or model.covariates) for label, model in models.items())

    def _check(self) -> None:
        if self.prevalences == "equal" and self.transitions != "independent":
            raise ValueError(
                "prevalences='equal' needs transitions='independent'. Otherwise they follow from the transitions."
            )
        if self._uneven and (self.measurement == "invariant" or self._pooled):
            raise ValueError(
                "The waves have different numbers of classes, which needs measurement='free' and transitions or "
                "prevalences that are free at each wave."
            )
        check_same_covariates(self._pooled)
        check_free_items(self.waves, self.free_items, self.measurement)
        if self.measurement == "invariant":
            check_same_families(self.waves)
        if self.waves[0].label is not None:
            column_names(self._roles.items, "the waves")
            moves_have_covariates = self.transitions != "independent" and any(
                w.covariates.terms for w in self.waves[1:]
            )
            if self.slopes == "by_origin" and not moves_have_covariates:
                raise ValueError(
                    "slopes='by_origin' needs transitions with covariates. Add covariates=, or leave it out."
                )

    @property
    def _labels(self) -> list[Hashable]:
        return [wave.label for wave in self.waves]

    @property
    def _pooled(self) -> tuple[Wave, ...]:
        """The waves that share their transitions or prevalences."""
        return self.waves[1:] if self.transitions == "stationary" else self.waves * (self.prevalences == "equal")

    @property
    def _uneven(self) -> bool:
        return len({wave.model.classes for wave in self.waves}) > 1

    def _columns(self, wave: Wave, names: Iterable[Hashable]) -> list[Hashable]:
        """Where the wide table has them."""
        return [name if self.id is None else panel.at_wave(name, wave.label) for name in names]

    def _predictors(self, wave: Wave) -> list[Hashable]:
        return [*wave.covariates.columns, *(name for family in wave.model.families for name in family.predictors)]

    def _long_columns(self) -> list[Hashable]:
        """The items and then the covariates, by the names that long data have for them."""
        return [
            *dict.fromkeys([*self.waves[0].model._roles.items, *(n for w in self.waves for n in self._predictors(w))])
        ]

    @property
    def _roles(self) -> Roles:
        items = [column for wave in self.waves for column in self._columns(wave, wave.model._roles.items)]
        names = {c: n for w in self.waves for n in self._predictors(w) for c in self._columns(w, [n])}
        return Roles(tuple(items), tuple(names), tuple(names.items()))

    def _for(self, data: pd.DataFrame) -> Self:
        if self.id is None:
            return self
        model = self._changed(waves=self._waves(dict.fromkeys(panel.find_waves(data, self.time), self.waves[0].model)))
        model._check()
        return model

    def _with_classes(self, classes: int) -> Self:
        waves = tuple(wave._replace(model=wave.model._with_classes(classes)) for wave in self.waves)
        return self._changed(classes=classes, waves=waves)

    def _table(
        self, data: pd.DataFrame, design: SurveyColumns, fitted: Habits | None
    ) -> tuple[pd.DataFrame, SurveyColumns]:
        design.check(())
        roles, personal = self._roles, [*design.named().values(), *{self.grouping.column} - {None}]
        if self.id is not None:
            items, changing = self.waves[0].model._roles.items, fitted.changing if fitted else ()
            covariates = self._long_columns()[len(items) :]
            data = panel.widen(data, self.id, self.time, self._labels, items, covariates, personal, changing)
        table = select(data, [*roles.items, *roles.covariates, *personal])
        for name, dtype in table.dtypes.iloc[: len(roles.items)].items():
            if dtype.kind == "f":
                numbers(table[name])  # Once waves are pooled, an error would name the first wave's column.
        seen = np.array([table[self._columns(w, w.model._roles.items)].notna().any(axis=1) for w in self.waves])
        if fitted is None and seen.any() and not seen.any(1).all():
            raise DataError(f"Nobody answered an item at wave {self._labels[seen.any(1).argmin()]!r}. Drop that wave.")
        still_in = seen if self.transitions == "independent" else np.maximum.accumulate(seen[::-1])[::-1]
        needed = {column: np.full(len(table), column in roles.items) for column in roles.covariates}
        for wave, now, later in zip(self.waves, seen, still_in, strict=True):
            for name in self._predictors(wave):
                needed[self._columns(wave, [name])[0]] |= later if name in wave.covariates.columns else now
        return panel.fill_unneeded(table, needed, fitted), design

    def _habits(self, frame: pd.DataFrame) -> Habits:
        names = [] if self.id is None else dict.fromkeys(name for _, name in self._roles.aliases)
        spread = {name: frame.filter([panel.at_wave(name, label) for label in self._labels]) for name in names}
        changing = tuple(name for name, columns in spread.items() if (columns.nunique(axis=1) > 1).any())
        return Habits({column: panel.typical(frame[column]) for column in self._roles.covariates}, changing)

    def _components(self, book: Codebook, groups: KnownGroups | None) -> list[Component]:
        return self._priors(book, groups) + self._families(book, self.grouping.splitting("measurement", groups))

    def _priors(self, book: Codebook, groups: KnownGroups | None) -> list[Component]:
        every = tuple(range(len(self.waves)))
        # One component for all the later waves keeps the compiled programs from growing with their number.
        is_long = len(every) > UNROLLED and not (self._uneven or any(wave.covariates.terms for wave in self.waves[1:]))
        runs = [every[:1], every[1:]] if is_long or self.transitions == "stationary" else [(slot,) for slot in every]
        components: list[Component] = []
        for slots in [every] if self.prevalences == "equal" else runs:
            wave, moves = self.waves[slots[0]], slots[0] > 0 and self.transitions != "independent"
            pooled = self.prevalences == "equal" or (moves and self.transitions == "stationary")
            splitting = self.grouping.splitting("transitions" if moves else "prevalences", groups)
            where = Place("transition" if moves else "first", slots)
            context = Context((None,) if pooled else tuple(self.waves[slot].label for slot in slots), splitting)
            sources = [self._columns(self.waves[slot], self.waves[slot].covariates.columns) for slot in slots]
            book.check(partial(check_same_kinds, sources=sources))
            components.append(bind_prior(wave.covariates, book, where, context, sources))
        return components if self._uneven or self.transitions == "stationary" else _joined(components)

    def _families(self, book: Codebook, groups: KnownGroups | None) -> list[Component]:
        components, every = list[Component](), tuple(range(len(self.waves)))
        invariant, free = split_families(self.waves, self.free_items, self.measurement)
        for copies in invariant:
            sources = [self._columns(w, (*f.items, *f.predictors)) for w, f in zip(self.waves, copies, strict=True)]
            if isinstance(copies[0], Categorical) and book.rows is not None:
                for declared, columns in zip(copies[0].levels, zip(*sources, strict=True), strict=True):
                    if declared is None:
                        panel.check_same_answers(book.rows[list(columns)])
            components += bind_placed(copies[0], book, groups, every, sources)
        for slot, (wave, families) in enumerate(zip(self.waves, free, strict=True)):
            for family in families:
                sources = [self._columns(wave, (*family.items, *family.predictors))]
                components += bind_placed(family, book, groups, (slot,), sources, wave.label)
        return components

    def _sized(self, bound: Spec) -> Spec:
        counts = [wave.model._required_classes() for wave in self.waves]
        components: list[Component] = []
        for component in bound.components:
            role, slots, *_ = component.place
            limit = counts[slots[0]] if self._uneven else None
            if isinstance(component, Prior):
                origins = counts[slots[0] - 1] if role == "transition" else 1
                components.append(component.sized(origins, limit, self.slopes == "by_origin"))
            elif isinstance(component, Placed):
                components.append(component.limited(limit))
        return bound.rebuilt(components, max(counts), Chain(len(counts)))

    def _equations(self) -> list[str]:
        free = f" except {', '.join(map(str, self.free_items))}" if self.free_items else ""
        equal = ", prevalences equal" * (self.prevalences == "equal")
        lines = [f"Measurement {self.measurement}{free}; transitions {self.transitions}{equal}"]
        if self.id is not None:
            lines += [f"Long data: {self.id} by {self.time}", *map(str, self.waves[0].model.families)]
        else:
            lines += [f"{wave.label}: {family}" for wave in self.waves for family in wave.model.families]
            lines += ["Items pair by position, and take the first wave's names"] * (self.measurement == "invariant")
        for terms in dict.fromkeys(wave.covariates for wave in self.waves if wave.covariates.terms):
            where = ", ".join(
                str("every wave" if wave.label is None else wave.label)
                for wave in self.waves
                if wave.covariates == terms
            )
            lines.append(f"Class at {where} ~ {terms} (slopes {self.slopes.replace('_', ' ')})")
        if len({wave.covariates for wave in self._pooled}) > 1:
            lines.append("Covariates pair by position, and take the first such wave's names")
        return lines


def _joined(priors: list[Component]) -> list[Component]:
    """With one component for consecutive logits of the same size, which is then compiled once."""
    joined = priors[:1]
    for prior in priors[1:]:
        if isinstance(last := joined[-1], Membership) and isinstance(prior, Membership) and last.can_precede(prior):
            joined[-1] = last.followed_by(prior)
        else:
            joined.append(prior)
    return joined


def _parse(covariates: Any) -> Any:
    if isinstance(covariates, Mapping):
        return {wave: _parse(own) for wave, own in covariates.items()}
    return None if covariates is None else Terms.parse(covariates)
