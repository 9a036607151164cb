"""Times what JAX's calls cost beyond their arithmetic, on `gradix` beside `cpu`.

PYTHONPATH=build/release/python python bench/jax_dispatch.py
"""

import json
import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ROUNDS = 3
COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"


def unjitted_script(rows: int, columns: int) -> object:
    """A session at the prompt: it standardizes data and takes steps of a logistic regression."""
    x = jnp.sin(jnp.arange(rows * columns, dtype=jnp.float32)).reshape(rows, columns)
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-3)
    x = jnp.concatenate([x, jnp.ones((rows, 1))], axis=1)
    labels = jnp.where(x[:, 0] > 0, 1.0, 0.0)
    weights = jnp.zeros(columns + 1)
    for _ in range(3):
        predicted = 1 / (1 + jnp.exp(-(x @ weights)))
        weights -= 0.1 * x.T @ (predicted - labels) / rows
    ranked = jnp.sort(jnp.abs(weights))
    return jnp.log(jnp.cumsum(ranked)[-1]), jnp.argmax(weights), jnp.max(predicted)


def back_end_milliseconds(shapes: list[tuple[int, int]]) -> list[tuple[float, float]]:
    """The elapsed time and the processor time in the back end, up to the end of each run."""
    elapsed = processor = 0.0

    def begin(event: str, value: float, **_: Any) -> None:
        nonlocal processor
        if event == COMPILE_EVENT:
            processor -= time.process_time()

    def end(event: str, duration_secs: float, **_: Any) -> None:
        nonlocal elapsed, processor
        if event == COMPILE_EVENT:
            elapsed += duration_secs
            processor += time.process_time()

    jax.monitoring.register_scalar_listener(begin)
    jax.monitoring.register_event_duration_secs_listener(end)
    totals = []
    for shape in shapes:
        jax.block_until_ready(unjitted_script(*shape))
        totals.append((elapsed * 1e3, processor * 1e3))
    return totals


def microseconds(call: Callable[[], object]) -> float:
    call()
    return min(timeit.repeat(call, number=200, repeat=40)) / 200 * 1e6


def measure() -> dict[str, float]:
    first, _, last = back_end_milliseconds([(100, 7), (250, 12), (64, 30)])
    host = np.ones(8, np.float32)
    x = jax.device_put(host)
    add = jax.jit(lambda x: x + 1)
    many = jax.jit(lambda xs: [x + 1 for x in xs])
    loop = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] < 9, lambda x: x + 1, x))
    return {
        "jitted call (us)": microseconds(lambda: add(x)),
        "jitted call and wait (us)": microseconds(lambda: add(x).block_until_ready()),
        "NumPy in and out (us)": microseconds(lambda: np.asarray(add(host))),
        "20 arguments and results (us)": microseconds(lambda: many([x] * 20)),
        "short loop and wait (us)": microseconds(lambda: loop(x).block_until_ready()),
        "script, elapsed (ms)": first[0],
        "script, processor (ms)": first[1],
        "at three sizes, elapsed (ms)": last[0],
        "at three sizes, processor (ms)": last[1],
    }


def measure_on(platform: str) -> dict[str, float]:
    """In a new process, without a cache."""
    environment = os.environ | {"JAX_PLATFORMS": platform, "GRADIX_CACHE_DIR": ""}
    output = subprocess.check_output([sys.executable, __file__, "--here"], env=environment)
    return dict(json.loads(output))


def main() -> None:
    if "--here" in sys.argv:
        print(json.dumps(measure()))
        return
    rounds = [(measure_on("gradix"), measure_on("cpu")) for _ in range(ROUNDS)]
    print(f"{'':34}{'gradix':>9}{'cpu':>9}{'ratio':>7}")
    for name in rounds[0][0]:
        ours, theirs = (min(pair[side][name] for pair in rounds) for side in (0, 1))
        print(f"{name:34}{ours:9.1f}{theirs:9.1f}{theirs / ours:7.2f}")


if __name__ == "__main__":
    main()
