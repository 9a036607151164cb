"""A seeded sample of the cases that JAX ships for its primitives, against the CPU device.

GRADIX_HARNESSES sets the size of the sample.
"""

import os
import random
from typing import Any

import jax
import numpy as np
import pytest
from jax._src.internal_test_util import test_harnesses

# The factors of these are not unique. test_linalg.py checks what they must satisfy.
NOT_UNIQUE = {"eig", "eigh", "svd"}
# These are free to give different numbers on each device.
DEVICE_SPECIFIC = {"rng_uniform", "rng_bit_generator", "approx_top_k"}

CASES = sorted(
    (
        harness
        for harness in test_harnesses.all_harnesses
        if harness.filter("cpu") and harness.group_name not in NOT_UNIQUE | DEVICE_SPECIFIC
    ),
    key=lambda harness: harness.fullname,
)
SAMPLE_SIZE = min(int(os.environ.get("GRADIX_HARNESSES", "250")), len(CASES))


def run_on(platform: str, harness: Any, arguments: Any) -> list[Any]:
    with jax.default_device(jax.devices(platform)[0]):
        results = jax.tree.leaves(jax.jit(harness.dyn_fun)(*arguments))
    is_key = [jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) for x in results]
    return [
        np.asarray(jax.random.key_data(x) if k else x) for x, k in zip(results, is_key, strict=True)
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "harness", random.Random(0).sample(CASES, SAMPLE_SIZE), ids=lambda h: h.fullname
)
def test_primitive(harness: Any) -> None:
    with jax.default_device(jax.devices("cpu")[0]):
        arguments = jax.device_get(harness.dyn_args_maker(np.random.RandomState(0)))
    theirs = run_on("cpu", harness, arguments)
    for ours, expected in zip(run_on("gradix", harness, arguments), theirs, strict=True):
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
        if not jax.dtypes.issubdtype(ours.dtype, np.inexact):
            np.testing.assert_array_equal(ours, expected)
            continue
        # Sums are taken in another order, so errors scale with the largest element.
        tolerance = jax.dtypes.finfo(ours.dtype).eps.astype(float) * (
            4 if ours.itemsize < 4 else 64
        )
        ours, expected = ours.astype(np.complex128), expected.astype(np.complex128)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance * largest)
