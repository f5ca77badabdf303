"""What takes several fits: tests between them, and their profiles side by side."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lcmjax.data import limits
from lcmjax.errors import ConvergenceWarning, check_count, warn
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.likelihood_ratio import Comparison, check_comparable, likelihood_ratio_test
from lcmjax.inference.resampling import BootstrapTest, bootstrap_test
from lcmjax.inference.vlmr import VLMRTest, vlmr_test
from lcmjax.report.text import count
from lcmjax.results.fit import Fit
from lcmjax.results.fitted import Fitted
from lcmjax.spec.spec import Spec
lazy from lcmjax.report import plots

BLRT_DRAWS = 199
BLRT_STARTS = 40


def compare(nested: Fitted, full: Fitted) -> Comparison:
    """The likelihood-ratio test of two nested models with the same classes and rows, and their criteria.

    `statistic`, `df` and `p` are the Satorra-Bentler scaled test, unless neither fit has robust standard errors.
    `plain_statistic` and `plain_p` are the unscaled one. That the models are nested is for you to ensure.
    """
    _check_fits([nested, full], Fitted)
    return likelihood_ratio_test(nested._analysis, full._analysis, "robust" in (nested._errors, full._errors))


def vlmr(smaller: Fit, larger: Fit) -> VLMRTest:
    """The Vuong-Lo-Mendell-Rubin test of one model with K - 1 against K classes. A small `p` favours K."""
    _check_adjacent(smaller, larger)
    cross = Analysis.together([smaller._analysis, larger._analysis])[1].with_previous
    for fit in (smaller, larger):
        if reason := fit._analysis.unidentified(thorough=True):
            raise ValueError(f"The model with {count(fit.classes, 'class')} is not identified: {reason}.")
    assert cross is not None
    return vlmr_test(smaller._analysis, larger._analysis, cross)


def blrt(
    smaller: Fit,
    larger: Fit,
    draws: int = BLRT_DRAWS,
    *,
    starts: int = BLRT_STARTS,
    seed: int = 0,
    progress: bool | None = None,
) -> BootstrapTest:
    """The bootstrap likelihood-ratio test of one model with K - 1 against K classes. A small `p` favours K.

    Parameters
    ----------
    draws
        Datasets drawn from `smaller`, with the covariates and the missing cells of the data. Use 999 to publish.
    starts
        For each model in each draw. A draw that fails is searched again with more, and counted.
    """
    _check_adjacent(smaller, larger)
    settings = larger._draw_settings(starts, seed, progress)
    test = bootstrap_test(
        smaller._estimate, larger._estimate, limits.DRAWS.check(check_count("draws", draws)), settings
    )
    if test.failed:
        message = f"{test.failed} of the {draws} bootstrap draws for {larger.classes} classes failed and are left out."
        warn(message, ConvergenceWarning)
    return test


def plot_profiles(
    fits: Mapping[str, Fit] | Iterable[Fit], *, ax: Any = None, ci_level: float | None = 0.95, spread: bool = True
) -> Any:
    """Plot several fits side by side, each aligned to the one before so that similar classes share a colour.

    `fits` is a dict from titles to fits, or a list. The other arguments are those of `Fit.plot`; `ax` and the result
    have a column for each fit, although a new figure sets more than three fits in several rows.
    """
    listed = list(fits.values() if isinstance(fits, Mapping) else fits)
    _check_fits(listed)
    titles = list(map(str, fits)) if isinstance(fits, Mapping) else [count(fit.classes, "class") for fit in listed]
    panels = []
    for title, (fit, numbers) in zip(titles, _aligned(listed), strict=True):
        shown = dict(zip(fit._labels.index, fit._labels.names or numbers, strict=True))
        for heading, profiles, shares in fit._panels(title, ci_level, spread):
            profiles = profiles.assign(latent_class=profiles["latent_class"].map(shown))
            panels.append((heading, profiles, shares.rename(shown)))
    return plots.profile_plot(panels, ax)


def _aligned(fits: list[Fit]) -> Iterator[tuple[Fit, list[int]]]:
    """Each fit with the numbers that its classes take from their partners in the one before. These may have gaps."""
    before, numbers = fits[0], list(range(1, fits[0].classes + 1))
    yield before, numbers
    for fit in fits[1:]:
        if fit.classes < before.classes:
            partners = before._matching(fit)[: fit.classes]
            found = {numbers[partner - 1]: own for own, partner in enumerate(partners, 1)}
        else:
            unused = [number for number in range(1, fit.classes + 1) if number not in numbers]
            found = dict(zip([*numbers, *unused], fit._matching(before), strict=False))
        numbers = sorted(found)
        before = fit.relabel([found[number] for number in numbers])
        yield before, numbers


def _check_fits(fits: list[Any], kind: type = Fit) -> None:
    if not fits or not all(isinstance(fit, kind) for fit in fits):
        raise TypeError("Give fits, such as model.fit(data) or search[3].")


def _check_adjacent(smaller: Fit, larger: Fit) -> None:
    _check_fits([smaller, larger])
    if larger.classes != smaller.classes + 1:
        raise ValueError(
            f"The second fit must have one class more, but they have {smaller.classes} and {larger.classes}."
        )
    first, second = smaller._estimate, larger._estimate
    check_comparable(first, second)
    if _outline(first.spec) != _outline(second.spec):
        raise ValueError(
            "The fits must be of the same model, with its items in the same order, apart from the classes."
        )
    if not np.array_equal(first.sample.pattern, second.sample.pattern):
        raise ValueError("The fits have their rows in different orders. Fit both to the same table.")


def _outline(spec: Spec) -> list[Any]:
    """The cells, apart from what depends on the number of classes."""
    return [replace(cell, limit=None) for cell in spec.cells if not cell.origin]
