"""The GraphSAGE recipe, run as its users run it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sampling import on_ranks

import daskpart
from daskpart.training import PartitionedGraph

WORKFLOWS = Path(__file__).parents[1] / "workflows"


def test_predictions_come_back_under_raw_ids(graphs, tmp_path):
    command = [sys.executable, WORKFLOWS / "train_graphsage.py", tmp_path, "--source", graphs / "pubmed"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    nodes = pq.read_table(graphs / "pubmed/nodes.parquet", columns=["id", "label", "test_mask"])
    tested = nodes.to_pandas().merge(pq.read_table(tmp_path / "predictions.parquet").to_pandas()).query("test_mask")
    score = (tested.label == tested.prediction).mean()
    assert score > 0.7
    assert re.search(rf"accuracy on test_mask: {score:.3f}; .*cached_rows=[1-9]", done.stdout)


def _mean_accuracy(rank, out, distributed):
    sys.path.insert(0, str(WORKFLOWS))
    from train_graphsage import accuracy, train

    with PartitionedGraph(out, distributed) as graph:
        return np.mean([accuracy(graph, train(graph, 20, seed), "test_mask") for seed in range(3)])


def test_two_ranks_are_as_accurate_as_one_process(graphs, tmp_path):
    out = daskpart.partition(graphs / "pubmed", tmp_path / "out", 2, method="random").path
    (alone,), (first, second) = on_ranks(1, _mean_accuracy, out, False), on_ranks(2, _mean_accuracy, out, True)
    assert alone > 0.7 and first == second and abs(first - alone) < 0.02
