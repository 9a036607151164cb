"""Transformers and mixtures of experts."""

import jax
import jax.numpy as jnp
import numpy as np

from suite import layers
from suite.layers import adam_step, cross_entropy, dense, layer_norm, rms_norm, rotate
from suite.program import BFLOAT16_NETWORK, Array, Case, Inputs, Tree, program


@program(
    "training",
    "transformer",
    small=dict(batch=4, time=33, width=72, heads=3, depth=2, vocabulary=101),
    large=dict(batch=4, time=250, width=384, heads=6, depth=3, vocabulary=2003),
)
def gpt(batch: int, time: int, width: int, heads: int, depth: int, vocabulary: int) -> Case:
    def attention(p: Tree, x: Array) -> Array:
        q, k, v = (
            part.reshape(batch, time, heads, -1).transpose(0, 2, 1, 3)
            for part in jnp.split(dense(p["qkv"], x), 3, axis=-1)
        )
        scores = q @ k.swapaxes(-1, -2) / jnp.sqrt(q.shape[-1])
        scores = jnp.where(jnp.tril(jnp.ones((time, time), bool)), scores, -jnp.inf)
        mixed = jax.nn.softmax(scores) @ v
        return dense(p["out"], mixed.transpose(0, 2, 1, 3).reshape(x.shape))

    def loss(params: Tree, tokens: Array) -> Array:
        x = params["tokens"][tokens[:, :-1]] + params["positions"]
        for p in params["blocks"]:
            x = x + attention(p, layer_norm(p["norm1"], x))
            x = x + dense(p["down"], jax.nn.gelu(dense(p["up"], layer_norm(p["norm2"], x))))
        return cross_entropy(layer_norm(params["norm"], x) @ params["tokens"].T, tokens[:, 1:])

    draw = Inputs()
    params = {
        "tokens": draw.normal(vocabulary, width, scale=0.1),
        "positions": draw.normal(time, width, scale=0.1),
        "blocks": [layers.gpt_block_parameters(draw, width) for _ in range(depth)],
        "norm": layers.norm_parameters(draw, width),
    }
    return adam_step(loss, params, draw.integers(vocabulary, batch, time + 1))


