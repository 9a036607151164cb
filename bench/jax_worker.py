"""The benchmarks in JAX, each jitted whole. The C++ files say what they compute."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import worker
from jax import lax
from worker import Benchmark, Stored

Array: TypeAlias = Any
Arrays: TypeAlias = list[Array]
State: TypeAlias = tuple[Arrays, Arrays, Arrays, Array]


class Repeated(worker.Program):
    """Calls a function again and again on the same arguments."""

    def __init__(self, function: Callable[..., object], donated: tuple[int, ...] = ()) -> None:
        self.jitted = jax.jit(function, donate_argnums=donated)
        self.arguments: list[Any] = []

    def load(self, inputs: Iterable[Stored]) -> None:
        self.arguments = [jax.device_put(x.elements.view(jnp.dtype(x.dtype))) for x in inputs]

    def trace(self) -> None:
        self.lowered = self.jitted.lower(*self.arguments)

    def compile(self) -> None:
        self.lowered.compile()  # The jitted function then finds this executable in its cache.

    def run(self, calls: int) -> object:
        jitted, arguments = self.jitted, self.arguments
        for _ in range(calls - 1):
            jitted(*arguments)
        return jax.block_until_ready(jitted(*arguments))

    def store(self, results: object) -> Iterable[Stored]:
        return (Stored(x.dtype.name, np.asarray(x)) for x in jax.tree.leaves(results))


class OnList(Repeated):
    def load(self, inputs: Iterable[Stored]) -> None:
        super().load(inputs)
        self.arguments = [self.arguments]


class Training(Repeated):
    """Steps of AdamW. The inputs are the parameters, then `batch_arrays` more."""

    def __init__(self, loss: Callable[..., Array], batch_arrays: int, clip: bool = False) -> None:
        def step(state: State, *batch: Array) -> tuple[State, Array]:
            value, gradients = jax.value_and_grad(loss)(state[0], *batch)
            return adamw(state, clip_to_unit_norm(gradients) if clip else gradients), value

        super().__init__(step, donated=(0,))
        self.batch_arrays = batch_arrays

    def load(self, inputs: Iterable[Stored]) -> None:
        super().load(inputs)
        parameters = self.arguments[: -self.batch_arrays]
        mean, square = (
            [jax.device_put(np.zeros(p.shape, p.dtype)) for p in parameters] for _ in range(2)
        )
        state = (parameters, mean, square, jax.device_put(np.int32(0)))
        self.arguments = [state, *self.arguments[-self.batch_arrays :]]

    def run(self, calls: int) -> object:
        for _ in range(calls):
            self.arguments[0], loss = self.jitted(*self.arguments)
        return jax.block_until_ready((loss, self.arguments[0][:3]))


def clip_to_unit_norm(gradients: Arrays) -> Arrays:
    norm = jnp.sqrt(sum(jnp.sum(g * g) for g in gradients))
    return [g * jnp.where(norm <= 1, 1, 1 / norm) for g in gradients]


def adamw(state: State, gradients: Arrays) -> State:
    parameters, means, squares, steps = state
    beta1, beta2 = worker.BETAS
    steps += 1
    means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, gradients)
    squares = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, squares, gradients)

    def descend(parameter: Array, mean: Array, square: Array) -> Array:
        size = jnp.sqrt(square / (1 - beta2**steps)) + worker.EPSILON
        direction = mean / (1 - beta1**steps) / size + worker.WEIGHT_DECAY * parameter
        return parameter - worker.LEARNING_RATE * direction

    return jax.tree.map(descend, parameters, means, squares), means, squares, steps


def cross_entropy(logits: Array, labels: Array) -> Array:
    log_odds = jax.nn.log_softmax(logits.astype(jnp.float32))
    return -jnp.mean(jnp.take_along_axis(log_odds, labels[..., None], -1))


def transformer(benchmark: Benchmark) -> Training:
    heads, dtype = benchmark.settings["heads"], jnp.dtype(benchmark.dtype)

    def linear(x: Array, weights: Array) -> Array:
        return x @ weights.astype(dtype)

    def rms_norm(x: Array, scale: Array) -> Array:
        x = x.astype(jnp.float32)
        return (x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale).astype(dtype)

    def rotate(x: Array) -> Array:
        pairs = x.shape[-1] // 2
        angles = jnp.arange(x.shape[1])[:, None, None] * 10000.0 ** (-jnp.arange(pairs) / pairs)
        cos, sin = jnp.cos(angles).astype(dtype), jnp.sin(angles).astype(dtype)
        a, b = jnp.split(x, 2, -1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    def attend(x: Array, projections: Arrays) -> Array:
        query, key, value = (linear(x, w).reshape(*x.shape[:2], heads, -1) for w in projections)
        scores = jnp.einsum(
            "bqhd,bkhd->bhqk", rotate(query), rotate(key), preferred_element_type=jnp.float32
        )
        time = jnp.arange(x.shape[1])
        scores = jnp.where(time[:, None] >= time, scores * query.shape[-1] ** -0.5, -jnp.inf)
        weights = jax.nn.softmax(scores).astype(dtype)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(x.shape)

    def loss(parameters: Arrays, tokens: Array) -> Array:
        embedding, *blocks, final_norm, output = parameters
        x = embedding[tokens[:, :-1]].astype(dtype)
        for at in range(0, len(blocks), 9):
            attention_norm, *projections, mix, feed_norm, gate, up, down = blocks[at : at + 9]
            x += linear(attend(rms_norm(x, attention_norm), projections), mix)
            normed = rms_norm(x, feed_norm)
            x += linear(jax.nn.silu(linear(normed, gate)) * linear(normed, up), down)
        return cross_entropy(linear(rms_norm(x, final_norm), output), tokens[:, 1:])

    return Training(loss, batch_arrays=1, clip=True)


def classifier(features: Callable[[Arrays, Array], Array]) -> Training:
    def loss(parameters: Arrays, x: Array, labels: Array) -> Array:
        *body, weights, bias = parameters
        return cross_entropy(features(body, x) @ weights + bias, labels)

    return Training(loss, batch_arrays=2)


def mlp(parameters: Arrays, x: Array) -> Array:
    for weights, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = jax.nn.gelu(x @ weights + bias)
    return x


def convnet(parameters: Arrays, x: Array) -> Array:
    layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
    for kernel, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout) + bias
        x = lax.reduce_window(jax.nn.relu(x), -jnp.inf, lax.max, window, window, "VALID")
    return x.reshape(len(x), -1)


def lstm(parameters: Arrays, sequences: Array) -> Array:
    input_weights, hidden_weights, input_bias, hidden_bias = parameters
    sigmoid = jax.nn.sigmoid

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], None]:
        hidden, cell = state
        i, f, g, o = jnp.split(x + hidden @ hidden_weights.T + hidden_bias, 4, -1)
        cell = sigmoid(f) * cell + sigmoid(i) * jnp.tanh(g)
        return (sigmoid(o) * jnp.tanh(cell), cell), None

    inputs = sequences.swapaxes(0, 1) @ input_weights.T + input_bias
    zeros = jnp.zeros((len(sequences), hidden_weights.shape[1]))
    (hidden, _), _ = lax.scan(step, (zeros, zeros), inputs)
    return hidden


def pendulums(stiffness: Array, start: Array, forces: Array) -> Array:
    dt = 0.01

    def step(state: Array, force: Array) -> tuple[Array, Array]:
        def slope(at: Array) -> Array:
            angle, speed = at
            pull = jnp.roll(angle, 1) - angle
            return jnp.stack([speed, force - stiffness * jnp.sin(angle) - 0.3 * speed + 0.1 * pull])

        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state += dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, jnp.sum(jnp.square(state[0]))

    return jnp.mean(lax.scan(step, start, forces)[1])


def kalman(transition: Array, sensor: Array, readings: Array) -> Array:
    identity = jnp.eye(len(sensor))

    def step(belief: tuple[Array, Array], reading: Array) -> tuple[tuple[Array, Array], Array]:
        mean = transition @ belief[0]
        covariance = transition @ belief[1] @ transition.T + 0.1 * identity
        cross = covariance @ sensor
        variance = sensor @ cross + 0.5
        surprise = reading - sensor @ mean
        gain = cross / variance
        belief = (mean + gain * surprise, covariance - jnp.outer(gain, cross))
        return belief, 0.5 * (jnp.log(variance) + surprise * surprise / variance)

    return jnp.mean(lax.scan(step, (jnp.zeros_like(sensor), identity), readings)[1])


def loop(function: Callable[..., Array], benchmark: Benchmark) -> Repeated:
    return Repeated(jax.value_and_grad(function) if benchmark.settings["gradient"] else function)


def product(benchmark: Benchmark) -> Repeated:
    jax.config.update("jax_enable_x64", benchmark.dtype == "float64")
    turn_a, turn_b = benchmark.settings["transpose_a"], benchmark.settings["transpose_b"]
    return Repeated(lambda a, b: (a.mT if turn_a else a) @ (b.mT if turn_b else b))


def layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5) * scale + bias


if __name__ == "__main__":
    # Calls then run one after another as on the other sides, and no queue of them holds memory.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_platforms", "cpu")
    jax.devices()  # Starting the client is part of starting up.
    worker.serve(
        {
            "transformer": transformer,
            "mlp": lambda _: classifier(mlp),
            "convnet": lambda _: classifier(convnet),
            "lstm": lambda _: classifier(lstm),
            "pendulums": functools.partial(loop, pendulums),
            "kalman": functools.partial(loop, kalman),
            "product": product,
            "softmax": lambda _: Repeated(jax.nn.softmax),
            "layer_norm": lambda _: Repeated(layer_norm),
            "call": lambda _: Repeated(lambda x: x + 1),
            "call_on_list": lambda _: OnList(lambda xs: functools.reduce(operator.add, xs)),
        }
    )
