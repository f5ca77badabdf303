"""The core of a fitted model: its statistics, its predictions and the labels of its classes."""

import abc
import copy
import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from lcmjax.components.base import Values
from lcmjax.data.survey import SurveyColumns
from lcmjax.data.waves import Habits
from lcmjax.engine.devices import find_device
from lcmjax.engine.settings import Settings
from lcmjax.inference import criteria
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.identification import level_counts
from lcmjax.inference.uncertainty import Kind
from lcmjax.report.text import Text, count
from lcmjax.results.labels import Labels, is_uneven
from lcmjax.results.quantities import Quantities
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.sample import Selection
from lcmjax.storage import archive, records


class Model(Protocol):
    """What a fit needs to know of the model that made it."""

    @property
    def title(self) -> str: ...

    def _assumptions(self) -> list[str]: ...

    def _select(self, data: pd.DataFrame, design: SurveyColumns, fitted: Habits | None) -> Selection: ...

    def _habits(self, frame: pd.DataFrame) -> Habits: ...


class Fitted(abc.ABC):
    def __init__(self, model: Model, estimate: Estimate, settings: Settings) -> None:
        self._model, self._estimate, self._settings = model, estimate, settings
        self._analysis, self._labels = Analysis(estimate), Labels.by_size(estimate)
        self._errors: Kind = "robust"

    @property
    def model(self) -> Any:
        return self._model

    @property
    def classes(self) -> int:
        return self._estimate.spec.measured_classes

    @property
    def loglik(self) -> float:
        return self._estimate.loglik

    @property
    def n_obs(self) -> int:
        """The number of people used: rows, or the sum of their frequencies."""
        return self._estimate.sample.n

    @property
    def left_out(self) -> dict[str, int]:
        """The number of people left out, by reason."""
        return dict(self._estimate.sample.account.left_out)

    @cached_property
    def n_params(self) -> int:
        """The number of free parameters, including those estimated at a boundary."""
        return self._estimate.spec.table.n_free

    @property
    def converged(self) -> bool:
        return self._estimate.converged

    @property
    def identified(self) -> bool:
        """False if other estimates would fit the data exactly as well."""
        return self._analysis.unidentified(thorough=level_counts(self._estimate.spec) is None) is None

    @property
    def device(self) -> str:
        return self._estimate.keep("device", lambda: str(self._estimate.device.device_kind))

    @property
    def scaling_factor(self) -> float:
        """The scaling correction of Mplus's MLR, which is near 1 if the model is right. NaN if it is not identified."""
        return self._analysis.uncertainty.scaling_factor

    @property
    def criteria(self) -> pd.Series:
        """AIC, BIC, aBIC, CAIC, AWE and ICL. Lower is better."""
        return criteria.criteria(self._estimate, self.n_params)

    @property
    def proportions(self) -> pd.Series:
        """The share of each class."""
        return pd.Series(self._estimate.proportions[self._order], self._labels.index, name="proportion")

    @property
    def starts(self) -> pd.DataFrame:
        """One row for each start: its `kind`, `loglik`, `steps`, `status`, and whether it reached the `best`."""
        columns = self._estimate.starts
        return pd.DataFrame(columns, pd.RangeIndex(1, len(columns["best"]) + 1, name="start"), copy=True)

    def relabel(
        self,
        order: Iterable[Hashable] | None = None,
        names: Iterable[str] | None = None,
        reference: Hashable = None,
        *,
        items: Mapping[Hashable, str] | None = None,
    ) -> Self:
        """The same fit with its classes renumbered or named.

        Parameters
        ----------
        order
            The present classes in their new order: ``[3, 1, 2]`` makes class 3 the first.
        names
            A name for each class, in the new order.
        reference
            The class, by its new number or name, that logits are compared with. By default, the first.
        items
            ``{column: label}``, for tables and plots. By default, the variable labels of the file, if it had any.
        """
        if (order is not None or reference is not None) and is_uneven(self._estimate.spec):
            raise ValueError("The waves have different numbers of classes, so their order and reference are fixed.")
        roles = self._estimate.sample.account.roles
        known = {cell.variable for cell in self._estimate.spec.cells} | {
            *roles.items,
            *roles.covariates,
            *dict(roles.aliases).values(),
        }
        if unknown := [item for item in items or () if item not in known]:
            raise ValueError(f"items labels {unknown[0]!r}, which the model does not have.")
        labels = replace(self._labels, items=(*self._labels.items, *(items or {}).items()))
        return self._changed(_labels=labels.change(order, names, reference))

    @abc.abstractmethod
    def summary(self) -> Text:
        """What was assumed and what was found."""

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _size(self) -> str:
        return count(self.classes, "class")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its standard errors and without anybody's answers, to a file that `load` reads."""
        archive.write(path, "fit", self._record())

    def _record(self) -> dict[str, Any]:
        self._prepare_to_save()
        return records.of_estimate(self._estimate, self._settings) | {
            "model": self._model,
            "labels": self._labels,
            "errors": self._errors,
        }

    def _prepare_to_save(self) -> None:
        """Work out everything that is shown later and needs the rows."""
        _ = self.device, self.summary()
        with suppress(ValueError):  # A weighted step has none.
            _ = self.criteria

    @property
    def _item_labels(self) -> dict[Hashable, str]:
        return self._estimate.sample.account.labels | dict(self._labels.items)

    def _with_item_labels(self, table: pd.DataFrame) -> pd.DataFrame:
        """A label that two items share is told apart by their names."""
        given = self._item_labels
        labels = pd.Series({item: given.get(item) or item for item in table["variable"].unique()}, dtype=object)
        shared = labels.duplicated(keep=False)
        labels[shared] = [f"{label} ({item})" for item, label in labels[shared].items()]
        if "level" in table:
            pairs = zip(table["variable"], table["level"], strict=True)
            table = table.assign(level=pd.Series([given.get(pair, pair[1]) for pair in pairs], table.index, object))
        is_labelled = [bool(given.get(item)) for item in table["variable"]]
        return table.assign(variable=table["variable"].map(labels).astype(object), is_labelled=is_labelled)

    def _changed(self, **fields: Any) -> Self:
        new = object.__new__(type(self))
        vars(new).update(vars(self), **fields)
        vars(new).pop("_quantities", None)
        return new

    def __getstate__(self) -> dict[str, Any]:
        """For `pickle` and `copy`, which cannot take a device. The copy computes on the default one."""
        _ = self.device
        estimate, analysis = copy.copy(self._estimate), copy.copy(self._analysis)
        vars(estimate)["device"], analysis.estimate = None, estimate
        vars(analysis).pop("uncertainty", None)
        settings = replace(self._settings, device=None)
        return vars(self._changed(_estimate=estimate, _analysis=analysis, _settings=settings))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self._estimate)["device"] = find_device(None)

    @cached_property
    def _quantities(self) -> Quantities:
        return Quantities(self._analysis, self._labels, self._errors, self._degrees_of_freedom)

    @property
    def _degrees_of_freedom(self) -> float:
        """Of the t distribution behind tests and intervals. As in Mplus, they are normal."""
        return np.inf

    @property
    def _order(self) -> list[int]:
        return list(self._labels.order)

    @property
    def _values(self) -> Values:
        """The estimates in the user's class order."""
        return self._labels.viewer(self._estimate.spec)(self._estimate.values)

    def _slot_classes(self) -> list[int]:
        """The number of classes at each wave."""
        return self._estimate.spec.slot_classes
