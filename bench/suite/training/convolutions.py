"""Convolutional networks."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from suite.layers import cross_entropy, dense, dense_parameters, momentum_step, norm_parameters
from suite.program import KINKED_GRADIENT, Array, Case, Inputs, Tree, program

CLASSES = 10
NHWC = ("NHWC", "HWIO", "NHWC")


def filters(draw: Inputs, *shape: int) -> Array:
    """With the output channels last."""
    return draw.normal(*shape, scale=math.sqrt(2 / math.prod(shape[:-1])))


def conv(x: Array, w: Array, stride: int = 1, **options: Any) -> Array:
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=NHWC, **options
    )


def max_pool(x: Array, size: int, stride: int, padding: str) -> Array:
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), padding
    )


def normed_parameters(draw: Inputs, *shape: int) -> Tree:
    return {"w": filters(draw, *shape), **norm_parameters(draw, shape[-1])}


def normed_conv(p: Tree, x: Array, stride: int = 1, groups: int = 1) -> Array:
    y = conv(x, p["w"], stride, feature_group_count=groups)
    mean = y.mean((0, 1, 2))
    variance = jnp.square(y).mean((0, 1, 2)) - jnp.square(mean)
    return (y - mean) * lax.rsqrt(variance + 1e-5) * p["scale"] + p["bias"]


@program(
    "training",
    "convolution",
    small=dict(batch=4, size=20, width=12),
    large=dict(batch=20, size=72, width=48),
)
def resnet(batch: int, size: int, width: int) -> Case:
    def loss(params: Tree, images: Array, labels: Array) -> Array:
        x = max_pool(jax.nn.relu(normed_conv(params["stem"], images)), 3, 2, "SAME")
        for p in params["blocks"]:
            stride = 2 if "shortcut" in p else 1
            y = normed_conv(p["second"], jax.nn.relu(normed_conv(p["first"], x, stride)))
            x = jax.nn.relu(y + (normed_conv(p["shortcut"], x, 2) if stride == 2 else x))
        return cross_entropy(dense(params["head"], x.mean((1, 2))), labels)

    def block(inputs: int, outputs: int) -> Tree:
        p = {
            "first": normed_parameters(draw, 3, 3, inputs, outputs),
            "second": normed_parameters(draw, 3, 3, outputs, outputs),
        }
        if inputs != outputs:
            p["shortcut"] = normed_parameters(draw, 1, 1, inputs, outputs)
        return p

    draw = Inputs()
    params = {
        "stem": normed_parameters(draw, 3, 3, 3, width),
        "blocks": [block(width, width), block(width, 2 * width), block(2 * width, 4 * width)],
        "head": dense_parameters(draw, 4 * width, CLASSES),
    }
    images, labels = draw.normal(batch, size, size, 3), draw.integers(CLASSES, batch)
    step = momentum_step(loss, params, images, labels, tolerance=KINKED_GRADIENT)
    step.torch_tolerance = 5e-2  # At the large size it is 2e-2 from its own result in float64.
    return step


@program(
    "training",
    "convolution",
    small=dict(batch=2, size=18, width=8),
    large=dict(batch=6, size=60, width=24),
)
def mobilenet(batch: int, size: int, width: int) -> Case:
    """Inverted residual blocks, around depthwise convolutions."""
    strides, windows = (1, 2), (3, 5)

    def loss(params: Tree, images: Array, labels: Array) -> Array:
        x = jax.nn.silu(normed_conv(params["stem"], images, 2))
        for p, stride in zip(params["blocks"], strides, strict=True):
            y = jax.nn.silu(normed_conv(p["expand"], x))
            y = jax.nn.silu(normed_conv(p["depthwise"], y, stride, groups=y.shape[-1]))
            y = conv(y, p["project"])
            x = x + y if stride == 1 else y
        return cross_entropy(dense(params["head"], x.mean((1, 2))), labels)

    draw = Inputs()
    params = {
        "stem": normed_parameters(draw, 3, 3, 3, width),
        "blocks": [
            {
                "expand": normed_parameters(draw, 1, 1, width, 6 * width),
                "depthwise": normed_parameters(draw, window, window, 1, 6 * width),
                "project": filters(draw, 1, 1, 6 * width, width),
            }
            for window in windows
        ],
        "head": dense_parameters(draw, width, CLASSES),
    }
    images, labels = draw.normal(batch, size, size, 3), draw.integers(CLASSES, batch)
    return momentum_step(loss, params, images, labels, tolerance=1e-3)  # Batch norm cancels.


@program(
    "training",
    "convolution",
    small=dict(batch=3, size=28, width=16, groups=4),
    large=dict(batch=12, size=100, width=96, groups=8),
)
def resnext_nchw(batch: int, size: int, width: int, groups: int) -> Case:
    """Grouped convolutions and average pooling, in PyTorch's layout."""

    def layer(p: Tree, x: Array, stride: int = 1, groups: int = 1) -> Array:
        padding = [(p["w"].shape[-1] // 2,) * 2] * 2
        y = lax.conv_general_dilated(
            x, p["w"], (stride, stride), padding, feature_group_count=groups
        )
        y = jax.nn.standardize(y, axis=(0, 2, 3))
        return y * p["scale"][:, None, None] + p["bias"][:, None, None]

    def loss(params: Tree, images: Array, labels: Array) -> Array:
        x = jax.nn.relu(layer(params["stem"], images, stride=2))
        for p in params["blocks"]:
            x = lax.reduce_window(x, 0.0, lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID") / 4
            y = jax.nn.relu(layer(p["reduce"], x))
            y = jax.nn.relu(layer(p["grouped"], y, groups=groups))
            x = jax.nn.relu(x + layer(p["restore"], y))
        return cross_entropy(dense(params["head"], x.mean((2, 3))), labels)

    def parameters(window: int, inputs: int) -> Tree:
        p = normed_parameters(draw, window, window, inputs, width)
        return p | {"w": p["w"].transpose(3, 2, 0, 1).copy()}

    draw = Inputs()
    params = {
        "stem": parameters(7, 3),
        "blocks": [
            {
                "reduce": parameters(1, width),
                "grouped": parameters(3, width // groups),
                "restore": parameters(1, width),
            }
            for _ in range(2)
        ],
        "head": dense_parameters(draw, width, CLASSES),
    }
    images, labels = draw.normal(batch, 3, size, size), draw.integers(CLASSES, batch)
    return momentum_step(loss, params, images, labels, tolerance=KINKED_GRADIENT)


@program(
    "training",
    "convolution",
    small=dict(batch=2, size=20, width=6),
    large=dict(batch=4, size=88, width=28),
)
def unet(batch: int, size: int, width: int) -> Case:
    """Max pooling on the way down, and transposed convolutions on the way up."""

    def layer(p: Tree, x: Array) -> Array:
        return jax.nn.leaky_relu(conv(x, p["w"]) + p["b"])

    def loss(params: Tree, images: Array, masks: Array) -> Array:
        x, skipped = images, []
        for p in params["down"]:
            skipped.append(layer(p, x))
            x = max_pool(skipped[-1], 2, 2, "VALID")
        x = layer(params["middle"], x)
        for p in params["up"]:
            x = lax.conv_transpose(x, p["enlarge"], (2, 2), "SAME")
            x = layer(p["merge"], jnp.concatenate([x, skipped.pop()], axis=-1))
        logits = conv(x, params["head"])[..., 0]
        return jnp.mean(jax.nn.softplus(logits) - masks * logits)

    def parameters(inputs: int, outputs: int) -> Tree:
        return {"w": filters(draw, 3, 3, inputs, outputs), "b": draw.normal(outputs, scale=0.1)}

    draw = Inputs()
    params = {
        "down": [parameters(1, width), parameters(width, 2 * width)],
        "middle": parameters(2 * width, 4 * width),
        "up": [
            {"enlarge": filters(draw, 4, 4, 2 * n, n), "merge": parameters(2 * n, n)}
            for n in (2 * width, width)
        ],
        "head": filters(draw, 1, 1, width, 1),
    }
    images, masks = draw.normal(batch, size, size, 1), draw.uniform(batch, size, size).round()
    return momentum_step(loss, params, images, masks, tolerance=KINKED_GRADIENT)


@program(
    "training",
    "convolution",
    small=dict(batch=2, time=150, width=12, depth=3),
    large=dict(batch=4, time=3000, width=56, depth=6),
)
def wavenet(batch: int, time: int, width: int, depth: int) -> Case:
    """Causal, dilated convolutions along one axis."""

    def causal(x: Array, w: Array, dilation: int) -> Array:
        padding = [((len(w) - 1) * dilation, 0)]
        return lax.conv_general_dilated(
            x, w, (1,), padding, rhs_dilation=(dilation,), dimension_numbers=("NWC", "WIO", "NWC")
        )

    def loss(params: Tree, sound: Array) -> Array:
        x = causal(sound[:, :-1], params["stem"], 1)
        for level, p in enumerate(params["blocks"]):
            signal, gate = jnp.split(causal(x, p["w"], 2**level), 2, axis=-1)
            x = x + dense(p["out"], jnp.tanh(signal) * jax.nn.sigmoid(gate))
        return jnp.mean((dense(params["head"], x) - sound[:, 1:]) ** 2)

    draw = Inputs()
    params = {
        "stem": filters(draw, 5, 1, width),
        "blocks": [
            {"w": filters(draw, 3, width, 2 * width), "out": dense_parameters(draw, width, width)}
            for _ in range(depth)
        ],
        "head": dense_parameters(draw, width, 1),
    }
    return momentum_step(loss, params, draw.normal(batch, time + 1, 1))
