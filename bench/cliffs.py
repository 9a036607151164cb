"""Looks for cliffs in speed that array compilers are known for, on JAX's default device.

Each is a ratio of two times from one run, so it holds on any idle machine. The exit status is the
number of ratios above their limits.

    JAX_PLATFORMS=gradix python bench/cliffs.py
"""

import itertools
import sys
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def seconds(work: Callable[[], Any]) -> float:
    """The fastest of several runs, the first of which may compile."""
    return min(timeit.repeat(lambda: jax.block_until_ready(work()), number=1, repeat=8))


def growth(function: Callable[[jax.Array], Any]) -> float:
    """The time per element on a long vector, over that on a short one."""

    def per_element(length: int) -> float:
        x = jnp.ones(length, jnp.int32)
        return seconds(lambda: jitted(x)) / length

    jitted = jax.jit(function)
    return per_element(100_000) / per_element(10_000)


def writes_in_a_loop() -> float:
    return growth(lambda x: lax.fori_loop(1, x.size, lambda i, v: v.at[i].add(v[i - 1]), x))


def cumulative_sum() -> float:
    return growth(jnp.cumsum)


def argsort_against_numpy() -> float:
    keys = np.random.default_rng(0).standard_normal(250_000, np.float32)
    placed = jax.device_put(keys)
    return seconds(lambda: jnp.argsort(placed)) / seconds(lambda: keys.argsort(kind="stable"))


def compile_time_of_a_large_constant() -> float:
    places = itertools.count()  # Every program differs, so that no cache has it.

    def compile_time(side: int) -> float:
        def program() -> jax.Array:
            return jnp.ones((side, side)).at[next(places), 1].set(2)

        return seconds(lambda: jax.jit(lambda: program()).lower().compile())

    return compile_time(4096) / compile_time(128)


LIMITS: dict[Callable[[], float], float] = {
    writes_in_a_loop: 3,
    cumulative_sum: 3,
    argsort_against_numpy: 1.5,
    compile_time_of_a_large_constant: 4,
}


def main() -> int:
    failures = 0
    for measure, limit in LIMITS.items():
        ratio = measure()
        failures += ratio > limit
        print(f"{measure.__name__:34} {ratio:6.2f}  (at most {limit})")
    return failures


if __name__ == "__main__":
    sys.exit(main())
