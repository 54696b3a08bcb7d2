"""The distinct keys among many, in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from daskpart.sources.raw_ids.index import KeyIndex, index_bytes, key_words
from daskpart.storage.arrow import BATCH_BYTES, is_bytes, to_arrow, to_numpy

_ALL = range(2**62)
_FIRST_ROOM = 1 << 10
_SLICE_ROWS = 1 << 15
# Marking integers in an array is quickest, if the array is not much longer than the input.
_MARK_RATIO = 16


class DistinctKeys:
    """Of one node type. `num_bytes` tells what it holds, so that its user can empty it in time."""

    def __init__(self, arrow_type: Any, expected_rows: int, limit_bytes: int) -> None:
        self._type, self._mark_limit = arrow_type, min(limit_bytes // 2, _MARK_RATIO * expected_rows)
        self._marks = np.zeros(0, bool)
        self._kept: list[Any] = []
        self._num_keys = self._num_words = 0
        self._room = (0, 0)
        self._index = KeyIndex.with_room(0, 0)

    @property
    def num_bytes(self) -> int:
        """With what the next growth of its index would take."""
        return len(self._marks) + 3 * index_bytes(*self._room) + 8 * (self._num_words + self._num_keys)

    def add(self, keys: Any) -> None:
        keys = keys.drop_null() if keys.null_count else keys
        if len(keys) and not self._mark(keys):
            for start in range(0, len(keys), _SLICE_ROWS):
                self._enter(keys.slice(start, _SLICE_ROWS))

    def _mark(self, keys: Any) -> bool:
        if is_bytes(self._type) or (greatest := int(to_numpy(keys).view(np.uint64).max())) >= self._mark_limit:
            return False
        if greatest >= len(self._marks):
            size = min(self._mark_limit, max(2 * len(self._marks), greatest + 1))
            self._marks = np.concatenate([self._marks, np.zeros(size - len(self._marks), bool)])
        self._marks[to_numpy(keys).view(np.int64)] = True
        return True

    def _enter(self, keys: Any) -> None:
        needed = self._num_keys + len(keys), self._num_words + key_words(keys)
        if needed[0] > self._room[0] or needed[1] > self._room[1]:
            self._room = max(_FIRST_ROOM, 2 * needed[0]), max(_FIRST_ROOM, 2 * needed[1])
            self._index = KeyIndex.with_room(*self._room)
            for kept in self._kept:
                self._index.add(kept, _ALL, 0)
        if len(new := keys.filter(to_arrow(self._index.add(keys, _ALL, 0) < 0))):
            self._kept.append(new)
            self._num_keys, self._num_words = self._num_keys + len(new), self._num_words + key_words(new)

    def batches(self) -> Iterator[Any]:
        """In no order. An integer may come twice: once marked, and once from a batch that could not be."""
        yield from self._kept
        for start in range(0, len(self._marks), BATCH_BYTES // 8):
            if (marked := np.flatnonzero(self._marks[start : start + BATCH_BYTES // 8])).size:
                yield to_arrow(marked + start).view(self._type)

    def ascending(self) -> Any:
        """Strings by their bytes, which is the order of their code points."""
        self._index = KeyIndex.with_room(0, 0)
        keys = pa.concat_arrays([pa.nulls(0, self._type), *self.batches()])
        if is_bytes(self._type):
            return keys.sort()
        values = np.sort(to_numpy(keys))
        return to_arrow(values[np.append(True, values[1:] != values[:-1])] if len(values) else values)
