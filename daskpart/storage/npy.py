"""Streaming `.npy` files."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from daskpart.errors import InputError
from daskpart.graph.ids import offsets_of
from daskpart.storage import files
from daskpart.storage.checksum import FileRecords, RecordingFile, publish_recorded


@lru_cache(1 << 13)  # Each block asks for the header of every part.
def npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    npy_format.write_array_header_1_0(header, fields)
    return header.getvalue()


@contextmanager
def publish_array(
    folder: str, name: str, dtype: np.dtype, shape: tuple[int, ...], records: FileRecords
) -> Iterator[RecordingFile]:
    """Write an output array in pieces, which must have `dtype` and add up to `shape`."""
    header = npy_header(dtype, shape)
    with publish_recorded(folder, name, records) as file:
        file.write(header)
        yield file
        assert file.tell() == len(header) + math.prod(shape) * np.dtype(dtype).itemsize, name


@dataclass(frozen=True)
class ArrayFile:
    """An array stored from byte `offset` of a file. It is read, not mapped: mapped pages count as memory."""

    path: str
    dtype: np.dtype
    shape: tuple[int, ...]
    offset: int = 0
    column_major: bool = False

    @property
    def own_paths(self) -> list[str]:
        return [self.path]

    @classmethod
    def from_npy(cls, path: str) -> ArrayFile:
        with files.open_read(path) as file:
            try:
                is_first_version = npy_format.read_magic(file) == (1, 0)
                read = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
                shape, column_major, dtype = read(file)
            except (ValueError, TokenError) as error:
                raise InputError(f"{path} is not a NumPy .npy file: {error}") from error
            offset, size = file.tell(), file.seek(0, io.SEEK_END)
        if dtype.hasobject or not shape:
            raise InputError(f"{path} holds {dtype} of shape {shape}. Save a numeric array with one row per item.")
        if size < offset + math.prod(shape) * dtype.itemsize:
            raise InputError(f"{path} is too short for its shape {shape}. Write or copy it again.")
        return cls(path, dtype, shape, offset, column_major)

    def __len__(self) -> int:
        return self.shape[0]

    def rows(self, start: int, stop: int) -> ArrayFile:
        assert not self.column_major or len(self.shape) == 1
        offset = self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, shape=(stop - start, *self.shape[1:]), offset=offset)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        stop = len(self) if stop is None else stop
        width, itemsize = math.prod(self.shape[1:]), self.dtype.itemsize
        with files.open_read(self.path) as file:
            if not self.column_major:
                rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
                files.read_into(file, self.offset + start * width * itemsize, rows)
                return rows
            columns = np.empty((width, stop - start), self.dtype)
            for index, column in enumerate(columns):
                files.read_into(file, self.offset + (index * len(self) + start) * itemsize, column)
            return np.ascontiguousarray(columns.reshape(*self.shape[:0:-1], stop - start).T)

    def batches(self, batch_rows: int, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        stop = len(self) if stop is None else stop
        for first in range(start, stop, batch_rows):
            yield self.read(first, min(stop, first + batch_rows))


def publish_together(path: str, arrays: Sequence[np.ndarray]) -> list[ArrayFile]:
    """End to end in one file, without headers."""
    with files.publish(path) as file:
        for array in arrays:
            file.write(files.as_bytes(array))
    offsets = offsets_of([array.nbytes for array in arrays]).tolist()
    return [ArrayFile(path, array.dtype, array.shape, offset) for array, offset in zip(arrays, offsets, strict=False)]


class JoinedFiles:
    """Arrays in several files, read as one."""

    def __init__(self, arrays: Sequence[ArrayFile]) -> None:
        self._arrays, self._offsets = arrays, offsets_of([len(array) for array in arrays])

    def pieces(self, start: int, stop: int) -> list[ArrayFile]:
        first, last = np.searchsorted(self._offsets, [start, stop - 1], side="right") - 1
        return [
            array.rows(max(0, start - offset), min(len(array), stop - offset))
            for array, offset in zip(self._arrays[first : last + 1], self._offsets[first:].tolist(), strict=False)
        ]

    def read(self, start: int, stop: int) -> np.ndarray:
        """There must be at least one row."""
        arrays = [piece.read() for piece in self.pieces(start, stop)]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
