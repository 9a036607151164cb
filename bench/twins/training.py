"""Training steps. The optimizers are fused and work in place, so they are given copies."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from suite.program import Array, Tree
from torch.nn import functional
from torch.optim.adamw import adamw as step_adamw
from torch.optim.sgd import sgd as step_sgd
from torch.utils.checkpoint import checkpoint

from twins import layers, twin
from twins.layers import batch_norm, conv, cross_entropy, dense, layer_norm, rms_norm, rotate
from twins.trees import leaves, map_tree

Loss = Callable[..., Array]


def value_and_gradients(loss: Loss, params: Tree, *batch: Array, **sizes: int) -> Tree:
    parameters = [p.requires_grad_() for p in leaves(params)]
    value = loss(params, *batch, **sizes)
    return value, [g.contiguous() for g in torch.autograd.grad(value, parameters)]


def copies(*trees: Tree) -> Tree:
    return [[leaf.detach().clone() for leaf in leaves(tree)] for tree in trees]


def fused_adam(state: Tree, grads: Tree, count: float, **settings: Any) -> Tree:
    params, m, v = copies(*state)
    counts = [torch.tensor(count - 1) for _ in params]
    options = {"fused": True, "amsgrad": False, "maximize": False, "beta1": 0.9, "eps": 1e-8}
    step_adamw(params, grads, m, v, [], counts, **options, **settings)
    return params, m, v


def adam_step(loss: Loss) -> Callable[..., Tree]:
    @functools.wraps(loss)
    def step(params: Tree, m: Tree, v: Tree, *batch: Array, **sizes: int) -> Tree:
        value, grads = value_and_gradients(loss, params, *batch, **sizes)
        late = 1e6  # So many steps that nothing is left of the correction for bias.
        return value, fused_adam((params, m, v), grads, late, beta2=0.99, lr=1e-3, weight_decay=0)

    return twin(step)


def momentum_step(loss: Loss) -> Callable[..., Tree]:
    @functools.wraps(loss)
    def step(params: Tree, velocity: Tree, *batch: Array, **sizes: int) -> Tree:
        value, grads = value_and_gradients(loss, params, *batch, **sizes)
        params, velocity = copies(params, velocity)
        plain = {"weight_decay": 0, "dampening": 0, "nesterov": False, "maximize": False}
        step_sgd(params, grads, velocity, fused=True, momentum=0.9, lr=0.01, **plain)
        return value, params, velocity

    return twin(step)


@adam_step
def gpt(params: Tree, tokens: Array, heads: int, **_: int) -> Array:
    x = functional.embedding(tokens[:, :-1], params["tokens"]) + params["positions"]
    for p in params["blocks"]:
        x = layers.gpt_block(p, x, heads, is_causal=True)
    return cross_entropy(layer_norm(params["norm"], x) @ params["tokens"].T, tokens[:, 1:])


@adam_step
def llama_bf16(params: Tree, tokens: Array, width: int, heads: int, **_: int) -> Array:
    x = functional.embedding(tokens[:, :-1], params["tokens"]).bfloat16()
    params = map_tree(torch.Tensor.bfloat16, params | {"tokens": []})
    for p in params["blocks"]:
        normed = rms_norm(p["norm1"], x)
        q, k, v = (
            (normed @ p[n]).unflatten(-1, (-1, width // heads)).swapaxes(1, 2) for n in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(
            rotate(q), rotate(k), v, is_causal=True, enable_gqa=True
        )
        x = x + mixed.transpose(1, 2).flatten(2) @ p["out"]
        x = x + layers.swiglu(p, rms_norm(p["norm2"], x))
    return cross_entropy((rms_norm(params["norm"], x) @ params["head"]).float(), tokens[:, 1:])


@adam_step
def scanned_encoder(
    params: Tree, x: Array, lengths: Array, labels: Array, heads: int, depth: int, **_: int
) -> Array:
    is_real = torch.arange(x.shape[1]) < lengths[:, None]
    block = functools.partial(layers.gpt_block, attn_mask=is_real[:, None, None])
    unstacked = {id(leaf): leaf.unbind() for leaf in leaves(params["blocks"])}
    for layer in range(depth):
        p = map_tree(lambda leaf: unstacked[id(leaf)][layer], params["blocks"])  # noqa: B023
        x = checkpoint(block, p, x, heads, "none", use_reentrant=False)
    pooled = (x * is_real[..., None]).sum(1) / lengths[:, None]
    return cross_entropy(dense(params["head"], pooled), labels)


@adam_step
def switch_experts(p: Tree, x: Array, target: Array, tokens: int, experts: int, **_: int) -> Array:
    capacity = tokens * 5 // (4 * experts)
    gate, expert = (x @ p["router"]).softmax(-1).max(-1)
    y = torch.zeros_like(x)
    for number, (up, down) in enumerate(zip(p["up"], p["down"], strict=True)):
        taken = (expert == number).nonzero()[:capacity, 0]
        y.index_add_(0, taken, functional.silu(x[taken] @ up) @ down)
    return functional.mse_loss(x + gate[:, None] * y, target)


def normed_conv(p: Tree, x: Array, stride: int = 1, groups: int = 1) -> Array:
    return batch_norm(p, conv(x, p["w"], None, stride, groups))


@momentum_step
def resnet(params: Tree, images: Array, labels: Array, **_: int) -> Array:
    x = normed_conv(params["stem"], images.movedim(-1, 1)).relu_()
    x = functional.max_pool2d(x, 3, 2, ceil_mode=True)  # "SAME", for an even size.
    for p in params["blocks"]:
        stride = 2 if "shortcut" in p else 1
        y = normed_conv(p["second"], normed_conv(p["first"], x, stride).relu_())
        x = (y + (normed_conv(p["shortcut"], x, 2) if stride == 2 else x)).relu_()
    return cross_entropy(dense(params["head"], x.mean((2, 3))), labels)


@momentum_step
def mobilenet(params: Tree, images: Array, labels: Array, **_: int) -> Array:
    x = functional.silu(normed_conv(params["stem"], images.movedim(-1, 1), 2))
    for p, stride in zip(params["blocks"], (1, 2), strict=True):
        y = functional.silu(normed_conv(p["expand"], x))
        y = conv(functional.silu(normed_conv(p["depthwise"], y, stride, y.shape[1])), p["project"])
        x = x + y if stride == 1 else y
    return cross_entropy(dense(params["head"], x.mean((2, 3))), labels)


@momentum_step
def resnext_nchw(params: Tree, images: Array, labels: Array, groups: int, **_: int) -> Array:
    def layer(p: Tree, x: Array, stride: int = 1, groups: int = 1) -> Array:
        padding = p["w"].shape[-1] // 2
        return batch_norm(p, functional.conv2d(x, p["w"], None, stride, padding, groups=groups))

    x = layer(params["stem"], images, stride=2).relu_()
    for p in params["blocks"]:
        x = functional.avg_pool2d(x, 2)
        y = layer(p["grouped"], layer(p["reduce"], x).relu_(), groups=groups).relu_()
        x = (x + layer(p["restore"], y)).relu_()
    return cross_entropy(dense(params["head"], x.mean((2, 3))), labels)


@momentum_step
def unet(params: Tree, images: Array, masks: Array, **_: int) -> Array:
    def layer(p: Tree, x: Array) -> Array:
        return functional.leaky_relu_(conv(x, p["w"], p["b"]))

    x, skipped = images.movedim(-1, 1), []
    for p in params["down"]:
        skipped.append(layer(p, x))
        x = functional.max_pool2d(skipped[-1], 2)
    x = layer(params["middle"], x)
    for p in params["up"]:
        x = functional.conv_transpose2d(x, p["enlarge"].flip(0, 1).permute(2, 3, 0, 1), None, 2, 1)
        x = layer(p["merge"], torch.cat([x, skipped.pop()], 1))
    return functional.binary_cross_entropy_with_logits(conv(x, params["head"])[:, 0], masks)


@momentum_step
def wavenet(params: Tree, sound: Array, **_: int) -> Array:
    def causal(x: Array, w: Array, dilation: int) -> Array:
        x = functional.pad(x, ((len(w) - 1) * dilation, 0))
        return functional.conv1d(x, w.permute(2, 1, 0), dilation=dilation)

    def pointwise(p: Tree, x: Array) -> Array:
        return functional.conv1d(x, p["w"].T[..., None], p["b"])

    sound = sound.mT
    x = causal(sound[..., :-1], params["stem"], 1)
    for level, p in enumerate(params["blocks"]):
        signal, gate = causal(x, p["w"], 2**level).chunk(2, 1)
        x = x + pointwise(p["out"], signal.tanh() * gate.sigmoid())
    return functional.mse_loss(pointwise(params["head"], x), sound[..., 1:])


@functools.cache
def lstm_layer(width: int) -> Tree:
    return torch.nn.LSTM(width, width)


@adam_step
def lstm(p: Tree, tokens: Array, width: int, **_: int) -> Array:
    weights = p["input"].T.contiguous(), p["hidden"].T.contiguous()
    biases = p["bias"], torch.zeros_like(p["bias"])
    named = dict(zip(lstm_layer(width).state_dict(), weights + biases, strict=True))
    x = functional.embedding(tokens[:-1], p["tokens"])
    outputs, _ = torch.func.functional_call(lstm_layer(width), named, x)
    return cross_entropy(dense(p["head"], outputs), tokens[1:])


@momentum_step
def recommender(
    p: Tree, numbers: Array, bags: Array, clicks: Array, tables: int, **_: int
) -> Array:
    features = [functional.embedding_bag(bags[:, i], t) for i, t in enumerate(p["tables"])]
    bottom = dense(p["bottom"], numbers).tanh()
    stacked = torch.stack([bottom, *features], 1)
    first, second = torch.triu_indices(tables + 1, tables + 1, 1)
    pairs = (stacked @ stacked.mT)[:, first, second]
    logits = dense(p["head"], functional.silu(dense(p["hidden"], torch.cat([bottom, pairs], 1))))
    return functional.binary_cross_entropy_with_logits(logits[:, 0], clicks)


@twin
def clipped_gradients(params: Tree, xs: Array, labels: Array, **_: int) -> Tree:
    def loss(params: Tree, x: Array, label: Array) -> Array:
        for p in params[:-1]:
            x = dense(p, x).tanh()
        return functional.cross_entropy(dense(params[-1], x), label)

    grads = leaves(torch.vmap(torch.func.grad(loss), (None, 0, 0))(params, xs, labels))
    norms = torch.stack([g.flatten(1).norm(dim=1) for g in grads]).norm(dim=0)
    return [torch.tensordot(1 / (len(xs) * norms.clamp(min=1)), g, 1) for g in grads]


@twin
def adamw(params: Tree, grads: Tree, m: Tree, v: Tree, count: Array, **_: int) -> Tree:
    clip = (1 / torch.nn.utils.get_total_norm(grads)).clamp(max=1)
    rate = float(0.05 * (1 + torch.cos(torch.pi * count / 1000)))
    clipped = [clip * g for g in grads]
    settings = {"beta2": 0.999, "lr": rate, "weight_decay": 0.01}
    return fused_adam((params, m, v), clipped, float(count), **settings), count + 1
