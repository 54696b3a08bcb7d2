"""Per-part results to one Parquet table, keyed by raw ID and in the order of the input."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.graph.types import type_label
from daskpart.options import split_options
from daskpart.restoring.choosing import chosen_type, require_id_files
from daskpart.restoring.rows import Restorer, key_ntypes, raw_id_bytes
from daskpart.restoring.values import list_value_files, part_tables
from daskpart.runtime.deferred import deferrable
from daskpart.runtime.job import start_job
from daskpart.runtime.options import RunOptions
from daskpart.runtime.plan import Needs
from daskpart.shuffle.tables import TableRuns
from daskpart.sources.parquet import ParquetChunk
from daskpart.sources.tables.ingest import readable_by_workers
from daskpart.storage import files
from daskpart.storage.arrow import ARROW_WORK_BYTES, BATCH_BYTES, concatenated, to_arrow, to_numpy
from daskpart.storage.columns import GROUP_BYTES, write_parquet
from daskpart.storage.manifest import MANIFEST, Kind, read_manifest
from daskpart.storage.ownership import stage_file
from daskpart.verification.stored import StoredOutput
from daskpart.verification.structure import structure_needs

_KEY_NAMES: dict[Kind, list[str]] = {"node": ["id"], "edge": ["edge_id", "src", "dst"]}
_MARK = {b"written_by": b"daskpart restore"}


def _claim(dest: str, overwrite: bool) -> None:
    if dest.lower().endswith((".csv", ".tsv", ".txt", ".json", ".npy")):
        raise InputError(f"{dest} would hold Parquet, the only format that restore writes. End its name in .parquet.")
    if not files.exists(dest):
        return
    if files.is_dir(dest):
        raise InputError(f"{dest} is a folder. Name the Parquet file to write.")
    if not overwrite:
        raise InputError(f"{dest} exists. Pass --overwrite, or choose another name.")
    try:
        is_ours = ParquetChunk.open(dest).schema.metadata == _MARK
    except InputError:
        is_ours = False
    if not is_ours:
        raise InputError(f"{dest} was not written by daskpart. Move it, or choose another name.")


def _in_order(runs: TableRuns, schema: Any) -> Iterator[Any]:
    """The rows' first column, their input ID, is kept only if `schema` has room for it."""
    for bucket in np.flatnonzero(runs.bucket_bytes).tolist():
        rows = concatenated(list(runs.read(range(bucket, bucket + 1))))
        order, step = np.argsort(to_numpy(rows.column(0))), max(1, len(rows) * BATCH_BYTES // rows.nbytes)
        for start in range(0, len(rows), step):
            columns = rows.take(to_arrow(order[start : start + step])).columns
            yield pa.RecordBatch.from_arrays(columns[-len(schema) :], schema=schema)
        del rows


def _write_table(runs: TableRuns, schema: Any, dest: str) -> None:
    with files.publish(dest) as file:
        write_parquet(file, schema, _in_order(runs, schema))


@deferrable
def restore(
    out: files.PathArg,
    values: Any,
    dest: files.PathArg,
    type: Any = None,
    edges: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> str:
    """Write each part's `values` for one node or edge type to the Parquet file `dest`, and return its path."""
    folder, dest = files.resolve(out), files.resolve(dest)
    (running,) = split_options(options, RunOptions)
    output = StoredOutput(folder, manifest := read_manifest(folder))
    kind, t = chosen_type(manifest, type, edges)
    require_id_files(folder, manifest, kind)
    _claim(dest, overwrite)
    tables = part_tables(
        values, manifest.ranges[kind].counts[:, t], f"{kind}s of the {type_label(manifest.types(kind)[t])}"
    )
    given = next((table.schema for table in tables.values()), pa.schema([]))
    if taken := set(given.names) & set(_KEY_NAMES[kind]):
        raise InputError(f"The table's key is called {taken.pop()!r}. Give the values another name.")
    row_bytes = 8 + sum(raw_id_bytes(output, ntype) for ntype in key_ntypes(output, kind, t))
    row_bytes += max((table.row_bytes(given.names) for table in tables.values()), default=0)
    inputs = [files.join(folder, MANIFEST), *(path for table in tables.values() for path in list_value_files(table))]
    with stage_file(dest) as staged_path, start_job(running, dest, inputs) as job:
        needs = Needs(reader_bytes=ARROW_WORK_BYTES, row_bytes=max(GROUP_BYTES, row_bytes))
        plan = job.plan(needs | structure_needs(manifest) if kind == "edge" else needs)
        readable = {part: readable_by_workers(job, table) for part, table in tables.items()}
        runs = Restorer(output, kind, t, plan, row_bytes).gather(job, readable, given)
        names = [*_KEY_NAMES[kind], *given.names]
        schema = pa.schema(zip(names, runs.schema.types[-len(names) :], strict=True), _MARK)
        job.map("write table", partial(_write_table, runs, schema), [staged_path], plan)
    return dest
