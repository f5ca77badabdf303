"""What a reader of a fit must be told."""

from collections import Counter
from typing import NamedTuple

import pandas as pd

from lcmjax.data import limits
from lcmjax.data.columns import show
from lcmjax.engine.settings import MAX_STARTS, REPLICATIONS
from lcmjax.errors import ConvergenceWarning, FitWarning
from lcmjax.report.text import count
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.sample import Sample

_ENOUGH_CLUSTERS = 19


class Problem(NamedTuple):
    flag: str
    """A few words, for a table."""
    message: str
    category: type[FitWarning] = FitWarning
    disqualifies: bool = True
    """Whether the fit may not be marked as the best of an enumeration."""


def not_identified(reason: str, names: list[str]) -> Problem:
    involved = f"The parameters involved are {show(names, 8)}." if names else "parameters() marks those involved."
    message = f"The model is not identified: {reason}. {involved} Fit a simpler model, or add items."
    return Problem("not identified", message)


def separated(names: list[str]) -> Problem:
    message = (
        f"There is no finite estimate of {show(names, 8)}, so NaN is shown: the likelihood keeps rising, because "
        "a class, a move or an answer never occurs at some value of a covariate (separation). Merge sparse categories, "
        "correct any outlier, or drop the term. Unless an answer is separated in the whole sample, prior=1 also helps."
    )
    return Problem("separation", message, disqualifies=False)


def too_large(parameters: int) -> Problem:
    message = (
        f"The model has {parameters:,} free parameters, more than the {limits.PARAMETERS.most:,} that can be checked "
        f"for identification and separation. {limits.PARAMETERS.remedy}"
    )
    return Problem("not checked", message, disqualifies=False)


def design_problems(estimate: Estimate) -> list[Problem]:
    account = estimate.sample.account
    if account.design.cluster is None or account.degrees_of_freedom >= _ENOUGH_CLUSTERS:
        return []
    message = (
        f"Column {account.design.cluster!r} gives only {account.degrees_of_freedom} degrees of freedom (clusters less "
        "strata), so the standard errors are rough and the intervals too short."
    )
    return [Problem("few clusters", message, disqualifies=False)]


def search_problems(estimate: Estimate, automatic: bool) -> list[Problem]:
    reached, total = int(estimate.starts["best"].sum()), len(estimate.starts["best"])
    if estimate.improper:
        return [Problem("improper", f"No start gave an admissible solution: {estimate.improper}. Simplify the model.")]
    if not estimate.converged:
        message = (
            "The best start did not converge, so its estimates may be inexact. The model may have too many classes."
        )
        return [Problem("not converged", message, ConvergenceWarning)]
    if "moved" in estimate.starts["kind"][estimate.starts["best"]] and reached < REPLICATIONS:
        message = (
            "The best log-likelihood came from moving the classes of a lower solution. Independent starts did not "
            "replicate it, so a higher one may exist. Compare another seed, and check that every class is needed."
        )
        return [Problem("not replicated", message, ConvergenceWarning, disqualifies=False)]
    if reached < (REPLICATIONS if automatic else min(2, total)):
        message = (
            f"Only {reached} of {total:,} starts reached the best log-likelihood, so a higher one may exist. "
            f"Run more, such as starts={max(4 * total, MAX_STARTS // 2)}."
        )
        return [Problem("not replicated", message, ConvergenceWarning, disqualifies=False)]
    return []


def rows_used(sample: Sample) -> str:
    left_out = "; ".join(f"{n:,} with {reason}" for reason, n in sample.account.left_out.items())
    design = f"; {sample.account.design_text}" if sample.account.design.required else ""
    return f"n = {sample.n:,}" + (f" (left out: {left_out})" if left_out else " (nobody left out)") + design


def starts_used(estimate: Estimate) -> list[str]:
    starts = estimate.starts
    outcomes = ", ".join(f"{n:,} {outcome}" for outcome, n in sorted(Counter(starts["status"].tolist()).items()))
    lines = [
        f"{count(len(starts['best']), 'start')}: {outcomes}; {starts['best'].sum():,} reached the best log-likelihood"
    ]
    if (higher := (starts["status"] == "set aside") & (starts["loglik"] > estimate.loglik)).any():
        reason = Counter(starts["reason"][higher]).most_common(1)[0][0]
        lines.append(f"Set aside as spurious: {count(higher.sum(), 'start')} with a higher log-likelihood ({reason})")
    if estimate.prior:
        lines.append(f"Prior: the weight of {estimate.prior:g} in n; the log-likelihood leaves it out")
    return lines


def on_boundary(parameters: pd.DataFrame) -> list[str]:
    held = parameters.index[(parameters["note"] == "boundary") & (parameters["estimate"] < 0.5)]
    return [f"Held at 0, with no standard error, and still counted as parameters: {show(held, 8)}"] * (len(held) > 0)
