import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gradix import jax_internals
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose, assert_array_equal
from support import run_script


def compilations() -> int:
    return jax_internals.library.compilation_count()


def test_installing_leaves_the_default_platform() -> None:
    script = "import jax; print(jax.default_backend(), jax.devices('gradix'))"
    assert run_script(script, JAX_PLATFORMS="") == "cpu [GradixDevice(id=0)]"


def test_choosing_gradix_brings_the_cpu_and_changes_no_setting() -> None:
    assert (jax.default_backend(), len(jax.devices("cpu"))) == ("gradix", 1)
    assert jax.config.values["jax_platforms"] == "gradix"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("jax.__version_info__ = (0, 9, 0)", "needs JAX 0.10.2 or later"),
        ("del jax._src.dlpack._DL_DEVICE_TO_PLATFORM", "does not support JAX .* which lacks"),
    ],
)
def test_an_unsupported_jax_is_named(damage: str, reason: str) -> None:
    script = f"""
        import jax
        {damage}
        try:
            jax.devices()
        except RuntimeError as error:
            print(error)
    """
    assert re.search(reason, run_script(script))


def test_analyses_describe_the_program() -> None:
    step = jax.jit(lambda x, w: jnp.tanh(x @ w), donate_argnums=0)
    lowered = step.lower(jnp.ones((32, 64)), jnp.ones((64, 64)))
    cost = lowered.cost_analysis()
    compiled = lowered.compile()
    assert compiled.cost_analysis() == cost
    assert (cost["flops"], cost["transcendentals"]) == (2 * 32 * 64 * 64, 32 * 64)
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == 4 * (32 + 64) * 64
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == 4 * 32 * 64
    assert memory.generated_code_size_in_bytes > 0
    assert "stablehlo.dot_general" in compiled.as_text()


def test_an_executable_survives_serialization() -> None:
    table = np.arange(100.0, dtype=np.float32)
    compiled = jax.jit(lambda x: x * table).lower(table).compile()
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    assert_array_equal(loaded(table), table**2)


def test_the_persistent_cache_serves_another_process(tmp_path: Path) -> None:
    script = """
        import jax, numpy as np
        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        total = jax.jit(lambda x: (x * x).sum())(np.arange(4.0))
        print(total, events.count("/jax/compilation_cache/cache_hits"))
    """
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert [run_script(script, **settings) for _ in range(2)] == ["14.0 0", "14.0 1"]


def test_an_unknown_compile_option_is_refused() -> None:
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'speed'"):
        jax.jit(jnp.sin, compiler_options={"speed": 11})(1.0)


def test_running_out_of_memory_is_an_error() -> None:
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        np.asarray(jnp.zeros((1 << 25, 1 << 25)) + 1)


UNJITTED: dict[str, Any] = {
    "add": lambda np, x: np.add(x, x),
    "scale": lambda np, x: np.multiply(x, 3),
    "add a row": lambda np, x: np.add(x, x[0]),
    "where": lambda np, x: np.where(x > 0, x, 0),
    "exp": lambda np, x: np.exp(x),
    "sum": lambda np, x: np.sum(x, axis=0, keepdims=True),
    "mean": lambda np, x: np.mean(x, axis=1),
    "argmax": lambda np, x: np.argmax(x, axis=1),
    "cumsum": lambda np, x: np.cumsum(x, axis=1),
    "diff": lambda np, x: np.diff(x),
    "sort": lambda np, x: np.sort(x),
    "matmul": lambda np, x: np.matmul(x, x.T),
    "reshape": lambda np, x: np.reshape(x, (-1,)),
    "concatenate": lambda np, x: np.concatenate([x, x]),
    "slice": lambda np, x: x[1:, 2:],
    "arange": lambda np, x: np.arange(x.size),
    "ones": lambda np, x: np.ones(x.shape),
    "linspace": lambda np, x: np.linspace(1, 2, x.size),
    "median": lambda np, x: np.median(x, axis=1),
    "fft": lambda np, x: np.fft.rfft(x + 9)[:, 0].real,
    "einsum": lambda np, x: np.einsum("ij,kj->ik", x, x),
    "interp": lambda np, x: np.interp(x[0], np.arange(x.size) - 9, np.arange(x.size) * 2),
    "solve": lambda np, x: np.linalg.solve(np.eye(len(x))[::-1] * 2, x),
    "searchsorted": lambda np, x: np.searchsorted(np.arange(x.size), x[0]),
}


