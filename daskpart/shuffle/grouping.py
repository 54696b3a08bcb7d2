"""Stable counting sort of rows of any dtype, moved as machine words."""

from collections.abc import Iterator

import numpy as np

from daskpart.graph.ids import offsets_of
from daskpart.jit import kernel
from daskpart.prefetching import prefetch
from daskpart.runtime.plan import Plan
from daskpart.runtime.stopping import stop_if_asked

_CACHED_KEYS = 1 << 14  # The places of this many keys stay in the processor's cache by themselves.


@kernel
def count_keys(keys: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(keys)):
        counts[np.uint64(keys[i])] += 1


@kernel
def _scatter_words(keys: np.ndarray, words: np.ndarray, width: int, cursor: np.ndarray, out: np.ndarray) -> None:
    # Unsigned indexes spare numba's test for negative ones, which would stop the copy from being vectorised.
    step, looks_ahead = np.uint64(width), len(cursor) > _CACHED_KEYS
    for i in range(len(keys)):
        if looks_ahead and i + 48 < len(keys):
            prefetch(cursor, keys[i + 48])
            prefetch(out, cursor[np.uint64(keys[i + 24])] * width)
        key = np.uint64(keys[i])
        row = np.uint64(cursor[key])
        cursor[key] += 1
        if width == 1:
            out[row] = words[i]
        else:
            for j in range(step):
                out[row * step + j] = words[np.uint64(i) * step + j]


@kernel
def _place_words(places: np.ndarray, words: np.ndarray, width: int, out: np.ndarray, is_taken: np.ndarray) -> None:
    step = np.uint64(width)
    for i in range(len(places)):
        row = np.uint64(places[i])
        is_taken[row >> np.uint64(3)] |= np.uint8(1) << np.uint8(row & np.uint64(7))
        if width == 1:
            out[row] = words[i]
        else:
            for j in range(step):
                out[row * step + j] = words[np.uint64(i) * step + j]


def _as_words(rows: np.ndarray) -> np.ndarray:
    row_bytes = rows[:1].nbytes
    words = np.ascontiguousarray(rows).reshape(-1).view(f"u{min(8, row_bytes & -row_bytes)}")
    words.flags.writeable = False  # As Arrow's are: numba would compile a version for each.
    return words


def scatter_rows(keys: np.ndarray, rows: np.ndarray, cursor: np.ndarray, out: np.ndarray) -> None:
    """Copy each row to `out[cursor[key]]` and advance that cursor. Keys are not checked."""
    if rows.size:
        words = _as_words(rows)
        _scatter_words(keys, words, len(words) // len(rows), cursor, out.reshape(-1).view(words.dtype))


def place_rows(places: np.ndarray, rows: np.ndarray, out: np.ndarray, is_taken: np.ndarray) -> None:
    """Copy each row to `out[place]` and set that bit of the bytes `is_taken`. Places are not checked."""
    if rows.size:
        words = _as_words(rows)
        _place_words(places, words, len(words) // len(rows), out.reshape(-1).view(words.dtype), is_taken)


def key_counts(keys: np.ndarray, num_keys: int) -> np.ndarray:
    counts = np.zeros(num_keys, np.int64)
    count_keys(keys, counts)
    return counts


class Grouper:
    """Groups batch after batch into one buffer, since fresh memory is slow to touch."""

    def __init__(self, num_buckets: int) -> None:
        self._num_buckets = num_buckets
        self._buffer = np.empty(0, np.uint8)

    def __call__(self, buckets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`rows` grouped by bucket, valid until the next call, and the count in each bucket."""
        stop_if_asked()  # Every task that streams comes through here.
        if len(self._buffer) < rows.nbytes:
            self._buffer = np.empty(rows.nbytes, np.uint8)
        grouped = self._buffer[: rows.nbytes].view(rows.dtype).reshape(rows.shape)
        counts = key_counts(buckets, self._num_buckets)
        scatter_rows(buckets, rows, offsets_of(counts), grouped)
        return grouped, counts


def consecutive_groups(sizes: np.ndarray, limit: int) -> Iterator[range]:
    """Runs of items whose sizes add up to at most `limit`; a larger item stands alone."""
    offsets, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + limit, side="right")) - 1)
        yield range(start, stop)
        start = stop


def task_groups(item_bytes: np.ndarray, plan: Plan) -> list[range]:
    """The items for each task: one, unless they are small."""
    return list(consecutive_groups(item_bytes, plan.block_bytes(int(item_bytes.sum()))))
