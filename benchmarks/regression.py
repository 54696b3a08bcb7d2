"""Times the sweep's cases in this checkout and in a baseline checkout, alternating between the two."""

import argparse
import re
import statistics
import sys
from pathlib import Path

from harness import HERE, MIB, Run, Targets, fresh, measure
from sweep import OUT, clear, path_of, servers, words
from sweep_cases import CASES, Case


def run_case(case: Case, python: str, checkout: Path) -> Run:
    first, *rest = words(case.command)
    clear(path_of("s3_out" if "{s3_" in case.command else "out"))
    program = [HERE / "sweep_calls.py"] if first == "python" else ["-P", "-m", "daskpart", first]
    run = measure(python, *program, *rest, env={"PYTHONPATH": str(checkout)})
    return Run(float(run.stdout.split()[-1]), run.peak_bytes, run.stdout) if first == "python" else run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="a checkout of the commit to compare with")
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose name this expression finds")
    parser.add_argument("--baseline-python", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=5)
    arguments, targets = parser.parse_args(), Targets()
    sides = [(arguments.baseline_python, arguments.baseline.resolve()), (sys.executable, HERE.parent.resolve())]
    for python, checkout in sides:
        measure(python, "-m", "compileall", "-q", checkout / "daskpart")  # As installing does.
    with servers:
        for case in (case for case in CASES if re.search(arguments.pattern, case.name)):
            # The first pair of runs compiles the kernels, and is discarded.
            _, *pairs = ([run_case(case, *side) for side in sides] for _ in range(1 + arguments.repeats))
            seconds = [statistics.median(run.seconds for run in runs) for runs in zip(*pairs, strict=True)]
            peaks = [max(run.peak_bytes for run in runs) / MIB for runs in zip(*pairs, strict=True)]
            targets.show(case.name, f"{seconds[0]:.2f} -> {seconds[1]:.2f} s, {peaks[0]:,.0f} -> {peaks[1]:,.0f} MiB")
            targets.at_most("  times the baseline's time", seconds[1] / seconds[0], 1.05)
    fresh(OUT)
    targets.finish()


if __name__ == "__main__":
    main()
