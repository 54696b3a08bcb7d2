"""What raw IDs and many relations add to the main job, beside DuckDB doing only the renumbering join.

Name some of `string`, `sparse`, `bucketed` and `relations` to run only those.
"""

import sys
from pathlib import Path

from harness import DASKPART, HERE, MIB, WORK, Run, Targets, fresh, measure, median_run, standard_graph

OUT, MEMORY = "raw-ids-out", "1GiB"
targets, chosen = Targets(), sys.argv[1:] or ["string", "sparse", "bucketed", "relations"]


def tables(kind: object) -> Path:
    target = WORK / f"standard-{kind}"
    if not (target / ".complete").exists():
        measure(sys.executable, HERE / "with_raw_ids.py", standard_graph(), fresh(target.name), kind)
    return target


def partition(source: Path, memory: str = MEMORY, repeats: int = 3) -> Run:
    flags = ["--parts", 8, "--method", "random", "--memory", memory]
    return median_run(*DASKPART, "partition", source, WORK / OUT, *flags, out=OUT, repeats=repeats)


def duckdb(source: Path, memory: str = MEMORY) -> Run:
    script = HERE / "peers" / "duckdb_renumber.py"
    return median_run(sys.executable, script, source, WORK / OUT, memory, out=OUT, repeats=1)


dense = partition(standard_graph())
targets.show(f"dense IDs, --memory {MEMORY}", dense)
for kind, most in (("string", 4), ("sparse", 2)):
    if kind in chosen:
        ours = partition(tables(kind))
        targets.show(f"{kind} IDs, the whole job", ours)
        targets.show("  DuckDB, only the join", duckdb(tables(kind)))
        targets.at_most("  times the dense-ID time", ours.seconds / dense.seconds, most)
        targets.at_most("  peak, MiB", ours.peak_bytes / MIB, 1024)
if "bucketed" in chosen:
    capped = partition(tables("string"), "384MiB", repeats=1)
    targets.show("string IDs that do not fit, --memory 384MiB", capped)
    targets.at_most("  peak, MiB", capped.peak_bytes / MIB, 384)
if "relations" in chosen:
    one, many = partition(tables(1)), partition(tables(237))
    targets.show("1 relation", one)
    targets.show("237 relations of the same total size", many)
    targets.at_most("  times the time of one", many.seconds / one.seconds, 1.25)
fresh(OUT)
targets.finish()
