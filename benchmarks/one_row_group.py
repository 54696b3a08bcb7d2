"""Rewrites a generated dataset with each array in one file of one row group: SOURCE TARGET."""

import json
import sys
from pathlib import Path

import pyarrow.parquet as pq

source, target = map(Path, sys.argv[1:])
target.mkdir(parents=True)
metadata = json.loads((source / "metadata.json").read_text())
del metadata["files"], metadata["daskpart_version"]
specs = [*metadata["edges"].values(), *(spec for specs in metadata["node_data"].values() for spec in specs.values())]
for spec in specs:
    table = pq.read_table([source / name for name in spec["data"]]).replace_schema_metadata()
    spec["data"] = [f"{Path(spec['data'][0]).parent}.parquet"]
    pq.write_table(table, target / spec["data"][0], row_group_size=len(table))
    assert pq.read_metadata(target / spec["data"][0]).num_row_groups == 1
(target / "metadata.json").write_text(json.dumps(metadata))
