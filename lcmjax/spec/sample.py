"""The rows that a fit uses, as weighted distinct patterns, with an account of those it leaves out."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from lcmjax.components.base import Component, Rows
from lcmjax.data import columns
from lcmjax.data.patterns import distinct_rows, pack_groups, rarity, renumber
from lcmjax.data.survey import Survey, SurveyColumns
from lcmjax.errors import DataError

THINNING = 8


class Roles(NamedTuple):
    """The columns that a model reads."""

    items: tuple[Hashable, ...]
    covariates: tuple[Hashable, ...] = ()
    aliases: tuple[tuple[Hashable, Hashable], ...] = ()
    """For long data, each column of one wave with the caller's name for it."""

    @property
    def predictors(self) -> list[Hashable]:
        """The columns that are conditioned on and not modelled."""
        return [name for name in self.covariates if name not in self.items]


@dataclass(frozen=True)
class Selection:
    """The caller's usable rows."""

    roles: Roles
    frame: pd.DataFrame
    """Those rows, with the columns that the fit reads."""
    index: pd.Index
    used: Bool[np.ndarray, " row"]
    survey: Survey
    left_out: dict[str, int]
    """People by reason. Each is counted once, under the first reason that applies."""
    labels: dict[Hashable, str] = field(default_factory=dict)
    """What the file calls its columns."""

    @classmethod
    def of(cls, data: pd.DataFrame, roles: Roles, design: SurveyColumns = SurveyColumns()) -> Self:  # noqa: B008
        design.check(roles.items)
        frame = columns.select(data, [*roles.items, *roles.covariates, *design.named().values()])
        frame.attrs.pop("labels", None)  # pandas would copy them at every step.
        people = np.ones(len(frame)) if design.frequencies is None else columns.frequencies(frame[design.frequencies])
        is_missing = dict(zip(frame.columns.tolist(), frame.isna().to_numpy().T, strict=True))
        reasons = {"no item answered": np.all([is_missing[item] for item in roles.items], axis=0)}
        for name in (*roles.covariates, *design.required):
            reason = f"{dict(roles.aliases).get(name, name)} missing"
            reasons[reason] = is_missing[name] | reasons.get(reason, False)
        used, left_out = people > 0, {}
        for reason, applies in reasons.items():
            if count := int(people[used & applies].sum()):
                left_out[reason] = count
            used &= ~applies
        kept = frame if used.all() else frame[used]
        return cls(roles, kept, frame.index, used, Survey.read(kept, design, people[used]), left_out)

    @classmethod
    def whole(cls, data: pd.DataFrame, roles: Roles) -> Self:
        """Of data that are known to be usable."""
        survey = Survey.read(data, SurveyColumns(), np.ones(len(data)))
        return cls(roles, data, data.index, np.ones(len(data), bool), survey, {})

    def check_usable(self) -> None:
        """Refuse data that leave nothing to estimate from."""
        if not len(self.used):
            raise DataError("The data have no rows. Check how they were read or filtered.")
        if not len(self.frame):
            reasons = "; ".join(f"{n:,} with {reason}" for reason, n in self.left_out.items())
            raise DataError(f"No row is usable ({reasons or 'all have frequency 0'}). Check the columns and codes.")
        self.survey.check_units(self.frame)
        items = list(self.roles.items)
        empty = columns.select(self.frame, items).isna().to_numpy()[self.survey.weights > 0].all(0)
        if empty.any():
            item = items[empty.argmax()]
            raise DataError(f"Column {item!r} has no values in the rows that are used. Drop it from the items.")

    @property
    def predictors(self) -> pd.DataFrame:
        return self.frame[self.roles.predictors]


class Account(NamedTuple):
    """What is reported of the rows. It says nothing about any one person."""

    n: int
    left_out: dict[str, int]
    roles: Roles
    labels: dict[Hashable, str]
    design: SurveyColumns
    design_text: str
    degrees_of_freedom: int


