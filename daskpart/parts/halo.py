"""A part's halo: the foreign nodes that its edges mention, and their local IDs."""

from collections.abc import Iterator

import numpy as np

from daskpart.jit import kernel

# With fewer mentions than one in this many nodes, a list is smaller and quicker than a bit for every node.
_SPARSE_RATIO = 512


@kernel
def _count_bits(word: np.uint64) -> np.uint64:
    # LLVM recognises this and emits one instruction.
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def _set_bits(nodes: np.ndarray, bits: np.ndarray) -> None:
    for i in range(len(nodes)):
        node = np.uint64(nodes[i])
        bits[node >> np.uint64(6)] |= np.uint64(1) << (node & np.uint64(63))


@kernel
def _rank(nodes: np.ndarray, first: int, stop: int, bits: np.ndarray, before: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(nodes)):
        node = nodes[i]
        word = np.uint64(node) >> np.uint64(6)
        lower = bits[word] & ((np.uint64(1) << np.uint64(node & 63)) - np.uint64(1))
        foreign = stop - first + before[word] + np.int64(_count_bits(lower))
        out[i] = node - first if (node >= first) & (node < stop) else foreign


@kernel
def _list_bits(bits: np.ndarray, first: int, out: np.ndarray) -> None:
    at = 0
    for index in range(len(bits)):
        word = bits[index]
        while word:
            rest = word & (word - np.uint64(1))
            out[at] = first + 64 * index + np.int64(_count_bits((word ^ rest) - np.uint64(1)))
            word, at = rest, at + 1


class BitHalo:
    """One bit for each node of the graph; prefix counts of the bits give local IDs."""

    def __init__(self, owned: range, num_nodes: int) -> None:
        self._owned = owned
        self._bits = np.zeros(num_nodes // 64 + 1, np.uint64)

    def add(self, global_ids: np.ndarray) -> None:
        _set_bits(global_ids, self._bits)

    def close(self) -> int:
        """Call after the last `add`. Returns the number of halo nodes."""
        first, stop = self._owned.start, self._owned.stop
        below, above = (1 << first % 64) - 1, 2**64 - (1 << stop % 64)
        kept = int(self._bits[first // 64]) & below, int(self._bits[stop // 64]) & above
        self._bits[first // 64 : stop // 64 + 1] = 0
        self._bits[first // 64] |= np.uint64(kept[0])
        self._bits[stop // 64] |= np.uint64(kept[1])
        self._before = np.zeros(len(self._bits) + 1, np.int64)
        np.cumsum(np.bitwise_count(self._bits), dtype=np.int64, out=self._before[1:])
        return int(self._before[-1])

    def to_local(self, global_ids: np.ndarray, dtype: np.dtype) -> np.ndarray:
        local_ids = np.empty(len(global_ids), dtype)
        _rank(global_ids, self._owned.start, self._owned.stop, self._bits, self._before, local_ids)
        return local_ids

    def contains(self, global_ids: np.ndarray) -> np.ndarray:
        return (self._bits.view(np.uint8).take(global_ids >> 3) >> (global_ids & 7).astype(np.uint8) & 1).view(bool)

    def global_ids(self, batch_rows: int) -> Iterator[np.ndarray]:
        """Of the halo nodes, ascending."""
        word = 0
        while self._before[word] < self._before[-1]:
            stop = max(word + 1, int(np.searchsorted(self._before, self._before[word] + batch_rows, "right")) - 1)
            found = np.empty(self._before[stop] - self._before[word], np.int64)
            _list_bits(self._bits[word:stop], 64 * word, found)
            yield found
            word = stop


class ListHalo:
    """The same as `BitHalo` for small parts, so that the cost is never nodes times parts."""

    def __init__(self, owned: range) -> None:
        self._owned = owned
        self._foreign = np.empty(0, np.int64)

    def _is_foreign(self, global_ids: np.ndarray) -> np.ndarray:
        return (global_ids < self._owned.start) | (global_ids >= self._owned.stop)

    def add(self, global_ids: np.ndarray) -> None:
        self._foreign = np.union1d(self._foreign, global_ids[self._is_foreign(global_ids)])

    def close(self) -> int:
        return len(self._foreign)

    def to_local(self, global_ids: np.ndarray, dtype: np.dtype) -> np.ndarray:
        halo_ids = len(self._owned) + np.searchsorted(self._foreign, global_ids)
        return np.where(self._is_foreign(global_ids), halo_ids, global_ids - self._owned.start).astype(dtype)

    def contains(self, global_ids: np.ndarray) -> np.ndarray:
        return np.isin(global_ids, self._foreign)

    def global_ids(self, batch_rows: int) -> Iterator[np.ndarray]:
        yield self._foreign


Halo = BitHalo | ListHalo


def new_halo(owned: range, num_nodes: int, num_mentions: int) -> Halo:
    return ListHalo(owned) if num_mentions * _SPARSE_RATIO < num_nodes else BitHalo(owned, num_nodes)


def halo_bytes(num_nodes: int) -> int:
    return num_nodes // 3
