"""One array in every part, written by many tasks.

Each block's rows for a part are one range of that part's array. On one host they are written in place. Across
hosts and on object stores a file must have one writer, so blocks spill runs and `seal` concatenates them.
"""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskpart.storage import files
from daskpart.storage.checksum import FileRecord, FileRecords, is_staged
from daskpart.storage.manifest import part_file
from daskpart.storage.npy import npy_header, publish_array
from daskpart.storage.runs import RunSet, publish_runs

# Rows grouped by part, and how many each part has.
Grouped = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class _PartArrays:
    folder: str
    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...]
    part_rows: np.ndarray

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    def shape(self, part: int) -> tuple[int, ...]:
        return (int(self.part_rows[part]), *self.row_shape)


@dataclass(frozen=True)
class InPlaceArrays(_PartArrays):
    def write_block(self, block: int, first_rows: np.ndarray, batches: Iterable[Grouped]) -> np.ndarray:
        """Returns (parts, 2): the size and checksum of the range written to each part."""
        written = [FileRecord()] * len(self.part_rows)
        starts: dict[int, int] = {}
        for rows, counts in batches:
            data, position = files.as_bytes(rows), 0
            for part in np.flatnonzero(counts).tolist():
                if part not in starts:
                    starts[part] = len(self._header(part)) + int(first_rows[part]) * self.row_bytes
                piece = data[position : position + int(counts[part]) * self.row_bytes]
                self._write(part, starts[part] + written[part].size, piece)
                written[part] = written[part].extended(piece)
                position += len(piece)
        return np.array(written, np.int64)

    def gather(self, receipts: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(receipts, np.int64).reshape(len(receipts), len(self.part_rows), 2)

    def seal(self, part: int, ranges: np.ndarray, buffer_bytes: int, records: FileRecords) -> None:
        header = self._header(part)
        record = FileRecord().extended(header)
        for size, crc32 in ranges[:, part].tolist():
            record = record.followed_by(FileRecord(size, crc32))
        assert record.size == len(header) + self.part_rows[part] * self.row_bytes, "a range is missing"
        # The header comes last, so that a file with a hole never reads as an array.
        self._write(part, 0, memoryview(header))
        records[part_file(part, self.name)] = record

    def _header(self, part: int) -> bytes:
        return npy_header(self.dtype, self.shape(part))

    def _write(self, part: int, offset: int, data: memoryview) -> None:
        descriptor = os.open(files.join(self.folder, part_file(part, self.name)), os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            done = 0
            while done < len(data):
                done += os.pwrite(descriptor, data[done:], offset + done)
            if len(data) >= files.EARLY_FLUSH_BYTES and is_staged(self.folder):
                files.start_flush(descriptor, offset, len(data))
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class SpilledArrays(_PartArrays):
    spill_folder: str

    def write_block(self, block: int, first_rows: np.ndarray, batches: Iterable[Grouped]) -> Any:
        with publish_runs(files.join(self.spill_folder, f"{self.name}.{block}"), len(self.part_rows)) as runs:
            for rows, counts in batches:
                runs.write(rows, counts)
        return runs.receipt

    def gather(self, receipts: Sequence[Any]) -> RunSet:
        return RunSet.of(receipts, len(self.part_rows))

    def seal(self, part: int, runs: RunSet, buffer_bytes: int, records: FileRecords) -> None:
        buffer = np.empty((max(1, buffer_bytes // max(1, self.row_bytes)), self.row_bytes), np.uint8)
        name = part_file(part, self.name)
        with publish_array(self.folder, name, self.dtype, self.shape(part), records) as file:
            for rows in runs.read(range(part, part + 1), buffer):
                file.write(rows)


def scattered_arrays(
    folder: str, name: str, dtype: np.dtype, row_shape: tuple[int, ...], part_rows: np.ndarray, spill: str | None
) -> InPlaceArrays | SpilledArrays:
    """`spill` is a scratch folder, or None where all tasks may write to the same files."""
    if spill is None:
        return InPlaceArrays(folder, name, dtype, row_shape, part_rows)
    return SpilledArrays(folder, name, dtype, row_shape, part_rows, spill)