@program(
    "training",
    "transformer",
    small=dict(batch=3, time=48, width=96, heads=4, depth=2, vocabulary=259),
    large=dict(batch=2, time=384, width=480, heads=6, depth=3, vocabulary=3001),
)
def llama_bf16(batch: int, time: int, width: int, heads: int, depth: int, vocabulary: int) -> Case:
    """Mixed precision, with two query heads to a key."""
    size = width // heads

    def attention(p: Tree, x: Array) -> Array:
        q, k, v = ((x @ p[name]).reshape(batch, time, -1, size) for name in "qkv")
        positions = jnp.arange(time)
        q, k = rotate(q, positions), rotate(k, positions)
        k, v = jnp.repeat(k, 2, axis=2), jnp.repeat(v, 2, axis=2)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(jnp.float32) * size**-0.5
        scores += jnp.where(positions[:, None] >= positions, 0.0, -1e9)
        weights = jax.nn.softmax(scores).astype(x.dtype)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ p["out"]

    def loss(params: Tree, tokens: Array) -> Array:
        x = jnp.take(params["tokens"], tokens[:, :-1], axis=0).astype(jnp.bfloat16)
        params = jax.tree.map(lambda p: p.astype(jnp.bfloat16), params)
        for p in params["blocks"]:
            x += attention(p, rms_norm(p["norm1"], x))
            x += layers.swiglu(p, rms_norm(p["norm2"], x))
        logits = rms_norm(params["norm"], x) @ params["head"]
        return cross_entropy(logits.astype(jnp.float32), tokens[:, 1:])

    draw = Inputs()
    params = {
        "tokens": draw.normal(vocabulary, width),
        "blocks": [layers.llama_block_parameters(draw, width, width // 2) for _ in range(depth)],
        "norm": draw.ones(width),
        "head": draw.weights(width, vocabulary),
    }
    tokens = draw.integers(vocabulary, batch, time + 1)
    return adam_step(loss, params, tokens, tolerance=BFLOAT16_NETWORK)


@program(
    "training",
    "transformer",
    small=dict(batch=5, time=21, width=48, heads=4, depth=4),
    large=dict(batch=6, time=130, width=256, heads=8, depth=6),
)
def scanned_encoder(batch: int, time: int, width: int, heads: int, depth: int) -> Case:
    """A classifier of padded sequences, whose stacked layers are scanned and checkpointed."""

    def loss(params: Tree, x: Array, lengths: Array, labels: Array) -> Array:
        is_real = jnp.arange(time) < lengths[:, None]

        @jax.checkpoint
        def block(x: Array, p: Tree) -> Tree:
            qkv = dense(p["qkv"], layer_norm(p["norm1"], x)).reshape(batch, time, 3, heads, -1)
            mixed = jax.nn.dot_product_attention(
                qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], mask=is_real[:, None, None, :]
            )
            x = x + dense(p["out"], mixed.reshape(x.shape))
            hidden = jax.nn.gelu(dense(p["up"], layer_norm(p["norm2"], x)), approximate=False)
            return x + dense(p["down"], hidden), None

        x, _ = jax.lax.scan(block, x, params["blocks"])
        pooled = jnp.mean(x, axis=1, where=is_real[..., None])
        return cross_entropy(dense(params["head"], pooled), labels)

    draw = Inputs()
    blocks = [layers.gpt_block_parameters(draw, width) for _ in range(depth)]
    params = {
        "blocks": jax.tree.map(lambda *leaves: np.stack(leaves), *blocks),
        "head": layers.dense_parameters(draw, width, 7),
    }
    lengths = time - draw.integers(time // 2, batch)
    return adam_step(
        loss, params, draw.normal(batch, time, width), lengths, draw.integers(7, batch)
    )


def expert_parameters(draw: Inputs, experts: int, width: int, hidden: int) -> Tree:
    return {
        "router": draw.weights(width, experts),
        "up": draw.weights(experts, width, hidden),
        "down": draw.weights(experts, hidden, width),
    }


@program(
    "training",
    "mixture of experts",
    small=dict(tokens=90, width=40, hidden=100, experts=4),
    large=dict(tokens=1500, width=256, hidden=600, experts=8),
)
def top2_experts(tokens: int, width: int, hidden: int, experts: int) -> Case:
    """Tokens go to experts, up to a capacity, through products with one-hot arrays."""
    capacity = tokens * 5 // (2 * experts)

    def loss(p: Tree, x: Array, target: Array) -> Array:
        probabilities = jax.nn.softmax(x @ p["router"])
        gates, chosen = jax.lax.top_k(probabilities, 2)
        choices = jax.nn.one_hot(chosen, experts)
        taken = choices.sum(1)
        slots = jax.nn.one_hot((jnp.cumsum(taken, axis=0) - 1).astype(jnp.int32), capacity)
        dispatch = taken[..., None] * slots
        combine = jnp.einsum("tk,tke->te", gates, choices)[..., None] * dispatch
        routed = jnp.einsum("tec,td->ecd", dispatch, x)
        inner = jax.nn.gelu(jnp.einsum("ecd,edh->ech", routed, p["up"]))
        y = jnp.einsum("tec,ecd->td", combine, jnp.einsum("ech,ehd->ecd", inner, p["down"]))
        balance = experts * jnp.vdot(taken.mean(0), probabilities.mean(0))
        return jnp.mean((y - target) ** 2) + 0.01 * balance

    draw = Inputs()
    params = expert_parameters(draw, experts, width, hidden)
    return adam_step(loss, params, draw.normal(tokens, width), draw.normal(tokens, width))


@program(
    "training",
    "mixture of experts",
    small=dict(tokens=120, width=36, hidden=72, experts=5),
    large=dict(tokens=3000, width=320, hidden=700, experts=6),
)
def switch_experts(tokens: int, width: int, hidden: int, experts: int) -> Case:
    """Tokens are scattered to one expert each, and gathered back."""
    capacity = tokens * 5 // (4 * experts)

    def loss(p: Tree, x: Array, target: Array) -> Array:
        probabilities = jax.nn.softmax(x @ p["router"])
        expert = probabilities.argmax(-1)
        arrivals = jnp.cumsum(jax.nn.one_hot(expert, experts, dtype=jnp.int32), axis=0)
        slot = arrivals[jnp.arange(tokens), expert] - 1
        routed = jnp.zeros((experts, capacity, width)).at[expert, slot].set(x, mode="drop")
        answers = jax.vmap(lambda x, up, down: jax.nn.silu(x @ up) @ down)(
            routed, p["up"], p["down"]
        )
        y = answers.at[expert, slot].get(mode="fill", fill_value=0)
        return jnp.square(x + probabilities.max(-1, keepdims=True) * y - target).mean()

    draw = Inputs()
    params = expert_parameters(draw, experts, width, hidden)
    return adam_step(loss, params, draw.normal(tokens, width), draw.normal(tokens, width))
