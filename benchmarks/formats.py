"""The standard graph into each foreign format, beside DGL's own random partitioning.

`--without-dgl` leaves DGL out, and with it the target that is a ratio.
"""

import sys

from harness import DASKPART, MIB, WORK, Targets, dgl_random_partition, fresh, measure, median_run, standard_graph

targets, source, out = Targets(), standard_graph(), WORK / "foreign"
job = [*DASKPART, "partition", source, out, "--parts", 8, "--method", "random", "--format"]

fresh(out.name)
measure(*job, "graphbolt")  # Warms numba's cache.
runs = {name: median_run(*job, name, out=out.name) for name in ("graphbolt", "dgl", "glt")}
for name, run in runs.items():
    targets.show(f"daskpart --format {name}", run)

for name in runs:
    fresh(out.name)
    capped = measure(*job, name, "--memory", "512MiB")
    targets.show(f"--format {name} --memory 512MiB", capped)
    targets.at_most("  its peak, MiB", capped.peak_bytes / MIB, 512)
fresh(out.name)

if "--without-dgl" not in sys.argv:
    dgl = dgl_random_partition(source, 8)
    targets.show("DGL partition_graph, random", dgl)
    targets.at_least("graphbolt: times faster than DGL", dgl.seconds / runs["graphbolt"].seconds, 8)
    targets.show("dgl, with the same out-edges: times faster than DGL", f"{dgl.seconds / runs['dgl'].seconds:.1f}")
targets.finish()
