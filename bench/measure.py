"""Measures one benchmark on several sides, each in a fresh process that is stopped while it waits.

Threads that spin in one process would otherwise slow the side whose turn it is.
"""

import math
import os
import re
import signal
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import worker

GRADIX = "Gradix"
PEAK = "peak"


class WorkerError(Exception):
    pass


@dataclass
class Side:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Measurement:
    # Seconds per call, in each round.
    times: list[float] = field(default_factory=list)
    trace_seconds: float = 0
    compile_seconds: float = 0
    # The resident memory after starting up, and the most that there ever was.
    idle_bytes: int = 0
    peak_bytes: int = 0
    # How far Gradix's results are from this side's.
    difference: float = 0

    @property
    def time(self) -> float:
        return statistics.median(self.times)

    def time_over(self, other: "Measurement") -> float:
        """The median of the rounds' ratios, which a machine's changing speed does not move."""
        return statistics.median(a / b for a, b in zip(self.times, other.times, strict=True))


class Worker:
    """A process that obeys the commands in worker.py, and runs only while it does."""

    def __init__(self, side: Side, stack: ExitStack) -> None:
        self.name = side.name
        self.process = stack.enter_context(
            subprocess.Popen(
                side.command,
                env=os.environ | side.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
            )
        )
        stack.callback(self.process.kill)
        self.ask()

    def ask(self, *commands: str) -> float:
        """Returns the answer to the last command, or with none waits for the start."""
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.write("".join(f"{command}\n" for command in commands).encode())
        answer = [self.process.stdout.readline() for _ in range(len(commands) or 1)][-1]
        if not answer:
            raise WorkerError(f"{self.name} ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return float(answer)

    def memory(self, kind: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(rf"{kind}:\s*(\d+) kB", status)[0])

    def calls_in(self, seconds: float) -> int:
        """Also warms the worker up."""
        self.ask("time 1")
        calls = 1
        while (each := self.ask(f"time {calls}")) * calls < seconds / 4:
            calls *= 4
        return math.ceil(seconds / each)

    def burst(self, calls: int) -> float:
        """Some untimed calls come first, to wake its threads and refill the caches."""
        return self.ask(*(f"time {count}" for count in (calls // 4, calls) if count > 0))


def difference(actual: Path, expected: Path) -> float:
    """The greatest distance between two results, relative to the norm of the expected one."""
    # The names hold the types and shapes.
    if sorted(os.listdir(actual)) != sorted(os.listdir(expected)):
        return math.inf
    distances = [
        np.linalg.norm(a.as_float64() - b.as_float64()) / np.linalg.norm(b.as_float64())
        for a, b in zip(worker.load(actual), worker.load(expected), strict=True)
    ]
    return float(np.max(distances))  # Unlike the built-in max, this keeps a NaN.


def measure(sides: list[Side], rounds: int, burst_seconds: float) -> dict[str, Measurement]:
    """The first side must be Gradix, which draws the inputs."""
    results = {side.name: Measurement() for side in sides}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gradix-bench-")))
        for name in ["inputs", *results]:
            (folder / name).mkdir()

        turns = []
        for side in sides:
            process, result = Worker(side, stack), results[side.name]
            result.idle_bytes = process.memory("VmRSS")
            process.ask(f"load {folder / 'inputs'}")
            result.trace_seconds = process.ask("trace")
            result.compile_seconds = process.ask("compile")
            turns.append((process, process.calls_in(burst_seconds), result))

        for first in range(rounds):
            shift = first % len(turns)
            for process, calls, result in turns[shift:] + turns[:shift]:
                result.times.append(process.burst(calls))

        for process, _, result in turns:
            result.peak_bytes = process.memory("VmHWM")
            process.ask(f"save {folder / process.name}")
            if process.name not in (GRADIX, PEAK):
                result.difference = difference(folder / GRADIX, folder / process.name)
    return results
