"""Real runs beside their dry runs: peak memory, peak scratch and the output's size.

Without arguments, a set of graphs and options. With `SOURCE [FLAG ...]`, that one job, in 8 parts.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from dask.utils import parse_bytes
from harness import DASKPART, MIB, Run, Targets, fresh, generated, loopback_cluster, measure, standard_graph

TOLERANCE = 0.25


def printed(text: str, label: str) -> int:
    return parse_bytes(re.findall(rf"{label}: +([\d.]+ \w+)", text)[0])


def compare(
    targets: Targets,
    source: Path,
    *flags: object,
    workers: Callable[[], int] | None = None,
    then: Callable[[Path], None] = lambda out: None,
) -> Run:
    """On a cluster, `workers` gives the peak memory of the fullest. `then` gets the output before it is deleted."""
    folder = fresh("dry-run")
    job = [*DASKPART, "partition", source, folder / "out", "--parts", 8, *flags]
    dry = measure(*job, "--dry-run")
    real = measure(*job, scratch=folder)
    memory = real.peak_bytes if workers is None else workers()
    output_bytes = sum(path.stat().st_size for path in (folder / "out").rglob("*") if path.is_file())
    then(folder / "out")
    fresh("dry-run")
    targets.show(
        " ".join(map(str, [source.name, *flags])), f"dry run {dry.seconds:.2f} s, real run {real.seconds:.1f} s"
    )
    found = {"peak memory": memory, "peak scratch": real.scratch_bytes, "output": output_bytes}
    for label, size in (found | ({} if workers is None else {"driver": real.peak_bytes})).items():
        projected = printed(dry.stdout, label)
        name = f"  {label}: {size / MIB:,.0f} MiB, projected {projected / MIB:,.0f}; off by"
        targets.at_most(name, abs(size / projected - 1), TOLERANCE)
    targets.at_most("  share of the budget", memory / printed(dry.stdout, "budget"), 1)
    return real


def peak_resident() -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def compare_on_cluster(targets: Targets, source: Path, *flags: object) -> None:
    """Two fresh worker processes of one thread and 2 GiB."""
    with loopback_cluster(2, "2GiB") as cluster, cluster.get_client() as client:
        compare(
            targets,
            source,
            *flags,
            "--scheduler",
            cluster.scheduler_address,
            workers=lambda: max(client.run(peak_resident).values()),
        )


def jobs() -> list[tuple]:
    standard = standard_graph()
    return [
        (standard,),
        (standard, "--memory", "2GiB"),
        (standard, "--memory", "512MiB"),
        (standard, "--workers", 8),
        (standard, "--parts", 256, "--method", "random"),
        (standard, "--parts", 1, "--method", "range", "--memory", "512MiB"),
        (standard, "--method", "random", "--halo-hops", 2, "--cache-ratio", 0.2),
        *((standard, "--method", "random", "--format", name) for name in ("native", "dgl", "graphbolt", "glt")),
        (generated("uniform-bare", 2_000_000, 30_000_000, "--feature-dim", 0, "--uniform"),),
        (generated("sparse", 8_000_000, 16_000_000, "--feature-dim", 4, "--classes", 5),),
        (generated("dense", 100_000, 30_000_000, "--feature-dim", 512),),
        (generated("150M", 7_500_000, 150_000_000, "--feature-dim", 0), "--memory", "1GiB"),
    ]


if __name__ == "__main__":
    targets = Targets()
    # The first run after an install compiles the kernels, which a dry run leaves out.
    measure(*DASKPART, "partition", generated("tiny", 300_000, 3_000_000), fresh("dry-run"), "--parts", 8)
    for job in [(Path(sys.argv[1]), *sys.argv[2:])] if sys.argv[1:] else jobs():
        compare(targets, *job)
    for method in () if sys.argv[1:] else ("mincut", "random"):
        compare_on_cluster(targets, standard_graph(), "--method", method)
    targets.finish()
