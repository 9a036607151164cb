"""Where JAX finds Gradix: it imports each package of `jax_plugins` and calls `initialize`."""

from pathlib import Path


def initialize() -> None:
    from gradix import jax_internals

    jax_internals.register(Path(__file__).with_name("libgradix_plugin.so"))
