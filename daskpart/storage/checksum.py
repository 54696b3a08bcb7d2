"""Output files and their checksums.

CRC-32, because the checksums of separately written ranges combine into that of the whole file.
"""

import io
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from daskpart.storage import files

STAGING = ".daskpart-staging"
_READ_BYTES = 1 << 20
# A long file is handed to the disk in steps of this size while it is still being written.
_FLUSH_BYTES = 32 << 20


class FileRecord(NamedTuple):
    size: int = 0
    crc32: int = 0

    def extended(self, data: Any) -> FileRecord:
        return FileRecord(self.size + memoryview(data).nbytes, zlib_ng.crc32(data, self.crc32))

    def followed_by(self, other: FileRecord) -> FileRecord:
        crc32 = zlib_ng.crc32_combine(self.crc32, other.crc32, other.size)
        return FileRecord(self.size + other.size, crc32)


# Keyed by path, relative to the output folder.
FileRecords = dict[str, FileRecord]


def merged(written: Iterable[FileRecords]) -> FileRecords:
    return {name: record for records in written for name, record in records.items()}


class RecordingFile(io.RawIOBase):
    """A write-only stream that knows the size and checksum of what went through it."""

    def __init__(self, file: BinaryIO, is_for_disk: bool = False) -> None:
        self._file, self._is_for_disk, self._flushed = file, is_for_disk, 0
        self.record = FileRecord()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.record.size

    def write(self, data: Any) -> int:
        if isinstance(data, np.ndarray):
            data = files.as_bytes(data)
        self.record = self.record.extended(data)
        written = self._file.write(data)
        if self.record.size - self._flushed >= _FLUSH_BYTES:
            self.start_flush()
        return written

    def start_flush(self) -> None:
        if self._is_for_disk and self.record.size >= files.EARLY_FLUSH_BYTES:
            self._file.flush()
            # Going over earlier steps again frees the pages that the disk has since taken.
            files.start_flush(self._file.fileno(), max(0, self._flushed - 2 * _FLUSH_BYTES))
        self._flushed = self.record.size


def is_staged(folder: str) -> bool:
    """Whether `folder` will become an output. Files anywhere else are scratch, and need never reach the disk."""
    return folder.endswith(STAGING)


@contextmanager
def publish_recorded(folder: str, name: str, records: FileRecords) -> Iterator[RecordingFile]:
    """Write the output file `folder/name` from start to end, and enter it in `records`."""
    with files.publish(files.join(folder, name)) as file:
        recording = RecordingFile(file, is_staged(folder) and not files.is_remote(folder))
        yield recording
        recording.start_flush()
    records[name] = recording.record


def copy_recorded(path: str, folder: str, name: str, records: FileRecords) -> None:
    with files.open_read(path) as source, publish_recorded(folder, name, records) as target:
        shutil.copyfileobj(source, target, _READ_BYTES)


def measure(path: str) -> FileRecord:
    record = FileRecord()
    with files.open_read(path) as file:
        while data := file.read(_READ_BYTES):
            record = record.extended(data)
    return record
