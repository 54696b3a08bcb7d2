"""Brings what cannot be read at will into scratch: text, Dask DataFrames and, for a cluster, the caller's memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.sources.spill import spill_table
from daskpart.sources.table_files import TableFile
from daskpart.sources.tables.added_columns import AddedColumns, with_columns
from daskpart.sources.tables.dask_frames import DaskFrame, compute_frames
from daskpart.sources.tables.memory import MemoryTable
from daskpart.sources.tables.table import Table, stored_file
from daskpart.sources.text.table import TextFile, TextTable, read_text
from daskpart.storage import files


def ingest(job: Job, plan: Plan, tables: Sequence[Table]) -> list[Table]:
    """The same tables, with files that have counts and types and that every task can read."""
    for table in tables:
        for file in table.files_of(TextFile):
            for line in file.titles:
                job.progress.warn(f"{file.origin}, line {line.number}: skipped as a title: {line.text.strip()[:80]!r}")
    compute_frames(job, plan, [frame for table in tables for frame in table.files_of(DaskFrame)])
    text = read_text(job, plan, [TextTable(t.files_of(TextFile), t.keys.ids, t.keys.relation) for t in tables])
    return [_ready(job, table, iter(read)) for table, read in zip(tables, text, strict=True)]


def _ready(job: Job, table: Table, read: Iterator[TableFile]) -> Table:
    ready = []
    for file in table.files:
        added = file.added if isinstance(file, AddedColumns) else {}
        ready += [with_columns(stored, added) for stored in _readable(job, stored_file(file), read)]
    # A spreadsheet's margins are columns with neither a name nor a value.
    blank = {n for n in table.carried if n.startswith("column_") and all(f.type_of(n) == pa.null() for f in ready)}
    return replace(table, files=tuple(ready), carried=tuple(name for name in table.carried if name not in blank))


def _readable(job: Job, file: TableFile, read: Iterator[TableFile]) -> list[TableFile]:
    if isinstance(file, TextFile):
        return [next(read)]
    if isinstance(file, DaskFrame):
        return file.computed.partitions or []
    return [readable_by_workers(job, file)]


def readable_by_workers(job: Job, file: TableFile) -> TableFile:
    if isinstance(file, MemoryTable) and job.budget.is_cluster and not file.is_portable:
        return spill_table(file, files.join(job.folder("memory"), "table"))
    return file
