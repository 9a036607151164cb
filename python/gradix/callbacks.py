"""The Python functions that compiled programs call, which know them by number."""

import ctypes
import itertools
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

Array = np.ndarray[Any, Any]

_numbers = itertools.count()
_live: weakref.WeakValueDictionary[int, "Callback"] = weakref.WeakValueDictionary()


@dataclass(eq=False)
class Callback:
    """It can be called for as long as something, such as an executable, refers to it."""

    function: Callable[..., Sequence[Any]]
    operands: Sequence[jax.core.ShapedArray]
    results: Sequence[jax.core.ShapedArray]

    def __post_init__(self) -> None:
        self.number = next(_numbers)
        _live[self.number] = self

    def __call__(self, *arguments: Array) -> list[Array]:
        values = [np.asarray(value) for value in self.function(*arguments)]
        if len(values) != len(self.results):
            raise RuntimeError(
                "Mismatched number of outputs from callback. "
                f"Expected: {len(self.results)}, Actual: {len(values)}"
            )
        for i, (value, wanted) in enumerate(zip(values, self.results, strict=True)):
            dtype = jax.dtypes.canonicalize_dtype(value.dtype)
            for what, expected, actual in [
                ("shape", wanted.shape, value.shape),
                ("dtype", wanted.dtype, dtype),
            ]:
                if actual != expected:
                    raise RuntimeError(
                        f"Incorrect output {what} for return value #{i}: "
                        f"Expected: {expected}, Actual: {actual}"
                    )
        return values


def _view(address: int | None, aval: jax.core.ShapedArray) -> Array:
    size = math.prod(aval.shape) * aval.dtype.itemsize
    if not address or size == 0:
        return np.zeros(aval.shape, aval.dtype)
    return np.ndarray(aval.shape, aval.dtype, (ctypes.c_char * size).from_address(address))


def call_back(number: int, operands: Sequence[int | None], results: Sequence[int | None]) -> None:
    """Runs a callback on the arrays at these addresses."""
    callback = _live.get(number)
    if callback is None:
        raise RuntimeError("the callback belongs to another process or to a deleted function")
    # The function may keep its arguments, while the program reuses their memory.
    arguments = [_view(operands[i], aval).copy() for i, aval in enumerate(callback.operands)]
    for i, value in enumerate(callback(*arguments)):
        _view(results[i], callback.results[i])[...] = value
