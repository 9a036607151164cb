"""Times products and calls through the C++ API, beside XLA and PyTorch, and checks that they agree.

Run it with a Python that has JAX, and nothing else running. `taskset` confines all sides alike.
"""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import dataclass

from measure import (
    GRADIX,
    HERE,
    PYTORCH,
    XLA,
    Measurement,
    Side,
    WorkerError,
    argument_parser,
    jax_side,
    measure,
    torch_side,
)
from report import duration, table

FMA_PEAK = "fma_peak"
# A float32 program with this much work is timed beside the loop that measures the FMA rate.
LARGE_FLOPS = 1e9
# The sides sum in different orders, which in bfloat16 can turn the one rounding of a result.
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "bfloat16": 2**-7}

Results = dict[str, Measurement]


@dataclass
class Benchmark:
    """A line of `gradix_bench --list`. See benchmark.h."""

    name: str
    dtype: str
    flops: float


def sides_for(benchmark: Benchmark, options: argparse.Namespace) -> list[Side]:
    sides = [
        Side(GRADIX, [options.gradix, "--serve", benchmark.name]),
        jax_side(XLA, "cpu", "cpp", benchmark.name),
    ]
    if options.torch:
        sides.append(torch_side(options.torch, "cpp", benchmark.name))
    if benchmark.dtype == "float32" and benchmark.flops >= LARGE_FLOPS:
        sides.append(Side(FMA_PEAK, [options.gradix, "--serve", FMA_PEAK], has_results=False))
    return sides


def agrees(benchmark: Benchmark, results: Results) -> bool:
    return all(side.difference <= TOLERANCES[benchmark.dtype] for side in results.values())


def cells(benchmark: Benchmark, results: Results, peak: Benchmark) -> dict[str, str]:
    ours = results[GRADIX]
    peers = {name: results[name] for name in (XLA, PYTORCH) if name in results}
    row = {"program": benchmark.name, GRADIX: duration(ours.time)}
    row |= {name: duration(side.time) for name, side in peers.items()}
    row |= {f"speed-up over {name}": f"{side.time_over(ours):.2f}" for name, side in peers.items()}
    row["GFLOP/s"] = f"{benchmark.flops / ours.time / 1e9:.1f}" if benchmark.flops else ""
    row["of FMA peak"] = ""
    if loop := results.get(FMA_PEAK):
        share = loop.time_over(ours) * benchmark.flops / peak.flops
        row["of FMA peak"] = f"{share:.0%} of {peak.flops / loop.time / 1e9:.0f}"
    differences = ", ".join(f"{side.difference:.0e}" for side in peers.values())
    row["difference"] = differences if agrees(benchmark, results) else f"**WRONG** {differences}"
    return row


def main() -> int:
    parser = argument_parser(__doc__, rounds=9, burst=0.1)
    worker = HERE.parent / "build/release/bench/gradix_bench"
    parser.add_argument("--gradix", default=str(worker), help="the C++ worker")
    options = parser.parse_args()
    listing = subprocess.check_output([options.gradix, "--list"], text=True)
    catalog = {line["name"]: Benchmark(**line) for line in map(json.loads, listing.splitlines())}
    peak = catalog.pop(FMA_PEAK)
    chosen = [b for name, b in catalog.items() if re.search("|".join(options.names), name)]
    if not chosen:
        sys.exit("No program matches. The names are:\n" + "\n".join(catalog))

    failed = []
    for benchmark in chosen:
        try:
            results = measure(sides_for(benchmark, options), options)
        except WorkerError as error:
            print(f"{benchmark.name}: {error}", file=sys.stderr)
            failed.append(benchmark.name)
            continue
        print(table([cells(benchmark, results, peak)], benchmark is chosen[0]), flush=True)
        if not agrees(benchmark, results):
            failed.append(benchmark.name)
    if failed:
        print("Failed or disagreed:", *failed, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
