"""From a raw text edge list to parts, and from per-part results back to the list's own IDs.

    python workflows/edge_list_to_parts.py WORK [EDGE_LIST] [--parts K]

Without EDGE_LIST, it makes up a small one.
"""

import argparse
import gzip
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import daskpart


def made_up_edge_list(path: Path) -> Path:
    """Twenty circles of friends, with a few links between them."""
    rng = random.Random(0)
    with gzip.open(path, "wt") as file:
        file.write("# Who follows whom\n# from\tto\n")
        for _ in range(5000):
            circle = rng.randrange(20)
            other = circle if rng.random() < 0.9 else rng.randrange(20)
            file.write(f"user-{circle}-{rng.randrange(30)}\tuser-{other}-{rng.randrange(30)}\n")
    return path


def degrees(parts: Path, part_id: int) -> np.ndarray:
    """Stands in for a model: anything that gives one row for each owned node."""
    graph = daskpart.load_partition(parts, part_id, arrays="numpy").graph
    return np.diff(graph.indptr)[graph.inner_node]


def main(work: Path, edge_list: str | None, parts: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    source, out = edge_list or made_up_edge_list(work / "follows.txt.gz"), work / "parts"
    print(daskpart.partition(source, out, parts, add_reverse=True, overwrite=True))
    daskpart.verify(out, source)
    results = {"degree": [degrees(out, part_id) for part_id in range(parts)]}
    table = daskpart.restore(out, results, work / "degrees.parquet", overwrite=True)
    print(table, next(pq.ParquetFile(table).iter_batches(3)).to_pylist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("edge_list", nargs="?")
    parser.add_argument("--parts", type=int, default=4)
    main(**vars(parser.parse_args()))
