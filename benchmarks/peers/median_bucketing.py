"""Times a median over each node's in-neighbours. Run it with each side's Python: daskpart|dgl EDGES.parquet."""

import json
import sys
import timeit

import numpy as np
import pyarrow.parquet as pq
import torch

src, dst = (torch.from_numpy(column.to_numpy().astype(np.int64)) for column in pq.read_table(sys.argv[2]).columns[:2])
num_nodes = int(max(src.max(), dst.max())) + 1


def median(mailbox):
    return mailbox.median(dim=1).values


if sys.argv[1] == "dgl":
    import dgl

    def build():
        graph = dgl.graph((src, dst), num_nodes=num_nodes)
        graph.create_formats_()
        return graph

    def run(graph, x, function=median):
        graph.ndata["x"] = x
        graph.update_all(dgl.function.copy_u("x", "m"), lambda nodes: {"h": function(nodes.mailbox["m"])})
        return graph.ndata["h"]
else:
    from daskpart.training import DegreeBuckets

    def build():
        return DegreeBuckets.from_edges(src, dst, num_nodes)

    def run(buckets, x, function=median):
        return buckets.aggregate(function, x)


def best(call) -> float:
    return min(timeit.repeat(call, number=1, repeat=3))


def time_width(width: int) -> dict[str, float]:
    x = torch.from_numpy(np.random.default_rng(0).random((num_nodes, width), np.float32))
    built = build()
    found = {"sum": float(run(built, x).double().sum()), "built": best(lambda: run(built, x))}
    found["with building"] = best(lambda: run(build(), x))
    found["without the median"] = best(lambda: run(built, x, lambda mailbox: mailbox[:, 0]))
    return found


print(json.dumps({width: time_width(width) for width in (1, 16, 64)}))
