"""Decoding with a cache, encoders, and long attention."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from suite import layers
from suite.layers import dense, layer_norm, rms_norm, rotate
from suite.program import BFLOAT16_NETWORK, Array, Case, Inputs, Tree, program
from suite.training.convolutions import conv, filters, max_pool


@program(
    "inference",
    "decoding",
    small=dict(width=96, heads=4, depth=2, context=70, steps=20, vocabulary=259),
    large=dict(width=576, heads=8, depth=4, context=500, steps=24, vocabulary=5003),
)
def llama_decode(
    width: int, heads: int, depth: int, context: int, steps: int, vocabulary: int
) -> Case:
    """Greedy decoding of one sequence, in a scan that carries the cache."""
    size = width // heads

    def attention(p: Tree, x: Array, cache: Tree, position: Array) -> Tree:
        q, k, v = ((x @ p[name]).reshape(1, -1, size) for name in "qkv")
        q, k = rotate(q, position[None]), rotate(k, position[None])
        keys = lax.dynamic_update_slice(cache[0], k, (position, 0, 0))
        values = lax.dynamic_update_slice(cache[1], v, (position, 0, 0))
        scores = jnp.einsum("hgd,thd->hgt", q.reshape(-1, 2, size), keys) / size**0.5
        weights = jax.nn.softmax(jnp.where(jnp.arange(context) <= position, scores, -jnp.inf))
        return jnp.einsum("hgt,thd->hgd", weights, values).ravel() @ p["out"], (keys, values)

    def generate(params: Tree, caches: Tree, token: Array, start: Array) -> Tree:
        def step(state: Tree, position: Array) -> Tree:
            token, caches = state
            x, updated = params["tokens"][token], []
            for p, cache in zip(params["blocks"], caches, strict=True):
                mixed, cache = attention(p, rms_norm(p["norm1"], x), cache, position)
                x = x + mixed
                x = x + layers.swiglu(p, rms_norm(p["norm2"], x))
                updated.append(cache)
            logits = rms_norm(params["norm"], x) @ params["head"]
            return (logits.argmax(), updated), (logits.argmax(), logits.max())

        return lax.scan(step, (token, caches), start + jnp.arange(steps))[1]

    draw = Inputs()
    params = {
        "tokens": draw.normal(vocabulary, width),
        "blocks": [layers.llama_block_parameters(draw, width, width // 2) for _ in range(depth)],
        "norm": draw.ones(width),
        "head": draw.weights(width, vocabulary),
    }
    caches = [tuple(draw.normal(context, heads // 2, size) for _ in "kv") for _ in range(depth)]
    return Case(generate, (params, caches, np.int32(1), np.int32(context - steps)))


@program(
    "inference",
    "decoding",
    small=dict(batch=3, width=64, heads=4, depth=2, context=50, steps=12, vocabulary=300),
    large=dict(batch=6, width=512, heads=8, depth=4, context=300, steps=10, vocabulary=4001),
)
def gpt_decode_bf16(
    batch: int, width: int, heads: int, depth: int, context: int, steps: int, vocabulary: int
) -> Case:
    """Scores given tokens one at a time, since a choice would turn on bfloat16's roundings.
    One array holds the keys of all layers, and one the values."""

    def score(params: Tree, keys: Array, values: Array, tokens: Array) -> Array:
        def step(i: Array, state: Tree) -> Tree:
            keys, values, scores = state
            position = context - steps + i
            x = params["tokens"][tokens[:, i]] + params["positions"][position]
            for layer, p in enumerate(params["blocks"]):
                qkv = dense(p["qkv"], layer_norm(p["norm1"], x))
                q, k, v = (part.reshape(batch, heads, -1) for part in jnp.split(qkv, 3, -1))
                keys = keys.at[layer, :, :, position].set(k)
                values = values.at[layer, :, :, position].set(v)
                logits = jnp.einsum("bhd,bhtd->bht", q * q.shape[-1] ** -0.5, keys[layer])
                weights = jax.nn.softmax(logits, where=jnp.arange(context) <= position)
                mixed = jnp.einsum("bht,bhtd->bhd", weights, values[layer])
                x += dense(p["out"], mixed.reshape(batch, width))
                x += dense(p["down"], jax.nn.gelu(dense(p["up"], layer_norm(p["norm2"], x))))
            logits = layer_norm(params["norm"], x) @ params["tokens"].T
            return keys, values, scores.at[i].set(jax.nn.log_softmax(logits.astype(jnp.float32)))

        return lax.fori_loop(0, steps, step, (keys, values, jnp.zeros((steps, batch, vocabulary))))[
            2
        ]

    draw = Inputs(jnp.bfloat16)
    params = {
        "tokens": draw.normal(vocabulary, width, scale=0.1),
        "positions": draw.normal(context, width, scale=0.1),
        "blocks": [layers.gpt_block_parameters(draw, width) for _ in range(depth)],
        "norm": layers.norm_parameters(draw, width),
    }
    keys, values = (draw.normal(depth, batch, heads, context, width // heads) for _ in "kv")
    tokens = draw.integers(vocabulary, batch, steps)
    return Case(score, (params, keys, values, tokens), BFLOAT16_NETWORK)


def self_attention(p: Tree, x: Array, heads: int, bias: Array = 0) -> Array:
    q, k, v = jnp.moveaxis(dense(p["qkv"], x).reshape(*x.shape[:2], 3, heads, -1), 2, 0)
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5 + bias
    mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores, axis=-1), v)
    return dense(p["out"], mixed.reshape(x.shape))


@program(
    "inference",
    "encoder",
    small=dict(batch=1, time=19, width=128, heads=2, depth=2),
    large=dict(batch=6, time=150, width=384, heads=12, depth=4),
)
def bert(batch: int, time: int, width: int, heads: int, depth: int) -> Case:
    def encode(params: Tree, tokens: Array, mask: Array) -> Array:
        x = layer_norm(params["norm"], params["tokens"][tokens] + params["positions"])
        bias = (1.0 - mask[:, None, None, :]) * -10000.0
        for p in params["blocks"]:
            x = layer_norm(p["norm1"], x + self_attention(p, x, heads, bias))
            hidden = jax.nn.gelu(dense(p["up"], x), approximate=False)
            x = layer_norm(p["norm2"], x + dense(p["down"], hidden))
        return x

    draw = Inputs()
    params = {
        "tokens": draw.normal(3000, width),
        "positions": draw.normal(time, width),
        "norm": layers.norm_parameters(draw, width),
        "blocks": [layers.gpt_block_parameters(draw, width) for _ in range(depth)],
    }
    mask = (np.arange(time) < time - draw.integers(time // 3, batch, 1)).astype(np.float32)
    return Case(encode, (params, draw.integers(3000, batch, time), mask))


@program(
    "inference",
    "encoder",
    small=dict(batch=2, size=32, patch=8, width=96, heads=3, depth=2),
    large=dict(batch=4, size=224, patch=16, width=384, heads=6, depth=4),
)
def vit_bf16(batch: int, size: int, patch: int, width: int, heads: int, depth: int) -> Case:
    def classify(params: Tree, images: Array) -> Array:
        x = conv(images, params["patches"], patch).reshape(batch, -1, width)
        x = jnp.concatenate([jnp.tile(params["class"], (batch, 1, 1)), x], 1) + params["positions"]
        for p in params["blocks"]:
            x = x + self_attention(p, layer_norm(p["norm1"], x), heads)
            x = x + dense(p["down"], jax.nn.gelu(dense(p["up"], layer_norm(p["norm2"], x))))
        return dense(params["head"], layer_norm(params["norm"], x).mean(1))

    draw = Inputs(jnp.bfloat16)
    params = {
        "patches": filters(draw, patch, patch, 3, width),
        "class": draw.normal(width),
        "positions": draw.normal((size // patch) ** 2 + 1, width),
        "blocks": [layers.gpt_block_parameters(draw, width) for _ in range(depth)],
        "norm": layers.norm_parameters(draw, width),
        "head": layers.dense_parameters(draw, width, 1000),
    }
    return Case(classify, (params, draw.normal(batch, size, size, 3)), BFLOAT16_NETWORK)


@program(
    "inference",
    "encoder",
    small=dict(batch=1, size=30, width=16),
    large=dict(batch=4, size=116, width=40),
)
def vgg(batch: int, size: int, width: int) -> Case:
    def encode(stages: Tree, x: Array) -> Array:
        for stage in stages:
            for w, b in stage:
                x = jnp.maximum(conv(x, w) + b, 0)
            x = max_pool(x, 2, 2, "VALID")
        return x

    draw = Inputs()
    stages = [
        [(filters(draw, 3, 3, n, outputs), draw.normal(outputs)) for n in (inputs, outputs)]
        for inputs, outputs in [(3, width), (width, 2 * width), (2 * width, 4 * width)]
    ]
    return Case(encode, (stages, draw.normal(batch, size, size, 3)))


@program(
    "inference",
    "long attention",
    small=dict(heads=2, time=300, size=32),
    large=dict(heads=4, time=2500, size=64),
)
def causal_attention(heads: int, time: int, size: int) -> Case:
    def attend(q: Array, k: Array, v: Array) -> Array:
        scores = jnp.matmul(q, k.transpose(0, 2, 1)) / np.sqrt(size)
        scores = jnp.where(jnp.tri(time, dtype=bool), scores, np.finfo(scores.dtype).min)
        return jnp.matmul(jax.nn.softmax(scores), v)

    draw = Inputs()
    return Case(attend, tuple(draw.normal(heads, time, size) for _ in "qkv"))


@program(
    "inference",
    "long attention",
    small=dict(heads=3, queries=130, keys=410, size=24),
    large=dict(heads=6, queries=1100, keys=3000, size=80),
)
def biased_attention(heads: int, queries: int, keys: int, size: int) -> Case:
    """A penalty on distance, with the softmax written out, mapped over the heads."""

    def attend(q: Array, k: Array, v: Array, slope: Array) -> Array:
        distance = jnp.abs(jnp.arange(keys - queries, keys)[:, None] - jnp.arange(keys))
        scores = jnp.dot(q, k.T) * size**-0.5 - slope * distance
        weights = jnp.exp(scores - scores.max(axis=1, keepdims=True))
        return jnp.dot(weights, v) / weights.sum(axis=1, keepdims=True)

    draw = Inputs()
    q, k, v = (draw.normal(time, heads, size) for time in (queries, keys, keys))
    return Case(jax.vmap(attend, (1, 1, 1, 0), 1), (q, k, v, draw.uniform(heads, high=0.02)))
