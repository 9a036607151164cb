"""What the peers' workers share: the commands of run.py, and arrays as files.

A worker prints a line when it has started, and answers each line of its input with seconds:

    load FOLDER  takes the inputs from the folder
    trace        traces the program
    compile      compiles what was traced
    time COUNT   makes this many calls; the answer is for one of them
    save FOLDER  starts again from the inputs, calls the same executable once, saves its results
"""

import json
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# The training steps use those of examples/llama.h and networks.cpp.
LEARNING_RATE = 1e-4
BETAS = (0.9, 0.95)
EPSILON = 1e-8
WEIGHT_DECAY = 0.1


@dataclass
class Benchmark:
    """A line of `gradix_bench --list`. See benchmark.h."""

    name: str
    settings: dict[str, int]
    dtype: str
    flops: float

    @property
    def family(self) -> str:
        return self.name.split("/")[0]


@dataclass
class Stored:
    """An array. NumPy has no bfloat16, so those elements are held as uint16."""

    dtype: str
    elements: Any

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


class Program(ABC):
    @abstractmethod
    def load(self, inputs: Iterable[Stored]) -> None: ...

    @abstractmethod
    def run(self, calls: int) -> object:
        """Returns the results of the last call, once they are ready."""

    @abstractmethod
    def store(self, results: object) -> Iterable[Stored]: ...

    def trace(self) -> None:  # noqa: B027 (an eager program has nothing to do)
        pass

    def compile(self) -> None:  # noqa: B027
        pass


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def serve(programs: dict[str, Callable[[Benchmark], Program]]) -> None:
    """Obeys run.py for the benchmark that the command line describes."""
    benchmark = Benchmark(**json.loads(sys.argv[1]))
    program = programs[benchmark.family](benchmark)
    inputs = Path()

    def obey(command: str, argument: str) -> float:
        nonlocal inputs
        match command:
            case "load":
                inputs = Path(argument)
                return seconds_of(lambda: program.load(load(inputs)))
            case "trace":
                return seconds_of(program.trace)
            case "compile":
                return seconds_of(program.compile)
            case "time":
                calls = int(argument)
                return seconds_of(lambda: program.run(calls)) / calls
            case "save":
                program.load(load(inputs))
                return seconds_of(lambda: save(program.store(program.run(1)), Path(argument)))
        raise ValueError(f"unknown command {command}")

    print(0, flush=True)
    for line in sys.stdin:
        command, _, argument = line.rstrip("\n").partition(" ")
        print(obey(command, argument), flush=True)
