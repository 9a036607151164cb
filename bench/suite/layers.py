"""Layers, losses and training steps that several programs use."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from suite.program import Array, Case, Inputs, Tree


def dense_parameters(draw: Inputs, inputs: int, outputs: int) -> Tree:
    return {"w": draw.weights(inputs, outputs), "b": draw.normal(outputs, scale=0.1)}


def dense(p: Tree, x: Array) -> Array:
    return x @ p["w"] + p["b"]


def norm_parameters(draw: Inputs, width: int) -> Tree:
    return {"scale": 1 + draw.normal(width, scale=0.1), "bias": draw.normal(width, scale=0.1)}


def layer_norm(p: Tree, x: Array) -> Array:
    mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
    return (x - mean) / jnp.sqrt(variance + 1e-5) * p["scale"] + p["bias"]


def rms_norm(scale: Array, x: Array) -> Array:
    wide = x.astype(jnp.float32)
    wide = wide * jax.lax.rsqrt(jnp.mean(wide**2, axis=-1, keepdims=True) + 1e-6)
    return wide.astype(x.dtype) * scale


def rotate(x: Array, positions: Array) -> Array:
    """Rotary embeddings, of [..., time, head, feature]."""
    half = x.shape[-1] // 2
    angles = positions[:, None, None] * 10000.0 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    a, b = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1).astype(x.dtype)


def gpt_block_parameters(draw: Inputs, width: int) -> Tree:
    return {
        "norm1": norm_parameters(draw, width),
        "qkv": dense_parameters(draw, width, 3 * width),
        "out": dense_parameters(draw, width, width),
        "norm2": norm_parameters(draw, width),
        "up": dense_parameters(draw, width, 4 * width),
        "down": dense_parameters(draw, 4 * width, width),
    }


def llama_block_parameters(draw: Inputs, width: int, shared_width: int) -> Tree:
    hidden = width * 8 // 3
    shapes = {
        "q": (width, width),
        "k": (width, shared_width),
        "v": (width, shared_width),
        "out": (width, width),
        "gate": (width, hidden),
        "up": (width, hidden),
        "down": (hidden, width),
    }
    norms = {"norm1": draw.ones(width), "norm2": draw.ones(width)}
    return norms | {name: draw.weights(*shape) for name, shape in shapes.items()}


def swiglu(p: Tree, x: Array) -> Array:
    return (jax.nn.silu(x @ p["gate"]) * (x @ p["up"])) @ p["down"]


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1).mean()


def adam_step(
    loss: Callable[..., Array], params: Tree, *batch: Array, tolerance: float = 1e-4
) -> Case:
    """The first moment starts at zero, so the results show the gradient. The second does not,
    or the update would be the gradient's sign, which a rounding can change."""

    def step(params: Tree, m: Tree, v: Tree, *batch: Array) -> Tree:
        value, grads = jax.value_and_grad(loss)(params, *batch)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, grads)
        params = jax.tree.map(lambda p, m, v: p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), params, m, v)
        return value, params, m, v

    m = jax.tree.map(np.zeros_like, params)
    v = jax.tree.map(lambda p: np.full_like(p, 1e-4), params)
    return Case(step, (params, m, v, *batch), tolerance)


def momentum_step(
    loss: Callable[..., Array], params: Tree, *batch: Array, tolerance: float = 1e-4
) -> Case:
    """The velocity starts at zero, so the results show the gradient."""

    def step(params: Tree, velocity: Tree, *batch: Array) -> Tree:
        value, grads = jax.value_and_grad(loss)(params, *batch)
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, grads)
        return value, jax.tree.map(lambda p, v: p - 0.01 * v, params, velocity), velocity

    return Case(step, (params, jax.tree.map(np.zeros_like, params), *batch), tolerance)
