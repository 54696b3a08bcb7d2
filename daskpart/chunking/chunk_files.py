"""Writes one chunk of one array, streamed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from daskpart.runtime.job import Job
from daskpart.runtime.plan import Needs, Plan
from daskpart.shuffle.grouping import task_groups
from daskpart.sources.chunks import Chunk, rows_between
from daskpart.sources.edges import EdgeChecker
from daskpart.storage.arrow import to_arrow
from daskpart.storage.checksum import FileRecords, merged, publish_recorded
from daskpart.storage.columns import GROUP_BYTES, write_parquet
from daskpart.storage.npy import npy_header

# The formats of edges and of features. DGL reads no NumPy edges and no CSV features.
FILE_FORMATS = {"parquet": ("parquet", "parquet"), "numpy": ("parquet", "numpy"), "csv": ("csv", "numpy")}
GROUP_NEEDS = Needs(row_bytes=GROUP_BYTES)
_OPENING_BYTES = 256 << 10


@dataclass(frozen=True)
class ChunkFile:
    name: str
    file_format: str
    chunks: tuple[Chunk, ...]  # Those that hold its rows.
    rows: range  # Counted through them.
    first_id: int

    @property
    def row_bytes(self) -> int:
        return 32

    def batches(self, plan: Plan) -> Iterator[Any]:
        return rows_between(self.chunks, self.rows.start, self.rows.stop, plan.batch_rows(self.row_bytes))

    def write(self, sink: Any, plan: Plan) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class EdgeFile(ChunkFile):
    checker: EdgeChecker
    type_id: int

    def write(self, sink: Any, plan: Plan) -> None:
        schema = pa.schema([("src", pa.int64()), ("dst", pa.int64())])
        batches = (pa.RecordBatch.from_arrays(self._columns(ends), schema=schema) for ends in self.batches(plan))
        if self.file_format == "parquet":
            write_parquet(sink, schema, batches)
            return
        for batch in batches:
            text = pa.BufferOutputStream()
            csv.write_csv(batch, text, csv.WriteOptions(include_header=False, delimiter=" "))
            sink.write(text.getvalue())

    def _columns(self, ends: tuple[np.ndarray, np.ndarray]) -> list[Any]:
        self.checker.require_nodes(ends, self.type_id, self.chunks)
        return [to_arrow(ids.astype(np.int64, copy=False)) for ids in ends]


@dataclass(frozen=True)
class FeatureFile(ChunkFile):
    feature: str
    dtype: np.dtype
    row_shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    def write(self, sink: Any, plan: Plan) -> None:
        shape = (len(self.rows), *self.row_shape)
        dtype = np.dtype(np.int64) if self.dtype.kind in "Mm" else self.dtype
        batches = (np.ascontiguousarray(rows, self.dtype).view(dtype) for rows in self.batches(plan))
        if self.file_format == "numpy":
            sink.write(npy_header(dtype, shape))
            for rows in batches:
                sink.write(rows)
            return
        schema = pa.schema([(self.feature, self._column(np.empty(0, dtype)).type)], {"shape": str(shape)})
        write_parquet(sink, schema, (pa.RecordBatch.from_arrays([self._column(r)], schema=schema) for r in batches))

    def _column(self, rows: np.ndarray) -> Any:
        """A plain list, the only kind that DGL reads."""
        values = to_arrow(rows.reshape(-1))
        offsets = np.arange(len(rows) + 1, dtype=np.int32) * math.prod(self.row_shape)
        return pa.ListArray.from_arrays(to_arrow(offsets), values) if self.row_shape else values


@dataclass(frozen=True)
class ColumnFile(ChunkFile):
    field: Any
    numbered_as: str | None = None  # The name of a second column, of input IDs.

    def write(self, sink: Any, plan: Plan) -> None:
        schema = pa.schema([self.field, *([(self.numbered_as, pa.int64())] if self.numbered_as else [])])
        write_parquet(sink, schema, self._rows(schema, plan))

    def _rows(self, schema: Any, plan: Plan) -> Iterator[Any]:
        first = self.first_id
        for array in self.batches(plan):
            columns = [array, to_arrow(np.arange(first, first + len(array)))]
            yield pa.RecordBatch.from_arrays(columns[: len(schema)], schema=schema)
            first += len(array)


def _write_group(folder: str, plan: Plan, group: Sequence[ChunkFile]) -> FileRecords:
    records: FileRecords = {}
    for file in group:
        with publish_recorded(folder, file.name, records) as sink:
            file.write(sink, plan)
    return records


def write_files(job: Job, plan: Plan, chunk_files: Sequence[ChunkFile], folder: str) -> FileRecords:
    sizes = np.array([len(file.rows) * file.row_bytes + _OPENING_BYTES for file in chunk_files], np.int64)
    groups = [chunk_files[g.start : g.stop] for g in task_groups(sizes, plan)]
    written = job.map("write chunks", partial(_write_group, folder, plan), groups, plan)
    return merged(written)
