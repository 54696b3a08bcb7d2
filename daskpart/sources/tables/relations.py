"""Splits one edge table into a table for each value of its relation column, in one pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.limits import MAX_EDGE_TYPES
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.shuffle.grouping import Grouper
from daskpart.shuffle.tables import split_by_bucket
from daskpart.sources.blocks import Block, even_blocks
from daskpart.sources.spill import Segment, spilled_table, spilling, without_dictionary
from daskpart.sources.table_files import TableChunk, checked_cast
from daskpart.sources.tables.table import Table
from daskpart.storage import files
from daskpart.storage.arrow import ARROW_WORK_BYTES, BATCH_BYTES, joined_up_to, null_mask, to_numpy

_ROW_BYTES = 32

# Keyed by relation and by the number of the table's file.
Segments = dict[tuple[str, int], list[Segment]]


@dataclass(frozen=True)
class _Rows(TableChunk):
    """Yields record batches. The first column is the relation."""

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        for relations, *others in self.table.read(self.names, start, stop, batch_rows, BATCH_BYTES):
            relations = checked_cast(relations, pa.string(), self.origin, self.names[0])
            if relations.null_count:
                row = start + int(np.argmax(null_mask(relations)))
                raise InputError(
                    f"{self.origin}, row {row}: the relation, {self.names[0]!r}, is null. Remove that row."
                )
            # A view cannot be gathered from.
            others = [c.cast(pa.string()) if c.type == pa.string_view() else without_dictionary(c) for c in others]
            yield pa.RecordBatch.from_arrays([relations, *others], list(self.names))
            start += len(relations)


def _split_block(plan: Plan, folder: str, block: Block) -> Segments:
    segments: Segments = {}
    with spilling(files.join(folder, str(block.number))) as spill:
        for piece in block.pieces:
            batches = piece.chunk.read(piece.start, piece.stop, plan.batch_rows(_ROW_BYTES))
            # Long runs, so that a rare relation's segments are not tiny.
            for batch in joined_up_to(batches, plan.sort_bytes // 4):
                codes = batch.column(0).dictionary_encode()
                relations = codes.dictionary.to_pylist()
                _check_count(piece.chunk.origin, batch.schema.names[0], len(relations))
                buckets = to_numpy(codes.indices).copy()
                for code, rows in split_by_bucket(Grouper(len(relations)), buckets, batch.remove_column(0)):
                    step = max(1, len(rows) * BATCH_BYTES // max(1, rows.nbytes))
                    own = segments.setdefault((relations[code], piece.type_id), [])
                    own += [spill.write(rows.slice(start, step).columns) for start in range(0, len(rows), step)]
    return segments


def _check_count(origin: str, column: str, count: int) -> None:
    if count > MAX_EDGE_TYPES:
        raise InputError(
            f"{origin}: column {column!r} has more than {MAX_EDGE_TYPES:,} relations, the limit on edge types. "
            "Keep it as a column, with --relation-column none."
        )


def split_columns(table: Table) -> tuple[str, ...]:
    assert table.keys.relation is not None
    return tuple(dict.fromkeys((table.keys.relation, *table.keys.ids, *table.carried)))


def split_relations(job: Job, table: Table) -> dict[str, Table]:
    """By relation, ascending. Rows keep their order."""
    names = split_columns(table)
    chunks = {n: [_Rows(file.origin, file.num_rows, file, names)] for n, file in enumerate(table.files)}
    plan = job.plan(Needs(reader_bytes=ARROW_WORK_BYTES + max(file.reader_bytes(names) for file in table.files)))
    blocks = even_blocks(plan, chunks, _ROW_BYTES)
    segments: Segments = {}
    for found in job.map("split relations", partial(_split_block, plan, job.folder("relations")), blocks, plan):
        for key, own in found.items():
            segments.setdefault(key, []).extend(own)
    by_relation: dict[str, list[Any]] = {}
    for (relation, number), own in sorted(segments.items()):
        file = table.files[number]
        schema = pa.schema([file.schema.field(name) for name in names[1:]])
        by_relation.setdefault(relation, []).append(spilled_table(f"{file.origin} ({relation!r} rows)", schema, own))
    _check_count(table.name, names[0], len(by_relation))
    keys, carried = table.keys._replace(relation=None), tuple(name for name in table.carried if name != names[0])
    return {
        relation: Table(table.name, tuple(own), keys, carried, table.roles) for relation, own in by_relation.items()
    }
