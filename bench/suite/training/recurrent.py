"""Recurrent networks."""

import jax
import jax.numpy as jnp

from suite.layers import adam_step, cross_entropy, dense, dense_parameters
from suite.program import Array, Case, Inputs, Tree, program


@program(
    "training",
    "recurrent",
    small=dict(batch=6, time=30, width=40, vocabulary=65),
    large=dict(batch=40, time=100, width=300, vocabulary=97),
)
def lstm(batch: int, time: int, width: int, vocabulary: int) -> Case:
    def loss(p: Tree, tokens: Array) -> Array:
        def cell(state: Tree, x: Array) -> Tree:
            h, c = state
            i, f, g, o = jnp.split(x @ p["input"] + h @ p["hidden"] + p["bias"], 4, axis=-1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        start = jnp.zeros((batch, width))
        _, outputs = jax.lax.scan(cell, (start, start), p["tokens"][tokens[:-1]])
        return cross_entropy(dense(p["head"], outputs), tokens[1:])

    draw = Inputs()
    params = {
        "tokens": draw.normal(vocabulary, width),
        "input": draw.weights(width, 4 * width),
        "hidden": draw.weights(width, 4 * width),
        "bias": draw.normal(4 * width, scale=0.1),
        "head": dense_parameters(draw, width, vocabulary),
    }
    return adam_step(loss, params, draw.integers(vocabulary, time + 1, batch))


@program(
    "training",
    "recurrent",
    small=dict(batch=5, time=50, features=3, width=20),
    large=dict(batch=50, time=240, features=13, width=120),
)
def gru(batch: int, time: int, features: int, width: int) -> Case:
    """Written for one sequence, and mapped over the batch."""

    def predict(p: Tree, sequence: Array) -> Array:
        def cell(h: Array, x: Array) -> Tree:
            both = jnp.concatenate([x, h])
            update = jax.nn.sigmoid(dense(p["update"], both))
            reset = jax.nn.sigmoid(dense(p["reset"], both))
            candidate = jnp.tanh(dense(p["candidate"], jnp.concatenate([x, reset * h])))
            h = (1 - update) * h + update * candidate
            return h, dense(p["head"], h)

        return jax.lax.scan(cell, jnp.zeros(width), sequence)[1]

    def loss(p: Tree, series: Array) -> Array:
        return jnp.mean((jax.vmap(predict, (None, 0))(p, series[:, :-1]) - series[:, 1:]) ** 2)

    draw = Inputs()
    gates = ("update", "reset", "candidate")
    params = {gate: dense_parameters(draw, features + width, width) for gate in gates}
    params["head"] = dense_parameters(draw, width, features)
    return adam_step(loss, params, draw.normal(batch, time + 1, features))
