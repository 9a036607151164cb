"""Models that are mostly tables."""

import jax
import jax.numpy as jnp

from suite.layers import dense, dense_parameters, momentum_step
from suite.program import Array, Case, Inputs, Tree, program


@program(
    "training",
    "embeddings",
    small=dict(words=1000, width=24, batch=100),
    large=dict(words=30000, width=100, batch=8000),
)
def skip_gram(words: int, width: int, batch: int) -> Case:
    """Word vectors, against five negative samples."""

    def loss(p: Tree, centers: Array, contexts: Array, negatives: Array) -> Array:
        vectors = p["center"][centers]
        near = jnp.sum(vectors * p["context"][contexts], axis=-1)
        far = jnp.einsum("bd,bnd->bn", vectors, p["context"][negatives])
        return -(jax.nn.log_sigmoid(near).sum() + jax.nn.log_sigmoid(-far).sum())

    def step(p: Tree, *batch: Array) -> Tree:
        value, grads = jax.value_and_grad(loss)(p, *batch)
        return value, jax.tree.map(lambda p, g: p - 0.025 * g, p, grads)

    draw = Inputs()
    params = {name: draw.normal(words, width, scale=0.1) for name in ("center", "context")}
    pairs = draw.integers(words, batch), draw.integers(words, batch)
    return Case(step, (params, *pairs, draw.integers(words, batch, 5)))


@program(
    "training",
    "embeddings",
    small=dict(tables=4, rows=300, width=12, batch=50),
    large=dict(tables=10, rows=10000, width=40, batch=3000),
)
def recommender(tables: int, rows: int, width: int, batch: int) -> Case:
    """Bags of embeddings, their pairwise products, and a small network on top."""

    def loss(p: Tree, numbers: Array, bags: Array, clicks: Array) -> Array:
        features = [jnp.take(t, bags[:, i], axis=0).mean(1) for i, t in enumerate(p["tables"])]
        bottom = jnp.tanh(dense(p["bottom"], numbers))
        stacked = jnp.stack([bottom, *features], axis=1)
        first, second = jnp.triu_indices(tables + 1, 1)
        pairs = (stacked @ stacked.mT)[:, first, second]
        hidden = jax.nn.silu(dense(p["hidden"], jnp.hstack([bottom, pairs])))
        logits = dense(p["head"], hidden).squeeze(-1)
        return jnp.mean(jnp.logaddexp(0, logits) - clicks * logits)

    draw = Inputs()
    params = {
        "tables": [draw.normal(rows, width, scale=0.5) for _ in range(tables)],
        "bottom": dense_parameters(draw, 13, width),
        "hidden": dense_parameters(draw, width + tables * (tables + 1) // 2, 3 * width),
        "head": dense_parameters(draw, 3 * width, 1),
    }
    bags, clicks = draw.integers(rows, batch, tables, 6), draw.uniform(batch).round()
    return momentum_step(loss, params, draw.normal(batch, 13), bags, clicks)
