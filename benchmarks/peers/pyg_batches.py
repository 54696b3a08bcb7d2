"""The time of PyG's NeighborLoader, with pyg-lib and the whole graph in memory: JOB RESULT.

Run with a Python that has pyg-lib. The job has "arrays", "fanouts", "batch_size" and "epochs".
"""

import json
import pickle
import sys
import time
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.typing import WITH_PYG_LIB

assert WITH_PYG_LIB
job = json.loads(Path(sys.argv[1]).read_text())
arrays = torch.load(job["arrays"])
seeds, epochs = arrays.pop("seeds"), []
loader = NeighborLoader(Data(**arrays), job["fanouts"], seeds, batch_size=job["batch_size"], shuffle=True)
for _ in range(job["epochs"]):
    start = time.perf_counter()
    rows = sum(len(batch.x) for batch in loader)
    epochs.append((time.perf_counter() - start, len(seeds), rows))
Path(sys.argv[2]).write_bytes(pickle.dumps([epochs]))
