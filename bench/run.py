"""Times the suite through JAX on Gradix, beside XLA and PyTorch, and checks that they agree.

Run it with a Python that finds the plugin, and nothing else running. `taskset` confines all sides.
"""

import argparse
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import floor
import jax
import report
import worker
from measure import (
    GRADIX,
    HERE,
    PYTORCH,
    XLA,
    WorkerError,
    argument_parser,
    jax_side,
    measure,
    torch_side,
)
from report import ONE_THREAD, Record
from suite.program import Program, all_programs


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__, rounds=5, burst=0.04)
    add = parser.add_argument
    add("--threads", action="store_true", help="also time the large programs on one thread")
    add("--no-floor", action="store_true", help="skip measuring the peak rates and bandwidth")
    add("--output", type=Path, default=HERE.parent / "build/bench", help="a folder for the report")
    return parser.parse_args()


def measure_limits(options: argparse.Namespace) -> floor.Limits:
    def best_time(probe: str) -> float:
        sides = [jax_side(GRADIX, "gradix", "probe", probe), jax_side(XLA, "cpu", "probe", probe)]
        return min(min(side.times) for side in measure(sides, options).values())

    return floor.Limits({probe: best_time(probe) for probe in floor.PROBES})


def measure_program(
    name: str,
    program: Program,
    has_twin: bool,
    limits: floor.Limits | None,
    options: argparse.Namespace,
) -> Record:
    is_large = name.endswith("/large")
    record = Record(name, program.group, program.kind)
    sides = [jax_side(GRADIX, "gradix", "suite", name), jax_side(XLA, "cpu", "suite", name)]
    if has_twin:
        sides.append(torch_side(options.torch, "suite", name))
    if options.threads and is_large:
        sides.append(jax_side(ONE_THREAD, "gradix", "suite", name, GRADIX_NUM_THREADS="1"))

    def prepare(inputs: Path) -> None:
        jax.config.update("jax_enable_x64", program.is_float64)
        case = program.make()
        record.tolerances = {XLA: case.tolerance, PYTORCH: case.torch_tolerance or case.tolerance}
        if limits and is_large:
            record.floor_seconds = limits.floor(floor.Work.of(case))
        if has_twin:
            arguments = jax.tree.map(worker.Stored.of, case.arguments)
            with (inputs / worker.PICKLED_CASE).open("wb") as file:
                pickle.dump((program.make.keywords, arguments), file)

    record.sides = measure(sides, options, prepare)
    return record


def main() -> int:
    options = parse_arguments()
    jax.config.update("jax_platforms", "cpu")
    programs = all_programs()
    pattern = "|".join(options.names)
    chosen = {n: p for n, p in programs.items() if re.search(pattern, f"{p.group}/{p.kind}/{n}")}
    if not chosen:
        sys.exit("No program matches. The names are:\n" + "\n".join(programs))
    twins = []
    if options.torch:
        twins = subprocess.check_output(
            torch_side(options.torch, "list").command, text=True
        ).split()
    limits = None if options.no_floor else measure_limits(options)

    options.output.mkdir(parents=True, exist_ok=True)
    records: list[Record] = []
    for name, program in chosen.items():
        try:
            record = measure_program(name, program, name.split("/")[0] in twins, limits, options)
        except WorkerError as error:
            print(f"{name}: {error}", file=sys.stderr)
            continue
        print(report.table([report.program_cells(record)], has_heading=not records), flush=True)
        records.append(record)
        # Written each time, so that an interrupted run leaves its figures.
        figures = json.dumps({"limits": limits, "programs": records}, default=vars)
        (options.output / "suite.json").write_text(figures)
        (options.output / "suite.md").write_text(report.markdown(records, limits))
        (options.output / "suite.svg").write_text(report.chart(records))

    if records:
        print(f"\n{report.summary(records)}\n\nThe report is in {options.output}.")
    if failed := sorted(chosen.keys() - {record.name for record in records if record.agrees}):
        print("Failed or disagreed:", *failed, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
