"""The neighbours of a maximum: one class is taken out and put back somewhere else, or all are shaken.

With free variances a class can settle on any dense spot of the data, and few fresh starts reach each such maximum. A
new class is first fitted alone, with the others held still, which is cheap enough to try in many places.
"""

from itertools import product

import numpy as np
from jaxtyping import Float, Int

from lcmjax.components.base import Features, StartValues, Values
from lcmjax.engine.lanes import FAILED
from lcmjax.engine.ledger import float32_tie
from lcmjax.engine.pool import Outcomes
from lcmjax.engine.starts import Starts
from lcmjax.families.normal.collapse import is_pocket, price
from lcmjax.families.normal.independent import IndependentNormal
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec

_CONTESTED = 1.5
"""The weakest class is secure if it adds this many times what the BIC asks of it."""
_SHAKES = 48
_GLANCE, _PLACES = 128, 1536
"""In how many places a new class is fitted alone."""
_PLACES_PER_START = 16
_PARENTS = 3
_PARENT_MARGIN = 5
"""How far a parent's log-likelihood may be under the best parent's."""
_HELD_STEPS, _FREE_STEPS = 5, 2
"""A new class keeps its share at first, or it would mostly shrink to the few rows around it."""
_ALIKE = 0.15
"""The root mean square difference, in standardised means and log SDs, within which new classes count as one."""
_BLOCK = 2**16
"""Places times rows that are worked on at once."""


def movable(spec: Spec) -> list[int]:
    """The components in which a class can be narrow."""
    free = [isinstance(own, IndependentNormal) and not own.equal_variances for own in spec.components]
    return np.flatnonzero(free).tolist() if spec.is_plain else []


