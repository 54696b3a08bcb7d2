"""Moves raw IDs and the columns that are not tensors to their parts, through the shuffle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskpart.parts.routing import Owners, Routing
from daskpart.parts.stored import part_groups
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.tables import TableRuns, write_table_buckets
from daskpart.sources.blocks import Block, cut_blocks, read_piece
from daskpart.sources.features import Column
from daskpart.sources.graph import DenseGraph
from daskpart.storage import files
from daskpart.storage.checksum import FileRecords, merged, publish_recorded
from daskpart.storage.columns import write_parquet
from daskpart.storage.manifest import KINDS, RAW_ID, Kind, StoredColumn, part_file
from daskpart.storage.runs import RunReceipt

_ROW_BYTES = 32  # A guess, for sharing out work. Readers cut their batches by the real size.

ColumnsByType = Mapping[int, Mapping[str, Column]]


def _stored(columns: ColumnsByType, stem: str) -> tuple[StoredColumn, ...]:
    types: dict[tuple[str, str], list[int]] = {}
    for type_id in sorted(columns):
        for name in sorted(columns[type_id]):
            types.setdefault((name, str(columns[type_id][name].arrow_type)), []).append(type_id)
    return tuple(StoredColumn(*key, tuple(ids), f"{stem}_{n}.parquet") for n, (key, ids) in enumerate(types.items()))


def stored_columns(graph: DenseGraph, kind: Kind) -> tuple[StoredColumn, ...]:
    return _stored(graph.columns[kind], f"{kind}_column")


def stored_raw_id_files(graph: DenseGraph) -> tuple[StoredColumn, ...]:
    return _stored({type_id: {RAW_ID: column} for type_id, column in graph.raw_ids.items()}, "raw_ids")


def _every_column(graph: DenseGraph) -> Iterator[tuple[Kind, StoredColumn, dict[int, Column]]]:
    for stored in stored_raw_id_files(graph):
        yield "node", stored, {t: graph.raw_ids[t] for t in stored.types}
    for kind in KINDS:
        for stored in stored_columns(graph, kind):
            yield kind, stored, {t: graph.columns[kind][t][stored.name] for t in stored.types}


class RoutedColumn(NamedTuple):
    stored: StoredColumn
    runs: TableRuns  # Bucket p holds part p's rows.


@dataclass(frozen=True)
class _Router:
    owners: Owners
    num_parts: int
    plan: Plan
    stem: str

    def write(self, block: Block) -> RunReceipt:
        path = f"{self.stem}.{block.number}"
        return write_table_buckets(path, self.num_parts, self._with_owners(block), self.plan.batch_bytes // 2)

    def _with_owners(self, block: Block) -> Iterator[tuple[np.ndarray, list[Any]]]:
        for piece in block.pieces:
            for flat_id, rows in read_piece(piece, self.plan.batch_rows(_ROW_BYTES)):
                yield self.owners.read(flat_id, flat_id + len(rows)), [rows]


def _route_block(item: tuple[_Router, Block]) -> RunReceipt:
    return item[0].write(item[1])


def route_columns(job: Job, plan: Plan, graph: DenseGraph, routing: Routing, folder: str) -> list[RoutedColumn]:
    num_parts, columns = routing.ranges["node"].num_parts, list(_every_column(graph))
    num_rows = sum(graph.counts(kind)[t] for kind, stored, _ in columns for t in stored.types)
    block_rows = max(1, plan.block_bytes(num_rows * _ROW_BYTES) // _ROW_BYTES)
    work = []
    for kind, stored, by_type in columns:
        router = _Router(routing.owners[kind], num_parts, plan, files.join(folder, stored.file))
        blocks = cut_blocks({t: column.chunks for t, column in by_type.items()}, graph.offsets(kind), block_rows)
        work.append([(router, block) for block in blocks])
    receipts = iter(job.map("shuffle columns", _route_block, [item for items in work for item in items], plan))
    routed = []
    for (_, stored, by_type), items in zip(columns, work, strict=True):
        schema = pa.schema([(stored.name, by_type[stored.types[0]].arrow_type)])
        routed.append(RoutedColumn(stored, TableRuns.of(list(islice(receipts, len(items))), num_parts, schema)))
    return routed


def column_part_groups(routed: list[RoutedColumn], plan: Plan) -> list[range]:
    return part_groups(np.sum([column.runs.bucket_bytes for column in routed], axis=0), plan) if routed else []


def _write_parts(routed: list[RoutedColumn], folder: str, parts: range) -> FileRecords:
    records: FileRecords = {}
    for part in parts:
        for stored, runs in routed:
            with publish_recorded(folder, part_file(part, stored.file), records) as sink:
                write_parquet(sink, runs.schema, runs.read(range(part, part + 1)))
    return records


def move_columns(job: Job, plan: Plan, graph: DenseGraph, routing: Routing, folder: str) -> FileRecords:
    scratch = job.folder("columns")
    routed = route_columns(job, plan, graph, routing, scratch)
    written = job.map("write columns", partial(_write_parts, routed, folder), column_part_groups(routed, plan), plan)
    job.free(scratch)
    return merged(written)
