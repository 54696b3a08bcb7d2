"""Parquet files, read in bounded memory whatever their footers, row groups, pages and values."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.errors import InputError
from daskpart.runtime.read_limits import validate_row_bytes
from daskpart.shuffle.grouping import consecutive_groups
from daskpart.sources.parquet_format.columns import LEAF_BYTES, ColumnLayout, Leaf, add_row_groups, describe_columns
from daskpart.sources.parquet_format.footer import (
    FooterSegment,
    estimate_parse_bytes,
    open_footer,
    open_reader,
    read_metadata,
)
from daskpart.sources.parquet_format.pages import PageMemory, get_byte_range, get_max_decoder_bytes, measure_page_memory
from daskpart.sources.parquet_format.range_cache import MAX_CACHED_BYTES, RangeCachedFile
from daskpart.sources.parquet_format.row_sizes import RowSizes, add_row_sizes, measure_leaf, plan_batches
from daskpart.sources.table_files import TableFile
from daskpart.storage import files
from daskpart.storage.arrow import plain_type

# Shared out among the columns being read.
_BUFFER_BYTES = 1 << 20
_MIN_BUFFER_BYTES = 16 << 10
# A remote file of this size is fetched whole: one request, not those for its size, its footer and each column.
_SMALL_BYTES = 1 << 20
# Each page header of a remote file costs a request, so its leaves may together be overestimated by this much instead.
_REMOTE_ALLOWANCE_BYTES = 64 << 20
_REMOTE_THREADS = 8
# Small row groups are measured, and then read, together up to this size.
_RUN_BYTES = 16 << 20


@contextmanager
def _open_file(path: str, is_small: bool = False) -> Iterator[Any]:
    """Yield an Arrow file. Errors in decoding it become InputError."""
    try:
        if not files.is_remote(path):
            file = pa.OSFile(path)
        else:
            file = pa.BufferReader(files.read_bytes(path)) if is_small else pa.PythonFile(files.open_read(path), "r")
        with file:
            yield file
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except InputError:
        raise
    except (ValueError, IndexError, EOFError, struct.error, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error} Write or copy it again.") from error


@dataclass(frozen=True)
class ParquetChunk(TableFile):
    group_offsets: tuple[int, ...]
    footer_segments: tuple[FooterSegment | None, ...]
    layouts: Mapping[str, ColumnLayout]
    int96_units: Mapping[str, str]  # For each column with INT96 times, the unit that they are read in.
    has_julian_dates: bool  # Spark wrote the INT96 times before 1582-10-15 in the Julian calendar.
    extremes: Mapping[str, tuple[int, int]]  # Of integer and whole decimal columns, as the writer claims.
    is_small: bool

    @property
    def own_paths(self) -> list[str]:
        return [self.origin]

    @classmethod
    def open(cls, path: str) -> ParquetChunk:
        """INT96 times are read in nanoseconds: `sources.int96.open_parquet_files` chooses a unit that holds them."""
        with _open_file(path) as file:
            segments, reader = open_footer(file, path)
            metadata, schema = reader.metadata, reader.schema_arrow
            leaf_count = max(1, metadata.num_columns)
            allowance = max(LEAF_BYTES, _REMOTE_ALLOWANCE_BYTES // leaf_count * files.is_remote(path))
            measure_pages = partial(_measure_pages, path, allowance)
            layouts, row_counts = describe_columns(schema, metadata.schema), []
            extremes: dict[str, tuple[int, int]] = {}
            integers = [field.name for field in schema if _is_integral(field.type)]
            for index, segment in enumerate(segments):
                metadata = read_metadata(file, segment) if index else metadata
                groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
                row_counts += [group.num_rows for group in groups]
                layouts = {name: add_row_groups(layout, groups, measure_pages) for name, layout in layouts.items()}
                for name in integers:
                    bounds = [*extremes.get(name, ()), *_list_extremes(groups, layouts[name].leaves[0])]
                    extremes |= {name: (min(bounds), max(bounds))} if bounds else {}
            is_small = file.size() <= _SMALL_BYTES
        int96_units = {name: "ns" for name, layout in layouts.items() if any(leaf.is_int96 for leaf in layout.leaves)}
        offsets, is_julian = tuple(accumulate(row_counts, initial=0)), bool(int96_units) and _has_julian_dates(metadata)
        return cls(
            path, offsets[-1], schema, offsets, tuple(segments), layouts, int96_units, is_julian, extremes, is_small
        )

    @property
    def entry_points(self) -> Sequence[int]:
        return self.group_offsets

    def reader_bytes(self, names: Sequence[str]) -> int:
        footer_bytes = max(map(estimate_parse_bytes, self.footer_segments))
        layouts = [self.layouts[name] for name in names]
        variable_bytes = sum(layout.stored_bytes for layout in layouts if layout.has_variable_rows)
        cached_bytes = min(MAX_CACHED_BYTES, variable_bytes) * self._uses_range_cache
        return footer_bytes + cached_bytes + sum(layout.reader_bytes for layout in layouts)

    @property
    def _uses_range_cache(self) -> bool:
        return files.is_remote(self.origin) and not self.is_small

    def read(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int, batch_bytes: int = 0
    ) -> Iterator[list[Any]]:
        # Arrow takes one INT96 unit for all the columns of a reader.
        leaf_indexes: dict[str, set[int]] = {}
        for name in names:
            indexes = (leaf.column_index for leaf in self.layouts[name].leaves)
            leaf_indexes.setdefault(self.int96_units.get(name, "ns"), set()).update(indexes)
        leaves = frozenset(leaf for name in names for leaf in self.layouts[name].leaves)
        with _open_file(self.origin, self.is_small) as uncached_file:
            for metadata, groups in self._list_runs(uncached_file, start, stop):
                self._release_large_pages(names)
                file = uncached_file
                row_counts: Iterator[int] = repeat(batch_rows)
                if batch_bytes:
                    if self._uses_range_cache:
                        byte_ranges = _list_variable_ranges(metadata, groups, leaves)
                        file = pa.PythonFile(RangeCachedFile(self.origin, file, byte_ranges), "r")
                    sizes = [self._get_row_sizes(file, metadata, group, leaves) for group in groups]
                    location = f"{self.origin}, column {', '.join(map(repr, names))}"
                    validate_row_bytes(location, max(group_sizes.max_row_bytes for group_sizes in sizes))
                    row_counts = plan_batches(sizes, batch_rows, batch_bytes)
                for columns in _read_run(file, metadata, groups, leaf_indexes, row_counts):
                    self._release_large_pages(names)
                    yield [columns[name] for name in names]

    def _release_large_pages(self, names: Sequence[str]) -> None:
        """Arrow's allocator otherwise keeps each freed page buffer resident for a while."""
        if any(self.layouts[name].page_bytes > LEAF_BYTES for name in names):
            pa.default_memory_pool().release_unused()

    def read_schema(self, int96_unit: str) -> Any:
        with _open_file(self.origin, self.is_small) as file:
            metadata = read_metadata(file, self.footer_segments[0])
            return open_reader(file, metadata=metadata, coerce_int96_timestamp_unit=int96_unit).schema_arrow

    def measure_max_row_bytes(self, name: str) -> int:
        """Return the decoded size of the largest row of column `name`. This reads the column's pages."""
        with _open_file(self.origin, self.is_small) as file:
            runs, leaves = self._list_runs(file, 0, self.num_rows), self.layouts[name].leaves
            sizes = (self._measure_group(file, metadata, group, leaves) for metadata, run in runs for group in run)
            return max((group_sizes.max_row_bytes for group_sizes in sizes), default=0)

    def _list_runs(self, file: Any, start: int, stop: int) -> Iterator[tuple[Any, list[int]]]:
        """Yield a footer segment's metadata and indexes of its row groups, from row `start` to row `stop`."""
        first, last = bisect_right(self.group_offsets, start) - 1, bisect_left(self.group_offsets, stop)
        segment_start, schema = 0, _remove_dictionaries(self.schema)
        for segment in self.footer_segments:
            count = len(self.group_offsets) - 1 if segment is None else segment.group_count
            if indexes := range(max(0, first - segment_start), min(count, last - segment_start)):
                metadata = read_metadata(file, segment, schema)
                row_groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
                offsets = self.group_offsets[segment_start : segment_start + count + 1]
                if [group.num_rows for group in row_groups] != [end - begin for begin, end in pairwise(offsets)]:
                    raise InputError(f"{self.origin} changed while it was being read. Run again once it is complete.")
                groups = [index for index in indexes if row_groups[index].num_rows]
                group_bytes = np.array([row_groups[index].total_byte_size for index in groups], np.int64)
                for run in consecutive_groups(group_bytes, _RUN_BYTES):
                    yield metadata, groups[run.start : run.stop]
            segment_start += count

    @cached_property
    def _measured_sizes(self) -> dict[frozenset[Leaf], RowSizes]:
        return {}

    def _get_row_sizes(self, file: Any, metadata: Any, group_index: int, leaves: frozenset[Leaf]) -> RowSizes:
        """Measuring a small file costs about as much as decoding it, so a job's later passes reuse the result."""
        if not self.is_small or len(self.group_offsets) > 2:
            return self._measure_group(file, metadata, group_index, leaves)
        if leaves not in self._measured_sizes:
            self._measured_sizes[leaves] = self._measure_group(file, metadata, group_index, leaves)
        return self._measured_sizes[leaves]

    def _measure_group(self, file: Any, metadata: Any, group_index: int, leaves: Iterable[Leaf]) -> RowSizes:
        group, terms, fixed_bytes = metadata.row_group(group_index), [], 0
        for index, value_bytes, values_per_row, _ in leaves:
            if values_per_row is None:
                column, descriptor = group.column(index), metadata.schema.column(index)
                prefetch = files.is_remote(self.origin)
                terms.append(measure_leaf(file, column, descriptor, group.num_rows, value_bytes, prefetch))
            else:
                fixed_bytes += value_bytes * values_per_row
        return add_row_sizes([RowSizes.from_total(group.num_rows, group.num_rows * fixed_bytes), *terms])