class Moves:
    """Draws neighbours in order. They are scored on `sample`, which may be a part of the `n` people."""

    def __init__(self, spec: Spec, sample: Sample, n: float, starts: Starts) -> None:
        self._spec, self._fewer = spec, spec.with_classes(spec.classes - 1)
        self._sample, self._n, self._starts = sample, n, starts
        self._parts = movable(spec)
        self._price = sum(price(len(sample.rows[part]), n) for part in self._parts)
        self._tried: dict[tuple[int, float], Float[np.ndarray, "axis cls"]] = {}

    def without_each(self, values: Values) -> StartValues:
        return self._fewer.impose(np.stack([np.delete(values, k, 1) for k in range(self._spec.classes)]))

    def is_contested(self, best: Outcomes, parents: Outcomes) -> bool:
        """Whether the weakest class adds so little that chance clusters compete for its place."""
        return bool(best.loglik[0] - parents.loglik.max() < _CONTESTED * self._price)

    def glance(self, best: Outcomes, parents: Outcomes) -> StartValues:
        """A few starts, or none: new classes that make up on their own for half of what the weakest one adds."""
        found = [best.values[:0]]
        for number, part in product(_leading(parents)[:1], self._parts):
            values, gains = self._added(parents, number, part, _GLANCE)
            found.append(values[gains > (best.loglik[0] - parents.loglik[number]) / 2])
        return np.concatenate(found)

    def neighbours(self, best: Outcomes, parents: Outcomes) -> StartValues:
        """`parents` are the `best` solution refitted without each of its classes."""
        chosen, old = _leading(parents)[:_PARENTS], self._fewer.classes
        found = [self._shaken(best.values)]
        for number in chosen:
            found.append(self._starts.splits(parents.values[[number] * old], np.arange(old)))
            places = _PLACES // (len(chosen) * len(self._parts)) + 1
            found += [self._added(parents, number, part, places)[0] for part in self._parts]
        return np.concatenate(found)

    def _shaken(self, best: StartValues) -> StartValues:
        """Classes that divide up a continuum can reach another maximum only by shifting together."""
        values, rng = np.repeat(best, _SHAKES, 0), self._starts.for_moves
        for part in self._parts:
            means, variances = np.split(self._spec.split(values)[part], 2, axis=1)
            means += rng.normal(0, np.sqrt(variances))
            variances *= rng.lognormal(0, 0.5, variances.shape)
        return values

    def _added(
        self, parents: Outcomes, number: int, part: int, places: int
    ) -> tuple[StartValues, Float[np.ndarray, " start"]]:
        """A parent with each of the most promising new classes that it has not had yet, and about what they gain.

        Only one component is scored. In the others, a new class copies the class in which it began.
        """
        parent, key = parents.values[number], (part, round(parents.height[number], 1))
        family, own = self._spec.components[part], self._fewer.split(parent)[part]
        assert isinstance(family, IndependentNormal)
        y, weights, rng = self._sample.rows[part], self._sample.weights, self._starts.for_moves
        shares = self._fewer.shares(parent, self._sample.rows, weights)[0] + 1e-12
        features = family.prepare(y)
        joint = family.coefficients(own).T @ features + np.log(shares)[:, None]
        # The last feature is a constant of the log-density, which now is relative to the parent's.
        features[-1] -= np.logaddexp.reduce(joint)

        rows = np.resize(rng.permutation(len(weights)), places)
        hosts, typical = joint[:, rows].argmax(0), family.spread(own) ** 2 @ shares[:, None]
        picked = family.centre + family.scale * y.take(rows, 1)
        means = np.where(np.isnan(picked), family.profile(own).take(hosts, 1), picked)
        begun = np.vstack([means, typical * rng.uniform(0.15, 1, places)])
        share = np.minimum(8 * 5 ** rng.random(places) / len(weights), 0.25)
        new, share, gains = _fit_alone(family, features, weights, begun, share)

        widths, n = family.spread(new) ** 2 / typical, weights.sum()
        sound = np.flatnonzero(np.isfinite(gains) & ~is_pocket(widths, share * n, gains, n))
        ranked = sound[np.argsort(-gains[sound], kind="stable")]
        position = np.vstack([(family.profile(new) - family.centre) / np.sqrt(typical), np.log(widths) / 2])
        tried = self._tried.get(key, position[:, :0])
        best = ranked[_distinct(position[:, ranked], tried, -(-places // _PLACES_PER_START))]
        self._tried[key] = np.hstack([tried, position[:, best]])

        values = np.empty((len(best), len(parent), self._spec.classes))
        values[..., :-1], values[..., -1] = parent, parent.T[hosts[best]]
        self._spec.split(values)[part][..., -1] = new.T[best]
        for chances, added in zip(self._spec.split(values)[0], share[best], strict=True):
            chances[:] = self._spec.priors[0].from_shares(np.append(shares * (1 - added), added))
        return self._spec.impose(values) if len(best) else values, gains[best] * self._n / n


def _leading(parents: Outcomes) -> Int[np.ndarray, " parent"]:
    """One for each of the highest maxima, the best first."""
    usable = np.flatnonzero((parents.status != FAILED) & np.isfinite(parents.height))
    ranked = usable[np.argsort(-parents.height[usable], kind="stable")]
    height = parents.height[ranked]
    top = height.max(initial=-np.inf)
    return ranked[(-np.diff(height, prepend=np.inf) > float32_tie(top)) & (height > top - _PARENT_MARGIN)]


def _fit_alone(
    family: IndependentNormal,
    features: Features,
    weights: Float[np.ndarray, " row"],
    values: Values,
    share: Float[np.ndarray, " cls"],
) -> tuple[Values, Float[np.ndarray, " cls"], Float[np.ndarray, " cls"]]:
    """EM for each class as the only newcomer: its values, share and gain."""
    x, w, n = features.astype(np.float32), weights.astype(np.float32), weights.sum()
    items, size, steps = len(family.items), max(8, _BLOCK // len(share)), _HELD_STEPS + _FREE_STEPS
    least = 1e-3 * values[items:]
    for step in range(1, steps + 1):
        coefficients, logit = family.coefficients(values).astype(np.float32), np.log(share / (1 - share))
        stats, people, gains = np.zeros(coefficients.shape), np.zeros(len(share)), n * np.log1p(-share)
        for first in range(0, len(w), size):
            rows = slice(first, first + size)
            odds = np.exp(np.clip(x[:, rows].T @ coefficients + logit.astype(np.float32), -30, 60))
            if step == steps:
                gains += w[rows] @ np.log1p(odds)
            odds /= 1 + odds
            stats += (x[:, rows] * w[rows]) @ odds
            people += w[rows] @ odds
        values = family.maximize(stats, values)
        values[items:] = np.maximum(values[items:], least)
        share = np.minimum(people / n, 0.5) if step > _HELD_STEPS else share
    return values, share, gains


def _distinct(
    position: Float[np.ndarray, "axis cls"], tried: Float[np.ndarray, "axis tried"], count: int
) -> Int[np.ndarray, " kept"]:
    """The first `count` that are like no earlier one, and none that was tried."""
    left, kept = np.arange(position.shape[1]), list[int]()

    def unlike(other: Float[np.ndarray, " axis"]) -> Int[np.ndarray, " left"]:
        return left[np.square(position.T[left] - other).mean(1) > _ALIKE**2]

    for other in tried.T:
        left = unlike(other)
    while len(left) and len(kept) < count:
        kept.append(int(left[0]))
        left = unlike(position[:, left[0]])
    return np.array(kept, int)
