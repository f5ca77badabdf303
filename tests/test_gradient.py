"""L-BFGS reaches the maxima that EM does, and EM's steps climb."""

from functools import partial

import jax
import numpy as np
import pytest

from lcmjax.engine import em
from lcmjax.engine.lanes import RUNNING, Point
from lcmjax.engine.objective import Data, Objective
from lcmjax.engine.starts import RANDOM, ROWS, Starts
from lcmjax_kernels import Table, make_blocks


@pytest.mark.parametrize("name", ["mixed", "regressions", "factor"])
def test_em_and_gradient_agree(request, people, name):
    by_em = request.getfixturevalue(name)
    by_gradient = by_em.model.fit(people, starts=8, algorithm="gradient")
    assert by_gradient.loglik == pytest.approx(by_em.loglik, abs=1e-4)
    np.testing.assert_allclose(by_gradient.predict_proba(), by_em.predict_proba(), atol=1e-3)


def climb(fit, walk):
    """`walk(objective, values, active)` in float64, from each of 40 seeded starts."""
    spec, sample = fit._estimate.spec, fit._estimate.sample
    starts = Starts(spec, sample, seed=5).unsplit(np.tile([RANDOM, ROWS], 20))
    (blocks,) = make_blocks([Table(partial(spec.features, sample.rows), sample.weights)], 128)
    objective = Objective(spec.traced(), Data(blocks, blocks, sample.weights.sum()), None, np.True_, em.plan(spec))
    with jax.enable_x64(True):
        run = jax.jit(walk)
        return np.array([run(objective, values, np.ones(spec.classes, bool)) for values in starts])


def test_a_plain_em_step_never_lowers_the_likelihood(mixed):
    def walk(objective, start, active):
        def advance(values, _):
            expected, target, _ = em.em_map(objective, values, active)
            return target, expected.loglik

        return jax.lax.scan(advance, start, length=30)[1]

    logliks = climb(mixed, walk)
    assert np.diff(logliks).min() > -1e-9
    assert logliks[:, -1].max() == pytest.approx(mixed.loglik, abs=1e-4)


@pytest.mark.slow
def test_accepted_newton_steps_never_lower_the_likelihood(regressions):
    def walk(objective, start, active):
        def advance(state, _):
            point, memory = em.step(objective, *state, active)
            return (point, memory), point.height

        point = Point(start, np.float64(-np.inf), np.float64(-np.inf), np.int64(RUNNING))
        return jax.lax.scan(advance, (point, em.begin(objective, start)), length=40)[1]

    heights = climb(regressions, walk)
    assert np.diff(heights).min() > -1e-6
    assert heights[:, -1].max() == pytest.approx(regressions.loglik, abs=1e-4)
