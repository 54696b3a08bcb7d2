"""The main job with random owners, beside DGL and the I/O floor; its memory cap; and opening a part."""

import json
import sys

from harness import (
    DASKPART,
    HERE,
    MIB,
    WORK,
    Targets,
    as_one_row_group,
    dgl_random_partition,
    fresh,
    measure,
    median_run,
    standard_graph,
)

OPEN_PART = """
import json, sys, time, numpy, psutil, torch
before, start = psutil.Process().memory_info().rss, time.perf_counter()
import daskpart
part = daskpart.load_partition(sys.argv[1], 0)
seconds, grown = time.perf_counter() - start, psutil.Process().memory_info().rss - before
print(json.dumps([seconds, grown, len(part.graph.indices), "dask" in sys.modules]))
"""

targets, source, out = Targets(), standard_graph(), WORK / "out"
job = [*DASKPART, "partition", source, out, "--parts", 8, "--method", "random"]

fresh("out")
cache = {"NUMBA_CACHE_DIR": str(fresh("numba"))}
first = measure(*job, env=cache)
fresh("out")
measure(*job)  # Warms the usual cache.
ours = median_run(*job, repeats=5)
output_bytes = sum(path.stat().st_size for path in out.rglob("*.npy"))
floor = median_run(sys.executable, HERE / "peers" / "io_floor.py", out, output_bytes, 8, source)
dgl = dgl_random_partition(source, 8)
targets.show("daskpart --method random", ours)
targets.show("DGL partition_graph, random", dgl)
targets.show(f"floor: read the input, write {output_bytes / MIB:,.0f} MiB without flushing", floor)
targets.at_least("times faster than DGL", dgl.seconds / ours.seconds, 12)
targets.at_most("share of DGL's peak memory", ours.peak_bytes / dgl.peak_bytes, 0.1)
targets.show("times the floor", f"{ours.seconds / floor.seconds:.2f}")
targets.at_most("seconds that the first run spends compiling", first.seconds - ours.seconds, 15)

one_group = as_one_row_group(source)
capped = measure(
    *DASKPART, "partition", one_group, fresh("out"), "--parts", 2, "--method", "random", "--memory", "512MiB"
)
checked = measure(*DASKPART, "verify", out, "--source", one_group, "--memory", "512MiB")
targets.show("one row group, 2 parts, --memory 512MiB", capped)
targets.at_most("  its peak, MiB", capped.peak_bytes / MIB, 512)
targets.show("verify --source of that, --memory 512MiB", checked)
targets.at_most("  its peak, MiB", checked.peak_bytes / MIB, 512)

opened = sorted(json.loads(measure(sys.executable, "-c", OPEN_PART, out).stdout) for _ in range(3))
seconds, grown, edges, imports_dask = opened[1]
targets.at_most(f"import daskpart and open a part of {edges:,} edges, ms", 1000 * seconds, 50)
targets.at_most("  memory added, MiB", grown / MIB, 32)
targets.at_most("  imports of Dask", imports_dask, 0)
fresh("out")
targets.finish()
