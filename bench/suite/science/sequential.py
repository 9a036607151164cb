"""Long loops of small steps: differential equations, samplers and filters."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.ode import odeint

from suite.layers import dense, dense_parameters
from suite.program import FLOAT64, Array, Case, Inputs, Tree, program


def runge_kutta(slope: Callable[[Array], Array], start: Array, dt: float, steps: int) -> Array:
    def step(y: Array, _: None) -> Tree:
        k1 = slope(y)
        k2 = slope(y + dt / 2 * k1)
        k3 = slope(y + dt / 2 * k2)
        k4 = slope(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return lax.scan(step, start, length=steps)[1]


@program(
    "science",
    "differential equations",
    small=dict(batch=3, width=20, steps=50),
    large=dict(batch=100, width=70, steps=300),
)
def neural_ode(batch: int, width: int, steps: int) -> Case:
    def loss(params: Tree, starts: Array, observed: Array) -> Array:
        def slope(y: Array) -> Array:
            hidden = jnp.tanh(dense(params[1], jnp.tanh(dense(params[0], y))))
            return dense(params[2], hidden) - y

        return jnp.mean((runge_kutta(slope, starts, 2 / steps, steps) - observed) ** 2)

    draw = Inputs()
    params = [dense_parameters(draw, *pair) for pair in [(3, width), (width, width), (width, 3)]]
    data = draw.normal(batch, 3), draw.normal(steps, batch, 3)
    return Case(jax.value_and_grad(loss), (params, *data))


@program(
    "science",
    "differential equations",
    small=dict(fits=1, steps=500),
    large=dict(fits=150, steps=2000),
    float64=True,
)
def predator_prey(fits: int, steps: int) -> Case:
    """The gradient of a fit of the Lotka-Volterra equations, for many guesses."""

    def misfit(rates: Array, observed: Array) -> Array:
        birth, predation, death, growth = rates

        def slope(y: Array) -> Array:
            prey, predators = y
            return jnp.array(
                [(birth - predation * predators) * prey, (growth * prey - death) * predators]
            )

        path = runge_kutta(slope, jnp.array([1.5, 0.7]), 10 / steps, steps)
        return jnp.sum((jnp.log(path) - observed) ** 2)

    draw = Inputs(np.float64)
    arguments = draw.uniform(fits, 4, low=0.5, high=1.5), draw.normal(steps, 2)
    return Case(jax.vmap(jax.value_and_grad(misfit), (0, None)), arguments, FLOAT64)


@program(
    "science",
    "differential equations",
    small=dict(count=5),
    large=dict(count=1500),
    float64=True,
)
def adaptive_oscillators(count: int) -> Case:
    """Van der Pol oscillators, each with its own steps."""

    def slope(y: Array, t: Array, damping: Array) -> Array:
        return jnp.stack([y[1], damping * (1 - y[0] ** 2) * y[1] - y[0] + 0.1 * jnp.sin(t)])

    def solve(start: Array, damping: Array) -> Array:
        return odeint(slope, start, jnp.linspace(0.0, 10.0, 21), damping)

    draw = Inputs(np.float64)
    arguments = draw.normal(count, 2), draw.uniform(count, low=0.5, high=2)
    return Case(jax.vmap(solve), arguments, 1e-6)  # A rounding may change which steps are taken.


@program(
    "science",
    "MCMC",
    small=dict(chains=1, rows=100, features=5, samples=60),
    large=dict(chains=12, rows=700, features=25, samples=100),
    float64=True,
)
def hamiltonian_monte_carlo(chains: int, rows: int, features: int, samples: int) -> Case:
    """Bayesian logistic regression."""
    dt = 0.3 / rows**0.5

    def sample(seed: Array, x: Array, y: Array) -> Array:
        def energy(w: Array) -> Array:
            logits = x @ w
            return jnp.sum(jnp.logaddexp(0.0, logits) - y * logits) + 0.5 * w @ w

        def leapfrog(_: Array, state: Tree) -> Tree:
            w, p = state
            w = w + 0.5 * dt * p
            p = p - dt * jax.grad(energy)(w)
            return w + 0.5 * dt * p, p

        def transition(w: Array, key: Array) -> Tree:
            momentum_key, accept_key = jax.random.split(key)
            p = jax.random.normal(momentum_key, w.shape)
            new_w, new_p = lax.fori_loop(0, 8, leapfrog, (w, p))
            gain = energy(w) + 0.5 * p @ p - energy(new_w) - 0.5 * new_p @ new_p
            w = jnp.where(jnp.log(jax.random.uniform(accept_key)) < gain, new_w, w)
            return w, w

        keys = jax.random.split(jax.random.key(seed), samples)
        return lax.scan(transition, jnp.zeros(features), keys)[1]

    draw = Inputs(np.float64)
    arguments = np.arange(chains), draw.normal(rows, features), draw.uniform(rows).round()
    return Case(jax.vmap(sample, (0, None, None)), arguments, FLOAT64)


@program("science", "MCMC", small=dict(chains=4, steps=500), large=dict(chains=100, steps=2000))
def metropolis(chains: int, steps: int) -> Case:
    """Random walks on the posterior of eight groups' means. A rounding can turn one decision,
    and so one chain, which the mean over all of them hides."""

    def sample(seeds: Array, effects: Array, errors: Array) -> Array:
        def log_density(z: Array) -> Array:
            means = z[0] + jnp.exp(z[1]) * z[2:]
            logpdf = jax.scipy.stats.norm.logpdf
            return logpdf(z).sum() + logpdf(effects, means, errors).sum()

        def step(state: Tree, _: None) -> Tree:
            key, z, density = state
            key, move_key, accept_key = jax.random.split(key, 3)
            proposal = z + 0.4 * jax.random.normal(move_key, z.shape)
            proposed = log_density(proposal)
            accepts = jax.random.uniform(accept_key) < jnp.exp(proposed - density)
            z, density = lax.cond(accepts, lambda: (proposal, proposed), lambda: (z, density))
            return (key, z, density), z

        def chain(seed: Array) -> Array:
            start = jnp.zeros(10)
            state = jax.random.PRNGKey(seed), start, log_density(start)
            return lax.scan(step, state, length=steps)[1]

        return jnp.mean(jax.vmap(chain)(seeds) ** 2, axis=(0, 1))

    draw = Inputs()
    seeds = np.arange(chains, dtype=np.int32)
    return Case(sample, (seeds, draw.normal(8), draw.uniform(8, low=1, high=2)), 1e-2)


@program(
    "science",
    "filters",
    small=dict(tracks=1, states=4, sensors=2, steps=300),
    large=dict(tracks=60, states=6, sensors=3, steps=1000),
    float64=True,
)
def kalman_filter(tracks: int, states: int, sensors: int, steps: int) -> Case:
    def track(motion: Array, sensing: Array, readings: Array) -> Tree:
        def step(belief: Tree, reading: Array) -> Tree:
            mean = motion @ belief[0]
            covariance = motion @ belief[1] @ motion.T + 0.1 * jnp.eye(states)
            surprise = reading - sensing @ mean
            spread = sensing @ covariance @ sensing.T + 0.5 * jnp.eye(sensors)
            gain = jnp.linalg.solve(spread, sensing @ covariance).T
            mean, covariance = mean + gain @ surprise, covariance - gain @ spread @ gain.T
            fit = jax.scipy.stats.multivariate_normal.logpdf(surprise, jnp.zeros(sensors), spread)
            return (mean, covariance), (mean, fit)

        _, (means, fits) = lax.scan(step, (jnp.zeros(states), jnp.eye(states)), readings)
        return means, fits.sum()

    draw = Inputs(np.float64)
    motion = 0.7 * np.eye(states) + draw.normal(tracks, states, states, scale=0.04)
    sensing, readings = draw.normal(sensors, states), draw.normal(tracks, steps, sensors)
    return Case(jax.vmap(track, (0, None, 0)), (motion, sensing, readings), FLOAT64)


@program(
    "science",
    "filters",
    small=dict(particles=100, steps=50),
    large=dict(particles=5000, steps=150),
    float64=True,
)
def particle_filter(particles: int, steps: int) -> Case:
    """Stochastic volatility, with systematic resampling."""

    def run(seed: Array, returns: Array) -> Tree:
        def step(x: Array, inputs: Tree) -> Tree:
            key, observed = inputs
            noise_key, offset_key = jax.random.split(key)
            x = 0.95 * x + 0.3 * jax.random.normal(noise_key, x.shape)
            log_weights = -0.5 * (x + observed**2 * jnp.exp(-x))
            total = jax.nn.logsumexp(log_weights)
            weights = jnp.exp(log_weights - total)
            marks = (jnp.arange(particles) + jax.random.uniform(offset_key)) / particles
            return x[jnp.searchsorted(jnp.cumsum(weights), marks)], (weights @ x, total)

        keys = jax.random.split(jax.random.key(seed), steps)
        return lax.scan(step, jnp.zeros(particles), (keys, returns))[1]

    return Case(run, (np.int32(0), Inputs(np.float64).normal(steps)), FLOAT64)


@program(
    "science",
    "filters",
    small=dict(sequences=2, states=7, steps=200),
    large=dict(sequences=30, states=45, steps=600),
)
def hidden_markov(sequences: int, states: int, steps: int) -> Case:
    """The forward algorithm, on logarithms."""

    def likelihood(transitions: Array, emissions: Array, symbols: Array) -> Array:
        transitions, emissions = jax.nn.log_softmax(transitions), jax.nn.log_softmax(emissions)

        def step(belief: Array, symbol: Array) -> Tree:
            belief = jax.nn.logsumexp(belief[:, None] + transitions, axis=0)
            return belief + emissions[:, symbol], None

        return jax.nn.logsumexp(lax.scan(step, jnp.full(states, -np.log(states)), symbols)[0])

    draw = Inputs()
    model = draw.normal(states, states), draw.normal(states, 20)
    symbols = draw.integers(20, sequences, steps)
    return Case(jax.vmap(likelihood, (None, None, 0)), (*model, symbols))
