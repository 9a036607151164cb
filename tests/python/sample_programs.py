"""Small JAX programs that between them use each op with a syntax or an encoding of its own.

Run as a script, it writes them to a folder as seeds for the fuzzers.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

X = np.linspace(-2, 3, 12, dtype=np.float32).reshape(3, 4)

PROGRAMS: dict[str, Callable[[jax.Array], list[Any]]] = {
    "elementwise": lambda x: [jnp.where(x > 0, jnp.exp(x), -x), lax.complex(x, x) * (1 + 2j)],
    "constants": lambda x: [x + X, x.astype(jnp.int8) ^ -3, (x > 0) & (X < 1), x * np.inf],
    "movement": lambda x: [
        jnp.concatenate([x.T[::-1], x.reshape(4, 3)], 1)[1::2],
        lax.pad(x, 7.0, [(1, -1, 1), (0, 2, 0)]),
        lax.dynamic_slice(x, (x.argmax() % 2, 1), (2, 2)) + jnp.arange(2),
    ],
    "indexing": lambda x: [x[jnp.array([2, 0])], x.at[jnp.array([1, 1]), 2].add(5)],
    "reductions": lambda x: [x.sum(0), x.argmin(1), jnp.sort(-x), *lax.top_k(x, 2), x.cumsum(1)],
    "contractions": lambda x: [
        jnp.einsum("bi,bj->bij", x, x, precision="highest"),
        lax.dot(x, x.T, precision="F32_F32_F32"),
        lax.conv_general_dilated(x[None], x[None, :, :2], (2,), [(1, 2)], (2,), (1,)),
    ],
    "control": lambda x: [
        lax.while_loop(lambda c: c.sum() < 50, lambda c: c + 1, x),
        lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
        *lax.optimization_barrier((x, x[0])),
    ],
    "keys": lambda x: [jax.random.bits(jax.random.fold_in(jax.random.key(1), x.argmax()), (2,))],
}


def spellings(function: Callable[[jax.Array], Any]) -> dict[str, bytes]:
    """The function in each form that Gradix reads, by file name."""
    lowered = jax.jit(function).lower(X)
    module = lowered.compiler_ir()
    exported = jax.export.export(jax.jit(function), platforms=["cpu"])(X)
    return {
        "pretty.mlir": lowered.as_text(debug_info=True).encode(),
        "generic.mlir": module.operation.get_asm(print_generic_op_form=True).encode(),
        "portable.bc": exported.mlir_module_serialized,
        "exported.jax": bytes(exported.serialize()),
    }


if __name__ == "__main__":
    for name, program in PROGRAMS.items():
        for spelling, content in spellings(program).items():
            folder = Path(sys.argv[1], "text" if spelling.endswith(".mlir") else "bytecode")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.{spelling}").write_bytes(content)
