import gc
import weakref
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import platform_of

DTYPES = """
    bool int2 int4 int8 int16 int32 int64 uint2 uint4 uint8 uint16 uint32 uint64 float4_e2m1fn
    float8_e3m4 float8_e4m3 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2
    float8_e5m2fnuz float8_e8m0fnu float16 bfloat16 float32 float64 complex64 complex128
""".split()  # noqa: SIM905


def aligned(count: int) -> Any:
    """float32 zeros at a multiple of 64 bytes."""
    block = np.zeros(count + 16, np.float32)
    return block[-block.ctypes.data % 64 // 4 :][:count]


def address(x: Any) -> int:
    return int(x.ctypes.data if isinstance(x, np.ndarray) else x.unsafe_buffer_pointer())


@pytest.mark.parametrize("name", DTYPES)
def test_every_type_goes_through_a_program(name: str) -> None:
    values = np.array([1, -2, 0, 1, -1]).astype(getattr(ml_dtypes, name, name))
    with jax.enable_x64():
        reversed_, widened = jax.jit(lambda x: (x[::-1], x.astype(jnp.complex64)))(values)
    assert reversed_.dtype == values.dtype
    assert_array_equal(
        np.asarray(reversed_).astype(np.complex64), values[::-1].astype(np.complex64)
    )
    assert_array_equal(widened, values.astype(np.complex64))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32, np.complex64])
def test_strided_arrays_arrive_in_order(dtype: type) -> None:
    cube = np.arange(60).astype(dtype).reshape(3, 4, 5)
    stretched = np.broadcast_to(cube[:, :1], cube.shape)
    for view in (cube.T, cube[::-1, 1:, ::2], cube[:, 1:3], stretched, cube[:0], cube[1, 2, 3]):
        assert_array_equal(jax.device_put(view), view, strict=True)


def test_numpy_reads_without_a_copy_even_after_deletion() -> None:
    x = jnp.arange(100.0)
    view = np.asarray(x)
    assert address(view) == address(x)
    x.delete()
    assert jnp.full(100, 7.0)[0] == 7
    assert_array_equal(view, np.arange(100))


def test_an_aligned_numpy_array_is_borrowed_until_deletion() -> None:
    source = aligned(1000)
    x = jax.device_put(source)
    assert address(x) == address(source)
    lender = weakref.ref(source.base)
    del source
    gc.collect()
    assert lender() is not None
    del x
    gc.collect()
    assert lender() is None


def test_dlpack_shares_memory_both_ways() -> None:
    x = jnp.arange(12.0).reshape(3, 4)
    assert address(np.from_dlpack(x)) == address(x)
    assert address(np.from_dlpack(x, device="cpu", copy=True)) != address(x)

    source = np.arange(13, dtype=np.float32)[1:]
    y = jax.dlpack.from_dlpack(source, copy=False)
    assert (platform_of(y), address(y)) == ("gradix", address(source))
    assert_array_equal(y + 1, source + 1)

    transposed = source.reshape(3, 4).T
    assert_array_equal(jax.dlpack.from_dlpack(transposed), transposed)
    assert_array_equal(jax.dlpack.from_dlpack(x.astype(jnp.bfloat16)), x)


increment = jax.jit(lambda x: x + 1, donate_argnums=0)


@pytest.mark.parametrize("size", [8, 1 << 22])
def test_donation_reuses_the_memory(size: int) -> None:
    x = jnp.zeros(size)
    before = address(x)
    y = increment(x)
    assert x.is_deleted()
    assert address(y) == before
    assert_array_equal(y, np.ones(size))
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        increment(x)


def test_donation_spares_memory_that_numpy_sees() -> None:
    x = jnp.zeros(8)
    view, lent = np.asarray(x), aligned(8)
    assert_array_equal(increment(x), np.ones(8))
    assert_array_equal(increment(jax.device_put(lent)), np.ones(8))
    assert not view.any()
    assert not lent.any()


def test_donation_spares_memory_that_an_earlier_program_has_yet_to_read() -> None:
    late_reader = jax.jit(lambda a, x: (a @ a @ a)[0, :8] + x)
    a, x = jnp.zeros((1024, 1024)), jnp.zeros(8)
    late_reader(a, x), increment(jnp.zeros(8))
    read = late_reader(a, x)
    assert_array_equal(increment(x), np.ones(8))
    assert_array_equal(read, np.zeros(8))


def test_a_donated_buffer_cannot_be_passed_twice() -> None:
    x = jnp.zeros(8)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="twice"):
        jax.jit(lambda a, b: a + b, donate_argnums=0)(x, x)
    assert not x.is_deleted()


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_arrays_move_between_memory_spaces(kind: str) -> None:
    on_device = jnp.zeros(1).sharding
    on_host = on_device.with_memory_kind(kind)
    x = jax.device_put(jnp.arange(4.0), on_host)
    assert x.sharding.memory_kind == kind
    y = jax.jit(lambda x: jax.device_put(x, on_device) * 2, out_shardings=on_host)(x)
    assert y.sharding.memory_kind == kind
    assert_array_equal(y, [0, 2, 4, 6])


def test_arrays_move_to_and_from_the_cpu_device() -> None:
    there = jax.device_put(jnp.arange(3), jax.devices("cpu")[0])
    back = jax.device_put(there + 1, jax.devices()[0])
    assert platform_of(back) == "gradix"
    assert_array_equal(back, [1, 2, 3])
