"""Runs the programs of StableHLO's `testdata` under `gradix run` and counts those that pass.

The suite is not part of Gradix: give the path of a checkout of openxla/stablehlo.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIME_LIMIT_SECONDS = 300


def failure(command: str, program: Path) -> str | None:
    """Why a program fails. One that runs without reaching an assertion has not passed."""
    try:
        run = subprocess.run(
            [command, "run", program], capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return "timed out"
    if run.returncode != 0:
        return run.stderr.strip() or f"exit status {run.returncode}"
    return None if "assertions held" in run.stdout else "no assertion ran"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--command", default="gradix", help="the path of the gradix command")
    parser.add_argument("--only", default="*", help="a pattern for the names of the files")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    files = sorted((options.checkout / "stablehlo/testdata").glob(f"{options.only}.mlir"))
    programs = [file for file in files if "RUN-DISABLED" not in file.read_text()]
    if not programs:
        parser.error(f"there are no such programs in {options.checkout}/stablehlo/testdata")
    passed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        causes = pool.map(lambda program: failure(options.command, program), programs)
        for program, cause in zip(programs, causes, strict=True):
            if cause is None:
                passed += 1
            else:
                print(f"{program.name}: {cause}", flush=True)
    print(f"{passed} of {len(programs)} pass; the suite disables {len(files) - len(programs)} more")
    return 0 if passed == len(programs) else 1


if __name__ == "__main__":
    sys.exit(main())
