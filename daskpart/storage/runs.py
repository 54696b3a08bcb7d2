"""Run files: how rows cross from the tasks that make them to the tasks that own them.

A task writes one file. It holds *runs*, each a batch of rows grouped by bucket, and ends with a
(buckets + 1, runs) index of row offsets, so a reader finds any range of buckets with two small reads.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO, NamedTuple

import numpy as np

from daskpart.graph.ids import offsets_of
from daskpart.storage import files
from daskpart.storage.stores import Range

_RANGES_AT_ONCE = 256
_AHEAD_BYTES = 8 << 20
_AHEAD_GROWTH = 8
_this_thread = threading.local()

_Span = tuple[str, int, int]  # A file, and the rows of one run there.
_ReadRanges = Callable[[Sequence[Range]], None]


class RunFile(NamedTuple):
    path: str
    num_runs: int
    index_offset: int

    def index_range(self, bucket: int, rows: np.ndarray) -> Range:
        """The index from `bucket` on, to be read into `rows`."""
        return Range(self.path, self.index_offset + 8 * bucket * self.num_runs, files.as_bytes(rows))


class RunReceipt(NamedTuple):
    file: RunFile
    counts: np.ndarray  # Rows in each bucket.


class RunWriter:
    def __init__(self, path: str, file: BinaryIO, num_buckets: int) -> None:
        self._path, self._file = path, file
        self._offsets: list[np.ndarray] = []
        self._num_rows = self._num_bytes = 0
        self.counts = np.zeros(num_buckets, np.int64)

    def write(self, grouped_rows: np.ndarray, counts: np.ndarray) -> None:
        """Add one run: rows already grouped by bucket, `counts[b]` of them in bucket b."""
        self._file.write(files.as_bytes(grouped_rows))
        self._offsets.append(self._num_rows + offsets_of(counts))
        self._num_rows += len(grouped_rows)
        self._num_bytes += grouped_rows.nbytes
        self.counts += counts

    def write_index(self) -> None:
        self._file.write(files.as_bytes(np.array(self._offsets, np.int64).T))

    @property
    def receipt(self) -> RunReceipt:
        return RunReceipt(RunFile(self._path, len(self._offsets), self._num_bytes), self.counts)


@contextmanager
def publish_runs(path: str, num_buckets: int) -> Iterator[RunWriter]:
    with files.publish(path) as file:
        writer = RunWriter(path, file, num_buckets)
        yield writer
        writer.write_index()


@dataclass(frozen=True)
class RunSet:
    """The run files of one stage. A bucket's rows come back in the order of the files, then as written."""

    run_files: tuple[RunFile, ...]
    counts: np.ndarray

    @classmethod
    def of(cls, receipts: Sequence[RunReceipt], num_buckets: int) -> RunSet:
        counts = sum((receipt.counts for receipt in receipts), np.zeros(num_buckets, np.int64))
        return cls(tuple(receipt.file for receipt in receipts), counts)

    def read(self, buckets: range, buffer: np.ndarray) -> Iterator[np.ndarray]:
        """The rows of `buckets`, as views of `buffer` that the next step overwrites."""
        filled, row_bytes, memory = 0, buffer[:1].nbytes, files.as_bytes(buffer)
        spans, read_ranges = self._source(buckets, row_bytes)
        wanted: list[Range] = []
        for path, start, stop in spans:
            while start < stop:
                count = min(stop - start, len(buffer) - filled)
                wanted.append(Range(path, start * row_bytes, memory[filled * row_bytes : (filled + count) * row_bytes]))
                start, filled = start + count, filled + count
                if filled == len(buffer) or len(wanted) == _RANGES_AT_ONCE:
                    read_ranges(wanted)
                    wanted = []
                if filled == len(buffer):
                    yield buffer
                    filled = 0
        read_ranges(wanted)
        if filled:
            yield buffer[:filled]

    def read_each(self, buckets: range, row_bytes: int) -> Iterator[np.ndarray]:
        """The bytes of one bucket after another. All are fetched at once: a small one has few rows in each run."""
        return map(_Window(self, buckets, row_bytes).joined, buckets)

    def read_runs(self, buckets: range) -> Iterator[np.ndarray]:
        """Where rows are bytes: what `buckets` have in each run, if anything."""
        spans, read_ranges = self._source(buckets, 1)
        group_bytes = _AHEAD_BYTES // 2 if self._is_remote else 0
        wanted: list[Range] = []
        total = 0
        for path, start, stop in spans:
            wanted.append(Range(path, start, np.empty(stop - start, np.uint8).data))
            if (total := total + stop - start) > group_bytes or len(wanted) == _RANGES_AT_ONCE:
                yield from _filled(wanted, read_ranges)
                wanted, total = [], 0
        yield from _filled(wanted, read_ranges)

    def remove(self) -> None:
        files.remove_all([run_file.path for run_file in self.run_files])

    @property
    def index_bytes(self) -> int:
        """What the indexes hold for each bucket."""
        return 8 * sum(file.num_runs for file in self.run_files)

    @property
    def _is_remote(self) -> bool:
        return bool(self.run_files) and files.is_remote(self.run_files[0].path)

    def _source(self, buckets: range, row_bytes: int) -> tuple[Iterable[_Span], _ReadRanges]:
        if self._is_remote and (window := _window_over(self, buckets, row_bytes)) is not None:
            return window.spans(buckets), window.read_ranges
        return self._spans(buckets), files.read_ranges

    def _spans(self, buckets: range) -> Iterator[_Span]:
        for first in range(0, len(self.run_files), _RANGES_AT_ONCE):
            group = self.run_files[first : first + _RANGES_AT_ONCE]
            bounds = [np.empty((2, file.num_runs), np.int64) for file in group]
            files.read_ranges(
                [
                    file.index_range(bucket, row)
                    for file, own in zip(group, bounds, strict=True)
                    for bucket, row in zip((buckets.start, buckets.stop), own, strict=True)
                ]
            )
            for file, own in zip(group, bounds, strict=True):
                yield from ((file.path, start, stop) for start, stop in own.T.tolist() if start < stop)


