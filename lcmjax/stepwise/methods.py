"""What each method makes of a class variable of the first step, and the derivative of that."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lcmjax.arrays import AnyArray, namespace
from lcmjax.components.probabilities import TINY, log
from lcmjax.errors import FitError
from lcmjax.results.assignment import confusion


class Method(NamedTuple):
    title: str
    is_weighted: bool
    assigns: bool
    """Whether it keeps only each person's most likely class."""
    is_naive: bool = False


METHODS = {
    "ml": Method("ML three-step analysis", is_weighted=False, assigns=True),
    "bch": Method("BCH three-step analysis", is_weighted=True, assigns=True),
    "proportional": Method("Three-step analysis by proportional assignment", True, assigns=False, is_naive=True),
    "modal": Method("Three-step analysis by modal assignment", True, assigns=True, is_naive=True),
    "two-step": Method("Two-step analysis", is_weighted=False, assigns=False),
}


def is_corrected(method: str, first_step: str) -> bool:
    """Whether the standard errors carry the first step's uncertainty."""
    return first_step == "estimated" and method != "modal"


def error_table(counts: Float[AnyArray, "*group true assigned"]) -> Float[AnyArray, "*group true assigned"]:
    """P(assigned | true), from the numbers of people."""
    return (counts + TINY) / (counts + TINY).sum(-1, keepdims=True)


def evidence_table(method: str, errors: Float[AnyArray, "true assigned"]) -> Float[AnyArray, "true assigned"]:
    """What an assigned class says of each true one, for the methods that assign."""
    xp = namespace(errors)
    if method == "modal":
        return xp.eye(len(errors))
    return log(errors) if method == "ml" else xp.linalg.inv(errors).T


@dataclass(frozen=True)
class ClassVariable:
    """A wave's class, or the only one, over the patterns of its fit. Classes are in the user's order."""

    method: str
    wave: Hashable
    chances: Float[np.ndarray, "cls pattern"]
    log_density: Float[np.ndarray, "cls pattern"]
    seen: Bool[np.ndarray, " pattern"]
    people: Float[np.ndarray, " pattern"]
    group: Int[np.ndarray, " pattern"]
    """The known group. Each has its own error table, since its prevalences enter the assignment."""

    @cached_property
    def _assigned(self) -> Int[np.ndarray, " pattern"]:
        return self.chances.argmax(0) + len(self.chances) * self.group

    @cached_property
    def _confusion(self) -> Float[np.ndarray, "group true assigned"]:
        members = (self.seen & (self.group == group) for group in range(self.group.max() + 1))
        return np.array([confusion(self.chances[:, own], self.people[own]) for own in members])

    @cached_property
    def errors(self) -> Float[np.ndarray, "group true assigned"]:
        """Among the people who were seen."""
        return error_table(self._confusion)

    @cached_property
    def codes(self) -> Int[np.ndarray, " pattern"]:
        """Each pattern's column of `table`, or -1."""
        return np.where(self.seen, self._assigned if METHODS[self.method].assigns else np.arange(len(self.seen)), -1)

    @cached_property
    def table(self) -> Float[np.ndarray, "cls code"]:
        if not METHODS[self.method].assigns:
            return self.chances if self.method == "proportional" else self.log_density
        if np.linalg.svd(self.errors, compute_uv=False).min() < 1e-6:
            where = "" if self.wave is None else f" of wave {self.wave!r}"
            raise FitError(
                f"The classification table{where} is singular: there is a class that is nobody's most likely one, or "
                "that cannot be told from the others. Use two_step, which assigns nobody, or fit fewer classes."
            )
        return np.hstack([evidence_table(self.method, errors) for errors in self.errors])

    def pull_back(
        self, by_table: Float[np.ndarray, "direction cls code"], patterns: slice
    ) -> tuple[Float[np.ndarray, "direction cls pattern"], Float[np.ndarray, "direction pattern"]]:
        """From gradients in the table, those in what it is made of: the judgement, and each pattern's people.

        The assigned classes are held constant. Any fixed rule gives a consistent estimator, so moving the boundary
        changes the assignments and the error table in ways that cancel.
        """
        codes, seen = self.codes[patterns], self.seen[patterns]
        if not METHODS[self.method].assigns:
            return by_table[..., patterns], np.zeros((len(by_table), len(codes)))
        classes, errors = len(self.chances), self.errors
        by_table = by_table.reshape(len(by_table), classes, -1, classes).swapaxes(1, 2)
        inverse, totals = np.linalg.inv(errors).mT, (self._confusion + TINY).sum(2, keepdims=True)
        by_errors = by_table / errors if self.method == "ml" else -inverse @ by_table.mT @ inverse
        by_sums = (by_errors - (by_errors * errors).sum(-1, keepdims=True)) / totals
        own = by_sums.swapaxes(1, 2).reshape(len(by_table), classes, -1)[..., codes] * seen
        return own * self.people[patterns], (own * self.chances[:, patterns]).sum(1)
