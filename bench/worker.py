"""What the peers' workers share: the commands of measure.py, and arrays as files.

A worker answers each line of its input with seconds:

    load FOLDER  takes the inputs from the folder
    trace        traces the program
    compile      compiles what was traced
    time COUNT   makes this many calls; the answer is for one of them
    save FOLDER  saves results of the executable that was timed
"""

import functools
import operator
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# In the folder of inputs: the keywords and the arguments of a program of the suite.
PICKLED_CASE = "case.pickle"


@dataclass
class Stored:
    """An array. NumPy has no bfloat16, so those elements are held as uint16."""

    dtype: str
    elements: Any

    @staticmethod
    def of(array: object) -> "Stored":
        elements = np.asarray(array)
        dtype = elements.dtype.name
        return Stored(dtype, elements.view(np.uint16) if dtype == "bfloat16" else elements)

    def as_float64(self) -> "np.ndarray[Any, Any]":
        elements = self.elements
        if self.dtype == "bfloat16":
            elements = (elements.astype(np.uint32) << 16).view(np.float32)
        return np.asarray(elements, np.float64)


def load(folder: Path) -> Iterator[Stored]:
    """Reads files named like "007 float32[2,3]", one at a time."""
    for path in sorted(folder.iterdir()):
        _, dtype, *shape = re.findall(r"\w+", path.name)
        elements = np.fromfile(path, "uint16" if dtype == "bfloat16" else dtype)
        yield Stored(dtype, elements.reshape([int(extent) for extent in shape]))


def save(arrays: Iterable[Stored], folder: Path) -> None:
    for position, array in enumerate(arrays):
        shape = ",".join(map(str, array.elements.shape))
        array.elements.tofile(folder / f"{position:03} {array.dtype}[{shape}]")


class Workload(ABC):
    """A function and the arguments that it is called on, again and again."""

    function: Callable[..., object]
    arguments: Sequence[object]
    results: object = None

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    @abstractmethod
    def stored_results(self) -> Iterable[Stored]: ...

    def trace(self) -> None:  # noqa: B027 (an eager program has nothing to do)
        pass

    def compile(self) -> None:  # noqa: B027
        pass

    def run(self, calls: int) -> None:
        function, arguments = self.function, self.arguments
        self.results = None  # Two sets of results would raise the peak of memory.
        for _ in range(calls - 1):
            function(*arguments)
        self.results = function(*arguments)


def cpp_twin(name: str) -> Callable[..., Any]:
    """What a benchmark of operations.cpp computes, on arrays of JAX or of PyTorch."""
    match name.split("/"):
        case ["product", *_, layout]:
            turn_a, turn_b = (letter == "T" for letter in layout)
            return lambda a, b: (a.mT if turn_a else a) @ (b.mT if turn_b else b)
        case ["call"]:
            return lambda x: x + 1
        case ["call_on_list", _]:
            return lambda *xs: functools.reduce(operator.add, xs)
    raise ValueError(f"no benchmark is called {name}")


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def serve(workload: Workload) -> None:
    def obey(command: str, argument: str) -> float:
        match command:
            case "load":
                return seconds_of(lambda: workload.load(Path(argument)))
            case "trace":
                return seconds_of(workload.trace)
            case "compile":
                return seconds_of(workload.compile)
            case "time":
                calls = int(argument)
                return seconds_of(lambda: workload.run(calls)) / calls
            case "save":
                return seconds_of(lambda: save(workload.stored_results(), Path(argument)))
        raise ValueError(f"unknown command {command}")

    for line in sys.stdin:
        command, _, argument = line.rstrip("\n").partition(" ")
        print(obey(command, argument), flush=True)
