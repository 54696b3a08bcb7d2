"""Runs GLT's own DistNeighborLoader on an output, one process a part, on loopback: JOB RESULT.

It needs GLT's full install (docs/foreign-formats.md). The job is {"folder", "layout", "edge_dir", "parts",
"seed_type", "labels"}. Each part takes every edge of all nodes of the seed type, in the direction `edge_dir` (null:
GLT's default); the result is its batches, as NumPy arrays. It runs under GLT's Python, and must not import daskpart.
"""

import json
import os
import pickle
import socket
import sys
import types
from pathlib import Path

import psutil
import torch

os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "TP_SOCKET_IFNAME": "lo"}


class SparseTensor:
    """All that GLT uses of torch_sparse, which has no wheel: COO to compressed rows."""

    def __init__(self, row, col, value, sparse_sizes):
        order = torch.argsort(row, stable=True)
        pointers = torch.cat([row.new_zeros(1), torch.bincount(row, minlength=int(sparse_sizes[0])).cumsum(0)])
        self.storage = types.SimpleNamespace(
            rowptr=lambda: pointers, col=lambda: col[order], value=lambda: value[order]
        )


def loopback_store(host, port, world_size, is_server, timeout, **options):
    """torch's rendezvous would listen on every interface."""
    listener = socket.create_server(("127.0.0.1", port)).detach() if is_server else None
    return torch.distributed.TCPStore(host, port, world_size, is_server, timeout, master_listen_fd=listener, **options)


sys.modules["torch.distributed.rendezvous"].TCPStore = loopback_store
sys.modules["torch_sparse"] = types.SimpleNamespace(SparseTensor=SparseTensor)

import graphlearn_torch as glt  # noqa: E402


def sample(part, job, port, result):
    direction = {"edge_dir": job["edge_dir"]} if job["edge_dir"] else {}
    dataset, seed_type = glt.distributed.DistDataset(**direction), job["seed_type"]
    dataset.load(job["folder"], part, "CPU", job["layout"], feature_with_gpu=False, whole_node_label_file=job["labels"])
    seeds = torch.arange(len(dataset.node_pb[seed_type] if seed_type else dataset.node_pb))
    glt.distributed.init_worker_group(job["parts"], part, "test")
    loader = glt.distributed.DistNeighborLoader(
        dataset,
        [-1],
        (seed_type, seeds) if seed_type else seeds,
        batch_size=50,
        with_edge=True,
        collect_features=True,
        to_device=torch.device("cpu"),
        worker_options=glt.distributed.CollocatedDistSamplingWorkerOptions("127.0.0.1", port),
        **direction,
    )
    assert {own.laddr.ip for own in psutil.Process().net_connections() if own.status == "LISTEN"} == {"127.0.0.1"}
    batches = [
        {store._key: {k: v.numpy() for k, v in store.items() if torch.is_tensor(v)} for store in batch.stores}
        for batch in loader
    ]
    Path(f"{result}.{part}").write_bytes(pickle.dumps(batches))
    glt.distributed.barrier()


if __name__ == "__main__":
    job, result = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torch.multiprocessing.spawn(sample, (job, port, result), job["parts"])
    parts = [pickle.loads(Path(f"{result}.{part}").read_bytes()) for part in range(job["parts"])]
    Path(result).write_bytes(pickle.dumps(parts))
