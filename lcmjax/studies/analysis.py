"""What a study does with each replicate."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from lcmjax.data.survey import SurveyColumns
from lcmjax.engine.settings import Settings
from lcmjax.enumeration.run import class_counts, test_names
from lcmjax.models.base import Model
from lcmjax.stepwise.run import method_of

_STEP_OPTIONS = (
    "outcome",
    "covariates",
    "method",
    "first_step",
    "transitions",
    "slopes",
    "pooled",
    "level",
    "fixed",
    "equal",
)


@dataclass(frozen=True, init=False, eq=False)
class Analysis:
    """A fit, an enumeration, a stepwise model, or your own function of a fit. Analyses with one first step share it.

    Parameters
    ----------
    model
        What is fitted. By default, the population's own model.
    classes
        Such as ``range(1, 6)``, to record how often each criterion picks each number.
    tests
        With `classes`, "vlmr" or "blrt", which pick the number before their first p-value above 0.05.
    then
        A function of the fit, whose classes are aligned to the truth, or of the fit and the data. It returns a number,
        a dict of numbers, a table with `estimate` and `se` such as `derive` gives, or another fit.
    truth
        True values by name, beside those that the population has under the same names.
    starts, finalists, algorithm, prior, weights, cluster, strata
        As for `Mixture.fit`.
    step
        Any of `three_step`'s outcome, covariates, method (or "two-step"), first_step, transitions, slopes, pooled,
        level, fixed and equal make it a stepwise analysis.

    Examples
    --------
    >>> Analysis(LCA(items, classes=3), starts=20, outcome="y", method="bch")
    >>> Analysis(LCA(items), classes=range(1, 6))
    """

    model: Model | None
    classes: tuple[int, ...] | None
    tests: tuple[str, ...]
    then: Callable[..., Any] | None
    truth: dict[str, float]
    settings: Settings
    design: SurveyColumns
    step: dict[str, Any]

    def __init__(
        self,
        model: Model | None = None,
        *,
        classes: Iterable[int] | None = None,
        tests: Iterable[str] | str = (),
        then: Callable[..., Any] | None = None,
        truth: Mapping[str, float] | None = None,
        starts: Any = "auto",
        finalists: int | None = None,
        algorithm: str = "em",
        prior: float = 0,
        weights: Hashable = None,
        cluster: Hashable = None,
        strata: Hashable = None,
        **step: Any,
    ) -> None:
        if not isinstance(model, Model | None) or not (then is None or callable(then)):
            raise TypeError("Analysis takes a model such as LCA(items, classes=3), and then= a function of its fit.")
        if not isinstance(truth, Mapping | None) or not all(isinstance(own, Real) for own in (truth or {}).values()):
            raise TypeError("truth must be a dict of numbers by name, such as {'gap': 0.5}.")
        if unknown := [name for name in step if name not in _STEP_OPTIONS]:
            raise TypeError(f"Analysis has no argument {unknown[0]!r}.")
        if step and step.get("method") != "two-step":
            step["method"] = method_of(step.get("method"), step.get("outcome"))
        tests = tuple(test_names(tests, ("vlmr", "blrt")))
        if (classes is not None and (step or then or truth)) or (classes is None and tests):
            raise ValueError("An enumeration has classes= and any tests=, but no then=, truth= or stepwise arguments.")
        vars(self).update(
            model=model,
            classes=None if classes is None else tuple(class_counts(classes)),
            tests=tests,
            then=then,
            truth=dict(truth or {}),
            settings=Settings(starts, finalists, 0, algorithm, None, prior, None, False),
            design=SurveyColumns(None, weights, cluster, strata),
            step=step,
        )

    @classmethod
    def of(cls, given: Any) -> Analysis:
        if isinstance(given, Analysis | Model):
            return given if isinstance(given, Analysis) else cls(given)
        if not callable(given):
            raise TypeError(f"Each analysis is a model, an Analysis or a function of a fit, not {given!r}.")
        return cls(then=given)
