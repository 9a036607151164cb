"""Decoding, encoders and attention."""

import torch
from suite.program import Array, Tree
from torch.nn import functional

from twins import layers, twin
from twins.layers import conv, dense, layer_norm, rms_norm, rotate

attend = functional.scaled_dot_product_attention


@twin
def llama_decode(
    params: Tree, caches: Tree, token: Array, start: Array, steps: int, **_: int
) -> Tree:
    chosen = []
    for position in range(int(start), int(start) + steps):
        x = params["tokens"][token]
        for p, (keys, values) in zip(params["blocks"], caches, strict=True):
            normed = rms_norm(p["norm1"], x)
            q, k, v = ((normed @ p[name]).view(1, -1, 1, keys.shape[-1]) for name in "qkv")
            keys[position], values[position] = rotate(k, position)[0, :, 0], v[0, :, 0]
            seen = (cache[None, : position + 1].transpose(1, 2) for cache in (keys, values))
            x = x + attend(rotate(q, position), *seen, enable_gqa=True).flatten() @ p["out"]
            x = x + layers.swiglu(p, rms_norm(p["norm2"], x))
        best, token = (rms_norm(params["norm"], x) @ params["head"]).max(0)
        chosen.append((token, best))
    return [torch.stack(column) for column in zip(*chosen, strict=True)]


@twin
def gpt_decode_bf16(
    params: Tree, keys: Array, values: Array, tokens: Array, heads: int, context: int, **_: int
) -> Array:
    scores = []
    for position, token in enumerate(tokens.T, context - tokens.shape[1]):
        x = params["tokens"][token] + params["positions"][position]
        for p, *caches in zip(params["blocks"], keys, values, strict=True):
            q, k, v = (
                dense(p["qkv"], layer_norm(p["norm1"], x)).view(len(x), 3, heads, -1).unbind(1)
            )
            caches[0][:, :, position], caches[1][:, :, position] = k, v
            mixed = attend(q[:, :, None], *(cache[:, :, : position + 1] for cache in caches))
            x = x + dense(p["out"], mixed.flatten(1))
            x = x + layers.feed_forward(p, layer_norm(p["norm2"], x), "tanh")
        scores.append((layer_norm(params["norm"], x) @ params["tokens"].T).float().log_softmax(-1))
    return torch.stack(scores)


@twin
def bert(params: Tree, tokens: Array, mask: Array, heads: int, **_: int) -> Array:
    x = layer_norm(params["norm"], params["tokens"][tokens] + params["positions"])
    bias = (1 - mask[:, None, None]) * -10000
    for p in params["blocks"]:
        x = layer_norm(p["norm1"], x + layers.self_attention(p, x, heads, attn_mask=bias))
        x = layer_norm(p["norm2"], x + layers.feed_forward(p, x, "none"))
    return x


@twin
def vit_bf16(params: Tree, images: Array, patch: int, heads: int, **_: int) -> Array:
    x = conv(images.movedim(-1, 1), params["patches"], stride=patch).flatten(2).mT
    x = torch.cat([params["class"].expand(len(x), 1, -1), x], 1) + params["positions"]
    for p in params["blocks"]:
        x = layers.gpt_block(p, x, heads)
    return dense(params["head"], layer_norm(params["norm"], x).mean(1))


@twin
def vgg(stages: Tree, images: Array, **_: int) -> Array:
    x = images.movedim(-1, 1)
    for stage in stages:
        for w, b in stage:
            x = conv(x, w, b).relu_()
        x = functional.max_pool2d(x, 2)
    return x.movedim(1, -1).contiguous()


@twin
def causal_attention(q: Array, k: Array, v: Array, **_: int) -> Array:
    return attend(q[None], k[None], v[None], is_causal=True)[0]


@twin
def biased_attention(q: Array, k: Array, v: Array, slopes: Array, **_: int) -> Array:
    distance = (torch.arange(len(k) - len(q), len(k))[:, None] - torch.arange(len(k))).abs()
    by_head = (x[None].transpose(1, 2) for x in (q, k, v))
    bias = -slopes[None, :, None, None] * distance.float()
    return attend(*by_head, attn_mask=bias)[0].transpose(0, 1).contiguous()
