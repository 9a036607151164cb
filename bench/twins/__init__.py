"""Programs of the suite in eager PyTorch, with its fused operators wherever it has one.

A twin has its program's name. It takes the program's arguments, and then its sizes as keywords.
"""

from collections.abc import Callable
from typing import Any

TWINS: dict[str, Callable[..., Any]] = {}


def twin(function: Callable[..., Any]) -> Callable[..., Any]:
    TWINS[function.__name__] = function
    return function
