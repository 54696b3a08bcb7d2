"""What a glance at a file tells where it has no footer, or the footer has no sizes. This alone reads input."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.sources.features import Column
from daskpart.sources.table_files import ArrowRows, TableFile
from daskpart.sources.tables.dask_frames import DaskFrame
from daskpart.sources.tables.table import Table
from daskpart.sources.text.streams import codec_of, open_text
from daskpart.sources.text.table import TextFile
from daskpart.sources.text.values import converted, kinds_in, type_for
from daskpart.storage import files

_SAMPLE_ROWS = 1024
_WINDOW_BYTES = 64 << 10
_WINDOWS = 8
_MAX_ROW_BYTES = 16 << 20
# Nothing tells a Dask DataFrame's length short of computing it.
PARTITION_ROWS = 1 << 20
# For a value of no fixed width, where there is none to look at.
_UNSEEN_BYTES = 16


@dataclass(frozen=True)
class SampledFile(TableFile):
    """Rows that will be in scratch, with an estimated count. Reading gives only the first few."""

    sample: Any  # An Arrow table.

    def read(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int, batch_bytes: int = 0
    ) -> Iterator[list[Any]]:
        yield [self.sample[name].combine_chunks() for name in names]


def estimated_lines(paths: Sequence[str]) -> int:
    """From a few windows of a few of the files."""
    chosen = paths[:: -(-len(paths) // _WINDOWS)] if paths else []
    density = sum(map(_lines_in, chosen)) / max(1, sum(map(files.size, chosen)))
    return round(density * sum(map(files.size, paths)))


def _lines_in(path: str) -> float:
    size, whole = files.size(path), _WINDOWS * _WINDOW_BYTES
    if size > whole and codec_of(path) is None:  # Lines grow longer along a sorted file, so its start is not enough.
        starts = [(size - _WINDOW_BYTES) * (2 * i + 1) // (2 * _WINDOWS) for i in range(_WINDOWS)]
        return size * sum(_text(path, start, _WINDOW_BYTES).count(b"\n") for start in starts) / whole
    text = _text(path, 0, whole + 1)
    return text.count(b"\n") * (max(1.0, size / len(zlib.compress(text))) if len(text) > whole else 1)


def _text(path: str, start: int, size: int) -> bytes:
    with open_text(path, start) as file:
        return file.read(size)


def sampled_text(text_files: Sequence[TextFile], keys: Sequence[str]) -> SampledFile:
    """One table's text files, as one."""
    with_rows = [(file, file.rows) for file in text_files if file.rows is not None]
    first, columns = text_files[0], [pa.nulls(0, pa.string())] * len(text_files[0].schema)
    if with_rows:
        first, rows = with_rows[0]
        columns = next(rows.read(_WINDOW_BYTES, _MAX_ROW_BYTES), columns)
    found = [kinds_in(column, name in keys) for name, column in zip(first.schema.names, columns, strict=True)]
    sample = pa.table([converted(kept, type_for(kinds)) for kinds, kept in found], names=first.schema.names)
    lines = estimated_lines([rows.path for _, rows in with_rows]) - sum(r.first.number - 1 for _, r in with_rows)
    return SampledFile(first.origin, max(len(sample), lines), sample.schema, sample)


def sampled_frame(frame: DaskFrame) -> list[TableFile]:
    if frame.computed.partitions is not None:
        return frame.computed.partitions
    return [
        SampledFile(frame.origin, PARTITION_ROWS, frame.schema, frame.schema.empty_table())
    ] * frame.frame.npartitions


def first_values(table: Table, name: str) -> Any:
    """An Arrow array, which may be empty."""
    return _first_batch(Column(table.files[0].type_of(name), tuple(ArrowRows.of(f, name, None) for f in table.files)))


def _first_batch(column: Column) -> Any:
    batches = (batch for c in column.chunks if c.num_rows for batch in c.read(0, c.num_rows, _SAMPLE_ROWS))
    return next(batches, pa.nulls(0, column.arrow_type))


def value_bytes(values: Any) -> float:
    if len(values):
        return values.nbytes / len(values)
    return values.type.bit_width / 8 if pa.types.is_primitive(values.type) else _UNSEEN_BYTES


def column_row_bytes(column: Column) -> float:
    return value_bytes(_first_batch(column))


def counts_up(values: Any, first: int) -> bool:
    return pa.types.is_integer(values.type) and values.to_pylist() == (first + np.arange(len(values))).tolist()
