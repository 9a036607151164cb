"""Factorizations by the identities that define them, and FFTs against NumPy."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg

every_dtype = pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.complex64, np.complex128]
)
either_size = pytest.mark.parametrize("n", [5, 14])
"""The smallest matrices have kernels of their own."""


@pytest.fixture(autouse=True)
def with_64_bits() -> Iterator[None]:
    with jax.enable_x64():
        yield


def noise(dtype: Any, *shape: int) -> Any:
    real, imaginary = np.random.default_rng(sum(shape)).normal(size=(2, *shape))
    is_complex = np.issubdtype(dtype, np.complexfloating)
    return (real + 1j * imaginary if is_complex else real).astype(dtype)


def run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return jax.tree.map(np.asarray, jax.jit(lambda *x: function(*x, **options))(*arguments))


def adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def assert_close(actual: Any, expected: Any) -> None:
    tolerance = 200 * np.finfo(actual.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@every_dtype
@either_size
def test_hermitian_matrices(dtype: Any, n: int) -> None:
    x = noise(dtype, 2, n, 20)
    a = x @ adjoint(x)
    factor = run(linalg.cholesky, a)
    assert_close(np.tril(factor) @ adjoint(factor), a)
    v, w = run(linalg.eigh, np.triu(a), lower=False, symmetrize_input=False)
    assert_close(v * w[:, None] @ adjoint(v), a)
    _, d, e, _ = run(linalg.tridiagonal, a)
    assert_close(np.linalg.eigvalsh(np.diag(d[1]) + np.diag(e[1], -1)), w[1])


@every_dtype
def test_square_matrices(dtype: Any) -> None:
    a = noise(dtype, 2, 6, 6)
    w, left, right = run(linalg.eig, a)
    assert_close(a @ right, right * w[:, None])
    assert_close(adjoint(left) @ a, w[..., None] * adjoint(left))
    assert_close(np.linalg.norm([left, right], axis=-2), 1)
    for decompose in (linalg.schur, lambda x: jax.scipy.linalg.hessenberg(x, calc_q=True)):
        t, q = run(decompose, a)
        assert_close(q @ np.triu(t, -1) @ adjoint(q), a)


@every_dtype
@pytest.mark.parametrize("shape", [(7, 4), (4, 7), (14, 4)])
def test_oblong_matrices(dtype: Any, shape: tuple[int, int]) -> None:
    a = noise(dtype, 2, *shape)
    lu, _, rows = run(linalg.lu, a)
    lower = np.tril(lu, -1) + np.eye(*shape, dtype=dtype)
    assert_close(lower[1, :, :4] @ np.triu(lu)[1, :4], a[1, rows[1]])
    q, r, columns = run(linalg.qr, a, pivoting=True)
    assert_close(q[1] @ r[1], a[1][:, columns[1]])
    reflectors, taus = run(jnp.linalg.qr, a, mode="raw")
    reflectors = reflectors.swapaxes(-1, -2)
    assert_close(run(linalg.ormqr, reflectors, taus, a, transpose=True), np.triu(reflectors))
    for algorithm, full in [(None, True), (None, False), (linalg.SvdAlgorithm.QR, True)]:
        u, s, vt = run(linalg.svd, a, full_matrices=full, algorithm=algorithm)
        assert_close(u[..., :4] * s[:, None] @ vt[:, :4], a)
    assert_close(run(linalg.svd, a, compute_uv=False), s)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@either_size
def test_triangular_solves(dtype: Any, n: int) -> None:
    a = noise(dtype, 2, n, n) / n + 2 * np.eye(n, dtype=dtype)
    for left, lower, transpose, conjugate, unit in itertools.product([False, True], repeat=5):
        b = noise(dtype, 2, n, 3) if left else noise(dtype, 2, 3, n)
        flags = {"left_side": left, "lower": lower, "unit_diagonal": unit}
        x = run(
            linalg.triangular_solve, a, b, transpose_a=transpose, conjugate_a=conjugate, **flags
        )
        t = np.tril(a, -unit) if lower else np.triu(a, unit)
        t = (t.conj() if conjugate else t) + unit * np.eye(n)
        t = t.mT if transpose else t
        assert_close((t @ x if left else x @ t).astype(dtype), b)


@every_dtype
def test_tridiagonal_solves(dtype: Any) -> None:
    a, b = noise(dtype, 4, 4) + 5 * np.eye(4, dtype=dtype), noise(dtype, 4, 3)
    lower, middle, upper, _ = a
    band = np.diag(lower[1:], -1) + np.diag(middle) + np.diag(upper[:-1], 1)
    for perturb in (False, True):
        x = run(linalg.tridiagonal_solve, lower, middle, upper, b, perturb_singular=perturb)
        assert_close(band @ x, b)


def test_a_singular_system_fails_unless_it_may_be_perturbed() -> None:
    ones, b = np.ones(2, np.float32), np.array([[1], [2]], np.float32)
    assert np.isnan(run(linalg.tridiagonal_solve, ones, ones, ones, b)).all()
    x = run(linalg.tridiagonal_solve, ones, ones, ones, b, perturb_singular=True)
    assert_close(x / x[0], [[1], [-1]])


def test_singular_values_alone_take_no_memory_for_vectors() -> None:
    assert_close(run(linalg.svd, np.ones((1_000_000, 1)), compute_uv=False), [1000])


@pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="JAX itself refuses the type")
def test_a_small_float_is_factored_in_float32() -> None:
    a = np.array([[4, 2], [2, 10]], jnp.bfloat16)
    assert run(linalg.cholesky, a).tolist() == [[2, 0], [1, 3]]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("factor", [linalg.eigh, linalg.eig, linalg.schur, linalg.svd])
def test_only_the_matrix_that_is_not_finite_fails(factor: Any, dtype: Any) -> None:
    a = noise(dtype, 3, 40, 40)
    a[0, 3, 2], a[2, 9, 9] = np.inf, np.nan
    for result in run(factor, a):
        assert np.isnan(result[::2]).all()
        assert np.isfinite(result[1]).all()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_batch_may_be_tiny_huge_or_short_of_rank(scale: float) -> None:
    x = noise(np.float32, 9, 5, 2)
    unit = x @ x.mT
    unit[0], unit[1] = 0, np.eye(5)
    a = unit * np.float32(scale)
    (u, s, vt), (v, w), (q, r) = (run(f, a) for f in (linalg.svd, linalg.eigh, linalg.qr))
    for product in (u * s[:, None] @ vt, v * w[:, None] @ v.mT, q @ r):
        assert_close(product, a)
    for basis in (u, vt, v, q):
        assert_close(basis @ basis.mT, np.broadcast_to(np.eye(5), a.shape))


@pytest.mark.parametrize("factor", [linalg.eigh, linalg.svd])
def test_a_small_matrix_gives_the_same_bits_beside_any_other(factor: Any) -> None:
    a = noise(np.float32, 9, 6, 6)
    a[0, :3, 3:] = a[0, 3:, :3] = 0
    among_others = run(factor, a)
    a[1, 3, 2], a[2, 4, 4], a[3:] = np.inf, np.nan, 0
    for result, before in zip(run(factor, a), among_others, strict=True):
        assert result[0].tobytes() == before[0].tobytes()
        assert np.isnan(result[1:3]).all()


def test_vectors_have_the_same_signs_outside_jit() -> None:
    a = noise(np.float32, 4, 4)
    assert_close(np.asarray(jnp.linalg.eigh(a)[1]), run(jnp.linalg.eigh, a)[1])
    assert_close(np.asarray(jnp.linalg.svd(a)[0]), run(jnp.linalg.svd, a)[0])


def test_a_batch_of_loops_solves_at_each_step() -> None:
    def iterate(a: Any, x: Any) -> Any:
        def step(x: Any, _: None) -> Any:
            return jnp.linalg.solve(a + jnp.diag(jnp.tanh(x)), x + 1), None

        return jax.lax.scan(step, x, length=200)[0]

    a, x = noise(np.float64, 75, 3, 3) / 4 + 5 * np.eye(3)[::-1], noise(np.float64, 75, 3)
    found = run(jax.vmap(iterate), a, x)
    assert_close(np.einsum("bij,bj->bi", a, found) + np.tanh(found) * found, found + 1)


def test_only_the_matrix_that_is_not_positive_fails() -> None:
    factor = run(linalg.cholesky, np.array([[[4.0]], [[-1.0]]]))
    np.testing.assert_array_equal(factor.ravel(), [2, np.nan])


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices(shape: tuple[int, ...]) -> None:
    factors = [linalg.cholesky, linalg.lu, linalg.qr, linalg.eigh, linalg.eig, linalg.schur]
    results = run(lambda a: [factor(a) for factor in factors], np.zeros(shape))
    assert {result.size for result in jax.tree.leaves(results)} == {0}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 17, 6, 10), (3, 4, 9, 19), (67, 3, 67, 40), (2, 1, 4100, 2)])
def test_ffts_of_several_axes(dtype: Any, shape: tuple[int, ...]) -> None:
    x, z = noise(dtype, *shape), noise(np.result_type(dtype, 1j).type, *shape)
    for name, signal in [("fftn", z), ("ifftn", z), ("rfftn", x), ("irfftn", z)]:
        options = {"s": shape[1:], "axes": (1, 2, 3)}
        expected = getattr(np.fft, name)(signal, **options)
        transform = functools.partial(getattr(jnp.fft, name), **options)
        assert_close(run(transform, signal), expected)
        # Between other ops, the parts of a complex array lie apart.
        assert_close(run(lambda x, f=transform: -f(-x), signal), expected)
