"""The curvatures of the Newton step, against sums over the rows. A wrong one would only slow a fit down."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lcmjax.components.predictors import multinomial_curvature


@pytest.mark.parametrize(("options", "terms"), [(1, 2), (2, 1), (4, 3)])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_multinomial_logit_has_the_textbook_curvature(options, terms, compiled):
    rng, runs, blocks, rows = np.random.default_rng(0), 2, 3, 9
    p = rng.dirichlet(np.ones(options), (runs, blocks, rows)).swapaxes(2, 3)
    people, x = rng.normal(size=(runs, blocks, rows)), rng.normal(size=(runs, terms, rows))
    expected = np.zeros((runs, blocks, options * terms, options * terms))
    for run, block, row in np.ndindex(runs, blocks, rows):
        chance, own = p[run, block, :, row], x[run, :, row]
        covariance = np.diag(chance) - np.outer(chance, chance)
        expected[run, block] += people[run, block, row] * np.kron(covariance, np.outer(own, own))
    with jax.enable_x64(True):
        found = (jax.jit(multinomial_curvature) if compiled else multinomial_curvature)(p, people, x)
    assert_allclose(np.reshape(found, expected.shape), expected, atol=1e-12)
