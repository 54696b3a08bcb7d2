"""The sweep's cases in Python: NAME ARGUMENTS. Prints the seconds of the call alone, without its set-up."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow.parquet as pq
from harness import DASKPART, loopback_cluster

import daskpart

Call = Callable[[], object]
RANDOM = {"parts": 8, "method": "random"}


def arrays(source: str, out: str) -> Call:
    edges = tuple(column.to_numpy() for column in pq.read_table(f"{source}/edges").columns)
    feat = np.stack(pq.read_table(f"{source}/feat")["feat"].to_numpy())
    return partial(daskpart.partition, edges, out, node_table={"feat": feat}, **RANDOM)


def pandas_frames(source: str, out: str) -> Call:
    edges, nodes = (pq.read_table(f"{source}/{name}").to_pandas() for name in ("edges", "nodes"))
    return partial(daskpart.partition, edges, out, node_table=nodes, **RANDOM)


def dask_frames(source: str, out: str) -> Call:
    import dask.dataframe as dd

    edges, nodes = (dd.read_parquet(f"{source}/{name}") for name in ("edges", "nodes"))
    return partial(daskpart.partition, edges, out, node_table=nodes, **RANDOM)


def steps(source: str, out: str) -> Call:
    def call() -> None:
        graph = daskpart.read_graph(source)
        daskpart.dispatch(graph, daskpart.assign(graph, **RANDOM), out)

    return call


def load_parts(parts: str) -> Call:
    """Maps every part and reads all that it holds."""

    def call() -> None:
        for number in range(8):
            part = daskpart.load_partition(parts, number, arrays="numpy")
            features = [rows for own in part.node_feats.values() for rows in own.values()]
            for array in (part.graph.indptr, part.graph.indices, part.graph.edge_ids, part.graph.node_ids, *features):
                array.max()

    return call


def global_ids(parts: str) -> Call:
    return partial(daskpart.to_global_ids, parts, daskpart.load_partition(parts, 3, arrays="numpy").raw_ids("_N"))


def cluster(*command: str) -> Call:
    """Runs a command on two worker processes that have just started."""
    workers = loopback_cluster(2, "4GiB")
    return lambda: subprocess.run([*DASKPART, *command, "--scheduler", workers.scheduler_address], check=True)


CALLS = {call.__name__: call for call in (arrays, pandas_frames, dask_frames, steps, load_parts, global_ids, cluster)}

if __name__ == "__main__":
    call = CALLS[sys.argv[1]](*sys.argv[2:])
    start = time.perf_counter()
    call()
    print(time.perf_counter() - start)
