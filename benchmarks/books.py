"""Book look-ups and degree bucketing beside DGL's, and the memory of processes that share a part.

Arguments choose among `lookups`, `bucketing` and `sharing`; the default is all.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from harness import DASKPART, HERE, MIB, Targets, fresh, get_peer_python, measure, standard_graph

READER = """
import sys, torch
def wait(message):
    print(message, flush=True)
    sys.stdin.readline()
wait("started")
import daskpart, daskpart.vineyard
is_file = sys.argv[1] == "files"
part = daskpart.load_partition(sys.argv[2], 0) if is_file else daskpart.vineyard.open_partition(sys.argv[2], "part")
features = [rows for by_name in part.node_feats.values() for rows in by_name.values()]
arrays = [*vars(part.graph).values(), *features, *part.orig_nids.values(), *part.orig_eids.values()]
for array in arrays:
    array.numpy().max()
wait(sum(array.nbytes for array in arrays))
"""


def both_sides(script: str, *arguments: object) -> list[dict]:
    sides = {"daskpart": sys.executable, "dgl": get_peer_python("DGL")}
    runs = [
        measure(python, HERE / "peers" / script, side, *arguments, env={"DGLBACKEND": "pytorch"})
        for side, python in sides.items()
    ]
    return [json.loads(run.stdout.splitlines()[-1]) for run in runs]


def lookups(targets: Targets) -> None:
    ours, dgl = both_sides("book_lookups.py")
    for name, (total, seconds) in ours.items():
        assert total == dgl[name][0], f"The books disagree on {name}."
        targets.show(name, f"{seconds * 1e6:,.1f} us; DGL {dgl[name][1] * 1e6:,.1f} us")
        targets.at_least("  times faster than DGL", dgl[name][1] / seconds, 2)


def bucketing(targets: Targets) -> None:
    if "DASKPART_GRAPHS" not in os.environ:
        sys.exit("Set DASKPART_GRAPHS to a folder that has slashdot/edges.parquet.")
    ours, dgl = both_sides("median_bucketing.py", Path(os.environ["DASKPART_GRAPHS"], "slashdot", "edges.parquet"))
    for width, found in ours.items():
        assert abs(found["sum"] - dgl[width]["sum"]) < 1e-6, "The medians differ."
        theirs = dgl[width]["built"]
        for key in ("built", "with building", "without the median"):
            times = f"{1000 * found[key]:.0f} ms; DGL {1000 * dgl[width][key]:.0f} ms"
            targets.show(f"median on slashdot, {width} features, {key}", times)
        targets.at_least("  times faster than update_all", theirs / found["built"], 2)
        targets.at_least("  with our building counted, and not DGL's", theirs / found["with building"], 1)


def four_readers(source: str, address: Path) -> tuple[int, int]:
    """The bytes that each reads, and the most private memory that one adds, imports of daskpart included."""
    command = [sys.executable, "-c", READER, source, address]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        readers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(4)]

        def step() -> tuple[list[str], list[int]]:
            messages = [reader.stdout.readline() for reader in readers]
            private = [psutil.Process(reader.pid).memory_full_info().uss for reader in readers]
            for reader in readers:
                print(file=reader.stdin, flush=True)
            return messages, private

        (_, before), (sizes, after) = step(), step()
    return int(sizes[0]), max(late - early for early, late in zip(before, after, strict=True))


def sharing(targets: Targets) -> None:
    sys.path.append(str(HERE.parent / "tests"))
    from vineyard_daemon import run_vineyardd

    from daskpart.vineyard import publish_partition

    source, out = standard_graph(), fresh("books-out")
    measure(*DASKPART, "partition", source, out, "--parts", 1, "--method", "random")
    with tempfile.TemporaryDirectory() as directory, run_vineyardd(Path(directory, "socket"), "2Gi") as socket:
        start = time.perf_counter()
        publish_partition(out, 0, socket, "part")
        targets.show("publishing the part in Vineyard", f"{time.perf_counter() - start:.2f} s")
        for name, address in {"files": out, "Vineyard": socket}.items():
            size, added = four_readers(name, address)
            targets.at_most(f"4 readers of {size / MIB:,.0f} MiB from {name}: private MiB each", added / MIB, 50)
    fresh("books-out")


SECTIONS = {"lookups": lookups, "bucketing": bucketing, "sharing": sharing}
targets = Targets()
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section](targets)
targets.finish()
