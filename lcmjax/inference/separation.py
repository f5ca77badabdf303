"""Finds logit and log-rate coefficients whose maximum is at infinity."""

import numpy as np
from jaxtyping import Bool, Float

from lcmjax.data import limits
from lcmjax.spec.chart import whitening
from lcmjax.spec.estimate import Estimate, sweep
from lcmjax.spec.spec import Spec

_FLAT = 1e-4
"""Information below this, per standard deviation of a predictor, is a standard error above 100."""
_PINNED = 0.1
"""A coefficient on its way to infinity has a smaller Wald statistic than this."""


def divergent_directions(estimate: Estimate) -> Float[np.ndarray, "direction cell cls"]:
    """Changes of the values that leave every fitted probability and rate as it is, because those it affects are 0."""
    spec = estimate.spec
    # A prior bounds the logits of the classes, but not those of a response that is separated in the whole sample.
    held = ~spec.is_logit | (np.arange(len(spec.cells))[:, None] < spec.bounds[len(spec.priors)] * bool(estimate.prior))
    if held.all() or (index := spec.table.free_index(held=held)).max() < 0:
        return np.empty((0, *estimate.values.shape))
    limits.PARAMETERS.check(index.max() + 1)
    information = np.zeros((index.max() + 2,) * 2)
    parts = zip(spec.components, spec.coefficients(estimate.values), spec.split(index), strict=True)
    own_terms = [part for part in parts if not part[0].linear]
    for _, terms, expected, weights in sweep(spec, estimate.values, estimate.sample):
        last = zip(own_terms, terms[-len(own_terms) :], expected.counts[-len(own_terms) :], strict=True)
        for (component, coefficients, own), term, counts in last:
            if component.is_logit:
                curvature = component.curvature(coefficients, term.features, counts * weights)
                blocks = component.information(None, curvature, own)
                entries = component.to_blocks(own, len(blocks))
                np.add.at(information, (entries[:, :, None], entries[:, None, :]), blocks)
    axes = whitening(spec, index)
    sizes, directions = np.linalg.eigh(axes.T @ information[:-1, :-1] @ axes)
    free = np.zeros(len(axes))
    free[index[index >= 0]] = estimate.values[index >= 0]
    # A wild value of a covariate stretches its axis, which looks flat although the other rows pin the slope down.
    wald = sizes * (directions.T @ np.linalg.solve(axes, free)) ** 2
    flat = (axes @ directions[:, (sizes < _FLAT) & (wald < _PINNED)]).T
    return np.where(index >= 0, flat[:, index], 0)


def involved(spec: Spec, directions: Float[np.ndarray, "direction cell cls"]) -> Bool[np.ndarray, "cell cls"]:
    """The entries that change along any of the directions."""
    if not len(directions):
        return np.zeros(directions.shape[1:], bool)
    metric, is_slope = spec.metric(np.arange(len(spec.cells))), np.array([cell.kind == "slope" for cell in spec.cells])
    # Each cell's own scale, without what a slope does to the intercept.
    is_alike = np.equal.outer(is_slope, is_slope)
    scale = np.linalg.norm(metric * is_alike, axis=0)
    return (np.abs(directions) * scale[:, None] > 1e-2).any(0)
