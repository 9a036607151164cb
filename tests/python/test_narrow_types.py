"""The narrow element types, against ml_dtypes."""

from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from support import assert_agrees_with_cpu

FLOATS = [
    "float4_e2m1fn",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e4m3b11fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]


def every_code(name: str) -> Any:
    dtype = getattr(ml_dtypes, name)
    info = ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo
    return np.arange(2 ** info(dtype).bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("name", [*FLOATS, "int2", "int4", "uint2", "uint4"])
def test_every_code_widens_and_comes_back(name: str) -> None:
    codes = every_code(name)
    wide = jnp.asarray(codes).astype(np.float32)
    np.testing.assert_array_equal(wide, codes.astype(np.float32))
    back = np.asarray(wide.astype(codes.dtype))
    np.testing.assert_array_equal(back.astype(np.float32), wide)


@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_to_the_same_bits(name: str) -> None:
    # Every bfloat16 and its neighbours: all the ties, and both sides of each.
    upper_halves = np.arange(2**16, dtype=np.uint32) << 16
    x = np.concatenate([upper_halves - 1, upper_halves, upper_halves + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        x = x[(x == 0) | (np.abs(x) >= np.finfo(np.float32).tiny)]
        expected = x.astype(getattr(ml_dtypes, name))
    actual = np.asarray(jnp.asarray(x).astype(expected.dtype))
    np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8))


def test_packed_weights_and_scaled_products_agree_with_cpu() -> None:
    @jax.jit
    def layer(packed: jax.Array, x: jax.Array) -> jax.Array:
        weights = lax.bitcast_convert_type(packed, jnp.int4).reshape(16, 16)
        a, b = x.astype(jnp.float8_e4m3fn), weights.astype(jnp.float8_e4m3fn)
        return jnp.dot(lax.reduce_precision(a, 5, 2), b, preferred_element_type=np.float32)

    generator = np.random.default_rng(0)
    packed = generator.integers(0, 256, (16, 8), np.uint8)
    x = generator.normal(size=(5, 16)).astype(np.float32)
    assert_agrees_with_cpu(lambda: layer(packed, x), 1e-6)
