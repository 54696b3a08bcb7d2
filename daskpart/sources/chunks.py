"""A chunk is a run of rows that a task can read, usually one file.

A feature's chunks yield arrays, a column's yield Arrow arrays, and an edge type's yield (source, destination) pairs.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskpart.storage.arrow import concatenated
from daskpart.storage.npy import ArrayFile


@dataclass(frozen=True)
class Chunk:
    origin: str  # What messages call it: the user's file.
    num_rows: int

    @property
    def reader_bytes(self) -> int:
        """What an open reader holds besides its batches."""
        return 0

    @property
    def entry_points(self) -> Sequence[int] | None:
        """The rows after 0 where reading can start; None for anywhere."""
        return None

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[Any]:
        """Rows `start` to `stop`, which are entry points or ends, at most `batch_rows` at a time."""
        raise NotImplementedError


@dataclass(frozen=True)
class DerivedChunk(Chunk):
    """Computes its rows from those of an edge chunk, and so is read as that one is."""

    edges: Chunk

    @property
    def reader_bytes(self) -> int:
        return self.edges.reader_bytes

    @property
    def entry_points(self) -> Sequence[int] | None:
        return self.edges.entry_points


@dataclass(frozen=True)
class ArrayChunk(Chunk):
    file: ArrayFile

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[np.ndarray]:
        return self.file.batches(batch_rows, start, stop)


@dataclass(frozen=True)
class ArrayEdges(Chunk):
    file: ArrayFile  # (edges, 2)

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((pairs[:, 0], pairs[:, 1]) for pairs in self.file.batches(batch_rows, start, stop))


@dataclass(frozen=True)
class RowNumbers(Chunk):
    dtype: np.dtype

    def read(self, start: int, stop: int, batch_rows: int) -> Iterator[np.ndarray]:
        for first in range(start, stop, batch_rows):
            yield np.arange(first, min(stop, first + batch_rows), dtype=self.dtype)


def batch_length(batch: Any) -> int:
    return len(batch[0]) if isinstance(batch, tuple) else len(batch)


def _sliced(batch: Any, start: int, stop: int) -> Any:
    return tuple(rows[start:stop] for rows in batch) if isinstance(batch, tuple) else batch[start:stop]


def rows_between(chunks: Sequence[Chunk], start: int, stop: int, batch_rows: int) -> Iterator[Any]:
    """Any range of the chunks' rows. What lies between an entry point and `start` is read and let go."""
    for chunk in chunks:
        first, last = max(0, start), min(chunk.num_rows, stop)
        if first < last:
            row, end = first, last
            if chunk.entry_points is not None:
                entries = [0, *chunk.entry_points, chunk.num_rows]
                row, end = entries[bisect_right(entries, first) - 1], entries[bisect_left(entries, last)]
            for batch in chunk.read(row, end, batch_rows):
                if row + batch_length(batch) > first:
                    yield _sliced(batch, max(0, first - row), last - row)
                if (row := row + batch_length(batch)) >= last:
                    break
        start, stop = start - chunk.num_rows, stop - chunk.num_rows


def place_of(chunks: Sequence[Chunk], row: int) -> str:
    """How messages name one of the chunks' rows."""
    for chunk in chunks:
        if row < chunk.num_rows:
            break
        row -= chunk.num_rows
    return f"{chunk.origin}, row {row}"


class Cursor:
    """Hands out Arrow arrays in other lengths than they came in."""

    def __init__(self, arrays: Iterable[Any]) -> None:
        self._arrays = iter(arrays)
        self._rest: Any = ()

    def take(self, count: int) -> Any:
        """At least one row."""
        pieces = []
        while count:
            if not len(self._rest):
                self._rest = next(self._arrays)
            pieces.append(self._rest[:count])
            self._rest, count = self._rest[count:], count - len(pieces[-1])
        return concatenated(pieces)
