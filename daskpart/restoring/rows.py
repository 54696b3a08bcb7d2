"""Brings each part's result rows together with their raw IDs, grouped by ranges of input IDs.

A row is (input ID, key, values...) for a node and (input ID, key, key, values...) for an edge. An edge starts with
the global IDs of its ends, and visits the holder of each to exchange it for the raw ID.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskpart.graph.types import endpoint_types
from daskpart.parts.stored_rows import raw_id_type, stored_input_ids, stored_raw_ids
from daskpart.runtime.job import Job
from daskpart.runtime.plan import Plan
from daskpart.shuffle.tables import TableRuns, write_table_buckets
from daskpart.sources.chunks import Cursor
from daskpart.sources.table_files import TableFile
from daskpart.storage import files
from daskpart.storage.arrow import concatenated, to_arrow, to_numpy
from daskpart.storage.manifest import Kind, part_file
from daskpart.storage.runs import RunReceipt
from daskpart.verification.csc import owned_edges_by_id
from daskpart.verification.stored import StoredOutput

Columns = list[Any]


class _Route(NamedTuple):
    """Rows go to buckets by ranges of one of their columns."""

    column: int
    starts: np.ndarray
    folder: str

    def write(self, name: object, batches: Iterable[Columns], plan: Plan) -> RunReceipt:
        keyed = ((np.searchsorted(self.starts, to_numpy(rows[self.column]), "right") - 1, rows) for rows in batches)
        return write_table_buckets(files.join(self.folder, str(name)), len(self.starts), keyed, plan.batch_bytes)


class _NodeSpan(NamedTuple):
    part: int
    rows: range  # Among the part's nodes of one type.
    first_global_id: int


def raw_id_bytes(output: StoredOutput, ntype: int) -> int:
    """The mean size of one, where that is greatest."""
    if (stored := output.manifest.raw_id_file(ntype)) is None:
        return 8
    paths = (files.join(output.folder, part_file(part, stored.file)) for part in range(output.manifest.num_parts))
    return 8 + max(files.each(_read_mean_row_bytes, paths))


def _read_mean_row_bytes(path: str) -> int:
    """Return the greatest mean row size among the row groups of the Parquet file `path`."""
    with files.open_read(path) as file:
        metadata = pq.read_metadata(file)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)


def key_ntypes(output: StoredOutput, kind: Kind, type_id: int) -> tuple[int, ...]:
    return (type_id,) if kind == "node" else endpoint_types(output.manifest.ntypes, output.manifest.etypes)[type_id]


@dataclass(frozen=True)
class Restorer:
    output: StoredOutput
    kind: Kind
    type_id: int
    plan: Plan
    row_bytes: int

    def gather(self, job: Job, tables: Mapping[int, TableFile], values: Any) -> TableRuns:
        """`values` is the tables' schema."""
        manifest, ends = self.output.manifest, key_ntypes(self.output, self.kind, self.type_id)
        num_ids, span = (
            int(manifest.input_counts(self.kind)[self.type_id]),
            self.plan.sort_bytes // (3 * self.row_bytes),
        )
        spans = [self._spans(ntype) for ntype in ends] if self.kind == "edge" else []
        routes = [
            *(
                _Route(1 + i, np.array([s.first_global_id for s in own]), job.folder("ends"))
                for i, own in enumerate(spans)
            ),
            _Route(0, np.arange(0, max(1, num_ids), max(1, span)), job.folder("results")),
        ]
        types = [pa.int64(), *(pa.int64() if spans else raw_id_type(manifest, ntype) for ntype in ends), *values.types]
        task = partial(self._start, routes[0], job.folder("sort"))
        runs = _runs(job.map("shuffle values", task, list(tables.items()), self.plan), routes[0], types)
        for i, own in enumerate(spans):
            exchange = partial(self._exchange, runs, 1 + i, ends[i], routes[i + 1])
            items = [(bucket, own[bucket]) for bucket in np.flatnonzero(runs.bucket_bytes).tolist()]
            types[1 + i] = raw_id_type(manifest, ends[i])
            runs = _runs(job.map("join raw IDs", exchange, items, self.plan), routes[i + 1], types)
            job.free(routes[i].folder)
        return runs

    @property
    def _batch_rows(self) -> int:
        return self.plan.batch_rows(2 * self.row_bytes)

    def _spans(self, ntype: int) -> list[_NodeSpan]:
        nodes = self.output.manifest.ranges["node"]
        step = max(1, self.plan.sort_bytes // (4 * raw_id_bytes(self.output, ntype)))
        firsts = nodes.offsets[ntype : -1 : nodes.num_types].tolist()
        return [
            _NodeSpan(part, range(start, min(count, start + step)), firsts[part] + start)
            for part, count in enumerate(nodes.counts[:, ntype].tolist())
            for start in range(0, count, step)
        ]

    def _start(self, route: _Route, scratch: str, item: tuple[int, TableFile]) -> RunReceipt:
        return route.write(item[0], self._part_rows(*item, scratch), self.plan)

    def _part_rows(self, part: int, table: TableFile, scratch: str) -> Iterator[Columns]:
        folder, manifest, row = self.output.folder, self.output.manifest, 0
        input_ids = stored_input_ids(folder, manifest, self.kind, part, self.type_id)
        cursors = [
            Cursor(rows for (rows,) in table.read([name], 0, table.num_rows, self._batch_rows))
            for name in table.schema.names
        ]
        if self.kind == "node":
            keys = ([ids] for ids in stored_raw_ids(folder, manifest, part, self.type_id, self._batch_rows))
        else:
            keys = ([to_arrow(ids.astype(np.int64)) for ids in pairs.T] for pairs in self._ends(part, scratch))
        for columns in keys:
            count = len(columns[0])
            ids = to_arrow(input_ids.read(row, row + count).astype(np.int64))
            yield [ids, *columns, *(cursor.take(count) for cursor in cursors)]
            row += count

    def _ends(self, part: int, scratch: str) -> Iterator[np.ndarray]:
        start, stop = self.output.manifest.ranges["edge"].local_offsets(part)[self.type_id : self.type_id + 2].tolist()
        for pairs in owned_edges_by_id(self.output, part, self.plan, scratch):
            own = pairs[max(0, start) : max(0, stop)]
            yield from (own[first : first + self._batch_rows] for first in range(0, len(own), self._batch_rows))
            start, stop = start - len(pairs), stop - len(pairs)

    def _exchange(
        self, runs: TableRuns, column: int, ntype: int, route: _Route, item: tuple[int, _NodeSpan]
    ) -> RunReceipt:
        bucket, (part, rows, first_global_id) = item
        stored = stored_raw_ids(self.output.folder, self.output.manifest, part, ntype, self._batch_rows, rows)
        raw_ids = concatenated(list(stored))

        def batches() -> Iterator[Columns]:
            for batch in runs.read(range(bucket, bucket + 1)):
                for start in range(0, len(batch), self._batch_rows):
                    columns = batch.slice(start, self._batch_rows).columns
                    columns[column] = raw_ids.take(to_arrow(to_numpy(columns[column]) - first_global_id))
                    yield columns

        return route.write(bucket, batches(), self.plan)


def _runs(receipts: list[RunReceipt], route: _Route, types: list[Any]) -> TableRuns:
    return TableRuns.of(receipts, len(route.starts), pa.schema([("", kind) for kind in types]))
