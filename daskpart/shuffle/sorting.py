"""A stable sort by integer key, inside one task and its budget, however skewed the keys are."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from daskpart.graph.ids import offsets_of
from daskpart.runtime.plan import Plan
from daskpart.shuffle.exchange import write_buckets
from daskpart.shuffle.grouping import consecutive_groups, count_keys, place_rows, scatter_rows
from daskpart.storage import files
from daskpart.storage.runs import RunSet

_SPLIT_BITS = 8
_KEY_BYTES = 24  # A count, a cursor, and the caller's running total.

# Starts a pass over (keys, rows) batches. Rows are (n, width) integers, of a dtype that also holds the keys.
KeyedRows = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]


class UnevenKeysError(Exception):
    """Not every key came exactly once."""


class SortedRows(NamedTuple):
    """Over all pieces, `counts` join up to the number of rows of each key and `rows` to the sorted rows.

    A key with more rows than fit in memory has its count in one piece and its rows in several.
    """

    counts: np.ndarray
    rows: np.ndarray


def bytes_to_sort(num_rows: int, row_bytes: int, num_keys: int) -> int:
    """In memory. A sort of more than the plan's `sort_bytes` goes through scratch."""
    return num_rows * row_bytes + num_keys * _KEY_BYTES


class Sorter:
    """Sorts rows of `width` integers. Its pieces share one buffer: use each before asking for the next."""

    def __init__(self, dtype: np.dtype, width: int, plan: Plan, scratch: str) -> None:
        self._dtype, self._width, self._plan, self._scratch = dtype, width, plan, scratch
        self._row_bytes = dtype.itemsize * width
        self._buffer = np.empty((0, width), dtype)

    def fits(self, num_rows: int, num_keys: int) -> bool:
        return bytes_to_sort(num_rows, self._row_bytes, num_keys) <= self._plan.sort_bytes

    def sort(self, read: KeyedRows, num_rows: int, num_keys: int) -> Iterator[SortedRows]:
        """Keys run from 0 to `num_keys` - 1."""
        if self.fits(num_rows, num_keys):
            counts = np.zeros(num_keys, np.int64)
            for keys, _ in read():
                count_keys(keys, counts)
            assert counts.sum() == num_rows
            yield self.sort_counted(read(), counts)
        elif num_keys == 1:
            yield SortedRows(np.array([num_rows]), self._buffer[:0])
            for _, rows in read():
                yield SortedRows(np.empty(0, np.int64), rows)
        else:
            yield from self._split(read, num_keys)

    def sort_counted(self, batches: Iterable[tuple[np.ndarray, np.ndarray]], counts: np.ndarray) -> SortedRows:
        """In one pass, for rows that fit and whose keys have been counted."""
        cursor = offsets_of(counts)
        out = self._room_for(int(cursor[-1]))
        for keys, rows in batches:
            scatter_rows(keys, rows, cursor, out)
        return SortedRows(counts, out)

    def order(self, read: KeyedRows, keys: range) -> Iterator[np.ndarray]:
        """The rows by key, where there is one for each of `keys`: a key is its row's place, and needs no counting."""

        def places() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for own, rows in read():
                if len(own) and not keys.start <= int(own.min()) <= int(own.max()) < keys.stop:
                    raise UnevenKeysError
                yield (own - keys.start).astype(self._dtype, copy=False), rows

        if len(keys) * self._row_bytes + len(keys) // 4 > self._plan.sort_bytes:
            for counts, rows in self._split(places, len(keys)):
                if (counts != 1).any():
                    raise UnevenKeysError
                yield rows
            return
        out, is_taken, num_rows = self._room_for(len(keys)), np.zeros(len(keys) // 8 + 1, np.uint8), 0
        for own, rows in places():
            place_rows(own, rows, out, is_taken)
            num_rows += len(own)
        if not num_rows == np.bitwise_count(is_taken).sum() == len(keys):
            raise UnevenKeysError
        yield out

    def _room_for(self, num_rows: int) -> np.ndarray:
        if len(self._buffer) < num_rows:
            # Pages are touched only as they fill, so a later, larger piece needs no second buffer.
            self._buffer = np.empty((self._plan.sort_bytes // self._row_bytes, self._width), self._dtype)
        return self._buffer[:num_rows]

    def _split(self, read: KeyedRows, num_keys: int) -> Iterator[SortedRows]:
        shift = max(0, (num_keys - 1).bit_length() - _SPLIT_BITS)
        num_buckets = ((num_keys - 1) >> shift) + 1
        path = files.join(self._scratch, f"sort-{os.urandom(8).hex()}")
        batches = ((keys >> shift, np.column_stack((keys, rows))) for keys, rows in read())
        runs = RunSet.of([write_buckets(path, num_buckets, batches)], num_buckets)
        sizes = runs.counts * self._row_bytes + (_KEY_BYTES << shift)
        for buckets in consecutive_groups(sizes, self._plan.sort_bytes):
            first_key, stop_key = buckets.start << shift, min(num_keys, buckets.stop << shift)
            num_rows = int(runs.counts[buckets.start : buckets.stop].sum())
            yield from self.sort(partial(self._reread, runs, buckets, first_key), num_rows, stop_key - first_key)
        runs.remove()

    def _reread(self, runs: RunSet, buckets: range, first_key: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        buffer = np.empty((self._plan.batch_rows(4 * self._row_bytes), 1 + self._width), self._dtype)
        for rows in runs.read(buckets, buffer):
            yield rows[:, 0] - first_key, rows[:, 1:]
