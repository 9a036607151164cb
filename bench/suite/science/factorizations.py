"""Gaussian processes, and batches of small factorizations."""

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
    """The divergence between two normal distributions, for many pairs."""

    def divergence(a: Array, b: Array, offset: Array) -> Array:
        first, second = (m @ m.T + jnp.eye(size) for m in (a, b))
        factor = jnp.linalg.cholesky(second)
        whitened = solve_triangular(factor, offset, lower=True)
        volumes = 2 * jnp.log(jnp.diagonal(factor)).sum() - jnp.linalg.slogdet(first)[1]
        return (
            jnp.trace(jnp.linalg.solve(second, first)) + whitened @ whitened + volumes - size
        ) / 2

    draw = Inputs()
    a, b = (draw.normal(batch, size, size) for _ in range(2))
    return Case(jax.vmap(divergence), (a, b, draw.normal(batch, size)))


@program(
    "science",
    "small factorizations",
    small=dict(batch=30, points=6),
    large=dict(batch=6000, points=11),
    float64=True,
)
def align_clouds(batch: int, points: int) -> Case:
    """For pairs of point clouds: the best rotation, the best linear map, and the spread."""

    def align(a: Array, b: Array) -> Tree:
        a, b = a - a.mean(0), b - b.mean(0)
        u, _, vt = jnp.linalg.svd(a.T @ b)
        rotation = u.at[:, -1].multiply(jnp.linalg.det(u @ vt)) @ vt
        q, r = jnp.linalg.qr(a)
        return rotation, solve_triangular(r, q.T @ b), jnp.linalg.eigvalsh(a.T @ a)

    draw = Inputs(np.float64)
    return Case(jax.vmap(align), tuple(draw.normal(batch, points, 3) for _ in "ab"), FLOAT64)
