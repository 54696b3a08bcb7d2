"""Our time for epochs of batches with features: JOB RESULT.

The job has "parts", "ranks", "pyg", "fanouts", "batch_size" and "epochs".
"""

import json
import os
import pickle
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

from daskpart.training import NeighborSampler, PartitionedGraph, node_loader


def epoch(graph: PartitionedGraph, job: dict) -> int:
    """Fetches what each peer does: PyG takes labels for all nodes, DistDGL for the seeds."""
    seeds, fanouts, rows = graph.seeds("train_mask"), job["fanouts"], 0
    if job["pyg"]:
        from daskpart.training import pyg

        names = {"x": "feat", "y": "label"}
        loader = pyg.node_loader(graph, fanouts, seeds, job["batch_size"], shuffle=True, node_feats=names)
        return sum(len(batch.x) for batch in loader)
    for batch in node_loader(NeighborSampler(graph, fanouts, ["feat"]), seeds, job["batch_size"], shuffle=True):
        rows += len(batch.node_feats["feat"])
        graph.node_features("label", seeds[batch.input_ids])
    return rows


def run_rank(rank: int, job: dict, result: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{result}.store", rank=rank, world_size=job["ranks"])
    with PartitionedGraph(job["parts"], distributed=job["ranks"] > 1) as graph:
        epochs, gathered = [], [None] * job["ranks"]
        for _ in range(job["epochs"]):
            dist.barrier()
            start, rows = time.perf_counter(), epoch(graph, job)
            dist.barrier()
            epochs.append((time.perf_counter() - start, len(graph.seeds("train_mask")), rows))
    dist.all_gather_object(gathered, epochs)
    if rank == 0:
        Path(result).write_bytes(pickle.dumps(gathered))
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    given = json.loads(Path(sys.argv[1]).read_text())
    torch.multiprocessing.start_processes(run_rank, (given, sys.argv[2]), given["ranks"], start_method="fork")
