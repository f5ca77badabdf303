"""Missing cells integrated out row by row, against the marginal normal density."""

import jax
import numpy as np
import oracles
from numpy.testing import assert_allclose

from lcmjax.families.normal import missing


def test_blocks_of_every_size_have_the_marginal_density_and_its_derivatives(monkeypatch):
    monkeypatch.setattr(missing, "_SIZES", (0, 2))
    monkeypatch.setattr(missing, "_KEPT", 2)
    rng, marginal, step = np.random.default_rng(0), missing.ByRow(4), 1e-4
    form, change = (np.pad(np.cov(rng.normal(size=(5, 12))), (1, 0)) for _ in range(2))

    @jax.jit
    def found(features):
        def total(at):
            return marginal.log_density(
                marginal.coefficients((form + (1 + at) ** 2 * change)[..., None]), features
            ).sum()

        return total(jax.numpy.zeros(())), *jax.jvp(jax.grad(total), (0.0,), (1.0,))

    def expected(y, at):
        precision = (form + (1 + at) ** 2 * change)[1:, 1:]
        constant = len(y) * np.linalg.slogdet(precision)[1] - np.isfinite(y).sum() * np.log(2 * np.pi)
        return oracles.normal_logpdf(y, np.linalg.inv(precision)).sum() - constant / 2

    for most in range(5):
        y = np.where(rng.random((6, 5)).argsort(1) < np.arange(6)[:, None].clip(0, most), np.nan, rng.random((6, 5)))
        below, here, above = (expected(y, at) for at in (-step, 0, step))
        with jax.enable_x64(True):
            own = found(marginal.prepare(np.vstack([np.ones(6), y.T]), np.zeros((1, 6))))
        assert_allclose(own, [here, (above - below) / (2 * step), (above - 2 * here + below) / step**2], rtol=1e-5)
