"""What a program of the suite is, and the list of them."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # Of NumPy, or being traced.
Tree: TypeAlias = Any  # Arrays in lists, tuples and dictionaries.


@dataclass
class Case:
    """A function to jit, and trees of NumPy arrays to call it on."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    # Of each output's largest magnitude: how far two right answers may be apart.
    tolerance: float = 1e-4
    # For a program on which PyTorch is itself further than that from the exact answer.
    torch_tolerance: float | None = None


@dataclass(frozen=True)
class Program:
    group: str
    kind: str
    make: partial[Case]
    is_float64: bool


GROUPS = ("training", "inference", "science", "kernels")
PROGRAMS: dict[str, Program] = {}
Maker = Callable[..., Case]

# A network in bfloat16 rounds dozens of times on the way, and each side at other places.
BFLOAT16_NETWORK = 5e-2
# A value within a rounding of a ReLU's kink, or of a tie for a maximum, sends a whole term of a
# gradient the other way.
KINKED_GRADIENT = 1e-2
# Leaves room for thousands of steps, or a condition number of thousands.
FLOAT64 = 1e-9


def program(
    group: str, kind: str, *, small: dict[str, Any], large: dict[str, Any], float64: bool = False
) -> Callable[[Maker], Maker]:
    """Lists `NAME/small` and `NAME/large`, which call the function with those keywords."""

    def register(make: Maker) -> Maker:
        for size, keywords in {"small": small, "large": large}.items():
            case = partial(make, **keywords)
            PROGRAMS[f"{make.__name__}/{size}"] = Program(group, kind, case, float64)
        return make

    return register


def all_programs() -> dict[str, Program]:
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], "suite."):
        importlib.import_module(module.name)
    return dict(sorted(PROGRAMS.items(), key=lambda item: GROUPS.index(item[1].group)))


class Inputs:
    """Seeded arrays, which are the same for every side."""

    def __init__(self, dtype: type = np.float32) -> None:
        self.dtype = dtype
        self.generator = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1.0) -> Array:
        return (self.generator.standard_normal(shape, np.float32) * scale).astype(self.dtype)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Array:
        return self.generator.uniform(low, high, shape).astype(self.dtype)

    def ones(self, *shape: int) -> Array:
        return np.ones(shape, self.dtype)

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape, self.dtype)

    def weights(self, *shape: int) -> Array:
        """Scaled so that a product over the last axis but one keeps its input's size."""
        return self.normal(*shape, scale=shape[-2] ** -0.5)

    def integers(self, limit: int, *shape: int) -> Array:
        return self.generator.integers(0, limit, shape, np.int32)
