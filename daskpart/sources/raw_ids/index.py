"""A hash table from keys of any length to numbers. Keys are compared in full, so equal hashes never merge two.

Slots hold a few bits of the hash and a position in the arena, where each entry is its number, its length and its
bytes. A look-up thus misses the cache twice, so keys go through in groups, whose misses overlap.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from daskpart.jit import plain_kernel, signed
from daskpart.prefetching import prefetch
from daskpart.storage.arrow import is_bytes, to_numpy, value_offsets

_POSITION_BITS = np.uint64(40)
_POSITION = np.uint64(2**40 - 1)
_GROUP = 128
_ONE, _TWO, _EIGHT = np.uint64(1), np.uint64(2), np.uint64(8)


@intrinsic
def _load_word(typing_context: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, at), generate


@plain_kernel
def _word(data: np.ndarray, at: np.uint64, stop: np.uint64) -> np.uint64:
    """The next eight bytes of a key, padded with zeros."""
    if at + _EIGHT <= stop:
        return _load_word(data, at)
    if stop >= _EIGHT:
        return _load_word(data, stop - _EIGHT) >> (_EIGHT * (at + _EIGHT - stop))
    word = np.uint64(0)
    for i in range(np.int64(stop - at)):
        word |= np.uint64(data[at + np.uint64(i)]) << np.uint64(8 * i)
    return word


@plain_kernel
def _hash(offsets: np.ndarray, data: np.ndarray, seed: int, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        at, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        x = (np.uint64(seed) + (stop - at)) * np.uint64(0x9E3779B97F4A7C15)
        while at < stop:
            x = (x ^ _word(data, at, stop)) * np.uint64(0xBF58476D1CE4E5B9)
            x ^= x >> np.uint64(32)
            at += _EIGHT
        x *= np.uint64(0x94D049BB133111EB)
        hashes[row] = x ^ (x >> np.uint64(29))


@plain_kernel
def _next_match(slots: np.ndarray, slot: np.uint64, code: np.uint64) -> np.uint64:
    """From `slot` on, the first that is free or has these bits of the hash."""
    while slots[slot] and (slots[slot] ^ code) >> _POSITION_BITS:
        slot = (slot + _ONE) & np.uint64(len(slots) - 1)
    return slot


@plain_kernel
def _holds(arena: np.ndarray, at: np.uint64, data: np.ndarray, start: np.uint64, end: np.uint64) -> bool:
    if arena[at + _ONE] != end - start:
        return False
    difference, word = np.uint64(0), at + _TWO
    while start < end:
        difference |= arena[word] ^ _word(data, start, end)
        start, word = start + _EIGHT, word + _ONE
    return not difference


@plain_kernel
def _append(arena: np.ndarray, number: int, data: np.ndarray, start: np.uint64, end: np.uint64) -> np.uint64:
    """Returns where the entry starts. The arena's first word counts those in use."""
    at = arena[0] + _ONE
    arena[at], arena[at + _ONE] = number, end - start
    word = at + _ONE
    while start < end:
        word += _ONE
        arena[word] = _word(data, start, end)
        start += _EIGHT
    arena[0] = word
    return at


@plain_kernel
def _search(
    offsets: np.ndarray,
    data: np.ndarray,
    hashes: np.ndarray,
    slots: np.ndarray,
    arena: np.ndarray,
    first: int,
    stop: int,
    next_number: int,
    found: np.ndarray,
) -> None:
    """Each key's number less `first`, among the entries numbered from `first` to `stop`; else -1.

    Unless `next_number` is negative, each key that is absent is entered, under `next_number` plus its row.
    """
    mask = np.uint64(len(slots) - 1)
    for group in range(0, len(hashes), _GROUP):
        rows = range(np.uint64(group), np.uint64(min(len(hashes), group + _GROUP)))
        for row in rows:
            if row + _GROUP < len(hashes):
                prefetch(slots, hashes[row + np.uint64(_GROUP)] & mask)
            slot = found[row] = _next_match(slots, hashes[row] & mask, hashes[row])
            at = slots[slot] & _POSITION
            prefetch(arena, at)
            prefetch(arena, at + np.uint64(offsets[row + _ONE] - offsets[row] + 15 >> 3))
        for row in rows:
            start, end, code = np.uint64(offsets[row]), np.uint64(offsets[row + _ONE]), hashes[row]
            slot, number = np.uint64(found[row]), -1
            while slots[slot]:  # An earlier key of the group may have taken a slot that was free.
                at = slots[slot] & _POSITION
                if _holds(arena, at, data, start, end) and first <= np.int64(arena[at]) < stop:
                    number = np.int64(arena[at]) - first  # type: ignore[assignment]
                    break
                slot = _next_match(slots, (slot + _ONE) & mask, code)
            found[row] = number
            if number < 0 and next_number >= 0:
                slots[slot] = (code & ~_POSITION) | _append(arena, next_number + signed(row), data, start, end)


def key_bytes(keys: Any) -> tuple[np.ndarray, np.ndarray]:
    """Offsets, and the bytes that they point into. Both are read-only, so that kernels compile once."""
    if is_bytes(keys.type):
        offsets, data = value_offsets(keys), np.frombuffer(keys.buffers()[2] or b"", np.uint8)
    else:
        offsets, data = np.arange(0, 8 * len(keys) + 1, 8, dtype=np.int32), to_numpy(keys).view(np.uint8)
    offsets.flags.writeable = data.flags.writeable = False
    return offsets, data


def hash_keys(offsets: np.ndarray, data: np.ndarray, seed: int) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    _hash(offsets, data, seed, hashes)
    return hashes


@plain_kernel
def _count_words(offsets: np.ndarray) -> int:
    total = 0
    for row in range(1, len(offsets)):
        total += offsets[row] - offsets[row - 1] + 7 >> 3
    return total


def key_words(keys: Any) -> int:
    """What the keys' bytes take in an arena."""
    return _count_words(key_bytes(keys)[0]) if is_bytes(keys.type) else len(keys)


def _num_slots(num_keys: int) -> int:
    return 1 << (num_keys * 3 // 2).bit_length()


def index_bytes(num_keys: int, num_words: int) -> int:
    return 8 * (_num_slots(num_keys) + 2 * num_keys + num_words)


class KeyIndex:
    """Holds the keys of several node types at once. Each has its own range of numbers."""

    def __init__(self, slots: np.ndarray, arena: np.ndarray) -> None:
        self.slots, self.arena = slots, arena

    @classmethod
    def with_room(cls, num_keys: int, num_words: int) -> KeyIndex:
        return cls(np.zeros(_num_slots(num_keys), np.uint64), np.zeros(1 + 2 * num_keys + num_words, np.uint64))

    def add(self, keys: Any, numbers: range, next_number: int) -> np.ndarray:
        """Number the keys from `next_number` on. Returns what `find` gave for each just before it was added."""
        if int(self.arena[0]) + 2 * len(keys) + key_words(keys) >= len(self.arena):
            raise OverflowError("more keys than the index has room for")
        return self._search(keys, numbers, next_number)

    def find(self, keys: Any, numbers: range) -> np.ndarray:
        """Each key's position in `numbers`, or -1."""
        return self._search(keys, numbers, -1)

    def _search(self, keys: Any, numbers: range, next_number: int) -> np.ndarray:
        offsets, data = key_bytes(keys)
        hashes, found = hash_keys(offsets, data, numbers.start << 32 & 2**62 - 1), np.empty(len(keys), np.int64)
        _search(offsets, data, hashes, self.slots, self.arena, numbers.start, numbers.stop, next_number, found)
        return found
