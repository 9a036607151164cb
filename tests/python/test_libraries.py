"""Libraries on top of JAX work unchanged, and agree with the CPU device."""

from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from flax import linen
from support import assert_agrees_with_cpu


def test_flax_trains_with_optax() -> None:
    class Classifier(linen.Module):
        @linen.compact
        def __call__(self, x: Any) -> Any:
            x = linen.max_pool(linen.relu(linen.Conv(4, (3, 3))(x)), (2, 2), (2, 2))
            x = linen.LayerNorm()(x.reshape(len(x), -1, 4))
            x += linen.MultiHeadDotProductAttention(num_heads=2, use_bias=False)(x)
            return linen.Dense(3)(x.mean(axis=1))

    images = np.random.default_rng(0).normal(size=(6, 8, 8, 1)).astype(np.float32)
    model, optimizer = Classifier(), optax.adamw(1e-2)

    def loss(parameters: Any) -> Any:
        logits = model.apply(parameters, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.arange(6) % 3).mean()

    def step(state: Any, _: None) -> Any:
        parameters, moments = state
        value, gradient = jax.value_and_grad(loss)(parameters)
        updates, moments = optimizer.update(gradient, moments, parameters)
        return (optax.apply_updates(parameters, updates), moments), value

    @jax.jit
    def train() -> Any:
        parameters = model.init(jax.random.key(0), images)
        return jax.lax.scan(step, (parameters, optimizer.init(parameters)), length=10)[1]

    losses = assert_agrees_with_cpu(train, 1e-3)
    assert losses[-1] < losses[0]


def test_numpyro_samples_with_nuts() -> None:
    data = np.random.default_rng(0).normal(3, 2, 50)

    def model() -> None:
        mean = numpyro.sample("mean", numpyro.distributions.Normal(0, 10))
        scale = numpyro.sample("scale", numpyro.distributions.HalfNormal(10))
        numpyro.sample("data", numpyro.distributions.Normal(mean, scale), obs=data)

    def sample() -> Any:
        kernel = numpyro.infer.NUTS(model)
        chain = numpyro.infer.MCMC(kernel, num_warmup=20, num_samples=20, progress_bar=False)
        chain.run(jax.random.key(0))
        return chain.get_samples()

    # A chain amplifies rounding errors, so only a short one in float64 is comparable.
    with jax.enable_x64():
        samples = assert_agrees_with_cpu(sample, 1e-6)
        assert abs(samples["mean"].mean() - data.mean()) < 0.5


def test_diffrax_solves_and_differentiates() -> None:
    def decayed(rate: Any) -> Any:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, rate: -rate * y),
            diffrax.Tsit5(),
            t0=0,
            t1=2,
            dt0=0.1,
            y0=1.0,
            args=rate,
            stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-7),
        )
        return solution.ys[-1]

    solve = jax.jit(jax.value_and_grad(decayed))
    exact = [np.exp(-1), -2 * np.exp(-1)]
    np.testing.assert_allclose(assert_agrees_with_cpu(lambda: solve(0.5), 1e-5), exact, rtol=1e-4)


def test_equinox_differentiates_a_recurrent_model() -> None:
    @eqx.filter_grad
    def gradient(model: Any, inputs: Any) -> Any:
        cell, head = model
        state, _ = jax.lax.scan(lambda h, x: (cell(x, h), None), jnp.zeros(8), inputs)
        return eqx.error_if(head(state), jnp.isnan(state).any(), "diverged").sum()

    @eqx.filter_jit
    def run() -> Any:
        keys = jax.random.split(jax.random.key(0), 3)
        model = eqx.nn.GRUCell(3, 8, key=keys[0]), eqx.nn.MLP(8, 2, 16, 1, key=keys[1])
        return gradient(model, jax.random.normal(keys[2], (5, 3)))

    assert_agrees_with_cpu(run, 1e-5)
