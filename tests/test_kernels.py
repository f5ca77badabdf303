"""The array kernels, against NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from lcmjax_kernels import (
    Table,
    class_posterior,
    exp_of_gap,
    gram_root,
    invert,
    invert_definite,
    log_of_total,
    make_blocks,
    solve,
    sparse_if_faster,
    sum_blocks,
    unbatched,
)

BACKENDS = pytest.mark.parametrize("array", [np.asarray, jnp.asarray], ids=["numpy", "jax"])


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def problem(size, seed=0):
    """Three positive definite matrices and three vectors, with the batch last."""
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(size, size + 3, 3))
    return np.einsum("inb,jnb->ijb", roots, roots), rng.normal(size=(size, 3))


def solve_by_numpy(matrix, vector):
    inverse = np.linalg.inv(matrix.T).T
    solution = np.einsum("ijb,jb->ib", inverse, vector)
    return inverse, np.linalg.slogdet(matrix.T)[1], solution, (solution * vector).sum(0)


@BACKENDS
@pytest.mark.parametrize("size", [1, 2, 9])
def test_solve_agrees_with_numpy(array, size):
    for found, expected in zip(solve(*map(array, problem(size))), solve_by_numpy(*problem(size)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9)


@BACKENDS
def test_invert_needs_no_batch(array):
    matrix = problem(4)[0][..., 0]
    inverse, log_determinant = invert(array(matrix))
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), rtol=1e-9)
    np.testing.assert_allclose(log_determinant, np.linalg.slogdet(matrix)[1], rtol=1e-9)


@pytest.mark.parametrize("diagonal", [[1.0, -1.0], [-1.0, -1.0]])
def test_a_matrix_that_is_not_positive_definite_has_no_determinant(diagonal):
    assert np.isnan(invert(jnp.diag(jnp.array(diagonal)))[1])


@pytest.mark.parametrize("rank", [1, 5, 12])
def test_the_root_of_a_singular_matrix_has_a_column_for_each_dimension(rank):
    factor = np.random.default_rng(0).normal(size=(12, rank)) * np.logspace(-2, 2, 12)[:, None]
    root = gram_root(factor @ factor.T)
    assert root.shape == (12, rank)
    np.testing.assert_allclose(root @ root.T, factor @ factor.T, atol=1e-9)


def test_a_large_definite_matrix_times_its_inverse_is_the_identity():
    factor = np.random.default_rng(0).normal(size=(320, 640))
    np.testing.assert_allclose(invert_definite(factor @ factor.T) @ factor @ factor.T, np.eye(320), atol=1e-12)


def test_a_matrix_of_mostly_zeros_gives_the_same_products_from_both_sides():
    rng = np.random.default_rng(0)
    matrix, other = rng.normal(size=(400, 300)) * (rng.random((400, 300)) < 0.005), rng.normal(size=(300, 400))
    sparse = sparse_if_faster(matrix)
    assert sparse is not matrix
    np.testing.assert_allclose(sparse @ other, matrix @ other, atol=1e-12)
    np.testing.assert_allclose(other @ sparse, other @ matrix, atol=1e-12)


def test_the_derivatives_of_solve_agree_with_finite_differences():
    point, direction, step = problem(4), problem(4, seed=1), 1e-6
    up, down = (solve_by_numpy(*(p + h * d for p, d in zip(point, direction, strict=True))) for h in (step, -step))
    tangents = jax.jit(lambda p, d: jax.jvp(solve, p, d)[1])(point, direction)
    for found, above, below in zip(tangents, up, down, strict=True):
        np.testing.assert_allclose(found, (above - below) / (2 * step), rtol=1e-6, atol=1e-8)


def test_the_gradient_of_the_log_determinant_is_the_inverse():
    matrix = problem(4)[0][..., 0]
    np.testing.assert_allclose(jax.jit(jax.grad(lambda m: invert(m)[1]))(matrix), np.linalg.inv(matrix), rtol=1e-9)


def test_second_derivatives_pass_through_invert():
    matrix = problem(4)[0][..., 0]
    hessian = jax.jit(jax.hessian(lambda d: invert(matrix + jnp.diag(d))[1]))(np.zeros(4))
    np.testing.assert_allclose(hessian, -(np.linalg.inv(matrix) ** 2), rtol=1e-9)


def test_an_unbatched_function_gives_the_same_answers_under_vmap():
    matrices = problem(4)[0].T
    np.testing.assert_allclose(jax.jit(jax.vmap(unbatched(jnp.linalg.inv)))(matrices), np.linalg.inv(matrices))


def test_the_posterior_survives_very_small_densities():
    log_joint, weights = np.array([[-2000.0, -1.0], [-2001.0, -1e30]]), np.array([2.0, 3.0])
    loglik, posterior = class_posterior(log_joint, weights)
    np.testing.assert_allclose(loglik, special.logsumexp(log_joint, 0))
    np.testing.assert_allclose(posterior, special.softmax(log_joint, 0) * weights)


@pytest.mark.parametrize("rows", [1, 64, 5001])
def test_blocks_count_every_row_once(rows):
    x, weights = np.random.default_rng(0).uniform(1, 2, (2, rows))
    tables = [Table(lambda chosen, power=power: x[None, chosen] ** power, weights) for power in (1, 2)]
    sums = [sum_blocks(lambda x, w: jnp.log(x[0]) @ w, own) for own in jax.device_put(make_blocks(tables, 64))]
    assert sums == pytest.approx(np.log(x) @ weights * np.array([1, 2]), rel=1e-12)


def test_the_float32_exponential_is_as_accurate_as_its_argument():
    gap = -np.random.default_rng(0).exponential(5, 100_000).clip(0, 80).astype(np.float32)
    found, slope = jax.jit(lambda x: jax.jvp(exp_of_gap, (x,), (jnp.ones_like(x),)))(gap)
    error = np.asarray(found) / np.exp(gap.astype(float)) - 1
    assert (np.abs(error) < 2.5e-7 + 1.2e-7 * -gap).all()
    assert abs(error[gap > -3].mean()) < 3e-8  # A bias would add up over the rows.
    np.testing.assert_array_equal(slope, found)
    np.testing.assert_array_equal(exp_of_gap(jnp.float32([0, -88, -1e30, -np.inf, np.nan])), [1, 0, 0, 0, np.nan])


def test_the_float32_logarithm_is_as_accurate_as_its_result():
    total = np.exp(np.random.default_rng(0).uniform(-1, 1, 100_000) ** 3 * 80).astype(np.float32)
    found, slope = jax.jit(lambda x: jax.jvp(log_of_total, (x,), (jnp.ones_like(x),)))(total)
    expected = np.log(total.astype(float))
    np.testing.assert_allclose(found, expected, rtol=3e-7, atol=1e-7)
    assert abs((np.asarray(found) - expected)[(total > 1) & (total < 8)].mean()) < 1e-8
    np.testing.assert_allclose(slope, 1 / total, rtol=1e-6)
