"""Bootstrap draws, searched side by side on the lane pool. A draw depends only on the seed and its number."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float
lazy from scipy.special import betaincinv

from lcmjax.components.base import Values
from lcmjax.engine.driver import maximize
from lcmjax.engine.progress import Progress
from lcmjax.engine.search import Hints, Search
from lcmjax.engine.settings import Settings
from lcmjax.errors import FitError
from lcmjax.report.text import Shown, Text, count, p_value, sections
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.sample import Sample, Selection
from lcmjax.spec.simulate import simulate

_RETRIES = 2
"""Each with four times the starts."""
_BATCH_BYTES = 2e8


@dataclass(frozen=True, repr=False)
class BootstrapTest(Shown):
    statistic: float
    """Twice the difference of the log-likelihoods."""
    p: float
    """(1 + exceedances) / (1 + draws)."""
    p_interval: tuple[float, float]
    """A 95% interval for the p-value that infinitely many draws would give."""
    draws: int
    """Those that succeeded."""
    exceedances: int
    retried: int
    failed: int
    """Draws that had no usable solution after the retries, and are left out."""
    statistics: Float[np.ndarray, " draw"]

    def summary(self) -> Text:
        """The test, and what became of the draws."""
        return sections(
            f"Bootstrap likelihood-ratio test: 2 x LL difference = {self.statistic:.3f}, {p_value(self.p, 'p')} "
            f"(reached by {self.exceedances} of {count(self.draws, 'draw')}; {self.retried} retried, "
            f"{self.failed} failed)"
        )


def check_simple_sample(sample: Sample) -> None:
    if sample.block:
        raise ValueError("The bootstrap likelihood-ratio test is not available for two-level models. Use the criteria.")
    if sample.survey.is_complex:
        raise ValueError(
            "The bootstrap likelihood-ratio test draws independent, equally weighted people, so it is not valid with "
            "sampling weights, clusters or strata. Use VLMR or the criteria."
        )


def bootstrap_test(null: Estimate, larger: Estimate, draws: int, settings: Settings) -> BootstrapTest:
    """Draws from `null` keep the covariates and the missing cells of the data."""
    check_simple_sample(null.sample)
    selection = null.sample.selection
    people = np.repeat(np.arange(len(selection.frame)), selection.survey.frequencies.astype(int))
    predictors, items = selection.predictors.iloc[people].reset_index(drop=True), list(selection.roles.items)
    missing = selection.frame[items].isna().to_numpy()[people]

    def draw(rng: np.random.Generator) -> Sample:
        columns = simulate(null.spec, null.values, predictors, rng, dict(zip(items, missing.T, strict=True)))[0]
        return Sample.collapse(null.spec.components, Selection.whole(pd.DataFrame(columns), selection.roles))

    def usable(fits: Sequence[Estimate]) -> bool:
        return fits[1].loglik >= fits[0].loglik - 0.01

    polish = not (null.float32_suffices and larger.float32_suffices)
    hints = [Hints(_inside(null), None, polish), Hints(None, _inside(null) if null.spec.is_single else None, polish)]
    found = _search_draws([null, larger], hints, draw, usable, draws, settings)
    results = [(np.nan if fits is None else 2 * (fits[1].loglik - fits[0].loglik), tries) for fits, tries in found]
    statistics, tries = np.array(results).T
    statistics = statistics[~np.isnan(statistics)].clip(0)
    observed, done = 2 * (larger.loglik - null.loglik), len(statistics)
    if not done:
        raise FitError(f"None of the {draws} bootstrap draws had a usable solution for both models.")
    above = int((statistics >= observed - 1e-3).sum())
    low = float(betaincinv(above, done - above + 1, 0.025)) if above else 0.0
    high = float(betaincinv(above + 1, done - above, 0.975)) if above < done else 1.0
    p, retried = (1 + above) / (1 + done), int((tries > 0).sum())
    return BootstrapTest(observed, p, (low, high), done, above, retried, draws - done, statistics)


def resampled_values(estimate: Estimate, draws: int, settings: Settings) -> list[Values]:
    """The estimates from resampled people or clusters, without the draws that failed."""
    sample = estimate.sample

    def draw(rng: np.random.Generator) -> Sample:
        return replace(sample, weights=np.bincount(sample.pattern, sample.survey.resample(rng)))

    def usable(fits: Sequence[Estimate]) -> bool:
        return fits[0].converged

    found = _search_draws([estimate], [Hints(_inside(estimate))], draw, usable, draws, settings)
    return [fits[0].values for fits, _ in found if fits is not None]


def _inside(estimate: Estimate) -> Values:
    """The estimates, moved off the boundaries, where EM could not leave them."""
    table = estimate.spec.table
    return table.impose(np.maximum(estimate.values, np.where(table.is_probability, 1e-3, -np.inf)))


def _search_draws(
    models: Sequence[Estimate],
    hints: Sequence[Hints],
    draw: Callable[[np.random.Generator], Sample],
    usable: Callable[[Sequence[Estimate]], bool],
    draws: int,
    settings: Settings,
) -> Iterator[tuple[Sequence[Estimate] | None, int]]:
    """For each draw, every model's fit (or None) and the number of retries."""
    spec, sample = models[0].spec, models[0].sample
    row_bytes = 24 * sum(len(own) for own in spec.features(sample.rows, slice(1)) if own is not None)
    together = int(np.clip(_BATCH_BYTES / (row_bytes * sample.n), 1, 50))
    assert isinstance(settings.starts, int)
    with closing(Progress(settings.progress, "draws")) as bar:
        for first in range(0, draws, together):
            numbers = range(first, min(first + together, draws))
            streams = {n: np.random.default_rng([settings.seed, models[-1].spec.classes, n]) for n in numbers}
            waiting = {n: draw(rng) for n, rng in streams.items()}
            results: dict[int, tuple[Sequence[Estimate] | None, int]] = dict.fromkeys(numbers, (None, _RETRIES))
            for tries in range(1 + _RETRIES):
                quiet = replace(settings, starts=settings.starts * 4**tries, progress=False)
                searches = [
                    Search(model.spec, drawn, replace(quiet, seed=int(streams[n].integers(2**32))), hint)
                    for n, drawn in waiting.items()
                    for model, hint in zip(models, hints, strict=True)
                ]
                outcomes = iter(maximize(searches, quiet))
                for n in list(waiting):
                    fits = [fit for fit in [next(outcomes) for _ in models] if isinstance(fit, Estimate)]
                    if len(fits) == len(models) and usable(fits):
                        results[n] = fits, tries
                        del waiting[n]
            yield from results.values()
            bar.show(numbers.stop, draws)
