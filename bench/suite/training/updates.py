"""Per-example gradients, and optimizers over many small arrays."""

import itertools

import jax
import jax.numpy as jnp

from suite.layers import dense, dense_parameters
from suite.program import Array, Case, Inputs, Tree, program


def network_parameters(draw: Inputs, widths: tuple[int, ...]) -> Tree:
    return [dense_parameters(draw, *pair) for pair in itertools.pairwise(widths)]


def example_loss(params: Tree, x: Array, label: Array) -> Array:
    for p in params[:-1]:
        x = jnp.tanh(dense(p, x))
    return -jax.nn.log_softmax(dense(params[-1], x))[label]


def global_norm(tree: Tree) -> Array:
    return jnp.sqrt(sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(tree)))


@program(
    "training",
    "per-example gradients",
    small=dict(batch=24, widths=(30, 50, 10)),
    large=dict(batch=120, widths=(784, 300, 100, 10)),
)
def clipped_gradients(batch: int, widths: tuple[int, ...]) -> Case:
    """The heart of differentially private training."""

    def clipped(params: Tree, x: Array, label: Array) -> Tree:
        grads = jax.grad(example_loss)(params, x, label)
        divisor = jnp.maximum(global_norm(grads), 1.0)
        return jax.tree.map(lambda g: g / divisor, grads)

    def gradient(params: Tree, xs: Array, labels: Array) -> Tree:
        return jax.tree.map(
            lambda g: g.mean(0), jax.vmap(clipped, (None, 0, 0))(params, xs, labels)
        )

    draw = Inputs()
    params = network_parameters(draw, widths)
    return Case(gradient, (params, draw.normal(batch, widths[0]), draw.integers(10, batch)))


@program(
    "training",
    "per-example gradients",
    small=dict(batch=30, widths=(20, 36, 36, 10)),
    large=dict(batch=250, widths=(200, 250, 250, 10)),
)
def fisher_diagonal(batch: int, widths: tuple[int, ...]) -> Case:
    def fisher(params: Tree, xs: Array, labels: Array) -> Tree:
        grads = jax.vmap(jax.grad(example_loss), in_axes=(None, 0, 0))(params, xs, labels)
        return jax.tree.map(lambda g: jnp.mean(jnp.square(g), axis=0), grads)

    draw = Inputs()
    params = network_parameters(draw, widths)
    return Case(fisher, (params, draw.normal(batch, widths[0]), draw.integers(10, batch)))


def optimizer_state(arrays: int, width: int) -> Tree:
    """Parameters, gradients and two moments, of assorted shapes."""
    draw = Inputs()
    shapes = [(width + i, width) if i % 3 == 0 else (width + i,) for i in range(arrays)]
    params, grads, m = ([draw.normal(*shape, scale=0.1) for shape in shapes] for _ in range(3))
    return params, grads, m, [draw.uniform(*shape, low=0.01) for shape in shapes]


@program(
    "training", "optimizers", small=dict(arrays=24, width=10), large=dict(arrays=90, width=150)
)
def adamw(arrays: int, width: int) -> Case:
    """With clipping by the global norm, and a cosine schedule."""

    def update(params: Tree, grads: Tree, m: Tree, v: Tree, count: Array) -> Tree:
        clip = jnp.minimum(1.0, 1.0 / global_norm(grads))
        rate = 0.05 * (1 + jnp.cos(jnp.pi * count / 1000))
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, m, grads)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * (clip * g) ** 2, v, grads)

        def moved(p: Array, m: Array, v: Array) -> Array:
            m, v = m / (1 - 0.9**count), v / (1 - 0.999**count)
            return p - rate * (m / (jnp.sqrt(v) + 1e-8) + 0.01 * p)

        return jax.tree.map(moved, params, m, v), m, v, count + 1

    return Case(update, (*optimizer_state(arrays, width), 100 + Inputs().integers(100)))


@program(
    "training", "optimizers", small=dict(arrays=18, width=14), large=dict(arrays=60, width=230)
)
def lamb(arrays: int, width: int) -> Case:
    """Each array's step is scaled by its own norm."""

    def update_one(p: Array, g: Array, m: Array, v: Array) -> Tree:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        step = m * jax.lax.rsqrt(v + 1e-6) + 0.01 * p
        size, step_size = jnp.linalg.norm(p), jnp.linalg.norm(step)
        return p - 0.1 * jnp.where(step_size > 0, size / step_size, 1.0) * step, m, v

    return Case(lambda *state: jax.tree.map(update_one, *state), optimizer_state(arrays, width))
