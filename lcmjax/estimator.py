"""A mixture model as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
lazy from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
lazy from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from lcmjax.data.columns import as_frame
from lcmjax.data.extras import optional
from lcmjax.errors import check_count
from lcmjax.models.mixture import Mixture
from lcmjax.models.named import LCA, LPA
from lcmjax.results.predictions import modal
from lcmjax.spec.estimate import sweep

optional("sklearn", "MixtureEstimator", extra="sklearn")


class MixtureEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityMixin, BaseEstimator):
    """A mixture model for `Pipeline` and `GridSearchCV`. Classes are numbered from 0 here, largest first.

    Parameters
    ----------
    model
        An `LCA`, `LPA` or `Mixture`, which finds its columns by name; or "lca" or "lpa", of all the columns.
    classes
        The number of classes. By default the model's own, or 2 if it has none.
    starts, seed
        As for `Mixture.fit`.
    options
        Other arguments of `Mixture.fit`, such as ``{"prior": 1}``.

    Attributes
    ----------
    fit_
        The `Fit`, with its tables and plots. Its class 1 is class 0 here.
    """

    def __init__(
        self,
        model: Mixture | Literal["lca", "lpa"] = "lpa",
        classes: int | None = None,
        *,
        starts: int | Literal["auto"] = "auto",
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.classes = classes
        self.starts = starts
        self.seed = seed
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to the rows of `X`. `y` is ignored."""
        data, options = self._frame(X, reset=True), dict(self.options or {})
        for name in {"frequencies", "weights"} & set(options):
            raise ValueError(f"options cannot hold {name}, since scores count each row once. Use the model's own fit.")
        model = {"lca": LCA, "lpa": LPA}[self.model](data.columns) if self.model in ("lca", "lpa") else self.model
        if not isinstance(model, Mixture):
            raise ValueError(f"model must be 'lca', 'lpa', or an LCA, LPA or Mixture, not {model!r}.")
        classes = (model.classes or 2) if self.classes is None else check_count("classes", self.classes)
        self.fit_ = model._with_classes(classes).fit(data, starts=self.starts, seed=self.seed, **options)
        self._columns, self._n_features_out = data.columns, classes
        return self

    def predict_proba(self, X: Any) -> Float[np.ndarray, "row cls"]:
        """Posterior probabilities. A row that a fit would leave out, such as one with no item, gets NaN."""
        data = self._frame(X)
        return self.fit_.predict_proba(data).to_numpy(copy=True)

    def transform(self, X: Any) -> Float[np.ndarray, "row cls"]:
        """The posterior probabilities, as features for a later step."""
        return self.predict_proba(X)

    def predict(self, X: Any) -> Int[np.ndarray, " row"]:
        """The most likely class, or -1 where `predict_proba` has NaN."""
        return modal(pd.DataFrame(self.predict_proba(X)))

    def fit_predict(self, X: Any, y: Any = None) -> Int[np.ndarray, " row"]:
        return self.fit(X).predict(X)

    def score_samples(self, X: Any) -> Float[np.ndarray, " row"]:
        """Each row's log-likelihood, or NaN where `predict_proba` has NaN."""
        data = self._frame(X)
        spec, sample = self.fit_._sample_of(data)
        logliks = [chunk.expected.logliks for chunk in sweep(spec, self.fit_._estimate.values, sample)]
        return sample.by_row(np.concatenate([[], *logliks])[None], pd.RangeIndex(1))[0].to_numpy(copy=True)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the usable rows. Higher is better."""
        return float(np.nanmean(self.score_samples(X)))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on the usable rows. Lower is better."""
        logliks = self.score_samples(X)
        return float(-2 * np.nansum(logliks) + self.fit_.n_params * np.log(np.sum(~np.isnan(logliks))))

    def _frame(self, X: Any, reset: bool = False) -> pd.DataFrame:
        """An array takes the column names of the fit."""
        if not reset:
            check_is_fitted(self, "fit_")
        is_table = isinstance(X, pd.DataFrame) or hasattr(X, "to_pandas")
        X = as_frame(X) if is_table else check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X if is_table else pd.DataFrame(X, columns=None if reset else self._columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
