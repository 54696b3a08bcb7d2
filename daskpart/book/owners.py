"""An ID space with an owner for each ID."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from daskpart.book.intervals import Intervals
from daskpart.book.lookup import Lookup, lookup, shift
from daskpart.book.spaces import IdSpace, Scope
from daskpart.errors import IdError
from daskpart.graph.ids import Ranges, offsets_of

_PIECE = 1 << 20  # Owners compared at a time; a multiple of 64.


def unowned(num_parts: int, size: int) -> np.ndarray:
    """An array of owners with none filled in. `num_parts` marks an ID that no part holds: a dropped edge."""
    return np.full(size, num_parts, np.min_scalar_type(num_parts))


class OwnerScope(Scope):
    def __init__(self, owner: np.ndarray, counts: np.ndarray, first_flat_id: int, part: int, label: str) -> None:
        super().__init__(len(owner), label)
        self._owner, self._counts, self._part = owner, counts, part
        self._has_gaps = int(counts.sum()) < len(owner)
        self.to_owner = lookup(self._owners, range(self.size), label)
        self.to_local = lookup(self._ranks, range(self.size), label)
        self.to_global = shift(first_flat_id, range(self.size), label)

    def owned(self, part: int) -> np.ndarray:
        return np.flatnonzero(self._owner == part)

    def num_owned(self, part: int) -> int:
        return int(self._counts[part])

    def _owners(self, ids: np.ndarray) -> np.ndarray:
        owners = self._owner.take(ids)
        if self._has_gaps and owners.max() == len(self._counts):
            raise IdError(f"ID {ids[owners.argmax()]} of {self.label} was dropped from the input: no part owns it.")
        return owners.astype(np.int64)

    def _ranks(self, ids: np.ndarray) -> np.ndarray:
        """How many smaller IDs the part owns."""
        words, owned_before = self._bitmap
        word = ids >> 6
        up_to_id = words.take(word) << (~ids & 63)  # The ID's own bit becomes the sign.
        if up_to_id.max() >= 0:
            foreign = ids[[up_to_id.argmax()]]
            raise IdError(
                f"ID {foreign[0]} is outside part {self._part}'s share of {self.label}: "
                f"part {self._owners(foreign)[0]} owns it."
            )
        return owned_before.take(word) + np.bitwise_count(up_to_id.view(np.uint64)) - 1

    @cached_property
    def _bitmap(self) -> tuple[np.ndarray, np.ndarray]:
        """A bit for each ID that the part owns, and the number of those before each word: two bits an ID."""
        words = np.zeros(-(-self.size // 64), "<i8")
        for start in range(0, self.size, _PIECE):
            bits = np.packbits(self._owner[start : start + _PIECE] == self._part, bitorder="little")
            words.view(np.uint8)[start // 8 :][: len(bits)] = bits
        return words, offsets_of(np.bitwise_count(words.view(np.uint64)))


class OwnerSpace(IdSpace):
    """`owner` is indexed by flat ID: type t's input IDs start at `type_offsets[t]`."""

    def __init__(
        self, kind: str, names: Sequence[Any], ranges: Ranges, type_offsets: np.ndarray, owner: np.ndarray
    ) -> None:
        super().__init__(kind, names, ranges)
        self._type_offsets, self._owner = type_offsets, owner

    def scope(self, type_id: int | None, part: int) -> OwnerScope:
        counts, label = self.ranges.counts, self.label(type_id)
        if type_id is None:
            return OwnerScope(self._owner, counts.sum(axis=1), 0, part, label)
        start, stop = self._type_offsets[type_id : type_id + 2].tolist()
        return OwnerScope(self._owner[start:stop], counts[:, type_id], start, part, label)

    @cached_property
    def to_per_type(self) -> Lookup:
        starts, find = self._type_offsets, Intervals(self._type_offsets).find

        def split(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            types = find(ids)
            return types, ids - starts[types]

        return lookup(split, range(len(self._owner)), self.label(None), paired=True)

    def arrays(self) -> list[np.ndarray]:
        return [self.ranges.counts, self._type_offsets, self._owner]

    @classmethod
    def from_arrays(cls, kind: str, names: Sequence[Any], arrays: list[np.ndarray]) -> OwnerSpace:
        counts, type_offsets, owner = arrays
        return cls(kind, names, Ranges(counts), type_offsets, owner)
