"""Rewrites a generated dataset as a folder of tables: SOURCE TARGET KIND.

KIND is `dense`, `sparse` (random 64-bit IDs), `string` (16 characters), or a number of relations to spread the
edges over, unevenly, with dense IDs.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

source, target, kind = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
rng = np.random.default_rng(0)
feature_files, edge_files = (sorted((source / name).iterdir()) for name in ("feat", "edges"))
num_nodes = sum(pq.read_metadata(path).num_rows for path in feature_files)
ids = pa.array(np.arange(num_nodes))
if kind in ("sparse", "string"):
    ids = pa.array(rng.integers(-(2**63), 2**63 - 1, num_nodes))
if kind == "string":
    ids = pa.array([f"{key % 2**64:016x}" for key in ids.to_pylist()])


def write(table: pa.Table, folder: str, name: str) -> None:
    (target / folder).mkdir(parents=True, exist_ok=True)
    pq.write_table(table, target / folder / name)


first = 0
for path in feature_files:
    table = pq.read_table(path).replace_schema_metadata()
    write(table.add_column(0, "id", ids.slice(first, len(table))), "nodes/n" if kind.isdigit() else "nodes", path.name)
    first += len(table)
if kind.isdigit():
    table, shares = pq.read_table(edge_files), np.cumsum([0, *(1 / np.arange(1, int(kind) + 1))])
    bounds = (shares / shares[-1] * len(table)).round().astype(int)
    for relation in range(int(kind)):
        write(table[bounds[relation] : bounds[relation + 1]], "edges", f"n__r{relation}__n.parquet")
else:
    for path in edge_files:
        write(pa.table([ids.take(ends) for ends in pq.read_table(path).columns], ["src", "dst"]), "edges", path.name)
(target / ".complete").touch()
