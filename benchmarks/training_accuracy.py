"""Prints the test accuracy of the GraphSAGE workflow for each of several seeds: PARTS RANKS SEEDS."""

import json
import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

from daskpart.training import PartitionedGraph

sys.path.insert(0, str(Path(__file__).parents[1] / "workflows"))

from train_graphsage import accuracy, train


def run_rank(rank: int, store: str, parts: str, ranks: int, seeds: int) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    with PartitionedGraph(parts, distributed=ranks > 1) as graph:
        scores = [accuracy(graph, train(graph, 30, seed), "test_mask") for seed in range(seeds)]
    if rank == 0:
        print(json.dumps(scores), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        arguments = f"{folder}/store", sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
        torch.multiprocessing.start_processes(run_rank, arguments, arguments[2], start_method="fork")