def _list_variable_ranges(metadata: Any, groups: list[int], leaves: Iterable[Leaf]) -> list[range]:
    indexes = [leaf.column_index for leaf in leaves if leaf.values_per_row is None]
    return [get_byte_range(metadata.row_group(group).column(index)) for group in groups for index in indexes]


def _measure_pages(path: str, allowance: int, columns: list[Any]) -> list[PageMemory]:
    """Read the page headers of those `columns` that may exceed `allowance` bytes; remote ones concurrently."""

    def measure_column(index: int) -> None:
        with _open_file(path) as file:
            memories[index] = measure_page_memory(file, columns[index], allowance)

    memories = [PageMemory(get_max_decoder_bytes(column), 0) for column in columns]
    indexes = [index for index, memory in enumerate(memories) if memory.decoder_bytes > allowance]
    if indexes:
        with ThreadPoolExecutor(_REMOTE_THREADS if files.is_remote(path) else 1) as pool:
            list(pool.map(measure_column, indexes))
    return memories


def _read_run(
    file: Any, metadata: Any, groups: list[int], leaf_indexes: Mapping[str, set[int]], row_counts: Iterator[int]
) -> Iterator[dict[str, Any]]:
    """Yield the columns of each batch. `leaf_indexes` is keyed by INT96 unit."""
    buffer_size = max(_MIN_BUFFER_BYTES, _BUFFER_BYTES // sum(map(len, leaf_indexes.values())))
    # Without `buffer_size`, Arrow holds a whole column chunk.
    options = {"metadata": metadata, "buffer_size": buffer_size, "page_checksum_verification": True}
    readers = {unit: open_reader(file, coerce_int96_timestamp_unit=unit, **options) for unit in leaf_indexes}
    row_count = next(row_counts)
    streams = [
        reader.iter_batches(row_count, groups, sorted(leaf_indexes[unit]), use_threads=False)
        for unit, reader in readers.items()
    ]
    for batches in zip(*streams, strict=True):
        row_count = next(row_counts, 1)
        for reader in readers.values():
            reader.set_batch_size(row_count)
        yield {
            name: column for batch in batches for name, column in zip(batch.schema.names, batch.columns, strict=True)
        }


def _remove_dictionaries(schema: Any) -> Any:
    """Return `schema` without dictionary types, or None if it has none.

    Arrow copies the whole dictionary into each batch of such a column, and adds every value of a PLAIN page to it.
    """
    if not any(map(_has_dictionary, schema.types)):
        return None
    return pa.schema(
        field.with_type(plain_type(field.type)) if _has_dictionary(field.type) else field for field in schema
    )


def _has_dictionary(arrow_type: Any) -> bool:
    children = (arrow_type.field(index).type for index in range(arrow_type.num_fields))
    return pa.types.is_dictionary(arrow_type) or any(map(_has_dictionary, children))


def _is_integral(arrow_type: Any) -> bool:
    return pa.types.is_integer(arrow_type) or (pa.types.is_decimal(arrow_type) and arrow_type.scale == 0)


def _list_extremes(groups: Sequence[Any], leaf: Leaf) -> Iterator[int]:
    for group in groups:
        if (statistics := group.column(leaf.column_index).statistics) and statistics.has_min_max:
            yield from (int(statistics.min), int(statistics.max))


def _has_julian_dates(metadata: Any) -> bool:
    """Spark before 3.1 always used the hybrid calendar for INT96; later versions mark the files that do."""
    entries = metadata.metadata or {}
    version = entries.get(b"org.apache.spark.version", b"3.1")
    return b"org.apache.spark.legacyINT96" in entries or version.startswith((b"2.", b"3.0."))
