"""Gaussian processes, and batches of small factorizations.

Each factorization waits for the one before: on two threads, XLA can hang on two large batches that
are independent.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular

from suite.program import FLOAT64, Array, Case, Inputs, Tree, program


@program(
    "science", "Gaussian processes", small=dict(points=60), large=dict(points=900), float64=True
)
def gp_likelihood(points: int) -> Case:
    """The gradient with respect to the kernel's parameters."""

    def loss(p: Tree, x: Array, y: Array) -> Array:
        x = x / jnp.exp(p["lengths"])
        kernel = jnp.exp(p["height"] - 0.5 * jnp.sum((x[:, None] - x[None]) ** 2, -1))
        factor = jnp.linalg.cholesky(kernel + jnp.exp(p["noise"]) * jnp.eye(points))
        return 0.5 * y @ cho_solve((factor, True), y) + jnp.log(jnp.diag(factor)).sum()

    draw = Inputs(np.float64)
    params = {
        "lengths": draw.normal(5, scale=0.3),
        "height": np.array(0.1),
        "noise": np.array(-2.0),
    }
    arguments = params, draw.normal(points, 5), draw.normal(points)
    return Case(jax.value_and_grad(loss), arguments, FLOAT64)


@program(
    "science",
    "Gaussian processes",
    small=dict(points=45, queries=100),
    large=dict(points=1300, queries=2000),
)
def gp_posterior(points: int, queries: int) -> Case:
    def matern(a: Array, b: Array) -> Array:
        r = jnp.sqrt(3.0) * jnp.linalg.norm(a - b)
        return (1 + r) * jnp.exp(-r)

    def predict(x: Array, y: Array, at: Array) -> Tree:
        gram = jax.vmap(jax.vmap(matern, (None, 0)), (0, None))
        factor = jnp.linalg.cholesky(gram(x, x) + 0.3 * jnp.eye(points))
        across = solve_triangular(factor, gram(x, at), lower=True)
        return across.T @ solve_triangular(factor, y, lower=True), 1 - jnp.sum(across**2, 0)

    draw = Inputs()
    return Case(predict, (draw.normal(points, 4), draw.normal(points), draw.normal(queries, 4)))


@program(
    "science",
    "small factorizations",
    small=dict(batch=50, size=3),
    large=dict(batch=12000, size=7),
)
def batched_gaussians(batch: int, size: int) -> Case:
    """Scores points under many normal distributions, each of whose covariances takes a solve."""

    def log_density(a: Array, b: Array, point: Array) -> Array:
        covariance = b.T @ jnp.linalg.solve(a @ a.T + jnp.eye(size), b) + jnp.eye(size)
        factor = jnp.linalg.cholesky(covariance)
        whitened = solve_triangular(factor, point, lower=True)
        return -0.5 * whitened @ whitened - jnp.log(jnp.diagonal(factor)).sum()

    draw = Inputs()
    a, b = (draw.normal(batch, size, size) for _ in range(2))
    return Case(jax.vmap(log_density), (a, b, draw.normal(batch, size)))


@program(
    "science",
    "small factorizations",
    small=dict(batch=30, points=6),
    large=dict(batch=6000, points=11),
    float64=True,
)
def align_clouds(batch: int, points: int) -> Case:
    """For pairs of point clouds: the best linear map, the nearest rotation, and what it leaves."""

    def align(a: Array, b: Array) -> Tree:
        a, b = a - a.mean(0), b - b.mean(0)
        q, r = jnp.linalg.qr(a)
        u, _, vt = jnp.linalg.svd(solve_triangular(r, q.T @ b))
        rotation = u.at[:, -1].multiply(jnp.linalg.det(u @ vt)) @ vt
        misfit = a @ rotation - b
        return rotation, jnp.linalg.eigvalsh(misfit.T @ misfit)

    draw = Inputs(np.float64)
    return Case(jax.vmap(align), tuple(draw.normal(batch, points, 3) for _ in "ab"), FLOAT64)
