"""The decoded size of a row group's rows, computed from its pages without expanding any value.

A footer gives only totals, and dictionaries, run lengths and shared prefixes let a small page expand without bound.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from daskpart.sources.parquet_format import kernels
from daskpart.sources.parquet_format.pages import (
    DICTIONARY_ENCODINGS,
    Encoding,
    Page,
    PageType,
    read_page_content,
    read_page_headers,
)
from daskpart.storage.arrow import BATCH_BYTES

_BLOCK_VALUES = 1 << 17
# The rows of a dictionary whose entries are at most this long all count as the longest, so no index is decoded.
_SHORT_ENTRY_BYTES = 128
_RESOLUTION_BYTES = BATCH_BYTES // 8
_EXPANDING_ENCODINGS = {encoding.name for encoding in (*DICTIONARY_ENCODINGS, Encoding.DELTA_BYTE_ARRAY)}

type Decoder = Callable[[int], np.ndarray]  # Returns the given number of further values.


class RowSizes(NamedTuple):
    """The cumulative decoded size of a row group, as a piecewise linear function of the row index."""

    row_indexes: list[int]
    cumulative_bytes: list[int]

    @classmethod
    def from_total(cls, row_count: int, total_bytes: int) -> RowSizes:
        return cls([0, row_count], [0, total_bytes])

    def list_spans(self) -> Iterator[tuple[int, float]]:
        """Yield the row count and the bytes per row of each linear piece."""
        for (start, start_bytes), (stop, stop_bytes) in pairwise(zip(*self, strict=True)):
            yield stop - start, max(1.0, (stop_bytes - start_bytes) / (stop - start))

    @property
    def max_row_bytes(self) -> int:
        return int(max(row_bytes for _, row_bytes in self.list_spans()))


def add_row_sizes(terms: Sequence[RowSizes]) -> RowSizes:
    row_indexes = sorted({row_index for term in terms for row_index in term.row_indexes})
    if len(row_indexes) == 2:  # As in a small file, where NumPy's overhead per call would dominate.
        return RowSizes.from_total(row_indexes[1], sum(term.cumulative_bytes[1] for term in terms))
    cumulative_bytes = np.sum([np.interp(row_indexes, *term) for term in terms], axis=0)
    return RowSizes(row_indexes, cumulative_bytes.astype(np.int64).tolist())


def plan_batches(groups: Iterable[RowSizes], max_rows: int, max_bytes: int) -> Iterator[int]:
    """Yield the row count of each batch of `groups`. Only a batch of one row exceeds `max_bytes`."""
    batch_rows, batch_bytes = 0, 0.0
    for sizes in groups:
        for row_count, row_bytes in sizes.list_spans():
            while row_count:
                count = max(1, min(row_count, max_rows - batch_rows, int((max_bytes - batch_bytes) / row_bytes)))
                if batch_rows and (batch_rows == max_rows or batch_bytes + row_bytes > max_bytes):
                    yield batch_rows
                    batch_rows, batch_bytes = 0, 0.0
                else:
                    batch_rows, batch_bytes = batch_rows + count, batch_bytes + count * row_bytes
                    row_count -= count
    if batch_rows:
        yield batch_rows


def measure_leaf(file: Any, column: Any, descriptor: Any, row_count: int, value_bytes: int, prefetch: bool) -> RowSizes:
    """Measure `column`, a ColumnChunkMetaData whose ColumnSchema is `descriptor`.

    Each value takes `value_bytes`, plus its length if it is a byte array. A page that cannot exceed BATCH_BYTES is not
    decoded: its rows count as equal. With `prefetch` it is read all the same, so that remote reads stay sequential.
    """
    max_bytes = column.num_values * value_bytes
    if column.physical_type == "BYTE_ARRAY":
        can_expand = not _EXPANDING_ENCODINGS.isdisjoint(column.encodings)
        max_bytes += column.total_uncompressed_size * (column.num_values if can_expand else 1)
    if max_bytes <= BATCH_BYTES:
        return RowSizes.from_total(row_count, max_bytes)
    scanner = _LeafScanner(file, column, descriptor, value_bytes)
    for page in read_page_headers(file, column):
        if not scanner.add_page(page) and prefetch:
            file.read_at(page.compressed_bytes, page.offset)
    return scanner.finish(row_count)


class _LeafScanner:
    """Accumulates breakpoints: the index of a row, and the decoded bytes before it."""

    def __init__(self, file: Any, column: Any, descriptor: Any, value_bytes: int) -> None:
        self._file, self._column, self._value_bytes = file, column, value_bytes
        self._max_levels = descriptor.max_repetition_level, descriptor.max_definition_level
        self._entry_lengths, self._max_entry_bytes = np.empty(0, np.int32), 0
        self._offsets: dict[int, int] = {}  # By row index, in ascending order.
        self._row_count = self._total_bytes = 0

    def add_page(self, page: Page) -> bool:
        """Return whether the content of `page` was read."""
        if page.page_type == PageType.DICTIONARY:
            if self._column.physical_type != "BYTE_ARRAY":
                return False
            _, content = read_page_content(self._file, page, self._column.compression)
            self._entry_lengths = _open_plain_lengths(content)(min(page.value_count, len(content)))
            self._max_entry_bytes = int(self._entry_lengths.max(initial=0))
        elif (length_bytes := self._get_max_length_bytes(page)) is not None:
            self._offsets.setdefault(self._row_count, self._total_bytes)
            self._row_count += page.value_count
            self._total_bytes += page.value_count * self._value_bytes + length_bytes
            return False
        else:
            self._decode_page(page)
        return True

    def finish(self, row_count: int) -> RowSizes:
        if self._row_count != row_count:
            raise ValueError(f"{self._column.path_in_schema!r} has {self._row_count:,} rows, not {row_count:,}.")
        self._offsets[row_count] = self._total_bytes
        return RowSizes(list(self._offsets), list(self._offsets.values()))

    def _get_max_length_bytes(self, page: Page) -> int | None:
        """Return a bound on the summed lengths in `page`, or None if its header is not enough to plan batches."""
        if self._max_levels[0] or page.encoding == Encoding.DELTA_BYTE_ARRAY:
            return None
        if page.encoding in DICTIONARY_ENCODINGS:
            return page.value_count * self._max_entry_bytes if self._max_entry_bytes <= _SHORT_ENTRY_BYTES else None
        return page.uncompressed_bytes if page.uncompressed_bytes <= BATCH_BYTES else None

    def _decode_page(self, page: Page) -> None:
        level_data, content = read_page_content(self._file, page, self._column.compression)
        levels = []
        for max_level, encoding, size in zip(self._max_levels, page.level_encodings, page.level_bytes, strict=True):
            bit_width, packed_count = max_level.bit_length(), 0
            if page.page_type == PageType.DATA_V2 or not max_level:
                data, level_data = level_data[:size], level_data[size:]
            elif encoding == Encoding.BIT_PACKED:
                packed_count = page.value_count
                data, content = np.split(content, [-(-packed_count * bit_width // 8)])
            else:
                data, content = np.split(content[4:], [int.from_bytes(content[:4], "little")])
            levels.append(_HybridDecoder(data, bit_width, packed_count))
        repetition_levels, definition_levels = levels
        decode_lengths = self._open_lengths(page, content) if self._column.physical_type == "BYTE_ARRAY" else None
        for start in range(0, page.value_count, _BLOCK_VALUES):
            count = min(_BLOCK_VALUES, page.value_count - start)
            row_starts = repetition_levels.find_zeros(count)
            offsets, block_bytes = row_starts * self._value_bytes, count * self._value_bytes
            if decode_lengths is not None:
                is_defined = definition_levels.decode_values(count) == self._max_levels[1]
                lengths = np.zeros(count + 1, np.int64)
                lengths[1:][is_defined] = decode_lengths(int(np.count_nonzero(is_defined)))
                np.cumsum(lengths, out=lengths)
                offsets, block_bytes = offsets + lengths[row_starts], block_bytes + int(lengths[-1])
            if len(offsets):
                self._add_rows(self._total_bytes + offsets)
            self._total_bytes += block_bytes

    def _add_rows(self, offsets: np.ndarray) -> None:
        """Keep the first and last offset, and both ends of each row that crosses a multiple of the resolution."""
        crossings = np.flatnonzero(np.diff(offsets // _RESOLUTION_BYTES)).tolist()
        for index in sorted({0, len(offsets) - 1, *crossings, *(index + 1 for index in crossings)}):
            self._offsets.setdefault(self._row_count + index, int(offsets[index]))
        self._row_count += len(offsets)

    def _open_lengths(self, page: Page, content: np.ndarray) -> Decoder:
        if page.encoding == Encoding.PLAIN or not len(content):
            return _open_plain_lengths(content)
        if page.encoding in DICTIONARY_ENCODINGS:
            indexes = _HybridDecoder(content[1:], int(content[0]))
            return lambda count: self._entry_lengths[indexes.decode_values(count)]
        lengths = np.zeros(page.value_count, np.int32)
        offset = kernels.add_delta_values(content, 0, lengths)
        if page.encoding == Encoding.DELTA_BYTE_ARRAY:  # Those were the lengths of the prefixes.
            kernels.add_delta_values(content, offset, lengths)

        def take_lengths(count: int) -> np.ndarray:
            nonlocal lengths
            taken, lengths = np.split(lengths, [count])
            return taken

        return take_lengths


class _HybridDecoder:
    """Reads the RLE/bit-packed hybrid encoding. Each call consumes `count` further values."""

    def __init__(self, data: np.ndarray, bit_width: int, packed_count: int = 0) -> None:
        """`packed_count` values at the start of `data` are bit-packed, without a run header."""
        self._data, self._bit_width = data, bit_width
        self._state = np.array([0, packed_count, 0, bit_width], np.int64)

    def decode_values(self, count: int) -> np.ndarray:
        values = np.zeros(count, np.int32)
        if self._bit_width:
            kernels.decode_hybrid(self._data, self._bit_width, self._state, values)
        return values

    def find_zeros(self, count: int) -> np.ndarray:
        if not self._bit_width:
            return np.arange(count)
        indexes = np.empty(count, np.int64)
        return indexes[: kernels.find_hybrid_zeros(self._data, self._bit_width, self._state, indexes)]


def _open_plain_lengths(data: np.ndarray) -> Decoder:
    offset = 0

    def decode_lengths(count: int) -> np.ndarray:
        nonlocal offset
        lengths = np.empty(count, np.int32)
        offset = kernels.decode_plain_lengths(data, offset, lengths)
        return lengths

    return decode_lengths
