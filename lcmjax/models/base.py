"""What every model does: take constraints, bind to data, and fit."""

import abc
import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from lcmjax.components.base import Component
from lcmjax.data.codebook import Codebook
from lcmjax.data.columns import as_frame, file_labels, listed, select
from lcmjax.data.layout import KnownGroups, check_labels, group_levels
from lcmjax.data.survey import SurveyColumns
from lcmjax.data.waves import Habits
from lcmjax.engine.driver import maximize
from lcmjax.engine.search import Search
from lcmjax.engine.settings import Settings
from lcmjax.errors import DataError, FitError
from lcmjax.models.parts import Grouping
from lcmjax.results.alignment import align_variables
from lcmjax.results.fit import Fit
from lcmjax.spec.constraints import Constraints
from lcmjax.spec.estimate import Estimate, contradiction
from lcmjax.spec.names import entries
from lcmjax.spec.sample import Roles, Sample, Selection
from lcmjax.spec.spec import Spec


@dataclass(frozen=True, init=False, repr=False)
class Model[Result: Fit](abc.ABC):
    title: ClassVar[str]
    _result: ClassVar[type[Fit]] = Fit

    classes: int | None
    constraints: Constraints
    grouping: Grouping

    def constrain(
        self, fixed: Mapping[str, float] | None = None, equal: Iterable[str | Iterable[str]] | str | None = None
    ) -> Self:
        """The same model with some parameters fixed or equal. In a name, ``*`` matches anything.

        Parameters
        ----------
        fixed
            Values by name, in the units of the data: ``{"prob[a=1]#2": 0.9, "mean[math]#1": 50}``.
        equal
            Each entry is a set of parameters that are equal to each other, as a pattern or a list:
            ``["var[math]#*", ["mean[a]#1", "mean[b]#1"]]``.
        """
        return self._changed(constraints=self.constraints.extended(fixed, equal))

    def parameter_names(self, data: pd.DataFrame, *, not_missing: Iterable[float] = ()) -> list[str]:
        """The names that `constrain` and `init` accept. Levels and terms are read from the data."""
        self._required_classes()
        model = self._for(data)
        spec = model._sized(model._bind(data, SurveyColumns(), not_missing)[0])
        return [entry.name for entry in entries(spec.cells, spec.classes)]

    def fit(
        self,
        data: pd.DataFrame,
        *,
        starts: int | Literal["auto"] = "auto",
        seed: int = 0,
        finalists: int | None = None,
        algorithm: Literal["em", "gradient"] = "em",
        init: Fit | Mapping[str, float] | pd.Series | None = None,
        prior: float = 0,
        frequencies: Hashable = None,
        weights: Hashable = None,
        cluster: Hashable = None,
        strata: Hashable = None,
        not_missing: Iterable[float] = (),
        device: Any = None,
        progress: bool | None = None,
    ) -> Result:
        """Find the maximum-likelihood solution from many starts.

        Parameters
        ----------
        data
            A row for each person. Missing items are handled by full-information maximum likelihood. Rows with no item,
            or without a covariate, are left out and counted.
        starts
            The exact number of starts. "auto" runs 192, and more (up to 960) until 12 reach the best log-likelihood.
            With free variances and no covariances, it then tries neighbours of the best.
        seed
            The same seed gives the same fit.
        finalists
            How many starts go on to convergence after a short screening. By default a quarter, and at least 8.
        algorithm
            Accelerated "em", or "gradient" for L-BFGS from the same starts.
        init
            One more start: a fit, or values by name. With ``starts=0`` it is the only one.
        prior
            A weak prior against estimates on a boundary: this many imaginary people, such as 1, who resemble the whole
            sample and are spread evenly over the classes. The reported log-likelihood leaves them out.
        frequencies
            A column that says how many people each row stands for.
        weights, cluster, strata
            The columns of a survey design. Sampling weights are scaled to sum to n. Clusters and strata change only
            the standard errors and tests. Rows that miss one of them are left out and counted.
        not_missing
            Numbers, such as 99, that look like missing-value codes in a numeric column but are real.
        device
            "cpu", "gpu", a `jax.Device`, or `Devices` for several. By default the GPU, if JAX has one.
        progress
            Whether to show a progress bar. By default one appears for slow fits in a terminal or a notebook.
        """
        classes = self._required_classes()
        if not isinstance(init, Fit | Mapping | pd.Series | None):
            raise TypeError(f"init must be a fit or a dict of values by name, not a {type(init).__name__}.")
        given = init._solution() if isinstance(init, Fit) else None if init is None else dict(init)
        settings = Settings(starts, finalists, seed, algorithm, given, prior, device, progress)
        design, model = SurveyColumns(frequencies, weights, cluster, strata), self._for(data)
        (fit,) = model._fit_each(*model._bind(data, design, not_missing), [classes], settings)
        if isinstance(fit, Exception):
            raise fit
        fit._warn()
        return fit

    def __repr__(self) -> str:
        return "\n  ".join([f"{self.title}, classes={self.classes}", *self._assumptions()])

    def _assumptions(self) -> list[str]:
        constraints = [f"Constraints: {self.constraints}"] if self.constraints else []
        return [*self._equations(), *self.grouping.describe(), *constraints]

    @abc.abstractmethod
    def _equations(self) -> list[str]:
        """What it assumes, for a summary."""

    @property
    @abc.abstractmethod
    def _roles(self) -> Roles:
        """The columns of `_table` that it reads, apart from the known groups."""

    @abc.abstractmethod
    def _components(self, book: Codebook, groups: KnownGroups | None) -> list[Component]:
        """The priors and the families, bound to the usable rows."""

    def _sized(self, bound: Spec) -> Spec:
        """The spec with this model's numbers of classes."""
        return bound.with_classes(self._required_classes())

    def _with_classes(self, classes: int) -> Self:
        return self._changed(classes=classes)

    def _for(self, data: pd.DataFrame) -> Self:
        """The model with whatever of its shape is read from the data."""
        return self

    def _table(
        self, data: pd.DataFrame, design: SurveyColumns, fitted: Habits | None
    ) -> tuple[pd.DataFrame, SurveyColumns]:
        """The data with a row for each person, and the design that the model implies."""
        return data, design

    def _required_classes(self) -> int:
        if self.classes is None:
            raise ValueError("The model has no number of classes. Give it classes=, or use enumerate_classes.")
        return self.classes

    def _changed(self, **fields: Any) -> Self:
        new = copy.copy(self)
        vars(new).update(fields)
        return new

    def _habits(self, frame: pd.DataFrame) -> Habits:
        return Habits({})

    def _select(self, data: pd.DataFrame, design: SurveyColumns, fitted: Habits | None = None) -> Selection:
        """`fitted` is given if these are new data to classify."""
        data, roles, column = as_frame(data), self._roles, self.grouping.column
        if column is not None:
            if column in (*roles.items, *roles.covariates):
                raise ValueError(
                    f"Column {column!r} gives the known groups, so it cannot also be an item or a covariate."
                )
            check_labels(select(data, [column])[column], "group")
            roles = roles._replace(covariates=(*roles.covariates, column))
        table, design = self._table(data, design, fitted)
        return replace(Selection.of(table, roles, design), labels=file_labels(data))

    def _bind(
        self, data: pd.DataFrame, design: SurveyColumns, not_missing: Iterable[float], template: dict | None = None
    ) -> tuple[Spec, Sample]:
        selection = self._select(data, design)
        if len(selection.frame) == 1:
            raise DataError("Only one row is usable, which is too few for a model. Check how the data were filtered.")
        selection.check_usable()
        return self._bind_selection(selection, not_missing, template)

    def _bind_selection(
        self, selection: Selection, not_missing: Iterable[float], template: dict | None = None
    ) -> tuple[Spec, Sample]:
        genuine = [float(value) for value in listed(not_missing)]
        selection.survey.check_weights(selection.frame, genuine)
        bound = self._bound(
            Codebook(selection.frame, genuine, frequencies=selection.survey.frequencies, template=template)
        )
        sample = Sample.collapse(bound.components, selection)
        # A layout that suits one replicate's gaps would be compiled anew for the next.
        is_general = template is not None and any(np.isnan(rows).any() for rows in sample.rows)
        return bound if is_general else bound.adapt(sample.rows), sample

    def _bound(self, book: Codebook) -> Spec:
        """The spec before it is sized."""
        column, groups = self.grouping.column, None
        if column is not None:
            groups = KnownGroups(column, book.learn(("groups", column), lambda rows: group_levels(rows[column])))
        return Spec.build(
            self._components(book, groups),
            groups=groups,
            book=replace(book, rows=None, frequencies=None, template=None),
        )

    def _spec(self, bound: Spec) -> Spec:
        return self.constraints.apply(self._sized(bound))

    def _fit_each(
        self, bound: Spec, sample: Sample, classes: Sequence[int], settings: Settings
    ) -> list[Result | ValueError | FitError]:
        """A fit for each number of classes, or the reason why there is none."""
        outcomes: dict[int, Any] = {}
        models, searches = {k: self if k == self.classes else self._with_classes(k) for k in classes}, {}
        for k, model in models.items():
            try:
                if k > (rows := (sample.weights > 0).sum()):
                    raise DataError(f"The data have only {rows} distinct rows, too few for {k} classes. Fit fewer.")
                searches[k] = Search(model._spec(bound), sample, settings)
            except ValueError as error:
                outcomes[k] = error
        for batch in _batches(searches):
            for k, found in zip(batch, maximize(list(batch.values()), settings), strict=True):
                outcomes[k] = models[k]._conclude(found, settings)
        return [outcomes[k] for k in classes]

    def _conclude(self, found: Estimate | FitError, settings: Settings) -> Any:
        """The fit, or the reason why there is none."""
        if isinstance(found, FitError):
            return found
        aligned = replace(found, values=align_variables(found))
        return contradiction(found) or self._result(self, aligned, replace(settings, checkpoint=None))


def _batches(searches: Mapping[int, Search]) -> list[dict[int, Search]]:
    """Searches that run together are told apart by their number of columns, which group classes can make equal."""
    batches: list[dict[int, Search]] = [{}]
    for k, search in searches.items():
        if any(other.spec.classes == search.spec.classes for other in batches[-1].values()):
            batches.append({})
        batches[-1][k] = search
    return batches
