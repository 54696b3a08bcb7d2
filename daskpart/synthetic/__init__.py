"""Writes a synthetic graph as a DGL chunked dataset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from daskpart.errors import InputError
from daskpart.graph.ids import index_dtype
from daskpart.graph.types import DEFAULT_ETYPE, DEFAULT_NTYPE, type_text
from daskpart.limits import check_integer
from daskpart.options import split_options
from daskpart.runtime.deferred import deferrable
from daskpart.runtime.job import start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import MIB, Needs
from daskpart.storage.checksum import FileRecords, merged, publish_recorded
from daskpart.storage.files import PathArg
from daskpart.storage.output import staged_output
from daskpart.synthetic.model import Model, population

_GROUP_BYTES = 16 * MIB


@dataclass(frozen=True)
class _File:
    name: str
    columns: Callable[[int, int], dict[str, Any]]
    rows: range
    group_rows: int


def _write_file(folder: str, file: _File) -> FileRecords:
    records: FileRecords = {}
    schema = pa.table(file.columns(0, 0)).schema
    if not pa.types.is_list(schema[0].type) and len(schema) == 1:
        schema = schema.with_metadata({"shape": str((len(file.rows),))})  # Or DGL would load (rows, 1).
    with publish_recorded(folder, file.name, records) as sink, pq.ParquetWriter(sink, schema) as writer:
        for start in file.rows[:: file.group_rows]:
            writer.write_table(pa.table(file.columns(start, min(file.rows.stop, start + file.group_rows)), schema))
    return records


def _files(columns: Callable[..., Any], num_rows: int, row_bytes: int, chunks: int) -> Iterator[_File]:
    for chunk in range(chunks):
        rows = range(num_rows * chunk // chunks, num_rows * (chunk + 1) // chunks)
        yield _File(f"{columns.__name__}/{chunk:05}.parquet", columns, rows, max(1, _GROUP_BYTES // row_bytes))


def _metadata(edges: list[_File], features: dict[str, list[_File]], num_nodes: int) -> dict[str, Any]:
    def spec(chunks: list[_File]) -> dict[str, Any]:
        return {"format": {"name": "parquet"}, "data": [file.name for file in chunks]}

    etype = type_text(DEFAULT_ETYPE)
    return {
        "graph_name": "synthetic",
        "node_type": [DEFAULT_NTYPE],
        "edge_type": [etype],
        "num_nodes_per_type": [num_nodes],
        "num_edges_per_type": [edges[-1].rows.stop],
        "edges": {etype: spec(edges)},
        "node_data": {DEFAULT_NTYPE: {name: spec(chunks) for name, chunks in features.items()}},
        "edge_data": {},
    }


@deferrable
def generate(
    dest: PathArg,
    num_nodes: int,
    num_edges: int,
    *,
    feature_dim: int = 64,
    classes: int = 0,
    mixing: float = 0.2,
    uniform: bool = False,
    chunks: int = 8,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Write a graph to `dest` and return its path. The same arguments give the same graph, however chunked.

    `mixing` is the share of edges that leave their community; `uniform` drops communities and skew. With
    `classes`, nodes get a `label` that follows their community, and a tenth of them a `train_mask`.
    """
    num_nodes, num_edges = check_integer("--num-nodes", num_nodes, 1), check_integer("--num-edges", num_edges, 0)
    check_integer("--feature-dim", feature_dim, 0, 1 << 20)
    check_integer("--classes", classes, 0, 1 << 16)
    check_integer("--chunks", chunks, 1, 99_999)
    if not 0 <= mixing <= 1:
        raise InputError(f"--mixing must be from 0 to 1, not {mixing}.")
    (running,) = split_options(options, RunOptions)
    with staged_output(dest, "metadata.json", overwrite) as output, start_job(running, output) as job:
        plan = job.plan(Needs(num_nodes * (12 + 4 * index_dtype(num_nodes).itemsize), 5 * _GROUP_BYTES))
        tickets, bounds, labels = population(num_nodes, seed, uniform, classes)
        folder = job.folder("model")
        model = Model(seed, float(mixing), feature_dim, job.share(tickets, folder), bounds, job.share(labels, folder))
        row_bytes = {model.feat: 4 * feature_dim, model.label: 8 * bool(classes), model.train_mask: 8 * bool(classes)}
        edges = list(_files(model.edges, num_edges, 16, chunks))
        features = {f.__name__: list(_files(f, num_nodes, size, chunks)) for f, size in row_bytes.items() if size}
        every_file = [*edges, *(file for chunks in features.values() for file in chunks)]
        written = job.map("generate", partial(_write_file, output.staging), every_file, plan)
        output.commit(_metadata(edges, features, num_nodes), merged(written))
    return output.path
