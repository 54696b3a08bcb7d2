"""A file's footer, parsed in segments of consecutive row groups so that its size does not decide the memory used."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskpart.runtime.read_limits import validate_opening_memory
from daskpart.sources.parquet_format import kernels

_MAGIC = b"PAR1"
_TRAILER_BYTES = 8  # The footer's length, then the magic number.
_SIGNATURE_BYTES = 28  # These follow the plaintext footer of a file with encrypted columns.
_TAIL_BYTES = 64 << 10
_SEGMENT_BYTES = 128 << 10
# Peak memory of Arrow's parser for each byte of a footer.
_PARSED_RATIO = 24
_ROW_GROUPS_FIELD, _KEY_VALUE_FIELD = 4, 5
_NO_FIELDS = np.empty((0, 0), np.int64)


class FooterSegment(NamedTuple):
    """Byte ranges of a file that form a valid footer of `group_count` row groups."""

    prefix: range  # The fields before the list of row groups, with the schema.
    groups: range
    suffix: range
    group_count: int


def estimate_parse_bytes(segment: FooterSegment | None) -> int:
    """Return the memory that parsing `segment` takes beyond what a task's minimum already allows."""
    footer_bytes = 0 if segment is None else len(segment.prefix) + len(segment.groups) + len(segment.suffix)
    return _PARSED_RATIO * max(0, footer_bytes - 2 * _SEGMENT_BYTES)


def _locate_footer(file: Any) -> tuple[range, bytes]:
    """Return the footer's byte range, and its last bytes: all of them if it is short."""
    size = file.size()
    tail = file.read_at(min(size, _TAIL_BYTES), max(0, size - _TAIL_BYTES))
    length = int.from_bytes(tail[-_TRAILER_BYTES : -len(_MAGIC)], "little")
    if not tail.endswith(_MAGIC) or length + _TRAILER_BYTES > size:
        raise ValueError("It does not end with a Parquet footer, so it is truncated, encrypted or of another format.")
    stop = size - _TRAILER_BYTES
    return range(stop - length, stop), tail[:-_TRAILER_BYTES][-length:]


class _FooterScanner:
    """Runs Thrift kernels over a sliding window of a footer."""

    def __init__(self, file: Any, path: str, footer: range) -> None:
        self._file, self._path, self._stop = file, path, footer.stop
        self.offset = self._window_offset = footer.start
        self._window = np.frombuffer(b"", np.uint8)

    def advance(self, decode: Callable[..., Any], *arguments: Any) -> list[int]:
        """Call `decode`, whose last result is an offset, at the current offset. Return its other results."""
        while True:
            try:
                result = decode(self._window, self.offset - self._window_offset, *arguments)
            except IndexError:
                buffered_bytes = self._window_offset + len(self._window) - self.offset
                if self.offset + buffered_bytes >= self._stop:
                    raise
                if buffered_bytes > _SEGMENT_BYTES:
                    sizes = buffered_bytes, self._remaining
                    validate_opening_memory(self._path, "its footer", *(_PARSED_RATIO * n for n in sizes))
                length = min(self._remaining, max(8 * _SEGMENT_BYTES, 2 * buffered_bytes))
                self._window = np.frombuffer(self._file.read_at(length, self.offset), np.uint8)
                self._window_offset = self.offset
            else:
                *values, offset = result if isinstance(result, tuple) else (result,)
                self.offset = self._window_offset + offset
                return values

    @property
    def _remaining(self) -> int:
        return self._stop - self.offset


def open_footer(file: Any, path: str) -> tuple[Sequence[FooterSegment | None], Any]:
    """Return the segments of `file`'s footer, or `[None]` if it is small, and a ParquetReader on the first."""
    footer, tail = _locate_footer(file)
    if len(footer) <= 2 * _SEGMENT_BYTES:
        return [None], _parse_footer(_read_whole_footer(file, footer, tail))
    segments = _split_footer(file, path, footer)
    validate_opening_memory(path, "its footer", max(map(estimate_parse_bytes, segments)))
    return segments, _parse_footer(_read_segment(file, segments[0]))


def _split_footer(file: Any, path: str, footer: range) -> list[FooterSegment]:
    scanner = _FooterScanner(file, path, footer)
    field_id, type_code = scanner.advance(kernels.read_field_header, 0)
    while field_id != _ROW_GROUPS_FIELD:
        scanner.advance(kernels.scan_thrift_value, type_code, _NO_FIELDS)
        field_id, type_code = scanner.advance(kernels.read_field_header, field_id)
    prefix = range(footer.start, scanner.offset)
    group_count, _ = scanner.advance(kernels.read_list_header)
    offsets, counts = [scanner.offset], [0]
    for _ in range(group_count):
        if scanner.offset - offsets[-1] >= _SEGMENT_BYTES:
            offsets.append(scanner.offset)
            counts.append(0)
        scanner.advance(kernels.scan_thrift_value, kernels.STRUCT, _NO_FIELDS)
        counts[-1] += 1
    suffix = range(scanner.offset, footer.stop)
    groups = map(range, offsets, [*offsets[1:], suffix.start], strict=True)
    return [FooterSegment(prefix, group_range, suffix, n) for group_range, n in zip(groups, counts, strict=True)]


def read_metadata(file: Any, segment: FooterSegment | None, schema: Any = None) -> Any:
    """Return Arrow's FileMetaData for `segment`, or for the whole footer. `schema` replaces the stored Arrow schema."""
    content = _read_whole_footer(file, *_locate_footer(file)) if segment is None else _read_segment(file, segment)
    if schema is not None:  # A repeated field replaces the earlier one, so this goes before the struct's stop byte.
        content = content[:-1] + _encode_schema_field(schema) + content[-1:]
    return _parse_footer(content).metadata


def open_reader(file: Any, **options: Any) -> Any:
    """Return the ParquetReader that `pq.ParquetFile` wraps, without that class's cost for each file and column."""
    reader = pq.ParquetReader()
    reader.open(file, pre_buffer=False, arrow_extensions_enabled=True, **options)
    return reader


def _read_whole_footer(file: Any, footer: range, tail: bytes) -> bytes:
    return tail if len(tail) == len(footer) else file.read_at(len(footer), footer.start)


def _read_segment(file: Any, segment: FooterSegment) -> bytes:
    prefix, groups, suffix = (file.read_at(len(byte_range), byte_range.start) for byte_range in segment[:3])
    return b"".join([prefix, _encode_list_header(segment.group_count), groups, suffix])


def _parse_footer(content: bytes) -> Any:
    reader = open_reader(pa.BufferReader(b"".join([_MAGIC, content, len(content).to_bytes(4, "little"), _MAGIC])))
    # Arrow aborts the process when the metadata of an encrypted column is accessed.
    if len(content) - reader.metadata.serialized_size == _SIGNATURE_BYTES:
        raise ValueError("It has encrypted columns, which daskpart cannot decrypt.")
    return reader


def _encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)


def _encode_list_header(struct_count: int) -> bytes:
    return bytes([0xF0 | kernels.STRUCT]) + _encode_varint(struct_count)


def _encode_schema_field(schema: Any) -> bytes:
    """Return the footer's key-value field, with `schema` as its only entry."""
    strings = (b"ARROW:schema", b64encode(schema.serialize()))
    entry = b"".join(bytes([0x10 | kernels.BINARY]) + _encode_varint(len(string)) + string for string in strings)
    return bytes([kernels.LIST, 2 * _KEY_VALUE_FIELD]) + _encode_list_header(1) + entry + b"\0"
