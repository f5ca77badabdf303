"""The public calls."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import pandas as pd

from lcmjax.data.columns import as_frame
from lcmjax.engine.driver import maximize
from lcmjax.engine.search import Search
from lcmjax.engine.settings import Settings
from lcmjax.errors import FitError, check_choice
from lcmjax.inference.analysis import Analysis
from lcmjax.models.transition import Formula
from lcmjax.results.fit import Fit
from lcmjax.spec.estimate import Estimate
from lcmjax.stepwise.admissible import settle
from lcmjax.stepwise.first import aligned, first_fits
from lcmjax.stepwise.influence import CorrectedAnalysis
from lcmjax.stepwise.methods import METHODS, is_corrected
from lcmjax.stepwise.models import weighted
from lcmjax.stepwise.people import People, gather
from lcmjax.stepwise.provenance import provenance, shared_labels
from lcmjax.stepwise.request import Request
from lcmjax.stepwise.result import StepFit, StepTransitionFit

_STARTS = 16
"""Beside the one that leaves the classes to the first step, where outcomes can give a likelihood several maxima."""


def three_step(
    fit: Fit | Mapping[Hashable, Fit],
    data: pd.DataFrame,
    outcome: Any = None,
    *,
    covariates: Formula | Mapping[Hashable, Formula] = None,
    method: Literal["ml", "bch", "proportional", "modal"] | None = None,
    **options: Any,
) -> StepFit:
    """Relate the classes of a fit to covariates and outcomes, or estimate transitions, without refitting it.

    Parameters
    ----------
    fit
        The first step, without covariates: any fit, or ``{wave: fit}`` for separate fits of each wave.
    data
        The data that were fitted, in any order, with the other variables. Rows are matched by index.
    outcome
        A column, a formula such as ``"y ~ x"``, a family, or a list of those; with waves, also ``{wave: ...}``.
        A column with two values, text or categories is categorical, and any other continuous; for counts give
        `Poisson`. Controls of an outcome go in its formula.
    covariates
        What predicts class, or with waves the first class and the transitions: a formula, or ``{wave: formula}``.
    method
        "bch" (the default with an outcome) and "ml" (the default without) correct for errors of classification.
        "modal" and "proportional" do not, and understate every relation.
    first_step : {"estimated", "known"}
        Standard errors carry the uncertainty of the first step by default. "known" gives Mplus's.
    transitions : {"free", "stationary", "independent"}
        With waves. By default they are independent for an outcome alone, the fit's own with covariates, and else free.
    slopes : {"shared", "by_origin"}
        Of covariates on a transition.
    pooled : bool
        Whether the waves share the outcome's parameters. By default they do for one outcome in long data.
    level : {"individuals", "groups"}
        Which classes of a two-level fit to use.
    weights, cluster, strata
        By default the fit's, and a two-level fit's groups are its clusters. Give another column, or False for none.
    fixed, equal
        Constraints on this step, as for `Mixture.constrain`, such as ``equal="var[y]#*"``.
    starts, seed, prior, not_missing, device, progress
        As for `Mixture.fit`. Only a likelihood with outcomes takes random starts, 16 by default.
    """
    return _run(prepare(None, fit, data, outcome, covariates, method_of(method, outcome), **options))


def two_step(
    fit: Fit | Mapping[Hashable, Fit],
    data: pd.DataFrame,
    outcome: Any = None,
    *,
    covariates: Formula | Mapping[Hashable, Formula] = None,
    **options: Any,
) -> StepFit:
    """Estimate the same relations as `three_step` from the items themselves, with their parameters held at the fit's.

    Nobody is assigned to a class (Bakk and Kuha 2018). The arguments are those of `three_step`, apart from `method`.
    """
    if "method" in options:
        raise TypeError("two_step is one method, so it takes no method=. For the others, use three_step.")
    return _run(prepare(None, fit, data, outcome, covariates, "two-step", **options))


def method_of(method: str | None, outcome: Any) -> str:
    chosen = ("ml" if outcome is None else "bch") if method is None else str(method).lower()
    check_choice("method", chosen, ("ml", "bch", "proportional", "modal"))
    return chosen


class Prepared(NamedTuple):
    """A later step that is ready to be searched."""

    request: Request
    people: People
    first_step: str
    search: Search
    settings: Settings

    def finish(self, found: Estimate | FitError) -> StepFit:
        request, people, method = self.request, self.people, self.request.method
        estimate = settle(self.search, found, self.settings, method == "bch")
        estimate.kept["step"] = provenance(request, people, self.first_step)
        carried = is_corrected(method, self.first_step)
        analysis = CorrectedAnalysis(estimate, people.lineage) if carried else Analysis(estimate)
        result = (StepTransitionFit if request.has_waves else StepFit)(people.model, estimate, self.settings)
        return result._changed(_analysis=analysis, _labels=shared_labels(request), _people=people)


def _run(prepared: Prepared) -> StepFit:
    result = prepared.finish(*maximize([prepared.search], prepared.settings))
    result._warn()
    return result


def prepare(
    template: dict | None,
    fit: Any,
    data: pd.DataFrame,
    outcome: Any,
    covariates: Any,
    method: str,
    *,
    first_step: str = "estimated",
    transitions: str | None = None,
    slopes: str = "shared",
    pooled: bool | None = None,
    level: str = "individuals",
    weights: Hashable = None,
    cluster: Hashable = None,
    strata: Hashable = None,
    fixed: Mapping[str, float] | None = None,
    equal: Iterable[str | Iterable[str]] | str | None = None,
    starts: int | None = None,
    seed: int = 0,
    prior: float = 0,
    not_missing: Iterable[float] = (),
    device: Any = None,
    progress: bool | None = None,
) -> Prepared:
    check_choice("first_step", first_step, ("estimated", "known"))
    check_choice("level", level, ("individuals", "groups"))
    if starts and METHODS[method].is_weighted:
        raise ValueError(f"method={method!r} has one solution, so it takes no starts. Leave them out.")
    default = _STARTS * (outcome is not None and not METHODS[method].is_weighted)
    settings = Settings(default if starts is None else starts, None, seed, "em", {}, prior, device, progress)
    data, overrides = as_frame(data), {"weights": weights, "cluster": cluster, "strata": strata}
    fits = aligned({wave: own._with_rows(data) for wave, own in first_fits(fit, method, level).items()})
    request = Request(fits, data, method, level, covariates, outcome, transitions, slopes, pooled, overrides)

    people = gather(request)
    model = people.model.constrain(fixed, equal)
    bound, sample = model._bind_selection(people.selection, not_missing, template)
    spec = weighted(model._spec(bound)) if METHODS[method].is_weighted else model._spec(bound)
    return Prepared(request, people._replace(model=model), first_step, Search(spec, sample, settings), settings)
