"""Tables in scratch. Each column of each batch is an Arrow stream of its own, so that it can be read alone.

A segment starts with the file offsets of its columns and of its end, so the driver holds nothing for each column.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from daskpart.graph.ids import offsets_of
from daskpart.sources.table_files import TableFile
from daskpart.storage import files
from daskpart.storage.arrow import BATCH_BYTES, decoded, joined_up_to


class Segment(NamedTuple):
    path: str
    num_rows: int
    offset: int
    column_count: int


class SpillWriter:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._file, self._size = path, file, 0

    def write(self, columns: Sequence[Any]) -> Segment:
        streams = list(map(_serialize_column, columns))
        segment = Segment(self._path, len(columns[0]), self._size, len(columns))
        offsets = offsets_of([stream.size for stream in streams])
        offsets += self._size + offsets.nbytes
        for content in (files.as_bytes(offsets), *streams):
            self._file.write(content)
        self._size = int(offsets[-1])
        return segment


def _serialize_column(column: Any) -> Any:
    batch, sink = pa.RecordBatch.from_arrays([column], [""]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return sink.getvalue()


@contextmanager
def spilling(path: str) -> Iterator[SpillWriter]:
    with files.publish(path) as file:
        yield SpillWriter(path, file)


@dataclass(frozen=True)
class SpilledTable(TableFile):
    segments: tuple[Segment, ...]  # Of a few megabytes each.

    @cached_property
    def entry_points(self) -> Sequence[int]:
        return offsets_of([segment.num_rows for segment in self.segments]).tolist()

    def read(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int, batch_bytes: int = 0
    ) -> Iterator[list[Any]]:
        wanted = self.segments[slice(*np.searchsorted(self.entry_points, [start, stop]))]
        # Short segments, such as a rare relation's, are joined: each batch has its cost further on.
        for batch in joined_up_to(self._batches(names, wanted), BATCH_BYTES // 4):
            for first in range(0, len(batch), batch_rows):
                yield batch.slice(first, batch_rows).columns

    def _batches(self, names: Sequence[str], wanted: Sequence[Segment]) -> Iterator[Any]:
        indexes = list(map(self.schema.get_field_index, names))
        for path, segments in groupby(wanted, lambda segment: segment.path):
            with files.open_read(path) as file:
                for segment in segments:
                    offsets = np.empty(segment.column_count + 1, np.int64)
                    files.read_into(file, segment.offset, offsets)
                    columns = [self.typed(_column(file, offsets, i), n) for i, n in zip(indexes, names, strict=True)]
                    yield pa.RecordBatch.from_arrays(columns, list(names))

    def typed(self, stored: Any, name: str) -> Any:
        return stored


def _column(file: BinaryIO, offsets: np.ndarray, index: int) -> Any:
    stream = np.empty(offsets[index + 1] - offsets[index], np.uint8)
    files.read_into(file, int(offsets[index]), stream)
    return pa.ipc.open_stream(pa.py_buffer(stream)).read_next_batch().column(0)


def spilled_table(origin: str, schema: Any, segments: Sequence[Segment]) -> SpilledTable:
    return SpilledTable(origin, sum(segment.num_rows for segment in segments), schema, tuple(segments))


def without_dictionary(column: Any) -> Any:
    """A slice of a dictionary array would take the whole dictionary along."""
    return decoded(column) if isinstance(column, pa.DictionaryArray) else column


def spill_table(table: TableFile, path: str) -> SpilledTable:
    with spilling(path) as spill:
        batches = table.read(table.schema.names, 0, table.num_rows, BATCH_BYTES, BATCH_BYTES)
        segments = [spill.write(list(map(without_dictionary, columns))) for columns in batches]
    return spilled_table(table.origin, table.schema, segments)
