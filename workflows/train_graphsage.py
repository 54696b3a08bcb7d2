"""Partition a graph, train GraphSAGE on two ranks with DDP, and restore the predictions to raw IDs.

    python workflows/train_graphsage.py WORK [--source GRAPH]

The graph's nodes need `feat`, `label` and `train_mask`, as pubmed's have. Without `--source`, one is generated.
The script starts itself again under torchrun for the training, and leaves WORK/predictions.parquet.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from torch.nn import functional

import daskpart
from daskpart.training import Batch, NeighborSampler, PartitionedGraph, node_loader

FANOUTS = [10, 10]
BATCH_SIZE = 512


class GraphSage(torch.nn.Module):
    """Each layer computes only the nodes that the next one reads: a batch lists them first."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.own = torch.nn.ModuleList(map(torch.nn.Linear, widths, widths[1:], strict=False))
        self.neighbours = torch.nn.ModuleList(map(torch.nn.Linear, widths, widths[1:], strict=False))

    def forward(self, batch: Batch) -> torch.Tensor:
        h = batch.node_feats["feat"].float()
        for layer, hops in enumerate(range(len(self.own), 0, -1)):
            if layer:
                h = functional.dropout(h.relu(), 0.5, self.training)
            src, dst = batch.edge_index[:, : sum(batch.num_sampled_edges[:hops])]
            own = self.own[layer](h[: sum(batch.num_sampled_nodes[:hops])])
            messages = self.neighbours[layer](h)[src]
            degrees = torch.bincount(dst, minlength=len(own)).clamp(min=1)
            h = own + torch.zeros_like(own).index_add(0, dst, messages) / degrees[:, None]
        return h


def combined(graph: PartitionedGraph, value: torch.Tensor, operation: object = dist.ReduceOp.SUM) -> int:
    if graph.num_ranks > 1:
        dist.all_reduce(value, operation)
    return int(value)


def labels_of(graph: PartitionedGraph, nodes: torch.Tensor) -> torch.Tensor:
    return graph.node_features("label", nodes).reshape(-1).long()


def train(graph: PartitionedGraph, epochs: int, seed: int) -> GraphSage:
    torch.manual_seed(seed)
    seeds = graph.seeds("train_mask")
    labels = labels_of(graph, seeds)
    classes = 1 + combined(graph, functional.pad(labels, (0, 1)).max(), dist.ReduceOp.MAX)
    model = GraphSage(graph.node_features("feat", []).shape[1], *[64] * (len(FANOUTS) - 1), classes)
    shared = torch.nn.parallel.DistributedDataParallel(model) if graph.num_ranks > 1 else model
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    loader = node_loader(NeighborSampler(graph, FANOUTS, ["feat"]), seeds, BATCH_SIZE, shuffle=True)
    # DDP averages over ranks. Dividing by the mean batch gives each seed the same weight, however few a rank has.
    mean_batch = combined(graph, torch.tensor(len(seeds))) / (len(loader) * graph.num_ranks)
    for _ in range(epochs):
        for batch in loader:
            loss = functional.cross_entropy(shared(batch), labels[batch.input_ids], reduction="sum") / mean_batch
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return model.eval()


@torch.no_grad()
def predict(graph: PartitionedGraph, model: GraphSage, nodes: torch.Tensor) -> torch.Tensor:
    """From all neighbours."""
    loader = node_loader(NeighborSampler(graph, [-1] * len(FANOUTS), ["feat"]), nodes, BATCH_SIZE)
    return torch.cat([model(batch).argmax(dim=1) for batch in loader])


def accuracy(graph: PartitionedGraph, model: GraphSage, mask: str) -> float:
    nodes = graph.seeds(mask)
    right = (predict(graph, model, nodes) == labels_of(graph, nodes)).sum()
    return combined(graph, right) / combined(graph, torch.tensor(len(nodes)))


def run_rank(work: Path, epochs: int, seed: int, init_method: str) -> None:
    dist.init_process_group("gloo", init_method, rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"]))
    with PartitionedGraph(work / "parts", distributed=True) as graph:
        model = train(graph, epochs, seed)
        mask = "test_mask" if "test_mask" in graph.feature_names("node") else "train_mask"
        score = accuracy(graph, model, mask)
        np.save(work / f"predicted{graph.rank}.npy", predict(graph, model, graph.seeds()).numpy())
        if graph.rank == 0:
            print(f"accuracy on {mask}: {score:.3f}; rank 0 fetched {graph.traffic}")
    dist.destroy_process_group()


def generate(folder: Path, num_nodes: int = 20_000, classes: int = 4) -> Path:
    """Tables of papers that mostly cite their own class. One paper's features say little of it; ten say more."""
    rng, ids = np.random.default_rng(0), np.char.add("paper-", np.arange(num_nodes).astype(str))
    labels, is_train = np.arange(num_nodes) % classes, rng.random(num_nodes) < 0.1
    feat = (rng.normal(size=(num_nodes, 16)) + np.eye(classes, 16)[labels]).astype(np.float32)
    src, dst = rng.integers(num_nodes, size=(2, 10 * num_nodes))
    src = np.where(rng.random(len(src)) < 0.8, (src - labels[src] + labels[dst]) % num_nodes, src)
    nodes = {"id": ids, "feat": list(feat), "label": labels, "train_mask": is_train, "test_mask": ~is_train}
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    pq.write_table(pa.table({"src": ids[src], "dst": ids[dst]}), folder / "edges.parquet")
    return folder


def launch(ranks: int) -> None:
    """torchrun's usual store listens on every interface. On one machine, files and loopback will do."""
    with tempfile.TemporaryDirectory() as folder:
        torchrun = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            f"--nproc-per-node={ranks}",
            "--local-addr=127.0.0.1",
        ]
        meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}/agents"]
        local = {
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        }
        script = [__file__, *sys.argv[1:], f"--init-method=file://{folder}/ranks"]
        subprocess.run([*torchrun, *meeting, *script], env=os.environ | local, check=True)


def run_all(work: Path, source: Path | str | None, ranks: int) -> None:
    source = source or generate(work / "graph")
    daskpart.partition(
        source,
        work / "parts",
        ranks,
        balance="nodes,mask:train_mask",
        cache_ratio=0.2,
        cache_fanouts=FANOUTS,
        cache_batch_size=BATCH_SIZE,
        overwrite=True,
    )
    launch(ranks)
    values = {"prediction": str(work / "predicted{part}.npy")}
    print(daskpart.restore(work / "parts", values, work / "predictions.parquet", overwrite=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--source")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--init-method", default="env://", help="where the ranks meet, under your own torchrun")
    arguments = parser.parse_args()
    if dist.is_torchelastic_launched():
        run_rank(arguments.work, arguments.epochs, arguments.seed, arguments.init_method)
    else:
        run_all(arguments.work, arguments.source, arguments.ranks)
