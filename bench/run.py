"""Times programs in Gradix beside JAX and PyTorch, checks that they agree, prints Markdown.

Run it with a Python that has NumPy, and nothing else running. `taskset` confines all sides alike.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from measure import GRADIX, PEAK, Measurement, Side, WorkerError, measure
from worker import Benchmark

HERE = Path(__file__).resolve().parent
PEERS = {"jax": "JAX", "torch": "PyTorch"}
FMA_PEAK = "fma_peak"
# A float32 program with this much work is timed beside the loop that measures the FMA rate.
LARGE_FLOPS = 1e9
# How far two right answers may be apart, given that the sides sum in different orders.
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "bfloat16": 4e-3}
# A network in bfloat16 rounds dozens of times on the way, and each side at other places.
BFLOAT16_NETWORK_TOLERANCE = 5e-2

Results = dict[str, Measurement]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="regular expressions; a program runs if its name has any")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="the sides besides Gradix")
    add("--gradix", default=str(HERE.parent / "build/release/bench/gradix_bench"), help="worker")
    add("--jax", default=sys.executable, help="a Python that has JAX")
    add("--torch", default=sys.executable, help="a Python that has PyTorch")
    add("--rounds", type=int, default=9, help="how many bursts each side runs")
    add("--burst", type=float, default=0.1, help="the seconds of one burst")
    add("--json", type=Path, help="a file for every figure, the rounds' times included")
    options = parser.parse_args()
    if options.rounds < 1 or options.burst <= 0:
        parser.error("--rounds and --burst must be positive")
    return options


def sides_for(benchmark: Benchmark, peak: Benchmark, options: argparse.Namespace) -> list[Side]:
    sides = [Side(GRADIX, [options.gradix, "--serve", benchmark.name], {"GRADIX_CACHE_DIR": ""})]
    for peer in options.peers:
        script = str(HERE / f"{peer}_worker.py")
        # OpenBLAS's threads would fight XLA's.
        environment = {"OPENBLAS_NUM_THREADS": "1"} if peer == "jax" else {}
        command = [getattr(options, peer), script, json.dumps(asdict(benchmark))]
        sides.append(Side(PEERS[peer], command, environment))
    if benchmark.dtype == "float32" and benchmark.flops >= LARGE_FLOPS:
        sides.append(Side(PEAK, [options.gradix, "--serve", peak.name]))
    return sides


def duration(seconds: float) -> str:
    units = [("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)]
    unit, size = next((unit for unit in units if seconds < 999.5 * unit[1]), ("s", 1))
    return f"{seconds / size:.3g} {unit}"


def agrees(benchmark: Benchmark, results: Results) -> bool:
    is_rough = benchmark.dtype == "bfloat16" and benchmark.family == "transformer"
    tolerance = BFLOAT16_NETWORK_TOLERANCE if is_rough else TOLERANCES[benchmark.dtype]
    return all(side.difference <= tolerance for side in results.values())


def speed_cells(benchmark: Benchmark, results: Results, peak: Benchmark) -> dict[str, str]:
    ours = results[GRADIX]
    peers = {name: side for name, side in results.items() if name in PEERS.values()}
    cells = {"program": benchmark.name, GRADIX: duration(ours.time)}
    cells |= {name: duration(side.time) for name, side in peers.items()}
    cells |= {
        f"speed-up over {name}": f"{side.time_over(ours):.2f}" for name, side in peers.items()
    }
    cells["GFLOP/s"] = f"{benchmark.flops / ours.time / 1e9:.1f}" if benchmark.flops else ""
    cells["of FMA peak"] = ""
    if PEAK in results:
        share = results[PEAK].time_over(ours) * benchmark.flops / peak.flops
        cells["of FMA peak"] = f"{share:.0%} of {peak.flops / results[PEAK].time / 1e9:.0f}"
    differences = ", ".join(f"{side.difference:.0e}" for side in peers.values()) or "unchecked"
    cells["difference"] = differences if agrees(benchmark, results) else f"**WRONG** {differences}"
    return cells


def cost_cells(benchmark: Benchmark, results: Results) -> dict[str, str]:
    cells = {"program": benchmark.name}
    for name in (GRADIX, PEERS["jax"]):
        if side := results.get(name):
            cells[f"{name} trace"] = duration(side.trace_seconds)
            cells[f"{name} compile"] = duration(side.compile_seconds)
    for name, side in results.items():
        if name != PEAK:
            peak, idle = side.peak_bytes / 1e6, side.idle_bytes / 1e6
            cells[f"{name} peak MB"] = f"{peak:.0f} ({peak - idle:.0f})"
    return cells


def print_row(cells: dict[str, str], is_first: bool) -> None:
    heading: list[Iterable[str]] = [cells, ["---"] + ["--:"] * (len(cells) - 1)]
    for row in [*(heading if is_first else []), cells.values()]:
        print("|", " | ".join(row), "|", flush=True)


def main() -> int:
    options = parse_arguments()
    listing = subprocess.check_output([options.gradix, "--list"], text=True)
    catalog = {line["name"]: Benchmark(**line) for line in map(json.loads, listing.splitlines())}
    peak = catalog.pop(FMA_PEAK)
    chosen = [name for name in catalog if re.search("|".join(options.names), name)]
    if not chosen:
        sys.exit("No program matches. The names are:\n" + "\n".join(catalog))

    measured: dict[str, Results] = {}
    for name in chosen:
        try:
            results = measure(
                sides_for(catalog[name], peak, options), options.rounds, options.burst
            )
        except WorkerError as error:
            print(f"{name}: {error}", file=sys.stderr)
            continue
        print_row(speed_cells(catalog[name], results, peak), is_first=not measured)
        measured[name] = results

    print("\nCold compilation, and resident memory (in brackets, its growth after start-up):\n")
    for row, (name, results) in enumerate(measured.items()):
        print_row(cost_cells(catalog[name], results), is_first=row == 0)
    if options.json:
        options.json.write_text(json.dumps(measured, default=asdict, indent=1))

    failed = [
        name for name in chosen if name not in measured or not agrees(catalog[name], measured[name])
    ]
    if failed:
        print("Failed or disagreed:", *failed, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
