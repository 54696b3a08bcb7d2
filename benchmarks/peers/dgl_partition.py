"""DGL's random `partition_graph` on a generated dataset. Run it with DGL's own Python: SOURCE OUT PARTS."""

import sys
from pathlib import Path

import dgl
import numpy as np
import pyarrow.parquet as pq
import torch


def read_graph(source: Path):
    edges = pq.read_table(sorted((source / "edges").glob("*.parquet")))
    feat = pq.read_table(sorted((source / "feat").glob("*.parquet")))["feat"]
    rows = np.concatenate([chunk.flatten().to_numpy() for chunk in feat.chunks]).reshape(len(feat), -1)
    graph = dgl.graph(tuple(torch.from_numpy(column.to_numpy()) for column in edges.columns), num_nodes=len(rows))
    graph.ndata["feat"] = torch.from_numpy(rows)
    return graph


if __name__ == "__main__":
    source, out, parts = sys.argv[1:]
    dgl.distributed.partition_graph(read_graph(Path(source)), "graph", int(parts), out, part_method="random")
