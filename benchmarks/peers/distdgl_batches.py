"""DistDGL's time for epochs of batches with features, on two servers and two trainers: JOB RESULT.

Run with DGL's Python. The cluster is that of the tests. The job also has "fanouts", "batch_size" and "epochs".
"""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "peers"))

import dgl_serve  # Sets DGL's environment, so it comes first.

# isort: split
import dgl

JOB = json.loads(Path(sys.argv[1]).read_text())


def timed(graph, _):
    seeds = dgl.distributed.node_split(graph.ndata["train_mask"], graph.get_partition_book(), force_even=False)
    sampler = dgl.dataloading.NeighborSampler(JOB["fanouts"][::-1])  # DGL lists the seeds' hop last.
    loader = dgl.dataloading.DistNodeDataLoader(graph, seeds, sampler, batch_size=JOB["batch_size"], shuffle=True)
    features, labels, epochs = graph.ndata["feat"], graph.ndata["label"], []
    for _ in range(JOB["epochs"]):
        graph.barrier()
        start, rows = time.perf_counter(), []
        for inputs, outputs, _ in loader:
            rows.append(len(features[inputs]))
            labels[outputs]
        graph.barrier()
        epochs.append((time.perf_counter() - start, len(seeds), sum(rows)))
    return epochs


if __name__ == "__main__":
    dgl_serve.query, dgl_serve.TIMEOUT_SECONDS = timed, 1800
    sys.exit(dgl_serve.main(*sys.argv[1:]))