def _filled(wanted: list[Range], read_ranges: _ReadRanges) -> Iterator[np.ndarray]:
    read_ranges(wanted)
    return (np.asarray(piece.target) for piece in wanted)


class _Window:
    """Consecutive small buckets of run files, in memory.

    Each run costs a read, however little it holds. So a task that goes through many small parts fetches
    several at a time, and the number of reads does not grow with the number of parts.
    """

    def __init__(self, runs: RunSet, buckets: range, row_bytes: int) -> None:
        self.runs, self.buckets, self.row_bytes = runs, buckets, row_bytes
        indexes = [np.empty((len(buckets) + 1, file.num_runs), np.int64) for file in runs.run_files]
        files.read_ranges([f.index_range(buckets.start, own) for f, own in zip(runs.run_files, indexes, strict=True)])
        index = np.hstack([np.empty((len(buckets) + 1, 0), np.int64), *indexes])
        places = offsets_of(index[-1] - index[0])
        self._index = index - index[0] + places[:-1]
        self._memory = np.empty(places[-1] * row_bytes, np.uint8).data
        paths = (file.path for file in runs.run_files for _ in range(file.num_runs))
        runs_bytes = zip(paths, (index[0] * row_bytes).tolist(), pairwise((places * row_bytes).tolist()), strict=True)
        files.read_ranges([Range(path, offset, self._memory[a:b]) for path, offset, (a, b) in runs_bytes if a < b])

    def spans(self, buckets: range) -> list[_Span]:
        bounds = self._index[[buckets.start - self.buckets.start, buckets.stop - self.buckets.start]]
        return [("", start, stop) for start, stop in bounds.T.tolist() if start < stop]

    def joined(self, bucket: int) -> np.ndarray:
        bounds = self._index[bucket - self.buckets.start :][:2] * self.row_bytes
        return np.frombuffer(bytearray().join([self._memory[a:b] for a, b in bounds.T.tolist()]), np.uint8)

    def read_ranges(self, ranges: Sequence[Range]) -> None:
        for wanted in ranges:
            wanted.target[:] = self._memory[wanted.offset : wanted.stop]


def _window_over(runs: RunSet, buckets: range, row_bytes: int) -> _Window | None:
    """This thread's window, moved if need be. It grows only while buckets are read in order. None if they are large."""
    last: _Window | None = vars(_this_thread).pop("window", None)
    length = len(buckets)
    if last is not None and last.runs is runs and last.row_bytes == row_bytes:
        if last.buckets.start <= buckets.start and buckets.stop <= last.buckets.stop:
            _this_thread.window = last
            return last
        if buckets.start == last.buckets.stop:
            length = max(length, _AHEAD_GROWTH * len(last.buckets))
    del last
    sizes = np.cumsum(runs.counts[buckets.start : buckets.start + length] * row_bytes + runs.index_bytes)
    fitting = int(np.searchsorted(sizes, _AHEAD_BYTES, side="right"))
    if fitting < max(1, len(buckets)):
        return None
    _this_thread.window = _Window(runs, range(buckets.start, buckets.start + fitting), row_bytes)
    return _this_thread.window
