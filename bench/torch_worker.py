"""The benchmarks in eager PyTorch, with its fused operators wherever it has one."""

import functools
import operator
from collections.abc import Callable, Iterable

import torch
import worker
from torch import Tensor
from torch.nn import functional
from worker import Benchmark, Stored


class Repeated(worker.Program):
    """Calls a function again and again on the same arguments."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.arguments: list[Tensor] = []

    def load(self, inputs: Iterable[Stored]) -> None:
        # The copy has PyTorch's alignment, which is wider than NumPy's.
        self.arguments = [
            torch.from_numpy(x.elements).view(getattr(torch, x.dtype)).clone() for x in inputs
        ]

    def run(self, calls: int) -> object:
        function, arguments = self.function, self.arguments
        for _ in range(calls - 1):
            function(*arguments)
        return function(*arguments)

    def store(self, results: object) -> Iterable[Stored]:
        tensors: list[Tensor] = results if isinstance(results, list) else [results]
        for result in tensors:
            bits = result.view(torch.uint16) if result.dtype == torch.bfloat16 else result
            yield Stored(str(result.dtype).removeprefix("torch."), bits.detach().numpy())


class Training(Repeated):
    """Steps of AdamW. The inputs are the parameters, then `batch_arrays` more."""

    def __init__(self, loss: Callable[..., Tensor], batch_arrays: int, clip: bool = False) -> None:
        super().__init__(loss)
        self.batch_arrays = batch_arrays
        self.clip = clip

    def load(self, inputs: Iterable[Stored]) -> None:
        super().load(inputs)
        self.parameters = [x.requires_grad_() for x in self.arguments[: -self.batch_arrays]]
        *features, labels = self.arguments[-self.batch_arrays :]
        self.batch = [*features, labels.long()]
        self.optimizer = torch.optim.AdamW(
            self.parameters,
            lr=worker.LEARNING_RATE,
            betas=worker.BETAS,
            eps=worker.EPSILON,
            weight_decay=worker.WEIGHT_DECAY,
            fused=True,
        )

    def run(self, calls: int) -> object:
        for _ in range(calls):
            self.optimizer.zero_grad()
            loss = self.function(self.parameters, *self.batch)
            assert isinstance(loss, Tensor)
            loss.backward()
            if self.clip:
                torch.nn.utils.clip_grad_norm_(self.parameters, 1, foreach=True)
            self.optimizer.step()
        states = [self.optimizer.state[p] for p in self.parameters]
        averages = [state[key] for key in ("exp_avg", "exp_avg_sq") for state in states]
        return [loss, *self.parameters, *averages]


def transformer(benchmark: Benchmark) -> Training:
    heads, dtype = benchmark.settings["heads"], getattr(torch, benchmark.dtype)

    def linear(x: Tensor, weights: Tensor) -> Tensor:
        return x @ weights.to(dtype)

    def rms_norm(x: Tensor, scale: Tensor) -> Tensor:
        return functional.rms_norm(x.float(), scale.shape, scale, 1e-6).to(dtype)

    @functools.cache
    def rotation(time: int, pairs: int) -> tuple[Tensor, Tensor]:
        angles = torch.arange(time)[:, None, None] * 10000.0 ** (-torch.arange(pairs) / pairs)
        return angles.cos().to(dtype), angles.sin().to(dtype)

    def rotate(x: Tensor) -> Tensor:
        a, b = x.chunk(2, -1)
        cos, sin = rotation(a.shape[1], a.shape[-1])
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def attend(x: Tensor, projections: list[Tensor]) -> Tensor:
        query, key, value = (linear(x, w).unflatten(-1, (heads, -1)) for w in projections)
        by_head = (part.transpose(1, 2) for part in (rotate(query), rotate(key), value))
        mixed = functional.scaled_dot_product_attention(*by_head, is_causal=True)
        return mixed.transpose(1, 2).flatten(2)

    def loss(parameters: list[Tensor], tokens: Tensor) -> Tensor:
        embedding, *blocks, final_norm, output = parameters
        x = functional.embedding(tokens[:, :-1], embedding).to(dtype)
        for at in range(0, len(blocks), 9):
            attention_norm, *projections, mix, feed_norm, gate, up, down = blocks[at : at + 9]
            x = x + linear(attend(rms_norm(x, attention_norm), projections), mix)
            normed = rms_norm(x, feed_norm)
            x = x + linear(functional.silu(linear(normed, gate)) * linear(normed, up), down)
        logits = linear(rms_norm(x, final_norm), output).float()
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())

    return Training(loss, batch_arrays=1, clip=True)


def classifier(features: Callable[[list[Tensor], Tensor], Tensor]) -> Training:
    def loss(parameters: list[Tensor], x: Tensor, labels: Tensor) -> Tensor:
        *body, weights, bias = parameters
        return functional.cross_entropy(torch.addmm(bias, features(body, x), weights), labels)

    return Training(loss, batch_arrays=2)


def mlp(parameters: list[Tensor], x: Tensor) -> Tensor:
    for weights, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = functional.gelu(torch.addmm(bias, x, weights), approximate="tanh")
    return x


def convnet(parameters: list[Tensor], x: Tensor) -> Tensor:
    x = x.permute(0, 3, 1, 2)  # In memory the channels stay last, which is PyTorch's quick layout.
    for kernel, bias in zip(parameters[::2], parameters[1::2], strict=True):
        x = functional.conv2d(x, kernel.permute(3, 2, 0, 1), bias, padding="same")
        x = functional.max_pool2d(functional.relu(x, inplace=True), 2)
    return x.permute(0, 2, 3, 1).flatten(1)


@functools.cache
def lstm_layer(features: int, hidden: int) -> torch.nn.LSTM:
    return torch.nn.LSTM(features, hidden, batch_first=True)


def lstm(parameters: list[Tensor], sequences: Tensor) -> Tensor:
    layer = lstm_layer(parameters[0].shape[1], parameters[1].shape[1])
    named = dict(zip(layer.state_dict(), parameters, strict=True))
    _, (hidden, _) = torch.func.functional_call(layer, named, sequences)
    return hidden[0]


def pendulums(stiffness: Tensor, state: Tensor, forces: Tensor) -> Tensor:
    def slope(at: Tensor, force: Tensor) -> Tensor:
        angle, speed = at
        pull = angle.roll(1) - angle
        return torch.stack([speed, force - stiffness * angle.sin() - 0.3 * speed + 0.1 * pull])

    dt = 0.01
    squares = []
    for force in forces:
        k1 = slope(state, force)
        k2 = slope(state + dt / 2 * k1, force)
        k3 = slope(state + dt / 2 * k2, force)
        k4 = slope(state + dt * k3, force)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        squares.append(state[0].square().sum())
    return torch.stack(squares).mean()


def kalman(transition: Tensor, sensor: Tensor, readings: Tensor) -> Tensor:
    mean, covariance = torch.zeros_like(sensor), torch.eye(len(sensor))
    noise = 0.1 * covariance
    costs = []
    for reading in readings:
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + noise
        cross = covariance @ sensor
        variance = sensor @ cross + 0.5
        surprise = reading - sensor @ mean
        gain = cross / variance
        mean, covariance = mean + gain * surprise, covariance - torch.outer(gain, cross)
        costs.append(0.5 * (variance.log() + surprise * surprise / variance))
    return torch.stack(costs).mean()


def loop(function: Callable[..., Tensor], benchmark: Benchmark) -> Repeated:
    def value_and_grad(parameter: Tensor, *others: Tensor) -> list[Tensor]:
        value = function(parameter.requires_grad_(), *others)
        return [value, *torch.autograd.grad(value, parameter)]

    return Repeated(value_and_grad if benchmark.settings["gradient"] else function)


def product(benchmark: Benchmark) -> Repeated:
    turn_a, turn_b = benchmark.settings["transpose_a"], benchmark.settings["transpose_b"]
    return Repeated(lambda a, b: (a.mT if turn_a else a) @ (b.mT if turn_b else b))


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, scale.shape, scale, bias)


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # As the other sides do. Threads that start later inherit it.
    worker.serve(
        {
            "transformer": transformer,
            "mlp": lambda _: classifier(mlp),
            "convnet": lambda _: classifier(convnet),
            "lstm": lambda _: classifier(lstm),
            "pendulums": functools.partial(loop, pendulums),
            "kalman": functools.partial(loop, kalman),
            "product": product,
            "softmax": lambda _: Repeated(lambda x: x.softmax(-1)),
            "layer_norm": lambda _: Repeated(layer_norm),
            "call": lambda _: Repeated(lambda x: x + 1),
            "call_on_list": lambda _: Repeated(lambda *xs: functools.reduce(operator.add, xs)),
        }
    )
