"""The pages of a column chunk: their headers, their content, and the memory that Arrow needs to decode them."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskpart.sources.parquet_format import kernels
from daskpart.storage.arrow import BATCH_BYTES

_HEADER_BYTES = 256  # Statistics can make a header longer.
_MAX_HEADER_BYTES = 16 << 20  # Arrow's limit.
# Arrow's decoders hold a pointer, a length and an offset for each dictionary entry, and two lengths for each value of
# a delta-encoded page.
_DICTIONARY_ENTRY_BYTES, _DELTA_VALUE_BYTES = 20, 8
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}
_HADOOP_FRAME = struct.Struct(">II")


class PageType(IntEnum):
    DATA = 0
    DICTIONARY = 2
    DATA_V2 = 3


class Encoding(IntEnum):
    PLAIN = 0
    PLAIN_DICTIONARY = 2
    BIT_PACKED = 4
    DELTA_LENGTH_BYTE_ARRAY = 6
    DELTA_BYTE_ARRAY = 7
    RLE_DICTIONARY = 8


DICTIONARY_ENCODINGS = (Encoding.PLAIN_DICTIONARY, Encoding.RLE_DICTIONARY)
DELTA_ENCODINGS = (Encoding.DELTA_LENGTH_BYTE_ARRAY, Encoding.DELTA_BYTE_ARRAY)
_DELTA_ENCODING_NAMES = {encoding.name for encoding in DELTA_ENCODINGS}
# For each page type: the field of PageHeader that describes it, and the field of that struct with the encoding.
_HEADER_FIELDS: dict[int, tuple[int, int]] = {
    PageType.DATA: (5, 2),
    PageType.DICTIONARY: (7, 2),
    PageType.DATA_V2: (8, 4),
}
# By field ID and inner field ID. A header without its required sizes is invalid, and `is_compressed` defaults to true.
_DEFAULT_FIELDS = np.array([[-1, 0, 0, 0, 0, 0, 0, 1]] * 9, np.int64)


class Page(NamedTuple):
    page_type: int
    offset: int  # Of the content, in the file.
    compressed_bytes: int
    uncompressed_bytes: int
    value_count: int  # With nulls and empty lists.
    encoding: int
    level_encodings: tuple[int, int]  # Version 1: of the repetition and the definition levels.
    level_bytes: tuple[int, int]  # Version 2: likewise. These precede the values, and are never compressed.
    is_compressed: bool


def get_byte_range(column: Any) -> range:
    """Return where the pages of `column`, a ColumnChunkMetaData, are in the file."""
    offset = min(filter(None, (column.dictionary_page_offset, column.data_page_offset)), default=0)
    return range(offset, offset + column.total_compressed_size)


def read_page_headers(file: Any, column: Any) -> Iterator[Page]:
    """Yield the dictionary and data pages of `column`, a ColumnChunkMetaData."""
    byte_range, remaining_values = get_byte_range(column), column.num_values
    offset = byte_range.start
    while remaining_values > 0 and offset in byte_range:
        fields, offset = _read_page_header(file, offset)
        page_type, uncompressed_bytes, compressed_bytes = fields[1][0], fields[2][0], fields[3][0]
        if min(uncompressed_bytes, compressed_bytes) < 0 or compressed_bytes > len(byte_range):
            raise ValueError(f"The page at byte {offset:,} has an invalid size.")
        if page_type in _HEADER_FIELDS:
            header_id, encoding_id = _HEADER_FIELDS[page_type]
            header = fields[header_id]
            if header[1] < 0 or (header[1] > remaining_values and page_type != PageType.DICTIONARY):
                raise ValueError(f"The page at byte {offset:,} has an invalid value count.")
            sizes = compressed_bytes, uncompressed_bytes, header[1]
            levels = (header[4], header[3]), (header[6], header[5])
            yield Page(page_type, offset, *sizes, header[encoding_id], *levels, bool(header[7]))
            remaining_values -= header[1] * (page_type != PageType.DICTIONARY)
        offset += compressed_bytes


def _read_page_header(file: Any, offset: int) -> tuple[list[list[int]], int]:
    """Return the fields of the PageHeader at `offset`, and the offset after it."""
    length = _HEADER_BYTES
    while True:
        fields = _DEFAULT_FIELDS.copy()
        try:
            data = np.frombuffer(file.read_at(length, offset), np.uint8)
            header_bytes = kernels.scan_thrift_value(data, 0, kernels.STRUCT, fields)
            return fields.tolist(), offset + header_bytes
        except IndexError:
            if (length := 16 * length) > _MAX_HEADER_BYTES:
                raise


def read_page_content(file: Any, page: Page, compression: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels that a version 2 page stores apart, and the rest of `page`, decompressed."""
    level_bytes = sum(page.level_bytes)
    stored = memoryview(file.read_at(page.compressed_bytes, page.offset))
    content, size = stored[level_bytes:], page.uncompressed_bytes - level_bytes
    if compression != "UNCOMPRESSED" and page.is_compressed and size:
        content = decompress_page(content, size, compression).toreadonly()
    return np.frombuffer(stored[:level_bytes], np.uint8), np.frombuffer(content, np.uint8)