@pytest.mark.parametrize("name", UNJITTED)
def test_an_unjitted_op_compiles_once_for_all_sizes(name: str) -> None:
    counts = []
    for shape in [(5, 7), (9, 9), (33, 6), (40, 301)]:
        x = np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)
        assert_allclose(UNJITTED[name](jnp, jax.device_put(x)), UNJITTED[name](np, x), rtol=1e-6)
        counts.append(compilations())
    assert counts[-1] == counts[0]


def test_an_unjitted_op_in_heavy_use_gets_better_code_that_gives_the_same_bits() -> None:
    x = jax.device_put(np.random.default_rng(0).normal(size=1 << 20).astype(np.float32))
    first = np.asarray(jnp.cbrt(x))
    before = compilations()
    for _ in range(100):
        last = jnp.cbrt(x).block_until_ready()
    assert compilations() == before + 1
    assert_array_equal(last, first)


def test_an_unjitted_gradient_compiles_once_for_all_sizes() -> None:
    counts = []
    for size in (5, 9):
        gradient = jax.grad(lambda x: jax.nn.log_softmax(x)[0])(np.zeros(size, np.float32))
        assert_allclose(gradient, np.eye(size)[0] - 1 / size, rtol=1e-6)
        counts.append(compilations())
    assert counts[0] == counts[1]


def test_the_first_op_of_a_process_serves_all_sizes_too() -> None:
    script = """
        import jax.numpy as jnp
        jnp.arange(5), jnp.arange(9)
        from gradix import jax_internals
        print(jax_internals.library.compilation_count())
    """
    assert run_script(script) == "1"


def test_a_long_call_at_a_new_size_does_not_compile() -> None:
    jnp.expm1(np.zeros(3, np.float16))
    before = compilations()
    for size in (1 << 24, 3 << 23):
        jnp.expm1(np.zeros(size, np.float16)).block_until_ready()
    assert compilations() == before


def test_an_unjitted_loop_is_compiled_once_for_each_size() -> None:
    states = [np.zeros(size, np.float32) for size in (3, 4, 4)]
    before = compilations()
    for state in states:
        jax.lax.while_loop(lambda x: x.sum() < 77, lambda x: x + 1, state)
    assert compilations() == before + 2


def test_a_jitted_op_is_compiled_for_its_size() -> None:
    before = compilations()
    for size in (3, 4):
        jax.jit(jnp.tanh)(np.zeros(size, np.float32))
    assert compilations() == before + 2


ENDLESS_LOOP = """
    import os, signal, threading, time
    import jax, jax.numpy as jnp
    signal.signal(signal.SIGINT, signal.default_int_handler)
    spin = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] < 2, jnp.sin, x))
    spin(jnp.full({size}, 3.0)).block_until_ready()
    x = jnp.zeros({size})
"""


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_ctrl_c_stops_an_endless_loop(size: int) -> None:
    script = """
    try:
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        spin(x).block_until_ready()
    except KeyboardInterrupt:
        print("interrupted", float(spin(x + 4)[0]))
    """
    assert run_script(ENDLESS_LOOP.format(size=size) + script) == "interrupted 4.0"


def test_dispatch_does_not_wait_and_neither_does_exit() -> None:
    script = """
    y = spin(x) + 1
    print(y.is_ready())
    """
    assert run_script(ENDLESS_LOOP.format(size=1 << 20) + script) == "False"


def test_a_sort_outside_jit_keeps_its_buffers_of_run_time_size_in_the_arena() -> None:
    assert jnp.argsort(np.array([7, 2, 5, 1], np.int32)).tolist() == [3, 1, 2, 0]


def test_source_lines_skip_the_shim() -> None:
    x = jnp.zeros(3)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"test_executables.py:\d+"):
        jax.jit(lambda x: jax.ffi.ffi_call("nobody", x)(x))(x)
    text = jax.jit(lambda x: jnp.cos(x) + 1).lower(x).as_text(debug_info=True)
    assert "jax_internals" not in text


def test_fma_rounds_once() -> None:
    x = np.float32(1 + 2**-12)
    fma = getattr(jax.lax, "fma", jax.ffi.ffi_call("stablehlo.fma", x))
    assert fma(x, x, np.float32(-1)) == 2**-11 + 2**-24


def test_a_function_that_was_exported_for_the_cpu_runs() -> None:
    function = jax.jit(lambda x: jax.lax.platform_dependent(x, cpu=jnp.negative, tpu=jnp.abs))
    x = jnp.arange(3.0)
    for platforms in (["cpu"], ["tpu", "cpu"]):
        np.testing.assert_array_equal(
            jax.export.export(function, platforms=platforms)(x).call(x), -x
        )
    with pytest.raises(ValueError, match="exported for platforms"):
        jax.export.export(function, platforms=["tpu"])(x).call(x)
