"""Times every feature through each interface, and prints a Markdown table, the furthest from its floor first.

The floor is a process in which pyarrow decodes the same input and writes as many bytes. Inputs are made on first
use, and kept. The cases on S3 start the server that DASKPART_WEED names, on loopback.
"""

import argparse
import compileall
import os
import re
import resource
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from harness import DASKPART, HERE, MIB, WORK, Run, fresh, measure, measure_partitioner, standard_graph
from sweep_cases import CASES, Case

import daskpart

INPUTS, OUT = WORK / "sweep", "sweep-out"
PACKAGE = Path(daskpart.__file__).parent
KERNELS = Path(os.environ.get("NUMBA_CACHE_DIR", PACKAGE))
# Short runs are repeated for about this long, and the median counts.
REPEAT_SECONDS = 0.8
NEEDED_VARIABLES = {"{pubmed}": "DASKPART_GRAPHS", "{s3_": "DASKPART_WEED"}
PLACEHOLDER = re.compile(r"\{(\w+)\}")
servers = ExitStack()


class Row(NamedTuple):
    name: str
    run: Run
    cpu_seconds: float
    floor_seconds: float

    @property
    def ratio(self) -> float:
        return self.run.seconds / self.floor_seconds

    def __str__(self) -> str:
        seconds = f"{self.run.seconds:.2f} | {self.cpu_seconds:.1f} | {self.floor_seconds:.2f}"
        return f"| {self.name} | {self.ratio:.1f} | {seconds} | {self.run.peak_bytes / MIB:,.0f} |"


@cache
def object_store() -> Any:
    sys.path.append(str(HERE.parent / "tests"))
    from object_store import running_store

    fresh("sweep-s3").mkdir()
    servers.callback(fresh, "sweep-s3")
    store = servers.enter_context(running_store(WORK / "sweep-s3"))
    os.environ.update(store.environment)
    return store


@cache
def path_of(name: str) -> str:
    if name == "out":
        return str(WORK / OUT)
    if name == "standard":
        return str(standard_graph())
    if name == "pubmed":
        return f"{os.environ['DASKPART_GRAPHS']}/{name}"
    uploads = [f"{object_store().new_folder()}/{name}"] if name.startswith("s3_") else []
    if name != "s3_out" and not (INPUTS / name).exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        measure(sys.executable, HERE / "sweep_inputs.py", name.removeprefix("s3_"), *uploads)
    return uploads[0] if uploads else str(INPUTS / name)


def output_sizes(out: str) -> list[int]:
    if "://" in out:
        return [details["size"] for details in object_store().fs.find(out, detail=True).values()]
    return [path.stat().st_size for path in Path(out).rglob("*") if path.is_file()]


def clear(out: str) -> None:
    if "://" in out and output_sizes(out):
        object_store().fs.rm(out, recursive=True)
    fresh(OUT).mkdir()


def words(command: str) -> list[str]:
    return [PLACEHOLDER.sub(lambda match: path_of(match[1]), word) for word in command.split()]


def compiled_kernels() -> dict[Path, float]:
    return {path: path.stat().st_mtime for path in KERNELS.rglob("*.nbc")}


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(out: str, *command: object, times_itself: bool = False) -> tuple[Run, float]:
    """A warm run and its CPU seconds. One that had to compile does not count."""
    runs: list[tuple[Run, float]] = []
    while len(runs) < 3 and sum(run.seconds for run, _ in runs) < REPEAT_SECONDS:
        clear(out)
        kernels, cpu_before = compiled_kernels(), children_cpu_seconds()
        run = measure(*command)
        if times_itself:
            run = Run(float(run.stdout.split()[-1]), run.peak_bytes, run.stdout)
        if compiled_kernels() == kernels:
            runs.append((run, children_cpu_seconds() - cpu_before))
    return sorted(runs, key=lambda own: own[0].seconds)[(len(runs) - 1) // 2]


def floor_seconds(case: Case, out: str) -> float:
    """Call while the case's output is still there."""
    if case.peer is not None:
        return measure_partitioner(*words(case.peer)).seconds
    sizes, inputs = output_sizes(out), [word for word in case.command.split() if "{" in word and "out}" not in word]
    reads = words(" ".join(inputs) if case.reads is None else case.reads)
    return timed(out, sys.executable, HERE / "peers" / "io_floor.py", out, sum(sizes), len(sizes), *reads)[0].seconds


def run_case(case: Case) -> Row:
    (first, *rest), out = words(case.command), path_of("s3_out" if "{s3_" in case.command else "out")
    program = [sys.executable, HERE / "sweep_calls.py"] if first == "python" else [*DASKPART, first]
    return Row(case.name, *timed(out, *program, *rest, times_itself=first == "python"), floor_seconds(case, out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose name this expression finds")
    pattern, rows = parser.parse_args().pattern, []
    compileall.compile_dir(PACKAGE, quiet=1)  # As installing does.
    with servers:
        for case in (case for case in CASES if re.search(pattern, case.name)):
            if unset := [v for mark, v in NEEDED_VARIABLES.items() if mark in case.command and v not in os.environ]:
                print(f"Left out, since {unset[0]} is not set: {case.name}", file=sys.stderr)
            else:
                rows.append(run_case(case))
                print(rows[-1], file=sys.stderr, flush=True)
    fresh(OUT)
    print("| Case | Times the floor | Seconds | CPU seconds | Floor, seconds | Peak, MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    print(*sorted(rows, key=lambda row: -row.ratio), sep="\n")


if __name__ == "__main__":
    main()