def decompress_page(content: memoryview, size: int, compression: str) -> memoryview:
    """`compression` is Arrow's name for the codec. It has none for the deprecated LZ4 in Hadoop's frames."""
    if compression in _CODECS:
        return memoryview(pa.decompress(content, size, _CODECS[compression], memory_pool=pa.system_memory_pool()))
    output, offset = bytearray(), 0
    while offset < len(content):
        block_size, stored_size = _HADOOP_FRAME.unpack_from(content, offset)
        offset += _HADOOP_FRAME.size + stored_size
        if offset > len(content) or block_size > size:  # Old writers stored one block without a frame.
            return decompress_page(content, size, "LZ4")
        output += decompress_page(content[offset - stored_size : offset], block_size, "LZ4")
    return memoryview(output)


class PageMemory(NamedTuple):
    decoder_bytes: int  # What Arrow holds to decode the column chunk.
    page_bytes: int  # The largest page whose header was read, uncompressed.


def get_max_decoder_bytes(column: Any) -> int:
    """Return an upper bound from the footer alone, which assumes that `column` is one page."""
    has_delta_lengths = not _DELTA_ENCODING_NAMES.isdisjoint(column.encodings)
    length_bytes = _DELTA_VALUE_BYTES * column.num_values * has_delta_lengths
    return column.total_compressed_size + 2 * column.total_uncompressed_size + length_bytes


def measure_page_memory(file: Any, column: Any, allowance: int) -> PageMemory:
    """Read the page headers of `column` until its remaining pages together fit in `allowance` bytes."""
    remaining_bytes = get_max_decoder_bytes(column)
    compressed_bytes = page_bytes = second_page_bytes = dictionary_bytes = length_bytes = 0
    for page in read_page_headers(file, column):
        page_length_bytes = _DELTA_VALUE_BYTES * page.value_count * (page.encoding in DELTA_ENCODINGS)
        length_bytes = max(length_bytes, page_length_bytes)
        compressed_bytes = max(compressed_bytes, page.compressed_bytes)
        _, second_page_bytes, page_bytes = sorted([second_page_bytes, page_bytes, page.uncompressed_bytes])
        if page.page_type == PageType.DICTIONARY:
            entry_bytes = _DICTIONARY_ENTRY_BYTES * (column.physical_type.endswith("BYTE_ARRAY"))
            dictionary_bytes = page.uncompressed_bytes + entry_bytes * page.value_count
        remaining_bytes -= page.compressed_bytes + 2 * page.uncompressed_bytes + page_length_bytes
        if remaining_bytes <= allowance:
            break
    buffer_bytes = compressed_bytes + page_bytes * (column.compression != "UNCOMPRESSED") + length_bytes
    # Arrow allocates a page's buffer before it frees the previous one. A task's minimum allows for a small one.
    buffer_bytes += second_page_bytes * (second_page_bytes > BATCH_BYTES)
    return PageMemory(max(dictionary_bytes + buffer_bytes, min(remaining_bytes, allowance)), page_bytes)
