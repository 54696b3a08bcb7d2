"""A hash table from 64-bit keys to rows. A slot holds the key itself, so a look-up misses the cache only once."""

from typing import Any

import numpy as np

from daskpart.jit import mix, plain_kernel
from daskpart.prefetching import prefetch
from daskpart.storage.arrow import to_numpy

SLOT_BYTES = 16
_KEY, _ROW = range(2)
_AHEAD = 32


def num_slots(num_keys: int) -> int:
    return 2 * num_keys + 1


def empty_slots(count: int) -> np.ndarray:
    return np.full((count, 2), -1, np.int64)


@plain_kernel
def _search(keys: np.ndarray, slots: np.ndarray, next_row: int, found: np.ndarray) -> None:
    scale = (len(slots) - 0.5) * 2.0**-63
    for i in range(len(keys)):
        found[i] = mix(0, keys[i]) * scale
    for i in range(len(keys)):
        if i + _AHEAD < len(keys):
            prefetch(slots, 2 * found[i + _AHEAD])
            prefetch(slots, 2 * found[i + _AHEAD] + 4)
        slot = np.uint64(found[i])
        while (slots[slot, _KEY] != keys[i]) & (slots[slot, _ROW] >= 0):
            slot = np.uint64(0) if slot == len(slots) - 1 else slot + np.uint64(1)
        found[i] = slots[slot, _ROW]
        if found[i] < 0 and next_row >= 0:
            slots[slot, _KEY], slots[slot, _ROW] = keys[i], next_row + i


def find_rows(keys: Any, slots: np.ndarray, next_row: int = -1) -> np.ndarray:
    """Each key's row, or -1. With `next_row`, those that are absent are then entered, under that plus their place.

    The caller enters no more keys than `num_slots` was told of.
    """
    values, found = to_numpy(keys).view(np.int64), np.empty(len(keys), np.int64)
    values.flags.writeable = False  # So that the kernel compiles once.
    _search(values, slots, next_row, found)
    return found
