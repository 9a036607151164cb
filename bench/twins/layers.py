"""The layers of the suite. Images are NCHW, and lie in memory as the JAX program has them."""

import functools

import torch
from suite.program import Array, Tree
from torch.nn import functional


def dense(p: Tree, x: Array) -> Array:
    return functional.linear(x, p["w"].T, p["b"])


def layer_norm(p: Tree, x: Array) -> Array:
    return functional.layer_norm(x, x.shape[-1:], p["scale"], p["bias"])


def rms_norm(scale: Array, x: Array) -> Array:
    return functional.rms_norm(x, scale.shape, scale, 1e-6)


@functools.cache
def rotation(start: int, time: int, half: int, dtype: torch.dtype) -> Tree:
    angles = torch.arange(start, start + time)[:, None] * 10000.0 ** (-torch.arange(half) / half)
    return angles.cos().to(dtype), angles.sin().to(dtype)


def rotate(x: Array, start: int = 0) -> Array:
    """Of [..., time, feature]."""
    a, b = x.chunk(2, -1)
    cos, sin = rotation(start, *a.shape[-2:], x.dtype)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def swiglu(p: Tree, x: Array) -> Array:
    return (functional.silu(x @ p["gate"]) * (x @ p["up"])) @ p["down"]


def feed_forward(p: Tree, x: Array, approximate: str) -> Array:
    return dense(p["down"], functional.gelu(dense(p["up"], x), approximate=approximate))


def self_attention(p: Tree, x: Array, heads: int, **masking: object) -> Array:
    q, k, v = dense(p["qkv"], x).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(q, k, v, **masking)
    return dense(p["out"], mixed.transpose(1, 2).flatten(2))


def gpt_block(p: Tree, x: Array, heads: int, approximate: str = "tanh", **masking: object) -> Array:
    x = x + self_attention(p, layer_norm(p["norm1"], x), heads, **masking)
    return x + feed_forward(p, layer_norm(p["norm2"], x), approximate)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


def pad_same(x: Array, window: int, stride: int, value: float = 0) -> Tree:
    """JAX's "SAME", as the array and the padding of both ends that is left to the operator."""
    total = max(window - 1 - (x.shape[-1] - 1) % stride, 0)
    if total % 2 == 1:
        x = functional.pad(x, (0, 1, 0, 1), value=value)
    return x, total // 2


def conv(x: Array, w: Array, bias: Array = None, stride: int = 1, groups: int = 1) -> Array:
    x, padding = pad_same(x, len(w), stride)
    return functional.conv2d(x, w.permute(3, 2, 0, 1), bias, stride, padding, groups=groups)


def batch_norm(p: Tree, x: Array) -> Array:
    return functional.batch_norm(x, None, None, p["scale"], p["bias"], training=True)
