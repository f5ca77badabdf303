"""The fused kernel against the plain path: compiled on a Hopper GPU, and in the interpreter on a CPU."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lcmjax as lj
from lcmjax_kernels import Table, class_posterior, make_blocks
from lcmjax_kernels.fused import fused_pass

DEVICE = jax.local_devices()[0]
FUSED = lj.Devices([DEVICE], fused=True)
ITEMS = list("abcde")

pytestmark = pytest.mark.skipif(getattr(DEVICE, "compute_capability", "9.0") != "9.0", reason="needs a Hopper GPU")


@pytest.mark.parametrize(
    ("dtype", "count", "starts", "rows", "block"),
    [(np.uint8, 9, 3, 300, 300), (np.float32, 70, 18, 90, 50)],
    ids=["codes in two parts", "two blocks, bands and teams"],
)
def test_the_kernel_is_as_accurate_as_float32(dtype, count, starts, rows, block):
    rng = np.random.default_rng(0)
    features, weights = rng.uniform(0, 2, (count, rows)).astype(dtype), rng.random(rows, np.float32)
    coefficients = rng.normal(size=(starts, count, 3)).astype(np.float32) / count**0.5
    coefficients[0, 0, 2], features[0] = -1e30, 1  # A padded class.
    (blocks,) = make_blocks([Table(lambda chosen: features[:, chosen], weights)], block)
    with jax.enable_x64(True):
        fused = jax.vmap(partial(fused_pass, interpret=DEVICE.platform == "cpu"), (0, None))
        found = jax.device_get(jax.jit(fused)(coefficients, blocks))
    for own, loglik, stats in zip(coefficients.astype(float), *found, strict=True):
        logliks, posterior = class_posterior(own.T @ features, weights)
        # Two pieces in place of three would be off by 1e-5.
        assert loglik == pytest.approx(logliks @ weights, abs=1e-6 * rows)
        assert_allclose(stats, features @ posterior.T, rtol=1e-6)


@pytest.mark.slow
def test_a_fused_search_finds_the_plain_maximum(survey):
    data = survey.dropna()
    plain, fused = (lj.LCA(ITEMS, 2).fit(data, starts=2, device=device) for device in (None, FUSED))
    assert fused.loglik == pytest.approx(plain.loglik, abs=1e-8)
    assert_allclose(fused.starts["loglik"], plain.starts["loglik"], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (lj.LCA(ITEMS, 2, covariates="age"), {}, "no covariates"),
        (lj.TwoLevel(lj.LCA(ITEMS, 2), "school", 2), {}, "one class variable"),
        (lj.LCA(ITEMS, 2), {"algorithm": "gradient"}, "only algorithm='em'"),
        (lj.LCA(ITEMS, 2), {"prior": 1}, "no prior"),
        (lj.LPA(["age", "a"], 20), {}, "no room"),
    ],
)
def test_what_the_kernel_cannot_run_is_refused(survey, model, options, reason):
    with pytest.raises(ValueError, match=reason):
        model.fit(survey.assign(school=survey.index // 20), device=FUSED, **options)
