"""What covariates do to the chances of each class."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcmjax.components.base import Rows
from lcmjax.data.columns import as_frame, numbers, show
from lcmjax.data.patterns import distinct_rows
from lcmjax.errors import DataError
from lcmjax.inference.uncertainty import Linearized
from lcmjax.inference.wald import with_adjusted
from lcmjax.report import tables
from lcmjax.results.estimates import Estimates
from lcmjax.spec.spec import mean_over_rows
from lcmjax.structures.base import Term
from lcmjax.structures.priors import Membership

Setting = Mapping[Hashable, Any]
type At = Mapping[str, Any] | pd.DataFrame


class Average(NamedTuple):
    """Some chances, as a function of the structure and the priors, that are averaged over the sample."""

    name: str
    chances: Callable[[Any, list[Term]], np.ndarray]
    class_axes: tuple[int, ...] = (-1,)
    conditional: bool = False
    """Whether the averages are then scaled to add up to 1 over the classes."""
    of_groups: bool = False
    """Whether each group of a two-level model counts once."""


_CLASSES = Average("prevalences", lambda structure, terms: structure.marginals(terms))


class Covariate(NamedTuple):
    columns: list[Hashable]
    """In long data it has one for each wave."""
    levels: pd.Index | None
    is_discrete: bool


class Effects(Estimates):
    def odds_ratios(self, ci_level: float = 0.95, *, adjust: str | None = None) -> pd.DataFrame:
        """The exponential of each logit slope, against the reference class (or, for a count, the rate ratio).

        `z` and `p` test that the ratio is 1.
        """
        on_logs, table = self._estimate.spec.is_logit[:, 0], self.parameters(ci_level)
        table = table[on_logs[[entry.row for entry in self._entries]] & (table["kind"] == "slope")]
        if table.empty:
            raise ValueError("The model has no logit slopes. For odds ratios between classes, use separation().")
        with np.errstate(over="ignore"):
            ratios = {name: np.exp(table[name]) for name in ("estimate", "ci_low", "ci_high")}
        return with_adjusted(table.assign(**ratios, se=ratios["estimate"] * table["se"]).drop(columns="kind"), adjust)

    def prevalences(self, at: At | None = None, ci_level: float = 0.95) -> pd.DataFrame:
        """The share of each class, with an interval: at each wave, and in each known group, if there are any.

        `at` is as for `class_probabilities`.
        """
        return self._averaged(_CLASSES, self._class_rows(), at, ci_level)

    def class_probabilities(self, at: At, ci_level: float = 0.95) -> pd.DataFrame:
        """The predicted probability of each class at chosen covariate values.

        Parameters
        ----------
        at
            A table with a row for each setting, or ``{"age": [20, 40], "female": 1}`` for all combinations. The
            probabilities are averaged over the sample's values of the covariates that it leaves out.
        """
        self._covariates()
        return self.prevalences(at, ci_level)

    def marginal_effects(self, ci_level: float = 0.95, *, adjust: str | None = None) -> pd.DataFrame:
        """Each covariate's average effect on the probability of each class, through all the terms that it is in.

        It is the slope per unit of a numeric covariate, and the change from the first level for a categorical or
        two-valued one.
        """
        found = []
        for name, covariate in self._covariates().items():
            for label, to, start, length in self._changes(covariate):
                after, before = self._mean(_CLASSES, to), self._mean(_CLASSES, start)
                effect = Linearized((after[0] - before[0]) / length, (after[1] - before[1]) / length)
                table = self._described(self._class_rows(), effect, "real", ci_level)
                found.append(_labelled(table, {"variable": name, "change": label}))
        return with_adjusted(pd.concat(found, ignore_index=True), adjust)

    def _changes(self, covariate: Covariate) -> Iterator[tuple[str, Setting, Setting, float]]:
        """A label, two settings, and the distance between them."""
        frame, (columns, levels, is_discrete) = self._estimate.sample.selection.frame, covariate
        if levels is None:
            x = np.array([numbers(frame[column]) for column in columns])
            levels = pd.Index(np.unique(x))
            if len(levels) > 2 and not is_discrete:
                step = max(1e-5 * min(x.std(), x.min() if x.min() > 0 else np.inf), 1e-7 * x.std())
                above, below = (dict(zip(columns, x + sign * step, strict=True)) for sign in (1, -1))
                yield "per unit", above, below, 2 * step
                return
        first, *others = levels.tolist()
        for level in others:
            yield (
                f"{_plain(level)} vs {_plain(first)}",
                dict.fromkeys(columns, level),
                dict.fromkeys(columns, first),
                1.0,
            )

    def _covariates(self) -> dict[Hashable, Covariate]:
        """Those of the classes, by the caller's names."""
        aliases, found = dict(self._estimate.sample.account.roles.aliases), dict[Hashable, Covariate]()
        for prior in (prior for prior in self._estimate.spec.priors if isinstance(prior, Membership)):
            for design, stack in zip((own.design for own in prior.predictors), prior.stacks, strict=True):
                for source in stack.sources:
                    for column, name, levels in zip(source, stack.names, design.categories, strict=True):
                        own = found.setdefault(
                            aliases.get(column, column), Covariate([], levels, name in design.discrete)
                        )
                        own.columns.append(column)
        if not found:
            raise ValueError("No covariates predict class in this model. Fit it with covariates=.")
        return found

    def _settings_at(self, at: At | None) -> list[dict[Hashable, Any]]:
        if at is None:
            return [{}]
        if isinstance(at, Mapping):
            choices = [value if pd.api.types.is_list_like(value) else [value] for value in at.values()]
            at = pd.DataFrame(product(*choices), columns=list(at))
        at = as_frame(at) if hasattr(at, "schema") else at
        if not isinstance(at, pd.DataFrame) or not len(at):
            raise ValueError("at must be a DataFrame with some rows, or a dict such as {'age': [20, 40]}.")
        for name in at.columns:
            if name not in self._covariates():
                raise DataError(f"{name!r} is not a covariate of class. Choose from: {show(self._covariates(), 12)}.")
            if at[name].isna().any():
                raise DataError(f"at has a missing value of {name!r}. Give a value, or leave the covariate out.")
        return [{name: at[name].iloc[row] for name in at} for row in range(len(at))]

    def _averaged(self, average: Average, rows: pd.DataFrame, at: At | None, ci_level: float | None) -> pd.DataFrame:
        """A table of mean chances, for each known group and setting. Without a level, it has only the estimates."""
        groups, found = self._estimate.spec.known_groups, []
        for number, group in [(None, None)] if groups is None else enumerate(groups.levels.tolist()):
            for setting in self._settings_at(at):
                columns = {c: value for name, value in setting.items() for c in self._covariates()[name].columns}
                means = self._mean(average, columns, number, errors=ci_level is not None)
                if ci_level is None:
                    table = rows.assign(estimate=means.estimate[rows.index])
                else:
                    table = self._described(rows, means, "probability", ci_level).drop(columns=["z", "p"])
                found.append(_labelled(table, {"group": group, **setting} if groups else setting))
        return pd.concat(found, ignore_index=True)

    def _plain_prevalences(self) -> pd.DataFrame:
        """Without standard errors, which cost a compilation."""
        return self._averaged(_CLASSES, self._class_rows(), None, None)

    def _shares(self, ci_level: float = 0.95, slots: slice = slice(None)) -> pd.DataFrame:
        """In the whole sample, on average over some waves."""
        waves, (estimate, jacobian, note) = self._estimate.spec.structure.slots, self._mean(_CLASSES, {})
        means = (own.reshape(waves, len(own) // waves, *own.shape[1:])[slots].mean(0) for own in (estimate, jacobian))
        shares = Linearized(next(means), next(means), note if waves == 1 else "").take(slice(self.classes))
        return self._quantities.table(shares, "share", ci_level).drop(columns=["z", "p"]).set_axis(self._labels.index)

    def _mean(self, average: Average, setting: Setting, group: int | None = None, errors: bool = True) -> Linearized:
        """Over the sample or one known group, with some columns set. Classes are in the user's order."""
        spec, key = self._estimate.spec, (average.name, group)

        def compute() -> tuple:
            rows, weights = self._prior_rows(setting, group, average.of_groups)

            def mean(values: np.ndarray) -> np.ndarray:
                means = mean_over_rows(average.chances(spec.structure, spec.prior_terms(values, rows)), weights)
                return means / (means.sum(-1, keepdims=True) + 1e-300) if average.conditional else means

            means = mean(self._estimate.values)
            if not errors:
                return means.shape, means.ravel(), np.empty((means.size, 0))
            return means.shape, *self._analysis.linearize(mean, slice(spec.bounds[len(spec.priors)]))

        is_kept = not setting and (errors or key in self._estimate.kept)
        shape, *found = self._estimate.keep(key, compute) if is_kept else compute()
        positions = np.arange(np.prod(shape)).reshape(shape)
        for axis in average.class_axes:
            positions = positions.take([*self._order, *range(self.classes, shape[axis])], axis)
        return Linearized(*found).take(positions.ravel())

    def _prior_rows(self, setting: Setting, group: int | None, of_groups: bool) -> tuple[list[Rows], np.ndarray]:
        """The distinct rows that the priors read, and their weights."""
        spec, sample = self._estimate.spec, self._estimate.sample
        if setting and all(name in setting and np.ndim(setting[name]) == 0 for name in sample.account.roles.predictors):
            return [prior.encode(pd.DataFrame([setting])) for prior in spec.priors], np.ones(1)
        weights = sample.survey.totals
        if of_groups:
            weights = weights * (sample.per_group() / sample.weights.clip(1e-300))[sample.pattern]
        if group is not None and spec.known_groups is not None:
            weights = weights * (spec.known_groups.codes(sample.selection.frame) == group)
        if setting:
            frame = sample.selection.predictors.copy()
            for name, value in setting.items():
                frame[name] = value
            rows = [prior.encode(frame) for prior in spec.priors]
        else:
            rows, weights = (
                list(sample.rows[: len(spec.priors)]),
                np.bincount(sample.pattern, weights, len(sample.weights)),
            )
        example, pattern = distinct_rows(rows)
        return [own[:, example] for own in rows], np.bincount(pattern, weights)

    def _class_rows(self) -> pd.DataFrame:
        """Describes the classes that exist among the marginals, and is indexed by their positions there."""
        return pd.DataFrame({"latent_class": self._labels.index})

    def _described(self, rows: pd.DataFrame, quantities: Linearized, domain: str, ci_level: float) -> pd.DataFrame:
        return rows.reset_index(drop=True).join(self._quantities.table(quantities.take(rows.index), domain, ci_level))

    def _prepare_to_save(self) -> None:
        super()._prepare_to_save()
        _ = self.prevalences(), self._shares()

    def _covariate_table(self, of_class: bool = False) -> pd.DataFrame:
        ratios = self.odds_ratios()
        ratios = ratios[ratios["variable"] == "class"] if of_class else ratios
        parameters, labels = self.parameters().loc[ratios.index], self._item_labels
        table = tables.covariate_table(parameters, ratios, self._labels.index[self._labels.reference])
        return table.rename(index=lambda term: labels.get(term, term))


def _labelled(table: pd.DataFrame, labels: Setting) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(dict(labels), table.index), table], axis=1)


def _plain(level: Hashable) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)
