"""What the sweep times.

In a command, `{out}` is a fresh folder and any other name is one of `sweep_inputs`. With `s3_` before it, it is on S3.
"""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    command: str  # Arguments of `daskpart`, or `python` and those of `sweep_calls`.
    reads: str | None = None  # What the floor reads, if not every input in the command.
    peer: str | None = None  # The arguments of `peers/cutters.py`, to stand in for the floor.


RANDOM = "{out} --parts 8 --method random"
FORMATS = ("dgl", "graphbolt", "glt")

CASES = [
    Case("`--help`", "--help"),
    Case("tiny: `partition`, min-cut", "partition {tiny} {out} --parts 4"),
    Case("tiny: `verify --source`", "verify {tiny_parts} --source {tiny}"),
    Case("tiny: `export`", "export {tiny_parts} {out} --format dgl"),
    Case("tiny: `restore`", "restore {tiny_parts} {tiny_values} {out}/values.parquet"),
    Case("tiny: `chunk`", "chunk {tiny} {out} --chunks 4"),
    Case("tiny: `generate`", "generate {out} --num-nodes 3000 --num-edges 20000"),
    Case("tiny: on a cluster", "python cluster partition {tiny} {out} --parts 4"),
    Case("pubmed: `partition`, min-cut", "partition {pubmed} {out} --parts 8"),
    Case("standard graph, 8 parts", "partition {standard} " + RANDOM),
    Case("standard graph, min-cut", "partition {standard} {out} --parts 8"),
    Case("standard graph, 1,024 parts", "partition {standard} {out} --parts 1024 --method random"),
    Case("`partition`", "partition {large} " + RANDOM),
    Case("`partition --memory 400MiB`", "partition {large} " + RANDOM + " --memory 400MiB"),
    Case("`partition --assignment`", "partition {large} {out} --assignment {owners}"),
    Case("`partition --add-reverse`", "partition {large} " + RANDOM + " --add-reverse"),
    Case("`partition --drop-dangling`", "partition {sparse} " + RANDOM + " --drop-dangling"),
    Case("`partition --halo-hops 2`", "partition {large} " + RANDOM + " --halo-hops 2"),
    Case("`partition --halo-out-edges`", "partition {large} " + RANDOM + " --halo-out-edges"),
    Case("`partition --cache-ratio 0.5`", "partition {large} " + RANDOM + " --cache-ratio 0.5"),
    Case("`assign`, random", "assign {large} " + RANDOM, reads=""),
    Case(
        "`assign`, min-cut, beside KaMinPar",
        "assign {large} {out} --parts 8 --balance nodes",
        peer="kaminpar-default {large} 8",
    ),
    Case("1,024 floats a node", "partition {wide} " + RANDOM),
    Case("200 columns, each a feature", "partition {columns}/edges --node-table {columns}/feat " + RANDOM),
    Case("200 columns, one DGL feature", "partition {columns} " + RANDOM),
    Case("50 node types, 1,000 edge types", "partition {many_types} " + RANDOM),
    Case("5,000 small files", "partition {small_files} " + RANDOM),
    Case("vectors and text on edges", "partition {edge_columns} " + RANDOM),
    Case("string IDs", "partition {strings} " + RANDOM),
    Case("string IDs, no node table", "partition {strings}/edges " + RANDOM),
    Case("string IDs, `--memory 384MiB`", "partition {strings} " + RANDOM + " --memory 384MiB"),
    Case("sparse 64-bit IDs", "partition {sparse} " + RANDOM),
    Case("CSV tables", "partition {csv_tables} " + RANDOM),
    Case("one gzipped edge list", "partition {gzipped} " + RANDOM),
    Case("text triples, 300 relations", "partition {triples} " + RANDOM),
    Case("DGL chunks in CSV and NumPy", "partition {dgl_csv} " + RANDOM),
    *(Case(f"`export --format {name}`", "export {large_parts} {out} --format " + name) for name in FORMATS),
    Case("`export --format graphbolt`, 1,000 types", "export {many_types_parts} {out} --format graphbolt"),
    Case(
        "`partition --format glt`, 1,000 types", "partition {many_types} {out} --parts 2 --method random --format glt"
    ),
    Case("`partition --format graphbolt`", "partition {large} " + RANDOM + " --format graphbolt"),
    Case("`dispatch-data`", "dispatch-data --in-dir {large} --partitions-dir {owners} --out-dir {out}"),
    Case("`verify`", "verify {large_parts}"),
    Case("`verify --source`", "verify {large_parts} --source {large}"),
    Case("`verify --source`, string IDs", "verify {strings_parts} --source {strings}"),
    Case("`verify --source`, graphbolt", "verify {sparse_graphbolt} --source {sparse}"),
    Case("`restore`, nodes", "restore {strings_parts} {node_values} {out}/values.parquet", reads="{node_values}"),
    Case(
        "`restore --edges`",
        "restore {edge_columns_parts} {edge_values} {out}/values.parquet --edges",
        reads="{edge_values} {edge_columns}",
    ),
    Case("`report`", "report {large_parts}", reads=""),
    Case("`report --html`, 1,000 types", "report {many_types_parts} --html {out}/report.html", reads=""),
    Case("`--dry-run`", "partition {large} {out} --parts 8 --dry-run", reads=""),
    Case("`--dry-run`, 5,000 small files", "partition {small_files} {out} --parts 8 --dry-run", reads=""),
    Case("`chunk`", "chunk {large} {out} --chunks 8"),
    Case("`chunk --file-format csv`", "chunk {large} {out} --chunks 8 --file-format csv"),
    Case("`generate`", "generate {out} --num-nodes 1500000 --num-edges 24000000"),
    Case("Python: arrays", "python arrays {large} {out}"),
    Case("Python: pandas", "python pandas_frames {sparse} {out}"),
    Case("Python: Dask DataFrames", "python dask_frames {sparse} {out}"),
    Case("Python: `read_graph`, `assign`, `dispatch`", "python steps {large} {out}"),
    Case("Python: `load_partition`, reading every part", "python load_parts {large_parts}"),
    Case("Python: `to_global_ids`", "python global_ids {strings_parts}", reads="{strings}/nodes"),
    Case("cluster: `partition`", "python cluster partition {large} " + RANDOM),
    Case("cluster: string IDs", "python cluster partition {strings} " + RANDOM),
    Case("cluster: `verify --source`", "python cluster verify {large_parts} --source {large}"),
    Case("S3: tiny `partition`", "partition {s3_tiny} {s3_out} --parts 4"),
    Case("S3: `partition`", "partition {s3_large} {s3_out} --parts 8 --method random"),
    Case("S3: 100 types in 220 files", "partition {s3_small_types} {s3_out} --parts 8 --method random"),
    Case("S3: `verify`", "verify {s3_large_parts}"),
]
