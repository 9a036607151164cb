import ctypes
import gc
import os
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback, pallas
from jax.experimental.buffer_callback import buffer_callback
from numpy.testing import assert_array_equal

FAILURES = (jax.errors.JaxRuntimeError, ValueError)


def test_prints_keep_their_order(capsys: pytest.CaptureFixture[str]) -> None:
    @jax.jit
    def count(n: Any) -> None:
        jax.debug.print("start", ordered=True)
        jax.lax.fori_loop(0, n, lambda i, _: jax.debug.print("{}", i, ordered=True), None)

    count(2), count(1)
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["start", "0", "1", "start", "0"]


def test_a_pure_callback_takes_and_gives_arrays() -> None:
    def on_host(x: Any, empty: Any) -> Any:
        return np.asarray(x).T, np.int32(empty.size)

    x = jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3)
    shapes = (x.T, jnp.int32(1))
    y, size = jax.jit(lambda x: jax.pure_callback(on_host, shapes, x + 1, x[:0]))(x)
    assert_array_equal(y, x.T + 1)
    assert size == 0


def test_a_callback_may_keep_its_arguments_and_run_programs() -> None:
    seen = []
    large = jnp.ones((512, 512))

    def keep(x: Any) -> Any:
        seen.append(x)
        return (large @ large)[0, 0]

    def step(x: Any, _: None) -> Any:
        return x + io_callback(keep, x, x, ordered=True), None

    assert jax.lax.scan(step, jnp.float32(0), length=3)[0] == 3 * 512
    assert seen == [0, 512, 1024]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 // 0, "ZeroDivisionError"),
        (lambda x: np.zeros(3, np.float32), "Incorrect output shape"),
        (lambda x: np.int32(1), "Incorrect output dtype"),
    ],
)
def test_a_failed_callback_fails_the_call(function: Any, message: str) -> None:
    with pytest.raises(FAILURES, match=message):
        jax.jit(lambda x: jax.pure_callback(function, x, x))(1.0).block_until_ready()


def test_a_buffer_callback_fills_its_results_in_place() -> None:
    def accumulate(context: Any, out: Any, total: Any, *, step: Any) -> None:
        assert not total.writeable
        assert np.shares_memory(total, out["total"])
        np.asarray(out["total"])[...] += step
        np.from_dlpack(out["twice"])[...] = 2 * np.asarray(step)

    x = jnp.arange(3.0)
    call = buffer_callback(accumulate, {"total": x, "twice": x}, input_output_aliases={0: 0})
    out = jax.jit(lambda x: call(x, step=x + 1))(x)
    assert_array_equal(out["total"], 2 * x + 1)
    assert_array_equal(out["twice"], 2 * x + 2)


def test_checkify_reports_a_failed_check() -> None:
    def root(x: Any) -> Any:
        checkify.check(x >= 0, "{} is negative", x)
        return jnp.sqrt(x)

    error, _ = jax.jit(checkify.checkify(root))(-4.0)
    assert "-4.0 is negative" in error.get()


@pytest.fixture(scope="module")
def handlers(tmp_path_factory: pytest.TempPathFactory) -> ctypes.CDLL:
    source = Path(__file__).with_name("ffi_handlers.cc")
    path = tmp_path_factory.mktemp("ffi") / "handlers.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", "-I", jax.ffi.include_dir()]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    for name in ("affine", "in_memory_order", "double_in_place"):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)))
    return library


@pytest.mark.parametrize("platform", ["gradix", "cpu"])
def test_an_ffi_handler_keeps_state_and_may_finish_later(
    handlers: ctypes.CDLL, platform: str
) -> None:
    handlers.offset_id.restype = handlers.offset_info.restype = ctypes.c_void_p
    pointers = {"type_id": handlers.offset_id(), "type_info": handlers.offset_info()}
    capsules = {key: jax.ffi.pycapsule(pointer) for key, pointer in pointers.items()}
    jax.ffi.register_ffi_type("offset", capsules, platform)
    stages = {
        stage: jax.ffi.pycapsule(getattr(handlers, f"shift_{stage}"))
        for stage in ("instantiate", "prepare", "execute")
    }
    jax.ffi.register_ffi_target(f"shift_{platform}", stages, platform)
    live_states = ctypes.c_int.in_dll(handlers, "live_states")
    x = jnp.arange(3.0)

    def compiled(offset: float) -> Any:
        call = jax.ffi.ffi_call(f"shift_{platform}", x)
        return jax.jit(lambda x: call(x, offset=np.float32(offset))).lower(x).compile()

    shift = compiled(5)
    assert_array_equal(shift(shift(x)), x + 20)
    assert live_states.value == 1
    with pytest.raises(FAILURES, match="negative offset"):
        compiled(-1)(x).block_until_ready()
    del shift
    jax.clear_caches()
    gc.collect()
    assert live_states.value == 0


@pytest.mark.usefixtures("handlers")
def test_an_ffi_handler_gets_its_attributes_and_may_fail() -> None:
    x = jnp.arange(3.0)
    call = jax.ffi.ffi_call("affine", x)
    attributes = {"scale": np.float32(2), "offsets": np.array([10, 20, 30], np.int32)}
    assert_array_equal(call(x, mode="add", **attributes), [10, 22, 34])
    with pytest.raises(FAILURES, match="affine: unknown mode"):
        call(x, mode="mix", **attributes).block_until_ready()


@pytest.mark.usefixtures("handlers")
def test_an_ffi_handler_gets_the_layouts_and_aliases_it_asks_for() -> None:
    x = jnp.arange(6.0).reshape(2, 3)
    by_columns = jax.ffi.ffi_call("in_memory_order", x.ravel(), input_layouts=[(1, 0)])
    assert_array_equal(by_columns(x), x.T.ravel())
    to_columns = jax.ffi.ffi_call("in_memory_order", x, output_layouts=(1, 0))
    assert_array_equal(to_columns(x), x.reshape(3, 2).T)
    double = jax.ffi.ffi_call("double_in_place", x, input_output_aliases={0: 0})
    assert_array_equal(jax.jit(lambda x: double(x) + x)(x), 3 * x)


@pytest.mark.parametrize(
    ("target", "advice"),
    [("te_fused_attn_forward_ffi", "dot_product_attention"), ("mosaic_gpu_v2", "interpret=True")],
)
def test_a_foreign_kernel_is_refused_with_advice(target: str, advice: str) -> None:
    x = jnp.zeros(3)
    with pytest.raises(FAILURES, match=advice):
        jax.ffi.ffi_call(target, x)(x)


def test_a_pallas_kernel_runs_only_if_it_is_interpreted() -> None:
    def double(x: Any, out: Any) -> None:
        out[...] = 2 * x[...]

    x = jnp.arange(3.0)
    assert_array_equal(pallas.pallas_call(double, out_shape=x, interpret=True)(x), 2 * x)
    with pytest.raises(ValueError, match="interpret=True"):
        pallas.pallas_call(double, out_shape=x)(x)
