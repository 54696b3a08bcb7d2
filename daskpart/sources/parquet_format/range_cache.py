"""A remote file whose column chunks are fetched once, although they are measured and then decoded."""

import io
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from daskpart.storage import files

MAX_CACHED_BYTES = 16 << 20


class RangeCachedFile(io.RawIOBase):
    """Fetches the first MAX_CACHED_BYTES of `byte_ranges`. Other reads go to `file`, an Arrow file open on `path`."""

    def __init__(self, path: str, file: Any, byte_ranges: Iterable[range]) -> None:
        self._file, self._position, free_bytes = file, 0, MAX_CACHED_BYTES
        self._ranges: list[files.Range] = []
        for byte_range in sorted(byte_ranges, key=lambda byte_range: byte_range.start):
            if length := min(free_bytes, len(byte_range)):
                self._ranges.append(files.Range(path, byte_range.start, memoryview(bytearray(length))))
                free_bytes -= length
        files.read_ranges(self._ranges)

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self._position if whence == io.SEEK_CUR else self._file.size()
        self._position = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        index = bisect_right(self._ranges, self._position, key=lambda cached: cached.offset) - 1
        if index >= 0 and self._position + size <= (cached := self._ranges[index]).stop:
            content = bytes(cached.target[self._position - cached.offset :][:size])
        else:
            content = self._file.read_at(size, self._position)
        self._position += len(content)
        return content
