"""The E step on a table of counts, against the same sums taken row by row."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

import lcmjax as lj
from lcmjax.data.survey import SurveyColumns
from lcmjax.engine import placement
from lcmjax.engine.devices import arrange
from lcmjax.engine.pool import Source, Workers
from lcmjax_kernels import Crosstab, make_tiles, sum_blocks, tile_pass


def answers(rows, items, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    chance = rng.uniform(0.15, 0.85, (3, items))[rng.integers(3, size=rows)]
    data = pd.DataFrame(1 * (rng.random(chance.shape) < chance)).add_prefix("u")
    return data.mask(rng.random(chance.shape) < missing)


def forms(data, starts, model=None):
    """Whether there are blocks of rows and whether there are tiles, and the people in them all."""
    model = model or lj.LCA(data.columns, 3)
    bound, sample = model._bind(data, SurveyColumns(), ())
    spec = model._spec(bound)
    layout = arrange([spec], [sample], "cpu", starts)[0]
    (own,) = placement.place_data(Workers(jax.devices("cpu")[0]), [Source(spec, sample)], layout, starts)
    people = sum(np.asarray(part.weights).sum() for part in (own.exact, own.tiles) if part)
    return own.exact is not None, own.tiles is not None, people


@pytest.mark.parametrize(("features", "dtype", "tolerance"), [(13, np.float32, 2e-5), (64, np.float64, 1e-11)])
def test_tiles_give_each_table_the_sums_over_its_rows(features, dtype, tolerance):
    rng = np.random.default_rng(features)
    coefficients = rng.normal(size=(features, 3)).astype(dtype)
    rows = [(rng.integers(2, size=(features, n), dtype=np.uint8), rng.random(n)) for n in (300, 1, 70)]

    @jax.jit
    def total(tiles):
        return sum_blocks(lambda x, w: tile_pass(coefficients, x.astype(dtype), w.astype(dtype)), tiles)

    for (x, weights), tiles in zip(rows, make_tiles([Crosstab.of(*own) for own in rows]), strict=True):
        with jax.enable_x64(True):
            loglik, stats = jax.device_get(total(tiles))
        joint = coefficients.astype(float).T @ x
        np.testing.assert_allclose(loglik, special.logsumexp(joint, 0) @ weights, rtol=tolerance)
        np.testing.assert_allclose(stats, x @ (special.softmax(joint, 0) * weights).T, rtol=tolerance)


def test_a_constant_in_one_half_may_offset_large_terms_in_the_other():
    """As contrasts do, in classes that have nothing in common."""
    x = np.array([[1, 1], [0, 0], [0, 1], [0, 1]], np.uint8)
    coefficients = np.array([[-1, -201], [0, 0], [-100, 100], [-100, 100]], np.float32)
    (tiles,) = make_tiles([Crosstab.of(x, np.array([2.0, 3.0]))])
    with jax.enable_x64(True):
        found = jax.jit(tile_pass)(coefficients, *(own[0].astype(np.float32) for own in tiles[:2]))
    np.testing.assert_allclose(found[0], -5, rtol=1e-6)
    np.testing.assert_allclose(found[1], [[2, 3], [0, 0], [0, 3], [0, 3]], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "starts", "expected"),
    [
        ((2000, 10), 20, (False, True)),
        ((2000, 10, 0.01), 5000, (True, True)),
        ((2000, 10, 0.01), 200, (True, False)),
        ((2000, 10), 0, (True, False)),
        ((2000, 6), 1000, (True, False)),
        ((2000, 24), 1000, (True, False)),
    ],
)
def test_tiles_hold_the_rows_where_they_save_time_and_nobody_is_lost(shape, starts, expected):
    assert forms(answers(*shape), starts) == (*expected, 2000)


def skipped_sections(rows=20_000):
    """Each class answers one section with yes throughout, but for a person who is like both."""
    data, second = answers(rows, 10), 1.0 * (np.arange(rows) % 2)
    sections = pd.DataFrame({f"s{n}": 1 - second if n % 2 else second for n in range(20)})
    sections.iloc[0, 10:] = 1 - sections.iloc[0, 10:]
    return pd.concat([data.iloc[:, :5], sections, data.iloc[:, 5:]], axis=1)


@pytest.mark.filterwarnings("ignore::lcmjax.FitWarning")
@pytest.mark.parametrize(
    ("data", "classes"),
    [
        pytest.param(answers(3000, 10, 0.01), 3, id="gaps"),
        pytest.param(answers(3000, 11), 3, id="complete", marks=pytest.mark.slow),
        pytest.param(answers(30_000, 13), 3, id="contrasts", marks=pytest.mark.slow),
        pytest.param(skipped_sections(), 2, id="underflow", marks=pytest.mark.slow),
    ],
)
def test_a_fit_in_tiles_is_the_fit_by_rows(data, classes, monkeypatch):
    model = lj.LCA(data.columns, classes)
    monkeypatch.setattr(placement, "_WORTH_BOTH", 0)
    assert forms(data, 20, model)[1]
    found = model.fit(data, starts=20)
    monkeypatch.setattr(placement, "_ROWS_PER_TILE", 10**6)
    expected = model.fit(data, starts=20)
    assert found.converged
    assert found.loglik == pytest.approx(expected.loglik, abs=1e-6)
    np.testing.assert_allclose(found.profiles()["estimate"], expected.profiles()["estimate"], atol=1e-5)
