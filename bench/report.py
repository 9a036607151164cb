"""The suite's figures, as Markdown and as a chart."""

import math
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from floor import FLOAT_TYPES, READ_MEGABYTES, Limits
from measure import GRADIX, PYTORCH, XLA, Measurement

ONE_THREAD = "one thread"
# No program counts for more in a mean.
GREATEST_SPEED_UP = 30


@dataclass
class Record:
    name: str
    group: str
    kind: str
    tolerances: dict[str, float] = field(default_factory=dict)
    floor_seconds: float | None = None
    sides: dict[str, Measurement] = field(default_factory=dict)

    @property
    def agrees(self) -> bool:
        """Gradix must give the same bits on one thread."""
        return all(
            side.difference <= self.tolerances.get(name, 0) for name, side in self.sides.items()
        )

    def speed_up(self, side: str = XLA) -> float:
        return self.sides[side].time_over(self.sides[GRADIX])

    def compile_speed_up(self) -> float:
        return self.sides[XLA].compile_seconds / self.sides[GRADIX].compile_seconds

    def share_of_memory(self) -> float:
        return self.sides[GRADIX].peak_bytes / self.sides[XLA].peak_bytes


def grouped(records: list[Record], key: Callable[[Record], str]) -> dict[str, list[Record]]:
    return {name: [r for r in records if key(r) == name] for name in map(key, records)}


def mean(records: list[Record], ratio: Callable[[Record], float] = Record.speed_up) -> float:
    """Geometric, within each kind and then across the kinds."""
    return geometric_mean(
        geometric_mean(min(ratio(record), GREATEST_SPEED_UP) for record in kind)
        for kind in grouped(records, lambda record: record.kind).values()
    )


def duration(seconds: float) -> str:
    units = [("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)]
    unit, size = next((unit for unit in units if seconds < 999.5 * unit[1]), ("s", 1))
    return f"{seconds / size:.3g} {unit}"


def table(rows: list[dict[str, str]], has_heading: bool = True) -> str:
    heading: list[Iterable[str]] = [rows[0], ["---"] + ["--:"] * (len(rows[0]) - 1)]
    lines = [*(heading if has_heading else []), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def program_cells(record: Record) -> dict[str, str]:
    def over(side: str) -> str:
        return f"{record.speed_up(side):.3g}" if side in record.sides else ""

    ours, theirs = record.sides[GRADIX], record.sides[XLA]
    differences = ", ".join(f"{name} {side.difference:.0e}" for name, side in record.sides.items())
    return {
        "Program": record.name if record.agrees else f"{record.name} **WRONG** ({differences})",
        GRADIX: duration(ours.time),
        XLA: duration(theirs.time),
        "Speed-up": over(XLA),
        "over PyTorch": over(PYTORCH),
        "over one thread": over(ONE_THREAD),
        "Of floor's rate": f"{record.floor_seconds / ours.time:.0%}"
        if record.floor_seconds
        else "",
        "Compile (XLA)": f"{duration(ours.compile_seconds)} ({duration(theirs.compile_seconds)})",
        "Peak MB (XLA)": f"{ours.peak_bytes / 1e6:.0f} ({theirs.peak_bytes / 1e6:.0f})",
    }


def summary(records: list[Record]) -> str:
    def cells(name: str, members: list[Record]) -> dict[str, str]:
        twins = [record for record in members if PYTORCH in record.sides]
        over_twins = f"{mean(twins, lambda r: r.speed_up(PYTORCH)):.2f}" if twins else ""
        return {
            "Programs": f"{name} ({len(members)})",
            "Speed-up over XLA": f"{mean(members):.2f}",
            "Least": f"{min(record.speed_up() for record in members):.2f}",
            "over PyTorch": over_twins,
            "Least ": f"{min(r.speed_up(PYTORCH) for r in twins):.2f}" if twins else "",
            "Compile speed-up": f"{mean(members, Record.compile_speed_up):.1f}",
            "Most memory, of XLA's": f"{max(map(Record.share_of_memory, members)):.0%}",
        }

    groups = grouped(records, lambda record: record.group) | {"all": records}
    return table([cells(*group) for group in groups.items()])


def machine(limits: Limits | None) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    text = f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else os.uname().machine}."
    if not limits:
        return text
    rates = (f"{limits.flop_rate(dtype) / 1e9:.0f} in {dtype}" for dtype in FLOAT_TYPES)
    reads = (f"{limits.bandwidth(size << 20) / 1e9:.0f} from {size} MB" for size in READ_MEGABYTES)
    return f"{text} Peak GFLOP/s: {', '.join(rates)}.\nGB/s read: {', '.join(reads)}."


def markdown(records: list[Record], limits: Limits | None) -> str:
    parts = [machine(limits), summary(records)]
    for group, members in grouped(records, lambda record: record.group).items():
        parts += [f"### {group.capitalize()}", table(list(map(program_cells, members)))]
    return "\n\n".join(parts) + "\n"


def chart(records: list[Record]) -> str:
    """A row for each kind, with a bar for its mean and a dot for each program."""
    ticks = (0.5, 1, 2, 5, 10, 30, 100)
    left, width, pitch = 200, 520, 18
    shapes = []

    def x(ratio: float) -> int:
        ratio = min(max(ratio, ticks[0]), ticks[-1])
        return left + round(width * math.log(ratio / ticks[0], ticks[-1] / ticks[0]))

    def text(x: int, y: int, words: str, attributes: str = "") -> str:
        return f'<text x="{x}" y="{y + 4}" {attributes}>{words}</text>'

    y = 2 * pitch
    for group, members in grouped(records, lambda record: record.group).items():
        shapes.append(
            text(10, y := y + pitch, f"{group}: {mean(members):.1f}x", 'font-weight="bold"')
        )
        for kind, programs in grouped(members, lambda record: record.kind).items():
            shapes.append(text(22, y := y + pitch, kind))
            shapes.append(
                f'<path d="M{x(1)} {y}H{x(mean(programs))}" stroke="#9cc3e6" stroke-width="12"/>'
            )
            for record in programs:
                fill = "#14497a" if record.name.endswith("/large") else "white"
                shapes.append(
                    f'<circle cx="{x(record.speed_up())}" cy="{y}" r="3" fill="{fill}" '
                    f'stroke="#14497a"><title>{record.name}</title></circle>'
                )
    axes = [
        text(
            10, 14, "Speed-up over XLA: each kind's mean, and its small (○) and large (●) programs"
        )
    ]
    for tick in ticks:
        axes.append(text(x(tick), 2 * pitch, f"{tick}x", 'text-anchor="middle"'))
        color = "#555" if tick == 1 else "#ddd"
        axes.append(f'<path d="M{x(tick)} {2 * pitch + 10}V{y + 10}" stroke="{color}"/>')
    size = f'width="{left + width + 30}" height="{y + pitch}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *axes, *shapes, "</svg>\n"])
