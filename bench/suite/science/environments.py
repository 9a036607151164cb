"""Reinforcement-learning environments, written for one agent and mapped over many."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from suite.layers import dense, dense_parameters
from suite.program import Array, Case, Inputs, Tree, program


@program(
    "science", "environments", small=dict(agents=10, steps=100), large=dict(agents=1000, steps=250)
)
def cart_pole(agents: int, steps: int) -> Case:
    """A small policy's discounted returns. A rounding can turn one action, and so one episode,
    which the mean over all of them hides."""

    def advance(state: Array, action: Array) -> Array:
        _, speed, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (jnp.where(action == 1, 10.0, -10.0) + 0.05 * spin**2 * sin) / 1.1
        twist = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        return state + 0.02 * jnp.array([speed, push - 0.05 * twist * cos / 1.1, spin, twist])

    def rollout(policy: Tree, key: Array) -> Array:
        def step(state: Array, key: Array) -> Tree:
            action_key, reset_key = jax.random.split(key)
            logits = dense(policy[1], jnp.tanh(dense(policy[0], state)))
            state = advance(state, jax.random.categorical(action_key, logits))
            is_over = (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > 0.21)
            fresh = jax.random.uniform(reset_key, (4,), minval=-0.05, maxval=0.05)
            return jnp.where(is_over, fresh, state), is_over

        def discount(later: Array, is_over: Array) -> Tree:
            value = 1 + 0.99 * later * (1 - is_over)
            return value, value

        _, endings = lax.scan(step, jnp.zeros(4), jax.random.split(key, steps))
        return lax.scan(discount, 0.0, endings, reverse=True)[1]

    def evaluate(policy: Tree, seed: Array) -> Array:
        keys = jax.random.split(jax.random.key(seed), agents)
        return jax.vmap(rollout, (None, 0))(policy, keys).mean(0)

    draw = Inputs()
    policy = [dense_parameters(draw, 4, 32), dense_parameters(draw, 32, 2)]
    return Case(evaluate, (policy, np.int32(0)), 1e-2)


@program(
    "science",
    "environments",
    small=dict(agents=12, size=7, steps=80),
    large=dict(agents=1500, size=13, steps=200),
)
def grid_world(agents: int, size: int, steps: int) -> Case:
    """Agents wander through a maze, eat what they find, and see the cells around them."""
    moves = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]], np.int32)

    def rollout(walls: Array, food: Array, seed: Array) -> Tree:
        def step(state: Tree, _: None) -> Tree:
            key, position, food = state
            key, action_key = jax.random.split(key)
            move = jnp.asarray(moves)[jax.random.randint(action_key, (), 0, 4)]
            target = jnp.clip(position + move, 1, size - 2)
            position = lax.select(walls[target[0], target[1]], position, target)
            reward = food[position[0], position[1]]
            food = food.at[position[0], position[1]].set(0)
            return (key, position, food), (reward, lax.dynamic_slice(food, position - 1, (3, 3)))

        state = jax.random.key(seed), jnp.full(2, size // 2), food
        rewards, views = lax.scan(step, state, length=steps)[1]
        return rewards.sum(), views

    draw = Inputs()
    world = draw.uniform(size, size) < 0.15, draw.integers(3, agents, size, size)
    return Case(jax.vmap(rollout, (None, 0, 0)), (*world, np.arange(agents, dtype=np.int32)))
