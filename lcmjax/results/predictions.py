"""What a fit says about people: their classes, how certain those are, and new people like them."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.data import limits
from lcmjax.data.columns import select, show
from lcmjax.data.missing_codes import REMEDY, among_measurements
from lcmjax.data.survey import SurveyColumns
from lcmjax.data.waves import Habits
from lcmjax.engine.devices import find_device
from lcmjax.errors import DataError, check_choice, check_count, warn
from lcmjax.inference import criteria
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.uncertainty import KINDS, Kind
from lcmjax.results.alignment import match_classes, pair_rows
from lcmjax.results.fitted import Fitted
from lcmjax.spec.estimate import posteriors, seen_at_waves, sweep
from lcmjax.spec.initial import Solution
from lcmjax.spec.sample import NoRows, Sample, Selection
from lcmjax.spec.simulate import Columns, simulate
from lcmjax.spec.spec import Spec

_ENOUGH_VALUES = 20
"""Among fewer, a real value can stand as far out as a missing-value code."""


class Predictions(Fitted):
    @property
    def entropy(self) -> float:
        """Relative entropy, from 0 to 1. NaN for one class."""
        return self._entropy(0)

    def predict_proba(self, data: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each row's posterior probability of each class, on the index of `data`.

        Columns are matched by name. Without `data`, the rows are those of the fit. A row that a fit would leave out,
        such as one with no item answered, gets NaN.
        """
        sample, chances = self._posteriors(data)
        return sample.by_row(chances[0], self._labels.index)

    def predict(self, data: pd.DataFrame | None = None) -> pd.Series:
        """Each row's most likely class, or a missing value where `predict_proba` has NaN."""
        table = self.predict_proba(data)
        return pd.Series(self._class_column(modal(table)), table.index, name="latent_class")

    def simulate(self, n: int | None = None, *, seed: int, covariates: pd.DataFrame | None = None) -> pd.DataFrame:
        """Draw people with complete answers, in the codes of the data. `latent_class` holds their true class.

        Give `n`, and any covariates are drawn from the rows of the fit; or give `covariates`, one row a person.
        """
        rng, roles = np.random.default_rng(check_count("seed", seed, 0)), self._estimate.sample.account.roles
        if covariates is None:
            covariates = self._draw_covariates(rng, limits.SIMULATED.check(check_count("n", n)))
        elif n is not None and n != len(covariates):
            raise ValueError(f"n is {n}, but covariates has {len(covariates)} rows. Give one or the other.")
        else:
            covariates = select(covariates, roles.predictors)
            for column in covariates.columns[covariates.isna().any()]:
                raise DataError(f"Column {column!r} of covariates has missing values. Drop or fill those rows.")
        columns, classes = simulate(self._estimate.spec, self._values, covariates, rng)
        ordered = {name: columns[name] for name in (*covariates.columns, *roles.items) if name in columns}
        return self._simulated(ordered, covariates.index, classes)

    def align(self, other: Predictions) -> Self:
        """The same fit with its classes in the order of the most similar classes of `other`.

        Items pair by name or, if no name is common to both, by position. With equally many classes, the names and the
        reference class of `other` carry over.
        """
        if not isinstance(other, Predictions):
            raise TypeError(f"align takes another fit, not a {type(other).__name__}.")
        if other.classes != self.classes:
            return self.relabel(self._matching(other))
        return self.relabel(self._matching(other), other._labels.names, other._labels.reference + 1)

    def with_errors(self, kind: Kind) -> Self:
        """The same fit with another kind of standard error.

        "robust" (the default) is the sandwich of Mplus's MLR, "observed" the inverse information of its ML, and
        "outer_product" that of its MLF.
        """
        check_choice("kind", kind, tuple(KINDS))
        if kind != "robust" and self._estimate.sample.account.design.required:
            raise ValueError("Only robust standard errors are valid with sampling weights, clusters or strata.")
        return self._changed(_errors=kind)

    @property
    def _habits(self) -> Habits:
        return self._estimate.keep("habits", lambda: self._model._habits(self._estimate.sample.selection.frame))

    def _draw_covariates(self, rng: np.random.Generator, n: int) -> pd.DataFrame:
        if not self._estimate.sample.account.roles.predictors:
            return pd.DataFrame(index=pd.RangeIndex(n))
        selection = self._estimate.sample.selection
        rows = rng.choice(len(selection.frame), n, p=selection.survey.totals / selection.survey.totals.sum())
        return selection.predictors.iloc[rows].reset_index(drop=True)

    def _simulated(self, columns: Columns, index: pd.Index, classes: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(with_column(columns, "latent_class", self._class_column(classes[0])), index)

    def _sample_of(self, data: pd.DataFrame | None) -> tuple[Spec, Sample]:
        spec = self._estimate.spec
        if data is None:
            return spec, self._estimate.sample
        sample = Sample.collapse(spec.components, self._model._select(data, SurveyColumns(), self._habits))
        self._warn_of_codes(sample.selection)
        return spec.adapt(sample.rows), sample

    def _warn_of_codes(self, new: Selection) -> None:
        """As a fit checks its measurements. A prediction takes no `not_missing`, so this is only a warning."""
        spec = self._estimate.spec
        levels = [cell for cell in spec.profile_cells() if cell.kind == "prob"]
        labels = {getattr(self.model, "group", None), self.model.grouping.column, *(cell.variable for cell in levels)}
        for name in dict.fromkeys([*new.roles.items, *new.roles.covariates]):
            if name in labels or new.frame[name].dtype.kind not in "iuf":
                continue
            values, genuine = new.frame[name].dropna().to_numpy(float), spec.book.not_missing if spec.book else ()
            code = among_measurements(values, genuine) if len(values) >= _ENOUGH_VALUES else None
            # An item's later waves have no cells of their own under invariance.
            if code is not None and not any(cell.term == code for cell in levels):
                warn(
                    f"Column {name!r} holds {code:g}, far outside its other values, and it is taken as real. If it is "
                    f"a missing-value code, {REMEDY.format(code=code)}."
                )

    def _posteriors(self, data: pd.DataFrame | None) -> tuple[Sample, np.ndarray]:
        """By wave, class in the user's order, and pattern."""
        spec, sample = self._sample_of(data)
        chances = self._estimate.posteriors if data is None else posteriors(spec, self._estimate.values, sample)
        if (impossible := np.isnan(chances[0, 0])[sample.pattern]).any():
            row = show(sample.selection.frame.index[impossible], 1)
            raise DataError(f"Row {row} has a value that is impossible in every class. Correct it, or make it NaN.")
        return sample, chances[:, self._order]

    def _seen_weights(self, slot: int) -> Float[np.ndarray, " pattern"]:
        return self._estimate.sample.weights * seen_at_waves(self._estimate.spec, self._estimate.sample)[slot]

    def _entropy(self, slot: int) -> float:
        def relative() -> float:
            estimate, weights = self._estimate, self._seen_weights(slot)
            if estimate.spec.is_single:
                uncertainty = criteria.classification_entropy(estimate)
            else:
                uncertainty = criteria.uncertainty(estimate.posteriors[slot], weights)
            return criteria.relative_entropy(uncertainty, weights.sum(), self._slot_classes()[slot])

        return self._estimate.keep(("entropy", slot), relative)

    def _corresponds(self, other: Fitted) -> bool:
        """Whether the items pair up, so that the classes can be aligned."""
        return bool(pair_rows(self._estimate.spec.profile_cells(), other._estimate.spec.profile_cells())[0])

    def _with_rows(self, data: pd.DataFrame) -> Self:
        """A loaded fit, given back the data that it was fitted to."""
        old = self._estimate
        if not isinstance(old.sample, NoRows):
            return self
        sample = Sample.collapse(old.spec.components, self._model._select(data, old.sample.account.design, None))
        new = replace(old, spec=old.spec.adapt(sample.rows), sample=sample, device=find_device(None))
        loglik = sum(c.expected.logliks @ sample.weights[c.rows] for c in sweep(new.spec, new.values, sample))
        if sample.n != old.sample.n or sample.account.design_text != old.sample.account.design_text:
            raise DataError(f"These are not the data of the fit: its n is {old.sample.n:,}, or its design differs.")
        if not abs(loglik - old.loglik) < 1e-6 + 1e-10 * abs(loglik):
            raise DataError(
                f"These are not the data of the fit: its log-likelihood is {old.loglik:.3f}, and theirs {loglik:.3f}."
            )
        new.kept.update(old.kept)
        return self._changed(_estimate=new, _analysis=Analysis(new))

    def _matching(self, other: Fitted) -> list[int]:
        return [k + 1 for k in match_classes(self._estimate.spec, self._values, other._estimate.spec, other._values)]

    def _solution(self) -> Solution:
        spec = self._estimate.spec
        return Solution(spec.cells, spec.rebase(self._values, 0), self.proportions.to_numpy())

    def _class_column(self, positions: np.ndarray) -> Any:
        if self._labels.names:
            return pd.Categorical.from_codes(positions, self._labels.names)
        return pd.arrays.IntegerArray(positions + 1, positions < 0)


def modal(probabilities: pd.DataFrame) -> np.ndarray:
    """The position of each row's largest, or -1 for a row of NaN."""
    values = probabilities.to_numpy()
    return np.where(np.isnan(values[:, 0]), -1, values.argmax(1))


def with_column[Table: (Columns, pd.DataFrame)](data: Table, name: str, values: Any) -> Table:
    """Adds it in place, under a name that the user's own columns do not have."""
    while name in data:
        name += "_"
    data[name] = values
    return data
