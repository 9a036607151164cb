"""Graph networks."""

import jax
import jax.numpy as jnp

from suite.layers import cross_entropy, dense, dense_parameters
from suite.program import Array, Case, Inputs, Tree, program


@program(
    "science",
    "graph networks",
    small=dict(nodes=90, edges=400, width=20),
    large=dict(nodes=5000, edges=40000, width=48),
)
def message_passing(nodes: int, edges: int, width: int) -> Case:
    """The forces on atoms, as the gradient of a learned energy."""

    def energy(positions: Array, layers: Tree, h: Array, senders: Array, receivers: Array) -> Array:
        squared = jnp.sum((positions[senders] - positions[receivers]) ** 2, -1, keepdims=True)
        for p in layers:
            pairs = jnp.concatenate([h[senders], h[receivers], squared], axis=-1)
            received = jax.ops.segment_sum(jax.nn.silu(dense(p["edge"], pairs)), receivers, nodes)
            h = h + jnp.tanh(dense(p["node"], jnp.concatenate([h, received / 8], axis=-1)))
        return jnp.sum(h**2)

    draw = Inputs()
    layers = [
        {
            "edge": dense_parameters(draw, 2 * width + 1, width),
            "node": dense_parameters(draw, 2 * width, width),
        }
        for _ in range(3)
    ]
    graph = draw.normal(nodes, width), draw.integers(nodes, edges), draw.integers(nodes, edges)
    return Case(jax.value_and_grad(energy), (draw.normal(nodes, 3), layers, *graph))


@program(
    "science",
    "graph networks",
    small=dict(nodes=150, edges=700, heads=2, width=7),
    large=dict(nodes=10000, edges=90000, heads=4, width=12),
)
def graph_attention(nodes: int, edges: int, heads: int, width: int) -> Case:
    def loss(layers: Tree, h: Array, sources: Array, targets: Array, labels: Array) -> Array:
        for p in layers:
            h = (h @ p["w"]).reshape(nodes, heads, width)
            scores = jnp.tanh(
                (h * p["source"]).sum(-1)[sources] + (h * p["target"]).sum(-1)[targets]
            )
            highest = jax.lax.stop_gradient(jax.ops.segment_max(scores, targets, nodes))
            weights = jnp.exp(scores - highest[targets])
            weights /= jax.ops.segment_sum(weights, targets, nodes)[targets]
            h = jnp.zeros_like(h).at[targets].add(weights[..., None] * h[sources])
            h = jax.nn.elu(h).reshape(nodes, -1)
        return cross_entropy(h, labels)

    draw = Inputs()
    layers = [
        {"w": draw.weights(heads * width, heads * width)}
        | {end: draw.normal(heads, width, scale=0.3) for end in ("source", "target")}
        for _ in range(2)
    ]
    ends = draw.integers(nodes, edges), draw.integers(nodes, edges)
    arguments = layers, draw.normal(nodes, heads * width), *ends, draw.integers(7, nodes)
    return Case(jax.value_and_grad(loss), arguments)
