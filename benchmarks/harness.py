"""What the benchmarks share: whole-process timing, the standard graph, and a table of ratios against targets."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

HERE = Path(__file__).parent
WORK = Path(os.environ.get("DASKPART_BENCH_DIR", HERE / "work"))
DASKPART = [sys.executable, "-m", "daskpart"]
MIB = 1 << 20


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int  # Resident, summed over the process and its children.
    stdout: str
    scratch_bytes: int = 0  # At its peak, if `measure` was told where to look.

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes / MIB:,.0f} MiB"


def _watch_tree(pid: int, peaks: list[int], done: threading.Event) -> None:
    while not done.wait(0.1):
        try:
            root = psutil.Process(pid)
            peaks.append(sum(process.memory_info().rss for process in [root, *root.children(recursive=True)]))
        except psutil.Error:
            pass  # A process ended between the listing and the reading.


def _scratch_bytes(parent: Path) -> int:
    total = 0
    for hidden in parent.glob(".daskpart-scratch-*"):
        for folder, _, names in os.walk(hidden):
            for name in names:
                with suppress(FileNotFoundError):  # Renamed or freed since the listing.
                    total += os.stat(os.path.join(folder, name)).st_size
    return total


def _watch_scratch(parent: Path, sizes: list[int], done: threading.Event) -> None:
    while not done.wait(0.05):
        sizes.append(_scratch_bytes(parent))


def measure(*command: object, env: dict[str, str] | None = None, scratch: Path | None = None) -> Run:
    """The peak is the kernel's own figure for the largest process, or the sampled sum if that is greater.

    `scratch` is the folder that the run's hidden scratch folder is in: its --scratch, or the one that holds its output.
    """
    peaks: list[int] = []
    sizes = [0]
    done = threading.Event()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, env=os.environ | (env or {}))
        threading.Thread(target=_watch_tree, args=(process.pid, peaks, done), daemon=True).start()
        if scratch is not None:
            threading.Thread(target=_watch_scratch, args=(scratch, sizes, done), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        done.set()
        out.seek(0), err.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{err.read()}")
        return Run(seconds, max([usage.ru_maxrss << 10, *peaks]), out.read(), max(sizes))


def fresh(name: str) -> Path:
    """A path in the work folder with nothing at it, and a disk that has finished with what was there."""
    WORK.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(WORK / name, ignore_errors=True)
    os.sync()
    return WORK / name


def median_run(*command: object, out: str = "out", repeats: int = 3) -> Run:
    """The run of median time, with the greatest peak. `WORK / out` is cleared before each."""
    runs = []
    for _ in range(repeats):
        fresh(out)
        runs.append(measure(*command))
    middle = statistics.median_low(run.seconds for run in runs)
    return Run(middle, max(run.peak_bytes for run in runs), runs[0].stdout)


def generated(name: str, num_nodes: int, num_edges: int, *flags: object) -> Path:
    """Made once and kept in the work folder."""
    if not (WORK / name / "metadata.json").exists():
        measure(*DASKPART, "generate", fresh(name), "--num-nodes", num_nodes, "--num-edges", num_edges, *flags)
    return WORK / name


def standard_graph() -> Path:
    return generated("standard", 2_000_000, 40_000_000)


def as_one_row_group(source: Path) -> Path:
    """The same graph with each array in one file of one row group."""
    target = WORK / f"{source.name}-one-group"
    if not (target / "metadata.json").exists():
        measure(sys.executable, HERE / "one_row_group.py", source, fresh(target.name))
    return target


def loopback_cluster(num_workers: int, memory_limit: str) -> Any:
    """Worker processes of one thread each."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=num_workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def get_peer_python(peer: str) -> str:
    """Return the interpreter of `peer`, which has no build for daskpart's Python."""
    if (variable := f"DASKPART_{peer.upper()}_PYTHON") not in os.environ:
        sys.exit(f"Set {variable} to a Python that has {peer}; docs/benchmarks.md says how to install one.")
    return os.environ[variable]


def measure_partitioner(name: str, source: Path, parts: int) -> Run:
    python = get_peer_python("KaMinPar") if name.startswith("kaminpar") else sys.executable
    return measure(python, HERE / "peers" / "cutters.py", name, source, parts)


def dgl_random_partition(source: Path, parts: int) -> Run:
    script = HERE / "peers" / "dgl_partition.py"
    run = measure(get_peer_python("DGL"), script, source, fresh("dgl"), parts, env={"DGLBACKEND": "pytorch"})
    fresh("dgl")
    return run


class Targets:
    """Prints each figure beside its target. `finish` exits with 1 if any was missed."""

    def __init__(self) -> None:
        self._missed = 0

    def show(self, name: str, value: object) -> None:
        print(f"{name:<64} {value}", flush=True)

    def at_least(self, name: str, value: float, target: float) -> None:
        self._judge(name, value, f">= {target:g}", value >= target)

    def at_most(self, name: str, value: float, target: float) -> None:
        self._judge(name, value, f"<= {target:g}", value <= target)

    def _judge(self, name: str, value: float, target: str, met: bool) -> None:
        self._missed += not met
        self.show(name, f"{value:.4g} (target {target}: {'met' if met else 'MISSED'})")

    def finish(self) -> None:
        sys.exit(1 if self._missed else 0)
