"""Generate a graph, partition it and inspect every part, as one Dask graph.

python workflows/pipeline.py FOLDER [--scheduler ADDRESS]
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import dask
from distributed import Client

import daskpart

PARTS = 4


@dask.delayed
def training_nodes(partitioned, part_id: int) -> int:
    """Downstream: what `partition` returns stands for its folder."""
    part = daskpart.load_partition(partitioned, part_id, arrays="numpy")
    return int(part.node_feats["_N"]["train_mask"].sum())


def run(folder: Path) -> tuple[int, ...]:
    # Upstream: any Delayed that gives a source will do.
    source = daskpart.generate(folder / "graph", 20_000, 200_000, classes=4, overwrite=True, compute=False)
    partitioned = daskpart.partition(source, folder / "parts", parts=PARTS, overwrite=True, compute=False)
    return dask.compute(*(training_nodes(partitioned, part_id) for part_id in range(PARTS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scheduler", help="a Dask cluster that shares this file system; default: local threads")
    arguments = parser.parse_args()
    with Client(arguments.scheduler) if arguments.scheduler else nullcontext():
        print("training nodes in each part:", *run(arguments.folder.resolve()))
