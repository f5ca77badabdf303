"""A model with known values, from which data are drawn."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lcmjax.data import limits
from lcmjax.data.columns import select
from lcmjax.engine.devices import find_device
from lcmjax.errors import DataError, check_count
from lcmjax.inference.analysis import Analysis
from lcmjax.models.base import Model
from lcmjax.models.transition import LTA
from lcmjax.models.two_level import TwoLevel
from lcmjax.results.fit import Fit
from lcmjax.spec.names import entries
from lcmjax.spec.simulate import Columns, simulate
from lcmjax.studies import gaps
from lcmjax.studies.values import Levels, complete, stand_in

Draw = Callable[[np.random.Generator, int], Any]
OPTIONS = ("covariates", "group_size", "missing", "dropout")
_TYPICAL_ROWS = 20_000


class Drawn(NamedTuple):
    """People who are not yet in a table, which takes longer to build than they take to draw."""

    columns: Columns
    rows: pd.Index
    classes: np.ndarray


class Population:
    """A model with given values, or a fit, that generates data. Outcomes are just more of the model's families.

    Parameters
    ----------
    model
        Any model with its number of classes, or a fit.
    values
        By name, as in ``{"prob[*=1]#1": 0.8, "share#1": 0.6}``; a later name overrides an earlier. What is left out is
        the fit's. For a model it is 0 for slopes and covariances, 1 for variances and loadings, and for a probability
        an even part of what remains.
    covariates
        A table to draw rows from, a function ``(rng, n)`` that returns one, or ``{column: function (rng, n)}``. This
        includes known groups. By default they are drawn from the fit's rows, or for a model are standard normal.
    group_size
        For a two-level model. A fit's own groups are drawn by default.
    missing
        The chance that an answer is missing, or ``{item: chance}``. A chance may be a function of the complete data.
    dropout
        The chance of leaving for good before each later wave, or a function ``(data, wave)``.
    levels
        ``{item: levels}`` for categorical items that declare none and are not coded 0 and 1.
    waves
        For a model of long data.
    """

    def __init__(
        self,
        model: Model | Fit,
        values: Mapping[str, float] | pd.Series | None = None,
        *,
        covariates: pd.DataFrame | Draw | Mapping[Hashable, Draw] | None = None,
        group_size: int | None = None,
        missing: gaps.Chance | Mapping[Hashable, gaps.Chance] = 0,
        dropout: gaps.Chance = 0,
        levels: Levels | None = None,
        waves: Iterable[Hashable] | None = None,
    ) -> None:
        if not isinstance(model, Model | Fit) or not isinstance(values, Mapping | pd.Series | None):
            raise TypeError("Population takes a model and a dict of values by name, or a fit.")
        self.covariates, self.group_size, self.missing, self.dropout = covariates, group_size, missing, dropout
        self._is_fitted, given = isinstance(model, Fit), {} if values is None else dict(values)
        self.model: Any = model.model if isinstance(model, Fit) else _with_waves(model, waves)
        if isinstance(model, Fit) and (levels, waves) != (None, None):
            raise ValueError("A fit has its own levels and waves. Leave them out.")
        self._check()
        if isinstance(model, Fit):
            self._take(model, given)
        else:
            self.model._required_classes()
            fit = stand_in(self.model, self._predictors(np.random.default_rng(0), _TYPICAL_ROWS), levels or {})
            self._settle(fit, complete(fit._estimate.spec, given))

    @property
    def values(self) -> pd.Series:
        """Every parameter by name."""
        spec, values = self._fit._estimate.spec, self._fit._values
        named = entries(spec.cells, spec.classes, self._fit._labels.reference)
        return pd.Series({name: values[row, k] for name, row, k in named}, name="value").rename_axis("name")

    def simulate(self, n: int, *, seed: int) -> pd.DataFrame:
        """Draw `n` people, laid out as the model reads them. `latent_class` holds their true class."""
        rng = np.random.default_rng(check_count("seed", seed, 0))
        return self._laid_out(self._draw(rng, check_count("n", n)))

    def __repr__(self) -> str:
        return f"Population of {self.model!r}\n{self.values.round(3).to_string(header=False)}"

    def _check(self) -> None:
        if self.group_size is not None and not isinstance(self.model, TwoLevel):
            raise ValueError("group_size is for a TwoLevel model.")
        if isinstance(self.model, TwoLevel) and (self.group_size is not None or not self._draws_own_rows):
            check_count("group_size, the number of people in each group,", self.group_size, 2)
        if self.covariates is not None and not self._predictor_names:
            raise ValueError("The model has no covariates, so covariates= would have no effect. Leave it out.")
        gaps.check(self.model, self.missing, self.dropout)

    def _take(self, fit: Fit, changes: Mapping[str, float]) -> None:
        spec = fit._estimate.spec
        values = spec.rebase(fit._values, 0)
        if changes and fit._labels.reference:
            raise ValueError("values are relative to class 1. Use fit.relabel(reference=1) first.")
        if changes and spec.table.constrained and not np.allclose(spec.table.impose(values), values):
            raise ValueError("The fit's constraints speak of its first order of classes. Give it without relabelling.")
        self._settle(fit, complete(spec, changes, values) if changes else values)

    def _settle(self, fit: Fit, values: np.ndarray) -> None:
        """Classes are renumbered once and for all, so that the values are in their reported order."""
        estimate = replace(fit._estimate, values=values, device=find_device(None))
        labels = replace(fit._labels, order=tuple(range(fit.classes)))
        settings = replace(fit._settings, device=None)
        self._fit = fit._changed(_estimate=estimate, _analysis=Analysis(estimate), _labels=labels, _settings=settings)
        try:
            self._draw(np.random.default_rng(0), 10 * (self.group_size or 1))
        except np.linalg.LinAlgError as error:
            raise ValueError("values make a covariance matrix that is not positive definite. Check them.") from error

    def _changed(self, condition: Mapping[str, Any]) -> Self:
        """With other options, or other values by name."""
        new = object.__new__(type(self))
        vars(new).update(vars(self), **{name: condition[name] for name in OPTIONS if name in condition})
        vars(new).pop("_shares", None)
        new._check()
        new._take(self._fit, {name: value for name, value in condition.items() if name not in OPTIONS})
        return new

    @property
    def _draws_own_rows(self) -> bool:
        return self._is_fitted and self.covariates is None and self.group_size is None

    @property
    def _predictor_names(self) -> list[Hashable]:
        return [*self.model._roles.predictors, *{self.model.grouping.column} - {None}]

    @cached_property
    def _shares(self) -> np.ndarray:
        """At each wave, averaged over the covariates."""
        spec, predictors = self._fit._estimate.spec, self._predictors(np.random.default_rng(0), _TYPICAL_ROWS)
        rows = [prior.encode(predictors) for prior in spec.priors]
        return spec.shares(self._fit._estimate.values, rows, np.ones(len(predictors)))

    def _draw(self, rng: np.random.Generator, n: int) -> Drawn:
        estimate, predictors = self._fit._estimate, self._predictors(rng, limits.SIMULATED.check(n))
        columns, classes = simulate(estimate.spec, estimate.values, predictors, rng)
        if self.missing or self.dropout:
            columns = gaps.blank(pd.DataFrame(columns, predictors.index), self.model, self.missing, self.dropout, rng)
        return Drawn(columns, predictors.index, classes)

    def _laid_out(self, drawn: Drawn) -> pd.DataFrame:
        return self._fit._simulated(dict(drawn.columns), drawn.rows, drawn.classes)

    def _predictors(self, rng: np.random.Generator, n: int) -> pd.DataFrame:
        if self._draws_own_rows:
            return self._fit._draw_covariates(rng, n)
        if not self._predictor_names:
            return pd.DataFrame(np.empty((n, 0)))
        group, aliases = getattr(self.model, "group", None), dict(self.model._roles.aliases)
        names = [name for name in self._predictor_names if name != group]
        table = self._given_covariates(rng, n, [*dict.fromkeys(aliases.get(name, name) for name in names)])
        sources = {name: name if name in table else aliases.get(name, name) for name in names}
        table = select(table, list(sources.values()))
        if len(table) != n or table.isna().any(axis=None):
            raise DataError(f"covariates must give {n:,} complete rows, but gave {len(table.dropna()):,}.")
        columns = {name: table[source].array for name, source in sources.items()}
        if group is not None and self.group_size is not None:
            place = np.arange(n) // self.group_size
            columns |= {name: columns[name][place * self.group_size] for name in self.model.group_covariates.columns}
            columns[group] = place + 1
        return pd.DataFrame(columns, pd.RangeIndex(n))

    def _given_covariates(self, rng: np.random.Generator, n: int, names: list[Hashable]) -> pd.DataFrame:
        given = self.covariates
        if isinstance(given, pd.DataFrame):
            complete_rows = given.dropna(subset=[name for name in given if name in (*names, *self._predictor_names)])
            return complete_rows.iloc[rng.integers(len(complete_rows), size=n)]
        if callable(given):
            return pd.DataFrame(given(rng, n))
        if not isinstance(given, Mapping | None) or not all(map(callable, (given or {}).values())):
            raise TypeError("covariates must be a table, a function (rng, n), or a dict of such functions by column.")
        if unknown := [name for name in given or () if name not in (*names, *self._predictor_names)]:
            raise ValueError(f"covariates has {unknown[0]!r}, which the model does not read.")
        columns = {name: draw(rng, n) for name, draw in (given or {}).items()}
        if short := [name for name, column in columns.items() if np.shape(column) != (n,)]:
            raise ValueError(f"The function (rng, n) for the covariate {short[0]!r} must return n values.")
        if self._is_fitted:
            return _overridden(self._fit._draw_covariates(rng, n), columns, self.model._roles.aliases)
        rest = {name: rng.standard_normal(n) for name in names if name not in columns}
        for name in rest:
            if name == self.model.grouping.column or re.search(rf"\bC\({re.escape(str(name))}[,)]", repr(self.model)):
                raise ValueError(
                    f"Say how to draw the levels: covariates={{{name!r}: lambda rng, n: rng.choice(2, n)}}."
                )
        return pd.DataFrame(columns | rest, pd.RangeIndex(n))


def _overridden(table: pd.DataFrame, columns: dict[Hashable, Any], aliases: Iterable[tuple]) -> pd.DataFrame:
    replaced = [*columns, *(column for column, name in aliases if name in columns)]
    return pd.concat([table.drop(columns=replaced, errors="ignore"), pd.DataFrame(columns, table.index)], axis=1)


def _with_waves(model: Model, waves: Iterable[Hashable] | None) -> Model:
    is_long = isinstance(model, LTA) and model.id is not None
    if is_long != (waves is not None):
        raise ValueError("A model of long data needs waves=, such as range(1, 4), and no other model takes it.")
    return model if waves is None else model._for(pd.DataFrame({model.time: list(waves)}))  # type: ignore[attr-defined]
