"""What a model learns from the rows in order to encode them: levels, scales and the state of formulas."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.data.columns import centre_and_scale, mean_count, select
from lcmjax.data.copies import Signature, warn_of_copies
from lcmjax.data.formula import Design
from lcmjax.data.layout import Stack
from lcmjax.data.levels import find_levels

_MOST_PEOPLE = 2_000_000


@dataclass(frozen=True, eq=False)
class Codebook:
    """Families read the data only through it, so a saved fit is bound again from its `facts`, without any rows."""

    rows: pd.DataFrame | None
    not_missing: Sequence[float] = ()
    facts: dict[tuple, Any] = field(default_factory=dict)
    scope: tuple[Hashable, ...] = ()
    """The first wave's columns, if the rows are those of a stack."""
    frequencies: Float[np.ndarray, " row"] | None = None
    template: dict[tuple, Any] | None = None
    """What a study's replicates share: the population's levels, and scales that let their starts run side by side."""

    def learn[Fact](self, key: tuple, find: Callable[[pd.DataFrame], Fact]) -> Fact:
        if self.rows is not None:
            self.facts[self.scope, *key] = find(self.rows)
        return self.facts[self.scope, *key]

    def learn_scale[Fact](self, key: tuple, find: Callable[[pd.DataFrame], Fact]) -> Fact:
        """A fact that affects only the starts and the rounding, for which another replicate's will do."""
        if self.template is None:
            return self.learn(key, find)
        if (self.scope, *key) not in self.template:
            self.template[self.scope, *key] = self.learn(key, find)
        return self.facts.setdefault((self.scope, *key), self.template[self.scope, *key])

    @property
    def serves_others(self) -> bool:
        """Whether other rows with the same levels would give the parameters the same meaning.

        Parameters are in the user's units, so only a formula's centres and knots can tie them to these rows.
        """
        return not any(isinstance(fact, Design) and fact.transforms for fact in self.facts.values())

    def people(self, columns: Sequence[Hashable]) -> pd.DataFrame:
        """Some columns with a row for each person, so that centres and knots are those of the people.

        Beyond `_MOST_PEOPLE`, the frequencies are scaled down.
        """
        rows = select(self.rows, columns)
        if self.frequencies is None or self.frequencies.max() == 1:
            return rows
        counts = np.resize(self.frequencies, len(rows))
        return rows.take(
            np.repeat(np.arange(len(rows)), np.ceil(counts * min(1, _MOST_PEOPLE / counts.sum())).astype(int))
        )

    def check(self, guard: Callable[[pd.DataFrame], object]) -> None:
        if self.rows is not None:
            guard(self.rows)

    def check_copies(self, items: Sequence[Hashable], signature: Signature) -> None:
        """Among enough people, since a few can agree by chance."""
        if self.rows is not None and self.frequencies is not None and self.frequencies.sum() >= 50:
            warn_of_copies(self.rows, items, signature)

    def stacked(self, stack: Stack) -> Self:
        return replace(self, rows=None if self.rows is None else stack.long(self.rows), scope=stack.sources[0])

    def levels(self, item: Hashable) -> pd.Index:
        return self.learn(("levels", item), lambda rows: find_levels(rows[item]))

    def item_levels(self, item: Hashable) -> pd.Index:
        """A replicate takes the population's. Without the levels that nobody chose, a study would overestimate them."""
        known = (self.template or {}).get(("levels", item))
        if known is None or self.rows is None or not self.rows[item].dropna().isin(known).all():
            return self.levels(item)
        return self.learn(("levels", item), lambda _: known)

    def centre_and_scale(self, item: Hashable) -> tuple[float, float]:
        return self.learn_scale(("scale", item), lambda rows: centre_and_scale(rows[item], self.not_missing))

    def mean_count(self, item: Hashable) -> float:
        return self.learn_scale(("count", item), lambda rows: mean_count(rows[item], self.not_missing))