@dataclass(frozen=True)
class Sample:
    selection: Selection
    rows: tuple[Rows, ...]
    """The distinct patterns, as each component encodes them."""
    pattern: Int[np.ndarray, " used"]
    weights: Float[np.ndarray, " pattern"]
    """They add up to the number of people."""
    block: int | None = None
    """In a two-level model, a number of patterns at whose multiples no group is cut. Weightless ones fill the gaps."""

    @classmethod
    def collapse(cls, components: Sequence[Component], selection: Selection) -> Self:
        rows = [component.encode(selection.frame) for component in components]
        example, pattern = distinct_rows(rows)
        block = None
        if components[0].place.role == "group":
            example, pattern, block = pack_groups(example, pattern, rows[0][-1, example].astype(int))
        weights = np.bincount(pattern, selection.survey.totals, len(example))
        return cls(selection, tuple(own.take(example, axis=1) for own in rows), pattern, weights, block)

    @property
    def group(self) -> Int[np.ndarray, " pattern"]:
        """In a two-level model, the number of each pattern's group."""
        return self.rows[0][-1].astype(int)

    def per_group(self) -> Float[np.ndarray, " pattern"]:
        """In a two-level model, weights that add up to 1 in each group."""
        group = self.group
        return self.weights / np.bincount(group, self.weights)[group]

    def subset(self, people: slice, index: pd.Index, used: Bool[np.ndarray, " row"]) -> Self:
        """Some used rows of a simple sample without covariates, as the sample of a table with this index."""
        frame, (pattern, patterns) = (
            self.selection.frame.iloc[people],
            renumber(self.pattern[people], len(self.weights)),
        )
        left_out = {reason: n for reason in self.selection.left_out if (n := len(used) - len(frame))}
        selection = replace(Selection.whole(frame, self.selection.roles), index=index, used=used, left_out=left_out)
        rows = tuple(own.take(patterns, axis=1) for own in self.rows)
        return type(self)(selection, rows, pattern, np.bincount(pattern).astype(float))

    @cached_property
    def thinned(self) -> Self:
        """For passes over one person for every `THINNING` patterns, weighted to stand for the whole sample.

        Half are drawn evenly and half by their rarity (Bachem, Lucic and Krause 2018), so that it keeps the outliers
        and the rare answers. Of a two-level sample it takes whole blocks, and so whole groups, without that care.
        """
        if self.block:
            return self.part(np.flatnonzero(np.arange(len(self.weights)) // self.block % THINNING == 0))
        size, shares = len(self.weights) // THINNING, self.weights / self.weights.sum()
        distance = rarity(self.rows, shares)
        favour = (1 + distance / (shares * distance).sum()) / 2
        cumulative = np.cumsum(shares * favour)
        drawn = np.bincount(np.searchsorted(cumulative[:-1], np.arange(0.5, size) * cumulative[-1] / size))
        kept = np.flatnonzero(drawn)
        return replace(self.part(kept), weights=drawn[kept] / favour[kept])

    def padded(self, first: int, size: int) -> Self:
        """For a compiled pass over `size` patterns, which weightless copies of the last fill up."""
        places, count = np.arange(first, first + size), len(self.weights)
        part = self.part(np.minimum(places, count - 1))
        return replace(part, weights=part.weights * (places < count))

    def part(self, patterns: Int[np.ndarray, " chosen"]) -> Self:
        """For passes over some of the patterns."""
        return replace(self, rows=tuple(own.take(patterns, 1) for own in self.rows), weights=self.weights[patterns])

    @property
    def survey(self) -> Survey:
        return self.selection.survey

    @property
    def n(self) -> int:
        return int(self.survey.frequencies.sum())

    @cached_property
    def account(self) -> Account:
        selection, survey = self.selection, self.survey
        design = survey.columns, str(survey), survey.degrees_of_freedom
        return Account(self.n, selection.left_out, selection.roles, selection.labels, *design)

    def by_row(self, values: Float[np.ndarray, "column pattern"], labels: pd.Index) -> pd.DataFrame:
        """Per-pattern results on the caller's index, with NaN for the rows that were left out."""
        table = np.full((len(self.selection.used), len(values)), np.nan)
        table[self.selection.used] = values.T[self.pattern]
        return pd.DataFrame(table, self.selection.index, labels)


class NoRows:
    """Stands for the sample of a fit that was loaded without its data."""

    def __init__(self, account: Account) -> None:
        self.account, self.n = account, account.n

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise DataError("This needs the rows of the fit, which a saved file does not hold. Use lj.load(path, data).")
