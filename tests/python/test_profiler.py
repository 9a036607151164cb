"""The profiler's outputs: `gradix perf`, GRADIX_PROFILE, jax.profiler and Linux's perf map."""

import gzip
import json
import re
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import run_script
from test_command import COMMAND

X = np.ones((384, 384), np.float32)


def model(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    product = x @ x
    last, _ = jax.lax.scan(lambda y, _: (y * y + 0.1, None), x[0, 0] / 4, length=1000)
    return product, last


PRODUCT_LINE = f"test_profiler.py:{model.__code__.co_firstlineno + 1}"
SCAN_LINE = f"test_profiler.py:{model.__code__.co_firstlineno + 2}"
RUN_TWICE = f"""
    import os, sys, jax
    sys.path.append({str(Path(__file__).parent)!r})
    from test_profiler import X, model
    for _ in range(2):
        jax.block_until_ready(jax.jit(model)(X))
    print(os.getpid())
"""


def assert_two_runs(events: list[dict[str, Any]]) -> None:
    bars = [event for event in events if event.get("ph") == "X"]
    programs = [bar for bar in bars if bar["name"] == "jit_model"]
    assert len(programs) == 2
    for program in programs:
        inside = {
            bar["name"].split()[0]: bar["args"]
            for bar in bars
            if (bar["pid"], bar["tid"]) == (program["pid"], program["tid"])
            and 0 <= bar["ts"] - program["ts"] <= program["dur"]
        }
        assert inside["dot_general"]["source"].endswith(PRODUCT_LINE)
        assert int(inside["dot_general"]["flop_count"]) == 2 * 384**3
        assert int(inside["dot_general"]["byte_count"]) == 2 * X.nbytes
        assert inside["scan"]["source"].endswith(SCAN_LINE)
        assert int(inside["scan"]["flop_count"]) == 2 * 1000
    assert len([bar for bar in bars if bar["name"].startswith("scan")]) == 2


def test_a_trace_file_holds_each_kernel_of_each_run(tmp_path: Path) -> None:
    run_script(RUN_TWICE, GRADIX_PROFILE=str(tmp_path / "trace.json"))
    assert_two_runs(json.loads((tmp_path / "trace.json").read_text()))


def test_jax_profiler_sees_the_kernels_of_a_function_compiled_earlier(tmp_path: Path) -> None:
    function = jax.jit(model)
    expected = jax.block_until_ready(function(X))
    with jax.profiler.trace(tmp_path, create_perfetto_trace=True):
        for _ in range(2):
            np.testing.assert_array_equal(function(X)[1], expected[1])
    (trace,) = tmp_path.rglob("perfetto_trace.json.gz")
    assert_two_runs(json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"])


def test_the_perf_map_names_functions_after_their_kernels() -> None:
    names = Path(f"/tmp/perf-{run_script(RUN_TWICE, GRADIX_PERF_MAP='1')}.map")
    text = names.read_text()
    names.unlink()
    assert f"dot_general 384x384/384 {PRODUCT_LINE}\n" in text


def perf_rows(program: Path, *options: str) -> dict[str, list[str]]:
    """The columns of each row, by the name of its kernel's first op."""
    text = subprocess.check_output([COMMAND, "perf", program, "--seconds=0", *options], text=True)
    rows = [line.split()[2:] for line in text.splitlines() if re.match(r" *[\d.]+ [um]?s ", line)]
    return {row[7]: row for row in rows}


@pytest.mark.parametrize("form", ["text", "bytecode"])
def test_perf_lists_kernels_with_their_lines(form: str, tmp_path: Path) -> None:
    program = tmp_path / "program"
    if form == "text":
        program.write_text(jax.jit(model).lower(X).as_text(debug_info=True))
    else:
        program.write_bytes(jax.export.export(jax.jit(model))(X).mlir_module_serialized)
    rows = perf_rows(program)
    assert rows["dot_general"][-2:] == ["384x384/384", PRODUCT_LINE]
    assert rows["scan"][-1] == SCAN_LINE
    assert rows["all"][0] == "100%"


def test_perf_shows_the_balance_on_other_machines(tmp_path: Path) -> None:
    def steps(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.lax.fori_loop(0, 11, lambda _, y: jnp.sin(y), jnp.tile(x, (4, 1))), model(x)[1]

    (tmp_path / "program").write_text(jax.jit(steps).lower(X).as_text())
    rows = perf_rows(tmp_path / "program", "--cores=50")
    _, calls, _, _, _, tasks, *_ = rows["sine"]
    assert calls == "11"
    assert int(tasks) >= 50
    assert rows["scan"][5:7] == ["1", "2%"]
