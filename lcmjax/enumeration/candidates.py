"""One model's fits over a range of classes, and the tests between neighbours."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

from lcmjax.engine.settings import Settings
from lcmjax.errors import FitError
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.contingency import AnswerTable
from lcmjax.inference.vlmr import vlmr_test
from lcmjax.models.base import Model
from lcmjax.report.text import count
from lcmjax.results import notes
from lcmjax.results.comparison import blrt
from lcmjax.results.fit import Fit
from lcmjax.results.two_level import TwoLevelFit
from lcmjax.spec.sample import NoRows, Sample
from lcmjax.spec.spec import Spec

TEST_COLUMNS = {
    "g2": ("G2", "df", "G2_p", "pearson", "pearson_p", "G2_AIC", "G2_BIC", "G2_aBIC", "G2_CAIC"),
    "vlmr": ("vlmr_p", "lmr_p", "vuong_p"),
    "blrt": ("blrt_p", "blrt_draws"),
}


@dataclass
class Candidate:
    model: Hashable
    """Its name, or None if the enumeration has only one."""
    classes: int
    sample: Sample
    outcome: Fit | Exception
    problems: list[notes.Problem] = field(default_factory=list)
    row: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return ("" if self.model is None else f"{self.model}, ") + count(self.classes, "class")

    @property
    def usable(self) -> bool:
        return not any(problem.disqualifies for problem in self.problems)

    def record(self) -> dict[str, Any]:
        fit = self.outcome if isinstance(self.outcome, Fit) else None
        return {
            "model": self.model,
            "classes": self.classes,
            "sample": self.sample.account,
            "fit": fit and fit._record(),
            "problems": [[own.flag, own.message, own.disqualifies] for own in self.problems],
            "row": self.row,
        }

    @classmethod
    def restored(cls, record: dict[str, Any], fit: Fit | None) -> Self:
        problems = [notes.Problem(flag, message, disqualifies=bad) for flag, message, bad in record["problems"]]
        sample, outcome = cast(Sample, NoRows(record["sample"])), fit or FitError(problems[0].message)
        return cls(record["model"], record["classes"], sample, outcome, problems, record["row"])


@dataclass(frozen=True)
class Series:
    """A model that is bound to the data, with what is asked of it."""

    name: Hashable
    model: Model
    spec: Spec
    sample: Sample
    classes: Sequence[int]
    tests: Collection[str]

    @property
    def counts(self) -> list[int]:
        """A test of K classes needs K - 1, even if that is not asked for."""
        below = [k - 1 for k in self.classes if k > 1 and {"vlmr", "blrt"} & {*self.tests}]
        return sorted({*self.classes, *below})

    def run(self, settings: Settings, blrt_options: dict[str, int]) -> list[Candidate]:
        outcomes = self.model._fit_each(self.spec, self.sample, self.counts, settings)
        return self.judge(dict(zip(self.counts, outcomes, strict=True)), settings, blrt_options)

    def judge(self, outcomes: dict[int, Any], settings: Settings, blrt_options: dict[str, int]) -> list[Candidate]:
        fits = {k: fit for k, fit in outcomes.items() if isinstance(fit, Fit)}
        thorough = "vlmr" in self.tests and len(fits) > 1
        derivatives = Analysis.together([fit._analysis for fit in fits.values()]) if thorough else []
        cross = {k: own.with_previous for k, own in zip(fits, derivatives, strict=False)}
        candidates = {k: self._candidate(k, outcome, thorough) for k, outcome in outcomes.items()}
        answers = AnswerTable(self.spec, self.sample) if "g2" in self.tests else None
        for k in fits.keys() & {*self.classes}:
            row = candidates[k].row
            if answers is not None:
                row |= answers.goodness_of_fit(fits[k]._estimate)
            if not (k - 1 in fits and candidates[k].usable and candidates[k - 1].usable):
                continue
            if (covariance := cross.get(k)) is not None:
                test = vlmr_test(fits[k - 1]._analysis, fits[k]._analysis, covariance)
                row |= {"vlmr_p": test.p, "lmr_p": test.lmr_p, "vuong_p": test.vuong_p}
            if "blrt" in self.tests:
                larger = fits[k]._changed(_settings=settings)  # The draws share the checkpoint.
                drawn = blrt(fits[k - 1], larger, **blrt_options, seed=settings.seed, progress=settings.progress)
                row |= {"blrt_p": drawn.p, "blrt_draws": drawn.draws}
        return [candidates[k] for k in self.classes]

    def _candidate(self, classes: int, fit: Fit | Exception, thorough: bool) -> Candidate:
        if not isinstance(fit, Fit):
            n_params = (
                None if self.model.constraints else self.model._with_classes(classes)._sized(self.spec).table.n_free
            )
            problems = [notes.Problem("failed", str(fit))]
            return Candidate(self.name, classes, self.sample, fit, problems, {"n_params": n_params})
        starts, smallest = fit._estimate.starts, fit._estimate.proportions.min()
        converged = (starts["status"] == "converged").sum()
        row = {
            "n_params": fit.n_params,
            "loglik": fit.loglik,
            "pct_converged": 100 * converged / sum(own not in ("screened out", "merged") for own in starts["status"]),
            "pct_replicated": 100 * starts["best"].sum() / max(converged, 1),
            **fit.criteria.to_dict(),
            "entropy": fit.entropy,
            "smallest_n": round(smallest * fit.n_obs),
            "smallest_pct": 100 * smallest,
        }
        if isinstance(fit, TwoLevelFit):
            row |= {"group_classes": fit.group_classes, "group_entropy": fit.group_entropy}
        return Candidate(self.name, classes, self.sample, fit, fit._problems(thorough), row)
