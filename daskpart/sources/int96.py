"""Opens the Parquet files of one table, choosing the time unit of its INT96 columns.

INT96 holds any date to the nanosecond. 64 bits of nanoseconds hold only 1677 to 2262, and Arrow wraps other dates
around, so a column that has one is read in microseconds. Footers have no statistics for INT96, so the values are read.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.runtime.read_limits import validate_opening_memory
from daskpart.sources.parquet import ParquetChunk
from daskpart.storage import files
from daskpart.storage.arrow import BATCH_BYTES, is_list, to_numpy

_MAX_NANOSECOND_RANGE = np.iinfo(np.int64).max // 1000 - 1  # In microseconds, on either side of 1970.
_GREGORIAN_START = np.datetime64("1582-10-15", "us").astype(np.int64)


def open_parquet_files(paths: Iterable[str]) -> list[ParquetChunk]:
    """Open files that share their columns. Each INT96 column gets one unit in all of them."""
    chunks = files.each(ParquetChunk.open, paths)
    for name in dict.fromkeys(name for chunk in chunks for name in chunk.int96_units):
        coarse = {chunk.origin: _use_microseconds(chunk, name) for chunk in chunks if name in chunk.int96_units}
        if any(files.each(partial(_exceeds_nanosecond_range, coarse, name), coarse)):
            files.each(partial(_validate_microseconds, coarse, name), coarse)
            chunks = [coarse.get(chunk.origin, chunk) for chunk in chunks]
    return chunks


def _use_microseconds(chunk: ParquetChunk, name: str) -> ParquetChunk:
    validate_opening_memory(chunk.origin, f"the pages of column {name!r}", 2 * chunk.reader_bytes([name]))
    chunk = replace(chunk, int96_units={**chunk.int96_units, name: "us"})
    index = chunk.schema.get_all_field_indices(name)[-1]
    return replace(chunk, schema=chunk.schema.set(index, chunk.read_schema("us").field(index)))


def _list_times(array: Any) -> Iterator[np.ndarray]:
    """Yield the non-null timestamps at any depth of `array`, as integers."""
    if pa.types.is_timestamp(array.type):
        yield to_numpy(array.drop_null(), np.int64)
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _list_times(child)
    elif is_list(array.type) or pa.types.is_map(array.type):
        yield from _list_times(array.values)


def _read_times(chunk: ParquetChunk, name: str, unit: str) -> Iterator[np.ndarray]:
    """Yield the INT96 values of column `name` in `unit`. The batches are the same for every unit."""
    layout = chunk.layouts[name]
    int96_layout = layout._replace(leaves=tuple(leaf for leaf in layout.leaves if leaf.is_int96))
    chunk = replace(chunk, layouts={name: int96_layout}, int96_units={name: unit})
    for (array,) in chunk.read([name], 0, chunk.num_rows, BATCH_BYTES, BATCH_BYTES):
        yield from _list_times(array)


def _exceeds_nanosecond_range(chunks: dict[str, ParquetChunk], name: str, path: str) -> bool:
    return any((np.abs(times) > _MAX_NANOSECOND_RANGE).any() for times in _read_times(chunks[path], name, "us"))


def _validate_microseconds(chunks: dict[str, ParquetChunk], name: str, path: str) -> None:
    streams: Sequence[Iterator[np.ndarray]] = [_read_times(chunks[path], name, unit) for unit in ("us", "ns")]
    for microseconds, nanoseconds in zip(*streams, strict=True):
        if (microseconds * 1000 != nanoseconds).any():  # Both sides wrap around alike.
            raise InputError(
                f"{path}: the INT96 column {name!r} has nanoseconds, and the table has dates outside 1677 to 2262. "
                "No 64-bit time holds both. Round the column to microseconds, or replace those dates by null."
            )
        if chunks[path].has_julian_dates and (microseconds < _GREGORIAN_START).any():
            raise InputError(
                f"{path}: the INT96 column {name!r} has dates before 1582-10-15 in Spark's legacy Julian calendar. "
                "Write it again with spark.sql.parquet.int96RebaseModeInWrite=CORRECTED."
            )
