"""Recognises spurious maxima of normal mixtures.

The likelihood grows without bound as a class shrinks onto a few points or onto tied values. A floor on the variances
would only turn the floor into the winner, so such solutions are set aside. A class that is thin but rests on many
people with different values is real, and is kept.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from lcmjax.components.base import ByClass, Defect

THIN = 0.01
"""A class is thin if its variance in some direction is under this share of the typical variance within classes."""
DEGENERATE = 1e-12
FEW_VALUES = 6
FEW_PEOPLE = 10
"""To which two are added for each dimension in which a class is free to flatten."""
NARROW = 0.1
"""Under this share of the typical variance, a class of few people must earn its parameters."""
SMALL_SHARE = 0.05
"""In a small sample every class has few people, so only one under this share can be a chance cluster."""


def find_collapse(
    items: Sequence[Hashable],
    variances: Float[np.ndarray, "item cls"],
    covariances: Float[np.ndarray, "cls item item"] | None,
    y: Float[np.ndarray, "item row"],
    people: Callable[[], ByClass],
    predictors: int = 0,
) -> Defect | None:
    """Everything is standardised by the items' total SDs. `covariances` is None if the items are independent."""
    smallest = variances.min(0) if covariances is None else np.linalg.eigvalsh(covariances)[:, 0]
    if not smallest.min() > DEGENERATE:
        return Defect(
            "collapsed",
            f"a class has no variance left in {items[variances.min(1).argmin()]}"
            if variances.min() <= 1e3 * DEGENERATE
            else "the items are collinear within a class",
        )
    # No class can be thin beside the pooled classes unless it is thin beside the widest, which needs no posterior.
    if _thinness(variances, covariances, np.ones(variances.shape[1])).min() > THIN and variances.min() > THIN:
        return None
    counts = people()
    shares = counts.sum(1) / counts.sum()
    dimensions = predictors + (1 if covariances is None else len(items))
    sizes = np.array([_thin_people(variances, covariances, shares, k, y, own) for k, own in enumerate(counts)])
    few = sizes < FEW_PEOPLE + 2 * dimensions
    if few.any():
        if counts.sum(1)[few].min() < 1.5:
            return Defect(
                "collapsed", f"a class holds one person or none (is there an outlier in {_wildest(items, y)}?)"
            )
        return Defect("collapsed", f"a very thin class rests on about {sizes[few].min():.0f} people")
    thin = variances < THIN * (variances @ shares)[:, None]
    for item, cls in zip(*np.nonzero(thin | (variances < THIN)), strict=True):
        # When the other classes are as thin, as with equal variances, only a single value is a collapse.
        if _effective_values(y[item], counts[cls]) < (FEW_VALUES if thin[item, cls] else 1.1):
            return Defect("collapsed", f"a class sits on tied values of {items[item]}")
    return None


def find_pocket(variances: Float[np.ndarray, "item cls"], people: Callable[[], ByClass]) -> Defect | None:
    """A few people who lie close together inside the other classes, as some do by chance in any sample."""
    if (variances > NARROW * variances.max(1, keepdims=True)).all():
        return None
    counts = people()
    sizes, weights = counts.sum(1), counts.sum(0)
    n, seen = sizes.sum(), weights > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        # What the log-likelihood loses without each class. Refitting the others could only make it less.
        gains = n * np.log1p(-sizes / n) - np.log1p(-counts[:, seen] / weights[seen]) @ weights[seen]
    found = is_pocket(variances / (variances @ sizes / n)[:, None], sizes, gains, n)
    if not found.any():
        return None
    return Defect("improper", f"a narrow class of about {sizes[found].min():.0f} people may be a chance cluster")


def is_pocket(
    widths: Float[np.ndarray, "item cls"], sizes: Float[np.ndarray, " cls"], gains: Float[np.ndarray, " cls"], n: float
) -> Bool[np.ndarray, " cls"]:
    """`widths` are variances over the typical ones, and `gains` are in the log-likelihood."""
    is_narrow = widths.min(0) < np.where(sizes < FEW_PEOPLE + 2, NARROW, THIN)
    return is_narrow & (sizes < SMALL_SHARE * n) & (gains < price(len(widths), n))


def price(items: int, n: float) -> float:
    """The log-likelihood that the BIC asks of a class with its own share, means and variances."""
    return (items + 0.5) * np.log(n)


def find_exact_fit(
    items: Sequence[Hashable],
    variances: Float[np.ndarray, "item cls"],
    x: Float[np.ndarray, "term row"],
    y: Float[np.ndarray, "item row"],
    people: Callable[[], ByClass],
) -> Defect | None:
    """A class whose rows lie on its regression line. Scoring steps stall before its variance is `DEGENERATE`."""
    for item, cls in zip(*np.nonzero(variances < np.sqrt(DEGENERATE)), strict=True):
        seen = ~np.isnan(y[item])
        root = np.sqrt(people()[cls, seen])
        design, response = (x[:, seen] * root).T, y[item, seen] * root
        residuals = response - design @ np.linalg.lstsq(design, response)[0]
        if residuals @ residuals < DEGENERATE * (root @ root):
            return Defect("collapsed", f"{items[item]} is an exact function of its predictors in a class")
    return None


def _wildest(items: Sequence[Hashable], y: Float[np.ndarray, "item row"]) -> Hashable:
    return items[np.abs(np.nan_to_num(y)).max(1).argmax()]


def _thinness(
    variances: Float[np.ndarray, "item cls"],
    covariances: Float[np.ndarray, "cls item item"] | None,
    weights: Float[np.ndarray, " cls"],
) -> Float[np.ndarray, " cls"]:
    """Each class's smallest eigenvalue relative to the weighted sum of all classes."""
    if covariances is None:
        return (variances / (variances @ weights)[:, None]).min(0)
    root = np.linalg.inv(np.linalg.cholesky(np.tensordot(weights, covariances, 1)))
    return np.linalg.eigvalsh(root @ covariances @ root.T)[:, 0]


def _thin_people(
    variances: Float[np.ndarray, "item cls"],
    covariances: Float[np.ndarray, "cls item item"] | None,
    shares: Float[np.ndarray, " cls"],
    cls: int,
    y: Float[np.ndarray, "item row"],
    counts: Float[np.ndarray, " row"],
) -> float:
    """How many of a class have items among which it is about as thin as at its thinnest. Infinite if it is not thin."""
    if (thinnest := _thinness(variances, covariances, shares)[cls]) >= THIN:
        return np.inf
    if covariances is None:
        is_thin = variances[:, cls] < 2 * thinnest * (variances @ shares)
        return counts @ ~np.isnan(y[is_thin]).all(0)
    excess, members = covariances[cls] - 2 * thinnest * np.tensordot(shares, covariances, 1), counts > 1e-6
    patterns, pattern = np.unique(~np.isnan(y[:, members]), axis=1, return_inverse=True)
    is_thin = np.array([np.linalg.eigvalsh(excess[np.ix_(seen, seen)]).min(initial=0) < 0 for seen in patterns.T], bool)
    return counts[members] @ is_thin[pattern.ravel()]


def _effective_values(y: Float[np.ndarray, " row"], counts: Float[np.ndarray, " row"]) -> float:
    """The exponential of the entropy of a class's values: m, if it is spread evenly over m of them."""
    seen = ~np.isnan(y)
    mass = np.bincount(np.unique(y[seen], return_inverse=True)[1], counts[seen]) + 1e-300
    mass /= mass.sum()
    return float(np.exp(-mass @ np.log(mass)))
